"""The data folder: its lock, and the SQLite file with its tables."""

import fcntl
import sqlite3
from pathlib import Path
from typing import IO

from livegraft.intake.errors import Refused

STORE_FORMAT = 1
FILE_NAME = "livegraft.db"

# A model's key and an event's id are never used again, hence AUTOINCREMENT.
_TABLES = f"""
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
PRAGMA user_version = {STORE_FORMAT};
COMMIT;
"""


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
        if found not in (0, STORE_FORMAT):
            connection.close()
            raise Refused(f"{path} has store format {found}; this livegraft reads format {STORE_FORMAT}")
        # FULL syncs the write-ahead log at every commit; fullfsync makes that true on macOS as well.
        connection.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 33554432;"
        )
        if found == 0:
            connection.executescript(_TABLES)
    except sqlite3.Error as error:
        raise Refused(f"cannot open the store {path}: {error}") from error
    return connection
