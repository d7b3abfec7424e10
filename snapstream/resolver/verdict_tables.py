"""Verdicts from a spreadsheet or from Python, and the spreadsheet that asks for them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from snapstream.errors import InputError
from snapstream.files.csv_output import KnownIds, read_back
from snapstream.files.fields import field_text
from snapstream.files.records import as_records
from snapstream.resolver.contradictions import VerdictGraph
from snapstream.resolver.inputs import Source, full_id
from snapstream.resolver.record import Verdict

COLUMNS = ("source_a", "id_a", "source_b", "id_b", "same")
_ANSWERS = {
    **dict.fromkeys(("yes", "y", "true", "1", "same"), True),
    **dict.fromkeys(("no", "n", "false", "0", "different"), False),
    **dict.fromkeys(("", "?"), None),
}


def read_verdicts(given: Any, sources: Sequence[Source]) -> list[Verdict]:
    """From paths, `Verdict`s, (a, b, same) or the rows of a review, alone in a frame or mixed in a list.

    A later answer on a pair replaces an earlier one, and a row without an answer is passed over.
    """
    graph, finder = VerdictGraph(), _Finder(sources)
    for where, (source_a, a, source_b, b, same) in _rows(given):
        try:
            if (answer := _answer(same)) is not None:
                graph.add(Verdict(finder.find(source_a, a), finder.find(source_b, b), answer))
        except InputError as error:
            error.args = (f"{where}: {error}",)
            raise
    return list(graph)


def _rows(given: Any) -> Iterator[tuple[str, Sequence[Any]]]:
    if isinstance(given, str | PathLike):
        given = [given]
    elif hasattr(given, "columns"):
        given = as_records(given, id_column="").fields
    for number, each in enumerate(given, 1):
        where = f"Verdict {number}"
        if isinstance(each, str | PathLike):
            rows = enumerate(read_back(Path(each), COLUMNS), 2)
            yield from ((f"{each}, row {row}", cells) for row, cells in rows)
        elif isinstance(each, Verdict):
            yield where, (None, each.a, None, each.b, each.same)
        elif isinstance(each, Mapping) and "id_a" in each:
            yield where, [each.get(name, "") for name in COLUMNS]
        elif isinstance(each, Mapping) and {"a", "b"} <= each.keys():
            yield where, (None, each["a"], None, each["b"], each.get("same"))
        elif isinstance(each, tuple | list) and len(each) == 3:
            yield where, (None, each[0], None, each[1], each[2])
        else:
            raise InputError(f"{where} is {each!r}; give (a, b, same), or a row of a review.")


def _answer(same: Any) -> bool | None:
    text = "" if same is None else str(same).strip().lower()
    if text not in _ANSWERS:
        raise InputError(f"same is {same!r}; write yes or no, or leave it empty.")
    return _ANSWERS[text]


class _Finder:
    """Finds a record's full id, whatever a spreadsheet did to its source's name and its own id."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._names = KnownIds(source.name for source in sources)
        self._ids = {source.name: KnownIds(source.ids) for source in sources}

    def find(self, source: Any, id: Any) -> str:
        tried: Iterable[tuple[str | None, str]] = [(self._names.find(field_text(source)), field_text(id))]
        if source is None:  # The id is a full one or, with one source, may be its own.
            text = field_text(id)
            tried = [(name, text[len(name) + 1 :]) for name in self._ids if text.startswith(f"{name}/")]
            tried += [(name, text) for name in self._ids if len(self._ids) == 1]
        for name, own in tried:
            if name is not None and (found := self._ids[name].find(own)) is not None:
                return full_id(name, found)
        names = ", ".join(map(repr, self._ids))
        raise InputError(f"there is no record {full_id(source or '', str(id))!r} in the sources {names}.")


def find_record(id: Any, sources: Sequence[Source]) -> str:
    try:
        return _Finder(sources).find(None, id)
    except InputError as error:
        raise InputError(f"{str(error)[0].upper()}{str(error)[1:]}") from None


def answered_pairs(path: Path, sources: Sequence[Source]) -> set[frozenset[str]]:
    """The pairs that have any answer in a file, if it is a review at all."""
    try:
        rows = [row for row in read_back(path, COLUMNS) if row[-1].strip() not in ("", "?")]
    except InputError:
        return set()
    finder, pairs = _Finder(sources), set()
    for source_a, a, source_b, b, _ in rows:
        try:
            pairs.add(frozenset((finder.find(source_a, a), finder.find(source_b, b))))
        except InputError:
            pairs.add(frozenset((full_id(source_a, a), full_id(source_b, b))))
    return pairs
