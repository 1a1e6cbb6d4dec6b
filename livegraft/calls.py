"""What each method of the clients does, as plans that either client can run."""

import json
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import chain, islice, pairwise
from typing import Any, Literal, ParamSpec, TypeVar
from urllib.parse import quote

from livegraft.errors import LivegraftError, ServerError
from livegraft.exchange import Call, Connection, Plan
from livegraft.replies import Event, Json, Learned, Prediction
from livegraft.rows import CHUNK_ROWS, File, Rows, as_dicts, chunks

P = ParamSpec("P")
S = TypeVar("S", bound="Server")
Moment = str | float | date | None
Levels = Iterable[float] | None

# As many as a server explains in one reply.
_EXPLAINED_ROWS = 1_000
_ROW_NUMBER = re.compile(r"^row (\d+)")


@dataclass(frozen=True)
class Server:
    connection: Connection[Any]


@dataclass(frozen=True)
class Named(Server):
    """A model on a server."""

    name: str

    def path(self, route: str = "") -> str:
        # A path segment of dots alone would be resolved before it is sent.
        return f"/v1/models/{quote(self.name, safe='').replace('.', '%2E')}{route}"

    def get(self, route: str = "", **query: Any) -> Plan[Json]:
        return self.connection.ask(Call("GET", self.path(route), query=query))


def models(server: Server) -> Plan[list[Json]]:
    """Every model, with its settings and metrics."""
    return list((yield from server.connection.ask(Call("GET", "/v1/models")))["models"])


def create(model: Named, settings: Mapping[str, Any]) -> Plan[Json]:
    return model.connection.ask(Call("PUT", model.path(), settings))


def status(model: Named) -> Plan[Json]:
    """Its settings, version, counts and metrics."""
    return model.get()


def configure(model: Named, /, *, frozen: bool | None = None, **settings: Any) -> Plan[Json]:
    """Freezes or thaws the network, or changes settings. Gives the model, once it has relearned if it has to."""
    return model.connection.ask(Call("PATCH", model.path(), _given(frozen=frozen) | settings))


def delete(model: Named) -> Plan[None]:
    """Removes the model and everything it has learned."""
    yield from model.connection.send(Call("DELETE", model.path(), repeatable=False))


def learn(
    model: Named,
    rows: Rows | File,
    *,
    on_error: Literal["skip"] | None = None,
    on_conflict: Literal["replace"] | None = None,
    scores: bool = False,
    chunk_rows: int = CHUNK_ROWS,
    progress: Callable[[int], object] | None = None,
) -> Plan[Learned]:
    """Teaches it rows, oldest first. Each chunk is applied whole or not at all, and never twice."""
    total = Learned(learned=0, duplicates=0, rejected=[], version=0, batches=[], batch=None)
    query, sent = {"on_error": on_error, "on_conflict": on_conflict, "scores": _flag(scores)}, 0
    if scores:
        total["scores"] = []
    for body, size in (yield from _bodies_in_order(model, rows, chunk_rows, learns=True)):
        # The server remembers the key, and answers a repeat without applying it.
        headers = {"Content-Type": body.content_type, "Idempotency-Key": secrets.token_hex(16)}
        call = Call("POST", model.path("/learn"), body.content, query, headers)
        reply = yield from _ask_of_chunk(model, call, sent)
        total["learned"] += reply["learned"]
        total["duplicates"] += reply["duplicates"]
        total["version"], total["batch"] = reply["version"], reply["batch"]
        total["batches"].append(reply["batch"])
        if "replaced" in reply:
            total["replaced"] = total.get("replaced", 0) + reply["replaced"]
        if (so_far := total.get("scores")) is not None:
            total["scores"] = None if reply["scores"] is None else so_far + reply["scores"]
        if "inferred" in reply:
            total["inferred"] = reply["inferred"]
        for each in reply.get("rejected", ()):
            total["rejected"].append({"row": each["row"] + sent, "error": _renumbered(each["error"], sent)})
        sent += size
        if progress:
            progress(sent)
    return total


