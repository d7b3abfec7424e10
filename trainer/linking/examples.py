"""Examples for the ranker: entities are set aside with their edges, and then come back as arrivals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapstream.linking.candidates import candidates_by_kind
from snapstream.linking.evidence import LinkEvidence, Triples
from snapstream.linking.linker import Linker
from snapstream.model import Model
from snapstream.model.ranker import Ranker
from snapstream.ragged import among, best_of_each, places
from trainer.graph.graph import Graph
from trainer.link_routes.counting import count_links
from trainer.link_routes.held_links import HeldLinks, held_links

TRUE = 6
"""How many true partners are drawn for a query."""
# The false ones that look best are all kept, since a sample of them would flatter the ranker's first places.
_HARDEST, _DRAWN = 96, 24
_DEPTHS = 60, 1_000
_KNOWN_BY_HEART = 50_000
_STRANGERS = 16  # Entities at random, which stand for all that the search leaves out.
_HARDNESS = 0.6  # The other false partners are drawn by this power of their odds before learning.


class LinkExamples(NamedTuple):
    """A query is an arrival and a kind of link that it has."""

    evidence: np.ndarray
    """Queries x partners x evidence. The true partners come first."""
    stands_for: np.ndarray
    """Queries x partners: how many such partners each of those drawn stands for."""
    kinds: np.ndarray
    """The model's."""


def link_examples(
    model: Model,
    graph: Graph,
    homes: np.ndarray,
    known: np.ndarray,
    held: np.ndarray,
    rng: np.random.Generator,
) -> list[LinkExamples]:
    """From the edges between the `held` rows and the `known` ones."""
    links, relations = held_links(graph, known, held), graph.edges_among(known)
    if not len(links.kinds) or not any(edges.nnz for edges in relations.values()):
        return []
    # The model's own link routes have counted the edges that are asked for.
    model = replace(model, links=count_links(relations, homes[known], model.communities))
    linker = Linker(model, graph.features[known], relations, graph.ids.take(known), homes[known])
    links = HeldLinks(links.arrivals, links.kinds, linker.index.rows[links.partners])
    _, partners = np.unique(links.arrivals * linker.index.kinds + links.kinds, return_counts=True)
    # Deep enough to reach past the true partners of a usual link's query.
    depth = min(_DEPTHS[0] + 2 * int(np.average(partners, weights=partners)), _DEPTHS[1], len(known))
    found = []
    # The projector knows a small graph's entities by heart, so their routes would give their partners away.
    everywhere = len(graph) <= _KNOWN_BY_HEART
    candidates = 2 * depth * len(partners) // len(held)
    for span, evidence in linker.evidence(graph.features[held], candidates, everywhere=everywhere):
        inside = (span.start <= links.arrivals) & (links.arrivals < span.stop)
        if inside.any() and linker.index.linked:
            true = Triples(links.arrivals[inside] - span.start, links.kinds[inside], links.partners[inside])
            found.append(_examples(evidence, true, depth, rng))
    return found


def _examples(evidence: LinkEvidence, true: Triples, depth: int, rng: np.random.Generator) -> LinkExamples:
    index = evidence.index

    true_keys = np.sort(true.keys(index))
    queries, starts, counts = np.unique(true_keys // index.size, return_index=True, return_counts=True)
    drawn = starts[:, None] + _evenly(len(queries), TRUE, rng) * counts[:, None]
    searched = candidates_by_kind(evidence, *np.divmod(queries, index.kinds), depth).keys(index)
    strangers = (_evenly(len(queries), _STRANGERS, rng) * index.size).astype(int)
    strangers = np.unique(queries[:, None] * index.size + strangers)
    strangers = strangers[~among(strangers, searched)]
    false_keys = np.sort(np.concatenate([searched, strangers]), kind="stable")
    false_keys = false_keys[~among(false_keys, true_keys)]
    stands_for = np.where(among(false_keys, searched), 1, max(1, index.size / _STRANGERS))

    true_evidence = evidence.measure(Triples.of_keys(true_keys[drawn.astype(int).ravel()], index)).T
    false_evidence = evidence.measure(Triples.of_keys(false_keys, index))
    odds = np.exp(_HARDNESS * Ranker.default().blends[0] @ false_evidence)
    lists = queries.searchsorted(false_keys // index.size)
    chosen, many = _choose_false(lists, len(queries), odds, stands_for, rng)
    usable = many.any(axis=1)  # In a dense graph, every candidate of a query can be true.
    true_evidence = true_evidence.reshape(len(queries), TRUE, -1)
    return LinkExamples(
        np.concatenate([true_evidence[usable], false_evidence.T[chosen[usable]]], axis=1),
        np.hstack([(counts[:, None] / TRUE).repeat(TRUE, axis=1), many], dtype=np.float32)[usable],
        index.model_kinds[queries[usable] % index.kinds],
    )


def _choose_false(
    lists: np.ndarray, queries: int, odds: np.ndarray, stands_for: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, which of its false partners to learn from, and how many each stands for: 0 if none."""
    chosen, many = np.zeros((queries, _HARDEST + _DRAWN), int), np.zeros((queries, _HARDEST + _DRAWN))
    hardest = best_of_each(lists, odds, _HARDEST)
    cells = lists[hardest], places(np.bincount(lists[hardest]))
    chosen[cells], many[cells] = hardest, stands_for[hardest]
    chances = odds * stands_for
    chances[hardest] = 0
    totals = np.bincount(lists, chances, queries)
    rest = np.flatnonzero(totals)
    marks = np.arange(len(rest))[:, None] + _evenly(len(rest), _DRAWN, rng)
    shares = chances / np.where(totals, totals, 1)[lists]
    drawn = shares.cumsum().searchsorted(marks).clip(max=len(lists) - 1)
    chosen[rest, _HARDEST:], many[rest, _HARDEST:] = drawn, totals[rest, None] / odds[drawn] / _DRAWN
    return chosen, many


def _evenly(rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: in each row, evenly spaced points from 0 to 1, from a random start."""
    return (np.arange(count) + rng.random((rows, 1))) / count
