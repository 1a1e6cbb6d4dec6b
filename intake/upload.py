"""The body of a request becomes a batch, whatever its form. It may happen in a process of its own."""

import gc
import resource
from collections.abc import Callable
from typing import Any

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.convert import Purpose, convert, convert_body
from livegraft.intake.errors import Refused, TooLarge
from livegraft.intake.files import Form, read_table
from livegraft.intake.limits import MAX_READER_BYTES
from livegraft.intake.settings import Settings
from livegraft.intake.summary import summarise

# With the batch of a file that is to be learned comes how it was read.
Read = tuple[Batch, list[str] | None]


def read_upload(body: bytes, form: Form, settings: Settings, schema: Schema, purpose: Purpose, skip: bool) -> Read:
    if form == "json":
        return convert_body(body, settings, schema, purpose, skip=skip), None
    table = read_table(body, form)
    batch = convert(table, settings, schema, purpose, skip=skip)
    return batch, summarise(table, batch, settings) if purpose == "learn" else None


def prepare_process() -> None:
    # Rows are many small containers. At the usual threshold, the collector takes a third of the time.
    gc.set_threshold(100_000)
    # A small compressed file can unpack to any size. Past the limit this process ends, and leaves no core dump.
    for limit, most in ((resource.RLIMIT_DATA, MAX_READER_BYTES), (resource.RLIMIT_CORE, 0)):
        soft, hard = resource.getrlimit(limit)
        resource.setrlimit(limit, (most if soft == resource.RLIM_INFINITY else min(soft, most), hard))


def out_of_memory() -> TooLarge:
    return TooLarge(f"reading the rows takes more than {MAX_READER_BYTES >> 30} GiB of memory; send them in parts")


def read_or_refusal(body: Any, reader: Callable[..., Any], *arguments: Any) -> Any:
    """To a worker, an exception would be a failure of its own."""
    try:
        return reader(body, *arguments)
    except Refused as refusal:
        return refusal
    except MemoryError:
        return out_of_memory()
