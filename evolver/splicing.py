"""Changes a genome's paths by setting jumps. What is cut out keeps its jumps and constants, and becomes an intron."""

from collections.abc import Sequence
from typing import NamedTuple

from livegraft.builder.spec import Token, parse
from livegraft.evolver.funge import CELLS, END, Genome, token_of

# The rest of the cells are for introns.
MAX_EXPRESSED = 40


class Site(NamedTuple):
    """The stretch of a path that makes one signal."""

    path: list[int]
    begin: int
    end: int

    @property
    def cell(self) -> int:
        return self.path[self.end - 1]

    @property
    def cells(self) -> list[int]:
        return self.path[self.begin : self.end]


class Overgrown(Exception):
    """A change needs more cells than a genome has."""


class Draft:
    """A genome under change. Each of its `paths` makes one signal, and has no cell that it does not need."""

    def __init__(self, parent: Genome, paths: list[list[int]], first_free: int = 0) -> None:
        """Introns are overwritten from the address `first_free` on, once no cell is blank."""
        self.genome, self.paths = parent.copy(), [path[:] for path in paths]
        self._taken, self._first_free = set().union(*paths), first_free

    def inputs(self, cell: int) -> int:
        payload = self.genome.payloads[cell]
        return token_of(payload).shape.inputs if payload and self.genome.forks[cell] == END else 0

    def site(self, path: list[int], end: int) -> Site:
        """Of the signal that the cell before `end` gives."""
        begin, wanted = end, 1
        while wanted:
            begin -= 1
            wanted += self.inputs(path[begin]) - 1
        return Site(path, begin, end)

    def operands(self, site: Site) -> list[Site]:
        found = [Site(site.path, site.end - 1, site.end - 1)]
        for _ in range(self.inputs(site.cell)):
            found.append(self.site(site.path, found[-1].begin))
        return found[:0:-1]

    def reader(self, site: Site) -> tuple[int, int] | None:
        """The cell that takes its signal, and how many of that cell's inputs come after it."""
        above = 0
        for cell in site.path[site.end :]:
            if self.inputs(cell) > above:
                return cell, above
            above += 1 - self.inputs(cell)
        return None

    def write(self, words: Sequence[str]) -> list[int]:
        """Puts tokens into free cells, one each. A `back` becomes a fork."""
        genome, cells = self.genome, self._free(len(words))
        for at, (cell, text) in enumerate(zip(cells, words, strict=True)):
            if text.startswith("back["):
                target = at + int(token_of(text).args[0])
                genome.payloads[cell], genome.forks[cell] = None, cells[target if at < target < len(cells) else -1]
            else:
                genome.payloads[cell], genome.forks[cell] = text, END
        self._link(cells)
        return cells

    def fork_to(self, target: int) -> list[int]:
        (cell,) = self._free(1)
        self.genome.payloads[cell], self.genome.forks[cell] = None, target
        return [cell]

    def follow(self, site: Site, cells: list[int], is_fed_back: bool = False) -> None:
        """The cells take the site's signal, and stand in for it. If `is_fed_back`, they do so for forks too."""
        if is_fed_back:
            self.redirect(site.cell, cells[-1], but=cells)
        site.path[site.end : site.end] = cells

    def replace(self, site: Site, cells: list[int]) -> None:
        self.redirect(site.cell, cells[-1])
        site.path[site.begin : site.end] = cells

    def redirect(self, old: int, new: int, but: Sequence[int] = ()) -> None:
        """Forks that read one cell read another. Those in `but` do not change."""
        forks = self.genome.forks
        for cell in [cell for cell in self._taken if forks[cell] == old] if old in forks else ():
            if cell not in but:
                forks[cell] = new

    def intron_from(self, start: int) -> list[list[int]]:
        """The stretches of the old path from this cell that make one signal, from one input or from none."""
        genome, chain, found = self.genome, [], []
        cell, depth = start, 0
        while cell != END and cell not in self._taken and cell not in chain and self._holds(cell):
            chain.append(cell)
            depth += 1 - self.inputs(cell)
            if depth < 0:
                break
            if depth == 0 or (depth == 1 and not self.takes_input(chain)):
                found.append(chain[:])
            cell = genome.jumps[cell]
        return found

    def takes_input(self, cells: list[int]) -> bool:
        depth = 0
        for cell in cells:
            if self.inputs(cell) > depth:
                return True
            depth += 1 - self.inputs(cell)
        return False

    def introns(self) -> list[int]:
        payloads, taken = self.genome.payloads, self._taken
        return [cell for cell in range(CELLS) if payloads[cell] and cell not in taken]

    def revive(self, cells: list[int]) -> None:
        self._taken.update(cells)

    def finished(self) -> Genome:
        if sum(map(len, self.paths)) > MAX_EXPRESSED:
            raise Overgrown
        for path in self.paths:
            self._link(path)
        self.genome.starts = [path[0] for path in self.paths]
        return self.genome

    def _holds(self, cell: int) -> bool:
        return self.genome.payloads[cell] is not None or self.genome.forks[cell] != END

    def _link(self, cells: list[int]) -> None:
        jumps, following = self.genome.jumps, END
        for cell in reversed(cells):
            jumps[cell], following = following, cell

    def _free(self, count: int) -> list[int]:
        payloads, taken, cells = self.genome.payloads, self._taken, []
        if payloads.count(None) > CELLS // 4:
            cells = [cell for cell in range(CELLS) if payloads[cell] is None and cell not in taken][:count]
            taken.update(cells)
        cell = self._first_free
        while len(cells) < count:
            if len(taken) == CELLS:
                raise Overgrown
            if (cell := (cell + 1) % CELLS) not in taken:
                taken.add(cell)
                cells.append(cell)
        return cells


def phrases(spec: str) -> list[list[Token]] | None:
    """The tokens of each output, or None if paths cannot spell the spec as it is."""
    tokens, stack = parse(spec), list[int]()
    for at, token in enumerate(tokens):
        # Stored weights last only as long as their subnet, which a genome may outlive.
        if token.shape.inputs > len(stack) or (token.kind and token.kind.is_stored):
            return None
        stack[len(stack) - token.shape.inputs :] = [stack[-token.shape.inputs] if token.shape.inputs else at]
    found = [tokens[begin:end] for begin, end in zip(stack, [*stack[1:], len(tokens)], strict=True)]
    is_plain = all(
        token.shape.outputs == 1 and (token.name != "back" or 0 < int(token.args[0]) < len(phrase) - at)
        for phrase in found
        for at, token in enumerate(phrase[:-1])
    )
    return found if is_plain and len(tokens) <= MAX_EXPRESSED else None


def written(spec: str, host: Genome, first_free: int = 0) -> Genome | None:
    """A genome that spells the spec, a module in each cell. What the host held becomes introns."""
    if not (found := phrases(spec)):
        return None
    draft = Draft(host, [], first_free)
    draft.paths = [draft.write([token.text for token in phrase]) for phrase in found]
    draft.genome.lineage = ()
    return draft.finished()
