"""Proposers look at the data, for what breeding would be slow to find. A find that serves becomes a parent."""

from collections.abc import Callable, Iterable

from livegraft.evolver.proposers.branching import fit_tree
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.proposers.forest import fit_forest
from livegraft.evolver.proposers.latches import find_latch
from livegraft.evolver.proposers.levels import find_levels
from livegraft.evolver.proposers.nearest import fit_nearest
from livegraft.evolver.proposers.perceptron import fit_perceptron
from livegraft.evolver.proposers.recurrent import fit_recurrent
from livegraft.evolver.proposers.relations.search import find_relations
from livegraft.evolver.proposers.stack import fit_history

# The costly ones, in the order in which they run. Each is due again when the rows have grown, and later if
# it has found nothing. A find that ends in a fitted kind takes the place of the live one of that kind.
FITTERS: dict[str, Callable[[Evidence], Iterable[Find]]] = {
    "relations": find_relations,
    "tree": fit_tree,
    "levels": find_levels,
    "latch": find_latch,
    "recurrent": fit_recurrent,
    "nearest": fit_nearest,
    "stack": fit_history,
    "perceptron": fit_perceptron,
    "forest": fit_forest,
}
