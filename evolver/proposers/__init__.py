"""Proposers look at the data, and write what they find into funge cells."""

from collections.abc import Callable

import numpy as np

from evolver.proposers.forest import fit_forest
from evolver.proposers.nearest import fit_nearest
from evolver.proposers.perceptron import fit_perceptron
from evolver.survey import Survey
from evolver.trial import Trial

# Each takes the trial of a network without fitted subnets, and the effort. It gives a spec that ends in its kind.
FITTERS: dict[str, Callable[[Trial, Survey, float, np.random.Generator], str | None]] = {
    "nearest": fit_nearest,
    "perceptron": fit_perceptron,
    "forest": fit_forest,
}
