"""The readout: a bank of Kalman filters with different memories, averaged by their recent likelihood.

A filter has one block of weights for a number or for two classes. With more classes it has a block for each,
over the scalar features, and a last one that weighs the votes alike for all classes.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from livegraft.builder.compiled import Indexes, Numbers, Signals, bounded, clip, inline, kernel, routine, view
from livegraft.builder.covariance import group_size, observe, observe_weight, project
from livegraft.builder.kinds.contract import COLUMN, DUE, LABEL
from livegraft.builder.repeats import Repeats, least_patience
from livegraft.builder.scales import SATURATION, Scales, class_of

# For each filter: how much of the past it keeps at each label, and the prior variance of a weight.
NUMBER_BANK = ((1.0, 0.3), (0.9992, 0.1), (0.985, 0.1))
CLASS_BANK = ((1.0, 2.0), (0.999, 0.3), (0.99, 0.1))
# In waits for a label. A quick filter would win its share by following errors that the next prediction is too
# far ahead to share. The last forgets nothing, so that no shock reopens it: late errors come in runs.
_LATE_MEMORIES = 400, 130, math.inf
# A fleet's labels wait only for their timestamp to end, so the next prediction does share their errors. Each filter's
# memory in such waits, and its prior. None is quicker than it is for one stream.
_FLEET_BANK = (math.inf, 0.3), (60, 0.1), (8, 0.03)
# The least that a filter of a small fleet keeps. A quicker one follows the errors that its streams share.
_FLEET_KEEPS = 0.994
UNORDERED_BANK = ((1.0, 0.03), (1.0, 0.3), (1.0, 3.0))

# With two classes, a filter's margin is stretched by one plus STRETCH, of which it is SURETY sure.
KEEPS, PRIOR, SCORE, SHARE, STRETCH, SURETY, _BANK_WIDTH = range(7)
LABELS, CLASSES_SEEN, NOISE, _SHOCK, REACH, _REACH_SURETY, _MEAN_WEIGHT, _TALLY_WIDTH = range(8)
CENTRE, GAIN, _KNEE = range(3)
_FEATURES, _BEYOND, _PROJECTED, _DIRECTION, _CHANCES, _CONTRAST, _WORK_ROWS = range(7)
_FEATURE_LIMIT = 24.0
# A line seldom holds far out. Of what an input has beyond this many spreads, only the share REACH counts.
# For numbers that is learned, starting from one.
_INPUT_KNEE, _CLASS_REACH, _REACH_PRIOR, _REACH_KEEPS = 4.0, 0.25, 2.0, 0.999
# A residual has full weight up to this many mean absolute errors.
_HUBER = 5.0
_MIN_NOISE = 1e-6
# Misses beyond this many usual ones add up to a shock, once they have come to that many. One below this
# share of the labels' spread is no sign of a new rule, however unusual.
_SURPRISE, _FULL_SHOCK, _SLIGHT = 3.0, 20.0, 0.1
# A filter's share follows its recent log-likelihood, tempered. None falls so far behind that it cannot return.
_SCORE_KEEPS, _TEMPER, _MAX_LAG = 0.995, 0.35, 14.0
# However much is forgotten, no variance grows past this many times its prior.
_WIDEST = 1000.0
# How fast the noise is followed: that of all streams, and each one's against it.
_NOISE_RATE, _OWN_NOISE_RATE = 0.01, 0.015
# How fast the mean of the rows' weights is followed. Much faster, and a long spell of light rows would count in full.
_WEIGHT_RATE = 1e-4
_STRETCH_PRIOR, _STRETCH_KEEPS = 10.0, 0.999
# A class whose error is below this learns from one label in `_THINNING`, with that much more weight.
_NEGLIGIBLE, _THINNING = 2e-3, 16


class Readout(NamedTuple):
    scaling: Numbers  # [centre, gain or knee, scalar]
    weights: Numbers  # [filter, block, feature]; the first scalar feature is a constant
    # The covariance of each block's weights, as covariance.py keeps it.
    factors: Numbers  # [filter, block, feature, feature of its group]
    variances: Numbers  # [filter, block, feature]
    forgotten: Numbers  # [filter, block]: grows by one for each coordinate that is due its prior again
    bank: Numbers  # [filter, field]
    tally: Numbers
    repeats: Numbers
    work: Numbers
    votes: int
    classes: int
    least_patience: float


def blank_readout(
    scalars: Signals, votes: int, scales: Scales, wait: float = 1, knows_labels: ArrayLike = False
) -> Readout:
    """`scalars` is a sample [row, feature], which gives each feature its size. A label comes after `wait` rows.

    A scalar that `knows_labels` has no knee: where it is far out, so are they.
    """
    classes = scales.target.classes
    filters = _filters(scales, wait)
    bank = np.zeros((len(filters), _BANK_WIDTH))
    bank[:, [KEEPS, PRIOR]] = filters
    bank[:, SHARE] = 1 / len(bank)
    blocks, width = classes + 1 if classes > 2 else 1, max(scalars.shape[1] + 1, votes)
    variances = np.ones((len(bank), blocks, width)) * bank[:, PRIOR, None, None]
    variances[:, : max(blocks - 1, 1), 0] *= 10
    tally = np.zeros(_TALLY_WIDTH)
    tally[[NOISE, REACH]] = 1, _CLASS_REACH if classes else 1
    return Readout(
        scaling=_scaling(scalars, knows_labels),
        weights=np.zeros(variances.shape),
        factors=np.zeros((*variances.shape, group_size(width))),
        variances=variances,
        forgotten=np.zeros((len(bank), blocks)),
        bank=bank,
        tally=tally,
        repeats=np.zeros(Repeats.WIDTH),
        work=np.zeros((_WORK_ROWS, max(width, classes))),
        votes=votes,
        classes=classes,
        least_patience=least_patience(scales),
    )


def _filters(scales: Scales, wait: float) -> tuple[tuple[float, float], ...]:
    if not scales.is_ordered:
        return UNORDERED_BANK
    if scales.target.classes:
        return CLASS_BANK
    if 1 < wait <= scales.stream_room / 2:
        return tuple((max(1 - 1 / (waits * wait), _FLEET_KEEPS), prior) for waits, prior in _FLEET_BANK)
    if wait > 1:
        return tuple((1 - 1 / (waits * wait), max(0.3 / wait, 0.01)) for waits in _LATE_MEMORIES)
    return NUMBER_BANK


def _scaling(scalars: Signals, knows_labels: ArrayLike) -> Numbers:
    if len(scalars) < 16:
        return np.outer([0, 1, _FEATURE_LIMIT], np.ones(scalars.shape[1]))
    # Without the extremes, one of which may be wild.
    sample = np.sort(scalars[:: len(scalars) // 512 + 1].T).astype(np.float64)[:, 1:-1]
    centre = sample.mean(axis=1)
    size = np.maximum(sample.std(axis=1), np.abs(sample - centre[:, None]).max(axis=1) / 6)
    knees = np.where(knows_labels, _FEATURE_LIMIT, np.full(len(size), _INPUT_KNEE))
    return np.array([centre, 1 / np.where(size > 1e-6, size, 1), knees])


@inline
def _dot(first: Numbers, second: Numbers) -> float:
    total = 0.0
    for index in range(len(second)):
        total += first[index] * second[index]
    return total


@inline
def _sigmoid(margin: float) -> float:
    return 1 / (1 + math.exp(-clip(margin, 30.0)))


@inline
def _standardise(r: Readout, signals: Signals) -> tuple[Numbers, bool]:
    """The scalar features, and whether any is out of all proportion."""
    features, is_wild = r.work[_FEATURES, : r.scaling.shape[1] + 1], False
    features[0] = 1
    for index in range(r.scaling.shape[1]):
        value = (signals[index] - r.scaling[CENTRE, index]) * r.scaling[GAIN, index]
        is_wild |= abs(value) > _FEATURE_LIMIT
        usual = clip(value, r.scaling[_KNEE, index])
        r.work[_BEYOND, index + 1] = beyond = clip(value, _FEATURE_LIMIT) - usual
        features[index + 1] = usual + r.tally[REACH] * beyond
    return features, is_wild


@routine
def _softmax(r: Readout, member: int, features: Numbers, signals: Signals, chances: Numbers) -> None:
    top = -math.inf
    for label in range(len(chances)):
        margin = _dot(r.weights[member, label], features)
        for vote in range(r.votes):
            margin += r.weights[member, r.classes, vote] * signals[len(features) - 1 + vote * r.classes + label]
        chances[label], top = margin, max(top, margin)
    total = 0.0
    for label in range(len(chances)):
        chances[label] = math.exp(max(chances[label] - top, -30.0))
        total += chances[label]
    for label in range(len(chances)):
        chances[label] /= total


@view
def _chances(r: Readout, member: int, features: Numbers, signals: Signals) -> Numbers:
    """One filter's, for the classes seen so far."""
    chances = r.work[_CHANCES, : bounded(r.tally[CLASSES_SEEN], r.classes + 1)]
    _softmax(r, member, features, signals, chances)
    return chances


