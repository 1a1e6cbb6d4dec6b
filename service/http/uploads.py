"""The rows in a request's body, whatever its form."""

from functools import lru_cache

from service.host.incoming import INLINE_BYTES
from service.http.call import Call
from service.intake.batch import Batch, Schema
from service.intake.convert import Purpose, convert, convert_body
from service.intake.files import Form, form_of_content_type, read_table
from service.intake.summary import summarise
from service.settings import Settings

# What curl, fetch and others call a body when they are not told.
_UNSTATED = (b"", b"text/plain", b"application/x-www-form-urlencoded")
_COMPRESSED = ("parquet", "xlsx")


class Upload:
    """The host calls `convert` once the schema is settled, in a thread if `size` is large."""

    __slots__ = ("_body", "_purpose", "_skip", "form", "inferred", "size")

    def __init__(self, call: Call, purpose: Purpose, *, skip: bool = False) -> None:
        self._body, self._purpose, self._skip = call.body, purpose, skip
        self.form = _form(call.headers.get(b"content-type", b"")[:100])
        self.size = len(call.body) + (INLINE_BYTES if self.form in _COMPRESSED else 0)
        # How a file was read, for the reply to a learn.
        self.inferred: list[str] | None = None

    def convert(self, settings: Settings, schema: Schema) -> Batch:
        if self.form == "json":
            return convert_body(self._body, settings, schema, self._purpose, skip=self._skip)
        table = read_table(self._body, self.form)
        batch = convert(table, settings, schema, self._purpose, skip=self._skip)
        if self._purpose == "learn":
            self.inferred = summarise(table, batch, settings)
        return batch


@lru_cache(maxsize=64)
def _form(content_type: bytes) -> Form:
    if content_type.partition(b";")[0] in _UNSTATED:
        return "json"
    return form_of_content_type(content_type.decode("latin-1"))
