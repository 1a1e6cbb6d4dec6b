"""The client for async code: the same plans, awaited."""

import functools
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any, Concatenate, Self, overload

import httpx

from livegraft import calls
from livegraft.calls import P, S
from livegraft.exchange import DEFAULT_URL, RETRIES, TIMEOUT, Plan, T, connect
from livegraft.feed import Feed
from livegraft.replies import Event, Prediction
from livegraft.rows import File, ManyRows, Row, Rows


async def _sleep(seconds: float) -> None:
    # Whoever gets here has loaded asyncio; users of the blocking client need not pay for it.
    import asyncio

    await asyncio.sleep(seconds)


async def _run(server: calls.Server, plan: Plan[T]) -> T:
    try:
        step = next(plan)
        while True:
            try:
                outcome = await (server.connection.http.send(step) if isinstance(step, httpx.Request) else _sleep(step))
            except httpx.TransportError as error:
                step = plan.throw(error)
            else:
                step = plan.send(outcome)
    except StopIteration as finished:
        result: T = finished.value
        return result


def _method(
    planner: Callable[Concatenate[S, P], Plan[T]],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    @functools.wraps(planner)
    async def method(server: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await _run(server, planner(server, *args, **kwargs))

    return method


async def _follow(server: calls.Server, model: str | None, after: int) -> AsyncGenerator[Event, None]:
    feed = Feed(server.connection, model, after)
    while True:
        try:
            async with aclosing(await server.connection.http.send(feed.request(), stream=True)) as response:
                if response.is_success:
                    feed.opened()
                    async for received in response.aiter_bytes():
                        for event in feed.read(received):
                            yield event
                else:
                    await response.aread()
                    feed.refused(response)
        except httpx.TransportError as error:
            feed.lost(error)
        await _sleep(feed.pause())


class AsyncModel(calls.Named):
    """As `Model`, with every method awaited."""

    status = _method(calls.status)
    configure = _method(calls.configure)
    delete = _method(calls.delete)
    learn = _method(calls.learn)
    forecast = _method(calls.forecast)
    network = _method(calls.network)
    population = _method(calls.population)
    versions = _method(calls.versions)
    streams = _method(calls.streams)
    past_events = _method(calls.past_events)
    swap = _method(calls.swap)
    rollback = _method(calls.rollback)
    report = _method(calls.report)
    batches = _method(calls.batches)
    forget = _method(calls.forget)
    await_corrections = _method(calls.await_corrections)
    rows = _method(calls.rows)
    export = _method(calls.export)
    import_ = _method(calls.import_)

    @overload
    async def predict(
        self, rows: Row, *, coverage: float | None = None, quantiles: calls.Levels = None, explain: bool = False
    ) -> Prediction: ...
    @overload
    async def predict(
        self,
        rows: ManyRows | File,
        *,
        coverage: float | None = None,
        quantiles: calls.Levels = None,
        explain: bool = False,
    ) -> list[Prediction]: ...
    async def predict(
        self, rows: Rows | File, *, coverage: float | None = None, quantiles: calls.Levels = None, explain: bool = False
    ) -> Prediction | list[Prediction]:
        return await _run(self, calls.predict(self, rows, coverage, quantiles, explain))

    def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        return _follow(self, self.name, after)


class AsyncClient(calls.Server):
    """As `Client`, for asyncio."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        super().__init__(connect(httpx.AsyncClient, url, token, timeout, retries))

    models = _method(calls.models)

    def model(self, name: str) -> AsyncModel:
        return AsyncModel(self.connection, name)

    async def create(self, name: str, **settings: Any) -> AsyncModel:
        await _run(self, calls.create(self.model(name), settings))
        return self.model(name)

    def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        return _follow(self, None, after)

    async def close(self) -> None:
        await self.connection.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
