"""Distilling a lesson into the projector."""

import numpy as np
import torch
from torch.nn import functional
from torch.optim.adam import adam

from snapstream.model.projector import Projector
from snapstream.model.rows import Rows, dense


def distil(scaled: Rows, communities: np.ndarray, count: int, seed: int) -> Projector:
    rng = np.random.default_rng(seed)
    hidden, dimensions = 128, 64
    shapes = [
        (scaled.shape[1], hidden + dimensions),
        (hidden + dimensions,),
        (hidden, dimensions),
        (dimensions, count),
        (count,),
    ]
    weights = [
        torch.tensor(rng.normal(0, 0.1, shape), dtype=torch.float32, requires_grad=True) for shape in shapes
    ]
    first, first_bias, second, centroids, offsets = weights
    means, squares = [torch.zeros_like(w) for w in weights], [torch.zeros_like(w) for w in weights]
    steps = [torch.zeros(()) for _ in weights]
    for _ in range(150):
        batch = rng.integers(len(communities), size=256)
        both = (
            torch.from_numpy(dense(scaled[batch]) * (rng.random((256, scaled.shape[1]), np.float32) > 0.3))
            @ first
            + first_bias
        )
        scores = (both[:, :hidden].relu() @ second + both[:, hidden:]) @ centroids + offsets
        loss = functional.cross_entropy(scores, torch.from_numpy(communities[batch]).long())
        gradients = list(torch.autograd.grad(loss, weights))
        with torch.no_grad():
            adam(
                weights,
                gradients,
                means,
                squares,
                [],
                steps,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=0.01,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
    return Projector(*(w.detach().numpy() for w in weights))
