"""A law that the search has found, as the network route and `status` show it."""

import re

import numpy as np
import pytest

from livegraft.learner.backtest import search_once
from livegraft.service import plain_words
from tests.learner.driving import learn, new_model


def test_a_law_is_shown_in_the_columns_own_units_with_its_lineage():
    random, model = np.random.default_rng(0), new_model(ordered=False, effort=0.25)
    volts, ohms, other = random.uniform([100, 2000, 0], [300, 8000, 1], (600, 3)).T
    watts = 3 * volts**2 / ohms + random.normal(0, 0.05, 600)
    columns = zip(volts.tolist(), ohms.tolist(), other.tolist(), watts.tolist(), strict=True)
    learn(model, [dict(zip(("volts", "ohms", "other", "y"), row, strict=True)) for row in columns])
    while model.search_due:
        search_once(model)

    (law,) = subnets = model.network()["subnets"]
    assert eval(law["formula"].replace("^", "**"), {"volts": 1000, "ohms": 3000}) == pytest.approx(1000, rel=0.01)
    assert all(re.search("volts|ohms", " ".join(step["parents"])) for step in law["lineage"][-1:])
    shown = "\n".join(plain_words.subnets(subnets))
    assert law["formula"] in shown
    assert law["lineage"][-1]["parents"][0][:40] in shown
