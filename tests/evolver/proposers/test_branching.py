import numpy as np
import pytest

from benchmarks.concept_problems import tasks, tree_alone
from livegraft.evolver.proposers.branching import PATIENCE, Trainer, Tree


def forward(tree, row, node=0):
    own = tree.weights[node] @ [1, *row]
    children = [forward(tree, row, child) for child in np.flatnonzero(tree.parents == node) if child]
    return min(children, key=lambda output: abs(output - own), default=own)


@pytest.mark.parametrize(("first", "second"), [("add", "xor"), ("subtract", "and"), ("max", "or")])
def test_the_tree_alone_learns_two_tasks(first, second):
    assert sum(tree_alone(tasks(seed, first, second), seed) < 0.01 for seed in range(20)) >= 18


def test_a_noisy_fit_is_small_and_its_errors_are_those_of_the_recursive_definition():
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 2)).astype(np.float32)
    truths = np.abs(values[:, 0] - values[:, 1]) + random.normal(0, 0.1, 300)
    fit = Trainer(values, truths, random).train(PATIENCE)
    assert len(fit.tree.parents) == 3
    assert fit.noise == pytest.approx(0.1, rel=0.15)
    assert fit.errors == pytest.approx(truths - [forward(fit.tree, row) for row in values], abs=1e-4)


def test_a_node_leaves_with_its_subtree_and_an_only_child_takes_its_parents_place():
    tree = Tree(np.array([0, 0, 0, 1, 1, 2, 2]), np.arange(7.0)[:, None]).without(np.arange(7) == 1)
    assert (tree.parents.tolist(), tree.weights.ravel().tolist()) == ([0, 0, 0], [2, 5, 6])
