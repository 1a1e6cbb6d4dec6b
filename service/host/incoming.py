"""The rows of a request, on their way to becoming a batch."""

from collections.abc import Callable

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.settings import Settings

# Converts a request's rows. It is called once, and again if the schema grew while the request waited.
Rows = Callable[[Settings, Schema], Batch]

# A body up to this size is converted on the event loop, a larger one in a thread.
INLINE_BYTES = 16 << 10


def unless_grown(batch: Batch, converted_for: Schema, rows: Rows) -> Rows:
    """Spares a second conversion for the same schema."""
    return lambda settings, schema: batch if schema is converted_for else rows(settings, schema)
