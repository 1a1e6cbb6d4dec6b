"""Each kind beside a slow, obvious version of it. `x` is [t, input]."""

from collections import defaultdict

import numpy as np
import pytest

from livegraft.builder.kinds.ensembles import MEMBERS
from livegraft.builder.kinds.layers import BUMP, LINEAR, RELU, TANH
from livegraft.builder.spec import parse, word
from tests.builder.running import outputs_of, some_labels

ROWS = 90


def weights(count):
    return np.random.default_rng(count).normal(size=count).round(2).tolist()


def squash(values):
    values = np.clip(values, -3, 3)
    return values * (27 + values**2) / (27 + 9 * values**2)


def scan(x, state, step):
    return np.array([state := step(state, row) for row in x])


def delayed(x, steps):
    return np.concatenate([np.zeros((steps, x.shape[1])), x[:-steps]])


def resonator(x, period, rate):
    turned = scan(x, 0, lambda z, row: z * (1 - rate) * np.exp(2j * np.pi / period) + rate * row[0])
    return np.column_stack([turned.real, turned.imag])


def smoothed(x, period, rate, trend_rate=0, damping=0, season_rate=0):
    level, trend, season, forecasts = 0, 0, np.zeros(max(period, 1)), [0 if period == 0 else x[0, 0]]
    for count, row in enumerate(x[1:], 1):
        value, place = row[0], int(row[1]) if period and 0 <= row[1] < period else 0
        if count <= period:
            season[place - 1] = value
            if count == period:
                level, season = season.mean(), season - season.mean()
        else:
            error, has_trend = value - season[place - 1] - level - damping * trend, trend_rate and count > 1
            gain = max(rate, (4 * count - 2) / (count**2 + count) if has_trend else 1 / count)
            level += damping * trend + gain * error
            trend = damping * trend + (max(rate * trend_rate, 6 / (count**2 + count)) * error if has_trend else 0)
            if period:
                season[place - 1] += max(season_rate, 1 / np.ceil(count / period)) * (1 - gain) * error
        forecasts.append(value if count < period else level + damping * trend + season[place])
    return np.array(forecasts)


def dense(x, inputs, units, transfer, *rest):
    matrix = np.reshape(rest, (units, -1))
    total = matrix[:, 0] + x @ matrix[:, 1:].T
    return {LINEAR: total, TANH: squash(total), RELU: total.clip(0), BUMP: 1 / (1 + total**2)}[transfer]


def leaky(x, inputs, units, rate, *rest):
    matrix = np.reshape(rest, (units, -1))
    return scan(x, np.zeros(units), lambda h, row: h + rate * (squash(matrix @ [1, *row, *h]) - h))


def gated(x, inputs, units, *rest):
    def step(h, row):
        gate, drive = squash(np.reshape(rest, (units, 2, -1)) @ [1, *row, *h]).T
        return h + (1 + gate) / 2 * (drive - h)

    return scan(x, np.zeros(units), step)


