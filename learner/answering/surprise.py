"""How odd a number is in its stream: the chance of one so far from what was expected, or of one stuck for so long.

`own` is the stream's row of `Intervals.errors`.
"""

import math

from livegraft.builder.compiled import Numbers, bounded, inline, routine
from livegraft.learner.answering.intervals import MAX_MISS, RUN_LENGTHS, Case, Errors, Intervals, tail_chance

# A label of less than this chance may have misled the next prediction.
_ODD = 0.02
# The chance of a run counts this many times, so that runs add at most half as many false alarms as errors raise.
_RUN_WEIGHT = 2.0


@routine
def chance_of(intervals: Intervals, own: Numbers, low: float, high: float, case: Numbers, label: float) -> float:
    """A miss that only takes back an odd one is judged by that one's size: a spike is one fault, not two."""
    miss, odd, judged = label - case[Case.VALUE], own[Errors.ODD_MISS], label
    if miss * odd < 0:
        judged = case[Case.VALUE] + miss * (case[Case.EXPECTED] / math.hypot(case[Case.EXPECTED], odd))
    return min(tail_chance(intervals, low, high, case, judged), _run_chance(own, label))


@inline
def note_surprise(own: Numbers, case: Numbers, label: float, chance: float) -> None:
    miss, repeats = label - case[Case.VALUE], _repeats(own, label)
    own[Errors.ODD_MISS] = miss if chance < _ODD and abs(miss) < MAX_MISS else 0
    own[Errors.LAST], own[Errors.RUN] = label, repeats + 1
    for length in range(_length_class(repeats) + 1 if repeats else 0):
        own[Errors.RUNS + length] += 1


@inline
def _run_chance(own: Numbers, label: float) -> float:
    repeats = _repeats(own, label)
    as_long = own[Errors.RUNS + _length_class(repeats)] + 1
    return float(_RUN_WEIGHT * as_long / max(own[Errors.USUAL_COUNT], 1.0)) if repeats > 0 else 1.0


@inline
def _repeats(own: Numbers, label: float) -> float:
    """How many labels just before it were the same."""
    return float(own[Errors.RUN]) if label == own[Errors.LAST] else 0.0


@inline
def _length_class(repeats: float) -> int:
    return bounded(min(math.log2(max(repeats, 1.0)), RUN_LENGTHS - 1), RUN_LENGTHS)
