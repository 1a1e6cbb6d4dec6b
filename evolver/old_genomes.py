"""Converts the genomes of spec language 1, whose cells held several modules each.

Such a cell had a text, and a default for each input that the stack might lack. A fork began a second path.
"""

from typing import Any

from livegraft.evolver.funge import END, Genome, Rates
from livegraft.evolver.splicing import written

_MAX_TOKENS = 40


def converted(tree: Any) -> Genome:
    """Its paths spell the same specs, as far as there is room. Cells that were silent become introns."""
    genome, specs = Genome.blank(), [spec for start in tree["starts"] for spec in _specs_from(tree, start)]
    for at, (text, defaults) in enumerate(filter(None, tree["payloads"])):
        genome = written(" ".join([*defaults, text]), genome, at) or genome
    genome.starts, expressed = [], ""
    host = genome
    for spec in dict.fromkeys(specs):
        if longer := written(f"{expressed} {spec}".strip(), host):
            genome, expressed = longer, f"{expressed} {spec}"
    genome.rates, genome.fitness = Rates(*tree["rates"]), tree["fitness"]
    return genome


def _specs_from(tree: Any, start: int) -> list[str]:
    visited, specs = {END}, []
    branches: list[tuple[list[str], int]] = [([], start)]
    for stack, address in branches:
        is_new = address not in visited
        while address not in visited:
            visited.add(address)
            if tree["payloads"][address]:
                _push(stack, *tree["payloads"][address])
            branches.append((stack[:], tree["forks"][address]))
            address = tree["jumps"][address]
        specs += stack[-1:] * is_new
    return specs


def _push(stack: list[str], text: str, defaults: list[str]) -> None:
    taken = [stack.pop() for _ in defaults[: len(stack)]][::-1]
    phrase = " ".join((*defaults[: len(defaults) - len(taken)], *taken, text))
    stack.append(" ".join((*defaults, text)) if taken and phrase.count(" ") >= _MAX_TOKENS else phrase)
