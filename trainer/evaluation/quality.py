"""ACC and NMI over seeds. Labels only score; they reach a teacher in `guided` alone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans, MiniBatchKMeans

from snapstream.model import Model
from snapstream.progress import track
from trainer.evaluation.holdout import hold_out
from trainer.evaluation.scores import accuracy, nmi
from trainer.graph.graph import Graph
from trainer.numerics.scaling import fit_scaling
from trainer.teachers import choose_teacher
from trainer.training import train

_MOST_FOR_EXACT_K_MEANS = 50_000


@dataclass(frozen=True)
class Score:
    """Means and standard deviations over the seeds, in percent."""

    acc: float
    acc_std: float
    nmi: float
    nmi_std: float

    def cells(self) -> list[str]:
        return [f"{self.acc:.1f} ± {self.acc_std:.1f}", f"{self.nmi:.1f} ± {self.nmi_std:.1f}"]


class HeldOut(NamedTuple):
    """A model that saw neither the `held` rows nor their edges."""

    model: Model
    known: np.ndarray
    held: np.ndarray


def held_out_models(graph: Graph, communities: int | None, seeds: int, teacher: str) -> list[HeldOut]:
    models = []
    for seed in track(range(seeds), "Training without the arrivals", seeds):
        part, known, held = hold_out(graph, seed)
        models.append(HeldOut(train(part, communities, seed, teacher).model, known, held))
    return models


@dataclass(frozen=True)
class Trial:
    """One labelled graph, to be scored with the seeds 0, 1 and so on."""

    graph: Graph
    labels: np.ndarray
    communities: int
    seeds: int

    def taught(self, teacher: str) -> Score:
        """The teacher's communities for the graph's own entities. No projector is needed for these."""
        return self._over_seeds(lambda seed: (self.labels, self._teach(teacher, seed)))

    def guided(self, share: float = 0.1) -> Score:
        """`auto` with a random share of the labels as its guide, scored on the others."""

        def run(seed: int) -> tuple[np.ndarray, np.ndarray]:
            shown = np.random.default_rng(seed).permutation(len(self.graph)) < round(share * len(self.graph))
            guide = np.where(shown, self.labels, -1)
            types = len(np.setdiff1d(guide, -1))  # As `train` does: a community for each type in the guide.
            return np.where(shown, -1, self.labels), replace(self, communities=types)._teach(
                "auto", seed, guide
            )

        return self._over_seeds(run)

    def arrivals(self, models: list[HeldOut]) -> Score:
        """The held-out entities, placed from their features alone."""

        def run(seed: int) -> tuple[np.ndarray, np.ndarray]:
            model, _, held = models[seed]
            return self.labels[held], model.assign(self.graph.inputs(held))

        return self._over_seeds(run)

    def k_means(self) -> Score:
        everyone = np.arange(len(self.graph))
        return self._over_seeds(lambda seed: self._k_means(everyone, everyone, seed))

    def k_means_arrivals(self) -> Score:
        return self._over_seeds(lambda seed: self._k_means(*hold_out(self.graph, seed)[1:], seed))

    def _teach(self, teacher: str, seed: int, guide: np.ndarray | None = None) -> np.ndarray:
        communities = choose_teacher(teacher, guide).teach(self.graph, self.communities, seed).communities
        assert communities is not None, "both built-in teachers give communities"
        return communities

    def _k_means(self, known: np.ndarray, scored: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """On features scaled as the model scales them, since raw ones would make too easy a baseline."""
        features = self.graph.features
        scaling = fit_scaling(features[known])
        method = KMeans if len(known) <= _MOST_FOR_EXACT_K_MEANS else MiniBatchKMeans
        fitted = method(self.communities, n_init=3, random_state=seed).fit(scaling.apply(features[known]))
        return self.labels[scored], fitted.predict(scaling.apply(features[scored]))

    def _over_seeds(self, run: Callable[[int], tuple[np.ndarray, np.ndarray]]) -> Score:
        outcomes = map(run, track(range(self.seeds), "Seeds", self.seeds))
        scores = 100 * np.array([(accuracy(*outcome), nmi(*outcome)) for outcome in outcomes])
        (mean_acc, mean_nmi), (acc_std, nmi_std) = scores.mean(axis=0).tolist(), scores.std(axis=0).tolist()
        return Score(mean_acc, acc_std, mean_nmi, nmi_std)
