"""The properties of the jumping funge, one by one."""

from random import Random

import numpy as np
import pytest

from livegraft.builder.spec import parse, print_spec
from livegraft.evolver.funge import CELLS, END, Genome, Payload, Rates, decode, introns, paths, payload_of
from livegraft.evolver.profile import Profile
from livegraft.evolver.request import Methods, RoundRequest
from livegraft.evolver.trial import Trial
from livegraft.evolver.variation import FIRST_RATES, Breeder
from livegraft.evolver.vocabulary import Vocabulary
from livegraft.evolver.window import Replay
from tests.builder.running import some_labels, window_of

A, B = Payload('x["0"]'), Payload('x["1"]')
ABS, MUL = Payload("abs", ("y[1]",)), Payload("mul", ("y[1]", "y[2]"))
TRAINED = Payload("dense[1,1,1,0.123,-4.56]", ('x["0"]',))
STILL = Rates(0, 0, 0, 0)


def genome_of(cells, starts, forks=(), rates=FIRST_RATES):
    """`cells` maps an address to its payload and jump."""
    payloads, jumps = zip(*(cells.get(address, (None, END)) for address in range(CELLS)), strict=True)
    forks = [dict(forks).get(address, END) for address in range(CELLS)]
    return Genome(list(payloads), list(jumps), forks, starts, rates)


def some_replay(classes=0):
    random = np.random.default_rng(0)
    values = np.column_stack([random.normal(size=(200, 2)), random.choice([0, 1, 2, 1e19, np.nan], 200)])
    return Replay(window_of(values, some_labels(random, 200, classes), classes, streams=2))


def new_breeder(replay=None, **methods):
    random = Random(0)
    profile = Profile(Trial(replay or some_replay(), []), RoundRequest((), has_calendar=True))
    return Breeder(Vocabulary(profile, ['x["0"] ema[0.5]'], random), random, Methods(**methods))


def mutants(parent, count=300, **methods):
    breeder = new_breeder(**methods)
    return [breeder.mutated(parent) for _ in range(count)]


def test_a_path_follows_jumps_and_not_addresses():
    assert decode(genome_of({9: (A, 2), 2: (B, 5), 5: (MUL, END), 3: (ABS, END)}, [9])) == ['x["0"] x["1"] mul']


def test_a_cell_need_not_have_a_payload():
    genome = genome_of({0: (A, 1), 1: (None, 2), 2: (ABS, END)}, [0, 7])
    assert (paths(genome), decode(genome)) == ([[0, 1, 2], [7]], ['x["0"] abs'])


def test_a_path_ends_at_a_visited_cell():
    assert paths(genome_of({0: (A, 1), 1: (ABS, 2), 2: (ABS, 1)}, [0])) == [[0, 1, 2]]


def test_a_fork_gives_two_paths_with_one_trunk():
    genome = genome_of({0: (A, 1), 1: (ABS, END), 2: (MUL, END)}, [0], forks={0: 2})
    assert decode(genome) == ['x["0"] abs', 'y[1] x["0"] mul']


def test_several_paths_can_use_one_cell_each_in_its_own_way():
    genome = genome_of({0: (A, 2), 1: (B, 2), 2: (ABS, END)}, [0, 1, 2])
    assert decode(genome) == ['x["0"] abs', 'x["1"] abs', "y[1] abs"]


def test_an_intron_is_silent_keeps_its_weights_and_can_come_back():
    parent = genome_of({0: (A, END), 5: (TRAINED, END)}, [0])
    assert (decode(parent), 5 in introns(parent)) == (['x["0"]'], True)
    children = mutants(parent, 600)
    assert np.mean([child.payloads[5] == TRAINED for child in children]) > 0.9
    assert any(TRAINED.text in spec for child in children for spec in decode(child))
    assert not any(child.payloads[5] == TRAINED for child in mutants(parent, 50, introns=False))


def test_a_find_is_written_over_introns_and_the_old_paths_become_introns():
    host = genome_of({0: (A, 1), 1: (TRAINED, END)}, [0])
    finds = ['x["0"] x["1"] sub ema[0.1]', 'x["0"] resonator[8,0.1] mul']
    written = new_breeder().written(finds, host)
    assert decode(written) == finds
    assert written.payloads[:2] == [A, TRAINED]
    assert {0, 1} <= set(introns(written))


def test_crossover_keeps_a_whole_path_of_each_parent():
    mother = genome_of({0: (A, 1), 1: (TRAINED, 2), 2: (ABS, END)}, [0])
    father = genome_of({0: (B, 2), 2: (MUL, 1), 1: (Payload("diff", ("y[1]",)), END)}, [0])
    breeder = new_breeder()
    for _ in range(50):
        assert decode(breeder.crossed(mother, father)) == decode(mother) + decode(father)


def test_so_it_does_for_random_parents():
    breeder = new_breeder()
    for _ in range(300):
        parents = breeder.random_genome(), breeder.random_genome()
        spelled = [
            [[each.payloads[cell] for cell in path] for path in paths(each)]
            for each in (*parents, breeder.crossed(*parents))
        ]
        assert all(any(path in spelled[2] for path in own) for own in spelled[:2])


@pytest.mark.parametrize("rate", Rates._fields)
def test_each_rate_in_the_genome_drives_its_own_mutation(rate):
    parent = genome_of({0: (TRAINED, END)}, [0], rates=STILL._replace(**{rate: 1}))
    changed = set()
    for child in mutants(parent, evolving_rates=False):
        is_same_shape = child.payloads[0] and child.payloads[0].text.startswith("dense[1,1,1,")
        changed |= {"weights"} if is_same_shape and child.payloads[0].text != TRAINED.text else set()
        changed |= set() if is_same_shape else {"payloads"}
        changed |= {"jumps"} if (child.jumps, child.forks) != (parent.jumps, parent.forks) else set()
        changed |= {"starts"} if child.starts != parent.starts else set()
    assert changed - ({"weights"} if rate == "payloads" else set()) == {rate}


def test_the_rates_themselves_mutate_and_are_inherited():
    parent = genome_of({0: (A, END)}, [0], rates=Rates(2, 0.1, 2, 0.1))
    ratios = np.array([child.rates for child in mutants(parent)]) / parent.rates
    assert (ratios.min(axis=0) < 0.9).all()
    assert (ratios.max(axis=0) > 1.1).all()
    assert np.median(ratios, axis=0) == pytest.approx(1, rel=0.2)


def test_variation_leaves_the_parents_as_they_were():
    breeder = new_breeder()
    mother, father = breeder.random_genome(), breeder.random_genome()
    before = mother.copy(), father.copy()
    for _ in range(100):
        breeder.mutated(mother), breeder.crossed(mother, father), breeder.written(["y[3]"], father)
    assert (mother, father) == before


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_any_genome_decodes_to_specs_that_build_and_run_finite(classes):
    replay, random = some_replay(classes), Random(1)
    breeder, specs = new_breeder(replay), set()
    genome = breeder.random_genome()
    for _ in range(400):
        stranger = breeder.random_genome()
        # Longer paths than breeding gives.
        stranger.jumps = random.choices(range(CELLS), k=CELLS)
        genome = breeder.mutated(breeder.crossed(genome, stranger))
        specs.update(decode(genome), decode(stranger))
    assert len(specs) > 500
    assert any("back[" in spec for spec in specs)
    for spec, outputs in zip(sorted(specs), replay.outputs(sorted(specs)), strict=True):
        assert print_spec(parse(spec)) == spec
        assert np.isfinite(np.concatenate(outputs)).all(), spec
        assert decode(genome_of({0: (payload_of(spec), END)}, [0])) == [spec]
