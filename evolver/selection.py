"""From finalists to a challenger: a team is added, ensembles are fitted, and what no longer pays is dropped.

Each change is replayed in full and has to pass the gate on its own.
"""

import numpy as np

from livegraft.builder.entries import Label
from livegraft.builder.errors import SpecError
from livegraft.builder.subnet import Subnet
from livegraft.evolver import gate
from livegraft.evolver.allowance import allowance
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.comparison import Comparison
from livegraft.evolver.profile import Profile
from livegraft.evolver.proposers import FITTERS
from livegraft.evolver.proposers.find import Evidence, Find
from livegraft.evolver.pruning import MAX_EVOLVED, RENT, relations, worth_keeping
from livegraft.evolver.request import RoundRequest
from livegraft.evolver.residual import Residual
from livegraft.evolver.teams import best_team
from livegraft.evolver.training import count_constants
from livegraft.evolver.trial import Trial

_TEAM_SIZE = 12
# Nats that a constant may gain from having been trained on the labels that then judge it.
_HINDSIGHT = 2.0
# Nats a label that a subnet must bring, however many labels there are.
_ENTRY_A_LABEL = 4e-4
# Nats over a constant answer that show a real signal; and that an ensemble gains by knowing a rule from the start.
_PLAIN_SKILL, _HEAD_START = 20.0, 5.0


