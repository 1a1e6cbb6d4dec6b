"""The jumping funge: a genome of addressed cells, and how it decodes to specs."""

from dataclasses import dataclass
from typing import NamedTuple

from livegraft.builder.spec import parse, word

CELLS = 24
END = -1
# A path that has grown past this many tokens starts afresh.
_MAX_TOKENS = 40


class Payload(NamedTuple):
    """Spec text, and one default source for each input that it takes, for when the stack runs short."""

    text: str
    defaults: tuple[str, ...] = ()


class Rates(NamedTuple):
    """How many mutations of each kind a child gets, on average."""

    weights: float
    payloads: float
    jumps: float
    starts: float


@dataclass(slots=True)
class Genome:
    """Cell `a` has `payloads[a]`, and goes on to `jumps[a]`. If it is a fork, it also goes on to `forks[a]`."""

    payloads: list[Payload | None]
    jumps: list[int]
    forks: list[int]
    starts: list[int]
    rates: Rates
    fitness: float = 0.0

    def copy(self) -> "Genome":
        return Genome(self.payloads[:], self.jumps[:], self.forks[:], self.starts[:], self.rates)


def paths_from(genome: Genome, start: int) -> list[list[int]]:
    """A path ends at an end cell, or before a cell that was visited. Each fork adds one with the same trunk."""
    jumps, forks = genome.jumps, genome.forks
    found: list[list[int]] = []
    visited = {END}
    branches: list[tuple[list[int], int]] = [([], start)]
    for path, address in branches:
        if address in visited:
            continue
        while address not in visited:
            visited.add(address)
            path.append(address)
            if forks[address] != END:
                branches.append((path[:], forks[address]))
            address = jumps[address]
        found.append(path)
    return found


def paths(genome: Genome) -> list[list[int]]:
    return [path for start in genome.starts for path in paths_from(genome, start)]


def introns(genome: Genome) -> list[int]:
    return sorted(set(range(CELLS)).difference(*paths(genome)))


def decode(genome: Genome) -> list[str]:
    """A spec for each path that has a payload. Whatever the cells hold, each of them builds."""
    return [spec for path in paths(genome) if (spec := _spell(genome.payloads, path))]


def _spell(payloads: list[Payload | None], path: list[int]) -> str:
    stack: list[str] = []
    for address in path:
        payload = payloads[address]
        if payload is None:
            continue
        text, defaults = payload
        if defaults:
            taken = stack[-len(defaults) :]
            del stack[-len(defaults) :]
            phrase = " ".join((*defaults[: len(defaults) - len(taken)], *taken, text))
            text = " ".join((*defaults, text)) if taken and phrase.count(" ") >= _MAX_TOKENS else phrase
        stack.append(text)
    # What the last payload did not use is left out, so that nothing useless rides along with a good find.
    spec = stack[-1] if stack else ""
    return _with_cycles_closed(spec) if "back[" in spec else spec


def _with_cycles_closed(spec: str) -> str:
    """A `back` that points outside the spec is turned to its last module."""
    tokens = parse(spec)
    return " ".join(
        word("back", len(tokens) - 1 - index)
        if token.name == "back" and not 0 <= index + int(token.args[0]) < len(tokens)
        else token.text
        for index, token in enumerate(tokens)
    )


def payload_of(spec: str) -> Payload:
    """The payload that decodes to this spec on its own: its last module, with its inputs as the defaults."""
    *tokens, last = parse(spec)
    stack: list[str] = []
    for token in tokens:
        if token.shape.outputs != 1:
            return Payload(spec)
        split = len(stack) - token.shape.inputs
        stack[split:] = [" ".join([*stack[split:], token.text])]
    return Payload(last.text, tuple(stack)) if len(stack) == last.shape.inputs else Payload(spec)
