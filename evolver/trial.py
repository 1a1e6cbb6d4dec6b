"""A network replayed over a window from a blank start, each row predicted before its label is learned."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import FLOOR, Label
from livegraft.builder.kinds.ensembles import KINDS as ENSEMBLES
from livegraft.builder.network import Network
from livegraft.builder.readout import CENTRE, GAIN, blank_readout, replay_readout
from livegraft.builder.scales import SATURATION
from livegraft.builder.subnet import Subnet
from livegraft.evolver.window import Replay, label_spreads

# A miss counts in full up to this many root mean squares, and not at all beyond the second.
_HUBER, _WILD = 4.0, 60.0
# Smaller errors than this are the rounding of float32, and no network is better for having fewer.
_ROUNDING = 2e-5
_ENSEMBLES = {kind.name for kind in ENSEMBLES}


class Trial:
    """Its arrays have a row for each labelled column of the replay."""

    def __init__(self, replay: Replay, subnets: Iterable[Subnet]) -> None:
        self.replay = replay
        self.network = Network(subnets, replay.scales)
        self.subnets = self.network.subnets
        outputs = replay.outputs([subnet.spec for subnet in self.subnets])
        parts = [scalars for scalars, _ in outputs] + [votes for _, votes in outputs]
        # [feature, column]
        self.features = np.concatenate([np.empty((0, len(replay.rows)), np.float32), *parts])
        by_row = np.ascontiguousarray(self.features.T)
        scalars, votes = len(self.network.scalar_owners), len(self.network.vote_owners)
        self.readout = blank_readout(
            by_row[:, :scalars], votes, replay.scales, replay.wait, self.network.knows_labels()
        )
        self._trust_ensembles()
        self._trust_tree()
        noises = np.zeros(replay.stream_count, np.float32)
        answers = replay_readout(self.readout, by_row, replay.stream_indexes, noises, replay.feedback)[replay.labelled]
        self.classes = replay.scales.target.classes
        self.answers = np.nan_to_num(answers, nan=1 / self.classes if self.classes else 0)
        # The labels before this one are a run-in, in which state and weights settle.
        self.first_scored = len(answers) // 12

    @cached_property
    def errors(self) -> Numbers:
        """[label, class], or one column for a number."""
        truths = self.replay.truths[:, None]
        if self.classes:
            return (truths == 2 * np.arange(self.classes) - 1) - self.answers  # type: ignore[no-any-return]
        return np.where(np.abs(truths) < SATURATION, truths - self.answers, 0)

    @cached_property
    def noise(self) -> Numbers:
        """For a number: the root mean square error of each label's stream."""
        squares, stream_indexes = self.errors[:, 0] ** 2, self.replay.stream_indexes[self.replay.labelled]
        scored, scored_streams = squares[self.first_scored :], stream_indexes[self.first_scored :]
        scored = np.minimum(scored, np.quantile(scored, 0.997, method="lower")) + _ROUNDING**2
        totals, counts = (np.bincount(scored_streams, each, self.replay.stream_count) for each in (scored, None))
        return np.sqrt((totals + 10 * scored.mean()) / (counts + 10))[stream_indexes]  # type: ignore[no-any-return]

    @cached_property
    def misses(self) -> Numbers:
        """For a number: the errors in units of the noise, with the largest cut down."""
        return np.clip(self.errors[:, 0] / self.noise, -2 * _HUBER, 2 * _HUBER)

    @cached_property
    def losses(self) -> Numbers:
        """As the log keeps them: log loss, or squared error in the label's own units."""
        if self.classes:
            truths = self.replay.labels[:, Label.VALUE].astype(int)
            return np.asarray(-np.log(np.maximum(self.answers[np.arange(len(truths)), truths], FLOOR)))
        return (self.errors[:, 0] * self._spreads) ** 2

    def gains(self, losses: Numbers) -> Numbers:
        """How many nats better than this trial's each of these losses is. An unknown loss gains nothing."""
        if self.classes:
            return np.nan_to_num(self.losses - losses)
        unit = np.maximum(self.noise * self._spreads, 1e-300)
        return np.nan_to_num(_huber(np.sqrt(self.losses) / unit) - _huber(np.sqrt(losses) / unit))

    @cached_property
    def skill(self) -> float:
        """Nats over a constant answer, chosen in hindsight."""
        truths, scored = self.replay.truths[self.first_scored :], slice(self.first_scored, None)
        if self.classes:
            counts = np.unique(truths, return_counts=True)[1]
            return float(-counts @ np.log(counts / len(truths)) - self.losses[scored].sum())
        spread, error = np.abs(truths - np.median(truths)).mean(), np.abs(self.errors[scored]).mean()
        return float(len(truths) * np.log((spread + 1e-12) / (error + 1e-12)))

    def _trust_ensembles(self) -> None:
        """They start with the weight that they were fitted to have, which few rows would be slow to teach."""
        weights, scaling = self.readout.weights, self.readout.scaling
        is_ensemble = np.array([subnet.fitted_kind in _ENSEMBLES for subnet in self.subnets], bool)
        share = 1 / max(is_ensemble.sum(), 1)
        weights[:, -1, np.flatnonzero(is_ensemble[self.network.vote_owners])] = share
        for feature in np.flatnonzero(is_ensemble[self.network.scalar_owners]):
            weights[:, 0, feature + 1] = share / scaling[GAIN, feature]
            weights[:, 0, 0] += share * scaling[CENTRE, feature]

    def _trust_tree(self) -> None:
        """A tree that answers the label starts with a weight of one, which few rows could not teach."""
        readout, truths = self.readout, self.replay.truths
        for feature, owner in enumerate([] if readout.classes else self.network.scalar_owners):
            if self.subnets[owner].fitted_kind == "tree":
                errors = truths - self.features[feature, self.replay.labelled]
                if errors @ errors < truths @ truths / 2:
                    # On this scale no label is so large that the readout would clip it.
                    readout.scaling[[CENTRE, GAIN], feature], readout.weights[:, 0, feature + 1] = (0, 1 / 3), 3
                    return

    def recent_loss(self) -> float:
        return mean_loss(self.losses[held_back_from(len(self.losses)) :], self.classes)

    @cached_property
    def _spreads(self) -> Numbers:
        return label_spreads(self.replay.scales.target, self.replay.labels)


def held_back_from(labels: int) -> int:
    """The labels from this one on are kept from the search, for the gate."""
    return labels - labels // 6 - (labels > 0)


def mean_loss(losses: Numbers, classes: int) -> float:
    """Log loss or root mean square error, over the losses that are known."""
    known = losses[~np.isnan(losses)]
    mean = float(known.mean()) if len(known) else np.nan
    return mean if classes else mean**0.5


def _huber(misses: Numbers) -> Numbers:
    inner = np.minimum(misses, _HUBER)
    return inner * (np.minimum(misses, _WILD) - inner / 2)
