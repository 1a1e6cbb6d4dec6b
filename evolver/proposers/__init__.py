"""Proposers look at the data, and write what they find into funge cells."""

from collections.abc import Callable, Iterable

from evolver.proposers.branching import fit_tree
from evolver.proposers.find import Evidence, Find
from evolver.proposers.forest import fit_forest
from evolver.proposers.latches import find_latch
from evolver.proposers.levels import find_levels
from evolver.proposers.nearest import fit_nearest
from evolver.proposers.perceptron import fit_perceptron
from evolver.proposers.recurrent import fit_recurrent
from evolver.proposers.relations.search import find_relations

# The costly ones, in the order in which they run. Each is due again when the rows have grown, and later if
# it has found nothing. A find that ends in a fitted kind takes the place of the live one of that kind.
FITTERS: dict[str, Callable[[Evidence], Iterable[Find]]] = {
    "relations": find_relations,
    "tree": fit_tree,
    "levels": find_levels,
    "latch": find_latch,
    "recurrent": fit_recurrent,
    "nearest": fit_nearest,
    "perceptron": fit_perceptron,
    "forest": fit_forest,
}
