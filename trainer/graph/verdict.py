"""What to expect of each teacher on a graph, in plain words."""

from collections.abc import Callable

import numpy as np

from trainer.graph.graph import Graph
from trainer.graph.homophily import RelationProfile, profile_relations

# Homophily above chance, from 0 to 1. Each published success had a relation over GOOD, and IMDB, where the
# method half works, has one over FAIR.
GOOD_HOMOPHILY, FAIR_HOMOPHILY = 0.4, 0.25
# Features are noisy, so their correlation along edges runs at about half the labels'.
GOOD_ESTIMATE, FAIR_ESTIMATE = GOOD_HOMOPHILY / 2, FAIR_HOMOPHILY / 2
TELLING_DEPENDENCE = 0.1
# Relations that reach fewer entities than this cannot carry a graph.
ENOUGH_COVERAGE = 0.25
ENOUGH_PAIRS = 30


def verdict(graph: Graph, labels: np.ndarray | None = None) -> dict[str, str]:
    """A sentence for each teacher. Without labels it rests on feature similarity alone."""
    return judge(profile_relations(graph, labels))


def judge(profiles: list[RelationProfile]) -> dict[str, str]:
    if not any(profile.coverage for profile in profiles):
        return {
            "auto": "There are no edges, so it groups by features alone.",
            "snapkg": "There are no edges for it to learn from; use auto.",
        }
    return {"auto": _judge_auto(profiles), "snapkg": _judge_snapkg(profiles)}


def _judge_auto(profiles: list[RelationProfile]) -> str:
    def tells(profile: RelationProfile) -> bool:
        measured = profile.homophily
        if measured and max(measured.adjusted(measured.low), -measured.adjusted(measured.high)) >= 0.1:
            return True
        return profile.edges >= ENOUGH_PAIRS and (profile.dependence or 0) >= TELLING_DEPENDENCE

    if names := _carrying(profiles, tells, ENOUGH_COVERAGE):
        return f"Expect the edges to count: along {names} one end tells of the other, alike or not."
    return "The edges show little pattern, so expect about what features alone give."


def _judge_snapkg(profiles: list[RelationProfile]) -> str:
    labelled = any(_measured(profile) is not None for profile in profiles)
    if labelled:
        good, fair, likeness, hope = GOOD_HOMOPHILY, FAIR_HOMOPHILY, _measured, "Expect it to work"
    else:
        good, fair, likeness, hope = GOOD_ESTIMATE, FAIR_ESTIMATE, _estimated, "It may work"
    # It learns from all views alike, so the good ones must not drown among the rest.
    needed = ENOUGH_COVERAGE * max(1, sum(profile.coverage for profile in profiles))
    if names := _carrying(profiles, lambda profile: (likeness(profile) or 0) >= good, needed):
        sentence = f"{hope}: like is linked with like along {names}."
    elif names := _carrying(profiles, lambda profile: (likeness(profile) or 0) >= fair, needed):
        sentence = f"Doubtful: like is linked with like only weakly, along {names}; prefer auto."
    else:
        sentence = "Do not trust it: too few edges link like with like; use auto."
    return (
        sentence
        if labelled
        else f"{sentence} This is judged by features, which can mislead; labels settle it."
    )


def _measured(profile: RelationProfile) -> float | None:
    measured = profile.homophily
    return measured.adjusted(measured.share) if measured and measured.pairs >= ENOUGH_PAIRS else None


def _estimated(profile: RelationProfile) -> float | None:
    return profile.estimate if profile.edges >= ENOUGH_PAIRS else None


def _carrying(
    profiles: list[RelationProfile], passes: Callable[[RelationProfile], bool], needed: float
) -> str:
    """The names of the relations that pass, or "" if together they reach too few entities."""
    passed = sorted(filter(passes, profiles), key=lambda profile: -profile.coverage)
    if sum(profile.coverage for profile in passed) < needed:
        return ""
    names = ", ".join(profile.name for profile in passed[:3])
    return names if len(passed) <= 3 else f"{names} and {len(passed) - 3} more"
