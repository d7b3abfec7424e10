"""Learning the link ranker from a graph's own edges."""

import numpy as np
from threadpoolctl import threadpool_limits

from snapstream.model import Model
from snapstream.model.ranker import Ranker
from trainer.graph.graph import Graph
from trainer.graph.sampling import part_to_learn_from
from trainer.linking.examples import LinkExamples, link_examples
from trainer.numerics.rows import sample_rows

_ENOUGH_EDGES = 500_000
_ENOUGH_DEGREE = 100
_HELD_SHARE = 0.1
_MOST_HELD = 2_500
_MOST_HELD_LINKS = 200_000
_MOST_FOLDS = 4
_ENOUGH_QUERIES = 2_500
_FEWEST_QUERIES = 20


# The steps are too small to share, and the result then does not depend on the cores.
@threadpool_limits.wrap(1)
def learn_ranker(model: Model, graph: Graph, homes: np.ndarray, seed: int = 0) -> Ranker | None:
    """None where the graph has too few edges to learn from. `homes` are the model's, for the graph."""
    rng = np.random.default_rng(seed)
    rows, graph = part_to_learn_from(graph, rng)
    homes, edges = homes[rows], sum(each.nnz for each in graph.relations.values())
    if edges < _FEWEST_QUERIES:
        return None
    linked = np.zeros(len(graph), bool)
    for each in graph.relations.values():
        apart = each.row != each.col
        linked[each.row[apart]] = linked[each.col[apart]] = True
    found: list[LinkExamples] = []
    queries = 0
    # Part of a dense graph teaches as much as the whole.
    share = min(1, max((_ENOUGH_EDGES / edges) ** 0.5, _ENOUGH_DEGREE * len(graph) / edges))
    used = sample_rows(len(graph), round(share * len(graph)), rng)
    graph = graph.as_seen_by(model)
    for held in _folds(rng.permutation(used[linked[used]]), int(edges * share**2)):
        found += link_examples(model, graph, homes, np.setdiff1d(used, held, assume_unique=True), held, rng)
        if (queries := sum(len(each.kinds) for each in found)) >= _ENOUGH_QUERIES:
            break
    if queries < _FEWEST_QUERIES:
        return None
    from trainer.linking.fitting import fit_weights  # torch takes seconds, and half a gigabyte.

    examples = LinkExamples(*map(np.concatenate, zip(*found, strict=True)))
    unlinked = np.array([len(graph) / linked.sum() - 1], np.float32)
    blends, hidden, output = fit_weights(examples, 2 * len(model.relations), rng)
    return Ranker(blends, hidden, output, unlinked)


def _folds(linked: np.ndarray, edges: int) -> list[np.ndarray]:
    """The rows to set aside in turn: several parts of a small graph, and one of a large or dense one."""
    affordable = max(100, _MOST_HELD_LINKS * len(linked) // (2 * edges))
    size = max(1, min(round(_HELD_SHARE * len(linked)), _MOST_HELD, affordable))
    starts = range(0, min(len(linked), size * min(_MOST_FOLDS, affordable // size)), size)
    return [np.sort(linked[start : start + size]) for start in starts]