@inline
def predict(r: Readout, signals: Signals, answer: Numbers) -> None:
    """Writes a number in the network's units, or a probability for each class. NaN before any label."""
    features, _ = _standardise(r, signals)
    for index in range(len(answer)):
        answer[index] = 0 if r.tally[LABELS] else math.nan
    for member in range(len(r.bank)):
        share = r.bank[member, SHARE]
        if r.classes > 2:
            chances = _chances(r, member, features, signals)
            for label in range(len(chances)):
                answer[label] += share * chances[label]
        elif r.classes:
            margin = _dot(r.weights[member, 0], features) * (1 + r.bank[member, STRETCH])
            second = _sigmoid(margin) if r.tally[CLASSES_SEEN] > 1 else 0.0
            answer[0] += share * (1 - second)
            answer[1] += share * second
        else:
            answer[0] += share * clip(_dot(r.weights[member, 0], features), 2 * SATURATION)


@inline
def _uncertainty(r: Readout, member: int, block: int, features: Numbers) -> float:
    """The variance of a block's output. Leaves what `_update` needs in the work area."""
    return project(r.factors[member, block], r.variances[member, block], features, r.work[_PROJECTED])


@inline
def _memory(r: Readout, member: int) -> float:
    """What a filter keeps at this label. While the middle one is as far behind as can be, its past is misleading it,
    and it forgets as fast as the quickest."""
    is_misled = member == 1 and r.bank[member, SCORE] <= -_MAX_LAG * _SCORE_KEEPS
    return float(min(r.bank[member, KEEPS], r.bank[-1, KEEPS]) if is_misled else r.bank[member, KEEPS])


