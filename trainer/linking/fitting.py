"""Fitting the ranker's weights, so that an arrival's true partners outrank the false ones."""

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch.nn import functional
from torch.optim.adam import adam

from snapstream.model.ranker import EVIDENCE, Ranker
from trainer.linking.examples import TRUE, LinkExamples

_UNITS = 16
_BATCH = 64
_EPOCHS = 8
_STEPS = 30, 600
_RATE = 0.025
_DECAY, _KIND_DECAY = 4.0, 20.0
_RECIPROCAL_RANK, _CALIBRATION = 6.0, 1.0
"""The weights of those losses, beside that of the log of the rank."""


@threadpool_limits.wrap(1)  # torch's own threads too, which are unknown until it is imported.
def fit_weights(
    examples: LinkExamples, kinds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The blends, hidden layer and output: changes to the default ranker, which must earn their size."""
    count, width = len(examples.kinds), len(EVIDENCE)
    default, standardise = Ranker.default().blends[0], _standardiser(examples.evidence)
    inputs, start = (torch.from_numpy(examples.evidence @ each) for each in (standardise, default))
    stands_for, kind_of = torch.from_numpy(examples.stands_for), torch.from_numpy(examples.kinds).long()
    steps = int(np.clip(_EPOCHS * count // _BATCH, *_STEPS))
    partners = examples.stands_for[:, :TRUE].sum(axis=1, dtype=float)
    batches = torch.from_numpy(rng.choice(count, (steps, _BATCH), p=partners / partners.sum()))

    shared, by_kind, output = torch.zeros(width), torch.zeros(kinds, width), torch.zeros(_UNITS)
    hidden = torch.from_numpy(rng.standard_normal((_UNITS, width), np.float32) * width**-0.5)
    weights = [each.requires_grad_() for each in (shared, by_kind, hidden, output)]
    means, squares = ([torch.zeros_like(each) for each in weights] for _ in range(2))
    taken = [torch.zeros(()) for _ in weights]
    for step, batch in enumerate(batches):
        given = inputs[batch]
        blended = (given @ (shared + by_kind[kind_of[batch]])[:, :, None])[:, :, 0]
        loss = _loss(start[batch] + blended + (given @ hidden.T).relu() @ output, stands_for[batch])
        size = shared[1:].square().sum() + output.square().sum() + 0.1 * hidden.square().sum()
        loss = loss + (_DECAY * size + _KIND_DECAY * by_kind.square().sum()) / count
        gradients = [each.contiguous() for each in torch.autograd.grad(loss, weights)]
        with torch.no_grad():  # The optimiser classes would import torch's compiler, which takes seconds.
            adam(
                weights,
                gradients,
                means,
                squares,
                [],
                taken,
                fused=True,
                amsgrad=False,
                beta1=0.9,
                beta2=0.99,
                lr=_RATE * min(1, 2 * (1 - step / steps)),
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )
    changes = torch.vstack([shared + by_kind, shared]).detach().numpy()
    return default + changes @ standardise.T, hidden.detach().numpy() @ standardise.T, output.detach().numpy()


def _standardiser(evidence: np.ndarray) -> np.ndarray:
    """A matrix, since the first of the evidence is a constant. So it folds into the weights."""
    flat = evidence.reshape(-1, len(EVIDENCE))
    flat = flat[:: 1 + len(flat) // 50_000].astype(float)
    # What hardly varies here is not magnified: a wild weight on it would cost nothing until it does vary.
    spread = np.maximum(flat.std(axis=0), [0.1 if "cosine" in name else 1 for name in EVIDENCE])
    matrix = np.diag(1 / spread)
    matrix[0, 1:] = -(flat.mean(axis=0) / spread)[1:]
    return matrix.astype(np.float32)


def _loss(log_odds: torch.Tensor, stands_for: torch.Tensor) -> torch.Tensor:
    """Smooth stand-ins for a true partner's rank, and the logistic loss, which makes scores probabilities."""
    true, false, many = log_odds[:, :TRUE], log_odds[:, TRUE:], stands_for[:, TRUE:]
    log_rank = functional.softplus((false + many.log()).logsumexp(dim=1, keepdim=True) - true)
    rank = 1 + (1.5 * (false[:, None, :] - true[:, :, None])).sigmoid() @ many[:, :, None]
    wrong = (functional.softplus(false) * many).sum(dim=1) / stands_for[:, :TRUE].sum(dim=1)
    logistic = functional.softplus(-true).mean() + wrong.mean()
    return log_rank.mean() - _RECIPROCAL_RANK * (1 / rank).mean() + _CALIBRATION * logistic
