"""The process of a refresh: learns a candidate from the store, and puts it to the gate."""

import os
import sys
import threading
from pathlib import Path

import msgspec

from snapstream.errors import SnapstreamError
from snapstream.model import Model
from trainer.graph.graph import Graph
from trainer.graph.labels import read_labels
from trainer.projector.gate import judge, set_aside
from trainer.service.graphs import stored_graph
from trainer.service.refresh import ORDER_FILE, OUTCOME_FILE, Order, Outcome
from trainer.service.store import Store
from trainer.training import refresh, train


def learn(graph: Graph, order: Order) -> Outcome:
    recipe = order.recipe
    guide = read_labels(recipe.guide, graph, changing=True) if recipe.guide else None
    if order.live_model is None:
        first = train(graph, recipe.communities, recipe.seed, recipe.teacher, guide).model
        return Outcome("passed", model=first.to_bytes())
    live = Model.from_bytes(order.live_model)
    graph, held = set_aside(graph)
    if order.kind == "light":
        candidate = refresh(graph, live, recipe.seed)
    else:
        candidate = train(graph, recipe.communities, recipe.seed, recipe.teacher, guide, previous=live).model
    if refusal := judge(candidate, live, graph, held, recipe.seed):
        return Outcome("rejected", refusal.detail, refusal.reason)
    return Outcome("passed", model=candidate.to_bytes())


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _main(state: Path) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    os.nice(5)
    order = msgspec.msgpack.decode((state / ORDER_FILE).read_bytes(), type=Order)
    try:
        outcome = learn(stored_graph(Store(state, writable=False)), order)
    except SnapstreamError as error:
        outcome = Outcome("failed", str(error))
    (state / OUTCOME_FILE).write_bytes(msgspec.msgpack.encode(outcome))


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
