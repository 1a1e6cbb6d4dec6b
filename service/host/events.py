"""The events of all models, in one order."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec

from livegraft.intake.errors import Unavailable
from livegraft.intake.limits import MAX_KEPT_EVENTS
from livegraft.service.host.store import Statement, Store

_PAGE_BYTES = 16 << 20
_FOLLOW_PAGE_BYTES = 1 << 18
_LARGEST_ID = (1 << 63) - 1
# Old events go once a model has made this many new ones, as finding them takes a scan of its index.
_TRIM_EVERY = 100
_INSERT = "INSERT INTO events VALUES (?, ?, ?, ?)"
_TRIM = (
    "DELETE FROM events WHERE model = ?1 AND id <="
    " (SELECT id FROM events WHERE model = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)"
)
_encode = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode


@dataclass(frozen=True)
class Event:
    id: int
    type: str
    model: str
    # The whole event as a JSON object.
    data: bytes


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Events:
    """Watchers read from the store at their own pace, so one that stops reading holds nothing up, and no
    watcher sees an event that a crash could take back."""

    def __init__(self, store: Store) -> None:
        self.last_id = 0
        self._store = store
        self._issued = 0
        self._until_trim: dict[str, int] = {}
        self._news = asyncio.Event()
        self._closed = False

    async def start(self) -> None:
        self.last_id = self._issued = await self._store.last_key("events")

    def issue(self, model: str, events: Iterable[dict[str, Any]]) -> list[Statement]:
        """Numbers the events. Commit the statements and call `announce` before awaiting anything."""
        statements: list[Statement] = []
        for event in events:
            self._issued += 1
            data = _encode({"id": self._issued, "type": event["type"], "model": model, "time": now()} | event)
            statements.append((_INSERT, (self._issued, model, event["type"], data)))
            self._until_trim[model] = self._until_trim.get(model, 0) - 1
        if self._until_trim.get(model, 0) < 0:
            self._until_trim[model] = _TRIM_EVERY
            statements.append((_TRIM, (model, MAX_KEPT_EVENTS)))
        return statements

    def announce(self) -> None:
        """Wakes the watchers once the events issued so far are on disk."""
        issued = self._issued

        def wake(on_disk: bool) -> None:
            if on_disk:
                self.last_id = issued
                self._news.set()
                self._news.clear()

        self._store.afterwards(wake)

    async def report(self, model: str, event: dict[str, Any]) -> None:
        """An event that goes with no change of a model. It is dropped if the store cannot be written."""
        with suppress(Unavailable):
            committed = self._store.commit(self.issue(model, [event]))
            self.announce()
            await committed

    def forget(self, model: str) -> Statement:
        self._until_trim.pop(model, None)
        return "DELETE FROM events WHERE model = ?", (model,)

    async def read(self, model: str | None, after: int = 0, limit: int = 1000) -> list[Event]:
        """Oldest first. It gives fewer than `limit` when they are very large."""
        return await self._store.read(lambda connection: _page(connection, model, after, limit, _PAGE_BYTES))

    def follow(self, model: str | None, after: int | None) -> AsyncIterator[Event]:
        """The events after an id, or from now on, and then each new one, until `close`."""
        # An id from the future belongs to another store; waiting for it would show nothing.
        return self._follow(model, self.last_id if after is None else min(after, self.last_id))

    def close(self) -> None:
        self._closed = True
        self._news.set()

    async def _follow(self, model: str | None, after: int) -> AsyncIterator[Event]:
        while not self._closed:
            if after >= self.last_id:
                await self._news.wait()
                continue
            reached = self.last_id
            page = await self._next_page(model, after)
            for event in page:
                yield event
            after = page[-1].id if page else reached

    async def _next_page(self, model: str | None, after: int) -> list[Event]:
        return await self._store.read(lambda connection: _page(connection, model, after, 256, _FOLLOW_PAGE_BYTES))


def _page(connection: sqlite3.Connection, model: str | None, after: int, limit: int, room: int) -> list[Event]:
    of_model = "" if model is None else "AND model = :model"
    query = f"SELECT id, type, model, data FROM events WHERE id > :after {of_model} ORDER BY id LIMIT :limit"
    values = {"model": model, "after": max(0, min(after, _LARGEST_ID)), "limit": min(limit, _LARGEST_ID)}
    page = []
    with closing(connection.execute(query, values)) as rows:
        for row in rows:
            page.append(Event(*row))
            room -= len(page[-1].data)
            if room <= 0:
                break
    return page
