"""The parts of a model's history in the store. Each is written once, under the digest of its bytes."""

import sqlite3
from collections.abc import Collection, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from livegraft.intake.errors import Conflict, Unavailable
from livegraft.learner.history.parts import Part
from livegraft.service.host import database
from livegraft.service.host.store import Store


@dataclass(frozen=True)
class StoredParts:
    """A shelf for any thread or process of this machine."""

    path: Path
    model: int

    def __call__(self, key: str) -> bytes:
        try:
            with closing(database.connect(self.path)) as connection:
                query = "SELECT data FROM parts WHERE model = ? AND key = ?"
                found = connection.execute(query, (self.model, key)).fetchone()
        except sqlite3.Error as error:
            raise Unavailable(f"the store cannot be read: {error}") from error
        if found is None:
            raise Conflict("the history has changed while it was read; try again")
        return bytes(found[0])


async def shelve(store: Store, model: int, parts: Iterable[Part]) -> None:
    """Moves them out of memory. A commit for each, so that other models' writes do not queue behind them all."""
    for part in parts:
        await store.commit([("INSERT OR IGNORE INTO parts VALUES (?, ?, ?)", (model, part.key, part.data))])
        part.data = None


async def clear_shelf(store: Store, model: int, spared: Collection[str] = ()) -> None:
    for (key,) in await store.query("SELECT key FROM parts WHERE model = ?", model):
        if key not in spared:
            await store.delete([("DELETE FROM parts WHERE model = ? AND key = ?", (model, key))])
