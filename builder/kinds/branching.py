"""The branching tree: affine nodes, each passing control to the child whose output is closest to its own.

The arguments are the number of inputs and of nodes, and then for each node its parent, its bias and a weight
for each input. The root comes first, with 0 for its parent, and every other node comes after its parent.
"""

import math

from livegraft.builder.compiled import Signals, inline, routine
from livegraft.builder.kinds.contract import MAX_INPUTS, Frame, Kind, Module, Shape, counted, gather, limited, whole

MAX_NODES = 256
PARENT, BIAS, WEIGHTS = range(3)
# For each node, the work area has its own value, the leaf that it leads to, and how close that leaf comes.
OWN, _LEAF, _DISTANCE, WORK_WIDTH = range(4)


@routine
def winning_leaf(nodes: Signals, count: int, values: Signals, work: Signals) -> int:
    """Bottom-up, so each node is computed once. Of children that are as close, the first wins."""
    width = WEIGHTS + len(values)
    for node in range(count):
        total = float(nodes[node * width + BIAS])
        for index in range(len(values)):
            total += float(nodes[node * width + WEIGHTS + index]) * float(values[index])
        at = node * WORK_WIDTH
        work[at + OWN], work[at + _LEAF], work[at + _DISTANCE] = total, node, math.inf
    for node in range(count - 1, 0, -1):
        parent, leaf = int(nodes[node * width + PARENT]) * WORK_WIDTH, int(work[node * WORK_WIDTH + _LEAF])
        distance = abs(work[leaf * WORK_WIDTH + OWN] - work[parent + OWN])
        if distance <= work[parent + _DISTANCE]:
            work[parent + _LEAF], work[parent + _DISTANCE] = leaf, distance
    return int(work[_LEAF])


@inline
def _tree(f: Frame, m: Module, t: int) -> None:
    work = f.scratch[MAX_INPUTS:]
    leaf = winning_leaf(f.args[m.args + 2 :], int(m.arg1), gather(f, m, t), work)
    f.activations[m.output, t] = limited(work[leaf * WORK_WIDTH + OWN])


def _shape(inputs: float, nodes: float, *weights: float) -> Shape:
    inputs = whole(inputs, "the number of inputs", 1, MAX_INPUTS)
    counted(weights, whole(nodes, "the number of nodes", 1, MAX_NODES) * (WEIGHTS + inputs))
    for node, parent in enumerate(weights[PARENT :: WEIGHTS + inputs]):
        whole(parent, f"the parent of node {node}", 0, max(node - 1, 0))
    return Shape(inputs)


KINDS = (
    Kind(
        "tree",
        _shape,
        _tree,
        "a branching tree of {args[1]} linear rules over {all}",
        (2, 3, 0, 0.5, 1, 0, 0, 0, 1, 1, 0, 0, 1, -1),
        is_fitted=True,
    ),
)
