"""Columns with few distinct names: relations and labels."""

import unicodedata

import numpy as np
import pyarrow as pa

from snapstream.files.tables import Table, TextTable


class Names:
    """Numbers the names of one column in order of appearance, chunk after chunk."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self.codes: dict[str, int] = {}
        self._spellings: dict[str, str] = {}
        self._forms: dict[str, str] = {}

    def encode(self, text: pa.ChunkedArray, first_row: int = 0) -> np.ndarray:
        encoded = text.dictionary_encode().combine_chunks()
        typed = encoded.dictionary.to_pylist()
        distinct = list(map(self._one_form, typed))
        for as_typed, name in zip(typed, distinct, strict=True):
            # People type text tables, so there a slip would split one name in two.
            if isinstance(self._table, TextTable) and (mistake := self._mistake(name)):
                raise self._table.error(mistake, first_row + text.index(as_typed).as_py())
        codes = np.array([self.codes.setdefault(name, len(self.codes)) for name in distinct], dtype=np.int32)
        return codes[encoded.indices.to_numpy()]

    def _one_form(self, name: str) -> str:
        """Composed, decomposed and full-width letters spell the same name."""
        return self._forms.setdefault(unicodedata.normalize("NFKC", name), unicodedata.normalize("NFC", name))

    def _mistake(self, name: str) -> str | None:
        if any(unicodedata.category(character) == "Cc" for character in name):
            return f"{name!r:.60} holds a line break or control character; remove it, or close the quotes"
        plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
        if (earlier := self._spellings.setdefault(plain, name)) != name:
            return (
                f"{name!a} and {earlier!a} look like one name; spell them alike, or use Parquet if they "
                "do differ"
            )
        return None
