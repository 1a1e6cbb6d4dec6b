"""The properties of the jumping funge, one by one."""

from random import Random

import numpy as np
import pytest

from livegraft.builder.spec import parse, print_spec
from livegraft.evolver.funge import CELLS, END, Genome, Rates, decode, introns, paths
from livegraft.evolver.old_genomes import converted
from livegraft.evolver.residual import Residual
from livegraft.evolver.training import Trainer
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from tests.builder.running import some_labels, window_of
from tests.evolver.breeding import genome_for, new_breeder, new_trainer, scored

A, B, TRAINED = 'x["0"]', 'x["1"]', "cos[1.2345,-4.56]"
STILL = Rates(1e-9, 1e-9, 1e-9, 1e-9)


@pytest.fixture(scope="module")
def trainer():
    return new_trainer(lambda a, b, c: a * b)


def genome_of(cells, starts):
    """`cells` maps an address to its jump, after its payload or the address of its fork."""
    genome = Genome.blank()
    for address, (content, genome.jumps[address]) in cells.items():
        (genome.forks if isinstance(content, int) else genome.payloads)[address] = content
    genome.starts = starts
    return genome


def children(trainer, mother, father=None, count=300, **methods):
    breeder, parents = new_breeder(**methods), [scored(trainer, each) for each in (mother, father) if each]
    return [child for _ in range(count) if (child := breeder.child(*parents))]


def test_a_path_follows_jumps_and_not_addresses():
    assert decode(genome_of({9: (A, 2), 2: (B, 5), 5: ("mul", END), 3: ("abs", END)}, [9])) == f"{A} {B} mul"


def test_a_path_passes_over_blank_cells_and_modules_that_lack_inputs():
    genome = genome_of({0: (A, 1), 1: (None, 2), 2: ("mul", 3), 3: ("abs", END)}, [0, 7])
    assert (paths(genome), decode(genome)) == ([[0, 1, 2, 3], [7]], f"{A} abs")


def test_a_path_ends_at_a_visited_cell():
    assert paths(genome_of({0: (A, 1), 1: ("abs", 2), 2: ("abs", 1), 3: (B, 2)}, [0, 3])) == [[0, 1, 2], [3]]


def test_a_fork_reads_another_path():
    genome = genome_of({0: (A, 1), 1: ("abs", 2), 2: ("log", END), 3: (1, 4), 4: (B, 5), 5: ("mul", END)}, [0, 3])
    assert decode(genome) == f"{A} abs log {A} abs {B} mul"


def test_a_fork_to_a_later_cell_feeds_back():
    genome = genome_of({0: (A, 1), 1: (3, 2), 2: ("times[0.9]", 3), 3: ("max", 4), 4: ("abs", END)}, [0])
    assert decode(genome) == f"{A} back[2] times[0.9] max abs"


@pytest.mark.parametrize(
    "spec", [f"{A} {B} sub ema[0.1] {B} resonator[8,0.1]", f"{A} back[4] sub times[0.1] back[1] sum"]
)
def test_a_find_is_written_a_module_a_cell_and_the_old_paths_become_introns(spec):
    host = genome_for(f"{A} {TRAINED}")
    genome = genome_for(spec, host)
    assert (decode(genome), sum(map(len, paths(genome)))) == (spec, len(parse(spec)))
    assert [genome.payloads[cell] for cell in introns(genome)] == [A, TRAINED]


def test_an_intron_keeps_its_constants_and_can_come_back(trainer):
    parent = genome_for(B, genome_for(f"{A} {TRAINED}"))
    revived = [child for child in children(trainer, parent) if f"{A} {TRAINED}" in decode(child.genome)]
    assert f"{A} {TRAINED}" in {child.intron for child in revived}
    assert not any(TRAINED in decode(child.genome) for child in children(trainer, parent, introns=False))


def test_what_a_mutation_cuts_out_stays_as_an_intron(trainer):
    genomes = [child.genome for child in children(trainer, genome_for(f"{A} {TRAINED} {B} mul"))]
    silenced = [genome for genome in genomes if "cos[" not in decode(genome)]
    assert silenced
    assert all(TRAINED in [genome.payloads[cell] for cell in introns(genome)] for genome in silenced)