def ensemble(x, start, length, block, rest, member):
    """A row of the window is answered by the member that was fitted without it."""
    answers = np.array([[member(own, row) for own in np.reshape(rest, (MEMBERS, -1))] for row in x])
    return [
        each[(t - start) // block % MEMBERS] if start <= t < start + length else each.mean()
        for t, each in enumerate(answers)
    ]


def forest(x, inputs, outputs, start, length, block, trees, depth, unit, *rest):
    def leaf(tree, row):
        nodes, node = 2**depth - 1, 0
        while node < nodes:
            node = 2 * node + (2 if row[int(tree[2 * node])] > tree[2 * node + 1] else 1)
        return tree[nodes + node]

    return ensemble(
        x,
        start,
        length,
        block,
        rest,
        lambda own, row: unit * sum(leaf(tree, row) for tree in np.split(own, trees)),
    )


def perceptron(x, inputs, outputs, start, length, block, wide, narrow, *rest):
    def member(own, row):
        for layer, units in enumerate([wide, narrow, outputs]):
            matrix, own = np.split(own, [(len(row) + 1) * units])
            row = [1, *row] @ matrix.reshape(-1, units)
            row = squash(row) if layer < 2 else row
        return row[0]

    return ensemble(x, start, length, block, rest, member)


TREES = [number for tree in range(2 * MEMBERS) for number in (tree % 2, 0.25, 1, -1, 0, 0.75, *weights(4 + tree)[:4])]
WITHOUT_TABLES = [
    ("sum", (), lambda x: x.sum(axis=1)),
    ("sub", (), lambda x: x[:, 0] - x[:, 1]),
    ("mul", (), lambda x: x.prod(axis=1)),
    ("min", (), lambda x: x.min(axis=1)),
    ("max", (), lambda x: x.max(axis=1)),
    ("same", (), lambda x: x[:, 0] == x[:, 1]),
    ("abs", (), np.abs),
    ("threshold", (0.5,), lambda x, level: x > level),
    ("hinge", (-0.25,), lambda x, level: (x - level).clip(0)),
    ("bin", (0.75,), lambda x, width: x // width),
    ("div", (), lambda x: (x[:, 0] / np.where(x[:, 1], x[:, 1], 1e-12)).clip(-1e4, 1e4)),
    ("add", (-0.3,), lambda x, weight: x @ [1, weight]),
    ("plus", (3,), np.add),
    ("times", (-3,), np.multiply),
    *(("pow", (p,), lambda x, power: (np.abs(x).clip(1e-12) ** power).clip(0, 1e4)) for p in (-1, 0, 0.5, 3)),
    ("exp", (-1.7,), lambda x, rate: np.exp(rate * x)),
    ("log", (), lambda x: np.log(np.abs(x).clip(1e-12))),
    ("logistic", (3, 0.4), lambda x, slope, middle: 1 / (1 + np.exp(-slope * (x - middle)))),
    ("cos", (7, 0.4), lambda x, frequency, phase: np.cos(frequency * x + phase)),
    ("cap", (0.25,), np.minimum),
    ("floor", (0.25,), np.maximum),
    ("lag", (1,), delayed),
    ("lag", (5,), delayed),
    ("diff", (), lambda x: x - delayed(x, 1)),
    ("ema", (0.2,), lambda x, rate: scan(x, 0, lambda mean, row: mean + rate * (row - mean))),
    ("resonator", (7, 0.1), resonator),
    ("level", (0.2,), lambda x, *rates: smoothed(x, 0, *rates)),
    ("trend", (0.4, 0.1, 0.9), lambda x, *rates: smoothed(x, 0, *rates)),
    ("season", (3, 0.3, 0.1, 0.9, 0.2), smoothed),
    ("latch", (1,), lambda x, level: scan(x, 0, lambda held, row: row[0] if abs(row[1]) > level else held)),
    ("streak", (), lambda x: scan(x == delayed(x, 1), 0, lambda length, row: (length + 1) * row[0])),
    ("moved", (3,), lambda x, inputs: np.log(np.abs(x - delayed(x, 1)).mean(axis=1) + 1e-3)),
    *(("dense", (3, 2, transfer, *weights(8)), dense) for transfer in (LINEAR, TANH, RELU, BUMP)),
    ("leaky", (2, 3, 0.3, *weights(18)), leaky),
    ("gated", (2, 3, *weights(36)), gated),
    ("forest", (2, 1, 10, 60, 7, 2, 2, 0.5, *TREES), forest),
    ("perceptron", (2, 1, 10, 60, 7, 3, 2, *weights(MEMBERS * 20)), perceptron),
]


def some_inputs(token):
    return np.random.default_rng(0).choice([-1.25, 0, 0.5, 2], (ROWS, parse(token)[0].shape.inputs))


@pytest.mark.parametrize(("name", "args", "twin"), WITHOUT_TABLES, ids=[each[0] for each in WITHOUT_TABLES])
def test_a_kind_without_a_table(name, args, twin):
    x = some_inputs(word(name, *args))
    expected = np.reshape(twin(x, *args), (ROWS, -1))
    np.testing.assert_allclose(outputs_of(word(name, *args), x, np.zeros(ROWS), 0), expected, atol=1e-4)


def test_exponentials_and_logarithms_hold_over_many_decades():
    x = np.geomspace(1e-9, 1e3, 500)[:, None]
    np.testing.assert_allclose(outputs_of("log", x, x[:, 0], 0), np.log(x), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(outputs_of("exp[1]", np.log(x), x[:, 0], 0), x, rtol=5e-6)


def test_squash_is_close_to_tanh():
    x = np.linspace(-8, 8, 200)[:, None]
    assert np.abs(outputs_of(word("dense", 1, 1, TANH, 0, 1), x, x[:, 0], 0) - np.tanh(x)).max() < 0.025


def log_odds(outcomes):
    return np.log((sum(outcomes) + 1) / (len(outcomes) - sum(outcomes) + 1))


def earlier_alike(keys, values):
    """For each row, the values of the earlier rows with the same keys."""
    seen = defaultdict(list)
    for key, value in zip(map(tuple, keys), values, strict=True):
        yield seen[key][:]
        seen[key].append(value)


def drawers(x, labels, classes):
    for seen in earlier_alike(x, labels):
        if classes > 2:
            yield [np.log((seen.count(label) + 2 / classes) / (2 / classes)) for label in range(classes)]
        else:
            yield log_odds(seen) if classes else sum(seen) / (len(seen) + 1)


def changes(x, labels, classes):
    reference = (x[:, 0] + 1) / 2 if classes else x[:, 0]
    departures = labels == reference if classes else labels - reference
    for own, seen in zip(reference, earlier_alike(x[:, 1:], departures.tolist()), strict=True):
        if classes > 2:
            yield (np.arange(classes) == own) * (log_odds(seen) + np.log(classes / 2))
        else:
            yield (2 * own - 1) * log_odds(seen) if classes else sum(seen) / (len(seen) + 1)


def nearest(x, labels, classes):
    for t, row in enumerate(x):
        kept = slice(max(t - 16, 0), t)
        squares = (((x[kept] - row) * [1, 0.5]) ** 2).sum(axis=1) + 1e-6
        pulls = (squares.min(initial=np.inf) / squares) ** 4
        totals = np.array([pulls[labels[kept] == label].sum() for label in range(classes)])
        if classes > 2:
            yield np.log(totals + 1e-3)
        else:
            yield np.diff(np.log(totals + 0.05)) if classes else pulls @ labels[kept] / (pulls.sum() + 1e-3)


@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize(
    ("token", "twin"),
    [("drawers[2,1000]", drawers), ("changes[1,1000]", changes), ("nearest[2,16,1,0.5]", nearest)],
)
def test_a_kind_that_learns(token, twin, classes):
    random, x = np.random.default_rng(1), some_inputs(token)
    labels = some_labels(random, ROWS, classes)
    if twin is changes and classes:
        x[:, 0] = 2 * some_labels(random, ROWS, classes) - 1
    expected = np.reshape(list(twin(x, labels, classes)), (ROWS, -1))
    np.testing.assert_allclose(outputs_of(token, x, labels, classes), expected, atol=1e-3)


def test_a_drawer_forgets_at_the_rate_of_its_memory():
    labels = np.repeat([5.0, -1.0], 200)
    short, long = (outputs_of(f"drawers[0,{memory}]", np.empty((400, 0)), labels, 0)[-1] for memory in (10, 1e6))
    assert (short, long) == pytest.approx((-1, 2), abs=0.02)
