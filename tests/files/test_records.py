"""Every format, and every kind of Python data, gives the same records."""

import csv
import gzip
import io
import json
import sys
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from snapstream.errors import InputError
from snapstream.files.csv_output import KnownIds, read_back, write_csv
from snapstream.files.fields import field_text
from snapstream.files.records import as_records, open_records, read_records

IDS = ["007", "NA", "Zoë"]
HEADER = ["id", "name", "year", "price", "born"]
ROWS = [
    ["007", 'Tent, 12" pole', 2003, 0.1, date(1999, 1, 2)],
    ["NA", "東京\nstove", None, None, None],
    ["Zoë", None, 1995, -3.5, date(2001, 5, 6)],
]
FIELDS = [
    {"name": 'Tent, 12" pole', "year": "2003", "price": "0.1", "born": "1999-01-02"},
    {"name": "東京\nstove"},
    {"year": "1995", "price": "-3.5", "born": "2001-05-06"},
]
DICTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def assert_clean(records):
    assert records.ids == IDS
    assert not records.numbered
    assert [{name: field_text(value) for name, value in row.items()} for row in records.fields] == FIELDS


def delimited(rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(rows)
    return text.getvalue()


def workbook(path, corner=(0, 0), **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(corner[0] + number, corner[1], row)
    return path


def read(tmp_path, text, name="table.csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_records(tmp_path / name, **options)


CSV = delimited([HEADER, *ROWS])
JSON_LINES = "".join(json.dumps(row, default=str) + "\n" for row in DICTS)
SAVED = {
    "a.csv": CSV,
    "a.tsv": delimited([HEADER, *ROWS], "\t"),
    "a.csv.gz": gzip.compress(CSV.encode()),
    "excel.CSV": "\ufeffStock, May\r\n\r\n" + delimited([["ID", *HEADER[1:]], *ROWS, [""] * 5], ";"),
    "a.jsonl": JSON_LINES,
    "a.ndjson.gz": gzip.compress(JSON_LINES.encode()),
    "windows.json": "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n").replace("null", "NaN"),
}


@pytest.mark.parametrize("name", SAVED)
def test_text_formats(tmp_path, name):
    assert_clean(read(tmp_path, SAVED[name], name))


def test_notes_of_many_lines_hide_neither_the_separator_nor_the_end(tmp_path):
    note = "one, two\n" * 9
    records = read(tmp_path, delimited([["name", "note"], *[["Total", note]] * 3], ";"))
    assert records.fields == [{"name": "Total", "note": note.strip()}] * 3


def test_stdin(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(JSON_LINES.encode())))
    assert_clean(read_records("-"))


def test_parquet_as_pandas_saves_it(tmp_path):
    frame = pd.DataFrame(DICTS).astype({"born": "datetime64[ns]", "price": "float32", "name": "category"})
    frame.to_parquet(tmp_path / "a.parquet")
    assert_clean(read_records(tmp_path / "a.parquet"))


def test_xlsx_with_a_title_a_margin_and_a_sheet_of_notes(tmp_path):
    sheets = {"Notes": [["Ask Ann"], ["or Bo"]], "Stock": [["Stock, May"], [], HEADER, *ROWS], "Empty": []}
    assert_clean(read_records(workbook(tmp_path / "a.xlsx", (2, 1), **sheets)))


def test_xlsx_mistakes_are_named(tmp_path):
    with pytest.raises(InputError, match="the sheets 'May', 'June' all hold tables"):
        read_records(workbook(tmp_path / "a.xlsx", May=[HEADER, *ROWS], June=[HEADER, *ROWS]))
    with pytest.raises(InputError, match="row 5: the id '1' is repeated"):
        read_records(workbook(tmp_path / "a.xlsx", (1, 0), May=[["id", "a"], [1, 2], [], [1, 3]]))
    with pytest.raises(InputError, match="no whole workbook"):
        read(tmp_path, CSV, "b.xlsx")


GIVEN = {
    "dicts": lambda: DICTS,
    "an iterator": lambda: iter(DICTS),
    "by id": lambda: {row[0]: dict(zip(HEADER[1:], row[1:], strict=True)) for row in ROWS},
    "pandas": lambda: pd.DataFrame(DICTS).astype({"born": "datetime64[ns]", "year": "Int64"}),
    "pandas by id": lambda: pd.DataFrame(DICTS).rename(columns={"id": "sku"}).set_index("sku"),
    "pandas with an unnamed index": lambda: pd.DataFrame(DICTS, index=IDS).drop(columns="id"),
    "Polars": lambda: pl.DataFrame(DICTS),
    "Arrow": lambda: pa.Table.from_pylist(DICTS),
}


@pytest.mark.parametrize("case", GIVEN)
def test_python_data(case):
    assert_clean(as_records(GIVEN[case]()))


def test_nested_and_numpy_values_become_plain():
    row = {
        "tags": np.array(["a", ""]),
        "at": {"when": datetime(2020, 1, 2, 3, 4), "none": [], "nan": np.nan},
        "count": np.int64(3),
        "huge": 1 << 70,
        "new": False,
    }
    plain = {"tags": ["a"], "at": {"when": "2020-01-02 03:04:00"}, "count": 3, "huge": str(1 << 70)}
    assert as_records([row]).fields == [{**plain, "new": False}]
    assert len(as_records([])) == 0


def test_nested_parquet(tmp_path):
    maps = pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))
    pq.write_table(pa.table({"id": [5], "tags": [["x"]], "sizes": maps}), tmp_path / "a.parquet")
    records = read_records(tmp_path / "a.parquet")
    assert (records.ids, records.fields) == (["5"], [{"tags": ["x"], "sizes": {"a": 1}}])


