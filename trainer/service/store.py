"""The trainer's SQLite store: the latest entities, the edges, and what `er` last said of each key."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from snapstream.locking import lock_folder
from snapstream.wire.records import Origin, Partition, pack_origin
from trainer.service.database import open_database
from trainer.service.stored import Form, Stored

_BATCH_ENTITIES, _BATCH_BYTES = 8192, 4 << 20
_TRIPLE = np.dtype(("<i4", 3))
_BLOCK_EDGES = 1 << 20
_MAX_PARAMETERS = 4096

Place = tuple[int, int]
"""A partition of `er`, and a community."""

Stamps = dict[tuple[str, int, int], bytes | None]
"""For an id and a place, the version written there; None for a null value."""

Batch = dict[int, Stored]
"""Entities by their rows, bounded in number and in bytes."""


class Store:
    def __init__(self, folder: Path, writable: bool = True) -> None:
        self.folder = folder
        self.echoes: Stamps = {}
        """What the reconciler has written and noted, but ingest has not yet read back."""
        self._lock = lock_folder(folder, "trainer") if writable else None
        self._db = open_database(folder)

    def close(self) -> None:
        self._db.close()
        if self._lock:
            self._lock.close()

    def commit(self) -> None:
        """Nothing is saved until this is called, so call it only where data and offsets agree."""
        self._db.commit()

    def roll_back(self) -> None:
        self._db.rollback()
        self.echoes.clear()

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

    @property
    def form(self) -> Form | None:
        """None until a graph or a model has told."""
        width = self.note("width", 0)
        return None if width == 0 else Form(width)

    @form.setter
    def form(self, form: Form) -> None:
        self.set_note("width", form.width)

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

    def forget_offsets(self, topic: str) -> None:
        self._db.execute("DELETE FROM offsets WHERE topic = ?", [topic])

    def put_entities(self, entities: Iterable[tuple[Any, ...]], from_graph: bool = False) -> int:
        """Keeps the newer version of each, and counts those. A folder's row also replaces its own edit."""
        content = "features, attrs, source, is_distinct"
        new = "excluded.features, excluded.attrs, excluded.source, excluded.is_distinct"
        edited = f"OR (excluded.origin = origin AND ({new}) IS NOT ({content}))" if from_graph else ""
        written = self._db.executemany(
            f"""INSERT INTO entities VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
            SET (origin, unlearnt, {content}) = (excluded.origin, excluded.unlearnt, {new})
            WHERE excluded.origin > origin {edited}""",
            entities,
        )
        self._count_changes("entity", written.rowcount)
        return written.rowcount

    def last_row(self) -> int:
        return self._db.execute("SELECT ifnull(max(row), 0) FROM entities").fetchone()[0]

    def ids_after(self, row: int) -> set[str]:
        return {name for (name,) in self._db.execute("SELECT id FROM entities WHERE row > ?", [row])}

    def entities(self, ids: Sequence[str]) -> Iterator[Batch]:
        return _batches(self._select("* FROM entities WHERE id", ids))

    def scan(self, after: int = 0, only: str = "TRUE") -> Iterator[Batch]:
        """In the order of their rows. The store may change between batches, and new rows are included."""
        query = f"SELECT * FROM entities NOT INDEXED WHERE row > ? AND {only}"
        while True:
            with closing(self._db.execute(query, [after])) as cursor:
                batch = next(_batches(cursor), None)
            if batch is None:
                return
            after = next(reversed(batch))
            yield batch

    def live(self) -> Iterator[Batch]:
        return self.scan(only="attrs IS NOT NULL")

    def deleted(self) -> Iterator[Batch]:
        return self.scan(only="attrs IS NULL AND origin != x''")

    def unlearnt(self, after: int) -> Iterator[Batch]:
        return self.scan(after, "unlearnt IS NOT NULL")

    def mark_learnt(self, rows: Iterable[int]) -> None:
        self._db.executemany("UPDATE entities SET unlearnt = NULL WHERE row = ?", zip(rows))

    def unlearnt_sources(self) -> Iterator[str]:
        """One look into the index for each, however many records it has."""
        query = "SELECT min(source) FROM entities WHERE unlearnt IS NOT NULL AND source >= ?"
        least = ""
        while (source := self._db.execute(query, [least]).fetchone()[0]) is not None:
            yield source
            least = source + "\0"

    def count_live(self) -> int:
        """No row is ever dropped, so only the absent ones need counting."""
        (absent,) = self._db.execute("SELECT count(*) FROM entities WHERE attrs IS NULL").fetchone()
        return self.last_row() - absent

    def count_edges(self) -> int:
        """With their repeats and deletes."""
        (size,) = self._db.execute("SELECT ifnull(sum(length(triples)), 0) FROM edges").fetchone()
        return size // _TRIPLE.itemsize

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

    def forget_places(self) -> None:
        self._db.execute("DELETE FROM places")
        self._db.execute("DELETE FROM last_probes")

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

    def ids_by_row(self, last: int) -> list[str]:
        return ["", *(name for (name,) in self._db.execute("SELECT id FROM entities WHERE row <= ?", [last]))]

    def known_rows(self, ids: Sequence[str]) -> dict[str, int]:
        return dict(self._select("id, row FROM entities WHERE id", ids))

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
        """A negative relation row deletes the edge."""
        for start in range(0, len(triples), _BLOCK_EDGES):
            block = triples[start : start + _BLOCK_EDGES].astype(_TRIPLE.base).tobytes()
            self._db.execute("INSERT INTO edges VALUES (?, ?)", [from_graph, block])
        self._count_changes("edge", len(triples))

    def drop_graph_edges(self) -> None:
        dropped = self._db.execute("DELETE FROM edges WHERE from_graph RETURNING length(triples)")
        self._count_changes("edge", -sum(size for (size,) in dropped) // _TRIPLE.itemsize)

    def edges(self) -> np.ndarray:
        """Those whose last word is no delete, where the stream comes after the folder. Some may repeat."""
        triples = self._triples("ORDER BY from_graph DESC, rowid")
        deletes = triples[:, 1] < 0
        if not deletes.any():
            return triples
        in_doubt = np.isin(triples[:, 0], triples[deletes, 0]) & np.isin(triples[:, 2], triples[deletes, 2])
        latest_first = triples[in_doubt][::-1]
        last_words = latest_first[np.unique(np.abs(latest_first), axis=0, return_index=True)[1]]
        return np.concatenate([triples[~in_doubt], last_words[last_words[:, 1] > 0]])

    def graph_edges(self) -> np.ndarray:
        return self._triples("WHERE from_graph")

    def _triples(self, clause: str) -> np.ndarray:
        blocks = self._db.execute(f"SELECT rowid FROM edges {clause}").fetchall()
        query = "SELECT triples FROM edges WHERE rowid = ?"
        return np.frombuffer(b"".join(self._db.execute(query, row).fetchone()[0] for row in blocks), _TRIPLE)


def _batches(found: Iterable[Any]) -> Iterator[Batch]:
    batch: Batch = {}
    size = 0
    for each in found:
        entity = batch[each[0]] = Stored._make(each[1:])
        size += len(entity.id) + len(entity.features or b"") + len(entity.attrs or b"")
        if size > _BATCH_BYTES or len(batch) == _BATCH_ENTITIES:
            yield batch
            batch, size = {}, 0
    if batch:
        yield batch