@routine
def _update(r: Readout, member: int, block: int, size: int, step: float, variance: float, noise: float) -> None:
    """Learns the features that `_uncertainty` saw last. The weights move by `step` times their covariance with them."""
    direction, projected = r.work[_DIRECTION, :size], r.work[_PROJECTED, :size]
    observe(r.factors[member, block], r.variances[member, block], projected, variance, noise, direction)
    for index in range(size):
        r.weights[member, block, index] += step * direction[index]


@routine
def _forget(r: Readout, member: int, block: int, size: int, keeps: float, growth: float) -> None:
    """The covariance grows by one over `keeps`, and by `growth` besides."""
    variances, prior, growth = r.variances[member, block], r.bank[member, PRIOR], growth / keeps
    for index in range(size):
        variances[index] = min(variances[index] * growth, _WIDEST * prior)
    # Forgetting alone would leave the weights loose where the inputs do not move. So each weight in turn gets
    # its prior back, as fast as that is forgotten.
    before = bounded(r.forgotten[member, block], size)
    r.forgotten[member, block] += size * (1 - keeps)
    for due in range(before, bounded(r.forgotten[member, block], 2 * size)):
        projected, direction = r.work[_PROJECTED, :size], r.work[_DIRECTION]
        observe_weight(r.factors[member, block], variances, due % size, prior, projected, direction)
    if r.forgotten[member, block] >= size:
        r.forgotten[member, block] -= size


@routine
def _learn_odds(r: Readout, member: int, block: int, x: Numbers, margin: float, label: float, weight: float) -> float:
    """A Laplace step on one yes-or-no label. Returns how far the margin moved."""
    variance = _uncertainty(r, member, block, x)
    moved, chance = 0.0, _sigmoid(margin)
    for _ in range(8):
        # Newton's method for the mode of the posterior; one step overshoots after a confident miss.
        slope = 1 + weight * variance * chance * (1 - chance)
        change = clip((weight * variance * (label - chance) - moved) / slope, 2.0)
        moved += change
        chance = _sigmoid(margin + moved)
        if abs(change) < 0.1:
            break
    _update(r, member, block, len(x), moved / (variance + 1e-300), variance, 1 / (weight * chance * (1 - chance)))
    _forget(r, member, block, len(x), r.bank[member, KEEPS], 1.0)
    return moved


