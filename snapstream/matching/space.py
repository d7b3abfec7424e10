"""The entities of `er` as rows of numbers, in the terms of one model."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.model import Model
from snapstream.model.rows import Rows
from snapstream.wire.features import Features, to_matrix
from snapstream.wire.parsing import unpack_attrs


class FeatureSpace:
    def __init__(self, width: int, load_model: Callable[[], Model]) -> None:
        """The model is loaded only if it is needed: for records, or for scoring."""
        self.width, self._load_model = width, load_model

    @cached_property
    def _model(self) -> Model:
        return self._load_model()

    def rows(self, features: Sequence[Features | None], attrs: Sequence[bytes]) -> Rows:
        """Vectors as they were sent, or the features that the model makes of records."""
        if features and features[0] is None:
            return self._model.featurise(list(map(unpack_attrs, attrs)))
        vectors: Any = features
        return to_matrix(vectors, self.width)

    def unit_rows(self, rows: Rows) -> Rows:
        """Scaled by the model, and of length 1. An all-zero row stays zero, since it is like no other."""
        scaling = self._model.scaling
        is_filled = (rows != 0).sum(axis=1) > 0
        # One form for all, however each was sent: sparse where the model was trained on mostly zeros.
        if scaling.log and not scaling.centred:
            unit: Any = scaling.apply(sparse.csr_array(rows))
            unit.data *= _inverse_norms(unit, is_filled).repeat(np.diff(unit.indptr))
        else:
            unit = scaling.apply(rows if isinstance(rows, np.ndarray) else rows.toarray())
            unit *= _inverse_norms(unit, is_filled)[:, None]
        return unit


def _inverse_norms(rows: Rows, is_filled: np.ndarray) -> np.ndarray:
    norms = np.sqrt(np.vecdot(rows, rows) if isinstance(rows, np.ndarray) else (rows * rows).sum(axis=1))
    return np.divide(1, norms, out=np.zeros_like(norms), where=is_filled & (norms > 0))
