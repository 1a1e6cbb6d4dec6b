"""Rows as bits, 64 to a word, and the exact evidence that a set of rows gives about a yes-or-no label."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers, inline, kernel

Bits = NDArray[np.uint64]
Flags = NDArray[np.bool_]
Counts = NDArray[np.integer] | int

MAX_ROWS = 4096


def pack(flags: Flags) -> Bits:
    """Along the last axis. Spare bits are zero."""
    packed = np.zeros((*flags.shape[:-1], -(-flags.shape[-1] // 64) * 8), np.uint8)
    packed[..., : -(-flags.shape[-1] // 8)] = np.packbits(flags, axis=-1, bitorder="little")
    return packed.view(np.uint64)


def ones(bits: Bits) -> NDArray[np.intp]:
    return np.bitwise_count(bits).sum(axis=-1, dtype=np.intp)  # type: ignore[no-any-return]


@cache
def _log_factorials() -> Numbers:
    return np.append(0, np.log(np.arange(1, MAX_ROWS + 2)).cumsum())


def drawer_evidence(rows: Counts, hits: Counts) -> Numbers:
    """The logarithm of s! f! / (s + f + 1)!: the chance of a drawer's labels under its Beta(1, 1) belief."""
    table = _log_factorials()
    return table.take(hits) + table.take(rows - hits) - table.take(rows + 1)


@dataclass(frozen=True)
class Case:
    """What is to be explained: which of the rows are hits."""

    rows: Bits
    hits: Bits

    @classmethod
    def of(cls, is_hit: Flags) -> "Case":
        return cls(pack(np.ones_like(is_hit)), pack(is_hit))

    @property
    def opposite(self) -> "Case":
        return Case(self.rows, self.rows & ~self.hits)

    @cached_property
    def totals(self) -> tuple[int, int]:
        return int(ones(self.rows)), int(ones(self.hits))

    @cached_property
    def evidence(self) -> float:
        """With all rows in one drawer."""
        return float(drawer_evidence(*self.totals))

    def gain(self, rows: Counts, hits: Counts) -> Numbers:
        """The nats won by putting so many rows, of which so many are hits, in a drawer of their own."""
        others = drawer_evidence(self.totals[0] - rows, self.totals[1] - hits)
        return drawer_evidence(rows, hits) + others - self.evidence

    def gain_of(self, bits: Bits) -> Numbers:
        return self.gain(ones(bits), ones(bits & self.hits))


@inline
def ones_in(word: np.uint64) -> np.uint64:
    """The compiler knows this idiom, and makes one instruction of it."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    word = (word & np.uint64(0x3333333333333333)) + ((word >> np.uint64(2)) & np.uint64(0x3333333333333333))
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)


def overlaps(first: Bits, second: Bits, hits: Bits) -> Indexes:
    """[rows or hits, one, other]: where both hold in some place.

    `first` is [one, place, word] and `second` [place, word, other].
    """
    counts, work = np.zeros((2, len(first), second.shape[2]), np.int32), np.empty(second.shape[2], np.uint64)
    _count_overlaps(np.ascontiguousarray(first), np.ascontiguousarray(second), hits, work, counts)
    return counts


@kernel
def _count_overlaps(first: Bits, second: Bits, hits: Bits, both: Bits, counts: Indexes) -> None:
    for one in range(len(first)):
        for word in range(len(hits)):
            for other in range(len(both)):
                both[other] = 0
            for place in range(len(second)):
                own = first[one, place, word]
                for other in range(len(both) if own else 0):
                    both[other] |= own & second[place, word, other]
            wanted = hits[word]
            for other in range(len(both)):
                counts[0, one, other] += ones_in(both[other])
                counts[1, one, other] += ones_in(both[other] & wanted)
