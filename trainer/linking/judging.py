"""The gate's test of the ranker: does a candidate model rank held-out edges worse than the live one?"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy import sparse

from snapstream.linking.linker import Linker
from snapstream.model import Model
from trainer.graph.graph import Graph
from trainer.graph.sampling import part_to_learn_from
from trainer.link_routes.counting import count_links
from trainer.link_routes.held_links import HeldLinks, from_both_ends
from trainer.linking.ranks import linker_ranks
from trainer.numerics.rows import sample_rows

TOLERANCE = 0.1
"""The part of its MRR that an equally good ranker may lose, besides three standard errors."""
_MOST_LINKS = 1_000


def ranker_shortfall(
    candidate: Model, live: Model, graph: Graph, held: Mapping[str, sparse.coo_array], seed: int
) -> str | None:
    """A sentence, if the candidate is clearly worse. `graph` lacks the `held` edges."""
    none = sparse.coo_array((len(graph), len(graph)))
    every = np.array(from_both_ends(held.get(name, none) for name in graph.relations))
    rng = np.random.default_rng(seed)
    near, kinds, far = every[:, sample_rows(every.shape[1], _MOST_LINKS, rng)]
    rows, graph = part_to_learn_from(graph, rng, np.union1d(near, far))
    links = HeldLinks(np.asarray(rows.searchsorted(near)), kinds, np.asarray(rows.searchsorted(far)))
    new, old = (1 / _ranks(model, graph, links) for model in (candidate, live))
    gains = new - old
    if gains.mean() >= -TOLERANCE * old.mean() - 3 * gains.std() / np.sqrt(len(gains)):
        return None
    return f"It ranks held-out links with an MRR of {new.mean():.3f}, against {old.mean():.3f}."


def _ranks(model: Model, graph: Graph, links: HeldLinks) -> np.ndarray:
    features = graph.as_seen_by(model).features
    homes = model.assign(features)
    # The link routes of a live model may have counted the held edges.
    none = sparse.coo_array((len(graph), len(graph)))
    relations = {name: graph.relations.get(name, none) for name in model.relations}
    model = replace(model, links=count_links(relations, homes, model.communities))
    linker = Linker(model, features, graph.relations, graph.ids, homes)
    return linker_ranks(linker, features, links, np.arange(len(graph))).ranks
