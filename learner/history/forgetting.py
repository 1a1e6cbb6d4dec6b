"""Which records a user wants gone."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from livegraft.intake.batch import Schema
from livegraft.intake.cells import Unreadable
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.intake.times import TimeReader
from livegraft.learner.history.frames import BATCH, ID, IS_LATE, TIME, stored_name
from livegraft.learner.history.kept import History


@dataclass(frozen=True)
class Selection:
    """The records that meet every condition that is given. The times are inclusive, and as a batch holds them."""

    batches: tuple[int, ...] | None = None
    ids: tuple[str, ...] | None = None
    streams: tuple[str, ...] | None = None
    start: float | None = None
    end: float | None = None

    def condition(self, settings: Settings) -> pl.Expr:
        if self.streams is not None and not settings.stream:
            raise Refused("this model has no stream column")
        listed = (BATCH, self.batches), (ID, self.ids), (stored_name(settings.stream or ""), self.streams)
        conditions = [pl.col(name).is_in(list(values)) for name, values in listed if values is not None]
        if self.start is not None or self.end is not None:
            start, end = -math.inf if self.start is None else self.start, math.inf if self.end is None else self.end
            conditions.append(pl.col(TIME).is_between(start, end))
        if self.batches is None:
            # A late label goes with its row, whatever stream or time it repeats.
            conditions.append(~pl.col(IS_LATE))
        return pl.all_horizontal(conditions).fill_null(False)


class Extent(NamedTuple):
    """Of the selected records: how many, the batch of the first, and their share of all or of the newest if more."""

    records: int
    first_batch: float
    share: float


def extent_of(selection: Selection, history: History, newest: int) -> Extent:
    condition, count, total, first, lately = selection.condition(history.settings), 0, 0, math.inf, np.zeros(0, bool)
    for frame in history.frames():
        is_selected = frame.select(condition).to_series().to_numpy()
        if is_selected.any():
            first = min(first, frame[BATCH][int(is_selected.argmax())])
        count, total = count + int(is_selected.sum()), total + len(frame)
        lately = np.concatenate([lately, is_selected])[-newest:]
    return Extent(count, first, max(count / total, lately.mean()) if count else 0.0)


def selects_any(selection: Selection, history: History) -> bool:
    condition = selection.condition(history.settings)
    return any(frame.select(condition.any()).item() for frame in history.frames())


def moment_of(stamp: str | float | None, settings: Settings, schema: Schema) -> float | None:
    """A timestamp as a user writes it, read as the model reads its rows'."""
    if stamp is None:
        return None
    if not settings.time:
        raise Refused("this model has no time column")
    try:
        seconds = TimeReader(settings.model_copy(update={"time": settings.time[:1]}), schema).seconds(stamp)
    except Unreadable as error:
        raise Refused(f"'from' and 'to' must be timestamps: {error}") from None
    if math.isnan(seconds):
        raise Refused("'from' and 'to' must be timestamps")
    return float(seconds)


class Sieve:
    """Takes selected records out of successive frames, and with each row the label that came for it later."""

    def __init__(self, selection: Selection, settings: Settings, last_batch: int) -> None:
        """Rows that come after `last_batch` are newer than the wish to forget."""
        self._condition = selection.condition(settings) & (pl.col(BATCH) <= last_batch)
        self._orphans: set[str] = set()

    def sifted(self, frame: pl.DataFrame) -> pl.DataFrame:
        is_gone = frame.select(self._condition).to_series().to_numpy(writable=True)
        if self._orphans or is_gone.any():
            named = np.flatnonzero(frame[ID].is_not_null())
            for row, (name, is_late) in zip(named.tolist(), frame[named].select(ID, IS_LATE).iter_rows(), strict=True):
                if is_late:
                    is_gone[row] |= name in self._orphans
                elif is_gone[row]:
                    self._orphans.add(name)
                else:
                    self._orphans.discard(name)
        return frame.filter(~is_gone)
