"""Finding the files of a graph folder, and reading its entities and relations."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from snapstream.errors import InputError
from snapstream.files.arrays import load_sparse
from snapstream.files.entities import FEATURE_SUFFIXES, Entities, holds_records, read_all_entities
from snapstream.files.ids import Ids
from snapstream.files.records import RECORD_SUFFIXES, Records, read_records
from snapstream.files.tables import TABLE_SUFFIXES
from snapstream.model.fields import field_name
from trainer.graph.edges import read_edges
from trainer.graph.entity_lines import ENTITY_LINES, read_entity_lines

Folder = str | PathLike[str]

_YES, _NO = ("true", "yes", "1"), ("false", "no", "0", "")


class SourcedRecords(NamedTuple):
    records: Records
    sources: list[str]
    distinct: list[bool]


def read_graph(
    folder: Folder, id_column: str | None, features_column: str | None
) -> tuple[Any, dict[str, Any], dict[str, Any]]:
    """The features (None for records), the relations, and the rest as `Graph` takes it."""
    path, features, relations = find_entities(folder), None, {}
    described: dict[str, Any] = {}
    if path.name != ENTITY_LINES and _are_records(path, id_column, features_column):
        read, sources, distinct = read_sourced_records(path, id_column)
        described = {"ids": read.ids, "attrs": read.fields, "sources": sources, "distinct": distinct}
        relations = read.relations()
    elif path.name != ENTITY_LINES:
        vectors = _read_vectors(path, id_column, features_column)
        features, described = (
            vectors.features,
            {"ids": vectors.ids, "attrs": vectors.attrs, "columns": vectors.columns},
        )
    if (lines := path.with_name(ENTITY_LINES)).is_file() and (path == lines or features is not None):
        attrs, who = read_entity_lines(lines)
        described |= who | {"attrs": attrs}
    return features, relations | _read_relations(folder, Ids.of(described["ids"])), described


def find_entities(folder: Folder) -> Path:
    """The file of features, or that of records."""
    if Path(folder).is_file() and str(folder).lower().endswith(RECORD_SUFFIXES):
        return Path(folder)
    features = find_file(folder, "features", FEATURE_SUFFIXES)
    records = find_file(folder, "records", RECORD_SUFFIXES)
    if features and records:
        raise InputError(f"{folder} holds both {features.name} and {records.name}; keep one.")
    if found := features or records:
        return found
    if Path(folder, ENTITY_LINES).is_file():
        return Path(folder, ENTITY_LINES)
    raise InputError(
        f"{folder} has no features and no records; add features.npy, .npz, .csv, .tsv or .parquet, "
        "or records.csv, .tsv, .jsonl, .parquet or .xlsx."
    )


def _are_records(path: Path, id_column: str | None, features_column: str | None) -> bool:
    """A table of features or of arrivals that has a column of text holds records, too."""
    name = path.name.lower()
    return not features_column and (name.startswith("records.") or holds_records(path, id_column))


def _read_vectors(path: Path, id_column: str | None, features_column: str | None) -> Entities:
    attrs = find_file(path.parent, "attrs", TABLE_SUFFIXES)
    return read_all_entities(path, id_column=id_column, features_column=features_column, attrs_path=attrs)


def read_sourced_records(path: Path, id_column: str | None) -> SourcedRecords:
    """The columns `source` and `distinct` say where a record came from, and are no fields of it."""
    read = read_records(path, id_column=id_column)
    keys = {field_name(key): key for key in set().union(*read.fields)}
    source, flag = keys.get("source", "source"), keys.get("distinct", "distinct")
    sources = [str(record.pop(source, "")).strip() for record in read.fields]
    answers = [str(record.pop(flag, "")).strip().lower() for record in read.fields]
    if unclear := set(answers) - {*_YES, *_NO}:
        raise InputError(f"{path}: the column distinct holds {min(unclear)!r}; write true or false.")
    return SourcedRecords(read, sources, [answer in _YES for answer in answers])


def check_ignored(path: Folder, records: list[dict[str, Any]], ignore: list[str]) -> None:
    """A misspelt name would silently leave the field in."""
    known = {field_name(key).split(".")[0] for key in set().union(*records)}
    for name in ignore:
        if field_name(name).split(".")[0] not in known:
            raise InputError(
                f"{path} has no field {name!r} to ignore; it has {', '.join(sorted(known)[:12])}."
            )


def _read_relations(folder: Folder, ids: Ids) -> dict[str, Any]:
    edges = find_file(folder, "edges", TABLE_SUFFIXES)
    relations = read_edges(edges, ids) if edges else {}
    for path in Path(folder, "relations").glob("[!.]*"):
        if path.suffix != ".npz":
            raise InputError(f"{path} is no .npz matrix; move it, or put its edges in edges.csv.")
        if path.stem in relations:
            raise InputError(f"The relation {path.stem!r} is in both {edges} and {path}; keep one.")
        relations[path.stem] = load_sparse(path)
    return relations


def find_file(folder: Folder, stem: str, suffixes: Sequence[str]) -> Path | None:
    if Path(folder).is_file() and str(folder).lower().endswith(RECORD_SUFFIXES):
        return None  # A file of records stands alone.
    if not Path(folder).is_dir():
        raise InputError(
            f"{folder} is not a folder; give the folder that holds the graph's features or records."
        )
    named = sorted(path for path in Path(folder).iterdir() if path.name.lower().startswith(f"{stem}."))
    found = [path for path in named if path.name.lower().removeprefix(stem) in suffixes]
    if len(found) > 1:
        raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}; keep one.")
    if named and not found:  # Passing over edges.txt would silently train without edges.
        raise InputError(f"{named[0]} is in no format that is read; save it as {', '.join(suffixes)}.")
    return found[0] if found else None
