"""What a round is told, and what it reports."""

from dataclasses import dataclass, field

from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.funge import Genome


@dataclass(frozen=True)
class Methods:
    """The parts of the search. benchmarks/ablation.py turns them off one at a time, to see what each is worth."""

    breeding: bool = True
    crossover: bool = True
    introns: bool = True
    evolving_rates: bool = True
    teams: bool = True
    proposers: bool = True


@dataclass(frozen=True)
class RoundRequest:
    subnets: tuple[Subnet, ...]
    population: tuple[Genome, ...] = ()
    seed: tuple[int, ...] = (0,)
    effort: float = 1.0
    # Earlier rounds on these same rows.
    looks: int = 0
    # Labels are known this many steps late.
    delay: int = 0
    has_calendar: bool = False
    grid: tuple[tuple[str, ...], ...] = ()
    # Specs that have left the network, and may pay again; and the ids of those that must not come back yet.
    retired: tuple[str, ...] = ()
    barred: frozenset[str] = frozenset()
    # After a drift: the evolved specs that served each of the last few regimes.
    former: tuple[tuple[str, ...], ...] = ()
    # The costly searches that are due.
    fits: tuple[str, ...] = ()
    # Only the rows from this position on are searched.
    since: int = 0
    # They are those after a drift that may be a false alarm, so the rows before it may still be worth more.
    is_unconfirmed: bool = False
    methods: Methods = field(default_factory=Methods)


@dataclass(frozen=True)
class Outcome:
    population: tuple[Genome, ...]
    candidates: int
    challenger: Challenger | None
    # Those of the request's fits that found something, or nearly did.
    successful: tuple[str, ...] = ()
    # Whether the challenger undoes the last drift: it is of the regime before, and of that one's rows too.
    is_comeback: bool = False
