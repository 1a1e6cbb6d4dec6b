"""The rows in a request's body, whatever its form."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.convert import Purpose, convert_at_once
from livegraft.intake.files import Form, form_of_content_type
from livegraft.intake.preview import preview
from livegraft.intake.settings import Settings
from livegraft.intake.upload import read_upload
from livegraft.service.host.hosted import HostedModel
from livegraft.service.host.incoming import INLINE_BYTES, Rows, unless_grown
from livegraft.service.host.readers import with_own_schema
from livegraft.service.http.bodies import SHORT_BYTES
from livegraft.service.http.call import Call

Fields = TypeVar("Fields")

# What curl, fetch and others call a body when they are not told.
_UNSTATED = (b"", b"text/plain", b"application/x-www-form-urlencoded")
_COMPRESSED = ("parquet", "xlsx")


class Upload:
    """The host calls `convert` once the schema is settled, in a thread if `size` is large."""

    __slots__ = ("_call", "_purpose", "_skip", "form", "inferred", "size")

    def __init__(self, call: Call, purpose: Purpose, *, skip: bool = False) -> None:
        self._call, self._purpose, self._skip = call, purpose, skip
        self.form = _form(call.headers.get(b"content-type", b"")[:100])
        # A compressed file counts as large, as any of them may unpack to be.
        self.size = len(call.body) + (SHORT_BYTES if self.form in _COMPRESSED else 0)
        # How a file was read, for the reply to a learn.
        self.inferred: list[str] | None = None

    def convert(self, settings: Settings, schema: Schema) -> Batch:
        read = read_upload if self.size < SHORT_BYTES else self._call.host.readers.read
        batch, self.inferred = read(self._call.body, self.form, settings, schema, self._purpose, self._skip)
        return batch

    def preview(self, settings: Settings | None) -> dict[str, Any]:
        if self.size < SHORT_BYTES:
            return preview(self._call.body, self.form, settings)
        return self._call.host.readers.run(preview, self._call.body, self.form, settings)

    def readied(self, settings: Settings, schema: Schema) -> tuple[Rows, int]:
        """The rows, and the size that is left to convert: none if a thread would have cost more than the work."""
        if self.size > INLINE_BYTES and self.form == "json":
            batch = convert_at_once(self._call.body, settings, schema, self._purpose)
            if batch is not None:
                return unless_grown(batch, schema, self.convert), 0
        return self.convert, self.size


async def read_envelope(
    call: Call, hosted: HostedModel, reader: Callable[..., tuple[Fields, Batch | None]], *arguments: Any
) -> tuple[Fields, Rows | None]:
    """For a reader of `envelopes.py`: the body's other fields, and its rows if it has any."""

    def read(settings: Settings, schema: Schema) -> tuple[Fields, Batch | None]:
        if len(call.body) < SHORT_BYTES:
            return reader(call.body, settings, schema, *arguments)
        fields, batch = call.host.readers.run(reader, call.body, settings, schema, *arguments)
        return fields, None if batch is None else with_own_schema(batch, schema)

    def read_again(settings: Settings, schema: Schema) -> Batch:
        _, batch = read(settings, schema)
        assert batch is not None
        return batch

    settings, schema = hosted.settings, hosted.schema
    fields, batch = await call.read(lambda _: read(settings, schema))
    return fields, None if batch is None else unless_grown(batch, schema, read_again)


@lru_cache(maxsize=64)
def _form(content_type: bytes) -> Form:
    if content_type.partition(b";")[0] in _UNSTATED:
        return "json"
    return form_of_content_type(content_type.decode("latin-1"))
