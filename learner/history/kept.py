"""A model's history: full parts, then the newest writes as they came, and corrections that await a relearning."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from livegraft.intake.batch import Batch, joined
from livegraft.intake.settings import Settings
from livegraft.learner.history.corrections import corrected
from livegraft.learner.history.frames import ID, IS_LATE, Arrival, frame_of, joined_frames, stored_name
from livegraft.learner.history.parts import Count, Part, Shelf, parts_from, parts_of, parts_tree
from livegraft.learner.history.taught import Taught
from livegraft.learner.rows.timeline import ADVANCES, REPEATS
from livegraft.learner.rows.trees import require

# Writes are made into frames about this many rows at a time, which bounds the memory that sealing takes.
_ROWS_AT_ONCE = 1 << 17


class _Write(NamedTuple):
    batch: Batch
    # As the timeline took its rows. None if all were new.
    roles: NDArray[np.int64] | None
    arrival: Arrival


@dataclass
class History:
    """One thread at a time may change it. A `copy` can be read by any other, and can be pickled."""

    settings: Settings
    parts: list[Part] = field(default_factory=list)
    # Oldest first. They apply whenever records are read, and leave with the relearning that takes them in.
    corrections: pl.DataFrame = field(default_factory=lambda: joined_frames([]))
    # What came before the first record that is kept: the counts of records, rows and labels.
    records_before: Count = 0
    rows_before: Count = 0
    labels_before: Count = 0
    last_batch: Count = 0
    # How many are kept.
    rows: int = 0
    # What those earlier rows taught, if this model began with an import or an upgrade that lacked them.
    legacy: Taught | None = None
    shelf: Shelf | None = None
    _writes: list[_Write] = field(default_factory=list)

    def add(self, batch: Batch, roles: NDArray[np.int64] | None, arrival: Arrival | None) -> None:
        """Quick: it only holds on to the batch. Without an arrival, the rows are a request of their own."""
        arrival = arrival or Arrival(self.last_batch + 1)
        if len(batch.labels):
            self._writes.append(_Write(batch, roles, arrival))
            self.rows += len(batch.labels) if roles is None else int(((roles < 0) & (roles != REPEATS)).sum())
        self.last_batch = arrival.batch if isinstance(arrival.batch, int) else int(arrival.batch[-1])

    def copy(self) -> "History":
        return replace(self, parts=self.parts[:], _writes=self._writes[:])

    def seal(self) -> None:
        """Slow: compresses the newest writes into parts."""
        parts = self.parts[:]
        for frame in self._newest():
            if parts and not parts[-1].is_full:
                frame = joined_frames([parts.pop().read(self.shelf), frame])
            parts += parts_of(frame)
        self.parts, self._writes = parts, []

    def drop_before(self, position: int) -> None:
        """For a sealed history: lets go of the rows before this one."""
        while self.parts and self.rows_before < position:
            oldest = self.parts[0]
            frame = oldest.read(self.shelf)
            is_gone = (~frame[IS_LATE]).cum_sum() <= position - self.rows_before
            gone, rest = frame.filter(is_gone), frame.filter(~is_gone)
            rows, target = gone.filter(~gone[IS_LATE]), stored_name(self.settings.target)
            # A row with an id counts as labelled: its label may be among the records that stay.
            has_label = rows[ID].is_not_null() | (rows[target].is_not_null() if target in rows else False)
            self.records_before += len(gone)
            self.rows_before, self.rows = self.rows_before + len(rows), self.rows - len(rows)
            self.labels_before += int(has_label.sum())
            self.parts[:1] = [replace(part, is_full=oldest.is_full) for part in parts_of(rest)]

    def frames(self, since: int = 0) -> Iterator[pl.DataFrame]:
        """The records from this one on, corrected, a part at a time. They are numbered for the history's life."""
        corrections, start = self.corrections, self.records_before
        for part in self.parts:
            if start + part.records > since:
                yield corrected(part.read(self.shelf)[max(since - start, 0) :], corrections, self.settings)
            start += part.records
        for frame in self._newest():
            if start + len(frame) > since:
                yield corrected(frame[max(since - start, 0) :], corrections, self.settings)
            start += len(frame)

    def correct(self, corrections: list[Part]) -> None:
        if corrections:
            self.corrections = joined_frames([self.corrections, *(part.read(None) for part in corrections)]).rechunk()

    def newest(self, rows: int, taught: Taught) -> "History":
        """A copy with only so many rows. It holds all of its parts, and `taught` stands for the rows before them."""
        short = self.copy()
        short.seal()
        # Without reading them. The count of their labels is lost, but an export has the total.
        while short.parts and short.rows - short.parts[0].rows >= max(rows, 1):
            gone = short.parts.pop(0)
            short.rows, short.rows_before = short.rows - gone.rows, short.rows_before + gone.rows
        short.drop_before(self.rows_before + self.rows - rows)
        short.parts = [replace(part, data=part.stored(self.shelf)) for part in short.parts]
        return replace(short, legacy=taught if short.rows < self.rows else self.legacy, shelf=None)

    def unshelved(self) -> list[Part]:
        """Whoever stores one of these, where `shelf` finds it, may set its `data` to None."""
        return [part for part in self.parts if part.data is not None]

    def to_tree(self) -> dict[str, Any]:
        sealed = self.copy()
        sealed.seal()
        counts = {name: getattr(sealed, name) for name in _COUNTS}
        parts = {"parts": parts_tree(sealed.parts), "corrections": parts_tree(parts_of(self.corrections))}
        return {**counts, **parts, "legacy": self.legacy and self.legacy.to_tree()}

    @classmethod
    def from_tree(cls, tree: Any, settings: Settings, shelf: Shelf | None) -> "History":
        """Without a shelf, the tree must hold every part. `read_export` checks what is in those."""
        parts, corrections = parts_from(tree["parts"]), parts_from(tree["corrections"])
        counts = msgspec.convert({name: tree[name] for name in _COUNTS}, dict[str, Count])
        batches = [*(number for part in parts for number in (part.first_batch, part.last_batch)), tree["last_batch"]]
        require(batches == sorted(batches), "a batch's number")
        legacy = Taught.from_tree(tree["legacy"]) if tree["legacy"] else None
        history = cls(settings, parts, legacy=legacy, shelf=shelf, **counts)  # type: ignore[arg-type]
        history.correct(corrections)
        history.rows = sum(part.rows for part in parts)
        return history

    def _newest(self) -> Iterator[pl.DataFrame]:
        frames: list[pl.DataFrame] = []
        for frame in self._runs():
            frames.append(frame)
            if sum(map(len, frames)) >= _ROWS_AT_ONCE:
                yield joined_frames(frames)
                frames = []
        if frames:
            yield frames[0] if len(frames) == 1 else joined_frames(frames)

    def _runs(self) -> Iterator[pl.DataFrame]:
        """Successive writes under one schema become a frame together."""
        for _, alike in groupby(self._writes, lambda write: id(write.batch.schema)):
            run: list[_Write] = []
            count = 0
            for write in alike:
                run.append(write)
                count += len(write.batch)
                if count >= _ROWS_AT_ONCE:
                    yield self._frame(run)
                    run, count = [], 0
            if run:
                yield self._frame(run)

    def _frame(self, writes: list[_Write]) -> pl.DataFrame:
        batches, sizes = [write.batch for write in writes], [len(write.batch) for write in writes]
        arrival = Arrival(*(_each_row(values, sizes) for values in zip(*(w.arrival for w in writes), strict=True)))
        if all(write.roles is None for write in writes):
            return frame_of(joined(batches), self.settings, np.zeros(sum(sizes), np.bool_), arrival)
        batch = joined([replace(each, ids=each.ids or [None] * len(each), label_only=None) for each in batches])
        roles = _each_row(tuple(ADVANCES if write.roles is None else write.roles for write in writes), sizes)
        return frame_of(batch, self.settings, roles >= 0, arrival).filter(roles != REPEATS)


_COUNTS = "records_before", "rows_before", "labels_before", "last_batch"


def _each_row(values: tuple[Any, ...], sizes: list[int]) -> NDArray[np.int64]:
    if all(isinstance(value, int) for value in values):
        return np.repeat(values, sizes)
    return np.concatenate(
        [np.full(size, value) if isinstance(value, int) else value for value, size in zip(values, sizes, strict=True)]
    )