def test_crossover_keeps_a_path_of_each_parent_or_composes_them(trainer):
    hers, his = f"{A} {TRAINED}", f"{B} pow[2.5]"
    specs = {decode(child.genome) for child in children(trainer, genome_for(hers), genome_for(his))}
    assert {f"{hers} {his}", f"{hers} {his} mul", f"{his} {TRAINED}"} <= specs


@pytest.mark.parametrize(
    ("rate", "outcome"),
    [
        ("weights", lambda spec: spec.startswith(f"{A} cos[") and spec.count(" ") == 1),
        ("starts", lambda spec: spec.startswith(f"{A} {TRAINED} ")),
    ],
)
def test_a_rate_in_the_genome_drives_its_own_mutation(trainer, rate, outcome):
    parent = genome_for(f"{A} {TRAINED}")
    parent.rates = STILL._replace(**{rate: 1})
    specs = {decode(child.genome) for child in children(trainer, parent, evolving_rates=False)} - {decode(parent)}
    assert len(specs) > 50
    assert all(map(outcome, specs))


def test_the_rates_themselves_mutate_and_are_inherited(trainer):
    parent = genome_for(A)
    parent.rates = Rates(1, 0.1, 1, 0.1)
    ratios = np.array([child.genome.rates for child in children(trainer, parent)]) / parent.rates
    assert (ratios.min(axis=0) < 0.9).all()
    assert (ratios.max(axis=0) > 1.1).all()
    assert np.median(ratios, axis=0) == pytest.approx(1, rel=0.2)


def test_variation_leaves_the_parents_as_they_were(trainer):
    mother, father = genome_for(f"{A} {TRAINED}"), genome_for(f"{B} ema[0.5]")
    before = mother.copy(), father.copy()
    children(trainer, mother, father), children(trainer, mother), genome_for("y[3]", father)
    assert (mother, father) == before


@pytest.mark.parametrize(("classes", "is_for_laws"), [(0, True), (0, False), (2, False), (4, False)])
def test_any_genome_can_be_bred_from_and_decodes_to_a_spec_that_runs_finite(classes, is_for_laws):
    numbers, random = np.random.default_rng(0), Random(1)
    values = np.column_stack([numbers.normal(size=(200, 2)), numbers.choice([0, 1, 2, 1e19, np.nan], 200)])
    replay = Replay(window_of(values, some_labels(numbers, 200, classes), classes, streams=2))
    breeder, trainer = new_breeder(replay, is_for_laws), Trainer(replay, Residual(Trial(replay, [])).goal)
    parents = [scored(trainer, breeder.stranger().genome)]
    while len(parents) < 800:
        father = random.choice([None, random.choice(parents)])
        if child := breeder.child(parents[-1], father) if random.random() < 0.95 else breeder.stranger():
            if random.random() < 0.1:
                # As an imported file could have it.
                child.genome.jumps = random.choices(range(END, CELLS), k=CELLS)
                child.genome.forks[random.choice(paths(child.genome)[0])] = random.randrange(CELLS)
            parents += [scored(trainer, child.genome, steps=2)] if decode(child.genome) else []
    specs = sorted({parent.spec for parent in parents})
    assert len(specs) > 500
    assert any("back[" in spec for spec in specs)
    for spec, outputs in zip(specs, replay.outputs(specs), strict=True):
        assert print_spec(parse(spec)) == spec
        assert np.isfinite(np.concatenate(outputs)).all(), spec


def test_a_genome_of_the_first_language_keeps_its_specs_and_its_introns():
    payloads = [[A, []], ["abs", ["y[1]"]], ["mul", ["y[1]", "y[2]"]], [TRAINED, [f"{B} diff"]], None]
    links = {"jumps": [1, END, END, END, END], "forks": [2, END, END, END, END], "starts": [0]}
    genome = converted({"payloads": payloads, **links, "rates": [0.6, 0.9, 0.7, 0.3], "fitness": 2.0})
    assert decode(genome) == f"{A} abs y[1] {A} mul"
    assert {B, "diff", TRAINED} <= {genome.payloads[cell] for cell in introns(genome)}
