"""Finds which rows of a request are known to the history, and whether they say anything new."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from livegraft.intake.batch import Batch, joined
from livegraft.intake.errors import Conflict
from livegraft.intake.settings import Settings
from livegraft.learner.history.corrections import IS_BARE, place_of
from livegraft.learner.history.frames import (
    ID,
    IS_LATE,
    TIME,
    Arrival,
    frame_of,
    joined_frames,
    stored_name,
    user_columns,
)
from livegraft.learner.history.kept import History
from livegraft.learner.history.parts import Part, parts_of

Hashes = NDArray[np.uint64]
_KEY, _CONTENT, _OLD = "key", "content", "old "


class Matches(NamedTuple):
    # The rows that are to be learned as usual.
    rest: Batch
    corrections: list[Part]
    replaced: int
    duplicates: int


class Matcher:
    """It remembers the keys of each part that it has read, at 8 bytes each, so keep it only while corrections come."""

    def __init__(self) -> None:
        self._keys: dict[str, Hashes] = {}

    def match(self, history: History, batch: Batch, is_first_label: NDArray[np.bool_], arrival: Arrival) -> Matches:
        """For a sealed history. A row that `is_first_label` is one that the model awaits, and corrects nothing."""
        settings = history.settings
        sent = frame_of(batch, settings, np.zeros(len(batch), np.bool_), arrival)
        sent = sent.with_columns(pl.Series(IS_BARE, _are_bare(batch, sent).astype(float)), _key(settings, by_id=True))
        known = self._known(history, sent[_KEY].drop_nulls())
        newest = known.unique(_KEY, keep="last").rename(lambda name: name if name == _KEY else _OLD + name)
        both = sent.join(newest, on=_KEY, how="left", maintain_order="left")
        both = both.with_columns(pl.coalesce(ID, _OLD + ID), pl.col(_OLD + IS_LATE).alias(IS_LATE))
        is_known = both[IS_LATE].is_not_null().to_numpy() & ~is_first_label
        differs = is_known & both.select(_differs(both, sent, history)).to_series().to_numpy()
        if differs.any():
            is_ambiguous, is_kept = _ambiguous_and_kept(sent, known)
            if (unclear := np.flatnonzero(differs & is_ambiguous & ~is_kept)).size:
                raise Conflict(
                    f"row {batch.numbers[unclear[0]]}: several different rows have its "
                    f"{'time' if sent[ID][int(unclear[0])] is None else '_id'}, so it is unclear which it replaces; "
                    "forget them, and send them again"
                )
            differs = differs & ~is_ambiguous
        corrections = list(parts_of(both.filter(differs).select(sent.columns).drop(_KEY)))
        rest = _some(batch, np.flatnonzero(~is_known))
        return Matches(rest, corrections, int(differs.sum()), int((is_known & ~differs).sum()))

    def _known(self, history: History, keys: pl.Series) -> pl.DataFrame:
        """The rows of each key that the history has, oldest first, with the labels that have come for them."""
        settings = history.settings
        rows = self._records(history, keys).filter(~pl.col(IS_LATE))
        by_id = rows.drop_nulls(ID).with_columns(_key(settings, by_id=True))
        late = self._records(history, by_id[_KEY]).filter(IS_LATE)
        by_place = rows.drop_nulls(TIME).with_columns(_key(settings, by_id=False))
        known = pl.concat([by_id, by_place])
        if len(late):
            target = stored_name(settings.target)
            labels = late.unique(ID, keep="last").select(ID, pl.col(target).alias("late"))
            known = joined_frames([known, late.clear()]).join(labels, on=ID, how="left", maintain_order="left")
            is_late = pl.col(target).is_null() & pl.col("late").is_not_null()
            known = known.with_columns(pl.coalesce(target, "late"), is_late.alias(IS_LATE)).drop("late")
        return known

    def _records(self, history: History, keys: pl.Series) -> pl.DataFrame:
        settings, wanted = history.settings, keys.to_numpy()
        self._keys = {part.key: self._keys_of(part, history) for part in history.parts}
        is_wanted = pl.any_horizontal(_key(settings, by_id).is_in(keys.implode()) for by_id in (True, False))
        parts = (part for part in history.parts if _has_any(self._keys[part.key], wanted))
        blank = pl.DataFrame(schema=dict.fromkeys(place_of(settings)[1:], pl.String))
        return joined_frames([blank, *(part.read(history.shelf).filter(is_wanted) for part in parts)])

    def _keys_of(self, part: Part, history: History) -> Hashes:
        if part.key not in self._keys:
            frame = part.read(history.shelf)
            keys = [frame.select(_key(history.settings, by_id)).to_series().drop_nulls() for by_id in (True, False)]
            return np.unique(pl.concat(keys).to_numpy())
        return self._keys[part.key]


def _key(settings: Settings, by_id: bool) -> pl.Expr:
    """A hash of the place, or of the id if that is asked for and there is one. Null if there is neither."""
    place = pl.when(pl.col(TIME).is_not_null()).then(pl.struct(place_of(settings)).hash())
    return (pl.when(pl.col(ID).is_not_null()).then(pl.col(ID).hash()).otherwise(place) if by_id else place).alias(_KEY)


def _are_bare(batch: Batch, sent: pl.DataFrame) -> NDArray[np.bool_]:
    """Which rows bring a label and no inputs."""
    is_blank = np.isnan(batch.values[:, [not column.is_past for column in batch.schema.columns]]).all(axis=1)
    return np.where(sent[ID].is_null().to_numpy(), is_blank, False if batch.label_only is None else batch.label_only)


def _ambiguous_and_kept(sent: pl.DataFrame, known: pl.DataFrame) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each sent row: whether different rows share its key, and whether the history has it just as it is.

    The sales of one date share a key, and so do the rows of the hour that repeats when the clocks go back.
    """
    content = pl.struct(_KEY, TIME, *user_columns(sent.drop(IS_BARE))).hash().alias(_CONTENT)
    rows = joined_frames([known, sent]).select(_KEY, ID, content)
    old, new = rows[: len(known)], rows[len(known) :]
    is_shared = pl.col(_CONTENT).n_unique().over(_KEY) > 1
    # Of several sent rows with one `_id`, the last is meant.
    shared = pl.concat([old.filter(is_shared), new.filter(is_shared, pl.col(ID).is_null())])[_KEY]
    is_ambiguous = new[_KEY].is_in(shared.implode()).fill_null(False)
    return is_ambiguous.to_numpy(), new[_CONTENT].is_in(old[_CONTENT].implode()).to_numpy()


