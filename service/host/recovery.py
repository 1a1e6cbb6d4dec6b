"""A model from the store: its newest sound checkpoint, and the journal from there on."""

import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec

from livegraft.evolver.challenger import Challenger
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.learner.answers import Asked
from livegraft.learner.codec import unpack
from livegraft.learner.graft import Graft
from livegraft.learner.model import Model
from livegraft.service.host import entries, records
from livegraft.service.host.journal import ATTACHMENT, CHECKPOINT, SEARCH
from livegraft.service.host.receipts import Receipts
from livegraft.service.host.store import JOURNAL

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
    # What was found damaged, and done without.
    damage: list[str] = field(default_factory=list)


def checkpoint_tree(model: Model, receipts: Receipts) -> dict[str, Any]:
    return {"model": model.snapshot(), "receipts": receipts.to_tree()}


def recover(connection: sqlite3.Connection, key: int, settings: Settings) -> Recovered:
    """Raises Refused rather than give a model that lacks an acknowledged write."""
    state = _newest_checkpoint(connection, key, settings)
    started = time.perf_counter()
    _Replay(connection, key, state).run()
    state.replay_seconds = time.perf_counter() - started
    return state


def _newest_checkpoint(connection: sqlite3.Connection, key: int, settings: Settings) -> Recovered:
    damage: list[str] = []
    for stored in reversed(records.find(connection, key, CHECKPOINT)):
        try:
            data = stored.load(connection)
            tree, size = unpack(data), len(data)
            del data
            model, receipts = Model.restore(tree["model"]), Receipts.from_tree(tree["receipts"])
            return Recovered(model, receipts, stored.position, size, stored.position, damage=damage)
        except (Refused, sqlite3.DatabaseError) as error:
            damage.append(f"a checkpoint is damaged: {error}")
    # An empty model stands for a checkpoint at position 0, as long as the journal reaches back there.
    if damage and all(group.position for group in records.find(connection, key, JOURNAL)):
        raise Refused(f"no checkpoint is sound; {damage[0]}")
    return Recovered(Model(settings), damage=damage)


class _Replay:
    def __init__(self, connection: sqlite3.Connection, key: int, state: Recovered) -> None:
        self._connection = connection
        self._key = key
        self._state = state
        self._attachments = self._by_position(ATTACHMENT)
        self._searches = self._by_position(SEARCH)
        self._graft: Graft | None = None

    def run(self) -> None:
        self._restore_search()
        for entry in self._entries():
            self._apply(entry)
            # They were stored with the entry.
            self._state.model.take_events()
            self._state.position += 1
            self._restore_search()

    def _entries(self) -> Iterator[entries.Entry]:
        for group in records.find(self._connection, self._key, JOURNAL, self._state.position):
            if group.position != self._state.position:
                raise Refused(f"the journal lacks position {self._state.position}")
            yield from map(entries.decode, _decode_group(group.load(self._connection)))

    def _apply(self, entry: entries.Entry) -> None:
        model = self._state.model
        match entry:
            case entries.Learn():
                batch = entries.rows_from_tree(self._tree(entry.rows), model.schema)
                if len(batch) <= _SLICE_ROWS:
                    model.learn(batch, entry.skip)
                else:
                    for start in range(0, len(batch), _SLICE_ROWS):
                        model.learn(batch.slice(start, start + _SLICE_ROWS), entry.skip)
                if entry.key is not None and entry.receipt is not None:
                    self._state.receipts.add(entry.key, entry.receipt)
            case entries.Predict():
                model.predict(entries.rows_from_tree(self._tree(entry.rows), model.schema), Asked(entry.coverage))
            case entries.Configure():
                model.configure(entry.frozen, entry.effort)
            case entries.BeginSwap():
                self._graft = model.graft(Challenger.from_tree(self._tree(None)))
            case entries.CommitSwap():
                assert self._graft is not None
                model.commit(self._graft)
                self._graft = None

    def _tree(self, packed: bytes | None) -> Any:
        if packed is not None:
            return unpack(packed)
        if self._state.position not in self._attachments:
            raise Refused(f"the journal lacks the attachment at position {self._state.position}")
        return unpack(self._attachments[self._state.position].load(self._connection))

    def _restore_search(self) -> None:
        if stored := self._searches.get(self._state.position):
            try:
                self._state.model.restore_search(unpack(stored.load(self._connection)))
            except (Refused, sqlite3.DatabaseError) as error:
                self._state.damage.append(f"the saved state of the search is damaged: {error}")

    def _by_position(self, kind: str) -> dict[int, records.Stored]:
        found = records.find(self._connection, self._key, kind, self._state.position)
        return {stored.position: stored for stored in found}
