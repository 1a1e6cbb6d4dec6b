"""New genomes: at random, from a proposer's find, by crossover and by mutation."""

import math
from random import Random

from livegraft.evolver.funge import CELLS, END, Genome, Payload, Rates, introns, paths_from, payload_of
from livegraft.evolver.request import Methods
from livegraft.evolver.vocabulary import Vocabulary

FIRST_RATES = Rates(weights=0.6, payloads=0.9, jumps=0.7, starts=0.3)
MAX_STARTS = 4
_MIN_RATE, _MAX_RATE = 0.05, 3.0
_RATE_STEP = 0.6
_ENDS, _FORKS, _BLANKS = 0.5, 0.08, 0.1
# The share of mutations that hit a cell on a path.
_AIMED = 0.85


class Breeder:
    def __init__(self, vocabulary: Vocabulary, random: Random, methods: Methods) -> None:
        self._vocabulary, self._random, self._methods = vocabulary, random.random, methods

    def random_genome(self) -> Genome:
        cells = range(CELLS)
        forks = [self._address() if self._random() < _FORKS else END for _ in cells]
        starts = [self._address() for _ in range(MAX_STARTS - 1)]
        return Genome([self._payload() for _ in cells], [self._jump() for _ in cells], forks, starts, FIRST_RATES)

    def written(self, specs: list[str], host: Genome) -> Genome:
        """A genome whose paths spell the specs. They go into the host's introns; its own paths become introns."""
        genome = host.copy()
        genome.starts = _free_cells(host, set(), self._address())[: len(specs)]
        for address, spec in zip(genome.starts, specs, strict=True):
            genome.payloads[address], genome.jumps[address], genome.forks[address] = (
                payload_of(spec),
                END,
                END,
            )
        return genome

    def crossed(self, mother: Genome, father: Genome) -> Genome:
        """Keeps a whole path of each parent. The father's is moved to cells that the mother's does not use."""
        child, pick = mother.copy(), self._vocabulary.pick
        hers, his = pick(mother.starts), pick(father.starts)
        his_cells = list(dict.fromkeys(cell for path in paths_from(father, his) for cell in path))
        free = _free_cells(mother, set().union(*paths_from(mother, hers)), self._address())
        if len(free) < len(his_cells):
            return child
        moved = dict(zip(his_cells, free, strict=False))
        for old, new in moved.items():
            child.payloads[new] = father.payloads[old]
            child.jumps[new], child.forks[new] = (
                moved.get(father.jumps[old], END),
                moved.get(father.forks[old], END),
            )
        child.starts = [hers, moved[his], *(start for start in mother.starts if start != hers)][:MAX_STARTS]
        child.rates = Rates(*[math.sqrt(one * other) for one, other in zip(mother.rates, father.rates, strict=True)])
        return child

    def mutated(self, parent: Genome) -> Genome:
        """The rates change first, so that they are judged by the mutations that they cause."""
        child, random, vocabulary = parent.copy(), self._random, self._vocabulary
        if not self._methods.introns:
            for address in introns(child):
                child.payloads[address], child.jumps[address] = self._payload(), self._jump()
        if self._methods.evolving_rates:
            rates, index = list(child.rates), int(random() * len(child.rates))
            rates[index] = min(max(rates[index] * math.exp(_RATE_STEP * (2 * random() - 1)), _MIN_RATE), _MAX_RATE)
            child.rates = Rates(*rates)
        expressed = [cell for start in child.starts for path in paths_from(child, start) for cell in path]
        changes = self._tune, self._replace, self._reroute, self._restart
        for rate, change in zip(child.rates, changes, strict=True):
            for _ in range(int(rate + random())):
                change(child, vocabulary.pick(expressed) if random() < _AIMED else self._address())
        return child

    def _tune(self, genome: Genome, address: int) -> None:
        if payload := genome.payloads[address]:
            genome.payloads[address] = self._vocabulary.tuned(payload)

    def _replace(self, genome: Genome, address: int) -> None:
        payload = genome.payloads[address]
        if payload and payload.defaults and self._random() < 0.4:
            genome.payloads[address] = self._vocabulary.with_other_default(payload)
        else:
            genome.payloads[address] = self._payload()

    def _reroute(self, genome: Genome, address: int) -> None:
        choice = self._random()
        if choice < 0.5:
            # A detour: it takes in one more cell, most likely an intron, and then goes on as before.
            detour = self._address()
            genome.jumps[detour], genome.jumps[address] = genome.jumps[address], detour
        elif choice < 0.9:
            genome.jumps[address] = self._jump()
        else:
            genome.forks[address] = self._address() if genome.forks[address] == END else END

    def _restart(self, genome: Genome, address: int) -> None:
        start = self._address() if self._random() < 0.5 else address
        if len(genome.starts) < MAX_STARTS - 1:
            genome.starts.append(start)
        else:
            genome.starts[int(self._random() * len(genome.starts))] = start

    def _address(self) -> int:
        return int(self._random() * CELLS)

    def _jump(self) -> int:
        return END if self._random() < _ENDS else self._address()

    def _payload(self) -> Payload | None:
        return None if self._random() < _BLANKS else self._vocabulary.payload()


def _free_cells(genome: Genome, taken: set[int], first: int) -> list[int]:
    """The cells that are not taken, from `first` on: introns before expressed ones."""
    silent = set(introns(genome))
    cells = [cell for cell in (*range(first, CELLS), *range(first)) if cell not in taken]
    return sorted(cells, key=lambda cell: cell not in silent)
