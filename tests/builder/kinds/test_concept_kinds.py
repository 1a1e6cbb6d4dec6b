"""Relations, rival questions and the branching tree, each against a slow and obvious twin."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livegraft.builder.columns import Column
from livegraft.builder.errors import SpecError
from livegraft.builder.interpreter import run_columns
from livegraft.builder.kinds.contract import COLUMN, DUE, FEEDBACK_WIDTH, LABEL
from livegraft.builder.kinds.rivals import DRAWERS
from livegraft.builder.scales import Scales, Target
from livegraft.builder.spec import parse, word
from livegraft.builder.wiring import Wiring

seeded = settings(derandomize=True, deadline=None, max_examples=30)
seeds = st.integers(0, 2**32 - 1)


def run(last, inputs, labels=(), classes=0):
    """One module over rows of inputs. Returns its output for each row, and its table."""
    inputs = np.asarray(inputs, np.float32)
    names = [f"c{index}" for index in range(inputs.shape[1])]
    wiring = Wiring(Scales(tuple(map(Column, names)), target=Target(classes)))
    (output,) = wiring.add(parse(" ".join([*(word("key", name) for name in names), last])))
    activations = np.zeros((wiring.signals, len(inputs)), np.float32)
    activations[: len(names)] = inputs.T
    feedback = np.zeros((len(labels), FEEDBACK_WIDTH))
    feedback[:, COLUMN] = feedback[:, DUE] = range(len(labels))
    feedback[:, LABEL] = 2 * np.array(labels) - 1 if classes else labels
    frame = wiring.frame(activations, 1, np.zeros(len(inputs), np.int32), np.zeros(len(inputs)), feedback)
    run_columns(frame, wiring.modules())
    return activations[output:].T.squeeze(), frame.tables


@pytest.mark.parametrize(
    ("name", "twin"), [("count", sum), ("all", all), ("any", any), ("parity", lambda holds: sum(holds) % 2)]
)
def test_a_relation_of_a_set(name, twin):
    rows = list(itertools.product([-1, 0, 0.5], repeat=4))
    assert run(f"{name}[4]", rows)[0].tolist() == [twin([value > 0 for value in row]) for row in rows]


def test_not_and_equals():
    rows = [[-1], [0], [1], [2]]
    assert run("not", rows)[0].tolist() == [1, 1, 0, 0]
    assert run("equals[2]", rows)[0].tolist() == [0, 0, 0, 1]


@seeded
@given(seeds)
def test_a_pattern_is_found_wherever_it_fits(seed):
    random = np.random.default_rng(seed)
    sizes = layers, rows, columns = random.integers(1, [3, 5, 6]).tolist()
    pieces = random.integers(sizes, size=(random.integers(1, 5), 3)).tolist()
    boards = random.random((40, *sizes)) < 0.5

    def is_at(board, top, left):
        cells = [(layer, top + down, left + across) for layer, down, across in pieces]
        return all(cell[1] < rows and cell[2] < columns and board[cell] for cell in cells)

    last = word("pattern", rows, columns, layers, len(pieces), *itertools.chain(*pieces))
    expected = [any(is_at(board, *place) for place in np.ndindex(rows, columns)) for board in boards]
    assert run(last, boards.reshape(40, -1))[0].tolist() == expected


@seeded
@given(seeds)
def test_the_tree_follows_the_closest_child(seed):
    random = np.random.default_rng(seed)
    parents = [int(random.integers(max(node, 1))) for node in range(random.integers(1, 14))]
    # Whole numbers make ties, which go to the first child.
    weights, rows = random.integers(-3, 4, (len(parents), 4)), random.integers(-3, 4, (50, 3))

    def forward(node, row):
        own = weights[node] @ [1, *row]
        children = [forward(child, row) for child in range(node + 1, len(parents)) if parents[child] == node]
        return min(children, key=lambda output: abs(output - own), default=own)

    last = word("tree", 3, len(parents), *np.column_stack([parents, weights]).ravel().tolist())
    assert run(last, rows)[0].tolist() == [forward(0, row) for row in rows]


@pytest.mark.parametrize(
    "text",
    ["pattern[2,2,1,1,0,2,0]", "pattern[2,2,1,2,0,0,0]", "pattern[30,30,1,1,0,0,0]", "tree[1,2,0,1,1,1,1,1]"],
)
def test_arguments_that_point_outside_are_refused(text):
    with pytest.raises(SpecError):
        parse(text)


def log_evidence(labels, classes):
    """Of one drawer, in closed form."""
    count = len(labels)
    if classes:
        prior = 2 / classes
        kept = sum(math.lgamma(labels.count(each) + prior) - math.lgamma(prior) for each in range(classes))
        return kept - math.lgamma(count + 2)
    squares = 1 + sum(label**2 for label in labels) - sum(labels) ** 2 / (count + 1)
    spread = (1 + count / 2) * math.log(squares) + count / 2 * math.log(math.pi)
    return math.lgamma(1 + count / 2) - math.log(count + 1) / 2 - spread


def rivals_twin(rows, labels, asked, classes):
    evidence, forecasts = [], []
    for answers, answer in [([0] * len(rows), 0), *zip(np.transpose(rows), asked, strict=True)]:
        drawers = defaultdict(list)
        for key, label in zip(answers, labels, strict=True):
            drawers[key].append(label)
        evidence.append(math.exp(sum(log_evidence(each, classes) for each in drawers.values())))
        own = drawers[answer]
        chances = [(own.count(label) + 2 / classes) / (len(own) + 2) for label in range(classes)]
        forecasts.append(chances or sum(own) / (len(own) + 1))
    return np.average(forecasts, axis=0, weights=evidence)


@seeded
@given(seeds, st.sampled_from([0, 2, 4]))
def test_rivals_are_averaged_by_their_exact_evidence(seed, classes):
    random = np.random.default_rng(seed)
    rows = random.integers(3, size=(25, 2))
    noisy = rows[:-1, 0] + random.normal(size=24)
    labels = (noisy.round() % classes if classes else noisy).tolist()
    vote = run("rivals[2]", rows, labels, classes)[0][-1]
    forecast = vote if not classes else np.exp(vote) if classes > 2 else 1 / (1 + np.exp([vote, -vote]))
    assert forecast == pytest.approx(rivals_twin(rows[:-1], labels, rows[-1], classes), abs=1e-4)


def test_answers_beyond_the_drawers_share_the_last():
    keys = [[key] for key in range(DRAWERS + 20)] * 2
    shared = [[min(key, DRAWERS - 1)] for (key,) in keys]
    labels = [key % 2 for (key,) in keys]
    assert run("rivals[1]", keys, labels, 2)[0].tolist() == run("rivals[1]", shared, labels, 2)[0].tolist()


def gate(trials, opens, questions):
    """After balanced trials of two switches: each rival's weight, and the forecast with both up."""
    switches = list(itertools.product([0, 1], repeat=2)) * (trials // 4)
    rows = [[a, b, a == b][:questions] for a, b in [*switches, (1, 1)]]
    votes, table = run(f"rivals[{questions}]", rows, [opens(a, b) for a, b in switches], classes=2)
    evidence = np.exp(table.reshape(questions + 1, -1)[:, 0])
    return 100 * evidence / evidence.sum(), 100 / (1 + math.exp(-votes[-1]))


def test_the_gate_of_two_switches():
    weights, forecast = gate(4, lambda a, b: a == b, questions=2)
    assert [*weights, forecast] == pytest.approx([37.5, 31.25, 31.25, 50], abs=0.001)

    (*_, relation), forecast = gate(16, lambda a, b: a == b, questions=3)
    assert relation == pytest.approx(99.92, abs=0.005)
    assert forecast == pytest.approx(90, abs=0.1)

    (_, a_alone, _, _), _ = gate(16, lambda a, b: a, questions=3)
    assert a_alone > 99.9