@pytest.mark.parametrize(
    ("text", "id_column", "ids", "numbered", "names"),
    [
        ("name,age\nAnn,3\n\nBo,4\n", None, ["0", "1"], True, ["name", "age"]),
        ("rec_id,name\nr1,Ann\nr2,Bo\n", None, ["r1", "r2"], False, ["name"]),
        ("shop_id,name\n1,Ann\n1,Bo\n", None, ["0", "1"], True, ["shop_id", "name"]),
        ("name,tax_id\nAnn,1\nBo,2\n", None, ["0", "1"], True, ["name", "tax_id"]),
        (",name\n3,Ann\n8,Bo\n", None, ["3", "8"], True, ["name"]),
        ("name,SKU\nAnn,a\nBo,b\n", "sku", ["a", "b"], False, ["name"]),
        ("id,name\n1,Ann\n1,Bo\n", "", ["0", "1"], True, ["id", "name"]),
    ],
)
def test_where_ids_come_from(tmp_path, text, id_column, ids, numbered, names):
    records = read(tmp_path, text, id_column=id_column)
    assert (records.ids, records.numbered, list(records.fields[0])) == (ids, numbered, names)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,name\n1,Ann\n1,Bo\n", "line 3: the id '1' is repeated"),
        ("a.csv", "id,name,paid\n1,Ann,2\n2,Bo,1.5\nTotal,,3.5\n", "line 4: this row sums the others"),
        ("a.csv", 'id,name\n1,"Ann\n2,Bo\n', "line 2: a quotation mark is never closed"),
        ("a.csv", "1,Ann\n2,Bo\n", "add a header"),
        ("a.csv", "id\n1\n", "no fields"),
        ("a.csv", "id,name\n", "no records"),
        ("a.jsonl", "", "no records"),
        ("a.jsonl", '{"a": 1}\n\n{"id": 2}\n', "line 1: the id is empty"),
        ("a.jsonl", '{"a": 1}\n\n{"a": \n', "line 3: this is not a JSON object"),
        ("a.json", '[{"a": 1}]', "one record on each line"),
        ("a.jsonl", '{"a": "\\ud800"}', "half a character"),
        ("a.jsonl", '{"a": ' + "[" * 20 + "1" + "]" * 20 + "}", "line 1: a field is nested over 16"),
        ("a.jsonl", "[" * 100_000, "not a JSON object"),
        ("a.jsonl", '{"a": "é"}'.encode("cp1252"), "not UTF-8"),
        ("a.xls", "", "no file of records"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refused_with_the_place_and_the_cause(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, name)


def test_chunks_keep_ids_with_their_fields(tmp_path):
    (tmp_path / "a.jsonl").write_text("".join(f'{{"id": {row}, "n": {row}}}\n' for row in range(20_000)))
    chunks = list(open_records(tmp_path / "a.jsonl").chunks())
    assert len(chunks) == 2
    assert all(chunk.ids == [str(row["n"]) for row in chunk.fields] for chunk in chunks)


@given(
    st.lists(
        st.text(st.sampled_from("=+-@'\",; \t\r\na1é")).filter(str.strip), min_size=1, unique_by=str.strip
    )
)
def test_an_export_gives_its_ids_back(tmp_path_factory, ids):
    path = tmp_path_factory.getbasetemp() / "review.csv"
    assert write_csv(path, ["id", "score", "same"], [(id, -0.5, None) for id in ids]) == len(ids)
    known = KnownIds(ids)
    rows = [(known.find(id), score) for id, score in read_back(path, ["id", "score"])]
    assert rows == [(id, "-0.5") for id in ids]


def test_ids_that_a_spreadsheet_changed(tmp_path):
    path = workbook(tmp_path / "a.xlsx", A=[["ID", "same"], [7, "y"], ["'=B2", "y"], [1, "y"], [1e5, "y"]])
    known = KnownIds(["007", "=B2", "01", "001", "1e5"])
    assert [known.find(id) for (id,) in read_back(path, ["id"])] == ["007", "=B2", None, "1e5"]
