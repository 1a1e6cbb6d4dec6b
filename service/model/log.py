"""A model's recent steps and labels, from which windows are taken and new subnets are warmed."""

from typing import Any

import numpy as np

from builder.compiled import Numbers
from builder.entries import Label, Step
from service.model.ledger import Ledger, joined
from service.model.trees import array_of, require, whole_numbers

WINDOW_LABELS, WINDOW_STEPS = 16_384, 65_536
# What a window takes of each stream, where there are too many to take them all.
_TAIL = 512
_MAX_CELLS = 24_000_000


class Log:
    def __init__(self) -> None:
        self.steps, self.labels = Ledger(Step.VALUES), Ledger(Label.WIDTH)
        # How many of each there are. Another thread reads both at once, and never sees half a write.
        self.mark = 0, 0

    def append(self, steps: Numbers, labels: Numbers) -> None:
        self.steps.append(steps)
        self.labels.append(labels)
        self.mark = self.steps.end, self.labels.end

    def trim(self, streams: int, columns: int, awaited_from: int) -> None:
        wanted = max(WINDOW_STEPS, _TAIL * streams, self.steps.end - awaited_from)
        self.steps.drop_before(
            self.steps.end - min(wanted, _MAX_CELLS // (Step.VALUES + Label.WIDTH + columns))
        )
        self.labels.drop_before(self.labels.find(Label.ARRIVAL, self.steps.first + 1))

    def sample(self, span: int, count: int, newest: int) -> Numbers:
        """About `count` of the last `span` steps, and all of the `newest`."""
        cursor = self.steps.cursor(self.steps.end - span)
        # An odd stride does not fall in step with a day.
        stride = (self.steps.end - cursor.index) // count | 1
        position, parts = cursor.index, []
        for part in cursor.parts(self.steps.end - newest):
            parts.append(part[-position % stride :: stride])
            position += len(part)
        return joined(parts + cursor.parts(self.steps.end), Step.VALUES)

    def excerpt(self) -> "Excerpt":
        return Excerpt(self.steps.cursor().parts(self.steps.end), self.labels.cursor().parts(self.labels.end))

    def to_tree(self) -> dict[str, Any]:
        excerpt = self.excerpt()
        return {"steps": excerpt.steps, "labels": excerpt.labels, "ends": list(self.mark)}

    @classmethod
    def from_tree(cls, tree: Any, lanes: int, classes: int) -> "Log":
        log = cls()
        for name, end, width in zip(("steps", "labels"), tree["ends"], (None, Label.WIDTH), strict=True):
            parts = [array_of(part, np.float64, (None, width)) for part in tree[name]]
            ledger = Ledger(width or Step.VALUES, int(end) - sum(map(len, parts)))
            require(0 <= ledger.first < 2**50, "the log's length")
            for part in parts:
                require(part.shape[1] >= ledger.width and not np.isinf(part).any(), "an entry of the log")
                if width is None:
                    require(
                        (part[:, Step.POSITION] == ledger.end + np.arange(len(part))).all(),
                        "a step's position",
                    )
                    whole_numbers(part[:, Step.LANE], lanes)
                else:
                    whole_numbers(part[:, [Label.POSITION, Label.ARRIVAL]], log.steps.end + 1)
                    require((part[:, Label.POSITION] < part[:, Label.ARRIVAL]).all(), "a label's arrival")
                    whole_numbers(part[:, Label.LANE], lanes)
                    whole_numbers(
                        part[:, Label.VALUE] if classes else np.isnan(part[:, Label.VALUE]), classes or 1
                    )
                ledger.append(part)
            setattr(log, name, ledger)
        log.mark = log.steps.end, log.labels.end
        return log


class Excerpt:
    """The log as it was at one moment. Any thread may use it."""

    def __init__(self, steps: list[Numbers], labels: list[Numbers]) -> None:
        self.steps, self.labels = steps, labels

    def newest(self, limit: int, seed: int) -> tuple[Numbers, Numbers]:
        """Up to `limit` of the newest labels of a sample of streams, and those streams' steps since then."""
        if not self.steps:
            return np.empty((0, Step.VALUES)), np.empty((0, Label.WIDTH))
        lanes = np.concatenate([part[:, Step.LANE].astype(np.int32) for part in self.steps])
        oldest, counts = int(self.steps[0][0, Step.POSITION]), np.zeros(lanes.max() + 1, int)
        owners = []
        for part in self.labels:
            places = part[:, Label.POSITION].astype(int) - oldest
            owners.append(np.where(places >= 0, lanes[np.maximum(places, 0)], 0))
            counts += np.bincount(owners[-1], minlength=len(counts))
        counts[0] = 0
        order = np.random.default_rng(seed).permutation(np.flatnonzero(counts))
        is_chosen = np.zeros(len(counts), bool)
        is_chosen[order[: np.searchsorted(np.minimum(counts[order], _TAIL).cumsum(), limit) + 1]] = True
        labels = joined(
            [part[is_chosen[own]] for part, own in zip(self.labels, owners, strict=True)], Label.WIDTH
        )
        labels = labels[-limit:]
        start = int(labels[:, Label.POSITION].min(initial=oldest + len(lanes)))
        positions = (np.flatnonzero(is_chosen[lanes[start - oldest :]]) + start)[-WINDOW_STEPS:]
        ends = np.searchsorted(positions, [part[-1, Step.POSITION] + 1 for part in self.steps])
        wanted = zip(self.steps, np.split(positions, ends[:-1]), strict=True)
        steps = joined([part[own - int(part[0, Step.POSITION])] for part, own in wanted], Step.VALUES)
        labels = labels[labels[:, Label.POSITION] >= positions[0]] if len(positions) else labels
        _, numbers = np.unique(lanes[positions - oldest], return_inverse=True)
        steps[:, Step.LANE] = numbers + 1
        labels[:, Label.LANE] = steps[np.searchsorted(positions, labels[:, Label.POSITION]), Step.LANE]
        return steps, labels
