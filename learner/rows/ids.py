"""Rows by their `_id`: whether each is new, a label for an earlier row, a repeat, or a conflict."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.columns import category_code
from livegraft.builder.compiled import Numbers, kernel
from livegraft.intake.batch import Batch, Rejected
from livegraft.intake.cells import shown
from livegraft.intake.errors import Conflict, Refused
from livegraft.learner.rows.timeline import ADVANCES, AWAITS, REPEATS
from livegraft.learner.rows.trees import array_of, require

# The position of an id's step, a digest of its inputs, and its label or NaN.
Known = tuple[int, int, float]


@dataclass(slots=True)
class Plan:
    """What each row of a batch does, and what becomes known of its ids."""

    roles: NDArray[np.int64]
    # For each row, the position of the step that answers it; -1 if it is rejected.
    positions: list[int]
    changes: dict[str, Known]
    # The ids of the steps that it adds, each after its position.
    new: list[tuple[int, str]]
    rejected: list[Rejected]


class Ids:
    def __init__(self, window: int) -> None:
        self.window = window
        self._known: dict[str, Known] = {}
        self._order: deque[tuple[int, str]] = deque()

    def oldest(self, otherwise: int) -> int:
        """The position of the oldest step that has an id."""
        return min(self._order[0][0], otherwise) if self._order else otherwise

    def awaited(self, rows: int) -> dict[str, int]:
        """The position of each row that can still get its label."""
        oldest = rows - self.window
        return {name: at for name, (at, _, label) in self._known.items() if math.isnan(label) and at >= oldest}

    def positions(self, names: list[str]) -> list[int]:
        """-1 for an unknown id."""
        return [self._known.get(name, (-1,))[0] for name in names]

    def plan(self, batch: Batch, rows: int, is_learning: bool, skip: bool, is_replay: bool = False) -> Plan:
        """Changes nothing. `rows` is the position of the next step.

        The rows of a replay have been judged once: each is a late label if it says so, and otherwise new.
        """
        assert batch.ids is not None and batch.label_only is not None
        plan, roles = Plan(np.empty(0, np.int64), [], {}, [], []), []
        rest = _digests(batch), batch.labels.tolist(), batch.label_only.tolist(), batch.numbers.tolist()
        for index, (name, digest, label, is_bare, number) in enumerate(zip(batch.ids, *rest, strict=True)):
            role, position = ADVANCES if is_learning or name else REPEATS, rows
            if name is not None:
                known = plan.changes.get(name) or self._known.get(name)
                known = known if known and rows - known[0] <= self.window else None
                if is_replay:
                    known = known if is_bare else None
                else:
                    is_bare = is_bare and (known is not None or not _is_whole(batch, index))
                try:
                    role, (position, digest, label) = _role(known, (rows, digest, label), is_bare)
                    plan.changes[name] = position, digest, label
                    if position == rows:
                        plan.new.append((position, name))
                except Refused as error:
                    message = f"row {number}, column '_id': {shown(name)} {error}"
                    if not skip:
                        raise type(error)(message) from None
                    role, position = REPEATS, -1
                    plan.rejected.append(Rejected(number, message))
            roles.append(role)
            plan.positions.append(position)
            rows += role in (ADVANCES, AWAITS)
        plan.roles = np.array(roles, np.int64)
        return plan

    def apply(self, plan: Plan) -> None:
        self._order.extend(plan.new)
        self._known.update(plan.changes)

    def expire(self, rows: int) -> None:
        while self._order and rows - self._order[0][0] > self.window:
            position, name = self._order.popleft()
            if self._known[name][0] == position:
                del self._known[name]

    def to_tree(self) -> dict[str, Any]:
        # From a generator, so that other threads get their turns.
        fields = np.fromiter((field for known in self._known.values() for field in known), np.float64)
        return {"names": list(self._known), "known": fields.reshape(-1, 3)}

    def load(self, tree: Any, oldest: int, rows: int) -> None:
        positions, digests, labels = array_of(tree["known"], np.float64, (len(tree["names"]), 3)).T
        require(((positions >= oldest) & (positions < rows) & (np.abs(digests) < 2**53)).all(), "an id's row")
        require(all(isinstance(name, str) for name in tree["names"]), "an id")
        known = zip(positions.astype(int).tolist(), digests.astype(int).tolist(), labels.tolist(), strict=True)
        self._known = dict(zip(tree["names"], known, strict=True))
        self._order = deque(sorted((known[0], name) for name, known in self._known.items()))


def _role(known: Known | None, row: Known, is_bare: bool) -> tuple[int, Known]:
    _, digest, label = row
    if known is None:
        if is_bare:
            raise Refused("is unknown or has expired, and the row has no inputs")
        return AWAITS if math.isnan(label) else ADVANCES, row
    if not is_bare and digest != known[1]:
        raise Conflict("is known with other inputs")
    if math.isnan(label) or label == known[2]:
        return REPEATS, known
    if not math.isnan(known[2]):
        raise Conflict("has been learned with another label")
    return known[0], (known[0], known[1], label)


def _is_whole(batch: Batch, row: int) -> bool:
    """Where a model has no inputs, a timestamp or a stream is all that a new row can bring."""
    is_placed = not math.isnan(batch.times[row]) or bool(batch.streams and batch.streams[row])
    return is_placed and all(column.is_past for column in batch.schema.columns)


def _digests(batch: Batch) -> list[int]:
    """Of each row's inputs, time and stream. Past columns may come with the label, so they are left out."""
    counts = np.array([not column.is_past for column in batch.schema.columns], np.bool_)
    digests: list[int] = _digest(batch.values, batch.times, counts).tolist()
    if batch.streams:
        return [digest ^ int(category_code(name)) for digest, name in zip(digests, batch.streams, strict=True)]
    return digests


@kernel
def _digest(values: Numbers, times: Numbers, counts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Missing values add nothing, so a column that appears later changes no digest. It fits a float64."""
    digests, cell = np.empty(len(times), np.int64), np.empty(1)
    bits = cell.view(np.uint64)
    for row in range(len(times)):
        total = np.uint64(0)
        for place in range(len(counts) + 1):
            cell[0] = values[row, place - 1] if place else times[row]
            if not math.isnan(cell[0]) and (place == 0 or counts[place - 1]):
                # Zero has two signs.
                code = (bits[0] if cell[0] else np.uint64(0)) ^ np.uint64(place + 1) * np.uint64(0x9E3779B97F4A7C15)
                code = (code ^ (code >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
                total += (code ^ (code >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        digests[row] = total >> np.uint64(12)
    return digests
