"""A challenger's engine, brought up to date from the log while the live one goes on serving."""

import numpy as np

from builder.engine import Engine
from builder.entries import Label
from builder.errors import SpecError
from builder.history import blank_history, resized_history
from builder.network import Network
from evolver.challenger import Challenger, readout_from_tree
from service.errors import Refused
from service.model.ring import enlarged
from service.model.track import Track

_SLICE = 4096


class Graft:
    """Made while the model is at rest. After that `catch_up` only reads what the model has finished writing."""

    def __init__(self, challenger: Challenger, track: Track) -> None:
        self.challenger, self._track = challenger, track
        try:
            network = Network(challenger.subnets, challenger.scales)
            self.engine = Engine(network, readout_from_tree(challenger.readout, network), 1, 1)
        except (SpecError, ValueError) as error:
            raise Refused(f"the challenger is unsound: {error}") from None
        log = track.log
        self._history = blank_history(1, track.history.shape[1])
        self._steps = log.steps.cursor(challenger.warm_from)
        first = min(log.labels.find(Label.ARRIVAL, challenger.warm_from + 1), challenger.labels_known)
        self._labels = log.labels.cursor(first)
        # Labels that have been read, and have not arrived by the last step that was.
        self._early = np.empty((0, Label.WIDTH))

    def catch_up(self) -> int:
        """Follows the log to where it is now. Returns how many rows have come since."""
        track, challenger = self._track, self.challenger
        steps_end, labels_end = track.log.mark
        # Read after the mark, so that there is room for all that is before it.
        lanes, depth, _ = track.history.shape
        if lanes != len(self._history):
            self._history = resized_history(self._history, lanes, depth)
            self.engine.add_lanes(lanes)
        self.engine.kept = enlarged(self.engine.kept, len(track.engine.kept))
        while self._steps.index < steps_end or self._labels.index < labels_end or len(self._early):
            is_whole = self._steps.index >= challenger.awaited_from
            end = min(self._steps.index + _SLICE, steps_end if is_whole else challenger.awaited_from)
            known = challenger.labels_known - self._labels.index + len(self._early)
            labels = self._early
            while self._labels.index < labels_end and (not len(labels) or labels[-1, Label.ARRIVAL] <= end):
                labels = np.concatenate(
                    [labels, self._labels.read(min(self._labels.index + _SLICE, labels_end))]
                )
            due = np.searchsorted(labels[:, Label.ARRIVAL], end, side="right")
            self.engine.follow(self._history, self._steps.read(end), labels[:due], known, is_whole)
            self._early = labels[due:]
        return track.log.mark[0] - steps_end

    def is_sound(self) -> bool:
        return bool(
            np.isfinite(self.engine.readout.weights).all() and np.isfinite(self.engine.readout.bank).all()
        )
