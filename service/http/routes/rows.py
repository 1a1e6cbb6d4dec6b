"""Learn, predict and forecast. The fast path calls the first two as plain functions."""

import asyncio
import io
import zlib
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from livegraft.intake.cells import text_of
from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_COMMAND_BYTES, MAX_KEY_LENGTH
from livegraft.learner.answering.answers import for_encoding
from livegraft.learner.replies import forecast_json, predictions_json
from livegraft.service.host.incoming import Rows
from livegraft.service.http.call import Call, Called, Hosted, Name
from livegraft.service.http.envelopes import read_forecast
from livegraft.service.http.openapi import gives_text, takes
from livegraft.service.http.replies import JsonReply, encode
from livegraft.service.http.shapes import replies, requests
from livegraft.service.http.uploads import Upload, read_envelope
from livegraft.service.predictions_csv import write_predictions

router = APIRouter(prefix="/v1/models/{name}", tags=["Rows"])

# Encoding holds the interpreter, so a long reply is made in a thread, this many rows at a time.
_ENCODED_AT_ONCE = 2_000
_KEY_PARAMETER = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A repeat with the same key and body gets the first reply, and applies nothing.",
    "schema": {"type": "string", "maxLength": MAX_KEY_LENGTH},
}


@router.post(
    "/learn",
    response_model=replies.Learned,
    openapi_extra=takes(requests.Rows, or_file=True) | {"parameters": [_KEY_PARAMETER]},
)
async def learn(call: Called, name: Name, query: Annotated[requests.LearnQuery, Query()]) -> JsonReply:
    """Scores the model on each row, then learns from it. The rows are on disk before the reply."""
    hosted = call.host.get(name)
    skip = query.on_error == "skip"
    upload = Upload(call, "learn", skip=skip)
    key = await _idempotency_key(call) if call.headers.get(b"idempotency-key") else None
    replaces = query.on_conflict == "replace"
    reply = await hosted.learn(upload.convert, upload.size, skip=skip, key=key, replaces=replaces, scores=query.scores)
    if query.wait:
        reply["version"] = await hosted.take_corrections()
    if upload.inferred is not None:
        reply["inferred"] = upload.inferred
    return JsonReply(reply)


@router.post("/predict", response_model=replies.Predictions, openapi_extra=takes(requests.Rows, or_file=True))
async def predict(call: Called, name: Name, query: Annotated[requests.PredictQuery, Query()]) -> JsonReply:
    """A row without `_id` changes nothing. One with a new `_id` advances its stream and awaits its label."""
    hosted = call.host.get(name)
    rows, size = Upload(call, "predict").readied(hosted.settings, hosted.schema)
    if query.explain:
        version, answers, reasons = await hosted.explain(rows, size, query.asked, may_write=call.may_write)
        return await _long_reply(version, len(answers.table), partial(predictions_json, answers, reasons))
    version, answers = await hosted.predict(rows, size, query.asked, may_write=call.may_write)
    if len(answers.table) <= _ENCODED_AT_ONCE:
        return JsonReply({"version": version, "predictions": for_encoding(answers)})
    return await _long_reply(version, len(answers.table), lambda part: for_encoding(answers.part(part)))


@router.post(
    "/forecast",
    response_model=replies.Forecasts,
    responses=gives_text("text/csv", "time,horizon,prediction,lower,upper\n2013-01-01T01:00:00,1,12.3,9.1,15.0\n"),
    openapi_extra=takes(requests.Forecast, or_file=True),
)
async def forecast(call: Called, hosted: Hosted, query: Annotated[requests.ForecastQuery, Query()]) -> Response:
    """The steps after each stream's last row, all from one version, as CSV if `Accept` is that. It changes nothing."""
    upload = Upload(call, "forecast")
    rows: Rows | None = upload.convert
    wanted = requests.Forecast()
    # A larger body can only be rows, which are read a piece at a time.
    if upload.form == "json" and upload.size <= MAX_COMMAND_BYTES:
        wanted, rows = await read_envelope(call, hosted, read_forecast)
    streams = None if wanted.streams is None else [text_of(stream) for stream in wanted.streams]
    fill = "last" in (wanted.fill, query.fill)
    version, found, reasons = await hosted.forecast(wanted.steps, streams, rows, fill, query.asked, query.explain)
    steps = partial(forecast_json, found, reasons, hosted.settings, hosted.schema)
    if call.headers.get(b"accept") == b"text/csv":
        text = io.StringIO()
        await asyncio.to_thread(lambda: write_predictions(text, steps(slice(None))))
        return Response(text.getvalue(), media_type="text/csv")
    return await _long_reply(version, len(found.answers.table), steps)


async def _idempotency_key(call: Call) -> str:
    key = call.headers[b"idempotency-key"].decode("latin-1")
    if len(key) > MAX_KEY_LENGTH:
        raise Refused(f"an Idempotency-Key may have {MAX_KEY_LENGTH} characters")
    # A key that comes again with other rows must not make them vanish.
    return f"{key}:{await call.read(zlib.crc32)}"


async def _long_reply(version: int, rows: int, predictions: Callable[[slice], list[Any]]) -> JsonReply:
    def body() -> bytes:
        parts = (slice(start, start + _ENCODED_AT_ONCE) for start in range(0, rows, _ENCODED_AT_ONCE))
        listed = b",".join(encode(predictions(part))[1:-1] for part in parts)
        return b"".join((b'{"version":%d,"predictions":[' % version, listed, b"]}"))

    return JsonReply(body() if rows <= _ENCODED_AT_ONCE else await asyncio.to_thread(body))
