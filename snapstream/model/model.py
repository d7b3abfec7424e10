"""The model: a projector, its communities and their routes."""

import hashlib
import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from scipy import sparse

from snapstream.errors import InputError, ModelError
from snapstream.model.links import Links
from snapstream.model.placement import Placement
from snapstream.model.projector import Projector
from snapstream.model.ranking import best_first, within_budget
from snapstream.model.rows import as_rows
from snapstream.model.scaling import Scaling

MAX_ER_ROUTES = 32
MAX_TARGETS = 8


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    scaling: Scaling
    projector: Projector
    links: Links
    sizes: np.ndarray
    relations: tuple[str, ...]
    columns: tuple[str, ...] | None

    @property
    def width(self) -> int:
        return len(self.scaling.weight)

    @property
    def communities(self) -> int:
        return len(self.sizes)

    @property
    def dimensions(self) -> int:
        return len(self.projector.centroids)

    @property
    def er_budget(self) -> float:
        return min(0.05, 4 / self.communities)

    @property
    def lp_budget(self) -> float:
        return min(0.1, 16 / self.communities)

    @cached_property
    def version(self) -> str:
        return hashlib.sha256(self.to_bytes()).hexdigest()[:12]

    def embed(self, features: Any) -> np.ndarray:
        return self.place(features, 0, 0).embedding

    def assign(self, features: Any) -> np.ndarray:
        return self.place(features, 0, 0).community

    def er_routes(self, features: Any, budget: float | None = None) -> np.ndarray:
        placed = self.place(features, budget, 0)
        routes = np.zeros((len(placed.community), self.communities), bool)
        routes[np.arange(len(routes)), placed.community] = True
        routes[placed.probe_rows, placed.probe_communities] = True
        return routes

    def lp_routes(
        self, features: Any, relation: str, inverse: bool = False, budget: float | None = None
    ) -> np.ndarray:
        if relation not in self.relations:
            raise InputError(f"The model has no relation {relation!r}.")
        odds = self._odds(self.projector.score(self.embed(features)))
        kinds = np.full(len(odds), 2 * self.relations.index(relation) + inverse)
        ranked, taken = self._partners(odds, kinds, budget)
        routes = np.zeros(odds.shape, bool)
        routes[taken.nonzero()[0], ranked[taken]] = True
        return routes

    def place(
        self, features: Any, er_budget: float | None = None, lp_budget: float | None = None
    ) -> Placement:
        embedding = self.projector.embed(self.scaling.apply(as_rows(features, self.width)))
        scores = self.projector.score(embedding)
        home = scores.argmax(axis=1).astype(np.int32)
        odds = self._odds(scores)
        scores -= np.log(self._shares)
        scores[np.arange(len(home)), home] = 1e30
        ranked, taken = within_budget(
            scores,
            self._shares,
            self.er_budget if er_budget is None else er_budget,
            min(MAX_ER_ROUTES, self.communities),
        )
        taken[:, 0] = False
        count = min(MAX_TARGETS, 2 * len(self.relations))
        kinds = best_first(odds @ self.links.rates, count) if count else np.zeros((len(home), 0), np.int32)
        partners, chosen = self._partners(odds.repeat(count, axis=0), kinds.ravel(), lp_budget)
        return Placement(
            embedding,
            home,
            odds.max(axis=1),
            taken.nonzero()[0].astype(np.int32),
            ranked[taken],
            kinds,
            chosen.sum(axis=1, dtype=np.int32).reshape(kinds.shape),
            partners[chosen],
        )

    @cached_property
    def _shares(self) -> np.ndarray:
        return ((self.sizes + 0.5) / (self.sizes + 0.5).sum()).astype(np.float32)

    def _odds(self, scores: np.ndarray) -> np.ndarray:
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def _partners(
        self, odds: np.ndarray, kinds: np.ndarray, budget: float | None
    ) -> tuple[np.ndarray, np.ndarray]:
        scores = self.links.partners(odds, kinds) / self._shares
        return within_budget(
            scores, self._shares, self.lp_budget if budget is None else budget, self.communities
        )

    def to_bytes(self) -> bytes:
        table = self.links.table
        tensors = {
            **vars(self.projector),
            "centre": self.scaling.centre,
            "weight": self.scaling.weight,
            "sizes": self.sizes,
            "rates": self.links.rates,
            "background": self.links.background,
            "data": table.data,
            "indices": table.indices,
            "indptr": table.indptr,
        }
        header = {"format": 1, "log": self.scaling.log, "relations": self.relations, "columns": self.columns}
        return safetensors.numpy.save(
            {name: np.ascontiguousarray(tensor) for name, tensor in tensors.items()},
            {"snapstream": json.dumps(header)},
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        try:
            t = safetensors.numpy.load(bytes(data))
            header = json.loads(
                json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["snapstream"]
            )
        except (safetensors.SafetensorError, KeyError, ValueError) as error:
            raise ModelError("This is not a snapstream model, or it is damaged; train it again.") from error
        if header["format"] != 1:
            raise ModelError("The model has a newer format; upgrade snapstream.")
        table = sparse.csr_array(
            (t["data"], t["indices"], t["indptr"]), shape=(len(t["indptr"]) - 1, len(t["sizes"]))
        )
        return cls(
            Scaling(header["log"], t["centre"], t["weight"]),
            Projector(t["first"], t["first_bias"], t["second"], t["centroids"], t["offsets"]),
            Links(t["rates"], table, t["background"]),
            t["sizes"],
            tuple(header["relations"]),
            header["columns"] and tuple(header["columns"]),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Model":
        try:
            return cls.from_bytes(Path(path).read_bytes())
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}; check the path.") from error
