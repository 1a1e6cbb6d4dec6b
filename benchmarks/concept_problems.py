"""Tables whose label follows a known rule: relations between columns, patterns on a board, pairs of tasks."""

import operator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from livegraft.evolver.proposers.branching import PATIENCE, Trainer

TEST_ROWS = 10_000
TASKS = {
    "add": operator.add,
    "subtract": operator.sub,
    "mean": lambda a, b: (a + b) / 2,
    "max": max,
    "distance": lambda a, b: abs(a - b),
    "xor": operator.xor,
    "and": operator.and_,
    "or": operator.or_,
}
_LOGIC = "xor", "and", "or"
_SWITCHES = [(0, 0), (0, 1), (1, 0), (1, 1)]
# For each of the switches: XOR, AND, OR, and their negations.
_GATES = [(0, 1, 1, 0), (0, 0, 0, 1), (0, 1, 1, 1), (1, 0, 0, 1), (1, 1, 1, 0), (1, 0, 0, 0)]
_PAIRS = [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (6, 7), (20, 40), (100, 54), (72, 17), (547, 3)]
_PAIRS += [(1, 1), (0, 1), (0, 142)]
_TEST_PAIRS = [(10, 2), (12, 100), (30, 40)]


@dataclass(frozen=True)
class Problem:
    """The label is the last column."""

    train: pd.DataFrame
    test: pd.DataFrame
    is_number: bool = False
    grid: tuple[tuple[str, ...], ...] = ()
    # Of the generating rule: the columns it reads, the relations it is built from, its log loss on the test.
    reads: frozenset[str] = frozenset()
    parts: int = 0
    rule_loss: float = np.nan


def noisy(inputs, holds, rows, flipped, random, **facts):
    """The first `rows` to learn from and the others to test on, with some labels flipped in both."""
    is_flipped = random.random(len(inputs)) < flipped
    table = inputs.assign(label=(np.asarray(holds) ^ is_flipped).astype(int))
    loss = -np.log(np.where(is_flipped, flipped, 1 - flipped))[rows:].mean()
    return Problem(table[:rows], table[rows:], rule_loss=loss, **facts)


def switches(random, rows, names, share=0.5):
    return pd.DataFrame((random.random((rows + TEST_ROWS, len(names))) < share).astype(int), columns=names)


def parity(seed, size=5, inputs=16, rows=2000, flipped=0.1):
    random = np.random.default_rng(seed)
    table = switches(random, rows, [f"s{index}" for index in range(inputs)])
    chosen = random.choice(table.columns, size, replace=False).tolist()
    return noisy(table, table[chosen].sum(axis=1) % 2 == 1, rows, flipped, random, reads=frozenset(chosen))


def board(seed, height=6, width=6, pieces=((0, 0), (0, 1), (1, 0)), share=0.3, rows=2000, flipped=0.1):
    """By default: two adjacent pieces with a piece below the left one, anywhere."""
    random = np.random.default_rng(seed)
    grid = tuple(tuple(f"r{row}c{column}" for column in range(width)) for row in range(height))
    table = switches(random, rows, [name for row in grid for name in row], share)
    boards, (tall, wide) = table.to_numpy(bool).reshape(-1, height, width), np.max(pieces, axis=0)
    shifted = [boards[:, down:, side:][:, : height - tall, : width - wide] for down, side in pieces]
    return noisy(table, np.all(shifted, axis=0).any(axis=(1, 2)), rows, flipped, random, grid=grid)


def both_pairs(seed, rows=400, flipped=0.0):
    random = np.random.default_rng(seed)
    table = switches(random, rows, list("abcd"))
    return noisy(
        table,
        (table.a == table.b) & (table.c == table.d),
        rows,
        flipped,
        random,
        reads=frozenset(table),
        parts=2,
    )


def tasks(seed, first="add", second="xor", rows=0):
    """By default 17 rows: 13 pairs of numbers and 4 of switches. Otherwise `rows` random pairs a task."""
    drawn = np.random.default_rng(seed).integers(100, size=(2, rows, 2)).tolist()

    def table(pairs_of_each):
        lines = [
            (a, b, task, TASKS[name](a, b))
            for task, (name, pairs) in enumerate(zip((first, second), pairs_of_each, strict=True))
            for a, b in (_SWITCHES if name in _LOGIC else pairs)
        ]
        return pd.DataFrame(lines, columns=["a", "b", "task", "label"])

    return Problem(table(drawn if rows else [_PAIRS] * 2), table([_TEST_PAIRS] * 2), is_number=True)


def line_and_gate(seed, rows=20):
    """A random linear task on `rows` pairs of numbers, and a random logic gate on its four, in random order."""
    random = np.random.default_rng(seed)
    weights, gate = random.choice([-3, -2, -1, -0.5, 0.5, 1, 2, 3], 2), _GATES[random.integers(len(_GATES))]
    constant, largest = random.integers(-5, 6) * (seed % 2), random.choice([10, 100, 1000])

    def table(count):
        lines = [(a, b, 0, weights @ (a, b) + constant) for a, b in random.integers(largest, size=(count, 2))]
        lines += [(a, b, 1, value) for (a, b), value in zip(_SWITCHES, gate, strict=True)]
        return pd.DataFrame(lines, columns=["a", "b", "task", "label"])

    return Problem(table(rows).sample(frac=1, random_state=seed), table(10), is_number=True)


def tree_alone(problem, seed):
    """The mean absolute error, on its own rows, of a branching tree with no network around it."""
    table = (problem.train - problem.train.mean()) / problem.train.std()
    values, truths = table.iloc[:, :-1].to_numpy(np.float32), table.iloc[:, -1].to_numpy()
    fit = Trainer(values, truths, np.random.default_rng(seed)).train(PATIENCE)
    return np.abs(fit.errors).mean() * problem.train.iloc[:, -1].std()


def monk(folder, number, unseen_only):
    train, test = (pd.read_csv(folder / f"monks-{number}-{part}.csv") for part in ("train", "test"))
    is_seen = test.merge(train.iloc[:, :-1].drop_duplicates(), how="left", indicator=True)["_merge"] == "both"
    return Problem(train, test[~is_seen] if unseen_only else test)


def tic_tac_toe(folder, seed, has_grid=False):
    table = pd.read_csv(folder / "tic_tac_toe.csv").sample(frac=1, random_state=seed)
    grid = tuple(map(tuple, np.reshape(table.columns[:9], (3, 3)).tolist())) if has_grid else ()
    split = round(0.7 * len(table))
    return Problem(table[:split], table[split:], grid=grid)
