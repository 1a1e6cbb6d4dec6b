"""The proposers that only read the errors or the columns."""

import numpy as np

from livegraft.builder.subnet import Subnet
from livegraft.evolver.proposers.clues import clues
from livegraft.evolver.proposers.find import Evidence
from livegraft.evolver.proposers.levels import find_levels
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.rounds import Round
from tests.builder.running import window_of


def round_on(values, truths, *specs):
    inputs = " ".join(f'x["{index}"]' for index in range(values.shape[1]))
    return Round(window_of(values, truths, 0), RoundRequest(tuple(map(Subnet, (inputs, *specs)))))


def clues_in(values, truths):
    search = round_on(values, truths)
    return clues(search.live, search.profile, search.profile.numbers, [])


def test_an_echo_and_a_product_stand_out_and_noise_does_not():
    values = np.random.default_rng(0).normal(size=(1000, 9))
    values, noise = values[:, :8], values[:, 8]
    found = clues_in(values, np.roll(values[:, 2], 41) + values[:, 4] * values[:, 7] + noise)
    assert {'x["2"] lag[41]', 'x["4"] x["7"] mul'} <= set(found)
    assert 'x["5"] x["1"] lag[1] mul' in clues_in(values, np.roll(values[:, 1], 1) * values[:, 5] + noise)
    assert clues_in(values, noise) == []


def test_levels_are_offered_together_and_once():
    values = np.random.default_rng(0).integers(3, size=(200, 2)).astype(float)

    def finds(*specs):
        search = round_on(values, values[:, 0] % 2, *specs)
        return find_levels(Evidence(search.live, search.live, search.profile, search.request, None))

    (find,) = finds()
    assert set(find.spec.split()) == {f'is["{column}",{value}]' for column in range(2) for value in range(3)}
    assert finds(find.spec) == []
