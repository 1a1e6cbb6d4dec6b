"""Backpropagation through time, beside a slow, obvious layer; and what the trained layer is worth."""

from dataclasses import replace

import numpy as np
import pytest

from livegraft.builder.subnet import Subnet
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers.find import Evidence
from livegraft.evolver.proposers.recurrent import UNITS, Piece, backward, blank_work, fit_recurrent, forward
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from tests.builder.running import window_of

STRANDS, STEPS, INPUTS = 3, 6, 2
REQUEST = RoundRequest((Subnet('x["0"] y[1]', "base"),))


def squash(values):
    x = np.clip(values, -3, 3)
    return x * (27 + x * x) / (27 + 9 * x * x)


def slow_loss(gated, output, piece, first_state):
    loss = 0
    for strand in range(STRANDS):
        state = first_state[:, strand].astype(float)
        for cell in range(strand, STEPS * STRANDS, STRANDS):
            inputs, state = piece.values[:-UNITS, cell], state * piece.follows[cell]
            sums = squash(gated @ [*inputs, *state])
            state = state + (1 + sums[::2]) / 2 * (sums[1::2] - state)
            miss = piece.pulls[cell] - piece.mix[cell] * (output @ [*inputs, *state])
            loss += piece.is_trained[cell] * miss**2 / 2
    return loss


def test_the_gradient_is_the_slope_of_the_loss():
    random, cells, width = np.random.default_rng(0), STEPS * STRANDS, 1 + INPUTS + UNITS
    shapes = (2 * UNITS, width), width, (UNITS, STRANDS), (width, cells), (3, cells)
    gated, output, state, values, targets = (random.normal(0, 0.5, each).astype("f4") for each in shapes)
    follows, is_trained = (random.random((2, cells)) < 0.8).astype("f4")
    piece, work = Piece(values, follows, *targets, is_trained), blank_work(cells)
    forward(gated, output, piece, state.copy(), work)
    backward(gated, output, piece, STRANDS, work)
    nudges = 1e-5 * np.eye(gated.size).reshape(-1, *gated.shape)
    slopes = [
        (slow_loss(gated + nudge, output, piece, state) - slow_loss(gated - nudge, output, piece, state)) / 2e-5
        for nudge in nudges
    ]
    assert (work.sums @ piece.values.T).ravel() == pytest.approx(slopes, abs=1e-4)


def evidence_of(window):
    trial = Trial(Replay.of(window), REQUEST.subnets)
    return Evidence(trial, trial, Profile(trial, REQUEST), REQUEST, np.random.default_rng(0))


def tank(streams, rows=3000):
    """It fills quickly and drains slowly, and is measured with noise."""
    random = np.random.default_rng(1)
    inflow, level = random.normal(size=rows), np.zeros(rows)
    for t in range(streams, rows):
        gap = inflow[t] - level[t - streams]
        level[t] = level[t - streams] + (0.7 if gap > 0 else 0.05) * gap
    return inflow[:, None], 2 * level - 2 + 0.2 * random.normal(size=rows)


@pytest.mark.parametrize("streams", [1, 5])
def test_the_spec_predicts_a_hidden_state_better(streams):
    evidence = evidence_of(window_of(*tank(streams), streams=streams))
    (find,) = fit_recurrent(evidence)
    trial = Trial(evidence.best.replay, [*REQUEST.subnets, Subnet(find.spec)])
    assert trial.recent_loss() < 0.7 * evidence.best.recent_loss()


def test_nothing_is_trained_where_order_does_not_matter():
    values, truths = tank(1)
    window, order = window_of(values, truths), np.random.default_rng(0).permutation(len(truths))
    unordered = replace(window, scales=replace(window.scales, is_ordered=False))
    for evidence in map(evidence_of, [unordered, window_of(values[order], truths[order])]):
        before = evidence.random.bit_generator.state
        assert fit_recurrent(evidence) == []
        assert evidence.random.bit_generator.state == before
