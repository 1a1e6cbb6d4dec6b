"""Notices a lasting rise in the loss, by a cumulative sum (Page, 1954).

A loss is measured against how far runs of losses usually stray, so errors that come in bursts are no drift.
"""

import math

from livegraft.builder.compiled import Numbers, constants, inline, routine
from livegraft.builder.entries import Label

# Labels without an alarm, at the start and after each: one change gives one event.
QUIET = 400
# In deviations: a loss counts by how far it exceeds the slack, up to a cap, so a few outliers do not add up.
_SLACK, _CAP, _ALARM = 0.5, 4.0, 26.0
# A deviation is at least this, and this many usual losses.
_LEAST_DEVIATION, _LEAST_SHARE = 0.2, 1.2
# A rise that stays below this share of the naive baseline's loss leaves the rule all but intact.
_HARMLESS = 0.01
# The rates of the moving averages over a run of losses, and over the long term.
_RUN_RATE, _USUAL_RATE = 0.1, 0.002


@constants
class Watcher:
    """ONSET is the position at which EXCESS last left zero. DRIFT is the newest drift's, FOUND its row."""

    LABELS, USUAL, RUN, VARIANCE, DEVIATION, EXCESS, HARM, ONSET, DRIFT, FOUND, WIDTH = range(11)


@routine
def watch(watcher: Numbers, loss: float, label: Numbers) -> bool:
    """`loss` is a log loss, or a number's miss over its stream's usual one."""
    watcher[Watcher.LABELS] += 1
    if watcher[Watcher.EXCESS] <= 0:
        # The deviation is held during a rise, which would otherwise widen it.
        watcher[Watcher.ONSET], watcher[Watcher.HARM] = label[Label.POSITION], 0
        watcher[Watcher.DEVIATION] = math.sqrt(abs(watcher[Watcher.VARIANCE]))
    usual = watcher[Watcher.USUAL]
    deviation, rise = max(watcher[Watcher.DEVIATION], _LEAST_SHARE * usual, _LEAST_DEVIATION), loss - usual
    if watcher[Watcher.LABELS] > QUIET:
        watcher[Watcher.EXCESS] = max(watcher[Watcher.EXCESS] + min(rise / deviation, _CAP) - _SLACK, 0.0)
        rise = min(rise, 2 * _CAP * deviation)
    _learn_usual(watcher, rise)
    baseline = label[Label.BASELINE_LOSS]
    watcher[Watcher.HARM] += label[Label.LOSS] - (0 if math.isnan(baseline) else _HARMLESS * baseline)
    if watcher[Watcher.EXCESS] < _ALARM:
        return False
    if watcher[Watcher.HARM] <= 0:
        watcher[Watcher.EXCESS] = 0
        return False
    watcher[Watcher.LABELS] = watcher[Watcher.EXCESS] = 0
    watcher[Watcher.DRIFT], watcher[Watcher.FOUND] = watcher[Watcher.ONSET], label[Label.ARRIVAL]
    return True


@inline
def _learn_usual(watcher: Numbers, rise: float) -> None:
    rate = max(_USUAL_RATE, 2 / (watcher[Watcher.LABELS] + 1))
    watcher[Watcher.USUAL] += rate * rise
    run = watcher[Watcher.RUN] + _RUN_RATE * (rise - watcher[Watcher.RUN])
    # A run does not outlast an alarm.
    watcher[Watcher.RUN] = run if watcher[Watcher.LABELS] > 1 else 0
    # The variance, if losses were independent. Only rises count: the loss falls while a network learns.
    variance = 2 * max(watcher[Watcher.RUN], 0.0) ** 2 * (2 - _RUN_RATE) / _RUN_RATE
    watcher[Watcher.VARIANCE] += rate * (variance - watcher[Watcher.VARIANCE])