def predict(
    model: Named, rows: Rows | File, coverage: float | None, quantiles: Levels, explain: bool
) -> Plan[Prediction | list[Prediction]]:
    predictions: list[Prediction] = []
    query, chunk_rows = _asked(coverage, quantiles, explain), _EXPLAINED_ROWS if explain else CHUNK_ROWS
    for body, _ in (yield from _bodies_in_order(model, rows, chunk_rows, learns=False)):
        headers = {"Content-Type": body.content_type}
        call = Call("POST", model.path("/predict"), body.content, query, headers)
        predictions += _predictions((yield from _ask_of_chunk(model, call, len(predictions))))
    return predictions[0] if isinstance(rows, Mapping) else predictions


def forecast(
    model: Named,
    steps: int | None = None,
    *,
    streams: Sequence[str | int] | str | None = None,
    rows: Rows | File | None = None,
    fill: Literal["last"] | None = None,
    coverage: float | None = None,
    quantiles: Levels = None,
    explain: bool = False,
) -> Plan[list[Prediction]]:
    """The next `steps` of each stream, or one step for each of `rows`, which hold the future inputs."""
    path, query = model.path("/forecast"), {**_asked(coverage, quantiles, explain), "fill": fill}
    if isinstance(rows, File):
        if steps is not None or streams is not None:
            raise ValueError("a file of future rows sets the steps and streams: give one or the other")
        call = Call("POST", path, rows.content, query, {"Content-Type": rows.content_type})
    else:
        streams = [streams] if isinstance(streams, str) else streams and list(streams)
        body = _given(steps=steps, streams=streams, rows=None if rows is None else as_dicts(rows))
        call = Call("POST", path, body, query)
    return _predictions((yield from model.connection.ask(call)))


def _asked(coverage: float | None, quantiles: Levels, explain: bool) -> Json:
    levels = [] if quantiles is None else [repr(float(level)) for level in quantiles]
    return {"coverage": coverage, "quantiles": ",".join(levels) or None, "explain": _flag(explain)}


def _flag(is_set: bool) -> str | None:
    return "true" if is_set else None


def network(model: Named) -> Plan[Json]:
    """The live network: each subnet with its spec, what it asks and its share of the gain."""
    return model.get("/network")


def report(
    model: Named, *, stream: str | int | None = None, search: str | None = None, limit: int | None = None
) -> Plan[Json]:
    """How the live network does on rows that it had not learned from: in all streams, or in one."""
    return model.get("/report", stream=stream, search=search, limit=limit)


def population(model: Named) -> Plan[Json]:
    """The evolver's genomes, fittest first."""
    return model.get("/population")


def versions(model: Named) -> Plan[list[Json]]:
    """The history of its network, oldest first."""
    return list((yield from model.get("/versions"))["versions"])


def streams(model: Named, *, after: str | None = None, limit: int | None = None) -> Plan[list[Json]]:
    """One page of its streams, by name."""
    return list((yield from model.get("/streams", after=after, limit=limit))["streams"])


def past_events(model: Named, *, after: int = 0, limit: int | None = None) -> Plan[list[Event]]:
    """One page of its events, oldest first."""
    return list((yield from model.get("/events", after=after, limit=limit))["events"])


def swap(
    model: Named, *, add: Sequence[str] = (), remove: Sequence[str] = (), if_version: int | None = None
) -> Plan[Json]:
    """Adds subnets by spec and removes others by id, in one step. Gives the new network."""
    body = _given(add=add, remove=remove, if_version=if_version)
    return model.connection.ask(Call("POST", model.path("/swap"), body, repeatable=False))


def rollback(model: Named, version: int) -> Plan[Json]:
    """Brings back the subnets of an earlier version. Gives the new network."""
    return model.connection.ask(Call("POST", model.path("/rollback"), {"version": version}, repeatable=False))


def batches(model: Named, *, after: int | None = None, limit: int | None = None) -> Plan[list[Json]]:
    """One page of the requests whose rows it has kept, oldest first."""
    return list((yield from model.get("/batches", after=after, limit=limit))["batches"])


def forget(
    model: Named,
    *,
    batches: Iterable[int] | None = None,
    ids: Iterable[str | int] | None = None,
    streams: Iterable[str | int] | None = None,
    start: Moment = None,
    end: Moment = None,
) -> Plan[Json]:
    """Removes rows for good, chosen in one of these ways. It returns once a version without them is live."""
    chosen = _given(batches=batches, ids=ids, streams=streams)
    lists = {key: [each] if isinstance(each, str | int) else list(each) for key, each in chosen.items()}
    return model.connection.ask(Call("POST", model.path("/forget"), lists | _span(start, end), repeatable=False))


