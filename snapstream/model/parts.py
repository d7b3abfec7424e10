"""All that a model holds, and the limits on it."""

from dataclasses import dataclass

import numpy as np

from snapstream.model.links import Links
from snapstream.model.projector import Projector
from snapstream.model.scaling import Scaling

MAX_WIDTH = 131_072
MAX_COMMUNITIES = 8_192
MAX_RELATIONS = 8_192
MAX_TABLE_ROWS = 8_388_608
"""Of 2 x relations x communities."""
MAX_LAYER = 4_096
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
