"""Regenerates the tables of docs/resolving.md: `python -m benchmarks.resolving [SECTION...] [--write]`."""

import os
import random
import statistics
import string
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
import typer
from msgspec.structs import replace

from benchmarks.pages import show_table
from snapstream.files.csv_output import read_back, write_csv
from snapstream.resolver.accuracy import pair_scores, read_records_folder, report
from snapstream.resolver.candidates import candidate_pairs
from snapstream.resolver.clusters import distinct_sources
from snapstream.resolver.learning import Sources, counted
from snapstream.resolver.linkage import average_linkage, components
from snapstream.resolver.record import SourceRecord, Verdict
from snapstream.resolver.resolution import resolve_records
from tests.support.needs import ROOT, SHARED_DATA

# The floor, and the published F1 without tuning and with it.
SETS = {
    "abt-buy": (92, 86.7, 95.9),
    "amazon-google": (67, 58.7, 66.7),
    "dblp-acm": (98.4, 98.4, 99.3),
    "imdb-tmdb": (86, 74.2, 85.1),
    "imdb-tvdb": (48, 56.0, 69.7),
    "citations": (84.5, None, 84.5),
    "febrl3": (99.5, None, 99.7),
    "settlements": (85, None, None),
    "historical": (86, None, None),
    "cddb": (75, None, 86.5),
}
SPLINK_SETS = ("dblp-acm", "febrl3", "historical")
SPLINK_THRESHOLDS = ("0.1", "0.5", "0.8", "0.9", "0.95", "0.99", "0.999")
SPLINK = Path(__file__).parent / "peers/splink_by_hand.py"
ROUNDS, ANSWERS, COPIES = 5, 20, 10

Truth = dict[str, str]


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float


def run(*command: object) -> Cost:
    start = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if status:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def f1_of_file(path: Path, truth: Truth) -> float:
    rows = list(read_back(path, ("source", "id", "entity")))
    return pair_scores([row[2] for row in rows], [truth[f"{source}/{id}"] for source, id, _ in rows]).f1


def cosine_baseline(records: list[SourceRecord], truth: Truth) -> float:
    """Our cosine and candidates, at the threshold that the labels favour."""
    sources, count = Sources(records), len(records)
    a, b, cosine = candidate_pairs(counted(records, sources, []).profiles, sources.of, sources.distinct)
    true, marks, best = [truth[record.id] for record in records], distinct_sources(records), 0.0
    for threshold in np.arange(0.1, 1, 0.05):
        x, y, near = (values[cosine > threshold] for values in (a, b, cosine))
        found = (
            average_linkage(np.arange(count), x, y, near, 0, marks)
            if marks.max() >= 0
            else components(count, x, y)
        )
        best = max(best, pair_scores(found.tolist(), true).f1)
    return best


def accuracy(data: Path, splink: Path) -> list[list[str]]:
    rows = [
        [
            "data",
            "precision",
            "recall",
            "F1",
            "true at 0.9",
            "cosine",
            "Splink 5",
            "published",
            "published, tuned",
        ]
    ]
    for name, (floor, *published) in SETS.items():
        records, truth = read_records_folder(data / name)
        ours, peer = report(name, resolve_records(records), truth, records[0].distinct), None
        if name in SPLINK_SETS:
            with TemporaryDirectory() as out:
                run(splink, SPLINK, data / name, out, *SPLINK_THRESHOLDS)
                peer = max(f1_of_file(path, truth) for path in Path(out).iterdir())
        if ours.f1 < floor:
            print(f"MISSED: {name} has {ours.f1:.1f}, below its floor of {floor}", file=sys.stderr)
        figures = (
            ours.precision,
            ours.recall,
            ours.f1,
            ours.sure_and_true,
            cosine_baseline(records, truth),
            peer,
        )
        rows.append([name, *("" if each is None else f"{each:.1f}" for each in (*figures, *published))])
    return rows


def review(data: Path, _: Path) -> list[list[str]]:
    rows = [["answers", *(str(ANSWERS * done) for done in range(ROUNDS + 1))]]
    for name in SETS:
        (records, truth), verdicts = read_records_folder(data / name), []
        rows.append([name])
        for _round in range(ROUNDS + 1):
            found = resolve_records(records, verdicts)
            rows[-1].append(f"{report(name, found, truth, False).f1:.1f}")
            verdicts += [
                Verdict(each.a, each.b, truth[each.a] == truth[each.b]) for each in found.questions[:ANSWERS]
            ]
    return rows


def sampled(records: list[SourceRecord], truth: Truth, count: int) -> list[SourceRecord]:
    """Whole entities, of about that many records."""
    entities = sorted(set(truth.values()))
    kept = set(random.Random(0).sample(entities, max(1, round(count * len(entities) / len(records)))))
    return [record for record in records if truth[record.id] in kept]


