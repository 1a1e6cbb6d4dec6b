"""Each stream's recent labels, by time slot: float64[stream, slot modulo depth, (slot, label)]."""

import math

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, inline, kernel, routine
from livegraft.builder.entries import NOBODY, Label, Step

_SLOT, _VALUE = range(2)
_SEASONS_TRIED = 3


def blank_history(stream_count: int, depth: int) -> Numbers:
    """`depth` is a power of two."""
    return np.zeros((stream_count, depth, 2))


def resized_history(history: Numbers, stream_count: int, depth: int) -> Numbers:
    """With more stream indexes, and perhaps less depth: then the newest slots stay."""
    resized = blank_history(stream_count, depth)
    _copy_newest(history, resized)
    return resized


@kernel
def _copy_newest(old: Numbers, new: Numbers) -> None:
    """Blank cells are skipped, so that their memory is never touched."""
    for stream_index in range(len(old)):
        for cell in range(old.shape[1]):
            slot, place = old[stream_index, cell, _SLOT], cell & (new.shape[1] - 1)
            if slot != 0 and slot > new[stream_index, place, _SLOT]:
                new[stream_index, place, _SLOT], new[stream_index, place, _VALUE] = (
                    slot,
                    old[stream_index, cell, _VALUE],
                )


@inline
def _cell(history: Numbers, stream_index: float, slot: float) -> tuple[int, int]:
    return bounded(stream_index, len(history)), int(slot) & (history.shape[1] - 1)


@inline
def record_step(history: Numbers, step: Numbers, season: int) -> None:
    if 0 < (_SEASONS_TRIED - 1) * season < step[Step.STRIDE]:
        _bridge(history, step, season)
    stream_index, cell = _cell(history, step[Step.STREAM_INDEX], step[Step.SLOT])
    history[stream_index, cell, _SLOT] = step[Step.SLOT]
    history[stream_index, cell, _VALUE] = step[Step.SERVED]


@routine
def _bridge(history: Numbers, step: Numbers, season: int) -> None:
    """After a long gap, the season before it stands in for its last one. Later steps cannot tell how long it was."""
    for lag in range(1, min(season, history.shape[1] // 2) + 1):
        label = recall(history, step, lag, season)
        stream_index, cell = _cell(history, step[Step.STREAM_INDEX], step[Step.SLOT] - lag)
        history[stream_index, cell, _SLOT], history[stream_index, cell, _VALUE] = step[Step.SLOT] - lag, label


@inline
def record_label(history: Numbers, label: Numbers) -> None:
    stream_index, cell = _cell(history, label[Label.STREAM_INDEX], label[Label.SLOT])
    if stream_index != NOBODY and history[stream_index, cell, _SLOT] == label[Label.SLOT]:
        history[stream_index, cell, _VALUE] = label[Label.VALUE]


@kernel
def record_labels(history: Numbers, labels: Numbers) -> None:
    for index in range(len(labels)):
        record_label(history, labels[index])


@inline
def forget(history: Numbers, stream_index: int) -> None:
    for cell in range(history.shape[1]):
        history[stream_index, cell, _SLOT] = 0


@inline
def recall(history: Numbers, step: Numbers, lag: float, season: int) -> float:
    """The label `lag` slots before a step. An empty slot takes an earlier season's, or the newest label."""
    slot = step[Step.SLOT] - lag
    is_far = season > 0 and 4 * (lag + step[Step.STRIDE]) > season
    for _ in range(_SEASONS_TRIED if is_far else 1):
        stream_index, cell = _cell(history, step[Step.STREAM_INDEX], slot)
        if history[stream_index, cell, _SLOT] == slot and not math.isnan(history[stream_index, cell, _VALUE]):
            return float(history[stream_index, cell, _VALUE])
        unseen = slot - (step[Step.SLOT] - step[Step.STRIDE])
        # The half keeps a rounded quotient from tipping over a whole number.
        slot -= season * max(1.0, np.ceil((unseen - 0.5) * (1 / max(season, 1))))
    return float(step[Step.LAST])
