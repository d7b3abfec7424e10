"""What the model says of a batch of entities."""

from itertools import accumulate
from typing import NamedTuple

import numpy as np


class Placement(NamedTuple):
    """For n rows and T = min(8, 2 x relations) link targets a row. Integers are int32."""

    embedding: np.ndarray
    """n x dimensions, float32."""
    community: np.ndarray
    """Each row's home."""
    confidence: np.ndarray
    """The probability of that home, float32."""
    probe_rows: np.ndarray
    """The row of each ER route besides home, in rising order."""
    probe_communities: np.ndarray
    """The community of each of those routes, a row's best first."""
    target_kinds: np.ndarray
    """n x T kinds of link, likeliest first: 2 x the relation's index, plus 1 if inverse; -1 for none."""
    target_counts: np.ndarray
    """n x T: how many communities each target has; 0 where its kind is -1."""
    target_communities: np.ndarray
    """The communities of all targets, end to end in the order of `target_counts`, a target's best first."""


def join(parts: list[Placement]) -> Placement:
    """One placement for consecutive batches."""
    if len(parts) == 1:
        return parts[0]
    starts = accumulate((len(part.community) for part in parts), initial=0)
    shifted = (
        part._replace(probe_rows=part.probe_rows + start) for part, start in zip(parts, starts, strict=False)
    )
    return Placement(*map(np.concatenate, zip(*shifted, strict=True)))