@inline
def _learn_stretch(member: Numbers, margin: float, weight: float) -> float:
    """A filter grows sure more slowly than it could where classes barely overlap. One Newton step makes up for it.

    The margin is in favour of the label. Returns the log-likelihood before the step.
    """
    given = _sigmoid(margin * (1 + member[STRETCH]))
    member[SURETY] = abs(member[SURETY]) * _STRETCH_KEEPS + weight * margin**2 * max(given, 1 - given) * (1 - given)
    change = weight * margin * (1 - given) / (_STRETCH_PRIOR + member[SURETY])
    member[STRETCH] = min(max(member[STRETCH] + change, -0.5), 1.0)
    return math.log(given + 1e-4)


@inline
def _logit(chance: float) -> float:
    return math.log((chance + 1e-13) / (1 - chance + 1e-13))


@routine
def _learn_class(r: Readout, member: int, features: Numbers, signals: Signals, label: int, weight: float) -> float:
    """The votes learn first, as the label against the rest; each class then learns what is left."""
    chances = _chances(r, member, features, signals)
    given = chances[label]
    if r.votes and given < 1 - 1e-9:
        contrast = r.work[_CONTRAST, : r.votes]
        for vote in range(r.votes):
            votes, total = signals[len(features) - 1 + vote * r.classes :], 0.0
            for other in range(len(chances)):
                total += chances[other] * (votes[label] - votes[other])
            contrast[vote] = clip(total / (1 - given), _FEATURE_LIMIT)
        after = _sigmoid(_logit(given) + _learn_odds(r, member, r.classes, contrast, _logit(given), 1.0, weight))
        for other in range(len(chances)):
            chances[other] = after if other == label else chances[other] * (1 - after) / (1 - given)
    for other in range(len(chances)):
        truth = 1.0 if other == label else 0.0
        error = abs(truth - chances[other])
        if error > _NEGLIGIBLE:
            _learn_odds(r, member, other, features, _logit(chances[other]), truth, weight)
        elif error > _NEGLIGIBLE / _THINNING and (int(r.tally[LABELS]) + other) % _THINNING == 0:
            _learn_odds(r, member, other, features, _logit(chances[other]), truth, weight * _THINNING)
    return math.log(given + 1e-4)


@routine
def _learn_reach(r: Readout, beyond: Numbers, miss: float, noise: float) -> None:
    """One Newton step."""
    slope = 0.0
    for member in range(len(r.bank)):
        slope += r.bank[member, SHARE] * _dot(r.weights[member, 0], beyond) / noise
    r.tally[_REACH_SURETY] = abs(r.tally[_REACH_SURETY]) * _REACH_KEEPS + slope**2
    change = slope * miss / noise / (_REACH_PRIOR + r.tally[_REACH_SURETY])
    r.tally[REACH] = min(max(r.tally[REACH] + change, 0.0), 1.0)


@routine
def _learn_number(
    r: Readout, features: Numbers, label: float, weight: float, importance: float, own_noise: Signals, is_stuck: bool
) -> None:
    """`importance` is the row's weight in the filters' scores. `own_noise` holds the stream's recent error over
    that of all streams, less one."""
    miss = label
    for member in range(len(r.bank)):
        miss -= r.bank[member, SHARE] * _dot(r.weights[member, 0], features)
    before, ratio = r.tally[NOISE], max(1.0 + own_noise[0], 0.05)
    size = min(abs(miss), 8 * before * ratio)
    surprise = (size / (before * ratio) if abs(miss) > _SLIGHT else 0.0) - _SURPRISE
    r.tally[_SHOCK] = min(max(r.tally[_SHOCK] + surprise, 0.0), 2 * _FULL_SHOCK)
    is_shocked = r.tally[_SHOCK] > _FULL_SHOCK and r.bank[-1, KEEPS] < 1
    if is_shocked:
        # The rule has changed: the quickest filter's weights may be off by as much as explains the miss.
        for index in range(len(features)):
            r.variances[-1, 0, index] += min(miss**2 / len(features), r.bank[-1, PRIOR])
    if not is_stuck:
        r.tally[NOISE] = max(before + max(_NOISE_RATE, 1 / (r.tally[LABELS] + 2)) * (size - before), _MIN_NOISE)
        own_noise[0] += _OWN_NOISE_RATE * (size / before - ratio)
    noise = r.tally[NOISE] * max(1.0 + own_noise[0], 0.05)
    _learn_reach(r, r.work[_BEYOND, : len(features)], miss, noise)
    # A stuck label has no noise, and whichever filter is nearest to it should answer.
    unit = min(max(abs(miss), _MIN_NOISE), noise) if is_stuck else noise
    quickest = len(r.bank) - 1 if r.bank[-1, KEEPS] < 1 else 1
    for member in range(len(r.bank)):
        error, keeps = label - _dot(r.weights[member, 0], features), _memory(r, member)
        cost = (error / unit) ** 2 / math.pi
        r.bank[member, SCORE] -= importance * (cost if cost < 8 else 8 + (8 * math.log(cost / 8) if is_shocked else 0))
        if is_stuck and member != quickest:
            continue
        spread = math.pi / 2 * noise**2 * max(1.0, abs(error) / (_HUBER * noise)) / weight
        variance = _uncertainty(r, member, 0, features)
        _update(r, member, 0, len(features), error / (variance + spread), variance, spread)
        if keeps < 1:
            # The quickest filter takes a rise in the errors for a change in the world, not for more noise.
            growth = (r.tally[NOISE] / before) ** 2 if member == len(r.bank) - 1 else 1.0
            _forget(r, member, 0, len(features), keeps, growth)


