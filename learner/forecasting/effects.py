"""What seasons and inputs do to a stream's level: a decomposition by backfitting, as in STL (Cleveland et al., 1990).

A driver is a key, such as the weekday, or a numeric input. Its effect is either a multiple of the level or an amount
that is added to it. A row's effect is estimated without the row's own label, so the smoothers that run on what is
left make honest errors.
"""

import math
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, constants, inline, kernel, routine, view

# What a key's earlier occurrences keep of their weight at each new one: for a season that drifts, and one that moves.
_SLOW_KEEPS, _QUICK_KEEPS = 0.9, 0.55
# A rare effect counts half when its square is this many variances. Less would let noise into 366 days of a year.
_RARE_VARIANCES = 8.0
# In variances of the noise: how firmly the estimates' shares are held to their priors.
_PLAIN_RIDGE, _RARE_RIDGE, _INPUT_RIDGE = 15.0, 4.0, 2.0
# In choosing the shares, the oldest rows count this much beside the newest.
_OLDEST_WEIGHT = 0.3
# In the second sweep a row counts less where it missed by more than this many usual misses.
_OUTLIER = 2.0
_LEAST_MULTIPLE, _TINY = 1e-4, 1e-12


@constants
class Estimate:
    """Four estimates of a key's effect. RARE is near zero unless the key stands well out from the noise."""

    MEAN, SLOW, QUICK, RARE, COUNT = range(5)


@constants
class Tally:
    """Of one key's occurrences. An occurrence is a run of neighbouring rows with that key."""

    COUNT, WEIGHT, SUM, SQUARES, SLOW_WEIGHT, SLOW_SUM, QUICK_WEIGHT, QUICK_SUM, WIDTH = range(9)


@constants
class Line:
    """What is kept for each row while a driver is fitted. An occurrence's mean and weight stand at its last row."""

    LEVEL, DEPARTURE, WEIGHT, TRUST, SUMS, SIZES, RUN_MEAN, RUN_WEIGHT, ESTIMATES = range(9)
    WIDTH = 12


@constants
class Solved:
    """The rows below the normal equations of the estimates' shares."""

    RIGHT, SHARES, ESTIMATES, WIDTH = range(4, 8)


class Decomposition(NamedTuple):
    """One stream's drivers, and room to work. Its rows are those with labels, and then those that are asked about."""

    keys: Indexes  # [key, row]
    inputs: Numbers  # [input, row]
    # For each key and then each input: over how many rows the level is averaged. For a season, that is its length.
    windows: Indexes
    # The drivers, in the order in which they are fitted.
    order: Indexes
    effects: Numbers  # [driver, row]
    lines: Numbers  # [Line, row]
    tallies: Numbers  # [key's value, Tally]
    system: Numbers  # [Estimate or Solved, Estimate]


@view
def blank_decomposition(keys: int, key_values: int, windows: Indexes, order: Indexes, rows: int) -> Decomposition:
    return Decomposition(
        np.zeros((keys, rows), np.int32),
        np.zeros((len(windows) - keys, rows)),
        windows,
        order,
        np.zeros((len(windows), rows)),
        np.zeros((Line.WIDTH, rows + 1)),
        np.zeros((key_values, Tally.WIDTH)),
        np.zeros((Solved.WIDTH, Estimate.COUNT)),
    )


@kernel
def effects_of(
    labels: Numbers,
    keys: Indexes,
    inputs: Numbers,
    windows: Indexes,
    order: Indexes,
    key_values: int,
    is_multiple: bool,
) -> Numbers:
    """[driver, row] for one stream."""
    blank = blank_decomposition(len(keys), key_values, windows, order, keys.shape[1])
    work = Decomposition(keys, inputs, windows, order, blank.effects, blank.lines, blank.tallies, blank.system)
    decompose(work, labels, is_multiple, np.zeros(keys.shape[1]))
    return work.effects


@inline
def is_enough(labels: int, window: int) -> bool:
    return 2 * labels >= 3 * window


