"""When a model is searched, and what its search carries from one round to the next."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import Annotated

import msgspec

from livegraft.builder.kinds.stack import STACK
from livegraft.builder.spec import parse
from livegraft.builder.subnet import Subnet
from livegraft.evolver.funge import CELLS, END, Descent, Genome, terms, token_of
from livegraft.evolver.laws import LAW
from livegraft.evolver.proposers import FITTERS
from livegraft.evolver.proposers.stack import is_stack_due
from livegraft.evolver.request import Outcome, RoundRequest
from livegraft.evolver.window import Window
from livegraft.learner.rows.trees import require

Count = Annotated[int, msgspec.Meta(ge=0, lt=2**50)]

FIRST_LABELS = 16
# New rows are worth a round once they have added this share, or this many.
_GROWTH, _MAX_WAIT = 0.25, 4096
# Rounds on the same rows: at most this many in all, and this many in a row that find nothing.
_MAX_LOOKS, _PATIENCE = 8, 2
# The rows since a drift get rounds of their own: at this many labels, and as they grow, up to that many.
_AFTER_DRIFT, _DRIFT_SPAN = 24, 1500
# A proposer that finds nothing in fewer labels is not held to have failed.
_FAIR_TRY = 200
_FORMER_REGIMES = 3


@dataclass(frozen=True)
class Job:
    request: RoundRequest
    # Slow; any thread may call it.
    window: Callable[[], Window]


@dataclass
class Search:
    """Its clocks count the model's labels."""

    population: list[Genome] = field(default_factory=list)
    rounds: Count = 0
    candidates: Count = 0
    # When the rows will count as new, and how they have been looked at since they last did.
    fresh_at: Count = FIRST_LABELS
    looks: Count = _MAX_LOOKS
    failures: Count = 0
    # The labels at the last look.
    searched: Count = 0
    # For each costly proposer: when it last ran, and how often in a row it has found nothing.
    fits: dict[str, tuple[Count, Count]] = field(default_factory=dict)
    # The newest drift's position, the labels before it, and when the rows since then are due.
    drift: tuple[Count, Count, Count] | None = None
    # Rows before this position are of a world that has gone: a drift, which a swap then confirmed.
    regime: Count = 0
    # The evolved specs that served each of the regimes before, newest first.
    former: list[tuple[str, ...]] = field(default_factory=list)
    # How each live subnet that was bred came about, by its id.
    lineages: dict[str, tuple[Descent, ...]] = field(default_factory=dict)

    def is_fresh(self, labels: int) -> bool:
        return labels >= self.fresh_at or self._is_drift_due(labels)

    def is_due(self, labels: int) -> bool:
        # A few more labels are no new rows, but the search is not done until it has seen nearly all of them.
        is_behind = labels >= FIRST_LABELS and labels > self.searched * 1.1
        return self.is_fresh(labels) or is_behind or (self.looks < _MAX_LOOKS and self.failures < _PATIENCE)

    def note_drift(self, position: int, labels_before: int) -> None:
        self.drift = position, labels_before, labels_before + _AFTER_DRIFT

    def orders(self, labels: int, effort: float) -> tuple[int, tuple[str, ...], int | None]:
        """For the next round: earlier looks at its rows, the proposers due, and the drift to search after."""
        # After a large upload, the rows before its drift have yet to show what they are worth.
        if self.drift and self._is_drift_due(labels) and 2 * self.searched >= self.drift[1]:
            is_young = labels - self.drift[1] < _FAIR_TRY or self.drift[0] > self.regime
            return 0, () if is_young else tuple(FITTERS), self.drift[0]
        fits = tuple(name for name in (LAW, *FITTERS) if self._is_fit_due(name, labels, effort))
        return 0 if self._is_new(labels) else self.looks, fits, None

    def finish(self, request: RoundRequest, labels: int, is_after_drift: bool, outcome: Outcome) -> None:
        """`labels` is how many the model had when the round began."""
        self.population, found = list(outcome.population), outcome.challenger
        self.rounds, self.candidates = self.rounds + 1, self.candidates + outcome.candidates
        if found:
            self._note_lineages((*request.subnets, *found.subnets))
        if outcome.is_comeback:
            self.regime, self.drift, self.former = 0, None, self.former[1:]
        if is_after_drift:
            self._follow_drift(request, labels, found is not None)
            return
        if self._is_new(labels):
            self.looks = self.failures = 0
            self.fresh_at = labels + _wait(labels, request.effort)
        self.searched, self.looks, self.failures = labels, self.looks + 1, 0 if found else self.failures + 1
        live = {subnet.fitted_kind for subnet in (found.subnets if found else request.subnets)}
        for name in request.fits:
            is_missed = name not in outcome.successful and name not in live and labels >= _FAIR_TRY
            self.fits[name] = labels, min(self.fits.get(name, (0, 0))[1] + 1, 3) if is_missed else 0

    def check(self) -> None:
        """For one that was stored."""
        for genome in self.population:
            cells = len(genome.payloads), len(genome.jumps), len(genome.forks)
            addresses = [*genome.jumps, *genome.forks, *genome.starts]
            require(cells == (CELLS,) * 3 and all(END <= address < CELLS for address in addresses), "a genome")
            require(len(genome.starts) <= CELLS and len(genome.lineage) <= CELLS, "a genome's start")
            require(all(0 < rate <= 10 for rate in genome.rates) and math.isfinite(genome.fitness), "a genome's rate")
            require(all(token_of(payload).text == payload for payload in genome.payloads if payload), "a cell")
        require(len(self.former) <= _FORMER_REGIMES, "the former eras")
        for spec in chain(*self.former):
            parse(spec)

    def _note_lineages(self, subnets: tuple[Subnet, ...]) -> None:
        bred: dict[str, tuple[Descent, ...]] = {}
        for genome in reversed(self.population):
            specs = [term.spec for term in terms(genome)]
            bred |= dict.fromkeys([" ".join(specs), *specs], genome.lineage)
        lineages = {each.id: self.lineages.get(each.id) or bred.get(each.spec) for each in subnets}
        self.lineages = {name: lineage for name, lineage in lineages.items() if lineage}

    def _follow_drift(self, request: RoundRequest, labels: int, is_confirmed: bool) -> None:
        position = request.since
        if not self.drift or self.drift[0] != position:
            return
        if is_confirmed and position > self.regime:
            # What found nothing in the old world may in the new one.
            self.regime, self.fits = position, {}
            # Stored weights go with their subnet, so a spec that names them could not come back.
            if specs := tuple(each.spec for each in request.subnets if each.origin == "evolved" and not each.weights):
                self.former = list(dict.fromkeys([specs, *self.former]))[:_FORMER_REGIMES]
        since = labels - self.drift[1]
        # Rounds on few rows cost little. Later, a likely false alarm gets fewer.
        growth = 1.5 if self.regime == position or since < _FAIR_TRY / 2 else 2.2
        self.drift = (position, self.drift[1], self.drift[1] + int(since * growth))
        if since >= _DRIFT_SPAN:
            self.drift = None

    def _is_fit_due(self, name: str, labels: int, effort: float) -> bool:
        last, misses = self.fits.get(name, (0, 0))
        is_idle = bool(self.looks) and not self._is_new(labels)
        if name == STACK.name:
            return is_stack_due(labels, last, misses, is_idle)
        if is_idle:
            # No rows are coming, so there is time to bring every fit up to date, and to go on breeding.
            return labels > last * 1.02 or (name == LAW and misses < _PATIENCE)
        return labels >= last + _wait(last, effort) * 0.9 * 2 ** (1.5 * misses)

    def _is_new(self, labels: int) -> bool:
        return labels >= self.fresh_at or labels > self.searched * 1.1

    def _is_drift_due(self, labels: int) -> bool:
        return self.drift is not None and labels >= self.drift[2]


def _wait(labels: int, effort: float) -> int:
    return max(int(min(labels * _GROWTH, _MAX_WAIT) / max(effort, 1) ** 0.5), 8)
