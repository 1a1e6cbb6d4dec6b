"""What an ensemble is fitted to: some signals, and what a network without ensembles makes of each label."""

import itertools
from dataclasses import dataclass

import numpy as np

from livegraft.builder.compiled import Numbers, Signals
from livegraft.builder.entries import Label, Step
from livegraft.builder.families import WILD, Family
from livegraft.builder.kinds.ensembles import MEMBERS
from livegraft.builder.spec import word
from livegraft.evolver.profile import Profile, drawers
from livegraft.evolver.trial import Trial, held_back_from
from livegraft.evolver.window import Replay, Rows

MIN_LABELS = 100
_BLOCKS = 2 * MEMBERS
_MAX_NUMBERS, _MAX_DIFFERENCED = 128, 16
# The spans of `visits`, in rows and at most in seconds, and the categories that get them.
_VISIT_ROWS, _LONGEST_SPAN, _MAX_VISITED = (32, 1024), 1 << 21, 8


@dataclass(frozen=True)
class TrainingSet:
    inputs: list[str]
    values: Signals  # [label, input]
    # [label, output]. For a number the offsets are zero, and the truths are its errors in units of `unit`.
    offsets: Signals
    truths: Signals
    weights: Signals
    unit: float
    family: Family
    # The member that must not see each label, and the arguments that say so: start, length, block.
    folds: Rows
    blocks: tuple[int, int, int]

    def loss(self, means: Signals) -> float:
        """In nats, over all labels."""
        return float(self.weights @ self.family.fit_losses(self.truths, means))

    def spec(self, kind: str, inputs: list[str], *args: float) -> str:
        return " ".join([*inputs, word(kind, len(inputs), self.truths.shape[1], *self.blocks, *args)])


def training_set(plain: Trial, profile: Profile, inputs: list[str], doubt: float) -> TrainingSet | None:
    if not inputs or len(plain.answers) < MIN_LABELS:
        return None
    values = np.ascontiguousarray(plain.replay.scalars(inputs).T)
    return TrainingSet(inputs, values, *shortfall(plain, profile, doubt), plain.family, *_folds(plain.replay))


def shortfall(plain: Trial, profile: Profile, doubt: float) -> tuple[Signals, Signals, Signals, float]:
    """The offsets, truths, weights and unit of a fit that adds to a network, as in `TrainingSet`.

    `doubt` is the share of the network's answer that is left for the fit to find in its own way. The readout then
    averages two opinions, which is better than correcting one.
    """
    family = plain.family
    if family.is_number:
        unit = float(np.median(plain.noise))
        truths = _number_targets(plain, profile, doubt, unit)
        offsets, weights = np.zeros_like(truths), np.minimum((unit / plain.noise) ** 2, 10)
        weights[: min(plain.first_scored, 200)] = 0
    else:
        seen = classes_seen(plain)
        offsets = family.link(plain.answers)[:, :seen] * (1 - doubt)
        truths = family.targets(plain.replay.truths)[:, :seen]
        weights, unit = np.ones(len(truths)), 1.0
    arrays = [np.ascontiguousarray(each, np.float32) for each in (offsets, truths, weights * plain.weights)]
    return arrays[0], arrays[1], arrays[2], unit


def classes_seen(plain: Trial) -> int:
    return 0 if plain.family.is_number else int(plain.replay.labels[:, Label.VALUE].max(initial=0)) + 1


def _number_targets(plain: Trial, profile: Profile, doubt: float, unit: float) -> Numbers:
    answers = plain.answers[:, 0] - (plain.replay.scalars([profile.newest])[0] if profile.has_momentum else 0)
    # Where the network is precise, a large part of its answer would drown its errors.
    doubted = answers * min(doubt, 2 * doubt * unit / (answers.std() + 1e-9))
    errors = np.clip(plain.errors[:, 0], -WILD * plain.noise, WILD * plain.noise)
    return np.asarray((errors + doubted) / unit)[:, None]


def _folds(replay: Replay) -> tuple[Rows, tuple[int, int, int]]:
    positions = replay.positions[replay.labelled]
    start, end, block = int(positions.min()), int(positions.max()) + 1, 1
    if replay.scales.is_ordered:
        # The held-back labels are one block, so the member that answers them knows nothing of their time.
        block = max(end - int(positions[held_back_from(len(positions))]), -(-(end - start) // _BLOCKS))
        start = end - _BLOCKS * block
    # As the module computes them, from arguments in float32.
    return (positions - np.float32(start)).astype(int) // block % MEMBERS, (start, end - start, block)


def visits(plain: Trial, profile: Profile) -> list[str]:
    """For events: how often each id has come lately, over two spans. The shorter tells the time since it last did."""
    if not (profile.is_ordered and profile.is_irregular):
        return []
    times = plain.replay.window.steps[:, Step.TIME]
    # A power of two, so that a refit asks for the same modules, which keep their counts.
    gap = 2.0 ** np.round(np.log2((np.nanmax(times) - np.nanmin(times)) / len(times)))
    spans = sorted({float(np.clip(gap * rows, 1, _LONGEST_SPAN)) for rows in _VISIT_ROWS})
    return [f"moment {key} {word('visits', 1, span)}" for key in profile.categories[:_MAX_VISITED] for span in spans]


def ensemble_inputs(plain: Trial, profile: Profile) -> list[str]:
    """The columns, the recent past if that matters, and the small subnets that evolution has found."""
    inputs = profile.numbers[:_MAX_NUMBERS] + profile.calendar
    inputs += visits(plain, profile)
    if not profile.family.takes_scalars:
        inputs += [flag for flag in profile.flags if flag.startswith("is") and flag.endswith('"]')][:64]
        if profile.has_momentum:
            inputs += ["last", "last streak"]
        return inputs
    inputs += [drawers(key) for key in profile.categories[:_MAX_NUMBERS]]
    if profile.has_momentum:
        labels = profile.labels()
        inputs += labels[:8] + [word("y", lag) for lag in profile.seasons if lag in profile.lags]
        if profile.family.is_number:
            inputs += [f"{newer} {older} sub" for newer, older in itertools.pairwise(labels)]
        if len(profile.numbers) <= _MAX_DIFFERENCED:
            inputs += [f"{number} diff" for number in profile.numbers]
    found = zip(plain.subnets, plain.network.outputs, strict=True)
    inputs += [subnet.spec for subnet, outputs in found if len(outputs) == 1 and len(subnet.spec) < 2000]
    return list(dict.fromkeys(inputs))