@routine
def decompose(work: Decomposition, labels: Numbers, is_multiple: bool, total: Numbers) -> None:
    """Fills `total` with all effects together, for as many rows as it has."""
    for t in range(len(total)):
        total[t], work.lines[Line.TRUST, t] = is_multiple, 1
        for driver in range(len(work.windows)):
            work.effects[driver, t] = 0
    for sweep in range(2):
        shortest = 0
        for driver in work.order:
            if is_enough(len(labels), work.windows[driver]):
                _refit(work, labels, driver, is_multiple, total)
                shortest = min(shortest, work.windows[driver]) if shortest else work.windows[driver]
        if shortest and not sweep:
            _departures(labels, total, shortest, is_multiple, work.lines)
            _distrust_outliers(work.lines, len(labels))


@routine
def _refit(work: Decomposition, labels: Numbers, driver: int, is_multiple: bool, total: Numbers) -> None:
    """Takes a driver's effect out of the total, estimates it from what the others leave, and puts it back."""
    effects, window = work.effects[driver, : len(total)], work.windows[driver]
    for t in range(len(total)):
        total[t] = total[t] / (1 + effects[t]) if is_multiple else total[t] - effects[t]
    _departures(labels, total, window, is_multiple, work.lines)
    if driver < len(work.keys):
        _key_effects(work, work.keys[driver, : len(total)], len(labels), effects)
    else:
        _input_effects(work.lines, work.inputs[driver - len(work.keys), : len(total)], len(labels), window, effects)
    for t in range(len(total)):
        effects[t] = max(effects[t], _LEAST_MULTIPLE - 1) if is_multiple else effects[t]
        total[t] = total[t] * (1 + effects[t]) if is_multiple else total[t] + effects[t]


@routine
def _moving_average(values: Numbers, sizes: Numbers, window: int, lines: Numbers) -> None:
    """The centred level of values over sizes. Where the window would pass an end, the nearest slope goes on."""
    count, half, level = len(values), window // 2, lines[Line.LEVEL]
    sums, totals = lines[Line.SUMS], lines[Line.SIZES]
    for t in range(count):
        sums[t + 1], totals[t + 1] = sums[t] + values[t], totals[t] + sizes[t]
    # An even window has no middle row, so its two end rows count half.
    inner = 1 - window % 2
    for t in range(half, count - half):
        low, high = t - half, t + half + 1
        size = totals[high] - totals[low] + totals[high - inner] - totals[low + inner]
        level[t] = (sums[high] - sums[low] + sums[high - inner] - sums[low + inner]) / max(size, _TINY)
    first, last = half, count - half - 1
    span = min(window, last - first)
    early, late = (level[first + span] - level[first]) / window, (level[last] - level[last - span]) / window
    for t in range(1, half + 1):
        level[first - t], level[last + t] = level[first] - t * early, level[last] + t * late


@routine
def _departures(labels: Numbers, total: Numbers, window: int, is_multiple: bool, lines: Numbers) -> None:
    """How far each label is from its level with the effects in `total`, and how much that says."""
    count, level = len(labels), lines[Line.LEVEL]
    departures, weights = lines[Line.DEPARTURE, :count], lines[Line.WEIGHT, :count]
    if is_multiple:
        _moving_average(labels, total, window, lines)
        usual = lines[Line.SUMS, count] / max(lines[Line.SIZES, count], _TINY) + _TINY
        for t in range(count):
            expected = level[t] * total[t]
            departures[t] = labels[t] / expected - 1 if expected > 1e-6 * usual else 0.0
            # A ratio to a level near zero is mostly noise.
            weights[t] = min(max(3 * level[t] / usual, 0.0), 1.0) * total[t] * lines[Line.TRUST, t]
    else:
        for t in range(count):
            departures[t], weights[t] = labels[t] - total[t], 1
        _moving_average(departures, weights, window, lines)
        for t in range(count):
            departures[t], weights[t] = departures[t] - level[t], lines[Line.TRUST, t]


