"""What every kind promises. A new entry in the table of kinds is tested here as it is."""

import numpy as np
import pytest

from livegraft.builder.columns import CODE_RANGE
from livegraft.builder.entries import Label, Step
from livegraft.builder.errors import SpecError
from livegraft.builder.interpreter import run_columns
from livegraft.builder.kinds import KINDS
from livegraft.builder.spec import parse, word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.window import Replay, Window
from tests.builder.running import (
    DEPTH,
    entries,
    lone_module,
    new_engine,
    over_columns,
    scales_for,
    some_labels,
)

ROWS, STREAMS, FENCE = 120, 3, 20_000
pytestmark = pytest.mark.parametrize("name", KINDS)
each_task = pytest.mark.parametrize("classes", [0, 2, 4])


def example(name):
    return word(name, *KINDS[name].example)


def some_inputs(token, random, choices=(-1.5, 0, 0.5, 1, 2)):
    return random.choice(choices, (ROWS, parse(token)[0].shape.inputs))


def fenced(array):
    """A copy in the middle of a longer buffer, and a test of whether the rest is untouched."""
    buffer = np.full(array.size + 2 * FENCE, np.float32(-7e30))
    inner = buffer[FENCE:-FENCE].reshape(array.shape)
    inner[...] = array
    return inner, lambda: (np.append(buffer[:FENCE], buffer[-FENCE:]) == np.float32(-7e30)).all()


def run_on_garbage(token, classes, inputs, garbage, random):
    """Returns the outputs, if the module wrote nothing but them, its own stream indexes' state and its table."""
    labels, stream_indexes = some_labels(random, ROWS, classes), random.choice([1, 3], ROWS)
    frame, modules = lone_module(token, inputs, labels, classes, stream_indexes)
    frame.state[:], frame.tables[:] = (random.choice(garbage, each.shape) for each in (frame.state, frame.tables))
    fences = {part: fenced(getattr(frame, part)) for part in ("activations", "state", "tables", "scratch", "args")}
    inside = frame._replace(**{part: array for part, (array, _) in fences.items()})
    run_columns(inside, modules)
    assert [part for part, (_, is_intact) in fences.items() if not is_intact()] == []
    np.testing.assert_array_equal(inside.args, frame.args)
    np.testing.assert_array_equal(inside.state[[0, 2]], frame.state[[0, 2]])
    np.testing.assert_array_equal(inside.state[:, 0], frame.state[:, 0])
    np.testing.assert_array_equal(inside.activations[: inputs.shape[1]], frame.activations[: inputs.shape[1]])
    return inside.activations[inputs.shape[1] :]


@each_task
@pytest.mark.parametrize("garbage", [[0], [0, 1, -1, 0.5, -3, 77, 1e6, -1e6]], ids=["blank", "garbage"])
def test_finite_inputs_give_finite_outputs(name, classes, garbage):
    random, token = np.random.default_rng(0), example(name)
    inputs = some_inputs(token, random, [0, 1, -1, 1e-40, 64, CODE_RANGE, -CODE_RANGE])
    assert (np.abs(run_on_garbage(token, classes, inputs, garbage, random)) < 1e20).all()


@each_task
def test_it_stays_in_bounds_whatever_it_is_given(name, classes):
    random, token = np.random.default_rng(0), example(name)
    garbage = [0, 1, -1, 2.5, 999, -999, 3e9, 3e38, -3e38, np.inf, -np.inf, np.nan]
    outputs = run_on_garbage(token, classes, some_inputs(token, random, garbage), garbage, random)
    assert len(outputs) >= parse(token)[0].shape.outputs


def test_other_arguments_are_refused_or_safe(name):
    random, args = np.random.default_rng(0), KINDS[name].example
    variants = [args[:-1], (*args, 1), *((*args[:at], "text", *args[at + 1 :]) for at in range(len(args)))]
    for at in range(len(args)):
        variants += [(*args[:at], value, *args[at + 1 :]) for value in (-1, 0, 0.5, 1, 2, 9, 1e12, -1e12, 1e300)]
    for token in (word(name, *variant) for variant in variants):
        try:
            inputs = some_inputs(token, random)
            outputs = run_on_garbage(token, 0, inputs, [0], random)
        except SpecError:
            continue
        assert np.isfinite(outputs).all(), token


@each_task
@pytest.mark.parametrize("lateness", [0, 7])
def test_a_live_row_a_peek_and_a_long_replay_agree(name, classes, lateness):
    random, spec = np.random.default_rng(0), over_columns(example(name))
    inputs = some_inputs(example(name), random)
    steps, labels = entries(inputs, some_labels(random, ROWS, classes), STREAMS, lateness)
    scales = scales_for(inputs.shape[1], classes)
    (whole, whole_history), (engine, history) = (new_engine([spec], scales, STREAMS) for _ in range(2))
    answers = whole.advance(whole_history, steps.copy(), labels)

    for row in range(ROWS):
        step, arrived = steps[row : row + 1], labels[labels[:, Label.ARRIVAL] == row + 1]
        lasting = engine.frame.state, engine.frame.tables, engine.readout.weights, history
        before = [array.tobytes() for array in lasting]
        peeked = engine.peek(history, step)
        assert [array.tobytes() for array in lasting] == before
        np.testing.assert_array_equal(engine.advance(history, step, arrived), answers[[row]])
        np.testing.assert_allclose(peeked, answers[[row]], rtol=1e-4, atol=1e-5)

    (replayed,) = Replay(Window(steps, labels, scales, DEPTH, 0, len(labels), ROWS)).outputs([spec])
    live = engine.kept[:ROWS, : len(engine.network.features)]
    np.testing.assert_allclose(np.concatenate(replayed).T, live, rtol=1e-4, atol=1e-5)


def test_a_stream_has_its_own_state(name):
    random, token = np.random.default_rng(0), example(name)
    inputs = some_inputs(token, random)
    steps, _ = entries(inputs, np.zeros(ROWS), STREAMS)
    outputs = []
    for others in 0, 1:
        steps[steps[:, Step.STREAM_INDEX] != 1, Step.VALUES :] += others
        engine, history = new_engine([over_columns(token)], scales_for(inputs.shape[1]), STREAMS)
        engine.advance(history, steps, np.empty((0, Label.WIDTH)))
        outputs.append(engine.kept[:ROWS:STREAMS])
    np.testing.assert_array_equal(*outputs)


def test_it_can_be_said_in_words(name):
    asks = Subnet(over_columns(example(name))).asks(scales_for(8))
    assert asks
    assert "{" not in asks
