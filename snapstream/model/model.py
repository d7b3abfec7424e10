"""The model: from an entity's features alone, its embedding, its community and its routes."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from snapstream.errors import InputError, ModelError
from snapstream.model import file
from snapstream.model.batch import MAX_TARGETS, ScoredRows
from snapstream.model.fields import Record
from snapstream.model.parts import MAX_BYTES, Parts
from snapstream.model.placement import Placement, join
from snapstream.model.ranking import Costs, checked_budget
from snapstream.model.rows import Rows, as_rows, chunks
from snapstream.saving import written_whole

_CHUNK_CELLS = 1 << 18  # A chunk's widest array: small enough to stay in the processor's cache.
_FEWEST_ROWS = 64
_FEWEST_COMPARED = 100  # Among few records, 5% would save no work worth a missed duplicate.


@dataclass(frozen=True, eq=False, repr=False)
class Model(Parts):
    """Made by `trainer.train` or read by `Model.load`. It never changes, so threads may share it.

    Features are dense or sparse rows of any real type; a single vector counts as one row. A model that
    takes records also accepts dicts in their place. A budget is the mean share of the known entities that an
    arrival is compared with, and 0 means home only.
    """

    @property
    def width(self) -> int:
        return len(self.scaling.weight)

    @property
    def takes_records(self) -> bool:
        return self.featuriser is not None

    @property
    def sources(self) -> tuple[str, ...]:
        """Those of the records that it was trained on, with "" for records without one."""
        return self.featuriser.sources if self.featuriser else ()

    @property
    def ignored(self) -> tuple[str, ...]:
        """The fields of a record that it leaves out."""
        return self.featuriser.ignored if self.featuriser else ()

    @property
    def dimensions(self) -> int:
        """The length of an embedding."""
        return len(self.projector.centroids)

    @property
    def communities(self) -> int:
        return len(self.sizes)

    @property
    def er_budget(self) -> float:
        """The default: about four routes at most, since each is a copy of the record."""
        least = _FEWEST_COMPARED / max(int(self.sizes.sum()), _FEWEST_COMPARED) if self.takes_records else 0
        return min(max(0.05, least), 4 / self.communities)

    @property
    def lp_budget(self) -> float:
        return min(0.1, 16 / self.communities)

    @cached_property
    def version(self) -> str:
        """The first 12 hex digits of the file's SHA-256."""
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def featurise(self, records: Sequence[Record]) -> sparse.csr_array:
        """Each record's features, before scaling. A row without entries has nothing to compare."""
        if self.featuriser is None:
            raise InputError(
                f"The model takes vectors of {self.width} features, not records; give vectors, "
                "or train a model on records."
            )
        return self.featuriser.apply([records] if isinstance(records, Mapping) else records)

    def as_rows(self, features: Any) -> Rows:
        """The checked feature rows of whatever the other methods accept."""
        if isinstance(features, Mapping) or (
            isinstance(features, Sequence)
            and (isinstance(features[0], Mapping) if features else self.takes_records)
        ):
            return self.featurise(features)  # type: ignore[arg-type]
        return as_rows(features, self.width)

    def embed(self, features: Any) -> np.ndarray:
        rows = self.as_rows(features)
        embedding = np.empty((rows.shape[0], self.dimensions), np.float32)
        for span, chunk in chunks(rows, self._chunk_rows(rows)):
            embedding[span] = self.projector.embed(self.scaling.apply(chunk))
        return embedding

    def assign(self, features: Any) -> np.ndarray:
        """Each row's home community."""
        return self.homes(features)[0]

    def homes(self, features: Any) -> tuple[np.ndarray, np.ndarray]:
        """Each row's home community, and its probability."""
        batches = self._batches(self.as_rows(features))
        homes, confidences = zip(*((batch.home, batch.confidence) for _, batch in batches), strict=True)
        return np.concatenate(homes), np.concatenate(confidences)

    def er_routes(self, features: Any, budget: float | None = None) -> np.ndarray:
        """Rows x communities: where to look for each row's duplicates. Home is always in."""
        rows, budget = self.as_rows(features), checked_budget(budget, self.er_budget)
        routes = np.zeros((rows.shape[0], self.communities), bool)
        for span, batch in self._batches(rows):
            routes[np.arange(span.start, span.stop), batch.home] = True
            routes[span][batch.probes(budget)] = True
        return routes

    def lp_routes(
        self, features: Any, relation: str, inverse: bool = False, budget: float | None = None
    ) -> np.ndarray:
        """Rows x communities: where to look for each row's targets in a relation, or its sources if inverse.

        Home is in only if partners are expected there, or the budget is 0.
        """
        if relation not in self.relations:
            known = ", ".join(self.relations[:8]) or "none"
            raise InputError(f"The model has no relation {relation!r}; choose among its own ({known}).")
        kind = 2 * self.relations.index(relation) + bool(inverse)
        rows, budget = self.as_rows(features), checked_budget(budget, self.lp_budget)
        routes = np.zeros((rows.shape[0], self.communities), bool)
        for span, batch in self._batches(rows):
            ranked, taken = batch.lp_routes(np.full((len(batch.home), 1), kind, np.int32), budget)
            np.put_along_axis(routes[span], ranked, taken, axis=1)
        return routes

    def place(
        self, features: Any, er_budget: float | None = None, lp_budget: float | None = None
    ) -> Placement:
        """All of the above in one pass, with link routes for each row's likeliest kinds of link."""
        budgets = checked_budget(er_budget, self.er_budget), checked_budget(lp_budget, self.lp_budget)
        targets = min(MAX_TARGETS, 2 * len(self.relations))
        batches = self._batches(self.as_rows(features), targets)
        return join([batch.place(*budgets) for _, batch in batches])

    def to_bytes(self) -> bytes:
        return vars(self).get("_file") or file.encode(self)

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        data = bytes(data)
        model = cls(**vars(file.decode(data)))
        # The weights are views of these bytes. They also keep the version of a file of an older format.
        vars(model)["_file"] = data
        return model

    def save(self, path: str | PathLike[str]) -> None:
        with written_whole(Path(path)) as stream:
            stream.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Model":
        try:
            with open(path, "rb") as stream:
                return cls.from_bytes(stream.read(MAX_BYTES + 1))
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}; check the path.") from error
        except ModelError as error:
            raise ModelError(f"{path}: {error}") from error

    def __repr__(self) -> str:
        takes = "records" if self.takes_records else f"{self.width:,} features"
        return f"Model({takes}, {self.communities:,} communities, {len(self.relations):,} relations)"

    @cached_property
    def _costs(self) -> Costs:
        return Costs(self.sizes)

    def _batches(self, rows: Rows, targets: int = 0) -> Iterator[tuple[slice, ScoredRows]]:
        for span, chunk in chunks(rows, self._chunk_rows(rows, targets)):
            yield span, ScoredRows(self, self._costs, chunk)

    def _chunk_rows(self, rows: Rows, targets: int = 0) -> int:
        dense_width = self.width if isinstance(rows, np.ndarray) or self.scaling.centred else 0
        widest = max(dense_width, len(self.projector.first_bias), self.communities * max(targets, 1))
        return max(_FEWEST_ROWS, _CHUNK_CELLS // widest)
