"""Generations of a population, trained and scored against one goal."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from livegraft.evolver.funge import Descent, Genome
from livegraft.evolver.teams import team_credit
from livegraft.evolver.training import CONSTANTS, Outline, Scored, Trainer, outline
from livegraft.evolver.variation import Breeder, Child

POPULATION = 32
_FRONT, _CHILDREN = 16, 64
_CROSSOVERS, _STRANGERS, _ELDERS = 0.2, 0.1, 0.25
# Of training, for each child.
_STEPS = 4
# In nats: what a child must add to its mother, and a profit so low that all of the rows would hardly raise it to 0.
_STEP_UP, _HOPELESS = 2.0, -3.0
_MAX_SIZE = 128


class Brood:
    def __init__(self, trainer: Trainer, breeder: Breeder, random: np.random.Generator, thrift: float = 0) -> None:
        """`thrift` is the nats that a parent is marked down for each unit of size, on top of its cost."""
        self.trainer, self._breeder, self._random, self._thrift = trainer, breeder, random, thrift
        # The likeliest parents first.
        self.population: list[Scored] = []
        # Those that no smaller genome matches, smallest first.
        self.front: list[Scored] = []
        self.candidates = 0
        self._outlines: Counter[Outline] = Counter()
        # For each size: the most profit of any genome that is no larger.
        self._records = [_HOPELESS] * (_MAX_SIZE + 1)

    def admit(self, genomes: Iterable[Genome | None], steps: int = _STEPS) -> list[Scored]:
        """Scores genomes from elsewhere, which it may change. Returns them, whether or not they join."""
        scored: list[Scored] = []
        for genome in filter(None, genomes):
            if spelled := self.trainer.spelled(genome):
                self._outlines[outline(spelled)] += 1
                self.candidates += 1
                scored += filter(None, [self.trainer.train(genome, spelled, steps, lambda _: -math.inf)])
        self._select(scored)
        return scored

    def breed(self, elders: Sequence[Scored] = ()) -> list[Scored]:
        """One generation. Returns the children that paid. `elders` are parents too, whatever they score."""
        children = filter(None, (self._child(elders) for _ in range(_CHILDREN)))
        scored = list(filter(None, map(self._scored, children)))
        self._select(scored)
        return scored

    def _child(self, elders: Sequence[Scored]) -> Child | None:
        breeder, choice = self._breeder, self._breeder.random()
        if not self.population or not breeder.methods.breeding or choice < _STRANGERS:
            return breeder.stranger()
        is_crossed = choice < _STRANGERS + _CROSSOVERS and breeder.methods.crossover
        return breeder.child(self._parent(elders, 2), self._parent(elders, 1) if is_crossed else None)

    def _parent(self, elders: Sequence[Scored], bias: float) -> Scored:
        """A `bias` above 1 favours the first of the population."""
        random = self._breeder.random
        if elders and random() < _ELDERS:
            return elders[int(random() * len(elders))]
        return self.population[int(random() ** bias * len(self.population))]

    def _scored(self, child: Child) -> Scored | None:
        """A child has to beat its mother, or else every genome that is no larger."""
        if not (spelled := self.trainer.spelled(child.genome)) or self._is_repeated(outline(spelled)):
            return None
        mother, records, thrift = child.parents[0] if child.parents else None, self._records, self._thrift

        def bar(size: int) -> float:
            own = mother.profit + _STEP_UP + thrift * max(size - mother.size, 0) if mother else _HOPELESS
            return min(max(own, _HOPELESS), records[min(size, _MAX_SIZE)])

        self.candidates += 1
        scored = self.trainer.train(child.genome, spelled, _STEPS, bar)
        if scored and child.parents:
            _note_descent(child)
        return scored

    def _is_repeated(self, shape: Outline) -> bool:
        """Only other starting constants could make it score otherwise, and that grows less likely each time."""
        self._outlines[shape] += 1
        if self._outlines[shape] == 1:
            return False
        has_constants = any(name in CONSTANTS for names in shape for name in names)
        return not has_constants or self._breeder.random() * self._outlines[shape] > 1

    def _select(self, newcomers: list[Scored]) -> None:
        """The front stays. The other places go to those that teams would miss most."""
        best: dict[Outline, Scored] = {}
        for each in sorted(self.population + newcomers, key=lambda each: -each.profit):
            best.setdefault(each.outline, each)
        if not (rivals := list(best.values())[: 3 * POPULATION]):
            return
        for each, fitness in zip(rivals, self._fitness(rivals), strict=True):
            each.genome.fitness = fitness
        self.front = _front(rivals)
        others = sorted((each for each in rivals if each not in self.front), key=lambda each: -each.genome.fitness)
        self.population = [each.write_back() for each in (self.front + others)[:POPULATION]]
        self.population.sort(key=lambda each: self._thrift * each.size - each.profit)
        for each in self.front:
            if each.profit > self._records[min(each.size, _MAX_SIZE)]:
                self._records[each.size :] = [max(old, each.profit) for old in self._records[each.size :]]

    def _fitness(self, rivals: list[Scored]) -> list[float]:
        if not self._breeder.methods.teams:
            return [each.profit for each in rivals]
        directions, trainer = np.array([each.direction for each in rivals], np.float64), self.trainer
        pulls = directions @ trainer.goal.pull / math.sqrt(trainer.total)
        credits = trainer.rows * team_credit(directions @ directions.T, pulls, self._random)
        return [credit - each.cost for credit, each in zip(credits.tolist(), rivals, strict=True)]


def _front(rivals: list[Scored]) -> list[Scored]:
    """`rivals` has the most profitable first. Of too long a front, those go that add least to a smaller one."""
    front = rivals[:1]
    for each in rivals:
        if each.size < front[-1].size:
            front.append(each)
    while len(front) > _FRONT:
        del front[min(range(1, len(front) - 1), key=lambda at: front[at].profit - front[at + 1].profit)]
    return front[::-1]


def _note_descent(child: Child) -> None:
    how = "crossover" if len(child.parents) > 1 else "intron" if child.intron else "mutation"
    step = Descent(how, tuple(parent.spec for parent in child.parents), child.intron)
    child.genome.lineage = (*(each for each in child.genome.lineage if each.how != how), step)
