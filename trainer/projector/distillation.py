"""Distilling communities into the projector, so that a noisy copy of an entity follows its original."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd, row_norms
from threadpoolctl import threadpool_limits

from snapstream.model.projector import Projector
from snapstream.model.rows import Rows
from snapstream.progress import track
from trainer.numerics.geometry import community_means
from trainer.numerics.rows import membership
from trainer.projector.noise import noisy_copies

BATCH = 256
MARGIN = 3.0
"""The mean squared length of the first centroids, which sets how sure the projector starts out."""
NEIGHBOURLINESS = 0.25
"""The part of an entity's target that goes to the communities of its neighbours."""


@dataclass(frozen=True)
class Examples:
    """The entities to learn from."""

    scaled: Rows
    communities: np.ndarray
    count: int
    """Of communities."""
    spacing: float
    """The usual distance between communities, which noise is measured in."""
    embeddings: np.ndarray
    """The teacher's, centred and of unit mean square; they may have no columns."""
    neighbours: sparse.csr_array | None = None


@dataclass(frozen=True)
class Schedule:
    steps: int
    rate: float
    decay: float
    masking: float
    mixing: float
    imitation: float
    """The weight of the error in the teacher's embedding, beside that in the community."""
    centroids_only: bool = False


def nearest_mean_projector(examples: Examples, hidden: int, rng: np.random.Generator) -> Projector:
    """Where distillation starts: the linear path picks the nearest community mean, and the rest is noise."""
    width, count = examples.scaled.shape[1], examples.count
    dimensions = min(max(count, 16), 128)
    means = community_means(examples.scaled, examples.communities, count)
    axes = randomized_svd(means, min(dimensions, count, width), n_iter=2, random_state=0)[2].T
    placed = means @ axes
    middle = placed.mean(axis=0)
    placed -= middle
    gain = np.sqrt(MARGIN / max(row_norms(placed, squared=True).mean(), 1e-4))
    placed *= gain

    first = rng.standard_normal((width, hidden + dimensions), np.float32) * np.float32(0.1)
    first_bias = np.zeros(hidden + dimensions, np.float32)
    second = rng.standard_normal((hidden, dimensions), np.float32) * np.float32(max(hidden, 1) ** -0.5)
    centroids = np.zeros((dimensions, count), np.float32)
    linear = slice(hidden, hidden + axes.shape[1])
    first[:, linear], first_bias[linear], centroids[: axes.shape[1]] = gain * axes, -gain * middle, placed.T
    if not isinstance(examples.scaled, np.ndarray):
        first[np.bincount(examples.scaled.indices, minlength=width) == 0] = 0  # Nothing will train these.
    return Projector(first, first_bias, second, centroids, -row_norms(placed, squared=True) / 2)


def distil(start: Projector, examples: Examples, schedule: Schedule, rng: np.random.Generator) -> Projector:
    if examples.count == 1:
        return start
    if isinstance(examples.scaled, np.ndarray):
        return _descend(start, examples, schedule, rng)
    # Each step costs as much as the first layer is large, and hashed features leave most of it unused.
    used = np.unique(np.append(examples.scaled.indices, 0))
    narrow = replace(examples, scaled=examples.scaled[:, used])
    trained = _descend(replace(start, first=start.first[used]), narrow, schedule, rng)
    first = start.first.copy()
    first[used] = trained.first
    return replace(trained, first=first)


def _descend(start: Projector, examples: Examples, schedule: Schedule, rng: np.random.Generator) -> Projector:
    from trainer.projector.network import Network  # Loading torch takes longer than most refreshes.

    targets = membership(examples.communities, examples.count)
    if examples.neighbours is not None:
        targets += NEIGHBOURLINESS * (examples.neighbours @ targets - targets)
    network = Network(start, examples.embeddings.shape[1], schedule.centroids_only)
    masking, mixing = schedule.masking * examples.spacing**2, schedule.mixing * examples.spacing
    # The steps are too small to share, and the result then does not depend on the cores.
    with threadpool_limits(1):
        for step in track(range(schedule.steps), "Distilling", schedule.steps):
            batch = rng.integers(len(examples.communities), size=BATCH)
            copies = noisy_copies(examples.scaled, batch, masking, mixing, rng)
            loss = network.loss(
                copies, targets[batch].toarray(), examples.embeddings[batch], schedule.imitation
            )
            done = (step + 1) / schedule.steps
            warming, cooling = 20 * done, 1.5 * (1 - done)
            network.descend(loss, schedule.rate * min(warming, 1, cooling), schedule.decay)
    return network.projector()
