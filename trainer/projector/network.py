"""The projector in torch, with its optimiser."""

from dataclasses import fields
from typing import Any

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adam import adam

from snapstream.model.projector import Projector
from snapstream.model.rows import Rows

SMOOTHING = 0.1


class Network:
    """A trainable copy of a projector, with a decoder from its embedding to the teacher's."""

    def __init__(self, start: Projector, teacher_dimensions: int, centroids_only: bool) -> None:
        self._weights = {field.name: torch.tensor(getattr(start, field.name)) for field in fields(start)}
        self._decoder = torch.zeros(len(start.centroids), teacher_dimensions)
        trained = ("centroids", "offsets") if centroids_only else self._weights
        self._trained = [self._weights[name].requires_grad_() for name in trained]
        self._trained.append(self._decoder.requires_grad_())
        self._means = [torch.zeros_like(weight) for weight in self._trained]
        self._squares = [torch.zeros_like(weight) for weight in self._trained]
        self._steps = [torch.zeros(()) for _ in self._trained]

    def loss(self, scaled: Rows, targets: np.ndarray, taught: np.ndarray, imitation: float) -> torch.Tensor:
        """The error in the communities, plus `imitation` times that in the teacher's embeddings."""
        scores, embeddings = self._forward(scaled)
        loss = functional.cross_entropy(scores, torch.from_numpy(targets), label_smoothing=SMOOTHING)
        return loss + imitation * ((embeddings - torch.from_numpy(taught)).square().sum() / len(targets))

    def _forward(self, scaled: Rows) -> tuple[torch.Tensor, torch.Tensor]:
        """The community scores, and the estimate of the teacher's embedding."""
        first, first_bias, second, centroids, offsets = self._weights.values()
        if isinstance(scaled, np.ndarray):
            both = torch.addmm(first_bias, torch.from_numpy(scaled), first)
        else:
            both = _SparseProduct.apply(scaled, first) + first_bias
        hidden, linear = both.split(list(second.shape), dim=1)
        embedding = torch.addmm(linear, hidden.relu(), second)
        return torch.addmm(offsets, embedding, centroids), embedding @ self._decoder

    def descend(self, loss: torch.Tensor, rate: float, decay: float) -> None:
        """One AdamW step. The optimiser classes would import torch's compiler, which takes seconds."""
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self._trained)]
        with torch.no_grad():
            adam(
                self._trained,
                gradients,
                self._means,
                self._squares,
                [],
                self._steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=rate,
                weight_decay=decay,
                decoupled_weight_decay=True,
                eps=1e-8,
                maximize=False,
            )

    def projector(self) -> Projector:
        return Projector(**{name: weight.detach().numpy() for name, weight in self._weights.items()})


class _SparseProduct(torch.autograd.Function):
    """Sparse rows times dense weights. Bags of embeddings are several times quicker than torch.sparse."""

    @staticmethod
    def forward(context: Any, rows: Any, weights: torch.Tensor) -> torch.Tensor:
        context.rows = rows
        return _bags(rows, weights.detach())

    @staticmethod
    def backward(context: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, _bags(context.rows.tocsc(), gradients[0].contiguous())


def _bags(compressed: Any, table: torch.Tensor) -> torch.Tensor:
    indices, starts, values = map(torch.from_numpy, (compressed.indices, compressed.indptr, compressed.data))
    return functional.embedding_bag(
        indices, table, starts, mode="sum", per_sample_weights=values, include_last_offset=True
    )