class Selection:
    def __init__(self, live: Trial, profile: Profile, request: RoundRequest, start: Trial | None = None) -> None:
        """`start` has already passed the gate."""
        self._live, self._profile, self._request = live, profile, request
        self._best = self._plain = start or live
        # What has passed the gate here.
        self.team: tuple[str, ...] = ()
        self.finds: tuple[Find, ...] = ()
        self._labels = len(live.answers)
        # Only then may base subnets leave.
        self._is_settled = self._labels > (1000 if profile.is_ordered else 100)
        # The largest gain that was tried since this was reset.
        self._closest = -np.inf

    def add_team(self, finalists: list[str], candidates: int) -> None:
        cost = gate.search_cost(candidates, self._request.looks)
        finalists = [spec for spec in finalists if self._is_welcome(Subnet(spec))]
        luck = max(cost - RENT, _ENTRY_A_LABEL * self._labels)
        directions, pulls, costs = Residual(self._best).directions(finalists, luck)
        gram = directions @ directions.T
        team = [Subnet(finalists[index]) for index in best_team(gram, pulls, costs, _TEAM_SIZE)]
        for size in sorted({len(team), len(team) // 3}, reverse=True):
            trained = sum(count_constants(subnet.tokens) for subnet in team[:size])
            if size and self._try([*self._best.subnets, *team[:size]], cost + RENT * (size - 1) + _HINDSIGHT * trained):
                self.team += tuple(subnet.spec for subnet in team[:size])
                break

    def recall(self, specs: tuple[str, ...]) -> bool:
        """Whether an earlier regime's subnets come back. They have paid for their search, and are one candidate."""
        subnets = _with([each for each in self._best.subnets if each.origin != "evolved"], self._unbarred(specs))
        cost = gate.search_cost(len(self._request.former), self._request.looks)
        return not set(subnets) <= set(self._best.subnets) and self._try(subnets, cost)

    def fit(self, proposer: str, random: np.random.Generator) -> bool:
        """Whether it found something, or nearly did."""
        unfitted = tuple(subnet for subnet in self._best.subnets if not _is_refitted(subnet))
        if unfitted != self._plain.subnets:
            self._plain = self._best if unfitted == self._best.subnets else Trial(self._best.replay, unfitted)
        before, self._closest = self._best, -np.inf
        for find in FITTERS[proposer](Evidence(self._best, self._plain, self._profile, self._request, random)):
            self.try_find(find)
        return self._best is not before or self._closest > 0

    def try_find(self, find: Find) -> None:
        new, before, live = Subnet.typed(find.spec, "evolved"), self._best, self._best.subnets
        parts = self._unbarred(find.parts)
        others = [each for each in live if not _is_refitted(each) or each.fitted_kind != new.fitted_kind]
        if find.is_whole and new.id not in self._request.barred:
            self._try_whole([*parts, new], find.cost)
        elif self._is_welcome(new):
            cost = self._cost_of_fit(find.cost) if new.fitted_kind else find.cost
            self._try(_with(others, [*parts, new]), cost if len(others) == len(live) else None)
        if self._best is not before:
            self.finds += (find,)

    def _cost_of_fit(self, cost: float) -> float:
        if not self._profile.is_ordered and relations(self._best.subnets):
            # An ensemble knows a rule from the first row, and gains what the readout lost while learning it.
            return cost + _HEAD_START
        # Where the labels plainly follow the inputs, it is likely beforehand that a fit will add to a line.
        return 0.0 if self._best.skill > _PLAIN_SKILL else cost

    def _try_whole(self, new: list[Subnet], cost: float) -> None:
        """It pays for its search against the network without evolved subnets, and must then be the best."""
        first, closest = self._best, self._closest
        bare = [subnet for subnet in first.subnets if subnet.origin != "evolved"]
        manual = [subnet for subnet in bare if subnet.origin == "manual"]
        without = first if len(bare) == len(first.subnets) else Trial(first.replay, bare)
        for kept in [bare, manual] if self._is_settled else [bare]:
            if set(subnets := _with(kept, new)) != set(self._best.subnets):
                best, self._best = self._best, without
                if not (self._try(subnets, cost) and _compare(best, self._best).evidence > 1):
                    self._best, self._closest = best, closest

    def prune(self) -> None:
        """Base subnets leave only beside a real gain, and manual ones never."""
        best, has_gained = self._best, self._best is not self._live
        at_risk = {"evolved", "base"} if has_gained and self._is_settled else {"evolved"}
        # On its own, a removal has to be clear, or the network would change back and forth.
        kept = worth_keeping(best, at_risk, strictness=1 if has_gained else 0.25)
        is_overfull = sum(subnet.origin == "evolved" for subnet in best.subnets) > MAX_EVOLVED
        if len(kept) < len(best.subnets) and not self._try(kept, None) and is_overfull:
            self._best = self._live

    def challenger(self) -> Challenger | None:
        best = self._best
        if best.subnets == self._live.subnets:
            return None
        # The live readout knows rows that a cut window lacks, and a swap would lose them.
        if best.replay.window.is_cut and not gate.does_no_harm(best.over(best.replay.labels[:, Label.LOSS])):
            return None
        if self._request.is_unconfirmed:
            if not gate.confirms_drift(best.over(best.replay.labels[:, Label.LOSS])):
                return None
            # What was served may have come from an earlier and poorer network.
            whole = Trial(best.replay.whole, self._live.subnets)
            if not gate.confirms_drift(best.over(whole.losses[-self._labels :])):
                return None
        return Challenger.of(best, "evolved", self._live.recent_loss())

    def _unbarred(self, specs: tuple[str, ...]) -> list[Subnet]:
        return [subnet for subnet in map(Subnet, specs) if subnet.id not in self._request.barred]

    def _is_welcome(self, subnet: Subnet) -> bool:
        return subnet.id not in self._request.barred and all(each.id != subnet.id for each in self._best.subnets)

    def _try(self, subnets: list[Subnet], cost: float | None) -> bool:
        """`cost` is that of the search behind what is new; None if nothing is."""
        best = self._best
        try:
            trial = Trial(best.replay, subnets, allowance(self._request.effort))
        except SpecError:
            return False
        over_best = _compare(best, trial)
        self._closest = max(self._closest, over_best.evidence)
        if cost is None:
            is_better = gate.does_no_harm(over_best)
        else:
            # With many classes a readout fits some noise. To undo that explains nothing.
            cost += 0 if best.family.takes_scalars else max(-best.skill, 0)
            is_ordered = best.replay.scales.is_ordered
            over_served = trial.over(best.replay.labels[:, Label.LOSS]) if is_ordered else over_best
            is_better = gate.passes(over_best, over_served, cost, self._request.looks)
        if is_better:
            self._best = trial
        return is_better


def _compare(before: Trial, after: Trial) -> Comparison:
    """In units of the noise before, which the change cannot have shrunk by luck."""
    gains = -before.over(after.losses).gains
    if before.family.is_number:
        if len(gains) < gate.SMALL_TABLE and after.noise.mean() < before.noise.mean() / 4:
            # In units of the old noise a usual row gains half a nat at most, even if it has become exact.
            # One that was far off would gain much more, and make the whole gain look as if it rested on that row.
            gains = np.minimum(gains, 1) + np.log(before.noise / after.noise) - 0.5
        gains[: before.first_scored] = 0
    return Comparison(gains, before.replay.blocks)


def _with(subnets: list[Subnet], new: list[Subnet]) -> list[Subnet]:
    known = {subnet.id for subnet in subnets}
    return [*subnets, *(subnet for subnet in new if subnet.id not in known)]


def _is_refitted(subnet: Subnet) -> bool:
    return subnet.fitted_kind is not None and subnet.origin == "evolved"
