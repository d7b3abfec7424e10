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
from trainer.service.graphs import stored_graph
from trainer.service.refresh import ORDER_FILE, OUTCOME_FILE, Order, Outcome
from trainer.service.store import Store
from trainer.training import train


def learn(graph: Graph, order: Order) -> Outcome:
    recipe = order.recipe
    live = Model.from_bytes(order.live_model) if order.live_model else None
    guide = read_labels(recipe.guide, graph) if recipe.guide else None
    communities = recipe.communities or (live.communities if live else None)
    candidate = train(graph, communities, recipe.seed, recipe.teacher, guide, previous=live).model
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
