"""The jumping funge: a genome of addressed cells, and how its paths spell a spec.

A cell holds one source or module, and jumps to the next. A path is a postfix program for one signal, and the paths
of a genome are the outputs of one subnet. A cell with a fork holds nothing, and takes the signal of another cell:
that is how paths read each other. If that cell has yet to run, it takes the previous row's, and so state feeds back.
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from livegraft.builder.spec import Token, parse, print_spec, word

CELLS = 64
END = -1
# Forks can double a path's length again and again. One that would take it past this is skipped.
_MAX_TOKENS = 96


class Rates(NamedTuple):
    """How many mutations of each kind a child gets, on average."""

    weights: float
    payloads: float
    jumps: float
    starts: float


FIRST_RATES = Rates(weights=0.1, payloads=0.8, jumps=0.2, starts=0.3)


class Descent(NamedTuple):
    """One step in a genome's ancestry. Parents and the intron are specs."""

    # "crossover", "intron" or "mutation".
    how: str
    parents: tuple[str, ...]
    intron: str | None = None


@dataclass(slots=True)
class Genome:
    """Cell `a` holds the token `payloads[a]` or takes the signal of cell `forks[a]`, and goes on to `jumps[a]`."""

    payloads: list[str | None]
    jumps: list[int]
    forks: list[int]
    starts: list[int]
    rates: Rates = FIRST_RATES
    fitness: float = 0.0
    # It was bred to give the label itself, and not what the live network misses.
    is_law: bool = False
    # The newest step of each kind, oldest first.
    lineage: tuple[Descent, ...] = ()

    @classmethod
    def blank(cls) -> "Genome":
        return cls([None] * CELLS, [END] * CELLS, [END] * CELLS, [])

    def copy(self) -> "Genome":
        cells = self.payloads[:], self.jumps[:], self.forks[:], self.starts[:]
        return Genome(*cells, self.rates, self.fitness, self.is_law, self.lineage)


class Term(NamedTuple):
    """What one path spells."""

    # The cells that make its signal, in order.
    path: list[int]
    # With each fork written out, and the cell that each token came from.
    tokens: list[Token]
    cells: list[int]

    @property
    def spec(self) -> str:
        return print_spec(self.tokens)


@functools.lru_cache(1 << 13)
def token_of(payload: str) -> Token:
    (token,) = parse(payload)
    return token


def paths(genome: Genome) -> list[list[int]]:
    """A path ends at an end cell, or before a cell that has been visited."""
    jumps, visited, found = genome.jumps, {END}, []
    for address in genome.starts:
        path = []
        while address not in visited:
            visited.add(address)
            path.append(address)
            address = jumps[address]
        if path:
            found.append(path)
    return found


def introns(genome: Genome) -> list[int]:
    """The cells that hold something, and are on no path."""
    expressed = set().union(*paths(genome))
    return [at for at in range(CELLS) if at not in expressed and (genome.payloads[at] or genome.forks[at] != END)]


def decode(genome: Genome) -> str:
    """Whatever the cells hold, the spec builds, or is empty."""
    return " ".join([term.spec for term in terms(genome)])


def terms(genome: Genome) -> list[Term]:
    spelled: dict[int, tuple[Term, int, int]] = {}
    return [term for path in paths(genome) if (term := _spell(genome, path, spelled)).path]


def _spell(genome: Genome, path: list[int], spelled: dict[int, tuple[Term, int, int]]) -> Term:
    """A module that lacks inputs is skipped. `spelled` says where each cell's tokens are, for forks to copy."""
    used, tokens, cells = term = Term([], [], [])
    # For each signal on the stack, where it begins among the tokens.
    stack: list[int] = []
    payloads, forks, feeds_back = genome.payloads, genome.forks, False
    for address in path:
        if forks[address] in spelled:
            other, begin, end = spelled[forks[address]]
            if len(tokens) + end - begin > _MAX_TOKENS:
                continue
            stack.append(len(tokens))
            tokens += other.tokens[begin:end]
            cells += other.cells[begin:end]
            feeds_back = True
        else:
            payload = "back[0]" if forks[address] != END else payloads[address]
            if not payload or (inputs := (token := token_of(payload)).shape.inputs) > len(stack):
                continue
            if inputs:
                del stack[len(stack) - inputs + 1 :]
            else:
                stack.append(len(tokens))
                feeds_back |= token.name == "back"
            tokens.append(token)
            cells.append(address)
        used.append(address)
        if tokens[-1].shape.outputs > 1:
            break
        spelled[address] = term, stack[-1], len(tokens)
    if len(stack) > 1:
        # What the last module did not use is left out, so that nothing useless rides along with a good find.
        first = next(at for at, cell in enumerate(used) if cell not in spelled or spelled[cell][1] >= stack[-1])
        term = Term(used[first:], tokens[stack[-1] :], cells[stack[-1] :])
    if feeds_back:
        _close_cycles(term, forks)
    return term


def _close_cycles(term: Term, forks: list[int]) -> None:
    """A fork to a cell that does not follow in its path reads the end of the path."""
    _, tokens, cells = term
    for at, token in enumerate(tokens):
        if token.name == "back":
            later = cells[at:]
            offset = later.index(forks[cells[at]]) if forks[cells[at]] in later else len(later) - 1
            tokens[at] = token_of(word("back", offset))
