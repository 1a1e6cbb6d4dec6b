"""Scoring candidates without the rows, beside least squares on the rows."""

import numpy as np
import pytest

from livegraft.builder.subnet import Subnet
from livegraft.evolver import gate
from livegraft.evolver.residual import Residual, _combine, _keep_novel, _weigh
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from tests.builder.running import window_of

PRODUCT, KEYED = 'x["0"] x["1"] mul', 'x["0"] x["1"] mul threshold[0] drawers[1,1000]'


def signals(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def unit(vector):
    return vector / np.linalg.norm(vector)


def live_trial(classes):
    values = signals(1500, 3).astype(float)
    truths = values[:, 0] + values[:, 0] * values[:, 1] + 0.3 * signals(1500)
    truths = np.digitize(truths, [0] if classes == 2 else [-1, 0, 1]).astype(float) if classes else truths
    return Trial(Replay(window_of(values, truths, classes)), [Subnet('x["0"]'), Subnet("hour drawers[1,100]")])


def test_weighing_sums_the_signals_of_a_vote():
    activations, mix = signals(9, 50), signals(3, 50)
    expected = [(activations[first : first + 3] * mix).sum(axis=0) for first in (6, 1)]
    np.testing.assert_allclose(_weigh(activations, np.array([6, 1], np.int32), mix), expected, atol=1e-5)


def test_what_is_novel_has_unit_length_or_none():
    weighted, known = signals(3, 50), signals(4, 50)[:3]
    known[1], weighted[2, 0] = weighted[1], np.inf
    expected = [unit(weighted[0] - known[0]), np.zeros(50), np.zeros(50)]
    _keep_novel(weighted, known)
    np.testing.assert_allclose(weighted, expected, atol=1e-6)


def test_a_signal_too_small_for_its_square_has_no_direction():
    tiny = signals(6, 50) * np.logspace(-18, -23, 6, dtype=np.float32)[:, None]
    _keep_novel(tiny, np.zeros_like(tiny))
    assert not tiny.any()


def test_several_outputs_become_their_best_blend():
    novel, pull, directions = np.array([unit(row) for row in signals(5, 50)]), signals(50), signals(3, 50)
    novel[4] = novel[3]
    expected = [novel[0], np.zeros(50), unit(np.linalg.lstsq(novel[1:4].T, pull)[0] @ novel[1:4])]
    _combine(novel, np.array([1, 0, 4]), pull, directions)
    np.testing.assert_allclose(directions, expected, atol=1e-5)


def test_a_pull_is_what_least_squares_would_gain_on_the_searchable_rows():
    live, specs = live_trial(0), [PRODUCT, 'x["2"]', 'x["0"] x["0"] sum', f"{PRODUCT} resonator[3,0.9]"]
    scored = slice(live.first_scored, gate.searchable(1500))

    def left(*rows):
        features = np.vstack([np.ones(1500), live.features, *rows]) / live.noise
        weights = np.linalg.lstsq(features.T[scored], live.misses[scored], rcond=1e-6)[0]
        return np.square(live.misses - weights @ features)[scored].sum()

    expected = [left() - left(scalars) for scalars, _ in live.replay.outputs(specs)]
    _, pulls, _ = Residual(live).directions(specs, 0.0)
    np.testing.assert_allclose(pulls**2, expected, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_the_missing_piece_pays_and_a_useless_or_known_one_does_not(classes):
    specs = [KEYED, 'x["2"] threshold[0] drawers[1,1000]', "hour drawers[1,100]"]
    _, pulls, costs = Residual(live_trial(classes)).directions(specs, 2.0)
    assert (pulls**2 / 2 > costs).tolist() == [True, False, False]


def test_a_score_does_not_depend_on_the_other_candidates():
    live = live_trial(0)
    specs = [f"{PRODUCT} hinge[{level / 100}] ema[0.5] y[{level % 9 + 1}] sum" for level in range(1, 1500)]
    residual = Residual(live)
    together = residual.directions(specs, 0.0)[1][::149]
    np.testing.assert_allclose(residual.directions(specs[::149], 0.0)[1], together, atol=0.01)
    np.testing.assert_allclose(Residual(live).directions(specs[::149], 0.0)[1], together, atol=0.01)
