"""The stored weights of a `stack` module: how they are laid out, and the check that they are safe to run.

They are a header, the held-out answers, and then stages that run in order. A stage starts with its operation and its
length. Stages work on numbered features, of which the first are the module's inputs, and add to the margins.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from livegraft.builder.compiled import Signals, constants
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.contract import MAX_INPUTS, MAX_UNITS
from livegraft.builder.kinds.ensembles import MAX_DEPTH

MAX_FEATURES, MAX_OUTPUTS = MAX_INPUTS, 64
# No weight is larger, so that nothing overflows. As a cut or a held-out answer, it stands for none.
NONE = np.float32(1e12)
MIXER = np.uint64(0x9E3779B97F4A7C15)
# A network's input is almost unchanged below this many spreads, and never goes beyond.
SOFT_LIMIT = 3.0
# A hash's lowest bits tell the entries of a bucket apart, and its highest choose the bucket.
TAG_BITS = 24
# Positions do not fit a float32, so they are stored in two parts.
POSITION_UNIT = 1 << 24


@constants
class Header:
    """An answer is its margin, or that one's exponential, times UNIT plus SHIFT. Each margin's start follows."""

    LENGTH, FEATURES, IS_EXPONENTIAL, UNIT, SHIFT = range(5)
    # The first row with a held-out answer, and how many rows from there on have room for one.
    FIRST_HIGH, FIRST_LOW, HELD_OUT, WIDTH = range(5, 9)


@constants
class Operation:
    LOOK_UP, SUM, MULTIPLY, TREES, SOFTEN, NET = range(6)


class Link(NamedTuple):
    """As in the header."""

    is_exponential: bool = False
    unit: float = 1.0
    shift: float = 0.0


class Part(NamedTuple):
    """One key of a table: an input, times the resolution, rounded down."""

    input: int
    resolution: float


class Table(NamedTuple):
    parts: tuple[Part, ...]
    # For each combination of keys, its hash and its features.
    hashes: NDArray[np.uint64]
    cells: Signals


class Grove(NamedTuple):
    """Trees that add to one margin. [tree, number], each as in a `forest`."""

    output: int
    depth: int
    trees: Signals


def hash_of(parts: Sequence[Part], values: Signals) -> NDArray[np.uint64]:
    """For each row of [input, row]."""
    code = np.full(values.shape[1], MIXER)
    for part in parts:
        code ^= np.floor(values[part.input] * np.float32(part.resolution)).astype(np.int64).view(np.uint64)
        code *= MIXER
        code ^= code >> np.uint64(29)
    return code * MIXER


def softened(values: Signals) -> Signals:
    values = values.clip(-1e4, 1e4)
    return np.asarray(values / np.sqrt(1 + np.square(values / np.float32(SOFT_LIMIT))))


class Writer:
    """Lays out the stages. A method that makes features returns their numbers."""

    def __init__(self, inputs: int) -> None:
        self.features = inputs
        self._stages: list[Signals] = []

    def look_up(self, table: Table) -> range:
        """Unknown keys give zeros."""
        (count, width), order = table.cells.shape, np.argsort(table.hashes)
        bits, hashes = max(count.bit_length() - 2, 1), table.hashes[order]
        starts = np.searchsorted(hashes >> np.uint64(64 - bits), np.arange((1 << bits) + 1, dtype=np.uint64))
        entries = np.column_stack([hashes & np.uint64((1 << TAG_BITS) - 1), table.cells[order]])
        self._add(Operation.LOOK_UP, [self.features, width, bits, len(table.parts)], table.parts, starts, entries)
        return self._new(width)

    def sum(self, features: Sequence[int]) -> range:
        self._add(Operation.SUM, self.features, features)
        return self._new(1)

    def multiply(self, first: range, second: range) -> range:
        """The sum of the products."""
        self._add(Operation.MULTIPLY, [self.features, first.start, second.start, len(first)])
        return self._new(1)

    def trees(self, grove: Grove, features: Sequence[int], share: float) -> None:
        """`features` are those that the trees number from zero."""
        trees, nodes = grove.trees.copy(), 2 * ((1 << grove.depth) - 1)
        trees[:, :nodes:2] = np.take(features, trees[:, :nodes:2].astype(int))
        trees[:, nodes:] *= share
        self._add(Operation.TREES, [grove.output, grove.depth], trees)

    def soften(self, scaling: Signals, features: Sequence[int]) -> None:
        """From here on, those features are standardised by [centre or gain, feature], and all others are zero."""
        whole = np.zeros((2, self.features))
        whole[:, features] = scaling
        self._add(Operation.SOFTEN, whole.T)

    def net(self, layers: Sequence[Signals], features: Sequence[int], share: float) -> None:
        """Each of three layers is [bias and then each input, unit]."""
        first = np.zeros((self.features + 1, layers[0].shape[1]))
        first[[0, *(feature + 1 for feature in features)]] = layers[0]
        self._add(Operation.NET, [len(layers[1]) - 1, len(layers[2]) - 1], first, layers[1], layers[2] * share)

    def finish(self, link: Link, starts: Signals, first: int, held_out: Signals) -> Signals:
        """`held_out` is [row from the position `first` on, output], as margins."""
        header = [0, self.features, *link, *divmod(first, POSITION_UNIT), len(held_out)]
        weights = np.concatenate([_flat(header, starts, held_out), *self._stages])
        weights[Header.LENGTH] = len(weights)
        return weights

    def _add(self, operation: int, *parts: ArrayLike) -> None:
        body = _flat(*parts)
        self._stages.append(_flat([operation, 2 + len(body)], body))

    def _new(self, count: int) -> range:
        self.features += count
        return range(self.features - count, self.features)


def _flat(*parts: ArrayLike) -> Signals:
    return np.concatenate([np.asarray(part, np.float32).ravel() for part in parts]).clip(-NONE, NONE)


def check(weights: Signals, inputs: int, outputs: int) -> None:
    """Raises SpecError unless every place that the stages read or write is theirs. Weights can come from an import."""
    _require(len(weights) >= Header.WIDTH and weights[Header.LENGTH] == len(weights) and np.abs(weights).max() <= NONE)
    features, held_out = _whole(weights[[Header.FEATURES, Header.HELD_OUT]], len(weights) + MAX_FEATURES)
    at, made = Header.WIDTH + (1 + held_out) * outputs, inputs
    while at < len(weights):
        _require(at + 2 < len(weights))
        operation, length = _whole(weights[at : at + 2], len(weights) - at + 7)
        _require(2 < length <= len(weights) - at)
        made += _check_stage(operation, weights[at + 2 : at + length], made, features, outputs)
        at += length
    _require(at == len(weights) and made == features <= MAX_FEATURES)


def _check_stage(operation: int, body: Signals, made: int, features: int, outputs: int) -> int:
    """Returns how many features it makes."""
    match operation:
        case Operation.LOOK_UP:
            return _check_table(body, made)
        case Operation.SUM:
            _require(body[0] == made and _whole(body[1:], made))
            return 1
        case Operation.MULTIPLY:
            _require(len(body) == 4 and body[0] == made and max(_whole(body[1:], made + 1)[:2]) + body[3] <= made)
            return 1
        case Operation.TREES:
            _require(len(body) > 2 and _whole(body[:1], outputs) and _whole(body[1:2], MAX_DEPTH + 1)[0])
            nodes = (1 << int(body[1])) - 1
            _require((len(body) - 2) % (3 * nodes + 1) == 0 and (len(body) - 2) // (3 * nodes + 1) <= 10_000)
            _require(_are_whole(body[2:].reshape(-1, 3 * nodes + 1)[:, : 2 * nodes : 2], made))
        case Operation.SOFTEN:
            _require(made == features and len(body) == 2 * features)
        case _:
            _require(operation == Operation.NET and made == features and len(body) > 2)
            wide, narrow = _whole(body[:2], MAX_UNITS + 1)
            size = (features + 1) * wide + (wide + 1) * narrow + (narrow + 1) * outputs
            _require(min(wide, narrow) > 0 and len(body) == 2 + size)
    return 0


def _check_table(body: Signals, made: int) -> int:
    _require(len(body) > 4 and body[0] == made)
    width, bits, keys = _whole(body[1:4], MAX_FEATURES)
    starts_at = 4 + 2 * keys
    entries_at = starts_at + (1 << bits) + 1
    _require(bits > 0 and entries_at <= len(body) and _are_whole(body[4:starts_at:2], made))
    _require(_are_whole(body[starts_at:entries_at], (len(body) - entries_at) // (width + 1) + 1))
    return width


def _are_whole(numbers: Signals, limit: int) -> bool:
    return bool(((numbers >= 0) & (numbers < limit) & (numbers == np.floor(numbers))).all())


def _whole(numbers: Signals, limit: int) -> list[int]:
    _require(_are_whole(numbers, limit))
    return [int(number) for number in numbers]


def _require(condition: object) -> None:
    if not condition:
        raise SpecError("the stored weights are damaged, or are not for these inputs and outputs")
