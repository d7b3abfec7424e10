"""The page's own tables: each record's words and predicted links. They can be made again at will."""

import logging
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from snapstream.errors import SnapstreamError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.connection import Connection
from snapstream.kafka.reader import Reader
from snapstream.model.fields import cells_of
from snapstream.model.text import normalise
from snapstream.resolver.page.process import INDEX_FILE, remove_index
from snapstream.resolver.service.store import ResolverStore
from snapstream.wire.parsing import unpack_attrs
from snapstream.wire.records import Offsets, Partition

log = logging.getLogger(__name__)

_FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE VIRTUAL TABLE words USING fts5(text, tokenize = ascii, detail = none, columnsize = 0);
CREATE TABLE links (id TEXT PRIMARY KEY, value BLOB);
CREATE TABLE progress (name TEXT PRIMARY KEY, value);
CREATE TABLE offsets (partition INTEGER PRIMARY KEY, next INTEGER);
PRAGMA user_version = {_FORMAT};
COMMIT;
"""
_AT_ONCE = 1000
_PAUSE_SECONDS = 0.25
_ERASING_SHARE = 0.1
_RANKED = 200
_MOST_WORDS, _SHORTEST_PREFIX = 12, 3
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")
"""Scripts that put no spaces between words, so each character is searched for by itself."""


def _words(texts: list[str]) -> list[str]:
    return [text if text.isascii() else _UNSPACED.sub(r" \1 ", text) for text in normalise(texts)]


class PageIndex:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with ResolverStore(folder, writable=False) as store:
            made_from = store.note("made")
        try:
            with closing(self._connect()) as db:
                (found,) = db.execute("PRAGMA user_version").fetchone()
                is_usable = found == _FORMAT and _progress(db, "store") == made_from
        except sqlite3.DatabaseError:
            is_usable = False
        if not is_usable:
            remove_index(folder)
            with closing(self._connect()) as db, db:
                db.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
                _set_progress(db, "store", made_from)

    def _connect(self) -> sqlite3.Connection:
        return sqlite3.connect(self._folder / INDEX_FILE)

    def search(self, text: str, limit: int) -> list[int]:
        """The rows with every word, shortest first; then those where the last word starts a longer one."""
        words = _words([text])[0].split()[:_MOST_WORDS]
        if not words:
            return []
        whole = " ".join('"{}"'.format(word.replace('"', '""')) for word in words)
        rows: dict[int, None] = {}
        with closing(self._connect()) as db:
            for query in [whole, whole + "*"][: 1 + (len(words[-1]) >= _SHORTEST_PREFIX)]:
                if len(rows) < limit:
                    newest = "SELECT rowid, length(text) AS size FROM words(?) ORDER BY rowid DESC LIMIT ?"
                    found = db.execute(f"SELECT * FROM ({newest}) ORDER BY size", [query, _RANKED])
                    rows |= dict.fromkeys(row for row, _ in found)
        return list(rows)[:limit]

    def links(self, ids: list[str]) -> list[bytes]:
        """Their values on the `links` topic."""
        with closing(self._connect()) as db:
            found = db.execute(f"SELECT value FROM links WHERE id IN ({','.join('?' * len(ids))})", ids)
            return [value for (value,) in found]

    def unindexed(self, store: ResolverStore) -> int:
        """About how many changes search has yet to see."""
        with closing(self._connect()) as db:
            return max(0, store.changes - (_progress(db, "change") or 0))

    def follow(self, connection: Connection) -> None:
        """For ever."""
        db, links = self._connect(), _LinkFollower(connection)
        db.executescript(
            "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON; PRAGMA cache_size = -65536;"
        )
        store, next_erasing = ResolverStore(self._folder, writable=False), 0.0
        while True:
            with db:
                is_behind = _index_changes(db, store) | links.copy_some(db)
            if _progress(db, "must erase") and (began := time.monotonic()) > next_erasing:
                _erase(db)
                next_erasing = began + (time.monotonic() - began) / _ERASING_SHARE
            if not is_behind:
                time.sleep(_PAUSE_SECONDS)


def _index_changes(db: sqlite3.Connection, store: ResolverStore) -> bool:
    with store.snapshot():
        changed = store.where("change > ? ORDER BY change LIMIT ?", _progress(db, "change") or 0, _AT_ONCE)
        contents: dict[int, Any] = store.contents(each.row for each in changed)
    if not changed:
        return False
    live = sorted((each for each in changed if each.row in contents), key=lambda each: each.row)
    cells = cells_of([unpack_attrs(contents[each.row][0]) for each in live])
    texts = [[each.id] for each in live]
    for place, text in zip(cells.rows.tolist(), cells.texts, strict=True):
        texts[place].append(text)
    deleted = [[each.row] for each in changed if each.row not in contents]
    if deleted and db.executemany("DELETE FROM words WHERE rowid = ?", deleted).rowcount:
        _set_progress(db, "must erase", True)
    rows = zip((each.row for each in live), _words(list(map(" ".join, texts))), strict=True)
    db.executemany("REPLACE INTO words (rowid, text) VALUES (?, ?)", rows)
    _set_progress(db, "change", changed[-1].change)
    return len(changed) == _AT_ONCE


def _erase(db: sqlite3.Connection) -> None:
    """SQLite keeps a deleted row's words until the index is rewritten, and its log is cut."""
    with db:
        db.execute("INSERT INTO words (words) VALUES ('optimize')")
    if not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        with db:
            _set_progress(db, "must erase", False)


def _progress(db: sqlite3.Connection, name: str) -> Any:
    return db.execute("SELECT (SELECT value FROM progress WHERE name = ?)", [name]).fetchone()[0]


def _set_progress(db: sqlite3.Connection, name: str, value: object) -> None:
    db.execute("REPLACE INTO progress VALUES (?, ?)", [name, value])


class _LinkFollower:
    _REOPEN_SECONDS = 300
    """That is how it learns of new partitions, and how it recovers from an error."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._reader: Reader | None = None
        self._reopen_at = 0.0

    def copy_some(self, db: sqlite3.Connection) -> bool:
        try:
            if time.monotonic() > self._reopen_at:
                self._reopen_at = time.monotonic() + self._REOPEN_SECONDS
                self._close()
                self._reader = Reader(self._connection, self._starts(db))
            fetch = self._reader.poll(0) if self._reader else []
        except SnapstreamError as error:
            log.warning("The page cannot read the predicted links: %s", error)
            self._close()
            return False
        for _, partition, records in fetch:
            last = {(each.key or b"").decode(errors="replace"): each.value for each in records}
            db.executemany("REPLACE INTO links VALUES (?, ?)", (each for each in last.items() if each[1]))
            db.executemany("DELETE FROM links WHERE id = ?", ([name] for name in last if not last[name]))
            db.execute("REPLACE INTO offsets VALUES (?, ?)", [partition, records[-1].offset + 1])
        return sum(len(each.records) for each in fetch) > _AT_ONCE

    def _starts(self, db: sqlite3.Connection) -> Offsets:
        with Cluster(self._connection) as cluster:
            identity, partitions = cluster.identity("links"), cluster.partitions("links")
        if _progress(db, "links") != identity:
            db.execute("DELETE FROM links")
            db.execute("DELETE FROM offsets")
            _set_progress(db, "links", identity)
        stored = dict(db.execute("SELECT * FROM offsets"))
        return {Partition(*key): stored.get(key.partition, 0) for key in partitions}

    def _close(self) -> None:
        if self._reader:
            self._reader.close()
            self._reader = None
