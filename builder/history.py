"""Each stream's recent labels, by time slot: float64[lane, slot modulo depth, (slot, label)]."""

import math

import numpy as np

from livegraft.builder.compiled import Numbers, bounded, inline, kernel, routine
from livegraft.builder.entries import NOBODY, Label, Step

_SLOT, _VALUE = range(2)
_SEASONS_TRIED = 3


def blank_history(lanes: int, depth: int) -> Numbers:
    """`depth` is a power of two."""
    return np.zeros((lanes, depth, 2))


def resized_history(history: Numbers, lanes: int, depth: int) -> Numbers:
    """With more lanes, and perhaps less depth: then the newest slots stay."""
    resized = blank_history(lanes, depth)
    _copy_newest(history, resized)
    return resized


@kernel
def _copy_newest(old: Numbers, new: Numbers) -> None:
    """Blank cells are skipped, so that their memory is never touched."""
    for lane in range(len(old)):
        for cell in range(old.shape[1]):
            slot, place = old[lane, cell, _SLOT], cell & (new.shape[1] - 1)
            if slot != 0 and slot > new[lane, place, _SLOT]:
                new[lane, place, _SLOT], new[lane, place, _VALUE] = slot, old[lane, cell, _VALUE]


@inline
def _cell(history: Numbers, lane: float, slot: float) -> tuple[int, int]:
    return bounded(lane, len(history)), int(slot) & (history.shape[1] - 1)


@inline
def record_step(history: Numbers, step: Numbers, season: int) -> None:
    if 0 < (_SEASONS_TRIED - 1) * season < step[Step.STRIDE]:
        _bridge(history, step, season)
    lane, cell = _cell(history, step[Step.LANE], step[Step.SLOT])
    history[lane, cell, _SLOT] = step[Step.SLOT]
    history[lane, cell, _VALUE] = step[Step.SERVED]


@routine
def _bridge(history: Numbers, step: Numbers, season: int) -> None:
    """After a long gap, the season before it stands in for its last one. Later steps cannot tell how long it was."""
    for lag in range(1, min(season, history.shape[1] // 2) + 1):
        label = recall(history, step, lag, season)
        lane, cell = _cell(history, step[Step.LANE], step[Step.SLOT] - lag)
        history[lane, cell, _SLOT], history[lane, cell, _VALUE] = step[Step.SLOT] - lag, label


@inline
def record_label(history: Numbers, label: Numbers) -> None:
    lane, cell = _cell(history, label[Label.LANE], label[Label.SLOT])
    if lane != NOBODY and history[lane, cell, _SLOT] == label[Label.SLOT]:
        history[lane, cell, _VALUE] = label[Label.VALUE]


@inline
def forget(history: Numbers, lane: int) -> None:
    for cell in range(history.shape[1]):
        history[lane, cell, _SLOT] = 0


@inline
def recall(history: Numbers, step: Numbers, lag: float, season: int) -> float:
    """The label `lag` slots before a step. An empty slot takes an earlier season's, or the newest label."""
    slot = step[Step.SLOT] - lag
    is_far = season > 0 and 4 * (lag + step[Step.STRIDE]) > season
    for _ in range(_SEASONS_TRIED if is_far else 1):
        lane, cell = _cell(history, step[Step.LANE], slot)
        if history[lane, cell, _SLOT] == slot and not math.isnan(history[lane, cell, _VALUE]):
            return float(history[lane, cell, _VALUE])
        unseen = slot - (step[Step.SLOT] - step[Step.STRIDE])
        # The half keeps a rounded quotient from tipping over a whole number.
        slot -= season * max(1.0, np.ceil((unseen - 0.5) * (1 / max(season, 1))))
    return float(step[Step.LAST])