def await_corrections(model: Named) -> Plan[int]:
    """Gives the version, once every row that was replaced has been taken in."""
    call = Call("POST", model.path("/learn"), {"rows": []}, {"wait": "true"})
    return int((yield from model.connection.ask(call))["version"])


def rows(
    model: Named,
    *,
    stream: str | int | None = None,
    start: Moment = None,
    end: Moment = None,
    form: Literal["parquet", "csv"] = "parquet",
) -> Plan[bytes]:
    """The rows that it has kept, as the content of a file."""
    headers = {"Accept": "application/vnd.apache.parquet" if form == "parquet" else "text/csv"}
    call = Call("GET", model.path("/rows"), None, {"stream": stream} | _span(start, end), headers)
    return (yield from model.connection.send(call)).content


def _span(start: Moment, end: Moment) -> Json:
    span = _given(**{"from": start, "to": end})
    return {key: moment.isoformat() if isinstance(moment, date) else moment for key, moment in span.items()}


def export(model: Named, *, history: bool = False) -> Plan[bytes]:
    """The whole model, as the content of one file. With `history`, also every row that it has kept."""
    call = Call("GET", model.path("/export"), query={"history": _flag(history)})
    return (yield from model.connection.send(call)).content


def import_(model: Named, exported: bytes) -> Plan[Json]:
    """Makes the model from what `export` gave."""
    headers = {"Content-Type": "application/octet-stream"}
    return model.connection.ask(Call("PUT", model.path("/import"), exported, {}, headers, repeatable=False))


def _given(**fields: object) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _bodies(rows: Rows | File, chunk_rows: int) -> Iterator[tuple[File, int]]:
    """Each with the number of rows in it, which for a file only the server knows."""
    if isinstance(rows, File):
        yield rows, 0
    else:
        for chunk in chunks(rows, chunk_rows):
            yield File(b'{"rows":%b}' % chunk.array, "application/json"), chunk.size


def _bodies_in_order(
    model: Named, rows: Rows | File, chunk_rows: int, *, learns: bool
) -> Plan[Iterator[tuple[File, int]]]:
    """Order matters to rows that move a stream forward: those learned, and those predicted with `_id`."""
    bodies = _bodies(rows, chunk_rows)
    opening = list(islice(bodies, 2))
    if len(opening) > 1:
        first = json.loads(opening[0][0].content)["rows"]
        if learns or first[0].get("_id") is not None:
            _refuse_newest_first(first, (yield from status(model)))
    return chain(opening, bodies)


def _refuse_newest_first(rows: list[Json], settings: Json) -> None:
    """The server turns one such chunk round, but the chunks themselves would still come backwards."""
    stream, time = settings["stream"], settings["time"]
    one_stream = (row for row in rows if row.get(stream) == rows[0].get(stream))
    times = [[row.get(part) for part in time] for row in one_stream]
    # Times that cannot be compared, such as missing ones, are for the server to judge.
    with suppress(TypeError):
        if settings["ordered"] is not False and times[0] > times[-1] and all(a >= b for a, b in pairwise(times)):
            raise ValueError(f"the rows are newest first, and too many to send at once: sort them by {time[0]!r}")


def _ask_of_chunk(model: Named, call: Call, rows_before: int) -> Plan[Json]:
    try:
        return (yield from model.connection.ask(call))
    except LivegraftError as error:
        error.applied = rows_before
        if rows_before and isinstance(error, ServerError):
            error.message = f"{_renumbered(error.message, rows_before)} (the first {rows_before} rows went through)"
        raise


def _renumbered(message: str, rows_before: int) -> str:
    """The server counts rows within a chunk; the caller knows nothing of chunks."""
    return _ROW_NUMBER.sub(lambda match: f"row {int(match[1]) + rows_before}", message)


def _predictions(reply: Json) -> list[Prediction]:
    predictions: list[Prediction] = reply["predictions"]
    for prediction in predictions:
        prediction["version"] = reply["version"]
    return predictions
