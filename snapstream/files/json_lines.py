"""JSON lines: as rows of fields, or as a table where they hold vectors."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pyarrow as pa

from snapstream.errors import InputError
from snapstream.files.fields import Fields
from snapstream.files.layout import MAX_LINE_CHARACTERS, open_text
from snapstream.files.rows import MappingRows
from snapstream.files.tables import CHUNK_ROWS, CHUNK_VALUES, Table, reading

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json", ".jsonl.gz", ".ndjson.gz", ".json.gz")

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class JsonLines(MappingRows):
    def __init__(self, path: Path) -> None:
        self._path = path
        super().__init__()

    def error(self, message: str, row: int | None = None) -> InputError:
        if row is None:
            return InputError(f"{self._path}: {message}.")
        return self._line_error(self.line_of(row), message)

    def line_of(self, row: int) -> int:
        return next(islice(self._lines(), row, None))[0]

    def _line_error(self, number: int, message: str) -> InputError:
        return InputError(f"{self._path}, line {number}: {message}.")

    def _lines(self) -> Iterator[tuple[int, str]]:
        with reading(self._path), open_text(self._path) as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_CHARACTERS), ""), 1):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise self._line_error(number, "the line is over 8 MiB; write one record on each line")
                if not line.isspace():
                    yield number, line

    def raw_chunks(self) -> Iterator[list[Fields]]:
        chunk: list[Fields] = []
        characters = 0
        for number, line in self._lines():
            chunk.append(self._parse(number, line))
            characters += len(line)
            if len(chunk) == CHUNK_ROWS or characters > CHUNK_VALUES:
                yield chunk
                chunk, characters = [], 0
        if chunk:
            yield chunk

    def _parse(self, number: int, line: str) -> Fields:
        fault = "it is another kind of value"
        try:
            # Not msgspec, which refuses the NaN that Python writes for a missing number.
            row = json.loads(line)
            if _SURROGATE.search(line):
                json.dumps(row, ensure_ascii=False).encode()
            if isinstance(row, dict):
                return row
        except json.JSONDecodeError as error:
            fault = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        except UnicodeError:
            fault = "an escape stands for half a character"
        except (ValueError, RecursionError):
            fault = "it is nested too deep, or a number is too long"
        raise self._line_error(
            number, f"this is not a JSON object ({fault}); write one record on each line, as in jq -c '.[]'"
        )


class JsonTable(Table):
    """For lines whose keys each keep one type. It is read whole."""

    def __init__(self, path: Path) -> None:
        self._lines = JsonLines(path)
        # Not Arrow's own reader, which would turn ids that look like dates into times.
        with reading(path):
            parts = [
                pa.Table.from_struct_array(pa.array(list(map(_with_attrs_beside, chunk))))
                for chunk in self._lines.raw_chunks()
            ]
            self._table = table = pa.concat_tables(parts or [pa.table({})], promote_options="permissive")
        super().__init__(path, table.column_names, table.schema.types, True)

    def locate(self, row: int) -> str:
        return f"line {self._lines.line_of(row)}"

    def _read(self, columns: Sequence[int]) -> Iterator[list[pa.Array]]:
        return (batch.columns for batch in self._table.select(columns).to_batches(CHUNK_ROWS))


def _with_attrs_beside(row: Fields) -> Fields:
    """A line may have the form of a value on the `entities` topic."""
    if not isinstance(row.get("attrs"), dict) or {"id", "features"} & row["attrs"].keys():
        return row
    return row.pop("attrs") | row