def _some(batch: Batch, rows: NDArray[np.intp]) -> Batch:
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []
    some = joined([batch.slice(run[0], run[-1] + 1) for run in runs] or [batch.slice(0, 0)])
    return replace(some, rejected=batch.rejected)


def _has_any(ordered: Hashes, wanted: Hashes) -> bool:
    return bool(len(ordered) and (ordered.take(np.searchsorted(ordered, wanted), mode="clip") == wanted).any())


def _differs(both: pl.DataFrame, sent: pl.DataFrame, history: History) -> pl.Expr:
    """A row that awaits a correction already always does: the new one may be meant to take that back."""
    target, is_whole = stored_name(history.settings.target), pl.col(IS_BARE) == 0
    pending = history.corrections
    changes = []
    if len(pending):
        keys = pending.select(_key(history.settings, by_id=True)).to_series()
        changes.append(_key(history.settings, by_id=True).is_in(keys.implode()).fill_null(False))
    for name in [TIME, *user_columns(sent.drop(IS_BARE))]:
        old = pl.col(_OLD + name) if _OLD + name in both else pl.lit(None)
        is_stated = pl.col(name).is_not_null() & (pl.col(name).cast(pl.String) != "")
        changes.append(pl.col(name).ne_missing(old) & (is_whole | is_stated | (name == target)))
    return pl.any_horizontal(changes)