@routine
def _distrust_outliers(lines: Numbers, count: int) -> None:
    trust, usual = lines[Line.TRUST, :count], 0.0
    for t in range(count):
        trust[t] = abs(lines[Line.DEPARTURE, t]) * math.sqrt(lines[Line.WEIGHT, t])
        usual += trust[t] / count
    for t in range(count):
        trust[t] = _OUTLIER * usual / trust[t] if trust[t] > _OUTLIER * usual else 1.0


@routine
def _key_effects(work: Decomposition, keys: Indexes, count: int, effects: Numbers) -> None:
    """The four estimates are mixed in the shares that foretold the occurrences best."""
    noise = _tally_occurrences(work, keys, count)
    if noise < 0:
        return
    _choose_shares(work.system, _estimate_occurrences(work, keys, count, noise))
    shares, estimates, effect = work.system[Solved.SHARES], work.system[Solved.ESTIMATES], 0.0
    for t in range(len(keys) - 1, -1, -1):
        if t >= count:
            _estimate(work.tallies[keys[t]], 0.0, 0.0, noise, estimates)
        if t >= count or work.lines[Line.RUN_WEIGHT, t]:
            effect = 0.0
            for one in range(Estimate.COUNT):
                effect += shares[one] * (estimates[one] if t >= count else work.lines[Line.ESTIMATES + one, t])
        effects[t] = effect


@routine
def _tally_occurrences(work: Decomposition, keys: Indexes, count: int) -> float:
    """Returns the variance of an occurrence of unit weight about its key's mean, or -1 if no key comes twice."""
    lines, squares, repeats, total, weight = work.lines, 0.0, 0, 0.0, _TINY
    for key in keys:
        for field in range(Tally.WIDTH):
            work.tallies[key, field] = 0
    for t in range(count):
        total, weight = total + lines[Line.WEIGHT, t] * lines[Line.DEPARTURE, t], weight + lines[Line.WEIGHT, t]
        lines[Line.RUN_WEIGHT, t] = 0
        if t + 1 == count or keys[t + 1] != keys[t]:
            tally, mean = work.tallies[keys[t]], total / weight
            if tally[Tally.COUNT]:
                miss = mean - tally[Tally.SUM] / tally[Tally.WEIGHT]
                squares += miss * miss * weight * tally[Tally.WEIGHT] / (weight + tally[Tally.WEIGHT])
                repeats += 1
            tally[Tally.COUNT] += 1
            tally[Tally.WEIGHT] += weight
            tally[Tally.SUM] += total
            tally[Tally.SQUARES] += total * mean
            lines[Line.RUN_MEAN, t], lines[Line.RUN_WEIGHT, t], total, weight = mean, weight, 0.0, _TINY
    return squares / repeats if repeats else -1.0


@inline
def _estimate(tally: Numbers, own: float, own_weight: float, noise: float, estimates: Numbers) -> None:
    """From a key's tally, less one occurrence. The two recent means start from half an occurrence of the plain one."""
    weight, count = tally[Tally.WEIGHT] - own_weight, tally[Tally.COUNT] - (own_weight > 0)
    mean = (tally[Tally.SUM] - own_weight * own) / weight if count and weight > 1e-9 else 0.0
    prior = max(weight / max(2 * count, 1), _TINY)
    estimates[Estimate.MEAN] = mean
    estimates[Estimate.SLOW] = (tally[Tally.SLOW_SUM] + prior * mean) / (tally[Tally.SLOW_WEIGHT] + prior)
    estimates[Estimate.QUICK] = (tally[Tally.QUICK_SUM] + prior * mean) / (tally[Tally.QUICK_WEIGHT] + prior)
    scatter = max(tally[Tally.SQUARES] - own_weight * own * own - weight * mean * mean, 0.0)
    variance = (noise + scatter) / max(count * weight, _TINY)
    odds = (mean * mean / (_RARE_VARIANCES * variance + _TINY * _TINY)) ** 2
    estimates[Estimate.RARE] = mean * odds / (1 + odds)


