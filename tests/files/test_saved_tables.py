"""Tables as people save them give the clean file's result, or an error that names the line and the cause."""

import gc
import gzip
import unicodedata
from contextlib import suppress
from types import FunctionType

import numpy as np
import pytest

from snapstream.errors import InputError
from snapstream.files.entities import read_all_entities, read_entities
from snapstream.files.ids import Ids
from snapstream.files.records import read_records
from trainer.graph.edges import read_edges

IDS = ["007", "NA", "1e5", "Zoë 東"]
VALUES = [[1, 0.5], [0, 2.25], [1, -3], [0, 1200]]
CLEAN = "id,size,cost\n007,1,0.5\nNA,0,2.25\n1e5,1,-3\nZoë 東,0,1200\n"
LINES = CLEAN.splitlines()


def read(tmp_path, text, name="table.csv", **options):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_all_entities(path, **options)


SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "header case and spaces": CLEAN.replace("id,size,cost", " ID , Size,COST "),
    "spaces after separators": CLEAN.replace(",", ", "),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Pages, March 2024\n\n" + CLEAN,
    "padded title": "Pages,,\n,,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "pandas index": "".join(f"{row - 1 if row else ''},{line}\n" for row, line in enumerate(LINES)),
    "pandas index, saved twice": "".join(f"{row or 'Unnamed: 0'},{line}\n" for row, line in enumerate(LINES)),
    "ids as the pandas index": CLEAN.removeprefix("id"),
    "another name for ids": CLEAN.replace("id,", "page_id,"),
    "booleans": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",False,"),
    "exponents": CLEAN.replace("1200", "1.2E+03"),
    "columns in another order": "".join(",".join(line.split(",")[::-1]) + "\n" for line in LINES),
}


@pytest.mark.parametrize("case", SAME)
def test_same_as_the_clean_file(tmp_path, case):
    entities = read(tmp_path, SAME[case], columns=["size", "cost"])
    assert list(entities.ids) == IDS
    assert entities.features.tolist() == VALUES


def test_gzip(tmp_path):
    assert read(tmp_path, gzip.compress(CLEAN.encode()), "table.csv.gz").features.tolist() == VALUES


