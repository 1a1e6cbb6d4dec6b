"""Group commits. Whatever is written while one transaction syncs goes to disk together in the next."""

import asyncio
import logging
import sqlite3
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from livegraft.intake.errors import Unavailable
from livegraft.service.host import database
from livegraft.service.host.reserve import Reserve
from livegraft.service.host.threads import background_threads

logger = logging.getLogger(__name__)

T = TypeVar("T")
Statement = tuple[str, tuple[Any, ...]]

JOURNAL = "journal"
INSERT_RECORD = "INSERT INTO records VALUES (NULL, ?, ?, ?, ?, ?, ?)"
# The file shrinks by so many pages a commit, so that other commits do not wait long.
_SHRUNK_PAGES = 128
_LOG_TRIES, _LOG_PAUSE = 500, 0.02
_PROBE: list[Statement] = [
    ("INSERT INTO pieces VALUES (0, 0, zeroblob(1048576))", ()),
    ("DELETE FROM pieces WHERE bundle = 0", ()),
]


@dataclass(eq=False)
class JournalEnd:
    """Where a model's next journal entry goes."""

    model: int
    position: int
    # An entry was lost, so the model in memory is ahead of the store and no later entry may follow.
    broken: bool = False


@dataclass
class _Group:
    # Successive entries of a journal share a record: whose they are, the first position, the entries.
    runs: list[tuple[JournalEnd, int, list[bytes]]] = field(default_factory=list)
    open_runs: dict[JournalEnd, list[bytes]] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    waiters: list[asyncio.Future[None]] = field(default_factory=list)


