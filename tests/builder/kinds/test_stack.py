"""The stack beside a slow twin, and its stored weights."""

import gc
import math
import pickle

import msgspec
import numpy as np
import pytest

from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.stack_layout import NONE, Grove, Link, Part, Table, Writer, hash_of, softened
from livegraft.builder.spec import parse, word
from livegraft.builder.subnet import Subnet
from livegraft.builder.weights import Weights
from tests.builder.kinds.test_contract import run_on_garbage
from tests.builder.running import outputs_of, over_columns

# Two blocks of columns, and some that go one at a time.
ROWS, FIRST = 75, 20


class Parts:
    """Every kind of stage, over three inputs. Only the keys 0 to 4 are in the table."""

    def __init__(self, outputs, link=Link()):  # noqa: B008
        random, self.outputs, self.link = np.random.default_rng(outputs), outputs, link
        keys = np.array([(first, second) for first in range(5) for second in range(-4, 4)], np.float32)
        self.cells = {tuple(key): random.normal(size=4).astype(np.float32) for key in keys}
        hashes = hash_of([Part(0, 1), Part(1, 1)], keys.T)
        writer = Writer(3)
        found = writer.look_up(Table((Part(0, 1), Part(1, 2)), hashes, np.array([*self.cells.values()])))
        self.read = [2, *found, *writer.sum([found[0], found[2]]), *writer.multiply(found[:2], found[2:])]
        self.trees = random.normal(size=(outputs, 6, 3 * 15 + 1)).astype(np.float32)
        self.trees[..., :30:2] = random.integers(len(self.read), size=(outputs, 6, 15))
        self.scaling = random.normal(size=(2, len(self.read))).astype(np.float32)
        self.layers = [random.normal(size=shape) / 3 for shape in ((8, 40), (41, 5), (6, outputs))]
        self.starts, self.held_out = random.normal(size=outputs), random.normal(size=(30, outputs))
        self.held_out[3] = NONE
        for output, trees in enumerate(self.trees):
            writer.trees(Grove(output, 4, trees), self.read, 0.25)
        writer.soften(self.scaling, self.read)
        writer.net(self.layers, self.read, 0.5)
        self.numbers = writer.finish(link, self.starts, FIRST, self.held_out)
        self.weights = Weights.of(self.numbers)

    def token(self, knows_rows=1):
        return word("stack", 3, self.outputs, knows_rows, self.weights.name)

    def margins(self, row):
        cells = self.cells.get((math.floor(row[0]), math.floor(2 * row[1])), np.zeros(4))
        features = np.array([row[2], *cells, cells[0] + cells[2], cells[:2] @ cells[2:]], np.float32)
        margins = self.starts + [sum(leaf(tree, features) for tree in trees) / 4 for trees in self.trees]
        values = softened((features - self.scaling[0]) * self.scaling[1])
        for layer in self.layers[:2]:
            values = np.maximum(layer[0] + values @ layer[1:], 0)
        return margins + (self.layers[2][0] + values @ self.layers[2][1:]) / 2


def leaf(tree, features):
    node = 0
    while node < 15:
        node = 2 * node + 1 + (features[int(tree[2 * node])] > tree[2 * node + 1])
    return tree[30 + node - 15]


def some_rows():
    random = np.random.default_rng(0)
    return np.column_stack([random.integers(7, size=ROWS), *random.normal(size=(2, ROWS))]).astype(np.float32)


@pytest.mark.parametrize("knows_rows", [0, 1])
@pytest.mark.parametrize(("classes", "outputs", "link"), [(0, 1, Link(True, 0.5, -1)), (2, 1, Link()), (4, 3, Link())])
def test_it_equals_its_twin(classes, outputs, link, knows_rows):
    parts, x = Parts(outputs, link), some_rows()
    margins = np.array([parts.margins(row) for row in x])
    if knows_rows:
        held = margins[FIRST : FIRST + 30]
        held[:] = np.where(parts.held_out < NONE, parts.held_out, held)
    expected = (np.exp(margins) if link.is_exponential else margins) * link.unit + link.shift
    found = outputs_of(parts.token(knows_rows), x, np.zeros(ROWS), classes)
    np.testing.assert_allclose(found[:, :outputs], expected, rtol=1e-4, atol=1e-4)
    assert not found[:, outputs:].any()


def test_damaged_weights_are_refused_or_safe():
    random, sound, refused = np.random.default_rng(0), Parts(1).numbers, 0
    places = np.flatnonzero((sound == sound.round()) & (np.abs(sound) < 2000))
    for place in [*places[:90], *random.choice(places, 110)]:
        numbers = sound.copy()
        numbers[place] = random.choice([-1, 0, 1, 2.5, sound[place] + 1, 40, 511, 1e6, 1e12, np.nan])
        weights = Weights.of(numbers)
        try:
            outputs = run_on_garbage(word("stack", 3, 1, 1, weights.name), 0, random.normal(size=(120, 3)), [0], random)
            assert np.isfinite(outputs).all()
        except SpecError:
            refused += 1
    assert 40 < refused < 200


@pytest.mark.parametrize("data", [b"", b"abc", bytes(64)])
def test_other_bytes_are_refused(data):
    weights = Weights(data)
    with pytest.raises(SpecError):
        parse(word("stack", 1, 1, 0, weights.name))


@pytest.mark.parametrize(
    ("write", "read"),
    [(pickle.dumps, pickle.loads), (msgspec.to_builtins, lambda tree: msgspec.convert(tree, Subnet))],
    ids=["pickle", "tree"],
)
def test_weights_travel_with_their_subnet_and_go_with_it(write, read):
    parts = Parts(2)
    subnet = Subnet(spec := over_columns(parts.token()))
    assert len(subnet.tokens[-1].numbers) > len(parts.numbers) > 5 * len(spec)
    written = write(subnet)
    del parts, subnet
    gc.collect()
    with pytest.raises(SpecError, match="no weights are stored"):
        parse(spec)
    subnet = read(written)
    gc.collect()
    assert subnet.tokens == parse(spec)


def test_visits_are_earlier_rows_with_the_same_key_fading_with_time():
    random = np.random.default_rng(0)
    times, keys = random.integers(9, size=ROWS).cumsum(), random.integers(4, size=ROWS)
    expected = [np.log1p(np.exp((times[:t] - times[t]) / 20)[keys[:t] == keys[t]].sum()) for t in range(ROWS)]
    found = outputs_of("visits[1,20]", np.column_stack([times, keys]), np.zeros(ROWS), 0)
    np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)
