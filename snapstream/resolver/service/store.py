"""The resolver's SQLite store. All that it holds can be rebuilt from the topics."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice, starmap
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from snapstream.closing import Closing
from snapstream.errors import SettingsError
from snapstream.resolver.record import SourceRecord, Verdict
from snapstream.wire.features import INDEX, VALUE, Features, Sparse
from snapstream.wire.parsing import unpack_attrs
from snapstream.wire.records import Offsets, Partition

FORMAT = 1
FILE_NAME = "resolver.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value);
-- A deleted record keeps its id and origin, so that an older version which is read later stays out.
CREATE TABLE records (
    row INTEGER PRIMARY KEY, id TEXT UNIQUE, origin BLOB, source TEXT, is_distinct INTEGER, state INTEGER,
    change INTEGER, entity TEXT, written INTEGER
);
CREATE INDEX records_by_entity ON records (entity) WHERE entity IS NOT NULL;
CREATE INDEX records_by_change ON records (change);
CREATE TABLE contents (row INTEGER PRIMARY KEY, attrs BLOB, features BLOB);
CREATE TABLE contexts (row INTEGER PRIMARY KEY, context BLOB);
CREATE TABLE pairs (a INTEGER, b INTEGER, log_odds REAL, PRIMARY KEY (a, b)) WITHOUT ROWID;
CREATE INDEX pairs_by_b ON pairs (b);
-- `overruled`: when it was given, the two records were resolved the other way.
CREATE TABLE verdicts (
    a TEXT, b TEXT, same INTEGER, offset INTEGER, timestamp INTEGER, overruled INTEGER, PRIMARY KEY (a, b)
) WITHOUT ROWID;
CREATE INDEX verdicts_by_b ON verdicts (b);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_WRITING = """
PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
PRAGMA cache_size = -262144; PRAGMA wal_autocheckpoint = 8192;
"""
_PATIENCE_MS = 5000
_MAX_PARAMETERS = 4096
DELETED, WAITING, DECIDED = range(3)

Pair = tuple[int, int, float]
"""Two rows, the lesser first, and their log odds."""


class StoredRecord(msgspec.Struct, gc=False):
    row: int
    id: str
    origin: bytes
    source: str
    distinct: bool
    state: int
    change: int
    """The store's count of changes, as it stood when this record last changed."""
    entity: str | None = None
    written: int | None = None
    """A digest of its value on `resolved`."""


