"""What a model remembers of its swaps."""

from dataclasses import dataclass, field
from typing import Any

from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import Challenger
from livegraft.learner.answering.metrics import finite
from livegraft.learner.search import Count
from livegraft.learner.swapping.excursions import Excursions

_RETIRED = 96
# Labels for which a rollback keeps out the subnets that it removed.
_BARRED_LABELS = 10_000


@dataclass
class Lineage:
    version: Count = 0
    # For each live subnet: the version that it came in, and the labels that had been learned by then.
    since: dict[str, tuple[Count, Count]] = field(default_factory=dict)
    # The subnets before the last swap, while it is on probation; their version; and the labels learned by then.
    predecessor: tuple[Subnet, ...] | None = None
    predecessor_version: Count = 0
    swapped_at: Count = 0
    # The position of the last swap of any cause: answers from before it say nothing of the live network.
    changed_at: Count = 0
    # Suspicions of the live network that a replay did not bear out, and the labels before the next is heard.
    acquittals: Count = 0
    trusted_until: Count = 0
    retired: list[str] = field(default_factory=list)
    # Subnet ids, and the count of labels until which each is barred.
    barred: dict[str, Count] = field(default_factory=dict)
    # Scales that were left lately, and may be needed again.
    excursions: Excursions = field(default_factory=dict)
    # The newest batch when each live subnet came that is no base subnet, and when each base subnet was taken out.
    # A relearning makes those changes at the same places.
    came: dict[str, Count] = field(default_factory=dict)
    left: dict[str, Count] = field(default_factory=dict)
    # The last version that forgot or corrected rows. Fits of earlier versions may have seen them.
    relearned_at: Count = 0

    def place(self, event: dict[str, Any], batch: int) -> None:
        """Notes where in the history a swap was made."""
        added = {each["id"]: batch for each in event["added"] if each["origin"] != "base"}
        removed = {each["id"]: batch for each in event["removed"] if each["origin"] == "base"}
        self.came = {name: number for name, number in (self.came | added).items() if name in self.since}
        self.left = {name: number for name, number in (self.left | removed).items() if name not in self.since}

    def follow(self, subnets: tuple[Subnet, ...], version: int, rows: int, labels: int) -> None:
        """For a relearned model, whose counts may be others."""
        self.version, self.changed_at, self.swapped_at, self.predecessor = version, rows, labels, None
        self.acquittals = self.trusted_until = 0
        since = {subnet.id: self.since.get(subnet.id, (version, 0)) for subnet in subnets}
        self.since = {name: (number, min(before, labels)) for name, (number, before) in since.items()}
        self.came = {name: number for name, number in self.came.items() if name in since}

    def record(self, old: tuple[Subnet, ...], challenger: Challenger, rows: int, labels: int) -> dict[str, Any]:
        """Returns the swap's event."""
        self.version, self.changed_at = self.version + 1, rows
        new, cause = challenger.subnets, challenger.cause
        added = [subnet for subnet in new if subnet.id not in self.since]
        support = max(labels - (rows - challenger.warm_from), 0)
        self.since = {subnet.id: self.since.get(subnet.id, (self.version, support)) for subnet in new}
        removed = [subnet for subnet in old if subnet.id not in self.since]
        restored = challenger.restored
        if restored is None and cause == "rollback" and new == self.predecessor:
            restored = self.predecessor_version
        if cause != "rescaled":
            self.predecessor_version = self.version - 1
            self.predecessor, self.swapped_at = None if cause == "rollback" else old, labels
            self.acquittals = self.trusted_until = 0
        self.barred = {name: until for name, until in self.barred.items() if until > labels}
        if cause in ("rollback", "manual"):
            self.barred |= {subnet.id: labels + _BARRED_LABELS for subnet in removed}
        specs = [subnet.spec for subnet in removed if not subnet.fitted_kind]
        self.retired = list(dict.fromkeys(specs + self.retired))[:_RETIRED]
        return {
            "type": "swap",
            "row": rows,
            "version": self.version,
            "cause": cause,
            **({} if restored is None else {"restored": restored}),
            "added": [_brief(subnet, challenger.scales) for subnet in added],
            "removed": [_brief(subnet, challenger.scales) for subnet in removed],
            "loss_before": finite(abs(challenger.loss_before)),
            "loss_after": finite(abs(challenger.loss_after)),
        }


def _brief(subnet: Subnet, scales: Scales) -> dict[str, str]:
    return {"id": subnet.id, "spec": subnet.spec, "asks": subnet.asks(scales), "origin": subnet.origin}
