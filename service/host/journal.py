"""One model's part of the store: its journal, two checkpoints, and the state of its search."""

import asyncio
import time
from collections.abc import Iterable
from typing import Any

from livegraft.service.host import entries
from livegraft.service.host.records import Records, Staged
from livegraft.service.host.store import Cursor, Statement, Store

ATTACHMENT = "attachment"
CHECKPOINT = "checkpoint"
SEARCH = "search"

# A checkpoint is due when replaying the journal would take this long, or a tenth of it for a while...
_REPLAY_SECONDS = 0.5
_A_WHILE = 30.0
# ...but must not take more than a quarter of the work that it saves.
_PAYBACK = 4.0
_CHECKPOINT_BYTES_A_SECOND = 200e6
# What replay costs beside the model's own work. Counting bytes also bounds the journal's size.
_ENTRY_SECONDS = 30e-6
_REPLAY_BYTES_A_SECOND = 100e6

_OBSOLETE = f"model = ?1 AND (position < ?2 OR kind = '{CHECKPOINT}' AND position > ?2 AND position < ?3)"


class Journal:
    """A checkpoint at a position holds the effect of all entries before that position."""

    def __init__(self, store: Store, records: Records, cursor: Cursor, checkpoint: int) -> None:
        self.cursor = cursor
        # About how long a recovery would spend on the entries since the last checkpoint.
        self.replay_seconds = 0.0
        self.checkpoint_bytes = 0
        self._store = store
        self._records = records
        # The position of the newest checkpoint that is known to be sound.
        self._checkpoint = checkpoint
        self._checkpoint_time = time.monotonic()

    @property
    def has_news(self) -> bool:
        return self.cursor.position > self._checkpoint

    @property
    def checkpoint_due(self) -> bool:
        recent = time.monotonic() - self._checkpoint_time < _A_WHILE
        worth = _PAYBACK * self.checkpoint_bytes / _CHECKPOINT_BYTES_A_SECOND
        return self.replay_seconds > max(worth, _REPLAY_SECONDS if recent else _REPLAY_SECONDS / 10)

    def append(
        self, entry: entries.Entry, seconds: float, attachment: Staged | None, along: Iterable[Statement]
    ) -> asyncio.Future[None]:
        """Commits an entry whose change took the model that many seconds."""
        data = entries.encode(entry)
        size = len(data)
        if attachment is not None:
            along = [*along, attachment.insert(self.cursor.model, ATTACHMENT, self.cursor.position)]
            size += attachment.size
        self.replay_seconds += seconds + _ENTRY_SECONDS + size / _REPLAY_BYTES_A_SECOND
        return self._store.append(self.cursor, data, along)

    def begin_checkpoint(self) -> int:
        """The position of a snapshot taken now. Should it fail, the next try waits for as much work again."""
        self.replay_seconds = 0.0
        self._checkpoint_time = time.monotonic()
        self._store.cut(self.cursor)
        return self.cursor.position

    async def save_checkpoint(self, tree: Any, position: int) -> None:
        """Keeps the checkpoint before it, and the journal from there on, in case this one is damaged."""
        async with self._records.staged(tree) as staged:
            await self._store.commit_at(self.cursor, [staged.insert(self.cursor.model, CHECKPOINT, position)])
        previous, self._checkpoint, self.checkpoint_bytes = self._checkpoint, position, staged.size
        await self._records.discard(_OBSOLETE, self.cursor.model, previous, position)

    async def save_search(self, tree: Any, position: int) -> None:
        forget = "DELETE FROM records WHERE model = ? AND kind = ?", (self.cursor.model, SEARCH)
        async with self._records.staged(tree) as staged:
            insert = staged.insert(self.cursor.model, SEARCH, position)
            await self._store.commit_at(self.cursor, [forget, insert])
        if staged.bundle is not None:
            await self._records.sweep()
