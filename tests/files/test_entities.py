import csv
import datetime
import decimal
import uuid

import msgpack
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from snapstream.errors import InputError
from snapstream.files.entities import read_all_entities, read_entities
from snapstream.files.tables import CHUNK_ROWS

VECTORS = [[1.0, 2.0], [3.0, 4.0]]


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        pq.write_table(pa.table(columns), tmp_path / "catalogue.parquet")
        return tmp_path / "catalogue.parquet"

    return write


def test_a_catalogue_is_read_in_chunks(parquet):
    rows = CHUNK_ROWS + 5
    vectors = np.arange(2 * rows, dtype=np.float32)
    path = parquet(
        sku=np.arange(rows), vector=pa.FixedSizeListArray.from_arrays(vectors, 2), n=np.arange(rows)
    )
    chunks = list(read_entities(path, id_column="SKU"))
    assert list(map(len, chunks)) == [CHUNK_ROWS, 5]
    assert np.array_equal(np.concatenate([chunk.features for chunk in chunks]).ravel(), vectors)
    assert (chunks[1].ids[-1], chunks[1].attrs[-1]) == (str(rows - 1), {"n": rows - 1})


def test_ambiguous_columns_must_be_named(parquet):
    path = parquet(sku=["a", "b"], text=VECTORS, image=[[5], [6]])
    with pytest.raises(InputError, match="text, image all hold lists; choose one with --features-column"):
        read_all_entities(path)
    with pytest.raises(InputError, match="choose one of sku, image with --id-column"):
        read_all_entities(path, features_column="text")
    with pytest.raises(InputError, match="no column is named 'txt'"):
        read_all_entities(path, features_column="txt")
    with pytest.raises(InputError, match="not lists of numbers"):
        read_all_entities(path, features_column="sku")
    entities = read_all_entities(path, features_column="text", id_column="")
    assert entities.ids == ["0", "1"]
    assert list(entities.attrs) == [{"sku": "a", "image": [5]}, {"sku": "b", "image": [6]}]


def test_attrs_are_plain_values(parquet):
    day = datetime.date(2024, 3, 1)
    cases = {
        "day": ([day, None], "2024-03-01"),
        "moment": (pa.array([1, None], pa.timestamp("ns")), "1970-01-01 00:00:00.000000001"),
        "wait": (pa.array([90 * 10**9 + 1, None], pa.duration("ns")), "0:01:30"),
        "price": ([decimal.Decimal("1.10"), None], "1.10"),
        "key": ([uuid.UUID(int=1), None], str(uuid.UUID(int=1))),
        "nested": ([{"days": [day]}, None], {"days": ["2024-03-01"]}),
        "map": (pa.array([[(1, "a")], None], pa.map_(pa.int8(), pa.string())), {"1": "a"}),
        "category": (pa.array(["x", None]).dictionary_encode(), "x"),
    }
    path = parquet(id=[1, 2], vector=VECTORS, **{name: cells for name, (cells, _) in cases.items()})
    attrs = msgpack.unpackb(msgpack.packb(list(read_all_entities(path).attrs)))
    assert attrs == [{name: plain for name, (_, plain) in cases.items()}, dict.fromkeys(cases)]


def test_uuids_as_ids(parquet):
    ids = [uuid.UUID(int=1), uuid.UUID(int=2**127)]
    assert read_all_entities(parquet(id=ids, vector=VECTORS)).ids == list(map(str, ids))


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"vector": [[1.0, 2.0], [3.0]]}, "row 2: 'vector' has 1 values"),
        ({"vector": [[1.0, 2.0], None]}, "row 2: 'vector' has 0 values"),
        ({"vector": [[1.0, 2.0], [3.0, None]]}, "row 2: 'vector' holds a value that is missing"),
        ({"a": [1, None], "b": [0.5, 0.5]}, "row 2: the feature 'a' is empty"),
        ({"a": [1, 2], "b": ["red", "blue"]}, "row 1: the feature 'b' is 'red'"),
        ({"a": [1, 2], "b": [datetime.date(2024, 3, 1)] * 2}, "row 1: the feature 'b' is"),
        ({"id": ["a", None], "vector": VECTORS}, "row 2: the id is empty"),
        ({"id": [0.5, 1.5], "vector": VECTORS}, "'id' holds double"),
    ],
)
def test_bad_parquet_is_refused(parquet, columns, message):
    with pytest.raises(InputError, match=message):
        read_all_entities(parquet(**columns))


def test_parquet_columns_of_mixed_types(parquet):
    entities = read_all_entities(
        parquet(a=[1, 2], b=[True, False], c=[0.5, 1.5], __index_level_0__=["x", "y"])
    )
    assert entities.features.tolist() == [[1, 1, 0.5], [2, 0, 1.5]]
    assert (entities.ids, entities.columns) == (["x", "y"], ["a", "b", "c"])


def test_attrs_join_by_id_across_chunks(tmp_path):
    np.save(tmp_path / "rows.npy", np.ones((CHUNK_ROWS + 2, 1)))
    (tmp_path / "attrs.csv").write_text(f"id,title\n{CHUNK_ROWS + 1},last\n0,first\n")
    first, last = read_entities(tmp_path / "rows.npy", attrs_path=tmp_path / "attrs.csv")
    assert first.attrs[0] == {"title": "first"}
    assert list(last.attrs) == [{"title": None}, {"title": "last"}]


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".parquet", ".csv.gz", ".xlsx"])
def test_a_damaged_or_missing_file_is_named(tmp_path, suffix):
    path = tmp_path / f"rows{suffix}"
    with pytest.raises(InputError, match=path.name):
        read_all_entities(path)
    path.write_bytes(b"not what the name says")
    with pytest.raises(InputError, match=path.name):
        read_all_entities(path)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([[{}]]), "file of numbers"),
        (np.ones(3), "shape"),
        (np.ones((0, 3)), "no rows"),
        (np.ones((1, 131_073), bool), "131,072"),
        (np.array([[1, 2], [3, 1e300]]), r"\[1, 1\] is NaN, infinite or too large"),
    ],
)
def test_bad_arrays_are_refused(tmp_path, array, message):
    np.save(tmp_path / "rows.npy", array)
    with pytest.raises(InputError, match=message):
        list(read_entities(tmp_path / "rows.npy"))


def test_sparse_indices_out_of_range_are_refused(tmp_path):
    matrix = sparse.csr_array(np.eye(2))
    matrix.indices[0] = 10**6
    sparse.save_npz(tmp_path / "rows.npz", matrix)
    with pytest.raises(InputError, match="not a whole sparse matrix"):
        read_all_entities(tmp_path / "rows.npz")


typed_ids = (
    st.text(st.sampled_from("07eNA.,;|\"' \té東=-"), min_size=1, max_size=8).map(str.strip).filter(bool)
)


@given(ids=st.lists(typed_ids, min_size=1, max_size=8, unique=True), separator=st.sampled_from(",;\t"))
def test_any_ids_come_back_as_typed(tmp_path_factory, ids, separator):
    path = tmp_path_factory.getbasetemp() / "typed.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("id", "a"), *((name, 0.5) for name in ids)])
    entities = read_all_entities(path)
    assert entities.ids == ids
    assert (entities.features == 0.5).all()
