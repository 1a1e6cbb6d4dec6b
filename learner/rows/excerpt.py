"""The log as it was at one moment, and the entries that a window takes of it. Any thread may use it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import NOBODY, Label, Step
from livegraft.learner.rows.ledger import joined

WINDOW_LABELS, WINDOW_STEPS = 16_384, 65_536
# However rare labels are, the log and a window try to hold this many.
FEWEST_LABELS = 4096
# What a window takes of each stream, where there are too many to take them all.
TAIL = 512
# A replay starts blank, so in a window no label is later than this many steps.
_LATEST = 1024


class Excerpt(NamedTuple):
    steps: list[Numbers]
    labels: list[Numbers]

    def newest(self, limit: int, seed: int, settled: int | None = None) -> tuple[Numbers, Numbers]:
        """Up to `limit` of the newest labels of a sample of streams, and those streams' steps among them.

        Where a default label stands in for those that never come, the labels that have come are a biased
        sample. `settled` is then the position before which every row has its label.
        """
        if not self.steps:
            return np.empty((0, Step.VALUES)), np.empty((0, Label.WIDTH))
        oldest = int(self.steps[0][0, Step.POSITION])
        stream_indexes = np.concatenate([part[:, Step.STREAM_INDEX].astype(np.int32) for part in self.steps])
        end = len(stream_indexes) if settled is None or settled <= oldest else settled - oldest
        owners = [_owners(part, stream_indexes[:end], oldest) for part in self.labels]
        is_chosen = _chosen(owners, stream_indexes.max() + 1, limit, seed)
        parts = [part[is_chosen[own]] for part, own in zip(self.labels, owners, strict=True)]
        labels = joined(parts, Label.WIDTH)[-limit:]
        positions = _fullest(np.flatnonzero(is_chosen[stream_indexes]) + oldest, labels[:, Label.POSITION])
        labels = labels[np.isin(labels[:, Label.POSITION].astype(int), positions, kind="table")]
        places = np.searchsorted(positions, labels[:, Label.POSITION])
        steps = self.steps_at(positions)
        steps[:, Step.STREAM_INDEX] = np.cumsum(is_chosen)[stream_indexes[positions - oldest]]
        labels[:, Label.STREAM_INDEX] = steps[places, Step.STREAM_INDEX]
        return steps, labels

    def steps_at(self, positions: NDArray[np.intp]) -> Numbers:
        ends = np.searchsorted(positions, [part[-1, Step.POSITION] + 1 for part in self.steps])
        wanted = zip(self.steps, np.split(positions, ends[:-1]), strict=True)
        return joined([part[own - int(part[0, Step.POSITION])] for part, own in wanted], Step.VALUES)


def _owners(labels: Numbers, stream_indexes: NDArray[np.int32], oldest: int) -> NDArray[np.int32]:
    """The stream index of each label's step; NOBODY if that is not among `stream_indexes`."""
    places = labels[:, Label.POSITION].astype(int) - oldest
    return np.where((places >= 0) & (places < len(stream_indexes)), stream_indexes.take(places, mode="clip"), NOBODY)


def _chosen(owners: list[NDArray[np.int32]], stream_count: int, limit: int, seed: int) -> NDArray[np.bool_]:
    """Stream indexes at random, until their tails hold `limit` labels."""
    counts = np.bincount(np.concatenate([[NOBODY], *owners]), minlength=stream_count)
    counts[NOBODY] = 0
    order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
    is_chosen = np.zeros(stream_count, bool)
    is_chosen[order[: np.searchsorted(np.minimum(counts[order], TAIL).cumsum(), limit) + 1]] = True
    return is_chosen


def _fullest(positions: NDArray[np.intp], labelled: Numbers) -> NDArray[np.intp]:
    """The stretch of at most WINDOW_STEPS that holds most labels, from its first label to its last.

    Where labels are too rare for that, each of the newest with a few steps before it.
    """
    if not len(labelled):
        return positions[:0]
    places = np.searchsorted(positions, np.sort(labelled))
    firsts = np.searchsorted(places, places - WINDOW_STEPS, side="right")
    last = len(places) - 1 - int(np.argmax((np.arange(len(places)) - firsts)[::-1]))
    if last + 1 - firsts[last] >= min(len(places), FEWEST_LABELS):
        return positions[places[firsts[last]] : places[last] + 1]
    run_ins = places[-FEWEST_LABELS:, None] - np.arange(WINDOW_STEPS // min(len(places), FEWEST_LABELS))
    return np.asarray(positions[np.unique(run_ins.clip(0))])


def hastened(steps: Numbers, labels: Numbers, delay: int, is_even: bool) -> Numbers:
    """A window's labels, with none very late. If `is_even`, all are as late as the usual one."""
    if not len(labels):
        return labels
    positions = np.ascontiguousarray(steps[:, Step.POSITION])
    places = np.searchsorted(positions, labels[:, Label.POSITION])
    latest = max(_LATEST, (delay + 1) * int(steps[:, Step.STREAM_INDEX].max()))
    lateness = np.searchsorted(positions, labels[:, Label.ARRIVAL]) - places
    wanted = np.minimum(int(np.median(lateness)) if is_even else lateness, latest)
    arrivals = positions.take(places + wanted - 1, mode="clip") + 1
    labels[:, Label.ARRIVAL] = np.where(is_even | (wanted < lateness), arrivals, labels[:, Label.ARRIVAL])
    return labels[np.lexsort((places, labels[:, Label.ARRIVAL]))]
