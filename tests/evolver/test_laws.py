"""The search for a law, from a window to a challenger."""

from dataclasses import replace

import numpy as np
import pytest

from livegraft.builder.subnet import Subnet
from livegraft.evolver.funge import decode
from livegraft.evolver.laws import LAW
from livegraft.evolver.request import Methods, RoundRequest
from livegraft.evolver.rounds import run_round
from tests.evolver.breeding import lawful_window

NOISE = 0.03
REQUEST = RoundRequest((Subnet('x["0"] x["1"] x["2"]', "base"),), fits=(LAW,), methods=Methods(proposers=False))


def gravity(a, b, c):
    return a * b / c**2


@pytest.mark.parametrize("law", [gravity, lambda a, b, c: np.sqrt(a + np.roll(b, 11)) * c])
def test_a_law_is_found_down_to_the_noise_and_replaces_the_patches(law):
    request = replace(REQUEST, subnets=(*REQUEST.subnets, Subnet('x["0"] x["2"] mul')), effort=0.25)
    outcome = run_round(lawful_window(law, 1500, NOISE), request)
    assert outcome.challenger.loss_after < 1.1 * NOISE
    assert [subnet.spec for subnet in outcome.challenger.subnets] == [decode(outcome.population[0])]
    assert outcome.population[0].lineage
    assert LAW in outcome.successful


def test_a_subnet_that_has_served_is_a_parent():
    # The least effort is too little to find this from nothing.
    window = lawful_window(lambda a, b, c: np.cos(9 * a * b * c), 1500, NOISE)
    retired = 'raw["0",1] raw["1",1] mul raw["2",1] mul cos[8.97,0.2]'
    request = replace(REQUEST, effort=0.01)
    assert run_round(window, replace(request, retired=(retired,))).challenger.loss_after < 1.1 * NOISE
    assert run_round(window, request).challenger is None


def test_the_search_is_short_where_no_law_shows():
    lawful, noisy = (
        run_round(lawful_window(gravity, 1500, noise), replace(REQUEST, effort=0.25)) for noise in (NOISE, 3)
    )
    assert noisy.candidates < lawful.candidates / 2
