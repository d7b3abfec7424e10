"""`snapstream resolve` and `snapstream.resolve`, as a user calls them."""

import csv
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

import snapstream
from snapstream.cli.resolve import resolve as command
from snapstream.errors import InputError
from tests.resolver.made_up import Maker
from tests.support.needs import SNAPSTREAM

MAKE = Maker(0)
SHOP = [{"id": f"{row:03}", **person} for row, person in enumerate(MAKE.people(60))]
CLUB = [
    {"id": str(row), **MAKE.copy_of({k: v for k, v in SHOP[row].items() if k != "id"})} for row in range(30)
]
MATCHES = sorted([f"club/{row}", f"shop/{row:03}"] for row in range(30))
HEADER = "source_a,id_a,source_b,id_b,same\n"


def read(path):
    with Path(path).open(newline="") as file:
        return list(csv.DictReader(file))


def save(path, rows):
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def entities(path):
    return {f"{row['source']}/{row['id']}": row["entity"] for row in read(path)}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return [save("shop.2024.csv", SHOP), save("club.csv", CLUB)]


def test_the_command_writes_every_record_and_a_summary(files):
    arguments = [*files, "-o", "out.csv", "--distinct", "--review", "review.csv"]
    done = subprocess.run([SNAPSTREAM, "resolve", *arguments], capture_output=True, text=True, check=True)
    rows, entity = read("out.csv"), entities("out.csv")
    assert list(rows[0]) == ["source", "id", "entity"]
    assert [row["id"] for row in rows] == [row["id"] for row in SHOP + CLUB]
    assert all(entity[a] == entity[b] for a, b in MATCHES) and len(set(entity.values())) == 60
    assert all(text in done.stdout for text in ("90, of which 60", "1: 30; 2: 30", "street", "Sure pairs"))
    review = read("review.csv")
    assert len(review) == 20
    assert list(review[0])[:7] == [*HEADER.strip().split(","), "name (a)", "name (b)"]


def test_a_review_becomes_verdicts_and_loses_no_answer(files):
    out, review = Path("out.csv"), Path("review.csv")
    command(files, distinct=True, review=review)
    rows = read(review)
    a, b = (f"{rows[0][f'source_{end}']}/{rows[0][f'id_{end}']}" for end in "ab")
    answer = [a, b] not in MATCHES  # The opposite of what the scores say.
    # A spreadsheet drops the zeros of 007.
    save(review, [rows[0] | {"same": "Yes" if answer else "NO", "id_b": int(rows[0]["id_b"])}, *rows[1:]])
    with pytest.raises(InputError, match="answers that would be lost"):
        command(files, distinct=True, review=review)

    command(files, out, distinct=True, verdicts=[review], review=review)
    assert (entities(out)[a] == entities(out)[b]) == answer
    assert [row["same"] for row in read(review)] == [""] * 20 + ["yes" if answer else "no"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("shop,000,club,99,yes", r"row 2: there is no record 'club/99'"),
        ("shop,000,club,1,perhaps", r"row 2: same is 'perhaps'"),
        (
            "shop,000,club,1,yes\nclub,1,club,2,yes\nclub,2,shop,000,no",
            r"row 4: .* club/1 and club/2 are the same",
        ),
    ],
)
def test_a_bad_verdict_is_named_by_its_row(files, lines, message):
    Path("verdicts.csv").write_text(HEADER + lines)
    with pytest.raises(InputError, match=message):
        command(files, Path("out.csv"), verdicts=[Path("verdicts.csv")])
    assert not Path("out.csv").exists()


def test_mistakes_are_refused_before_anything_is_written(files):
    np.save("vectors.npy", np.ones((3, 4)))
    for arguments, message in [
        ({"output": files[0]}, "is an input"),
        ({"output": Path("no/out.csv")}, "cannot be written"),
        ({"output": Path("out.parquet")}, "writes CSV"),
        ({"ignore": ["nmae"]}, "No record has a field 'nmae'"),
        ({"explain": ("shop/000", "shop/x")}, "There is no record 'shop/x'"),
        ({"files": [files[0], save("shop.csv", SHOP)]}, "both be the source 'shop'"),
        ({"files": [files[0], Path("vectors.npy")]}, "shop has records, vectors has vectors of 4"),
        ({"files": [Path("absent.csv")]}, "absent.csv"),
    ]:
        with pytest.raises(InputError, match=message):
            command(**{"files": files} | arguments)
    assert read(files[0]) == SHOP


def test_explaining_says_why_records_are_apart(files, capsys):
    command(files, distinct=True, explain=("shop/000", "club/0"))
    assert "They are one entity." in capsys.readouterr().out
    found = snapstream.resolve({"a": [SHOP[0], SHOP[0] | {"id": "copy"}], "b": CLUB[1:]}, distinct=True)
    assert found.outcome("a/000", "a/copy").endswith("since their source is distinct.")


def test_text_stays_text_in_a_review_and_a_terminal(tmp_path):
    rows = [row | {"name": f"=cmd|\x1b[2J{row['name']}"} for row in SHOP]
    found = snapstream.resolve({"a": rows, "b": rows}, distinct=True)
    found.write_review(tmp_path / "review.csv")
    assert all(row["name (a)"].startswith("'=") for row in read(tmp_path / "review.csv"))
    assert "\x1b" not in f"{found}{found.explain('a/000', 'b/000')}"


@pytest.mark.parametrize(
    "form", [list, pd.DataFrame, pl.DataFrame, lambda rows: pa.table(pd.DataFrame(rows))]
)
def test_python_takes_dicts_and_frames(form):
    found = snapstream.resolve({"shop": form(SHOP), "club": form(CLUB)}, distinct=True)
    assert found.duplicates() == MATCHES
    assert found.to_arrow().to_pylist()[0] == {"source": "shop", "id": "000", "entity": "club/0"}


def test_python_takes_verdicts_in_several_forms():
    rows = [*SHOP, SHOP[0] | {"id": "copy"}]
    assert snapstream.resolve(rows).duplicates() == [["000", "copy"]]
    asked = snapstream.resolve(rows).review(1)[0] | {"id_a": "000", "id_b": "copy", "same": "no"}
    for verdicts in (
        [("000", "copy", False)],
        [snapstream.Verdict("copy", "000", False)],
        pd.DataFrame([asked]),
    ):
        assert snapstream.resolve(rows, verdicts=verdicts).duplicates() == []


def test_an_ignored_field_does_not_count():
    rows = [row | {"Note": MAKE.word(40)} for row in [*SHOP, SHOP[0] | {"id": "copy"}]]
    found = snapstream.resolve(rows, ignore="note")
    assert found.duplicates() == [["000", "copy"]]
    assert "note" not in [term.name for term in found.explain("000", "copy").terms]


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".csv"])
def test_files_of_vectors(tmp_path, suffix):
    random, path = np.random.default_rng(0), tmp_path / f"known{suffix}"
    vectors = random.normal(size=(100, 64)) * (random.random((100, 64)) < (0.2 if suffix == ".npz" else 1))
    vectors[99] = vectors[0] * 1.001
    if suffix == ".csv":
        save(path, [{f"f{k}": value for k, value in enumerate(row)} for row in vectors])
    else:
        np.save(path, vectors) if suffix == ".npy" else sparse.save_npz(path, sparse.csr_array(vectors))
    assert snapstream.resolve(path).duplicates() == [["known/0", "known/99"]]
