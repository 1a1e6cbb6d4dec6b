"""What the journal holds: one entry for each change of a model. `recovery` replays them.

This is a stored format, which every later release must read: only append fields, and give them defaults.
"""

from operator import attrgetter
from typing import Any

import msgspec

from livegraft.intake.batch import Batch, Schema
from livegraft.learner.history.frames import Arrival


class _Entry(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


class Receipt(msgspec.Struct, array_like=True, gc=False):
    """What a learn came to."""

    learned: int
    duplicates: int
    version: int
    rejected: list[tuple[int, str]]
    # Release 0.1.0 numbered no batches.
    batch: int | None = None
    replaced: int = 0


class Requests(msgspec.Struct, array_like=True, gc=False):
    """Those whose rows an entry holds: the first one's batch number, when they came, and the rows of each."""

    first: int
    time: int
    sizes: list[int]

    def arrival(self) -> Arrival:
        return Arrival.of(self.first, self.time, self.sizes)


class Learn(_Entry):
    # The packed `rows_tree`. None when it is large, and attached as a record of its own.
    rows: bytes | None
    skip: bool
    key: str | None
    # Only with a key.
    receipt: Receipt | None
    requests: Requests | None = None


class Predict(_Entry):
    rows: bytes | None
    coverage: float
    requests: Requests | None = None
    # The table of answers as float64, which another engine could not work out again.
    served: bytes | None = None


class Configure(_Entry):
    frozen: bool | None
    effort: float | None
    # Other settings that need no relearning.
    settings: dict[str, Any] = {}


class BeginSwap(_Entry):
    """The challenger is attached. Without a `CommitSwap` before the next of these, it came to nothing."""


class CommitSwap(_Entry):
    pass


Entry = Learn | Predict | Configure | BeginSwap | CommitSwap

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode

_FIELDS = "values", "labels", "times", "numbers", "streams", "ids", "label_only", "default_label", "weights", "texts"
_of_fields = attrgetter(*_FIELDS)


def rows_tree(batch: Batch, known: Schema) -> dict[str, Any]:
    """Leaves out a schema that the model has already, as it would dwarf a single row."""
    schema = None if batch.schema is known or batch.schema == known else batch.schema.to_tree()
    return {"schema": schema, **dict(zip(_FIELDS, _of_fields(batch), strict=True))}


def rows_from_tree(tree: dict[str, Any], known: Schema) -> Batch:
    schema = known if tree["schema"] is None else Schema.from_tree(tree["schema"])
    return Batch(schema, **{name: tree[name] for name in _FIELDS if name in tree})
