"""The trainer's SQLite store: the latest entities, the edges, and what `er` last said of each key."""

import fcntl
import json
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from snapstream.errors import SettingsError
from snapstream.wire.features import Features
from snapstream.wire.records import GRAPH_ORIGIN, Origin, Partition

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (topic, partition));
-- No features: deleted or, with an empty origin too, so far only named by an edge.
CREATE TABLE entities (row INTEGER PRIMARY KEY, id TEXT UNIQUE, origin BLOB, features BLOB, attrs BLOB);
CREATE TABLE places (
    id TEXT, partition INTEGER, community INTEGER, stamp BLOB, PRIMARY KEY (id, partition, community)
) WITHOUT ROWID;
CREATE TABLE last_probes (
    partition INTEGER, community INTEGER, id TEXT, origin BLOB, PRIMARY KEY (partition, community)
);
CREATE TABLE relations (row INTEGER PRIMARY KEY, name TEXT UNIQUE);
-- Little-endian int32 triples of source row, relation row and target row, many to a block.
CREATE TABLE edges (from_graph INTEGER, triples BLOB);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_TRIPLE = np.dtype(("<i4", 3))
_BLOCK_EDGES = 1 << 20
_MAX_PARAMETERS = 4096
_ORIGIN = struct.Struct(">3Q")
_GRAPH_ORIGIN = _ORIGIN.pack(*GRAPH_ORIGIN)

unpack_features = msgspec.msgpack.Decoder(Features).decode

Place = tuple[int, int]
"""A partition of `er`, and a community."""

Stamps = dict[tuple[str, int, int], bytes | None]
"""For an id and a place, the version written there; None for a null value."""


def pack_origin(origin: Origin) -> bytes:
    """Bytes that sort as the origins do."""
    return _ORIGIN.pack(*origin)


def unpack_origin(packed: bytes) -> Any:
    return _ORIGIN.unpack_from(packed)


class Stored(NamedTuple):
    id: str
    origin: bytes
    features: bytes | None
    attrs: bytes | None

    @property
    def stamp(self) -> bytes:
        """Tells versions apart. A graph folder's rows all have one origin, so there the content counts."""
        if self.origin != _GRAPH_ORIGIN or self.features is None:
            return self.origin
        return self.origin + zlib.crc32(self.attrs or b"", zlib.crc32(self.features)).to_bytes(4)


