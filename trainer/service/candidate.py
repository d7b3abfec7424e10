"""The process of a refresh: learns a candidate from the store, and puts it to the gate."""

import os
import sys
import threading
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import msgspec

from snapstream.errors import InputError, SnapstreamError
from snapstream.model import Model
from trainer.communities.count import most_communities
from trainer.graph.graph import Graph
from trainer.graph.labels import read_labels
from trainer.graph.reading import check_ignored
from trainer.projector.gate import judge, set_aside
from trainer.service.database import full_disk_explained
from trainer.service.first_entities import NothingValid, first_entities
from trainer.service.graphs import stored_graph, stored_graph_with
from trainer.service.refresh import ORDER_FILE, OUTCOME_FILE, Order, Outcome, Recipe
from trainer.service.store import Store
from trainer.training import refresh, train


def learn(graph: Graph, order: Order) -> Outcome:
    recipe = order.recipe
    if order.live_model is None:
        first = _trained(graph, recipe, None)
        return Outcome("passed", model=first.to_bytes(), warning=_unused_setting(graph, recipe))
    live = replace(Model.from_bytes(order.live_model), made=order.made)
    graph, held = set_aside(graph)
    candidate = refresh(graph, live, recipe.seed) if order.kind == "light" else _trained(graph, recipe, live)
    if rejection := judge(candidate, live, graph, held, recipe.seed):
        return Outcome("rejected", rejection.detail, rejection.reason)
    parts = ("featuriser", "scaling", "projector")
    same_homes = all(getattr(candidate, part) is getattr(live, part) for part in parts)
    return Outcome("passed", model=candidate.to_bytes(), same_homes=same_homes)


def _trained(graph: Graph, recipe: Recipe, live: Model | None) -> Model:
    guide = read_labels(recipe.guide, graph, changing=True) if recipe.guide else None
    count = recipe.communities and min(recipe.communities, most_communities(len(graph), len(graph.relations)))
    space = None if graph.takes_records else recipe.space
    model = train(graph, count, recipe.seed, recipe.teacher, guide, live, space=space).model
    assert model.made
    fixed_count = recipe.communities or model.made.fixed_count
    return replace(model, made=msgspec.structs.replace(model.made, fixed_count=fixed_count, by="trainer"))


def _unused_setting(graph: Graph, recipe: Recipe) -> str:
    """No error, since a field that the first records lack may come later."""
    if not graph.takes_records:
        return "--ignore has no effect, since the entities are vectors." if recipe.ignore else ""
    try:
        check_ignored(Path("The graph"), graph.attrs, list(recipe.ignore))
    except InputError as error:
        return str(error)
    return "--space has no effect, since the entities are records." if recipe.space else ""


def _carry_out(order: Order, store: Store) -> Outcome:
    recipe = order.recipe
    if order.waiting is None:
        return learn(stored_graph(store, recipe.ignore), order)
    try:
        form, space, entities = first_entities(order.waiting, store.form, recipe)
    except NothingValid:
        if order.live_model is None:
            raise
        return learn(stored_graph(store, recipe.ignore), order)
    order.waiting, order.recipe = None, msgspec.structs.replace(recipe, space=space or recipe.space)
    graph = stored_graph_with(store, form, entities, recipe.ignore)
    del entities
    return learn(graph, order)


def _end_with_parent(begun: threading.Event) -> None:
    while os.read(sys.stdin.fileno(), 1):
        begun.set()
    os._exit(1)


def _main(state: Path) -> None:
    begun = threading.Event()
    threading.Thread(target=_end_with_parent, args=[begun], daemon=True).start()
    if "--early" in sys.argv:
        import_module("torch")
    else:
        os.nice(5)
    begun.wait()
    order = msgspec.msgpack.decode((state / ORDER_FILE).read_bytes(), type=Order)
    try:
        with full_disk_explained(state):
            outcome = _carry_out(order, Store(state, writable=False))
            (state / OUTCOME_FILE).write_bytes(msgspec.msgpack.encode(outcome))
    except SnapstreamError as error:
        outcome = Outcome("nothing valid" if isinstance(error, NothingValid) else "failed", str(error))
        (state / OUTCOME_FILE).write_bytes(msgspec.msgpack.encode(outcome))
    os._exit(0)  # Taking torch down takes a second.


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
