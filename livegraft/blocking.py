"""The client for ordinary code."""

import functools
import time
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, Concatenate, Self, overload

import httpx

from livegraft import calls
from livegraft.calls import P, S
from livegraft.exchange import DEFAULT_URL, RETRIES, TIMEOUT, Plan, T, connect
from livegraft.feed import Feed
from livegraft.replies import Event, Prediction
from livegraft.rows import File, ManyRows, Row, Rows


def _run(server: calls.Server, plan: Plan[T]) -> T:
    try:
        step = next(plan)
        while True:
            if not isinstance(step, httpx.Request):
                time.sleep(step)
                step = next(plan)
                continue
            try:
                outcome = server.connection.http.send(step)
            except httpx.TransportError as error:
                step = plan.throw(error)
            else:
                step = plan.send(outcome)
    except StopIteration as finished:
        result: T = finished.value
        return result


def _method(planner: Callable[Concatenate[S, P], Plan[T]]) -> Callable[Concatenate[S, P], T]:
    @functools.wraps(planner)
    def method(server: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(server, planner(server, *args, **kwargs))

    return method


def _follow(server: calls.Server, model: str | None, after: int) -> Generator[Event, None, None]:
    feed = Feed(server.connection, model, after)
    while True:
        try:
            with closing(server.connection.http.send(feed.request(), stream=True)) as response:
                if response.is_success:
                    feed.opened()
                    for received in response.iter_bytes():
                        yield from feed.read(received)
                else:
                    response.read()
                    feed.refused(response)
        except httpx.TransportError as error:
            feed.lost(error)
        time.sleep(feed.pause())


class Model(calls.Named):
    """One model on the server. Get it from `Client.create` or `Client.model`."""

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
    def predict(
        self, rows: Row, *, coverage: float | None = None, quantiles: calls.Levels = None, explain: bool = False
    ) -> Prediction: ...
    @overload
    def predict(
        self,
        rows: ManyRows | File,
        *,
        coverage: float | None = None,
        quantiles: calls.Levels = None,
        explain: bool = False,
    ) -> list[Prediction]: ...
    def predict(
        self, rows: Rows | File, *, coverage: float | None = None, quantiles: calls.Levels = None, explain: bool = False
    ) -> Prediction | list[Prediction]:
        """One prediction for a dict, and a list for anything else."""
        return _run(self, calls.predict(self, rows, coverage, quantiles, explain))

    def events(self, after: int = 0) -> Generator[Event, None, None]:
        """Its events after this id, then new ones as they come. Reconnects and resumes."""
        return _follow(self, self.name, after)


class Client(calls.Server):
    """A livegraft server. Threads may share one client."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        timeout: float = TIMEOUT,
        retries: int = RETRIES,
    ) -> None:
        super().__init__(connect(httpx.Client, url, token, timeout, retries))

    models = _method(calls.models)

    def model(self, name: str) -> Model:
        """A model that exists. The server is not asked yet."""
        return Model(self.connection, name)

    def create(self, name: str, **settings: Any) -> Model:
        """Makes the model, unless it exists with the same settings."""
        _run(self, calls.create(self.model(name), settings))
        return self.model(name)

    def events(self, after: int = 0) -> Generator[Event, None, None]:
        """As `Model.events`, for all models."""
        return _follow(self, None, after)

    def close(self) -> None:
        self.connection.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
