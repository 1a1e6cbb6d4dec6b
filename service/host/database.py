"""The data folder: its lock, and the SQLite file with its tables."""

import fcntl
import sqlite3
from pathlib import Path
from typing import IO

from livegraft.intake.errors import Refused

STORE_FORMAT = 2
FILE_NAME = "livegraft.db"

# A model's key and an event's id are never used again, hence AUTOINCREMENT.
_FORMAT_1 = """
BEGIN;
CREATE TABLE models (key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, settings TEXT);
-- Journal entries, their attachments, checkpoints and search states. A large one has a bundle of pieces.
CREATE TABLE records (
    id INTEGER PRIMARY KEY, model INTEGER NOT NULL, kind TEXT NOT NULL, position INTEGER NOT NULL,
    checksum INTEGER NOT NULL, bundle INTEGER, data BLOB
);
CREATE INDEX records_in_order ON records (model, kind, position);
CREATE INDEX records_in_pieces ON records (bundle) WHERE bundle IS NOT NULL;
CREATE TABLE pieces (bundle INTEGER NOT NULL, number INTEGER NOT NULL, data BLOB, UNIQUE (bundle, number));
CREATE TABLE versions (model INTEGER, version INTEGER, data BLOB, UNIQUE (model, version));
-- Each subnet of any kept version, once. `removed` is the version at which it last left.
CREATE TABLE subnets (model INTEGER, id TEXT, removed INTEGER, data TEXT, UNIQUE (model, id));
CREATE TABLE events (id INTEGER PRIMARY KEY AUTOINCREMENT, model TEXT, type TEXT NOT NULL, data BLOB);
CREATE INDEX events_by_model ON events (model);
PRAGMA user_version = 1;
COMMIT;
"""
# Each model is converted when it is first loaded. VACUUM rids the file of rows that 0.1.0 had left in free pages.
# With auto_vacuum, the file can give the pages of a deleted model back to the disk.
_FORMAT_2 = """
PRAGMA auto_vacuum = INCREMENTAL;
VACUUM;
BEGIN;
-- The engine that wrote the journal of a model that has no checkpoint yet.
ALTER TABLE models ADD COLUMN engine TEXT;
-- The history, as Parquet. A checkpoint lists the parts that it needs.
CREATE TABLE parts (model INTEGER NOT NULL, key TEXT NOT NULL, data BLOB, UNIQUE (model, key));
PRAGMA user_version = 2;
COMMIT;
"""
# Each step leads to the next format in one transaction, so a start that is killed can be repeated.
_STEPS = _FORMAT_1, _FORMAT_2


def lock_folder(folder: Path) -> IO[bytes]:
    """The lock lasts until the file is closed or the process ends, however it ends."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / "lock").open("ab")
    except OSError as error:
        raise Refused(f"cannot use {folder} as the data folder: {error.strerror}") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        raise Refused(f"another server is already using the data folder {folder}") from None
    return lock


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, isolation_level=None, check_same_thread=False)


def open_for_writing(path: Path) -> sqlite3.Connection:
    try:
        connection = connect(path)
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if not 0 <= found <= STORE_FORMAT:
            connection.close()
            raise Refused(f"{path} is from a newer livegraft: it has store format {found}, not {STORE_FORMAT}")
        # FULL syncs the write-ahead log at every commit; fullfsync makes that true on macOS as well.
        # secure_delete overwrites what is deleted, so that forgotten rows do not stay in free pages.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 33554432;"
        )
        for step in _STEPS[found:]:
            connection.executescript(step)
    except sqlite3.Error as error:
        raise Refused(f"cannot open the store {path}: {error}") from error
    return connection
