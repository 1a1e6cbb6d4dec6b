"""The history as whole rows, each with the label that it has by now. All of it is read a part at a time."""

import itertools
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import polars as pl

from livegraft.intake import cells
from livegraft.intake.batch import Schema
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times
from livegraft.learner.history.forgetting import Selection
from livegraft.learner.history.frames import (
    ARRIVAL,
    BATCH,
    ID,
    IS_LATE,
    MARK,
    TIME,
    UNNAMED,
    joined_frames,
    stored_name,
    user_columns,
)
from livegraft.learner.history.kept import History

# How many rows of the whole model came before a record.
POSITION = "position"


@dataclass(frozen=True)
class KeptRows:
    """A model's rows at one moment. Any thread may read them, and so may another process of this machine."""

    history: History
    settings: Settings
    schema: Schema
    label_window: int
    # The positions of the first row that `keep_rows` keeps, and of the next row to come.
    start: int
    end: int

    def tables(self, selection: Selection) -> Iterator[pl.DataFrame]:
        """As the user knows them, in a form that a new model can learn. There is at least one, and all are alike."""
        condition = selection.condition(self.settings)
        blank = joined_frames([pl.DataFrame(schema=self._types())])
        has_ids = any(frame[ID].null_count() < len(frame) for frame in self.history.frames())
        for frame in itertools.chain([blank], (frame.filter(condition) for frame in self._frames())):
            frame = joined_frames([blank, frame])
            shown = [frame[ID].alias(cells.ID)] * has_ids + ([self._times(frame[TIME])] if self.settings.time else [])
            yield pl.DataFrame([*shown, *(self._shown(frame[name]) for name in user_columns(blank))])

    def requests(self, after: int, limit: int) -> list[dict[str, Any]]:
        """The batches that still have records, oldest first."""
        history, found = self.history, []
        skipped = sum(part.records for part in history.parts if part.last_batch <= after)
        for frame in history.frames(history.records_before + skipped):
            found.append(_summed(frame.filter(pl.col(BATCH) > after).select(_SUMS)))
            if sum(map(len, found)) - len(found) > limit:
                break
        listed = _summed(pl.concat(found))[:limit] if found else joined_frames([]).select(_SUMS)
        spans = (format_times(listed[end].to_numpy(), self.settings, self.schema) for end in ("from", "to"))
        return [
            {"batch": batch, "arrival": _moment(arrival), "rows": rows, "from": start, "to": end}
            for (batch, arrival, rows, *_), start, end in zip(listed.iter_rows(), *spans, strict=True)
        ]

    def _frames(self) -> Iterator[pl.DataFrame]:
        """A frame with awaited rows waits until no later record can be a label of theirs."""
        position, target = self.history.rows_before, stored_name(self.settings.target)
        waiting: deque[tuple[pl.DataFrame, int]] = deque()
        for frame in itertools.chain(self.history.frames(), [None]):
            if frame is not None:
                is_row = (~frame[IS_LATE]).cast(pl.Int64)
                frame = frame.with_columns((is_row.cum_sum() - is_row + position).alias(POSITION))
                position += int(is_row.sum())
                is_awaited = frame[ID].is_not_null() & (frame[target].is_null() if target in frame else True)
                waiting.append((frame, position + self.label_window if is_awaited.any() else -1))
            while waiting and (frame is None or waiting[0][1] < position):
                late = joined_frames([each.filter(IS_LATE) for each, _ in waiting])
                rows = waiting.popleft()[0].filter(~pl.col(IS_LATE), pl.col(POSITION) >= self.start)
                if len(rows):
                    yield self._with_labels(rows, late) if len(late) else rows

    def _with_labels(self, rows: pl.DataFrame, late: pl.DataFrame) -> pl.DataFrame:
        names = self.settings.target, self.settings.weight, *(c.name for c in self.schema.columns if c.is_past)
        brought = [stored_name(name) for name in names if name and stored_name(name) in late]
        waits = pl.col(POSITION + " late") - pl.col(POSITION)
        pairs = rows.select(ID, POSITION).join(late.select(ID, POSITION, *brought), on=ID, suffix=" late")
        labels = pairs.filter(waits.is_between(1, self.label_window + 1)).unique(POSITION).select(POSITION, *brought)
        return joined_frames([rows, late.clear()]).update(labels, on=POSITION)

    def _types(self) -> dict[str, Any]:
        settings = self.settings
        is_text = {
            **({settings.stream: True} if settings.stream else {}),
            **{column.name: column.is_category for column in self.schema.columns},
            **({settings.weight: False} if settings.weight else {}),
            settings.target: bool(self.schema.classes),
        }
        return {stored_name(name): pl.String if text else pl.Float64 for name, text in is_text.items()}

    def _shown(self, column: pl.Series) -> pl.Series:
        name, classes = column.name.removeprefix(MARK), self.schema.classes
        if name == self.settings.target and len(set(map(type, classes))) == 1:
            column = column.replace_strict(list(map(cells.text_of, classes)), pl.Series(classes), default=None)
        elif column.dtype == pl.String:
            column = column.str.replace(f"^{UNNAMED}", "#")
        return column.alias(name)

    def _times(self, seconds: pl.Series) -> pl.Series:
        """One column, also where the timestamp came in several."""
        name = "_".join(self.settings.time)
        if self.schema.time_form in ("date", "serial", None) or self.schema.period:
            return (seconds * 1e6).round().cast(pl.Int64, strict=False).cast(pl.Datetime("us")).alias(name)
        return pl.Series(name, format_times(seconds.to_numpy(), self.settings, self.schema), pl.Float64)


_SUMS = BATCH, ARRIVAL, pl.repeat(1, pl.len()).alias("rows"), pl.col(TIME).alias("from"), pl.col(TIME).alias("to")


def _summed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.group_by(BATCH, maintain_order=True).agg(pl.min(ARRIVAL), pl.sum("rows"), pl.min("from"), pl.max("to"))


def _moment(seconds: int) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat().replace("+00:00", "Z") if 0 < seconds < 2**35 else None
