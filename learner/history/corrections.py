"""Corrections: records that take the place of earlier ones with the same `_id`, or else the same stream and time.

A correction has the batch number of its own request. Its IS_LATE says that the label which it replaces came late.
"""

import polars as pl

from livegraft.intake.settings import Settings
from livegraft.learner.history.frames import BATCH, ID, IS_LATE, MARK, TIME, stored_name, user_columns

# A correction's column that is 1 if it brings only a label, and leaves the row's inputs as they are.
# No name of the user's is empty.
IS_BARE = MARK
_NEW = "new "


def place_of(settings: Settings) -> list[str]:
    """The columns that tell apart rows without an `_id`."""
    return [TIME, stored_name(settings.stream)] if settings.stream else [TIME]


def corrected(frame: pl.DataFrame, corrections: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    # A bare correction after a whole one must not undo that one's inputs, so each run of one sort has its turn.
    for run in _runs(corrections):
        frame = _apply(frame, run, [ID] if run[ID][0] is not None else place_of(settings), settings)
    return frame


def _runs(corrections: pl.DataFrame) -> list[pl.DataFrame]:
    if corrections.is_empty():
        return []
    sort = pl.struct(pl.col(ID).is_null(), IS_BARE).rle_id().alias("run")
    return corrections.with_columns(sort).partition_by("run", include_key=False)


def _apply(frame: pl.DataFrame, run: pl.DataFrame, key: list[str], settings: Settings) -> pl.DataFrame:
    newest = run.unique(key, keep="last").rename(lambda name: name if name in key else _NEW + name)
    both = frame.join(newest, on=key, how="left", maintain_order="left")
    is_hit = (pl.col(BATCH) <= pl.col(_NEW + BATCH)).fill_null(False)
    if not both.select(is_hit.any()).item():
        return frame

    def value(name: str, prefix: str = "") -> pl.Expr:
        return pl.col(prefix + name) if prefix + name in both else pl.lit(None)

    def replaced(name: str) -> pl.Expr:
        old, new = value(name), value(name, _NEW)
        if name == stored_name(settings.target):
            applies = pl.col(IS_LATE) == pl.col(_NEW + IS_LATE)
        elif run[IS_BARE][0] or name in place_of(settings):
            applies = new.is_not_null() if name == TIME or name not in place_of(settings) else new != ""
        else:
            applies = ~pl.col(IS_LATE) | old.is_not_null()
        return pl.when(is_hit & applies).then(new).otherwise(old).alias(name)

    names = [name for name in dict.fromkeys([TIME, *user_columns(frame), *user_columns(run)]) if name != IS_BARE]
    changed = [name for name in names if name not in key]
    return both.with_columns(map(replaced, changed)).select(list(dict.fromkeys([*frame.columns, *changed])))
