"""One object for each kind of label: its link, loss, gradient and curvature. Callers never ask which they have.

Three kinds of array pass through a family, each with a row for each label:
- truths are label signals, as `scales.label_signal` gives them;
- answers are means: one column for a number, in the network's units, or one for each class's probability;
- margins are answers on the scale of the link, with `vote_width` columns. They are what a fit adds up.

Compiled code cannot call these objects, so the readout and the module kinds read `Target.classes` instead.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.entries import FLOOR
from livegraft.builder.scales import SATURATION, Target

Floats = TypeVar("Floats", Numbers, Signals)

# A number's tails, in units of its noise. The loss is normal up to the first, then linear (Huber, 1964), and
# flat beyond the second. Lower limits resist faulty labels better, and learn less from real extremes.
HUBER, WILD = 4.0, 40.0


@dataclass(frozen=True)
class Family(ABC):
    # Room for classes, as in Target.
    classes: int

    is_number: ClassVar[bool] = False
    # The names of the mean loss, and of the share of labels that an answer got right.
    metric: ClassVar[str] = "log_loss"
    hit_rate: ClassVar[str] = "accuracy"
    # The most that `curvature` gives.
    peak_curvature: ClassVar[float] = 0.25

    @property
    def vote_width(self) -> int:
        return 1

    @property
    def takes_scalars(self) -> bool:
        """Whether one signal can move the answer. If not, only a vote can be scored as a candidate."""
        return self.vote_width == 1

    @property
    @abstractmethod
    def blank_answer(self) -> float:
        """What stands in for an answer before any label is known."""

    @abstractmethod
    def link(self, answers: Numbers) -> Numbers:
        """Answers to margins."""

    @abstractmethod
    def mean(self, margins: Floats) -> Floats:
        """Margins to the expected value of `targets`."""

    @abstractmethod
    def targets(self, truths: Numbers) -> Numbers:
        """What the `mean` of a perfect fit would be."""

    @abstractmethod
    def curvature(self, means: Floats) -> Floats:
        """The second derivative of the loss in each margin."""

    @abstractmethod
    def fit_losses(self, targets: Floats, means: Floats) -> Floats:
        """The nats that a fit minimises. Its gradient in the margins is `means - targets`."""

    @abstractmethod
    def errors(self, truths: Numbers, answers: Numbers) -> Numbers:
        """The label less the answer, in the shape of the answers."""

    @abstractmethod
    def losses(self, truths: Numbers, answers: Numbers, spreads: Numbers) -> Numbers:
        """As the log keeps them. `spreads` are the size of one unit of each label's signal."""

    @abstractmethod
    def nats(self, losses: Numbers, noise: Numbers) -> Numbers:
        """Logged losses as negative log-likelihoods. `noise` is the usual error, in the label's own units."""

    @abstractmethod
    def skill(self, truths: Numbers, answers: Numbers) -> float:
        """Nats over the best constant answer."""

    @abstractmethod
    def least_squares(self, errors: Numbers, answers: Numbers, noise: Numbers) -> tuple[Numbers, Numbers]:
        """The loss near these answers as a least-squares problem, in which half a square is a nat.

        Returns the weights of a signal, [signal of a vote, label], and the weighted errors that it should fit.
        """

    def reported(self, mean_loss: float) -> float:
        """A mean of logged losses as the `metric`."""
        return mean_loss

    def mean_loss(self, losses: Numbers) -> float:
        """The `metric` of those logged losses that are known."""
        known = losses[~np.isnan(losses)]
        return self.reported(float(known.mean())) if len(known) else np.nan