class Store:
    """Used from the event loop. One thread of its own writes, and another reads.

    After a failed commit every write fails at once, until `require_writable` finds room again. Only `delete` goes on.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / database.FILE_NAME
        self.failure: str | None = None
        self._lock = database.lock_folder(folder)
        try:
            self._connection = database.open_for_writing(self.path)
        except BaseException:
            self._lock.close()
            raise
        self._read_connection = database.connect(self.path)
        self._reserve = Reserve(folder)
        with suppress(OSError):
            self._reserve.fill()
        self._writer = background_threads(1, "store-writer")
        self._reader = background_threads(1, "store-reader")
        self._group = _Group()
        self._flushing: asyncio.Task[None] | None = None
        self._probing: asyncio.Task[None] | None = None

    def commit(self, statements: Iterable[Statement] = ()) -> asyncio.Future[None]:
        """Resolves once these, and everything given before them, are on disk. All of them or none."""
        if self.failure is not None:
            return self._refusal()
        loop = asyncio.get_running_loop()
        done = loop.create_future()
        self._group.statements += statements
        self._group.waiters.append(done)
        if self._flushing is None:
            self._flushing = loop.create_task(self._flush())
        return done

    async def delete(self, statements: list[Statement]) -> None:
        """Commits statements that only delete. On a full disk they get the reserve, which no other write does."""
        try:
            await self.commit(statements)
        except Unavailable:
            await self._with_reserve(lambda: self._write(_Group(statements=statements)))

    async def shrink(self) -> None:
        """Gives the file's free pages back to the disk, once the write-ahead log is emptied."""

        def vacuum() -> None:
            # `execute` would stop after the first page.
            self._connection.executescript(f"PRAGMA incremental_vacuum({_SHRUNK_PAGES})")

        [(free,)] = await self.query("PRAGMA freelist_count")
        for _ in range(0, free, _SHRUNK_PAGES):
            await self._with_reserve(vacuum)

    def append(self, cursor: JournalEnd, entry: bytes, along: Iterable[Statement] = ()) -> asyncio.Future[None]:
        """Commits a journal entry, and the statements with it."""
        if cursor.broken or self.failure is not None:
            cursor.broken = True
            return self._refusal()
        run = self._group.open_runs.get(cursor)
        if run is None:
            run = self._group.open_runs[cursor] = []
            self._group.runs.append((cursor, cursor.position, run))
        run.append(entry)
        cursor.position += 1
        return self.commit(along)

    def cut(self, cursor: JournalEnd) -> None:
        """Makes the next entry begin a record, so that a replay can start from it."""
        self._group.open_runs.pop(cursor, None)

    def commit_at(self, cursor: JournalEnd, statements: Iterable[Statement] = ()) -> asyncio.Future[None]:
        """For statements that are true only if every entry so far is in the journal."""
        return self._refusal() if cursor.broken else self.commit(statements)

    def afterwards(self, callback: Callable[[bool], object]) -> None:
        """Calls back once everything given so far is on disk, or has failed, and says which."""
        self.commit().add_done_callback(lambda committed: callback(committed.exception() is None))

    async def require_writable(self) -> None:
        if self.failure is None:
            return
        if self._probing is None:
            self._probing = asyncio.create_task(self._probe())
        await asyncio.shield(self._probing)
        if self.failure is not None:
            raise self._unavailable()

    async def query(self, sql: str, *parameters: Any) -> list[Any]:
        return await self.read(lambda connection: connection.execute(sql, parameters).fetchall())

    async def empty_log(self) -> None:
        """Empties SQLite's write-ahead log, which holds pages as they were before a deletion. It waits for readers.

        Only the writing connection ever checkpoints: before SQLite 3.51.3, a second one could race with a commit.
        """

        def is_busy() -> bool:
            # Waiting in this thread would hold up every write.
            (patience,) = self._connection.execute("PRAGMA busy_timeout").fetchone()
            self._connection.execute("PRAGMA busy_timeout = 0")
            try:
                return bool(self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0])
            finally:
                self._connection.execute(f"PRAGMA busy_timeout = {patience}")

        with suppress(sqlite3.Error):
            for _ in range(_LOG_TRIES):
                if not await asyncio.get_running_loop().run_in_executor(self._writer, is_busy):
                    return
                await asyncio.sleep(_LOG_PAUSE)
        logger.warning("The write-ahead log could not be emptied; deleted rows stay in it until the next start")

    async def last_key(self, table: str) -> int:
        """The largest key that a table has ever had."""
        found = await self.query("SELECT seq FROM sqlite_sequence WHERE name = ?", table)
        return int(found[0][0]) if found else 0

    async def read(self, reading: Callable[[sqlite3.Connection], T]) -> T:
        """For short reads of what is committed."""
        try:
            return await asyncio.get_running_loop().run_in_executor(self._reader, reading, self._read_connection)
        except sqlite3.Error as error:
            raise Unavailable(f"the store cannot be read: {error}") from error

    async def read_at_length(self, reading: Callable[[sqlite3.Connection], T]) -> T:
        """For long reads, which get a connection to themselves and see one moment of the store."""

        def run() -> T:
            with closing(database.connect(self.path)) as connection:
                connection.execute("BEGIN")
                return reading(connection)

        return await asyncio.to_thread(run)

    async def settle(self) -> None:
        """Waits until everything given so far is committed or has failed."""
        with suppress(Unavailable):
            await self.commit()

    async def close(self) -> None:
        await self.settle()
        self._reader.shutdown()
        self._writer.shutdown()
        self._read_connection.close()
        self._connection.close()
        self._reserve.release()
        self._lock.close()

    async def _flush(self) -> None:
        loop = asyncio.get_running_loop()
        while self._group.waiters:
            group, self._group = self._group, _Group()
            try:
                await loop.run_in_executor(self._writer, self._write, group)
            except Exception as error:
                logger.error("The store cannot be written: %s", error)
                self.failure = str(error)
                # What was queued meanwhile may build on what was lost.
                queued, self._group = self._group, _Group()
                self._fail(group)
                self._fail(queued)
            else:
                for waiter in group.waiters:
                    if not waiter.done():
                        waiter.set_result(None)
        self._flushing = None

    def _fail(self, group: _Group) -> None:
        for cursor, _, _ in group.runs:
            cursor.broken = True
        for waiter in group.waiters:
            if not waiter.done():
                waiter.set_exception(self._unavailable())

    def _write(self, group: _Group) -> None:
        statements: list[Statement] = []
        for cursor, position, entries in group.runs:
            data = msgspec.msgpack.encode(entries)
            statements.append((INSERT_RECORD, (cursor.model, JOURNAL, position, zlib.crc32(data), None, data)))
        statements += group.statements
        # Each call into SQLite must win the interpreter back from the event loop, so make few.
        if len(statements) == 1:
            self._connection.execute(*statements[0])
        elif statements:
            with self._connection:
                self._connection.execute("BEGIN IMMEDIATE")
                for statement in statements:
                    self._connection.execute(*statement)

    async def _with_reserve(self, write: Callable[[], None]) -> None:
        def run() -> None:
            if self.failure is not None:
                self._reserve.release()
                self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            write()

        try:
            await asyncio.get_running_loop().run_in_executor(self._writer, run)
        except (sqlite3.Error, OSError) as error:
            raise Unavailable(f"the store cannot be written ({error}); nothing was changed") from error

    async def _probe(self) -> None:
        def write() -> None:
            # Emptying the write-ahead log comes first, as it may be what has no room to grow.
            self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
            self._reserve.fill()
            self._write(_Group(statements=_PROBE))

        try:
            await asyncio.get_running_loop().run_in_executor(self._writer, write)
            logger.warning("The store can be written again")
            self.failure = None
        except (sqlite3.Error, OSError) as error:
            self.failure = str(error)
        finally:
            self._probing = None

    def _refusal(self) -> asyncio.Future[None]:
        refusal = asyncio.get_running_loop().create_future()
        refusal.set_exception(self._unavailable())
        return refusal

    def _unavailable(self) -> Unavailable:
        cause = self.failure or "an earlier write failed"
        return Unavailable(f"the store cannot be written ({cause}); nothing was changed")
