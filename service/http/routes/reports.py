"""What a model achieves, and what a file would give a new one."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query

from livegraft.intake.json_rows import decode_json
from livegraft.intake.settings import Settings
from livegraft.learner.report.figures import LISTED_STREAMS
from livegraft.service.http.call import Called, Hosted
from livegraft.service.http.openapi import takes
from livegraft.service.http.replies import JsonReply
from livegraft.service.http.shapes import replies, report, requests
from livegraft.service.http.uploads import Upload
from livegraft.service.http.validation import checked

router = APIRouter(prefix="/v1", tags=["Reports"])


@router.get("/models/{name}/report", response_model=report.Report)
async def get_report(
    hosted: Hosted,
    stream: Annotated[str | None, Query(description="The figures of this stream alone.")] = None,
    search: Annotated[str, Query(max_length=256, description="List only streams whose names contain this.")] = "",
    limit: Annotated[requests.PageSize, Query()] = LISTED_STREAMS,
) -> JsonReply:
    """How the live network does on rows that it had not learned from, with a baseline beside every figure."""
    found = await hosted.report()
    return await asyncio.to_thread(lambda: JsonReply(found.as_json(stream, search, limit)))


@router.post("/preview", response_model=replies.Preview, openapi_extra=takes(requests.Rows, or_file=True))
async def preview_file(
    call: Called,
    settings: Annotated[str | None, Query(description="As JSON. By default, some are suggested.")] = None,
) -> JsonReply:
    """How a new model with these settings would read the rows. Nothing is kept."""
    chosen = None if settings is None else checked(Settings, decode_json(settings.encode()))
    return JsonReply(await asyncio.to_thread(Upload(call, "learn").preview, chosen))
