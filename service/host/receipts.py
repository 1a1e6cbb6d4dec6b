"""The replies to the latest learns that had an Idempotency-Key, so that a retry learns nothing twice."""

from collections import deque
from typing import Any

import msgspec

from livegraft.intake.limits import MAX_KEPT_RECEIPTS
from livegraft.service.host.entries import Receipt

# Past this many rejected rows in all, older receipts keep only their counts.
_MAX_REJECTED = 100_000


class Receipts:
    def __init__(self) -> None:
        self._by_key: dict[str, Receipt] = {}
        self._keys: deque[str] = deque()
        self._detailed: deque[Receipt] = deque()
        self._rejected = 0

    def get(self, key: str) -> Receipt | None:
        return self._by_key.get(key)

    def add(self, key: str, receipt: Receipt) -> None:
        self._by_key[key] = receipt
        self._keys.append(key)
        if len(self._keys) > MAX_KEPT_RECEIPTS:
            del self._by_key[self._keys.popleft()]
        if receipt.rejected:
            while self._rejected > _MAX_REJECTED:
                oldest = self._detailed.popleft()
                self._rejected -= len(oldest.rejected)
                oldest.rejected = []
            self._detailed.append(receipt)
            self._rejected += len(receipt.rejected)

    def to_tree(self) -> dict[str, Any]:
        return self._by_key.copy()

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> "Receipts":
        receipts = cls()
        for key, receipt in msgspec.convert(tree, dict[str, Receipt]).items():
            receipts.add(key, receipt)
        return receipts
