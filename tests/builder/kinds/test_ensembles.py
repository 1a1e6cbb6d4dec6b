"""A block of rows goes through other code than a single row does."""

import numpy as np
import pytest

from livegraft.builder.kinds.contract import MAX_INPUTS, MAX_UNITS
from livegraft.builder.kinds.ensembles import MAX_DEPTH, MEMBERS
from livegraft.builder.spec import rounded, word
from livegraft.builder.vectors import WIDTH
from tests.builder.kinds.test_contract import ROWS, run_on_garbage
from tests.builder.running import outputs_of

# The first position, length and block length of a window, one of whose blocks holds a whole block of rows.
WINDOW = WIDTH, 2 * WIDTH - 3, WIDTH + 5


def forest(random, inputs, outputs, trees, depth):
    count, nodes = MEMBERS * trees, 2**depth - 1
    splits = np.stack([random.integers(inputs, size=(count, nodes)), random.integers(-4, 4, (count, nodes)) / 4], -1)
    parts = splits.reshape(count, -1), random.integers(-500, 500, (count, (nodes + 1) * outputs))
    return word("forest", inputs, outputs, *WINDOW, trees, depth, 0.001, *np.hstack(parts).ravel().tolist())


def perceptron(random, inputs, outputs, wide, narrow):
    weights = random.normal(size=MEMBERS * ((inputs + 1) * wide + (wide + 1) * narrow + (narrow + 1) * outputs))
    return word("perceptron", inputs, outputs, *WINDOW, wide, narrow, *rounded(weights / 4, 1))


each_ensemble = pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (forest, (7, 1, 9, 5)),
        (forest, (7, 1, 2, 1)),
        (forest, (7, 2, 4, 2)),
        (forest, (7, 3, 5, 3)),
        (forest, (MAX_INPUTS, MAX_UNITS, 1, MAX_DEPTH)),
        (perceptron, (9, 1, 32, 16)),
        (perceptron, (5, 3, 37, 6)),
        (perceptron, (MAX_INPUTS, 2, 3, MAX_UNITS)),
        (perceptron, (2, MAX_UNITS, MAX_UNITS, 5)),
    ],
)


@each_ensemble
def test_an_answer_is_the_same_in_a_block_as_alone(make, sizes):
    random = np.random.default_rng(0)
    token, x = make(random, *sizes), random.integers(-5, 5, (4 * WIDTH, sizes[0])) / 4
    classes = 4 if sizes[1] > 1 else 0
    together = outputs_of(token, x, np.zeros(len(x)), classes)
    assert together.std() > 0.01
    # A run that ends one row short of a block takes those rows one at a time.
    for stop in range(WIDTH - 1, len(x), WIDTH):
        np.testing.assert_array_equal(outputs_of(token, x[:stop], np.zeros(stop), classes), together[:stop])


@each_ensemble
def test_an_ensemble_of_any_size_stays_in_bounds(make, sizes):
    random = np.random.default_rng(0)
    x = random.choice([0, 1, -3e38, np.inf, np.nan], (ROWS, sizes[0]))
    assert len(run_on_garbage(make(random, *sizes), 4, x, [0], random)) == 4