class ResolverStore(Closing):
    """Nothing is saved until `commit`. Other processes read it meanwhile, and never hold up the writer."""

    def __init__(self, folder: Path | None, writable: bool = True) -> None:
        """Without a folder, it is kept in memory."""
        self.must_erase = True
        """Erased fields linger in the write-ahead log until a commit has been able to empty it."""
        try:
            self._db = sqlite3.connect(folder / FILE_NAME if folder else ":memory:", check_same_thread=False)
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise SettingsError(
                    f"The resolver's state in {folder} has format {found}; upgrade snapstream to open it."
                )
            self._db.executescript(_WRITING if writable else "PRAGMA query_only = ON")
            if writable and not found:
                self._db.executescript(_SCHEMA)
        except sqlite3.DatabaseError as error:
            raise SettingsError(
                f"Cannot use the state folder {folder}: {error}; give a new one to rebuild it."
            ) from None
        self.changes: int = self.note("changes", 0)

    def close(self) -> None:
        self._db.close()

    def commit(self) -> None:
        if self._db.in_transaction:
            self.set_note("changes", self.changes)
            self._db.commit()
        if self.must_erase:
            # It would wait for every reader, so it is rather tried again next time.
            self._db.execute("PRAGMA busy_timeout = 0")
            self.must_erase = bool(self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0])
            self._db.execute(f"PRAGMA busy_timeout = {_PATIENCE_MS}")

    def clear(self) -> None:
        for table in ("notes", "records", "contents", "contexts", "pairs", "verdicts"):
            self._db.execute(f"DELETE FROM {table}")
        self.changes, self.must_erase = 0, True

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self._db.execute("BEGIN")
        with self._db:
            yield

    def query(self, sql: str, *parameters: Any) -> list[Any]:
        return self._db.execute(sql, parameters).fetchall()

    def _among(self, sql: str, values: Iterable[Any], *further: Any) -> Iterator[Any]:
        remaining = iter(values)
        while chunk := list(islice(remaining, _MAX_PARAMETERS)):
            yield from self._db.execute(sql.format(",".join("?" * len(chunk))), [*chunk, *further]).fetchall()

    def note(self, name: str, default: Any = None) -> Any:
        for (value,) in self.query("SELECT value FROM notes WHERE name = ?", name):
            return value if isinstance(value, bytes) else json.loads(value)
        return default

    def set_note(self, name: str, value: Any) -> None:
        stored = value if isinstance(value, bytes) else json.dumps(value)
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", [name, stored])

    def offsets(self) -> Offsets:
        return {Partition(topic, number): at for topic, number, at in self.note("offsets", [])}

    def set_offsets(self, offsets: Offsets) -> None:
        if offsets != self.offsets():
            self.set_note("offsets", [[*key, at] for key, at in offsets.items()])

    def next_change(self) -> int:
        self.changes += 1
        return self.changes

    def by_id(self, ids: Iterable[str]) -> dict[str, StoredRecord]:
        """Deleted records too."""
        return {
            row[1]: StoredRecord(*row) for row in self._among("SELECT * FROM records WHERE id IN ({})", ids)
        }

    def by_row(self, rows: Iterable[int]) -> list[StoredRecord]:
        return list(starmap(StoredRecord, self._among("SELECT * FROM records WHERE row IN ({})", rows)))

    def members(self, entities: Iterable[str]) -> list[StoredRecord]:
        return list(
            starmap(StoredRecord, self._among("SELECT * FROM records WHERE entity IN ({})", entities))
        )

    def where(self, condition: str, *parameters: Any) -> list[StoredRecord]:
        return list(
            starmap(StoredRecord, self.query(f"SELECT * FROM records WHERE {condition}", *parameters))
        )

    def live(self) -> Iterator[list[StoredRecord]]:
        """In batches."""
        cursor = self._db.execute("SELECT * FROM records WHERE state != ?", [DELETED])
        while batch := cursor.fetchmany(_MAX_PARAMETERS):
            yield list(starmap(StoredRecord, batch))

    def sizes(self, entities: Iterable[str]) -> dict[str, int]:
        """Of those that exist."""
        sql = "SELECT entity, count(*) FROM records WHERE entity IN ({}) GROUP BY entity"
        return dict(self._among(sql, entities))

    def next_row(self) -> int:
        return self.query("SELECT coalesce(max(row), 0) + 1 FROM records")[0][0]

    def put(self, records: Iterable[StoredRecord]) -> None:
        rows = map(msgspec.structs.astuple, records)
        self._db.executemany("REPLACE INTO records VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def put_states(self, records: Iterable[StoredRecord]) -> None:
        rows = ((each.state, each.change, each.row) for each in records)
        self._db.executemany("UPDATE records SET state = ?, change = ? WHERE row = ?", rows)

    def put_answers(self, records: Iterable[StoredRecord]) -> None:
        rows = ((each.entity, each.written, each.row) for each in records)
        self._db.executemany("UPDATE records SET entity = ?, written = ? WHERE row = ?", rows)

    def contents(self, rows: Iterable[int]) -> dict[int, tuple[bytes, bytes | None]]:
        """Each live record's packed attrs and features."""
        found = self._among("SELECT * FROM contents WHERE row IN ({})", rows)
        return {row: (attrs, features) for row, attrs, features in found}

    def put_contents(self, contents: Iterable[tuple[int, bytes, bytes | None]]) -> None:
        self._db.executemany("REPLACE INTO contents VALUES (?, ?, ?)", contents)

    def erase(self, rows: Collection[int]) -> None:
        """All that is known of these records' present versions, but for their rows in `records`."""
        self._db.executemany("DELETE FROM contents WHERE row = ?", zip(rows))
        self._db.executemany("DELETE FROM contexts WHERE row = ?", zip(rows))
        self.drop_pairs(self.pairs_of(rows))

    def contexts(self, records: Iterable[StoredRecord]) -> dict[str, bytes]:
        """What the scoring has noted of each record's other candidates."""
        ids = {each.row: each.id for each in records}
        return {
            ids[row]: context for row, context in self._among("SELECT * FROM contexts WHERE row IN ({})", ids)
        }

    def put_contexts(self, contexts: Iterable[tuple[int, bytes]]) -> None:
        self._db.executemany("REPLACE INTO contexts VALUES (?, ?)", contexts)

    def source_records(self, records: Collection[StoredRecord]) -> list[SourceRecord]:
        """Live records, as the scoring takes them."""
        contents = self.contents(each.row for each in records)
        return [_source_record(each, *contents[each.row]) for each in records]

    def pairs_from(self, rows: Iterable[int]) -> list[Pair]:
        """Those whose lesser row is one of these."""
        return list(self._among("SELECT * FROM pairs WHERE a IN ({})", rows))

    def paired_before(self, rows: Iterable[int], least: float) -> set[int]:
        """The lesser rows that have a pair with one of these, at higher log odds."""
        found = self._among("SELECT DISTINCT a FROM pairs WHERE b IN ({}) AND log_odds > ?", rows, least)
        return {row for (row,) in found}

    def pairs_of(self, rows: Collection[int]) -> set[Pair]:
        return {*self.pairs_from(rows), *self._among("SELECT * FROM pairs WHERE b IN ({})", rows)}

    def put_pairs(self, pairs: Iterable[Pair]) -> None:
        self._db.executemany("REPLACE INTO pairs VALUES (?, ?, ?)", pairs)

    def drop_pairs(self, pairs: Iterable[Pair]) -> None:
        self._db.executemany("DELETE FROM pairs WHERE a = ? AND b = ?", (each[:2] for each in pairs))

    def verdicts(self) -> list[Verdict]:
        found = self.query("SELECT a, b, same FROM verdicts ORDER BY offset")
        return [Verdict(a, b, bool(same)) for a, b, same in found]

    def put_verdict(self, verdict: Verdict, offset: int, timestamp: int, overruled: bool) -> None:
        row = verdict.a, verdict.b, verdict.same, offset, timestamp, overruled
        self._db.execute("REPLACE INTO verdicts VALUES (?, ?, ?, ?, ?, ?)", row)

    def drop_verdict(self, a: str, b: str) -> None:
        self._db.execute("DELETE FROM verdicts WHERE a = ? AND b = ?", [a, b])


_unpack_features = msgspec.msgpack.Decoder(Features).decode


def _source_record(record: StoredRecord, attrs: Any, packed: bytes | None) -> SourceRecord:
    facts = record.id, record.source, bool(record.distinct), unpack_attrs(attrs)
    if packed is None:
        return SourceRecord(*facts)
    features: Any = _unpack_features(packed)
    if isinstance(features, Sparse):
        parts: Any = features
        return SourceRecord(*facts, np.frombuffer(parts.values, VALUE), np.frombuffer(parts.indices, INDEX))
    return SourceRecord(*facts, np.frombuffer(features, VALUE))
