"""The state folder's SQLite file: its tables, and the way from each older format."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from snapstream.errors import SettingsError

_FORMAT_1 = """
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE offsets (topic TEXT, partition INTEGER, next INTEGER, PRIMARY KEY (topic, partition));
-- No attrs: deleted or, with an empty origin too, so far only named by an edge. No features: a record.
CREATE TABLE entities (row INTEGER PRIMARY KEY, id TEXT UNIQUE, origin BLOB, features BLOB, attrs BLOB);
CREATE TABLE places (
    id TEXT, partition INTEGER, community INTEGER, stamp BLOB, PRIMARY KEY (id, partition, community)
) WITHOUT ROWID;
CREATE TABLE last_probes (
    partition INTEGER, community INTEGER, id TEXT, origin BLOB, PRIMARY KEY (partition, community)
);
CREATE TABLE relations (row INTEGER PRIMARY KEY, name TEXT UNIQUE);
-- Little-endian int32 triples of source row, relation row and target row, many to a block.
-- From format 2 on, a negative relation row deletes the edge.
CREATE TABLE edges (from_graph INTEGER, triples BLOB);
"""
_FORMAT_2 = """
ALTER TABLE entities ADD COLUMN source TEXT DEFAULT '';
ALTER TABLE entities ADD COLUMN is_distinct INTEGER DEFAULT 0;
-- For a record that no model has learnt from: the number of the first refresh that can.
ALTER TABLE entities ADD COLUMN unlearnt INTEGER;
CREATE INDEX unlearnt_sources ON entities (source) WHERE unlearnt IS NOT NULL;
CREATE INDEX absent_entities ON entities (row) WHERE attrs IS NULL;
"""
_STEPS = [_FORMAT_1, _FORMAT_2]
"""A new file takes the same steps as an old one."""
FORMAT = len(_STEPS)

_PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -131072;
PRAGMA secure_delete = ON; PRAGMA wal_autocheckpoint = 8192; PRAGMA journal_size_limit = 0;
"""


def open_database(folder: Path) -> sqlite3.Connection:
    with _opening(folder):
        database = sqlite3.connect(folder / "state.sqlite")
        (found,) = database.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise SettingsError(f"The state in {folder} has format {found}; upgrade snapstream to open it.")
        database.executescript(_PRAGMAS)
        if found < FORMAT:
            database.executescript(
                f"BEGIN; {''.join(_STEPS[found:])} PRAGMA user_version = {FORMAT}; COMMIT;"
            )
    return database


@contextmanager
def _opening(folder: Path) -> Iterator[None]:
    try:
        with full_disk_explained(folder):
            yield
    except (OSError, sqlite3.DatabaseError) as error:
        raise SettingsError(
            f"Cannot use the state folder {folder}: {error}; give a new one to rebuild it."
        ) from None


@contextmanager
def full_disk_explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        if isinstance(error, OSError):
            is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        else:  # SQLite reports a quota, and a full disk under its shared memory file, as an I/O error.
            is_full = error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)
        if not is_full:
            raise
        raise SettingsError(
            f"Cannot write to {folder} ({error}): its disk is full or failing. "
            "Make room there and start again; nothing is lost."
        ) from None
