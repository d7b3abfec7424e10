"""All that a model holds, and the limits on it."""

from dataclasses import dataclass

import numpy as np

from snapstream.model.featuriser import Featuriser
from snapstream.model.links import Links
from snapstream.model.made import Made
from snapstream.model.projector import Projector
from snapstream.model.ranker import Ranker
from snapstream.model.scaling import Scaling

MAX_WIDTH = 131_072
MAX_COMMUNITIES = 8_192
MAX_RELATIONS = 8_192
MAX_TABLE_ROWS = 8_388_608
"""Of 2 x relations x communities."""
MAX_LAYER = 4_096
MAX_FIELDS = 4_096
"""That have a weight of their own. Rarer ones count as unseen."""
MAX_SOURCES = 65_536
MAX_BYTES = 256 * 2**20


@dataclass(frozen=True, eq=False)
class Profile:
    """What the scaled training rows were like, to measure drift against."""

    mean: np.ndarray
    spread: np.ndarray
    """Of their covariance matrix: the trace, the Frobenius norm and the largest eigenvalue."""
    sampled: int
    """How many rows the mean was taken of."""


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    scaling: Scaling
    projector: Projector
    links: Links
    profile: Profile
    sizes: np.ndarray
    """How many known entities live in each community."""
    relations: tuple[str, ...]
    columns: tuple[str, ...] | None
    """The names of the features, where the training table had them."""
    featuriser: Featuriser | None = None
    """Makes the features of a model that takes records."""
    space: str | None = None
    """The user's name for the feature space of a model that takes vectors, such as the encoder's."""
    made: Made | None = None
    """A file of format 1 does not say."""
    ranker: Ranker | None = None
    """The link ranker's weights, where the graph had edges to learn them from."""
