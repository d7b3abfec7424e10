import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse

from snapstream.errors import InputError
from trainer.graph.folder import load_arrivals, load_labels, load_matches
from trainer.graph.graph import Graph

EDGES = "source,relation,target\n007,cites,NA\n7,cites,007\nNA,likes,7\n"
LINKS = {"cites": [(0, 2), (1, 0)], "likes": [(2, 1)]}


@pytest.fixture
def folder(tmp_path):
    np.save(tmp_path / "features.npy", np.eye(3))
    (tmp_path / "ids.txt").write_bytes("\ufeff007\r\n7\r\nNA\r\n\r\n".encode())
    return tmp_path


def load_with(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    graph = Graph.load(folder)
    return graph, load_labels(folder, graph)


def links(graph):
    return {name: list(zip(edges.row, edges.col, strict=True)) for name, edges in graph.relations.items()}


@pytest.mark.parametrize(
    "text",
    [
        EDGES,
        EDGES.partition("\n")[2],
        EDGES.partition("\n")[2].replace(",", "\t"),
        "My links\n" + EDGES.replace(",", " ; "),
        EDGES + "007,cites,NA\n",
        EDGES.replace("source,relation,target", "Head,Predicate,Tail"),
        ",Target,Source,Relation,note\n0,NA,007,cites,x\n1,007,7,cites,\n2,7,NA,likes,y\n",
    ],
)
def test_edges_as_people_save_them(folder, text):
    assert links(load_with(folder, "edges.csv", text)[0]) == LINKS


def test_edges_without_a_relation_join_the_matrices(folder):
    (folder / "relations").mkdir()
    sparse.save_npz(folder / "relations" / "next.npz", sparse.eye_array(3, k=2).tocsr())
    graph, _ = load_with(folder, "edges.csv", "7,NA\n")
    assert links(graph) == {"link": [(1, 2)], "next": [(0, 2)]}


def test_a_long_edge_list_in_parquet(tmp_path):
    np.save(tmp_path / "features.npy", np.ones((300, 1)))
    sources, targets = np.divmod(np.arange(60_000), 300)
    edges = {"source": sources, "relation": sources // 100, "target": targets}
    pq.write_table(pa.table(edges), tmp_path / "edges.parquet")
    second = Graph.load(tmp_path).relations["1"]
    assert np.array_equal(second.coords, [sources[30_000:], targets[30_000:]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,label\nNA,2\n007,0\n", [0, -1, 2]),
        ("NA,2\n007,0\n", [0, -1, 2]),
        (",id,label\n0,007,1.0\n1,7,\n2,NA,0.0\n", [1, -1, 0]),
        ("id,label\n007,1\n7,NA\nNA,-1\n", [1, -1, -1]),
        ("id,region\n007,NA\n7,EU\nNA,NA\n", [1, 0, 1]),
        ("label\n90210\n10001\n90210\n", [1, 0, 1]),
        (",label\n0,b\n1,a\n2,b\n", [1, 0, 1]),
    ],
)
def test_labels(folder, text, expected):
    assert load_with(folder, "labels.csv", text)[1].tolist() == expected


@pytest.mark.parametrize("labels", [[1, -1, 0], [1, np.nan, 0], ["b", "", "a"]])
def test_labels_in_an_array(folder, labels):
    np.save(folder / "labels.npy", labels)
    assert load_labels(folder, Graph.load(folder)).tolist() == [1, -1, 0]


@pytest.mark.parametrize(
    "text", ["id,title\nNA, c\n7,b\n007,a\n", "title\na\nb\nc\n", ",title\n0,a\n1,b\n2,c\n"]
)
def test_attrs_by_id_or_in_order(folder, text):
    assert list(load_with(folder, "attrs.csv", text)[0].attrs) == [{"title": title} for title in "abc"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("edges.csv", EDGES + "\n07,cites,NA\n", "edges.csv, line 6: no entity has the id '07'"),
        ("edges.csv", EDGES + "7,,NA\n", "line 5: the relation is empty"),
        ("edges.csv", EDGES + "7,Cites,NA\n", "line 5: 'Cites' and 'cites' look like one name"),
        ("edges.csv", "007,,\n7,cites,NA\n7,cites,007\n", "line 1: this is an incomplete row"),
        ("edges.csv", "source,kind,target\n7,a,NA\n", "kind may hold the relation"),
        ("edges.csv", "node1,node2\n7,NA\n", "line 1: .*if this is a header"),
        ("edges.txt", EDGES, "edges.txt is in no format that is read"),
        ("features.csv", "a\n1\n", "holds both features.csv and features.npy"),
        ("ids.txt", "a\nb\n", "ids.txt does not match the rows"),
        ("ids.txt", "a\n\nb\na\n", "ids.txt, line 4: the id 'a' is repeated"),
        ("labels.csv", "id,label\n7,a\n7,b\n", "line 3: the id '7' is repeated"),
        ("labels.csv", "id,label\n8,a\n", "line 2: no entity has the id '8'"),
        ("labels.csv", "id,label\n7,0\n007,#REF!\nNA,1\n", "line 3: the label '#REF!' stands among"),
        ("labels.csv", "label\na\nb\n", "2 rows for 3 entities"),
        ("labels.csv", "id,a,b\n7,x,y\n", "name two of them id and label"),
        ("attrs.csv", 'id,title\n7,"open\nNA,c\n', "line 2: a quotation mark is never closed"),
    ],
)
def test_mistakes_are_named(folder, name, text, message):
    with pytest.raises(InputError, match=message):
        load_with(folder, name, text)


def test_an_index_that_may_be_ids_or_row_numbers_is_refused(folder):
    (folder / "ids.txt").write_text("2\n0\n1\n")
    with pytest.raises(InputError, match="may hold ids or row numbers"):
        load_with(folder, "labels.csv", ",label\n0,a\n1,b\n2,c\n")


@pytest.mark.parametrize("text", ["arrival_row,known_row\n1,2\n", "known_id,arrival_id\nNA,arrival-1\n"])
def test_arrivals_and_their_matches(folder, text):
    assert load_arrivals(folder) is None
    np.save(folder / "arrivals.npy", np.eye(2, 3))
    graph, _ = load_with(folder, "matches.csv", text)
    arrivals = load_arrivals(folder)
    assert arrivals.ids == ["arrival-0", "arrival-1"]
    assert load_matches(folder, graph, arrivals).tolist() == [[1, 2]]


def test_texas_is_the_same_as_tables_and_as_matrices(shared_data):
    folders = shared_data / "graphs" / "texas-csv", shared_data / "graphs" / "texas"
    tables, matrices = map(Graph.load, folders)
    assert tables.ids[7] == "0007"
    assert np.array_equal(tables.features, matrices.features.toarray())
    assert links(tables) == links(matrices)
    assert np.array_equal(*map(load_labels, folders, (tables, matrices)))