def variations(data: Path, _: Path) -> list[list[str]]:
    rows = [
        [
            "data",
            "50 records",
            "500 records",
            "no `--distinct`",
            "one table",
            "columns renamed",
            "no duplicates",
        ]
    ]
    for name in SETS:
        records, truth = read_records_folder(data / name)
        first = records[0].source
        cases = [sampled(records, truth, 50), sampled(records, truth, 500)]
        if records[0].distinct:
            cases.append([replace(record, distinct=False) for record in records])
            cases.append([replace(record, distinct=False, source="") for record in records])
            renamed = {each.id: {key[::-1]: value for key, value in each.fields.items()} for each in records}
            cases.append(
                [replace(each, fields=renamed[each.id]) if each.source == first else each for each in records]
            )
        cells = [f"{report(name, resolve_records(case), truth, False).f1:.1f}" for case in cases]
        singles = {truth[each.id]: replace(each, distinct=False) for each in records if each.source == first}
        lost = len(singles) - len(resolve_records(singles.values()).clusters())
        rows.append([name, *cells, *[""] * (5 - len(cells)), f"{lost} of {len(singles):,}"])
    return rows


def ours_on(path: Path, out: Path) -> Cost:
    return run(sys.executable, "-m", "snapstream", "resolve", path, "-o", out)


def speed(data: Path, splink: Path) -> list[list[str]]:
    folder = data / "historical"
    costs: dict[str, list[Cost]] = {"snapstream resolve": [], "Splink 5": []}
    with TemporaryDirectory() as out:
        for _ in range(3):
            costs["snapstream resolve"].append(ours_on(folder / "people.csv.gz", Path(out, "ours.csv")))
            costs["Splink 5"].append(run(splink, SPLINK, folder, out, "0.95"))
    medians = {name: Cost(*map(statistics.median, zip(*each, strict=True))) for name, each in costs.items()}
    rows = [
        [name, f"{cost.cpu:.1f}", f"{cost.wall:.1f}", f"{cost.megabytes:,.0f}"]
        for name, cost in medians.items()
    ]
    return [["historical", "CPU-seconds", "seconds", "MB"], *rows]


def scale(data: Path, _: Path) -> list[list[str]]:
    """Each copy of historical has surnames and postcodes in a cipher of its own, and its years shifted."""
    records, truth = read_records_folder(data / "historical")
    names = sorted({name for record in records for name in record.fields})
    table, grown = [], {}
    for copy in range(COPIES):
        letters = (
            "".join(random.Random(copy).sample(string.ascii_lowercase, 26))
            if copy
            else string.ascii_lowercase
        )
        cipher = str.maketrans(string.ascii_lowercase, letters)
        for record in records:
            row = {name: record.fields.get(name, "") for name in names}
            row |= {name: row[name].translate(cipher) for name in ("surname", "postcode_fake")}
            if row["dob"][:4].isdigit():
                row["dob"] = f"{int(row['dob'][:4]) + 11 * copy}{row['dob'][4:]}"
            grown[f"people/{len(table)}"] = f"{copy}/{truth[record.id]}"
            table.append([len(table), *row.values()])
    rows = [["records", "CPU-seconds", "MB", "F1"]]
    with TemporaryDirectory() as folder:
        path, out = Path(folder, "people.csv"), Path(folder, "entities.csv")
        for count in (len(records), len(table)):
            write_csv(path, ["id", *names], table[:count])
            cost = ours_on(path, out)
            rows.append(
                [f"{count:,}", f"{cost.cpu:.1f}", f"{cost.megabytes:,.0f}", f"{f1_of_file(out, grown):.1f}"]
            )
    return rows


SECTIONS = {section.__name__: section for section in (accuracy, review, variations, speed, scale)}


def main(
    sections: Annotated[list[str] | None, typer.Argument(help=f"Of {', '.join(SECTIONS)}.")] = None,
    data: Annotated[Path, typer.Option(help="Holds the records folders.")] = SHARED_DATA / "records",
    splink: Annotated[Path, typer.Option(help="A Python that has Splink.")] = ROOT / ".venv/peers/bin/python",
    write: Annotated[bool, typer.Option("--write", help="Update the page.")] = False,
) -> None:
    if unknown := set(sections or []) - set(SECTIONS):
        sys.exit(f"There is no section {min(unknown)!r}; choose among {', '.join(SECTIONS)}.")
    for section in sections or SECTIONS:
        show_table(SECTIONS[section](data, splink), ROOT / "docs/resolving.md" if write else None, section)


if __name__ == "__main__":
    typer.run(main)
