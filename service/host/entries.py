"""What the journal holds: one entry for each change of a model. `recovery` replays them."""

from dataclasses import fields
from operator import attrgetter
from typing import Any

import msgspec

from livegraft.intake.batch import Batch, Schema


class _Entry(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Receipt(msgspec.Struct, array_like=True, gc=False):
    """What a learn came to."""

    learned: int
    duplicates: int
    version: int
    rejected: list[tuple[int, str]]


class Learn(_Entry):
    # The packed `rows_tree`. None when it is large, and attached as a record of its own.
    rows: bytes | None
    skip: bool
    key: str | None
    # Only with a key.
    receipt: Receipt | None


class Predict(_Entry):
    rows: bytes | None
    coverage: float


class Configure(_Entry):
    frozen: bool | None
    effort: float | None


class BeginSwap(_Entry):
    """The challenger is attached. Without a `CommitSwap` before the next of these, it came to nothing."""


class CommitSwap(_Entry):
    pass


Entry = Learn | Predict | Configure | BeginSwap | CommitSwap

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode

_FIELDS = [field.name for field in fields(Batch) if field.name not in ("schema", "rejected")]
_of_fields = attrgetter(*_FIELDS)


def rows_tree(batch: Batch, known: Schema) -> dict[str, Any]:
    """Leaves out a schema that the model has already, as it would dwarf a single row."""
    schema = None if batch.schema is known or batch.schema == known else batch.schema.to_tree()
    return {"schema": schema, **dict(zip(_FIELDS, _of_fields(batch), strict=True))}


def rows_from_tree(tree: dict[str, Any], known: Schema) -> Batch:
    schema = tree.pop("schema")
    return Batch(known if schema is None else Schema.from_tree(schema), **tree)
