"""How specs are wired together, and what one engine takes over from another."""

from dataclasses import replace

import numpy as np
import pytest

from livegraft.builder.errors import SpecError
from livegraft.builder.network import MAX_SUBNETS, Network
from livegraft.builder.subnet import Subnet
from livegraft.evolver.window import Replay
from tests.builder.running import entries, new_engine, scales_for, window_of

X = np.random.default_rng(0).normal(size=(50, 2))


def test_what_two_subnets_share_is_computed_once():
    shared = 'x["0"] ema[0.1]'
    network = Network(map(Subnet, [shared, f'{shared} x["1"] mul']), scales_for(2))
    assert len(network.wiring.modules()) == 2
    assert network.subnets[1].contains(network.subnets[0])


def test_a_back_reference_closes_a_cycle_in_its_own_spec():
    specs = ['x["0"] back[1] max', 'x["1"] back[1] sum', 'back[1] x["0"] sub']
    expected = [np.maximum.accumulate(X[:, 0].clip(0)), X[:, 1].cumsum(), -np.diff(X[:, 0], prepend=0)]
    np.testing.assert_allclose(Replay(window_of(X, X[:, 0])).scalars(specs), expected, atol=1e-5)


def test_a_cycle_that_explodes_stays_finite():
    (signal,) = Replay(window_of(X, X[:, 0])).scalars(['x["0"] back[1] dense[2,1,0,0,1,1000000]'])
    assert np.isfinite(signal).all()


@pytest.mark.parametrize(
    ("specs", "cause"),
    [
        (['x["0"] mul'], "needs 2 inputs"),
        (["back[3]"], "outside"),
        ([f"y[{lag + 1}]" for lag in range(MAX_SUBNETS + 1)], "subnets"),
        (["hour " * 3000], "outputs"),
        (["hour" + " lag[1000]" * 50], "state"),
    ],
)
def test_a_network_that_cannot_be_built_is_refused(specs, cause):
    with pytest.raises(SpecError, match=cause):
        Network(map(Subnet, specs), scales_for(2))


def test_an_engine_inherits_the_modules_that_mean_the_same():
    specs, scales = ['x["0"] ema[0.1]', 'x["1"] ema[0.1]', "hour drawers[1,100]"], scales_for(2)
    elder, history = new_engine(specs, scales)
    elder.advance(history, *entries(X, X[:, 0]))
    rescaled = replace(scales, inputs=scales.inputs | {"1": (5.0, 2.0)})
    heir, _ = new_engine(['x["1"] ema[0.1]', 'x["0"] ema[0.1] abs', "hour drawers[1,100]"], rescaled)
    heir.inherit(elder)
    noise, first, second = elder.frame.state[1]
    assert 0 not in (first, second)
    assert heir.frame.state[1].tolist() == [noise, 0, first]
    np.testing.assert_array_equal(heir.frame.tables, elder.frame.tables)


def test_a_feature_knows_the_labels_if_anything_that_it_reads_does():
    specs = 'x["0"] key["1"] drawers[1,100] x["0"] abs', 'y[2] x["0"] mul'
    assert Network(map(Subnet, specs), scales_for(2, 0)).knows_labels().tolist() == [False, True, False, True]
