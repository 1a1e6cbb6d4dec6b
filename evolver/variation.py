"""New genomes: at random, from a spec, by crossover and by mutation."""

import math
from collections.abc import Callable, Iterator
from random import Random
from typing import NamedTuple

from livegraft.builder.spec import word
from livegraft.evolver.funge import CELLS, END, Genome, Rates, token_of
from livegraft.evolver.request import Methods
from livegraft.evolver.splicing import Draft, Overgrown, Site, written
from livegraft.evolver.training import Range, Scored
from livegraft.evolver.vocabulary import Vocabulary

_MIN_RATE, _MAX_RATE = 0.05, 3.0
_RATE_STEP = 0.6
# With many classes only a vote can be scored, so any other signal becomes the key of one.
_AS_VOTE = ["bin[0.5]", "drawers[1,1000]"]


class Child(NamedTuple):
    genome: Genome
    parents: tuple[Scored, ...] = ()
    # The tokens of an intron that it expresses.
    intron: str | None = None


class Breeder:
    def __init__(self, vocabulary: Vocabulary, random: Random, methods: Methods) -> None:
        self.vocabulary, self.methods, self.random = vocabulary, methods, random.random

    def stranger(self) -> Child | None:
        """At random. Without breeding it has to be the whole answer at once, so it is larger."""
        draft, random = Draft(Genome.blank(), []), self.random
        try:
            draft.paths.append(draft.write(self.vocabulary.phrase()))
            change = _Change(self, draft, {})
            while not self.methods.breeding and random() < 0.7:
                (change.add_path if random() < 0.3 else change.insert)()
            return Child(self._finished(draft))
        except Overgrown:
            return None

    def written(self, spec: str, host: Genome) -> Genome | None:
        if not self.vocabulary.profile.family.takes_scalars and not _is_vote(spec.rpartition(" ")[2]):
            spec = " ".join([spec, *_AS_VOTE])
        return written(spec, host, self._address())

    def child(self, mother: Scored, father: Scored | None = None) -> Child | None:
        """None if it would be too large. The rates change first, so that they are judged by their mutations."""
        draft, random = Draft(mother.genome, mother.paths, self._address()), self.random
        change, rates = _Change(self, draft, mother.insight.ranges, mother.weights), mother.genome.rates
        self.vocabulary.hints = mother.insight.hints
        if father:
            rates = Rates(*[math.sqrt(one * other) for one, other in zip(rates, father.genome.rates, strict=True)])
        draft.genome.rates = rates = self._drifted(rates) if self.methods.evolving_rates else rates
        try:
            if father:
                change.cross(father)
            for _ in range(int(random() < 0.2) if father else max(int(sum(rates) + random() - 0.25), 1)):
                change.mutate(rates)
            return Child(self._finished(draft), (mother, father) if father else (mother,), change.intron)
        except Overgrown:
            return None

    def simpler(self, parent: Scored) -> Iterator[Genome]:
        """Without each of its paths in turn, and then with each module bypassed by each of its inputs."""
        for index in range(len(parent.paths) if len(parent.paths) > 1 else 0):
            draft = Draft(parent.genome, parent.paths)
            del draft.paths[index]
            yield draft.finished()
        for index, path in enumerate(parent.paths):
            for end in range(len(path), 0, -1):
                for operand in range(Draft(parent.genome, []).inputs(path[end - 1])):
                    draft = Draft(parent.genome, parent.paths)
                    site = draft.site(draft.paths[index], end)
                    draft.replace(site, draft.operands(site)[operand].cells)
                    yield draft.finished()

    def _drifted(self, rates: Rates) -> Rates:
        changed, index = list(rates), int(self.random() * len(rates))
        changed[index] = min(max(rates[index] * math.exp(_RATE_STEP * (2 * self.random() - 1)), _MIN_RATE), _MAX_RATE)
        return Rates(*changed)

    def _finished(self, draft: Draft) -> Genome:
        while len(draft.paths) > self.vocabulary.max_paths:
            del draft.paths[int(self.random() * (len(draft.paths) - 1))]
        for path in () if self.vocabulary.profile.family.takes_scalars else draft.paths:
            if not _is_vote(draft.genome.payloads[path[-1]]):
                path += draft.write(_AS_VOTE)
        return draft.finished()

    def _address(self) -> int:
        return int(self.random() * CELLS)


