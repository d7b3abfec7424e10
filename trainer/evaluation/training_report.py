"""What `snapstream train` says of the model that it made."""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from snapstream.wire.er import ErRecord
from snapstream.wire.features import Features, to_rows
from snapstream.wire.parsing import pack, pack_attrs
from snapstream.wire.records import GRAPH_ORIGIN
from trainer.evaluation.text import text_table
from trainer.graph.graph import Graph
from trainer.graph.verdict import verdict
from trainer.numerics.rows import sample_rows
from trainer.projector.noise import trial_copies
from trainer.training import Fit

_MOST_WEIGHTS = 20
_TRIED = 2000


def training_report(graph: Graph, fit: Fit, teacher: str | None, labels: np.ndarray | None) -> str:
    """`teacher` is the name of a built-in one, and `labels` are a guide's."""
    sizes = fit.model.sizes
    lines = [
        f"Communities: {len(sizes):,} for {len(graph):,} entities; the largest holds "
        f"{sizes.max() / sizes.mean():.1f} times the mean.",
        f"Fidelity: from features alone, {fit.fidelity:.1%} of the entities get the teacher's community.",
        _budget_cost(graph, fit),
    ]
    if teacher and graph.relations:
        lines.append(f"Homophily verdict for {teacher}: {verdict(graph, labels)[teacher]}")
    if fit.relation_weights:
        lines += ["", _weights("relation", fit.relation_weights)]
    if fit.model.featuriser:
        lines += ["", _weights("field", fit.model.featuriser.weights)]
    return "\n".join(lines)


def _budget_cost(graph: Graph, fit: Fit) -> str:
    model, rng = fit.model, np.random.default_rng(0)
    tried = sample_rows(len(graph), _TRIED, rng)
    originals = graph.features[tried]
    routes = model.er_routes(trial_copies(originals, rng))
    found = routes[np.arange(len(tried)), model.assign(originals)].mean()
    share = routes.mean(axis=0) @ (model.sizes / model.sizes.sum())
    count = routes.sum(axis=1).mean()
    sent: Sequence[Features | None] = [None] * len(tried) if graph.takes_records else to_rows(originals)
    records = (
        ErRecord(
            graph.ids[row], "home", 0, 1.0, model.version, _attrs(graph, row), GRAPH_ORIGIN, features=features
        )
        for row, features in zip(tried.tolist(), sent, strict=True)
    )
    record_bytes = np.mean([len(pack(record)) for record in records])
    return (
        f"ER at the default budget of {model.er_budget:.3g}: {count:.1f} routes and "
        f"{count * record_bytes:,.0f} bytes an arrival, a share of {share:.1%} compared, "
        f"and {found:.1%} recall on noisy copies."
    )


def _attrs(graph: Graph, row: int) -> msgspec.Raw:
    return pack_attrs(graph.attrs[row] if graph.attrs else None)


def _weights(what: str, weights: Mapping[str, float]) -> str:
    heaviest = sorted(weights, key=weights.__getitem__, reverse=True)
    rows = [[name, f"{weights[name]:.3f}"] for name in heaviest[:_MOST_WEIGHTS]]
    if rest := heaviest[_MOST_WEIGHTS:]:
        rows.append([f"{len(rest):,} more", f"{sum(weights[name] for name in rest):.3f}"])
    return text_table([what, "weight"], rows)
