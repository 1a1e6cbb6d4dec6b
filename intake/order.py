"""The order of a batch's rows: some orders are put right, and others that would mislead are refused."""

from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.batch import Batch, Schema
from livegraft.intake.cells import shown
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings

_STEPS_BACK_PER_STEP_FORWARD = 4
_ROWS_TO_JUDGE = 30
# Late arrivals go back a little way. Shuffled rows cross their whole span again and again.
_SHUFFLED_SPANS = 5
# Shorter runs of a class, one each, also open a stream that stays with a class for a while.
_SORTED_RUN = 20
_SMALLEST_RUN = 5


def steps_in_time(times: NDArray[np.float64], streams: list[str] | None) -> NDArray[np.float64]:
    """From each timed row to the next one of its stream."""
    timed = ~np.isnan(times)
    if streams is None:
        return np.diff(times[timed])
    indices = {stream: index for index, stream in enumerate(dict.fromkeys(streams))}
    stream_of = np.fromiter(map(indices.__getitem__, streams), np.int64, len(streams))[timed]
    by_stream = stream_of.argsort(kind="stable")
    steps: NDArray[np.float64] = np.diff(times[timed][by_stream])[np.diff(stream_of[by_stream]) == 0]
    return steps


def is_newest_first(
    times: NDArray[np.float64], streams: list[str] | None, label_only: NDArray[np.bool_] | None
) -> bool:
    """One step back is a late row, not a file in reverse. Late labels come in any order."""
    if len(times) < 3 or (times[1:] >= times[:-1]).all():
        return False
    steps = steps_in_time(times if label_only is None else np.where(label_only, np.nan, times), streams)
    return bool((steps < 0).sum() >= max(2, _STEPS_BACK_PER_STEP_FORWARD * (steps > 0).sum()))


def is_sorted_by_stream(
    times: NDArray[np.float64], streams: list[str] | None, label_only: NDArray[np.bool_] | None
) -> bool:
    """Each stream's whole history after another's. Learned so, a row would follow other streams' later labels."""
    if streams is None or len(times) < 4 or not (times[1:] < times[:-1]).any() or np.isnan(times).any():
        return False
    runs = [stream for stream, _ in groupby(streams)]
    is_grouped = 1 < len(set(runs)) == len(runs) <= len(times) / 2
    return bool(
        is_grouped and (label_only is None or not label_only.any()) and steps_in_time(times, streams).min() >= 0
    )


def needs_order_check(settings: Settings, schema: Schema, rows: int) -> bool:
    """Only a model's first batch is judged: later, a long run of one class is just what happened."""
    return rows >= _ROWS_TO_JUDGE and settings.ordered is None and schema.is_new


def check_order(batch: Batch, settings: Settings) -> None:
    steps = steps_in_time(batch.times, batch.streams)
    if len(steps) and steps.min() >= 0:
        return
    if batch.schema.task == "classification" and _is_sorted_by_class(batch):
        raise Refused(
            f"the rows look sorted by {shown(settings.target)}, so each label would give away the next; set "
            "ordered to false (--unordered) if they are independent, or to true (--ordered) if they came so"
        )
    if len(steps) >= _ROWS_TO_JUDGE:
        span = np.nanmax(batch.times) - np.nanmin(batch.times)
        if -steps[steps < 0].sum() > _SHUFFLED_SPANS * span * len(set(batch.streams or [""])):
            raise Refused(
                f"the rows are not in the order of {shown(' + '.join(settings.time))}; sort them, set stream "
                "if they hold several series, or set ordered to true (--ordered) or false (--unordered)"
            )


def _is_sorted_by_class(batch: Batch) -> bool:
    labels = batch.labels[~np.isnan(batch.labels)].astype(np.int64)
    sizes = np.bincount(labels)
    sizes = np.sort(sizes[sizes > 0])
    starts = np.flatnonzero(np.diff(labels, prepend=-1))
    if len(sizes) < 2 or len(starts) > len(sizes) or sizes[-2] < _SMALLEST_RUN:
        return False
    names = [str(batch.schema.classes[label]) for label in labels[starts]]
    is_listed_in_order = names in (sorted(names), sorted(names, key=lambda name: (len(name), name)))
    return bool(sizes.mean() >= _SORTED_RUN or is_listed_in_order)
