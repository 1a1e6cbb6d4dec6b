"""A model's kept rows: the batches that brought them, the rows themselves, and forgetting some."""

import asyncio
import io
from collections.abc import Iterator
from typing import Annotated

import polars as pl
from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from livegraft.intake.cells import text_of
from livegraft.learner.history.forgetting import Selection, moment_of
from livegraft.service.csv_text import csv_line, inert
from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.openapi import FILE, takes
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies, requests

router = APIRouter(prefix="/v1/models/{name}", tags=["History"])

_PARQUET, _CSV = "application/vnd.apache.parquet", "text/csv"
_EXAMPLE = "datetime,temp,cnt\n2013-01-01T00:00:00,0.24,16.0\n"
Stamp = Annotated[str | None, Query(alias="from", max_length=256, description="Only rows at this time or later.")]
LastStamp = Annotated[str | None, Query(max_length=256, description="Only rows at this time or earlier.")]


@router.get("/batches", response_model=replies.Batches)
async def list_batches(
    hosted: Hosted,
    after: Annotated[int, Query(ge=-1, lt=2**63, description="The last `batch` of the page before.")] = -1,
    limit: Annotated[requests.PageSize, Query()] = 1000,
) -> JsonReply:
    """The requests whose rows or labels are kept, oldest first."""
    kept = await hosted.kept_rows()
    return JsonReply({"batches": await asyncio.to_thread(kept.requests, after, limit)})


@router.post("/forget", response_model=replies.Forgotten, openapi_extra=takes(requests.Forget))
async def forget(call: Called, hosted: Hosted) -> JsonReply:
    """Removes rows from the store, and answers once a version that never saw them is live."""
    wanted = await call.parse(requests.Forget)
    return JsonReply(await hosted.forget(wanted.selection))


@router.get(
    "/rows",
    response_class=Response,
    responses={200: {"content": {_CSV: {"schema": {"type": "string"}, "example": _EXAMPLE}, _PARQUET: FILE}}},
)
async def kept_rows(
    call: Called,
    hosted: Hosted,
    stream: Annotated[str | None, Query(description="Only this stream's rows.")] = None,
    start: Stamp = None,
    to: LastStamp = None,
) -> Response:
    """The history as CSV, or as Parquet if `Accept` names that. It needs the write token."""
    call.require_write_token("the history")
    kept = await hosted.kept_rows()
    times = (moment_of(stamp, kept.settings, kept.schema) for stamp in (start, to))
    tables = kept.tables(Selection(None, None, None if stream is None else (text_of(stream),), *times))
    # The first table has only the columns. Whatever is to be refused is refused before it.
    blank = await asyncio.to_thread(next, tables)
    if b"parquet" in call.headers.get(b"accept", b""):
        return Response(await asyncio.to_thread(_parquet, blank, tables), media_type=_PARQUET)
    return StreamingResponse(_csv(blank, tables), media_type=_CSV)


def _parquet(blank: pl.DataFrame, tables: Iterator[pl.DataFrame]) -> memoryview:
    """Each table is compressed by itself first, so that the rows are never all in memory as they are."""
    files = [io.BytesIO()]
    blank.write_parquet(files[0])
    for table in tables:
        files.append(io.BytesIO())
        table.write_parquet(files[-1], compression_level=1)
    whole = io.BytesIO()
    pl.concat([pl.scan_parquet(file.getvalue()) for file in files]).sink_parquet(whole)
    return whole.getbuffer()


def _csv(blank: pl.DataFrame, tables: Iterator[pl.DataFrame]) -> Iterator[str]:
    yield csv_line(blank.columns)
    for table in tables:
        yield pl.DataFrame(list(map(_inert, table))).write_csv(include_header=False, datetime_format="%FT%T%.f")


def _inert(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column
    texts = column.drop_nulls().unique()
    return column.replace(texts, pl.Series(list(map(inert, texts)), dtype=pl.String))