@inline
def learn(r: Readout, signals: Signals, label: float, weight: float, own_noise: Signals, is_stuck: bool) -> None:
    """The label is as `label_signal` gives it. Only the ratios of weights matter. For `is_stuck` see repeats.py."""
    if not weight > 0:
        return
    mean = abs(r.tally[_MEAN_WEIGHT])
    r.tally[_MEAN_WEIGHT] = mean = mean + max(_WEIGHT_RATE, 1 / (r.tally[LABELS] + 1)) * (weight - mean)
    features, is_wild = _standardise(r, signals)
    importance = max(weight / mean, 1e-100)
    weight = importance * (0.01 if is_wild else 1.0)
    if r.classes:
        index = class_of(label)
        if not 0 <= index < r.classes:
            return
        r.tally[CLASSES_SEEN] = max(bounded(r.tally[CLASSES_SEEN], r.classes + 1), int(index) + 1)
        for member in range(len(r.bank)):
            if r.classes > 2:
                r.bank[member, SCORE] += importance * _learn_class(r, member, features, signals, int(index), weight)
            else:
                margin = _dot(r.weights[member, 0], features)
                r.bank[member, SCORE] += importance * _learn_stretch(r.bank[member], margin * label, importance)
                _learn_odds(r, member, 0, features, margin, index, weight)
    elif abs(label) < SATURATION:
        _learn_number(r, features, label, weight, importance, own_noise, is_stuck)
    r.tally[LABELS] += 1
    # Filters that sit out a stuck label can be far off, and even the least share would show it.
    _weigh_filters(r.bank, 4 * _MAX_LAG if is_stuck else _MAX_LAG)


@inline
def _weigh_filters(bank: Numbers, max_lag: float) -> None:
    best, total = -math.inf, 0.0
    for member in range(len(bank)):
        best = max(best, bank[member, SCORE])
    # Filters that forget nothing differ only in their priors, and all of the evidence decides between those.
    keeps, temper = (1.0, 1.0) if bank[-1, KEEPS] == 1 else (_SCORE_KEEPS, _TEMPER)
    for member in range(len(bank)):
        bank[member, SCORE] = max(bank[member, SCORE] - best, -max_lag) * keeps
        bank[member, SHARE] = math.exp(temper * bank[member, SCORE])
        total += bank[member, SHARE]
    for member in range(len(bank)):
        bank[member, SHARE] /= total


@kernel
def replay_readout(
    r: Readout, signals: Signals, stream_indexes: Indexes, noises: Signals, feedback: Numbers, weights: Numbers
) -> Numbers:
    """Predicts each row of `signals`, and learns each label when it is due. Each row has one of `weights`."""
    answers = np.empty((len(signals), max(r.classes, 1)))
    arrived = 0
    for t in range(len(signals)):
        predict(r, signals[t], answers[t])
        while arrived < len(feedback) and feedback[arrived, DUE] <= t:
            column = int(feedback[arrived, COLUMN])
            own_noise = noises[stream_indexes[column] :]
            learn(r, signals[column], feedback[arrived, LABEL], weights[column], own_noise, False)
            arrived += 1
    return answers