@routine
def _estimate_occurrences(work: Decomposition, keys: Indexes, count: int, noise: float) -> float:
    """Regresses each occurrence on its estimates. Returns the mean square that their plain average leaves."""
    lines, system, estimates = work.lines, work.system, work.system[Solved.ESTIMATES]
    system.fill(0)
    squares, runs = 0.0, 0
    for t in range(count):
        own, weight, tally = lines[Line.RUN_MEAN, t], lines[Line.RUN_WEIGHT, t], work.tallies[keys[t]]
        if not weight:
            continue
        _estimate(tally, own, weight, noise, estimates)
        counts = weight * (_OLDEST_WEIGHT + (1 - _OLDEST_WEIGHT) * (t / count) ** 2)
        for one in range(Estimate.COUNT):
            lines[Line.ESTIMATES + one, t] = estimates[one]
            system[Solved.RIGHT, one] += counts * estimates[one] * own
            for other in range(Estimate.COUNT):
                system[one, other] += counts * estimates[one] * estimates[other]
        squares, runs = squares + counts * own * own, runs + 1
        tally[Tally.SLOW_WEIGHT] = _SLOW_KEEPS * tally[Tally.SLOW_WEIGHT] + weight
        tally[Tally.SLOW_SUM] = _SLOW_KEEPS * tally[Tally.SLOW_SUM] + weight * own
        tally[Tally.QUICK_WEIGHT] = _QUICK_KEEPS * tally[Tally.QUICK_WEIGHT] + weight
        tally[Tally.QUICK_SUM] = _QUICK_KEEPS * tally[Tally.QUICK_SUM] + weight * own
    pull = size = 0.0
    for one in range(Estimate.RARE):
        pull += system[Solved.RIGHT, one] / Estimate.RARE
        for other in range(Estimate.RARE):
            size += system[one, other] / Estimate.RARE**2
    slope = min(max(pull / (size + _TINY * _TINY), 0.0), 1.0)
    for one in range(Estimate.RARE):
        system[Solved.SHARES, one] = slope / Estimate.RARE
    return max(squares - 2 * slope * pull + slope * slope * size, _TINY * _TINY) / runs


@routine
def _choose_shares(system: Numbers, noise: float) -> None:
    """Non-negative ridge regression by coordinate descent, drawn towards the shares that it starts from."""
    right, shares = system[Solved.RIGHT], system[Solved.SHARES]
    for one in range(Estimate.COUNT):
        ridge = noise * (_RARE_RIDGE if one == Estimate.RARE else _PLAIN_RIDGE)
        system[one, one] += ridge
        right[one] += ridge * shares[one]
    for _ in range(60):
        for one in range(Estimate.COUNT):
            left = right[one]
            for other in range(Estimate.COUNT):
                left -= system[one, other] * shares[other]
            shares[one] = max(shares[one] + left / system[one, one], 0.0)
    whole = max(shares[Estimate.MEAN] + shares[Estimate.SLOW] + shares[Estimate.QUICK] + shares[Estimate.RARE], 1.0)
    for one in range(Estimate.COUNT):
        shares[one] /= whole


@routine
def _input_effects(lines: Numbers, values: Numbers, count: int, window: int, effects: Numbers) -> None:
    """A line through how the labels and the input depart from their levels. A missing value has no effect."""
    centre, known, ones = 0.0, 0, lines[Line.RUN_WEIGHT]
    for t in range(count):
        if not math.isnan(values[t]):
            centre, known = centre + values[t], known + 1
    for t in range(len(values)):
        effects[t], ones[t] = 0.0 if math.isnan(values[t]) else values[t] - centre / max(known, 1), 1
    _moving_average(effects[:count], ones, window, lines)
    size = pull = squares = 0.0
    for t in range(count):
        moved, weight, departure = effects[t] - lines[Line.LEVEL, t], lines[Line.WEIGHT, t], lines[Line.DEPARTURE, t]
        size, pull = size + weight * moved * moved, pull + weight * moved * departure
        squares += weight * departure * departure
    slope = pull / size if size > 1e-9 else 0.0
    explained = slope * pull
    slope *= explained / (explained + _INPUT_RIDGE * abs(squares - explained) / count + _TINY * _TINY)
    for t in range(len(values)):
        effects[t] *= slope