REFUSED = {
    "empty cell": (CLEAN.replace("2.25", ""), "line 3: the feature 'cost' is empty"),
    "word": (CLEAN.replace("-3", "n/a"), "line 4: the feature 'cost' is 'n/a'"),
    "NaN": (CLEAN.replace("-3", "NaN"), "line 4: the feature 'cost' is 'NaN'"),
    "overflow": (CLEAN.replace("-3", "1e60"), "line 4: the feature 'cost' is '1e60'"),
    "lines above count": ("Pages\n\n" + CLEAN.replace("\n1e5,1", "\n\n1e5,x"), "line 7: the feature 'size'"),
    "thousands": (CLEAN.replace("1200", '"1,200"'), "line 5: the feature 'cost' is '1,200'"),
    "points beside decimal commas": ("id;a\nx;0,5\ny;1.200\n", "line 3: the feature 'a' is '1.200'"),
    "repeated id": (CLEAN + "NA,1,1\n", "line 6: the id 'NA' is repeated"),
    "empty id": (CLEAN + ",1,1\n", "line 6: the id is empty"),
    "long id": (CLEAN + "x" * 1025 + ",1,1\n", "line 6: the id is over 1024 bytes"),
    "short row": (CLEAN.replace("NA,0,", "NA,"), "line 3: the row has 2 cells"),
    "long row": (CLEAN.replace("NA,0,", "NA,0,0,"), "line 3: the row has 4 cells"),
    "unclosed quote": (CLEAN.replace("2.25", '"2.25'), "line 3: a quotation mark is never closed"),
    "total row": (CLEAN + "Total,2,1199.75\n", "line 6: this row sums the others"),
    "repeated column": (CLEAN.replace("cost", "size"), "'size' appears 2 times"),
    "nameless column": (CLEAN.replace("size", ""), "column 2 has values but no name"),
    "ids without a header": ("001,0.5,2\n002,0.1,3\n", "first column looks like ids"),
    "ids under another name": ("node,a\n5,1\n6,1\n7,0\n8,1\n", "first column looks like ids"),
    "header or data": ("0,1\n1,0\n", "may be a header or features"),
    "two id columns": ("shop_id,item_id,a\n1,2,3\n", "--id-column"),
    "header only": ("id,a\n", "has no rows"),
    "empty": ("", "is empty"),
    "UTF-16": (CLEAN.encode("utf-16"), "not UTF-8"),
    "Windows-1252, far down": (("id,a\n" + "x,1\n" * 9000 + "é,1\n").encode("cp1252"), "not UTF-8"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_the_place_and_the_cause(tmp_path, case):
    text, message = REFUSED[case]
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        read(tmp_path, text)


def test_an_entity_may_be_called_total(tmp_path):
    assert read(tmp_path, CLEAN + "total,1,1\n").ids[-1] == "total"


@pytest.mark.parametrize("header", ["", "0,1,2\n"])
def test_a_bare_matrix_from_numpy_or_pandas(tmp_path, header):
    entities = read(tmp_path, header + "1,0,0.5\n0,1,2\n")
    assert entities.ids == ["0", "1"]
    assert entities.features.tolist() == [[1, 0, 0.5], [0, 1, 2]]


def test_a_column_of_the_model_s_that_is_missing_is_refused(tmp_path):
    with pytest.raises(InputError, match="with the column 'age'"):
        read(tmp_path, CLEAN, columns=["size", "age"])


@pytest.mark.parametrize("model", [{"columns": ["size", "cost"]}, {"width": 2}])
def test_a_column_that_the_model_does_not_take_is_an_attr(tmp_path, model):
    path = tmp_path / "table.csv"
    remarks = ["Remarks,Empty", ",", '"1,5 days",', "ask,", ","]
    path.write_text("".join(f"{line},{remark}\n" for line, remark in zip(LINES, remarks, strict=True)))
    [entities] = read_entities(path, **model)
    assert (entities.features.tolist(), entities.attrs[2]["Remarks"]) == (VALUES, "ask")
    path.write_text(CLEAN.replace("id,", "sku,").replace("007", "A7").replace("1e5", "B"))
    with pytest.raises(InputError, match="the first column, 'sku', is none of the model's features"):
        list(read_entities(path, **model))


def test_names_and_ids_in_two_unicode_forms_are_one(tmp_path):
    decomposed = unicodedata.normalize("NFD", "Zoë 東,connaît")
    (tmp_path / "edges.csv").write_text(f"source,relation,target\n{decomposed},NA\nNA,connaît,Zoë 東\n")
    relations = read_edges(tmp_path / "edges.csv", Ids.of(IDS))
    assert list(relations) == ["connaît"]
    assert np.argwhere(relations["connaît"].toarray()).tolist() == [[1, 3], [3, 1]]


def test_a_file_of_many_chunks(tmp_path):
    rows = 150_000
    text = "id,number\n" + "".join(f"entity-{row:012},{row}\n" for row in range(rows))
    entities = read(tmp_path, text)
    assert len(list(read_entities(tmp_path / "table.csv"))) > 1
    assert np.array_equal(entities.features[:, 0], np.arange(rows))
    with pytest.raises(InputError, match=f"line {rows + 2}: the id 'entity-000000000003' is repeated"):
        read(tmp_path, text + "entity-000000000003,1\n")


@pytest.mark.parametrize("text", ["id,name\n1,Ada\n  \n2,Bo\n", "id,name\n1,Ada\n2,Bo,more\n"])
def test_no_arrow_thread_holds_a_python_object_once_a_table_is_read(tmp_path, text):
    """It would abort the process, if it let go while Python exits."""
    (path := tmp_path / "people.csv").write_text(text)
    with suppress(InputError):
        assert len(read_records(path).ids) == 2
    assert not [
        each for each in gc.get_objects() if type(each) is FunctionType and each.__name__ == "skip_if_blank"
    ]