class Number(Family):
    """Normal errors with heavy tails. The log keeps squared errors."""

    is_number = True
    metric, hit_rate = "rmse", "coverage"
    peak_curvature = 1.0

    @property
    def blank_answer(self) -> float:
        return 0.0

    def link(self, answers: Numbers) -> Numbers:
        return answers

    def mean(self, margins: Floats) -> Floats:
        return margins

    def targets(self, truths: Numbers) -> Numbers:
        return truths[:, None]

    def curvature(self, means: Floats) -> Floats:
        return np.ones_like(means)

    def fit_losses(self, targets: Floats, means: Floats) -> Floats:
        return np.asarray(np.square(means - targets)[:, 0] / 2)

    def errors(self, truths: Numbers, answers: Numbers) -> Numbers:
        """A saturated label has lost its size, and counts as no error."""
        return np.where(np.abs(truths) < SATURATION, truths - answers[:, 0], 0)[:, None]

    def losses(self, truths: Numbers, answers: Numbers, spreads: Numbers) -> Numbers:
        return (self.errors(truths, answers)[:, 0] * spreads) ** 2

    def nats(self, losses: Numbers, noise: Numbers) -> Numbers:
        misses = np.sqrt(losses) / np.maximum(noise, 1e-300)
        inner = np.minimum(misses, HUBER)
        return np.asarray(inner * (np.minimum(misses, WILD) - inner / 2))

    def skill(self, truths: Numbers, answers: Numbers) -> float:
        spread, error = np.abs(truths - np.median(truths)).mean(), np.abs(self.errors(truths, answers)).mean()
        return float(len(truths) * np.log((spread + 1e-12) / (error + 1e-12)))

    def least_squares(self, errors: Numbers, answers: Numbers, noise: Numbers) -> tuple[Numbers, Numbers]:
        return 1 / noise[None], np.clip(errors[:, 0] / noise, -2 * HUBER, 2 * HUBER)

    def reported(self, mean_loss: float) -> float:
        return float(abs(mean_loss) ** 0.5)


class _Classes(Family):
    """The log keeps log losses."""

    @property
    def blank_answer(self) -> float:
        return 1 / self.classes

    def curvature(self, means: Floats) -> Floats:
        return np.asarray(means * (1 - means))

    def errors(self, truths: Numbers, answers: Numbers) -> Numbers:
        return self._one_hot(truths) - answers

    def losses(self, truths: Numbers, answers: Numbers, spreads: Numbers) -> Numbers:
        return self._log_losses(truths, answers)

    def nats(self, losses: Numbers, noise: Numbers) -> Numbers:
        return losses

    def skill(self, truths: Numbers, answers: Numbers) -> float:
        counts = np.unique(truths, return_counts=True)[1]
        return float(-counts @ np.log(counts / len(truths)) - self._log_losses(truths, answers).sum())

    def _one_hot(self, truths: Numbers) -> Numbers:
        return np.asarray(truths[:, None] == 2 * np.arange(self.classes) - 1, np.float64)

    def _log_losses(self, truths: Numbers, answers: Numbers) -> Numbers:
        given = answers[np.arange(len(truths)), (truths.astype(int) + 1) // 2]
        return np.asarray(-np.log(np.maximum(given, FLOOR)))


class TwoClasses(_Classes):
    """The margin is the log-odds of the second class."""

    def link(self, answers: Numbers) -> Numbers:
        return np.diff(np.log(answers + FLOOR))

    def mean(self, margins: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-np.clip(margins, -20, 20))))

    def targets(self, truths: Numbers) -> Numbers:
        return self._one_hot(truths)[:, 1:]

    def fit_losses(self, targets: Floats, means: Floats) -> Floats:
        return np.asarray(-np.log(1 - np.abs(means - targets)[:, 0] + 1e-4))

    def least_squares(self, errors: Numbers, answers: Numbers, noise: Numbers) -> tuple[Numbers, Numbers]:
        # A confident miss has almost no curvature, and would pull without limit.
        weights = np.sqrt(np.maximum(self.curvature(answers[:, 1]), (errors[:, 1] / HUBER) ** 2) + 1e-6)
        return weights[None], errors[:, 1] / weights


class ManyClasses(_Classes):
    """A margin for each class, under a softmax."""

    @property
    def vote_width(self) -> int:
        return self.classes

    def link(self, answers: Numbers) -> Numbers:
        return np.asarray(np.log(answers + FLOOR))

    def mean(self, margins: Floats) -> Floats:
        odds = np.exp(np.clip(margins, -40, 40))
        # A product sums a short last axis several times faster than `sum` does.
        return np.asarray(odds / (odds @ np.ones((odds.shape[-1], 1), odds.dtype)))

    def targets(self, truths: Numbers) -> Numbers:
        return self._one_hot(truths)

    def fit_losses(self, targets: Floats, means: Floats) -> Floats:
        return np.asarray(-np.log(means[targets > 0] + 1e-4))

    def least_squares(self, errors: Numbers, answers: Numbers, noise: Numbers) -> tuple[Numbers, Numbers]:
        # A vote becomes each row's gradient, whose square stands in for the curvature (Berndt et al., 1974).
        return errors.T, np.ones(len(errors))


def family_of(target: Target) -> Family:
    return {0: Number, 2: TwoClasses}.get(target.classes, ManyClasses)(target.classes)
