"""Tells a stuck label from one that often stays put: it is stuck in a run far longer than its runs have been.

A stuck label looks free of noise, so its rows would outweigh all others. Only the readout's quickest filter learns
from them, and the search does not see them. Long runs that recur, such as a solar panel's nights, come to be believed.
"""

import math

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers, constants, inline
from livegraft.builder.scales import Scales

# A run of this many labels of each stream is always believed. So is any run until the label has changed so often.
_LEAST_PATIENCE, _FEWEST_CHANGES = 16, 64
# After a run, one twice as long is believed, but the patience grows by at most this factor: the higher, the sooner
# a habit is learned, and the sooner a fault that recurs is too. At each change of the label it keeps that share.
_GROWTH, _KEEPS = 4.0, 1 - 1 / 4096


@constants
class Repeats:
    """The newest label, the length of its run, the longest run that is believed, and the count of runs."""

    LABEL, RUN, PATIENCE, CHANGES, WIDTH = range(5)


def least_patience(scales: Scales) -> float:
    """Classes often come in long runs, and so do the labels of a sorted table."""
    can_stick = scales.is_ordered and not scales.target.classes
    return float(_LEAST_PATIENCE * max(scales.stream_room - 1, 1)) if can_stick else math.inf


@inline
def note_label(repeats: Numbers, label: float, least: float) -> bool:
    """Returns whether the label is stuck."""
    patience = max(repeats[Repeats.PATIENCE], least)
    if label != repeats[Repeats.LABEL]:
        earned = min(2 * repeats[Repeats.RUN], _GROWTH * patience)
        repeats[Repeats.PATIENCE] = max(_KEEPS * repeats[Repeats.PATIENCE], earned)
        repeats[Repeats.LABEL], repeats[Repeats.RUN] = label, 0
        repeats[Repeats.CHANGES] += 1
    repeats[Repeats.RUN] += 1
    return bool(repeats[Repeats.RUN] > patience and repeats[Repeats.CHANGES] > _FEWEST_CHANGES)


def longest_believed(repeats: Numbers, least: float) -> float:
    return max(float(repeats[Repeats.PATIENCE]), least) if repeats[Repeats.CHANGES] > _FEWEST_CHANGES else math.inf


def are_stuck(labels: Numbers, longest: float) -> NDArray[np.bool_]:
    """In hindsight: all of each longer run but its last label, so that some are always left."""
    ends = np.flatnonzero(np.diff(labels, append=np.nan))
    lengths = np.diff(ends, prepend=-1)
    is_stuck = np.repeat(lengths > longest, lengths)
    is_stuck[ends] = False
    return is_stuck
