"""A printed formula, evaluated on the columns as they came, gives what its spec gives."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from livegraft.builder.columns import Column
from livegraft.builder.formula import formula
from livegraft.builder.spec import parse
from livegraft.builder.subnet import Subnet
from livegraft.evolver.window import Replay
from tests.builder.running import window_of

COLUMNS = np.random.default_rng(0).uniform([100, 0.01, -5], [300, 0.03, 5], (200, 3))
WINDOW = window_of(COLUMNS, np.zeros(200))
INPUTS = {"mass": (200.0, 60.0), "gap": (0.02, 0.006), "tilt": (0.5, 3.0)}
SCALES = replace(WINDOW.scales, columns=tuple(map(Column, INPUTS)), inputs=INPUTS)
MASS, GAP, TILT = 'raw["mass",100]', 'raw["gap",0.01]', 'x["tilt"]'
FUNCTIONS = {name: getattr(np, name) for name in ("abs", "sqrt", "exp", "log", "cos")} | {
    "min": np.minimum,
    "max": np.maximum,
    "logistic": lambda x: 1 / (1 + np.exp(-x)),
    "lag": lambda x, rows: pd.Series(x).shift(rows, fill_value=0).to_numpy(),
    "ema": lambda x, rate: pd.Series(np.append(0, x)).ewm(alpha=rate, adjust=False).mean().to_numpy()[1:],
    "diff": lambda x: np.diff(x, prepend=0),
}


def evaluated(text):
    names = FUNCTIONS | dict(zip(INPUTS, COLUMNS.T, strict=True)) | {"state": np.zeros(len(COLUMNS))}
    result, *state = re.split(", where state = ", text.replace("^", "**"))
    for _ in COLUMNS if state else ():
        names["state"] = eval(state[0], names)
    return eval(result, names)


@pytest.mark.parametrize(
    "spec",
    [
        f"{MASS} {GAP} pow[2] div {GAP} {MASS} {TILT} mul div",
        f"{MASS} {GAP} add[-0.7] pow[1.5] {MASS} {GAP} {TILT} sub sub",
        f"{TILT} times[-2] cap[1] {GAP} times[-1] floor[-2] {MASS} hinge[1.5] pow[0.5]",
        f"{MASS} exp[-0.5] {GAP} cos[3,7] mul {TILT} plus[9] log {GAP} logistic[2,1.5] sum",
        f"{MASS} times[-1] {TILT} min {GAP} {TILT} abs max mul",
        f"{MASS} {GAP} mul lag[3] {TILT} ema[0.2] {GAP} diff",
        f"{MASS} back[6] sub {GAP} mul times[0.1] back[1] sum {GAP} div",
    ],
)
def test_a_formula_gives_what_its_spec_gives(spec):
    ((outputs, _),) = Replay(replace(WINDOW, scales=SCALES)).outputs([spec])
    weights = [2.0, -0.5, 1.0][: len(outputs)]
    expected = weights @ outputs + 3
    np.testing.assert_allclose(evaluated(formula(parse(spec), SCALES, weights, 3)), expected, rtol=0.01, atol=0.02)


def test_units_vanish_into_one_constant():
    assert formula(parse(f"{MASS} {GAP} pow[2] div"), SCALES, [3.0], -1) == "3e-06*mass/gap^2 - 1"


def test_a_spec_with_a_table_has_no_formula():
    assert formula(parse(f"{TILT} bin[1] drawers[1,100]"), SCALES) is None


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ('x["mass"] threshold[0.2]', "whether mass is above 212"),
        ('x["gap"] lag[2] hinge[-1]', "how far (gap, 2 back) is above 0.014"),
        (f"{MASS} cap[2.5]", "mass, at most 250"),
        ('key["mass"] threshold[80]', "whether mass is above 80"),
    ],
)
def test_a_level_is_said_in_its_columns_units(spec, words):
    assert Subnet(spec).asks(SCALES) == words
