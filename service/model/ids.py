"""Rows by their `_id`: whether each is new, a label for an earlier row, a repeat, or a conflict."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from builder.columns import category_code
from builder.compiled import Numbers, kernel
from service.errors import Conflict, Refused
from service.intake.batch import Batch, Rejected
from service.intake.cells import shown
from service.model.timeline import ADVANCES, AWAITS, REPEATS
from service.model.trees import array_of, require

# The position of an id's step, a digest of its inputs, and its label or NaN.
Known = tuple[int, int, float]


@dataclass(slots=True)
class Plan:
    """What each row of a batch does, and what becomes known of its ids."""

    roles: NDArray[np.int64]
    # For each row, the position of the step that answers it; -1 if it is rejected.
    positions: list[int]
    changes: dict[str, Known]
    duplicates: int
    rejected: list[Rejected]


class Ids:
    def __init__(self, window: int) -> None:
        self._window = window
        self._known: dict[str, Known] = {}
        self._order: deque[tuple[int, str]] = deque()

    def oldest(self, otherwise: int) -> int:
        return min(self._order[0][0], otherwise) if self._order else otherwise

    def plan(self, batch: Batch, rows: int, is_learning: bool, skip: bool) -> Plan:
        """Changes nothing. `rows` is the position of the next step."""
        assert batch.ids is not None and batch.label_only is not None
        plan, roles = Plan(np.empty(0, np.int64), [], {}, 0, []), []
        rest = _digests(batch), batch.labels.tolist(), batch.label_only.tolist(), batch.numbers.tolist()
        for name, digest, label, is_bare, number in zip(batch.ids, *rest, strict=True):
            role, position = ADVANCES if is_learning or name else REPEATS, rows
            if name is not None:
                known = plan.changes.get(name) or self._known.get(name)
                known = known if known and rows - known[0] <= self._window else None
                try:
                    role, (position, digest, label) = _role(known, (rows, digest, label), is_bare)
                    plan.changes[name] = position, digest, label
                    plan.duplicates += role == REPEATS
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
        for name, known in plan.changes.items():
            if name not in self._known or self._known[name][0] != known[0]:
                self._order.append((known[0], name))
            self._known[name] = known

    def expire(self, rows: int) -> None:
        while self._order and rows - self._order[0][0] > self._window:
            position, name = self._order.popleft()
            if self._known[name][0] == position:
                del self._known[name]

    def to_tree(self) -> dict[str, Any]:
        return {
            "names": list(self._known),
            "known": np.array([*zip(*self._known.values(), strict=True)], np.float64),
        }

    def load(self, tree: Any, oldest: int, rows: int) -> None:
        if not tree["names"]:
            return
        positions, digests, labels = array_of(tree["known"], np.float64, (3, len(tree["names"])))
        require(((positions >= oldest) & (positions < rows) & (np.abs(digests) < 2**53)).all(), "an id's row")
        require(all(isinstance(name, str) for name in tree["names"]), "an id")
        known = zip(
            positions.astype(int).tolist(), digests.astype(int).tolist(), labels.tolist(), strict=True
        )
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


def _digests(batch: Batch) -> list[int]:
    """Past columns are left out: they may come with the label."""
    counts = np.array([not column.is_past for column in batch.schema.columns] + [True, True])
    streams = [category_code(name) for name in batch.streams] if batch.streams else np.zeros(len(batch))
    return _digest(np.column_stack([batch.values, batch.times, streams]) + 0.0, counts).tolist()  # type: ignore[no-any-return]


@kernel
def _digest(rows: Numbers, counts: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Missing values add nothing, so a column that appears later changes no digest. It fits a float64."""
    bits, width = rows.view(np.uint64), rows.shape[1]
    digests = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        total = np.uint64(0)
        for column in range(width):
            if counts[column] and not math.isnan(rows[row, column]):
                place = np.uint64(column + 3 if column < width - 2 else width - column)
                code = bits[row, column] ^ (place * np.uint64(0x9E3779B97F4A7C15))
                code = (code ^ (code >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
                total += (code ^ (code >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
        digests[row] = total >> np.uint64(12)
    return digests