class _Change:
    """The ways in which one child can come to differ from its mother."""

    def __init__(
        self, breeder: Breeder, draft: Draft, ranges: dict[int, Range], weights: list[float] | None = None
    ) -> None:
        self._draft, self._ranges, self._payloads = draft, ranges, draft.genome.payloads
        self._vocabulary, self._methods = breeder.vocabulary, breeder.methods
        self._random, self._pick = breeder.random, breeder.vocabulary.pick
        # Of the mother's paths, by their last cell.
        self._weights = {path[-1]: weight for path, weight in zip(draft.paths, weights or (), strict=False)}
        self.intron: str | None = None

    def mutate(self, rates: Rates) -> None:
        """One change. Where the kind that is drawn does not apply, another is."""
        for _ in range(8):
            choice, kind = self._random() * sum(rates), 0
            while kind < len(rates) - 1 and (choice := choice - rates[kind]) > 0:
                kind += 1
            if self._pick(_MUTATIONS[kind])(self):
                return

    def cross(self, father: Scored) -> None:
        """A stretch of one of his paths is copied in. It becomes a path, or a path of hers jumps into it."""
        draft, term, choice = self._draft, self._pick(father.terms), self._random()
        end = len(term.tokens) if choice < 0.5 else 1 + int(self._random() * len(term.tokens))
        begin, wanted = end, 1
        while wanted:
            begin -= 1
            wanted += term.tokens[begin].shape.inputs - 1
        cells = draft.write([token.text for token in term.tokens[begin:end]])
        if choice < 0.35:
            draft.paths.append(cells)
        elif choice < 0.75:
            self._join(cells, father.insight.ranges[term.cells[end - 1]])
        else:
            draft.replace(self._site(), cells)

    # Weights

    def tune(self) -> bool:
        cell = self._site().cell
        if (payload := self._payloads[cell]) and (tuned := self._vocabulary.tuned(token_of(payload))):
            self._payloads[cell] = tuned
            return True
        return False

    # Payloads

    def insert(self) -> bool:
        return self._insert_after(self._site())

    def _insert_after(self, site: Site) -> bool:
        if self._is_key(site):
            return False
        cells = self._draft.write(self._vocabulary.step(self._range(site)))
        self._draft.follow(site, cells, is_fed_back=self._random() < 0.5)
        return True

    def renew(self) -> bool:
        site, vocabulary = self._site(), self._vocabulary
        if self._is_key(site):
            words = vocabulary.key()
        else:
            words = vocabulary.signal().words if self._random() < 0.6 else vocabulary.phrase()
        self._draft.replace(site, self._draft.write(words))
        return True

    def swap(self) -> bool:
        """Another module over the same inputs."""
        draft, site = self._draft, self._site()
        operands = draft.operands(site)
        if len(operands) not in (1, 2) or self._is_key(operands[-1]):
            return False
        sizes = [self._range(operand) for operand in operands]
        words = self._vocabulary.join(*sizes) if len(operands) == 2 else self._vocabulary.lone_step(*sizes)
        if self._random() < 0.2:
            operands.reverse()
        draft.replace(site, [cell for operand in operands for cell in operand.cells] + draft.write(words))
        return True

    def bypass(self) -> bool:
        """A module goes, and one of its inputs takes its place."""
        site = self._site()
        if operands := self._draft.operands(site):
            self._draft.replace(site, self._pick(operands).cells)
        return bool(operands)

    def open_average(self) -> bool:
        """A moving average becomes a cycle, and something in it changes."""
        draft = self._draft
        averages = [
            (path, at + 1)
            for path in draft.paths
            for at, cell in enumerate(path)
            if (self._payloads[cell] or "").startswith("ema[") and draft.inputs(cell)
        ]
        if not averages:
            return False
        site = draft.site(*self._pick(averages))
        (operand,), rate = draft.operands(site), float(token_of(self._payloads[site.cell] or "").args[0])
        words = self._vocabulary.feedback(self._range(operand), min(rate, 0.9))
        draft.replace(site, operand.cells + draft.write(words))
        if words[-1] == "sum":
            self._insert_after(draft.site(site.path, operand.end + self._pick([1, 2])))
        return True

    # Jumps

    def revive(self) -> bool:
        """A path jumps into an old one, whose modules come back with the constants that they had."""
        draft = self._draft
        introns = draft.introns() if self._methods.introns else []
        if not introns or not (stretches := draft.intron_from(self._pick(introns))):
            return False
        cells, choice = self._pick(stretches), self._random()
        draft.revive(cells)
        self.intron = " ".join(self._payloads[cell] or "back[0]" for cell in cells)
        if draft.takes_input(cells):
            draft.follow(self._site(), cells)
        elif choice < 0.4:
            draft.paths.append(cells)
        elif choice < 0.75:
            self._join(cells, Range())
        else:
            draft.replace(self._site(), cells)
        return True

    def fork(self) -> bool:
        """A signal that the genome has already is used once more."""
        draft, source, site = self._draft, self._site(), self._site()
        if self._random() < 0.4:
            words = self._vocabulary.step(self._range(source)) if self._random() < 0.8 else []
            draft.paths.append(draft.fork_to(source.cell) + draft.write(words))
            return True
        source, site = sorted((source, site), key=lambda each: (draft.paths.index(each.path), each.end))
        cells = draft.fork_to(source.cell)
        if self._random() < 0.2 and source.cell not in site.cells:
            draft.replace(site, cells)
        else:
            self._join(cells, self._range(source), site)
        return True

    def move(self) -> bool:
        """A module moves to another place, with its other inputs."""
        draft, site = self._draft, self._site()
        if not (operands := draft.operands(site)):
            return False
        cells = site.path[operands[0].end : site.end]
        draft.replace(site, operands[0].cells)
        draft.follow(self._site(), cells)
        return True

    # Starts

    def add_path(self) -> bool:
        self._draft.paths.append(self._draft.write(self._vocabulary.phrase()))
        return True

    def drop_path(self) -> bool:
        paths = self._draft.paths
        return len(paths) > 1 and bool(paths.pop(int(self._random() * len(paths))))

    def merge_paths(self) -> bool:
        """Paths become one sum, with the weights that they had, so that a module can take all of it."""
        draft, weights = self._draft, self._weights
        known = [path for path in draft.paths if weights.get(path[-1])]
        if len(known) > 2 and self._random() < 0.5:
            del known[int(self._random() * len(known))]
        if len(known) < 2:
            return False
        first, *others = known
        unit, sizes = weights[first[-1]], [self._range(Site(path, 0, len(path))) for path in known]
        shares = [weights[path[-1]] / unit for path in known]
        for path, share in zip(others, shares[1:], strict=True):
            first += path + draft.write([word("add", float(f"{min(max(share, -1e4), 1e4):.4g}"))])
            draft.paths.remove(path)
        mean = sum(share * size.mean for share, size in zip(shares, sizes, strict=True))
        spread = math.hypot(*(share * size.spread for share, size in zip(shares, sizes, strict=True)))
        first += draft.write(self._vocabulary.step(Range(mean, spread, mean - 2 * spread)))
        return True

    def _join(self, cells: list[int], size: Range, site: Site | None = None) -> None:
        site = site or self._site()
        self._draft.follow(site, cells + self._draft.write(self._vocabulary.join(self._range(site), size)))

    def _site(self) -> Site:
        path = self._pick(self._draft.paths)
        # The end of a path is where most is to be gained, however long the path has grown.
        end = len(path) if self._random() < 0.15 else 1 + int(self._random() * len(path))
        return self._draft.site(path, end)

    def _range(self, site: Site) -> Range:
        fork = self._draft.genome.forks[site.cell]
        return self._ranges.get(site.cell if fork == END else fork) or Range()

    def _is_key(self, site: Site) -> bool:
        if not (reader := self._draft.reader(site)):
            return False
        token, later = token_of(self._payloads[reader[0]] or ""), reader[1]
        is_reference = token.name == "changes" and later == token.shape.inputs - 1
        return token.name in ("drawers", "rivals", "changes", "same") and not is_reference


_Mutations = list[Callable[[_Change], bool]]
_OF_PAYLOADS: _Mutations = [_Change.insert] * 6
_OF_PAYLOADS += [_Change.renew, _Change.swap, _Change.bypass] * 2
# For each of the Rates.
_MUTATIONS: list[_Mutations] = [
    [_Change.tune],
    [*_OF_PAYLOADS, _Change.open_average],
    [_Change.revive, _Change.fork, _Change.move],
    [_Change.add_path, _Change.add_path, _Change.drop_path, _Change.merge_paths],
]


def _is_vote(payload: str | None) -> bool:
    kind = token_of(payload).kind if payload else None
    return bool(kind and kind.votes)
