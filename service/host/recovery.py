"""A model from the store: its newest sound checkpoint, and the journal from there on.

Only the engine that wrote a journal replays it exactly. Any other relearns the model, and reads the journal as data.
"""

import math
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from livegraft.evolver.challenger import Challenger
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.learner.answering.answers import Asked
from livegraft.learner.codec import unpack
from livegraft.learner.durable import engine_stamp
from livegraft.learner.history.frames import Arrival
from livegraft.learner.history.parts import Shelf, parts_from
from livegraft.learner.model import Model
from livegraft.learner.rebuilding.opening import is_ours, open_model
from livegraft.learner.swapping.graft import Graft
from livegraft.service.host import entries, records
from livegraft.service.host.journal import ATTACHMENT, CHECKPOINT, SEARCH
from livegraft.service.host.receipts import Receipts
from livegraft.service.host.store import JOURNAL
from livegraft.service.host.upgrade import Upgrade

# Bounds the memory that the answers to a large batch take.
_SLICE_ROWS = 16_384
_decode_group = msgspec.msgpack.Decoder(list[bytes]).decode


@dataclass
class Recovered:
    model: Model
    receipts: Receipts = field(default_factory=Receipts)
    checkpoint: int = 0
    checkpoint_bytes: int = 0
    position: int = 0
    replay_seconds: float = 0.0
    # The keys of the history's parts that the checkpoint lists.
    parts: set[str] = field(default_factory=set)
    # Whether this engine wrote the checkpoint and the journal.
    is_ours: bool = True
    # What was found damaged, and done without.
    damage: list[str] = field(default_factory=list)


def recover(connection: sqlite3.Connection, key: int, settings: Settings, shelf: Shelf) -> Recovered:
    """Raises Refused rather than give a model that lacks an acknowledged write."""
    state = _newest_checkpoint(connection, key, settings, shelf)
    started = time.perf_counter()
    _Replay(connection, key, state).run()
    # A new checkpoint is due at once if this engine has none, or if a relearning was killed before it had a spare.
    has_spare = len(records.find(connection, key, CHECKPOINT)) != 1 or _has_whole_journal(connection, key)
    state.replay_seconds = time.perf_counter() - started if state.is_ours and has_spare else math.inf
    return state


def _has_whole_journal(connection: sqlite3.Connection, key: int) -> bool:
    return not all(group.position for group in records.find(connection, key, JOURNAL))


def _newest_checkpoint(connection: sqlite3.Connection, key: int, settings: Settings, shelf: Shelf) -> Recovered:
    damage: list[str] = []
    for stored in reversed(records.find(connection, key, CHECKPOINT)):
        try:
            data = stored.load(connection)
            tree, size = unpack(data), len(data)
            del data
            model, receipts = open_model(tree["model"], shelf), Receipts.from_tree(tree["receipts"])
            parts = {part["key"] for part in tree["model"].get("history", {}).get("parts", ())}
            marks = stored.position, size, stored.position
            return Recovered(model, receipts, *marks, parts=parts, is_ours=is_ours(tree["model"]), damage=damage)
        except (Refused, sqlite3.DatabaseError) as error:
            damage.append(f"a checkpoint is damaged: {error}")
    # An empty model stands for a checkpoint at position 0, as long as the journal reaches back there.
    if damage and not _has_whole_journal(connection, key):
        raise Refused(f"no checkpoint is sound; {damage[0]}")
    (engine,) = connection.execute("SELECT engine FROM models WHERE key = ?", (key,)).fetchone()
    return Recovered(Model(settings), is_ours=engine == engine_stamp(), damage=damage)


class _Replay:
    def __init__(self, connection: sqlite3.Connection, key: int, state: Recovered) -> None:
        self._connection = connection
        self._key = key
        self._state = state
        self._attachments = self._by_position(ATTACHMENT)
        self._searches = self._by_position(SEARCH)
        self._graft: Graft | None = None
        self._upgrade = None if state.is_ours else Upgrade(state.model)

    def run(self) -> None:
        self._restore_search()
        for entry in self._entries():
            self._apply(entry)
            # They were stored with the entry.
            self._state.model.take_events()
            self._state.position += 1
            self._restore_search()
        if self._upgrade:
            self._upgrade.finish(self._connection, self._key)

    def _entries(self) -> Iterator[entries.Entry]:
        for group in records.find(self._connection, self._key, JOURNAL, self._state.position):
            if group.position != self._state.position:
                raise Refused(f"the journal lacks position {self._state.position}")
            yield from map(entries.decode, _decode_group(group.load(self._connection)))

    def _apply(self, entry: entries.Entry) -> None:
        model = self._state.model
        match entry:
            case entries.Learn():
                self._learn(entry)
            case entries.Predict():
                self._predict(entry)
            case entries.Configure():
                model.configure(entry.frozen, entry.effort, **entry.settings)
            case entries.BeginSwap() if self._upgrade:
                self._upgrade.begin_swap(self._tree(None))
            case entries.CommitSwap() if self._upgrade:
                self._upgrade.commit_swap()
            case entries.BeginSwap():
                self._graft = model.graft(Challenger.from_tree(self._tree(None)))
            case entries.CommitSwap():
                assert self._graft is not None
                model.commit(self._graft)
                self._graft = None

    def _learn(self, entry: entries.Learn) -> None:
        model, tree = self._state.model, self._tree(entry.rows)
        batch = entries.rows_from_tree(tree, model.schema)
        arrival = entry.requests.arrival() if entry.requests else Arrival(model.history.last_batch + 1)
        if corrections := tree.get("corrections"):
            model.history.correct(parts_from(corrections))
        for start in range(0, max(len(batch), 1), _SLICE_ROWS):
            model.learn(
                batch if len(batch) <= _SLICE_ROWS else batch.slice(start, start + _SLICE_ROWS), entry.skip, arrival
            )
        if entry.key is not None and entry.receipt is not None:
            self._state.receipts.add(entry.key, entry.receipt)

    def _predict(self, entry: entries.Predict) -> None:
        model = self._state.model
        batch = entries.rows_from_tree(self._tree(entry.rows), model.schema)
        answers = model.predict(batch, Asked(entry.coverage), entry.requests.arrival() if entry.requests else None)
        if self._upgrade and entry.served and batch.ids:
            served = answers._replace(table=np.frombuffer(entry.served).reshape(len(batch), -1))
            model.promises.add(model.ids.positions([name or "" for name in batch.ids]), served, answers.classes)

    def _tree(self, packed: bytes | None) -> Any:
        if packed is not None:
            return unpack(packed)
        if self._state.position not in self._attachments:
            raise Refused(f"the journal lacks the attachment at position {self._state.position}")
        return unpack(self._attachments[self._state.position].load(self._connection))

    def _restore_search(self) -> None:
        if stored := self._searches.get(self._state.position):
            try:
                tree = unpack(stored.load(self._connection))
                # Another engine's state beside this one's checkpoint is older than that.
                if self._upgrade or tree.get("engine") == engine_stamp():
                    (self._upgrade or self._state.model).restore_search(tree)
            except (Refused, sqlite3.DatabaseError) as error:
                self._state.damage.append(f"the saved state of the search is damaged: {error}")

    def _by_position(self, kind: str) -> dict[int, records.Stored]:
        found = records.find(self._connection, self._key, kind, self._state.position)
        return {stored.position: stored for stored in found}
