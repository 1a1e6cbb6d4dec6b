"""A network replayed over a window from a blank start, each row predicted before its label is learned."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.builder.errors import SpecError
from livegraft.builder.families import family_of
from livegraft.builder.kinds.contract import COLUMN, DUE
from livegraft.builder.kinds.ensembles import KINDS as ENSEMBLES
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.network import Network
from livegraft.builder.readout import CENTRE, GAIN, blank_readout, replay_readout
from livegraft.builder.subnet import Subnet
from livegraft.evolver.allowance import work_a_label
from livegraft.evolver.comparison import Comparison
from livegraft.evolver.window import Replay, label_spreads

# Smaller errors than this are the rounding of float32, and no network is better for having fewer.
_ROUNDING = 2e-5
_ENSEMBLES = {kind.name for kind in (*ENSEMBLES, STACK)}


class Trial:
    """Its arrays have a row for each labelled column of the replay."""

    def __init__(self, replay: Replay, subnets: Iterable[Subnet], allowance: float = math.inf) -> None:
        """Raises SpecError if it would take the replay's work past `allowance`, or an answer is not finite."""
        self.replay, self.family = replay, family_of(replay.scales.target)
        self.network = Network(subnets, replay.scales)
        if (work := replay.work + work_a_label(self.network) * len(replay.labelled)) > allowance:
            raise SpecError("the round has no time left for this network")
        self.subnets, replay.work = self.network.subnets, work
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
        self.weights, by_column = _relative_weights(replay), np.zeros(len(replay.rows))
        # In the user's own unit, as the readout will get them once it is live.
        by_column[replay.labelled] = replay.labels[:, Label.WEIGHT]
        feedback = replay.feedback[by_column[replay.feedback[:, COLUMN].astype(int)] > 0]
        answers = replay_readout(self.readout, by_row, replay.stream_indexes, noises, feedback, by_column)
        # There is no answer until the first label is due.
        answers[: int(feedback[:, DUE].min(initial=len(answers))) + 1] = self.family.blank_answer
        if not np.isfinite(answers).all():
            raise SpecError("the network's answers are not finite")
        self.answers = answers[replay.labelled]
        # The labels before this one are a run-in, in which state and weights settle.
        self.first_scored = len(self.answers) // 12

    @cached_property
    def errors(self) -> Numbers:
        """[label, class], or one column for a number."""
        return self.family.errors(self.replay.truths, self.answers)

    @cached_property
    def noise(self) -> Numbers:
        """For a number: the root mean square error of each label's stream."""
        squares, stream_indexes = self.errors[:, 0] ** 2, self.replay.stream_indexes[self.replay.labelled]
        scored, scored_streams = squares[self.first_scored :], stream_indexes[self.first_scored :]
        scored = np.minimum(scored, np.quantile(scored, 0.997, method="lower")) + _ROUNDING**2
        totals, counts = (np.bincount(scored_streams, each, self.replay.stream_count) for each in (scored, None))
        return np.sqrt((totals + 10 * scored.mean()) / (counts + 10))[stream_indexes]  # type: ignore[no-any-return]

    @cached_property
    def least_squares(self) -> tuple[Numbers, Numbers]:
        """See `Family.least_squares`."""
        weights, pulls = self.family.least_squares(self.errors, self.answers, self.noise)
        return weights * np.sqrt(self.weights), pulls * np.sqrt(self.weights)

    @property
    def misses(self) -> Numbers:
        """With one margin: the errors in units of their usual size, with the largest cut down."""
        return self.least_squares[1]

    @cached_property
    def losses(self) -> Numbers:
        """As the log keeps them: log loss, or squared error in the label's own units."""
        return self.family.losses(self.replay.truths, self.answers, self._spreads)

    def over(self, losses: Numbers) -> Comparison:
        """This trial against other answers to the same labels. NaN is the loss of a label that had no answer."""
        noise, others = self.noise * self._spreads, np.where(np.isnan(losses), self.losses, losses)
        gains = self.family.nats(others, noise) - self.family.nats(self.losses, noise)
        return Comparison(gains * self.weights, self.replay.blocks)

    @cached_property
    def skill(self) -> float:
        """Nats over a constant answer, chosen in hindsight."""
        return self.family.skill(self.replay.truths[self.first_scored :], self.answers[self.first_scored :])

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
        for feature, owner in enumerate(self.network.scalar_owners if self.family.is_number else []):
            if self.subnets[owner].fitted_kind == "tree":
                errors = truths - self.features[feature, self.replay.labelled]
                if errors @ errors < truths @ truths / 2:
                    # On this scale no label is so large that the readout would clip it.
                    readout.scaling[[CENTRE, GAIN], feature], readout.weights[:, 0, feature + 1] = (0, 1 / 3), 3
                    return

    def recent_loss(self) -> float:
        return self.family.mean_loss(self.losses[held_back_from(len(self.losses)) :])

    @cached_property
    def _spreads(self) -> Numbers:
        return label_spreads(self.replay.scales.target, self.replay.labels)


def _relative_weights(replay: Replay) -> Numbers:
    """Of each label. Their mean is one, so that a nat is worth as much as without them."""
    weights = replay.labels[:, Label.WEIGHT]
    return np.asarray(weights * (len(weights) / (weights.sum() or 1)))


def held_back_from(labels: int) -> int:
    """The labels from this one on are kept from the search, for the gate."""
    return labels - labels // 6 - (labels > 0)
