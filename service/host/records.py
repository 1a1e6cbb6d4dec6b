"""Checksummed records of any size. A large one is written and deleted a piece at a time, so that the
small commits of other requests never queue behind it."""

import asyncio
import secrets
import sqlite3
import zlib
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

from livegraft.intake.errors import Refused
from livegraft.learner.codec import Piece, pack_pieces
from livegraft.service.host.store import INSERT_RECORD, Statement, Store

PIECE_BYTES = 1 << 19
# What deleting a row costs beside its data, counted in bytes.
_ROW_BYTES = 512
_DELETE_PIECE = "DELETE FROM pieces WHERE bundle = ? AND number = ?"
_LEFTOVERS = (
    "SELECT bundle, number FROM pieces WHERE NOT EXISTS (SELECT 1 FROM records WHERE records.bundle = pieces.bundle)"
)


@dataclass(frozen=True)
class Staged:
    """A record that is ready to be committed: its data, or the bundle of its pieces in the store."""

    size: int
    checksum: int
    bundle: int | None
    data: Piece | None

    def insert(self, model: int, kind: str, position: int) -> Statement:
        return INSERT_RECORD, (model, kind, position, self.checksum, self.bundle, self.data)


@dataclass(frozen=True)
class Stored:
    id: int
    position: int
    checksum: int
    bundle: int | None

    def load(self, connection: sqlite3.Connection) -> bytearray:
        """Raises Refused if the record is damaged."""
        if self.bundle is None:
            rows = connection.execute("SELECT CAST(data AS BLOB) FROM records WHERE id = ?", (self.id,))
        else:
            rows = connection.execute(
                "SELECT CAST(data AS BLOB) FROM pieces WHERE bundle = ? ORDER BY number", (self.bundle,)
            )
        data = bytearray()
        for (piece,) in rows:
            data += piece or b""
        if zlib.crc32(data) != self.checksum:
            raise Refused(f"the record at position {self.position} fails its checksum")
        return data


class Records:
    def __init__(self, store: Store) -> None:
        self._store = store
        # Bundles that have no record yet, and are no leftovers either.
        self._staging: set[int] = set()

    @asynccontextmanager
    async def staged(self, tree: Any) -> AsyncIterator[Staged]:
        """Writes the pieces of a tree. They are leftovers unless the block begins to commit their record."""
        pieces = await asyncio.to_thread(pack_pieces, tree, PIECE_BYTES)
        first = next(pieces)
        if len(first) < PIECE_BYTES:
            yield Staged(len(first), zlib.crc32(first), None, first)
            return
        bundle, size, checksum = secrets.randbits(62) + 1, 0, 0
        self._staging.add(bundle)
        try:
            for number, piece in enumerate(chain([first], pieces)):
                await self._store.commit([("INSERT INTO pieces VALUES (?, ?, ?)", (bundle, number, piece))])
                size, checksum = size + len(piece), zlib.crc32(piece, checksum)
            yield Staged(size, checksum, bundle, None)
        finally:
            self._store.afterwards(lambda _: self._staging.remove(bundle))

    async def discard(self, condition: str, *parameters: Any) -> None:
        """Deletes the records that meet an SQL condition."""
        found = await self._store.query(
            f"SELECT id, ifnull(length(data), 0) FROM records WHERE {condition}", *parameters
        )
        # The condition is asked again because a deleted record's id can be given to a new one.
        delete = f"DELETE FROM records WHERE ({condition}) AND id IN (SELECT value FROM json_each(?))"
        for ids in _in_slices(found):
            await self._store.delete([(delete, (*parameters, str(ids)))])
        await self.sweep()

    async def sweep(self) -> None:
        """Deletes the pieces that have no record."""
        spared = set(self._staging)
        leftovers = await self._store.query(_LEFTOVERS)
        spared |= self._staging
        for bundle, number in leftovers:
            if bundle not in spared:
                await self._store.delete([(_DELETE_PIECE, (bundle, number))])


def find(connection: sqlite3.Connection, model: int, kind: str, since: int = 0) -> list[Stored]:
    """Oldest first."""
    rows = connection.execute(
        "SELECT id, position, checksum, bundle FROM records"
        " WHERE model = ? AND kind = ? AND position >= ? ORDER BY position, id",
        (model, kind, since),
    )
    return [Stored(*row) for row in rows]


def _in_slices(rows: list[tuple[int, int]]) -> Iterator[list[int]]:
    ids: list[int] = []
    total = 0
    for record, size in rows:
        ids.append(record)
        total += size + _ROW_BYTES
        if total >= PIECE_BYTES:
            yield ids
            ids, total = [], 0
    if ids:
        yield ids