class Store:
    def __init__(self, folder: Path, writable: bool = True) -> None:
        self.folder = folder
        self.echoes: Stamps = {}
        """What the reconciler has written and noted, but ingest has not yet read back."""
        try:
            if writable:
                self._lock()
            self._db = sqlite3.connect(folder / "state.sqlite")
            (found,) = self._db.execute("PRAGMA user_version").fetchone()
            if found > FORMAT:
                raise SettingsError(
                    f"The state in {folder} has format {found}; upgrade snapstream to open it."
                )
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
                "PRAGMA cache_size = -262144; PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 32768;"
                "PRAGMA journal_size_limit = 0;"
            )
            if not found:
                self._db.executescript(_SCHEMA)
        except (OSError, sqlite3.DatabaseError) as error:
            raise SettingsError(
                f"Cannot use the state folder {folder}: {error}; give a new one to rebuild it."
            ) from None

    def _lock(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._lock_file = (self.folder / "lock").open("w")
        try:
            fcntl.flock(self._lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SettingsError(f"Another trainer is using {self.folder}; run only one.") from None

    def close(self) -> None:
        self._db.close()
        self._lock_file.close()

    def commit(self) -> None:
        """Nothing is saved until this is called, so call it only where data and offsets agree."""
        self._db.commit()

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        self._db.execute("BEGIN")
        with self._db:
            yield

    def note(self, name: str, default: Any = None) -> Any:
        found = self._db.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return json.loads(found[0]) if found else default

    def set_note(self, name: str, value: Any) -> None:
        self._db.execute("REPLACE INTO notes VALUES (?, ?)", [name, json.dumps(value)])

    def _count_changes(self, kind: str, count: int) -> None:
        self.set_note(f"{kind} changes", self.changes(kind) + count)

    def changes(self, kind: str) -> int:
        """How many times an `entity` or an `edge` has ever been added, updated or deleted."""
        return self.note(f"{kind} changes", 0)

    def offsets(self) -> dict[Partition, int]:
        return {Partition(*key): offset for *key, offset in self._db.execute("SELECT * FROM offsets")}

    def set_offsets(self, offsets: Mapping[Partition, int]) -> None:
        self._db.executemany(
            "REPLACE INTO offsets VALUES (?, ?, ?)", [(*key, at) for key, at in offsets.items()]
        )

    def put_entities(self, entities: Iterable[Stored], from_graph: bool = False) -> int:
        """Keeps the newer version of each, and counts those. A folder's row also replaces its own edit."""
        edited = "OR (excluded.origin = origin AND (excluded.features, excluded.attrs) != (features, attrs))"
        written = self._db.executemany(
            f"""INSERT INTO entities VALUES (NULL, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET origin = excluded.origin, features = excluded.features, attrs = excluded.attrs
            WHERE excluded.origin > origin {edited if from_graph else ""}""",
            entities,
        )
        self._count_changes("entity", written.rowcount)
        return written.rowcount

    def last_row(self) -> int:
        return self._db.execute("SELECT ifnull(max(row), 0) FROM entities").fetchone()[0]

    def ids_after(self, row: int) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT id FROM entities WHERE row > ?", [row])}

    def entities(self, ids: Sequence[str]) -> list[Stored]:
        return list(
            map(Stored._make, self._select("id, origin, features, attrs FROM entities WHERE id", ids))
        )

    def entities_after(self, row: int, count: int) -> tuple[list[int], list[Stored]]:
        found = self._db.execute("SELECT * FROM entities WHERE row > ? LIMIT ?", [row, count]).fetchall()
        return [each[0] for each in found], [Stored._make(each[1:]) for each in found]

    def size(self) -> tuple[int, int]:
        """Live entities, and edges with their repeats."""
        return self._db.execute(
            "SELECT (SELECT count(*) FROM entities WHERE typeof(features) = 'blob'),"
            f"(SELECT ifnull(sum(length(triples)), 0) / {_TRIPLE.itemsize} FROM edges)"
        ).fetchone()

    def places(self, ids: Sequence[str]) -> dict[str, dict[Place, bytes]]:
        """The stamp of the last record under each of these entities' keys, unless that was a null."""
        found: dict[str, dict[Place, bytes]] = {name: {} for name in ids}
        for name, partition, community, stamp in self._select("* FROM places WHERE id", ids):
            found[name][partition, community] = stamp
        return found

    def put_places(self, stamps: Stamps) -> None:
        self._db.executemany(
            "REPLACE INTO places VALUES (?, ?, ?, ?)", [(*key, at) for key, at in stamps.items() if at]
        )
        self._db.executemany(
            "DELETE FROM places WHERE id = ? AND partition = ? AND community = ?",
            [key for key, stamp in stamps.items() if stamp is None],
        )

    def put_last_probes(self, probes: Mapping[Place, tuple[str, Origin] | None]) -> None:
        rows = [
            (*place, probe and probe[0], probe and pack_origin(probe[1])) for place, probe in probes.items()
        ]
        self._db.executemany("REPLACE INTO last_probes VALUES (?, ?, ?, ?)", rows)

    def outdated_probes(self) -> list[tuple[int, int, bytes]]:
        """The places whose last probe is of an entity since deleted or updated, with its newer origin."""
        return self._db.execute(
            """SELECT partition, community, entities.origin FROM last_probes CROSS JOIN entities USING (id)
            WHERE entities.origin > last_probes.origin"""
        ).fetchall()

    def entity_rows(self, ids: Sequence[str]) -> np.ndarray:
        """Gives a row to an id that has none yet, since an edge may come before its entities."""
        return self._rows(ids, "row, id FROM entities WHERE id", "entities (id, origin) VALUES (?, x'')")

    def relation_rows(self, names: Sequence[str]) -> np.ndarray:
        return self._rows(names, "row, name FROM relations WHERE name", "relations (name) VALUES (?)")

    def _rows(self, names: Sequence[str], select: str, insert: str) -> np.ndarray:
        distinct = list(dict.fromkeys(names))
        rows = {name: row for row, name in self._select(select, distinct)}
        for name in distinct:
            if name not in rows:
                rows[name] = self._db.execute(f"INSERT INTO {insert}", [name]).lastrowid
        return np.fromiter(map(rows.__getitem__, names), np.int32, len(names))

    def _select(self, query: str, among: Sequence[str]) -> Iterator[Any]:
        for start in range(0, len(among), _MAX_PARAMETERS):
            some = among[start : start + _MAX_PARAMETERS]
            yield from self._db.execute(f"SELECT {query} IN ({','.join('?' * len(some))})", some)

    def relation_names(self) -> dict[int, str]:
        return dict(self._db.execute("SELECT * FROM relations"))

    def add_edges(self, triples: np.ndarray, from_graph: bool = False) -> None:
        for start in range(0, len(triples), _BLOCK_EDGES):
            block = triples[start : start + _BLOCK_EDGES].astype(_TRIPLE.base).tobytes()
            self._db.execute("INSERT INTO edges VALUES (?, ?)", [from_graph, block])
        self._count_changes("edge", len(triples))

    def drop_graph_edges(self) -> None:
        dropped = self._db.execute("DELETE FROM edges WHERE from_graph RETURNING length(triples)")
        self._count_changes("edge", -sum(size for (size,) in dropped) // _TRIPLE.itemsize)

    def edges(self) -> np.ndarray:
        blocks = b"".join(block for (block,) in self._db.execute("SELECT triples FROM edges"))
        return np.frombuffer(blocks, _TRIPLE)
