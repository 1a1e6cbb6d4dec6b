"""A challenger's engine, brought up to date from the log while the live one goes on serving."""

import copy

import numpy as np

from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label
from livegraft.builder.errors import SpecError
from livegraft.builder.history import blank_history
from livegraft.builder.network import Network
from livegraft.evolver.challenger import Challenger, Replayed, readout_from_tree
from livegraft.intake.errors import Refused
from livegraft.learner.answering.recalibration import Recalibration
from livegraft.learner.rows.ring import enlarged
from livegraft.learner.track import Track

_SLICE = 4096


class Graft:
    """Made while the model is at rest. After that `catch_up` only reads what the model has finished writing.

    What it becomes depends on where in the log it is begun and committed, and never on when it caught up.
    """

    def __init__(self, challenger: Challenger, track: Track, is_forced: bool = False) -> None:
        """A forced graft is part of a write, and is committed without a last check of its weights."""
        if not (0 <= challenger.warm_from <= track.rows and 0 <= challenger.awaited_from <= track.rows):
            raise Refused("the challenger is unsound: it is for other rows")
        if not all(np.isfinite(array).all() for array in challenger.readout.values()):
            raise Refused("the challenger is unsound: its weights are not finite")
        self.challenger, self.is_forced, self._track, log = challenger, is_forced, track, track.log
        first = min(log.labels.find(Label.ARRIVAL, challenger.warm_from + 1), challenger.labels_known)
        self._origins = log.steps.cursor(challenger.warm_from), log.labels.cursor(first)
        self._history = blank_history(0, 1)
        self._mark, self._awaited_from = log.mark, track.awaited_from
        self._excerpt = log.excerpt(int(challenger.replayed[:, Replayed.POSITION].min(initial=track.rows)))
        self._scoring = track.scoring._replace(support=track.support._replace(seen=track.support.seen.copy()))

    def catch_up(self) -> int:
        """Follows the log to where it is now. Returns how many rows have come since."""
        track = self._track
        # The model may be writing. In this order, each of these covers the one before.
        awaited_from, (steps_end, labels_end), shape = track.awaited_from, track.log.mark, track.history.shape
        if shape != self._history.shape:
            self._begin(*shape[:2])
            self._follow_to(*self._mark, self._awaited_from)
            replayed = self.challenger.replayed
            self.recalibration = Recalibration.of(self.engine, self._history, replayed, self._excerpt, self._scoring)
        self._follow_to(steps_end, labels_end, awaited_from)
        return track.rows - steps_end

    def _follow_to(self, steps_end: int, labels_end: int, awaited_from: int) -> None:
        self._reserve(steps_end - awaited_from, labels_end)
        while self._steps.index < steps_end or self._labels.index < labels_end or len(self._early):
            self._follow(steps_end, labels_end)

    def _begin(self, stream_count: int, depth: int) -> None:
        """Again if the model has grown meanwhile, since that can change how far back a lag sees."""
        try:
            network = Network(self.challenger.subnets, self.challenger.scales)
            self.engine = Engine(network, readout_from_tree(self.challenger.readout, network), stream_count, 1)
        except (SpecError, ValueError, KeyError) as error:
            raise Refused(f"the challenger is unsound: {error}") from None
        # These are cached, and the commit has no time for them.
        _ = network.parts, self._track.engine.network.parts
        self._history = blank_history(stream_count, depth)
        self._steps, self._labels = map(copy.copy, self._origins)
        # Labels that have been read, and have not arrived by the last step that was.
        self._early = np.empty((0, Label.WIDTH))

    def _reserve(self, awaited: int, labels_end: int) -> None:
        """Each step's signals must be kept until its label comes."""
        first = self._origins[0].index
        for part in copy.copy(self._labels).parts(labels_end):
            waits = part[:, Label.ARRIVAL] - part[:, Label.POSITION]
            awaited = int(waits.max(where=part[:, Label.POSITION] >= first, initial=awaited))
        self.engine.kept = enlarged(self.engine.kept, awaited)

    def _follow(self, steps_end: int, labels_end: int) -> None:
        """One slice of steps, with the labels that arrived among them."""
        challenger, labels = self.challenger, self._early
        is_whole = self._steps.index >= challenger.awaited_from
        end = min(self._steps.index + _SLICE, steps_end if is_whole else challenger.awaited_from)
        known = challenger.labels_known - self._labels.index + len(labels)
        while self._labels.index < labels_end and (not len(labels) or labels[-1, Label.ARRIVAL] <= end):
            labels = np.concatenate([labels, self._labels.read(min(self._labels.index + _SLICE, labels_end))])
        due = np.searchsorted(labels[:, Label.ARRIVAL], end, side="right")
        self.engine.follow(self._history, self._steps.read(end), labels[:due], known, is_whole)
        self._early = labels[due:]


def is_sound(engine: Engine) -> bool:
    return bool(np.isfinite(engine.readout.weights).all() and np.isfinite(engine.readout.bank).all())
