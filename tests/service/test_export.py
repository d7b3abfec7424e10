"""What `export` writes is what `trainer --graph` and `Model.load` take."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

import trainer
from snapstream import Model, Producer
from snapstream.errors import InputError
from tests.support.samples import WIDTH, names, people, rows, save_graph, small_graph
from tests.support.system import System
from trainer.service.export import export_graph

ODD = {"id": 7, "source": "a field of its own", "tags": ["a", {"b": None}], "name": "Zoë"}


def triples(graph):
    return {
        (graph.ids[source], name, graph.ids[target])
        for name, edges in graph.relations.items()
        for source, target in zip(edges.row.tolist(), edges.col.tolist(), strict=True)
    }


def test_vectors_come_out_with_their_updates_deletes_and_the_folder_s_edges(system, live):
    known, folder = small_graph(), system.folder / "exported"
    system.run(
        "trainer",
        "--state",
        system.folder / "state",
        "--graph",
        save_graph(known, system.folder / "g"),
        "--once",
    )
    gone = next(each for each in sorted(triples(known)) if "3" not in each)
    with Producer(system.connection) as producer:
        producer.send_many(["4", " new "], rows(2), [ODD, {}], source="shop", distinct=True)
        producer.delete("3")
        producer.send_edges([(" new ", "likes", "4")] * 2 + [("4", "likes", "never sent")])
        producer.delete_edge(*gone)
    system.start("worker")
    system.drained()
    assert "Wrote 600 entities" in system.run("export", "graph", "-o", folder).stdout
    graph = trainer.Graph.load(folder)
    kept = {each for each in triples(known) if "3" not in each} - {gone}
    assert triples(graph) == kept | {(" new ", "likes", "4")}
    wanted = dict(zip([*known.ids, "4", " new "], np.vstack([known.features, rows(2)]).tolist(), strict=True))
    del wanted["3"]
    assert dict(zip(graph.ids, graph.features.tolist(), strict=True)) == wanted
    row = list(graph.ids).index("4")
    assert (graph.attrs[row], graph.sources[row], graph.distinct[row], graph.distinct.sum()) == (
        ODD,
        "shop",
        True,
        2,
    )

    with pytest.raises(InputError, match="is not empty"):
        export_graph(system.cluster, folder)
    system.run("export", "model", "-o", system.folder / "model.safetensors")
    assert Model.load(system.folder / "model.safetensors").version == live.version


@pytest.mark.parametrize("is_sparse", [False, True])
def test_named_and_sparse_features_keep_their_form(system, stream_models, is_sparse):
    columns = ("page_id", *names(WIDTH - 1, "f"))
    system.publish(replace(stream_models[0], columns=columns))
    system.send(["a"], sparse.csr_array(rows(1)) if is_sparse else rows(1))
    system.start("worker")
    system.drained()
    assert export_graph(system.cluster, system.folder / "out") == (1, 0)
    graph = trainer.Graph.load(system.folder / "out")
    assert np.array_equal(graph.features.toarray() if is_sparse else graph.features, rows(1))
    assert is_sparse or tuple(graph.columns) == columns


def test_exported_records_start_new_topics(kafka, system, record_model):
    system.publish(record_model)
    records = dict(zip(names(21), [ODD, *people(20)], strict=True))
    with Producer(system.connection) as producer:
        producer.send_many(list(records), attrs=list(records.values()), source="crm", distinct=True)
    system.start("worker")
    system.drained()
    export_graph(system.cluster, system.folder / "out")
    with System(kafka.address, system.folder) as other:
        state = system.folder / "state"
        ended = other.run(
            "trainer", "--state", state, "--graph", system.folder / "out", "--once", "--ignore", "twon"
        )
        assert "has no field 'twon' to ignore" in ended.stderr
        members = other.er("member")
    assert {each["id"]: each["attrs"] for each in members} == records
    assert {(each["source"], each["distinct"], each["features"]) for each in members} == {("crm", True, None)}
