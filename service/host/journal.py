"""One model's part of the store: its journal, two checkpoints with their history, and the state of its search."""

import asyncio
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from livegraft.learner.durable import engine_stamp
from livegraft.learner.history.parts import Part
from livegraft.learner.model import Model
from livegraft.service.host import entries
from livegraft.service.host.receipts import Receipts
from livegraft.service.host.records import Records, Staged
from livegraft.service.host.shelf import clear_shelf, shelve
from livegraft.service.host.store import JournalEnd, Statement, Store

ATTACHMENT = "attachment"
CHECKPOINT = "checkpoint"
SEARCH = "search"

# A checkpoint is due when replaying the journal would take this long, or a tenth of it for a while...
_REPLAY_SECONDS = 1.0
_A_WHILE = 30.0
# ...but must not take more than a quarter of the work that it saves.
_PAYBACK = 4.0
_CHECKPOINT_BYTES_A_SECOND = 200e6
# What replay costs beside the model's own work. Counting bytes also bounds the journal's size.
_ENTRY_SECONDS = 30e-6
_REPLAY_BYTES_A_SECOND = 100e6

_OBSOLETE = f"model = ?1 AND (position < ?2 OR kind = '{CHECKPOINT}' AND position > ?2 AND position < ?3)"


@dataclass(frozen=True)
class Checkpoint:
    tree: dict[str, Any]
    # Of the history. The tree only lists them.
    parts: list[Part]

    @classmethod
    def of(cls, model: Model, receipts: Receipts, may_trim: bool = True) -> "Checkpoint":
        """Slow. Predictions may go on beside it, but no write."""
        model.seal_history(may_trim)
        tree = model.snapshot()
        for part in tree["history"]["parts"]:
            part["data"] = None
        return cls({"model": tree, "receipts": receipts.to_tree()}, model.history.parts[:])


class Journal:
    """A checkpoint at a position holds the effect of all entries before that position."""

    def __init__(self, store: Store, records: Records, cursor: JournalEnd, checkpoint: int) -> None:
        self.cursor = cursor
        # About how long a recovery would spend on the entries since the last checkpoint.
        self.replay_seconds = 0.0
        self.checkpoint_bytes = 0
        # The keys of the parts that the newest checkpoint lists, and of those that either of the two does.
        self.parts: set[str] = set()
        self._needed: set[str] = set()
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

    async def save_checkpoint(self, checkpoint: Checkpoint, position: int) -> None:
        """Keeps the checkpoint before it, and the journal from there on, in case this one is damaged."""
        previous = self._checkpoint
        await self._save(checkpoint, position, list)
        await self._records.discard(_OBSOLETE, self.cursor.model, previous, position)

    async def start_over(self, checkpoint: Checkpoint, along: Callable[[], list[Statement]]) -> None:
        """Commits a model's first checkpoint, or one in place of all that the store has of it.

        `along` is called in the moment of the commit, and gives more statements for it.
        """
        model, self.parts = self.cursor.model, set()
        await self._save(
            checkpoint, self.cursor.position, lambda: [("DELETE FROM records WHERE model = ?", (model,)), *along()]
        )
        # A second one is due at once, as a spare.
        self.replay_seconds = math.inf

    async def clear_shelf(self, live: Iterable[Part] = ()) -> None:
        """After a checkpoint, and not while a relearning is shelving parts of its own."""
        await clear_shelf(self._store, self.cursor.model, self._needed | {part.key for part in live})

    async def erase_the_past(self) -> None:
        """After `start_over`: no byte of what the store held before stays in its files."""
        await self._records.sweep()
        await self.clear_shelf()
        await self._store.empty_log()

    async def _save(self, checkpoint: Checkpoint, position: int, before: Callable[[], list[Statement]]) -> None:
        await shelve(self._store, self.cursor.model, [part for part in checkpoint.parts if part.data])
        async with self._records.staged(checkpoint.tree) as staged:
            await self._store.commit_at(
                self.cursor, [*before(), staged.insert(self.cursor.model, CHECKPOINT, position)]
            )
        parts = {part.key for part in checkpoint.parts}
        self._checkpoint, self.checkpoint_bytes = position, staged.size
        self.parts, self._needed = parts, self.parts | parts

    async def save_search(self, tree: Any, position: int) -> None:
        forget = "DELETE FROM records WHERE model = ? AND kind = ?", (self.cursor.model, SEARCH)
        async with self._records.staged(tree | {"engine": engine_stamp()}) as staged:
            insert = staged.insert(self.cursor.model, SEARCH, position)
            await self._store.commit_at(self.cursor, [forget, insert])
        if staged.bundle is not None:
            await self._records.sweep()
