"""Small writes that arrive together go through the model as one batch, and share a journal entry.

A call of the model costs several times what a row does, and the cut into batches changes no result.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, NamedTuple, TypeVar

from livegraft.intake.batch import Batch, joined
from livegraft.intake.errors import Refused
from livegraft.service.host.access import ModelLock

T = TypeVar("T")

# What each member came to, by its place and its rows.
Results = Callable[[int, slice], T]
# The rest of a write that has begun, up to its commit.
Applied = Coroutine[Any, Any, Results[T]]


class _Member(NamedTuple):
    batch: Batch
    result: asyncio.Future[Any]


class Pool:
    """Writes are applied in the order in which they join, within one turn of the event loop.

    One that turns out to be long holds the model. Those behind it wait for the `flush` that comes with its release.
    """

    def __init__(self, spawn: Callable[[Applied[Any]], asyncio.Task[Results[Any]]], access: ModelLock) -> None:
        self._spawn, self._access = spawn, access
        self._due: deque[tuple[tuple[Any, ...], list[_Member]]] = deque()
        self._members: list[_Member] = []
        self._rows = 0
        # The rows of each member of the batch that is being applied.
        self.sizes: list[int] = []
        # What the members share: the function that applies them, its arguments, and whether they have ids.
        self._kind: tuple[Any, ...] = ()

    def join(self, room: int, apply: Callable[..., Applied[T]], batch: Batch, *arguments: Any) -> asyncio.Future[T]:
        """For a moment when a write may run. It shares a batch of at most `room` rows; with no room, it goes now."""
        loop, count = asyncio.get_running_loop(), len(batch.labels)
        kind = apply, arguments, batch.ids is None
        if kind != self._kind or self._rows + count > room:
            self.flush()
        member = _Member(batch, loop.create_future())
        self._members.append(member)
        self._kind, self._rows = kind, self._rows + count
        if self._rows >= room:
            self.flush()
        elif len(self._members) == 1:
            loop.call_soon(self.flush)
        return member.result

    def flush(self) -> None:
        members, self._members, self._rows = self._members, [], 0
        if members:
            self._due.append((self._kind, members))
        while self._due and not self._access.is_taken:
            self._apply(*self._due.popleft())

    def _apply(self, kind: tuple[Any, ...], members: list[_Member]) -> None:
        apply, arguments, _ = kind
        self.sizes = [len(member.batch.labels) for member in members]
        try:
            applied = apply(joined([member.batch for member in members]), *arguments)
        except Exception as error:
            if isinstance(error, Refused) and len(members) > 1:
                # Nothing has changed, and the refusal is only for some of them.
                self._due.extendleft((kind, [member]) for member in reversed(members))
            else:
                _fail(members, error)
        else:
            self._spawn(applied).add_done_callback(partial(_hand_out, members))


def _hand_out(members: list[_Member], commit: asyncio.Task[Results[Any]]) -> None:
    if commit.cancelled():
        for member in members:
            member.result.cancel()
    elif error := commit.exception():
        _fail(members, error)
    else:
        result_of, stop = commit.result(), 0
        for place, (batch, result) in enumerate(members):
            start, stop = stop, stop + len(batch.labels)
            if not result.done():
                result.set_result(result_of(place, slice(start, stop)))


def _fail(members: list[_Member], error: BaseException) -> None:
    for member in members:
        if not member.result.done():
            member.result.set_exception(error)
