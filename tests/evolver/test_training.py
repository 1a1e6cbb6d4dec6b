"""Training a genome's constants, beside least squares on the rows and the constants that made them."""

from itertools import accumulate

import numpy as np
import pytest

from livegraft.builder.spec import parse
from livegraft.evolver.funge import decode
from tests.evolver.breeding import genome_for, new_trainer, scored

A, B, C = (f'raw["{column}",1]' for column in range(3))


def scan(step, values):
    return np.array(list(accumulate(values, step, initial=0.0))[1:])


def test_the_gain_and_the_weights_are_those_of_least_squares():
    trainer, spec = new_trainer(lambda a, b, c: a * b + c**2), f"{A} {B} mul {C} {A} ema[0.5]"
    rows = trainer.goal.mix[0] > 0
    ((outputs, _),), pull = trainer.replay.outputs([spec]), trainer.goal.pull[rows]
    weights, (left,), *_ = np.linalg.lstsq(np.vstack([outputs, np.ones(len(rows))]).T[rows], pull)
    result = scored(trainer, genome_for(spec))
    assert result.weights == pytest.approx(weights[:3], abs=1e-3)
    assert result.gain == pytest.approx(rows.sum() / 2 * np.log(pull @ pull / left), rel=1e-3)


@pytest.mark.parametrize(
    ("law", "spec", "constants"),
    [
        (lambda a, b, c: a * b**-1.5, f"{A} {B} pow[0.1] mul", [-1.5]),
        (
            lambda a, b, c: np.minimum(a + 0.7 * b, 3.5) + np.exp(c),
            f"{A} {B} add[1] cap[4] {C} exp[0.5]",
            [0.7, 3.5, 1],
        ),
        (lambda a, b, c: scan(lambda h, u: h + 0.2 * (u - h), a**2), f"{A} pow[1] ema[0.4]", [2, 0.2]),
        (
            lambda a, b, c: scan(lambda h, u: min(u + 0.8 * h, 10), a),
            f"{A} back[2] add[0.77] cap[9]",
            [0.8, 10],
        ),
    ],
)
def test_constants_are_trained_and_written_into_the_genome(law, spec, constants):
    genome = genome_for(spec)
    scored(new_trainer(law), genome, steps=20)
    trained = [token.args[0] for token in parse(decode(genome)) if token.args and token.name not in ("raw", "back")]
    assert trained == pytest.approx(constants, rel=0.05)


def test_a_recurrent_layer_is_trained_too():
    trainer = new_trainer(lambda a, b, c: scan(lambda h, u: np.tanh(u - 2 + 0.6 * h), a))
    before, after = (scored(trainer, genome_for(f"{A} leaky[1,1,1,-1,0.5,0.1]"), steps) for steps in (0, 20))
    assert after.gain > before.gain + 2 * trainer.rows


def test_a_score_does_not_depend_on_the_candidates_before():
    trainer, specs = new_trainer(lambda a, b, c: a * b), [f"{A} bin[0.5] drawers[1,100]", f"{B} back[1] add[0.5]"]
    gains = [scored(trainer, genome_for(spec), steps=3).gain for spec in [*specs, f"y[3] {C} mul", *specs]]
    assert gains[:2] == gains[3:]


def test_a_genome_that_reads_a_column_that_has_gone_is_not_scored():
    trainer = new_trainer(lambda a, b, c: a * b)
    assert trainer.spelled(genome_for(f'{A} x["gone"] mul')) == []
    assert scored(trainer, genome_for(f"{A} {B} mul")).gain > 4 * trainer.rows


def test_a_parent_is_told_which_signal_it_lacks():
    probes = [f"{column} lag[{rows}]" for column in (A, B, C) for rows in range(1, 9)]
    trainer = new_trainer(lambda a, b, c: a * np.roll(c, 5), probes)
    assert probes[scored(trainer, genome_for(A)).insight.hints[0]] == f"{C} lag[5]"
