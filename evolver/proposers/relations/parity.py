"""Finds sets of questions of which it matters whether an odd number hold. No part of one shows any gain."""

import math

import numpy as np

from livegraft.builder.compiled import Indexes, kernel
from livegraft.evolver.proposers.relations.bits import Bits, Case, ones, ones_in, overlaps
from livegraft.evolver.proposers.relations.questions import Question, joined

# A set is the bits of one word, and elimination needs one of them for the constant.
_MAX_QUESTIONS = 63
_KEPT, _LARGEST_ENUMERATED = 3, 6
# In operations on a word: what it costs to score a set, and to start on a middle question.
_SCORING, _A_MIDDLE = 16, 1e5
# Elimination tells a good set from a bad one by this many words of rows.
_WALK_WORDS = 8
_ENUMERATION_SHARE, _WALK_SHARE = 4.0, 1 / 512


def find_parities(questions: list[Question], case: Case, work: float, random: np.random.Generator) -> list[Question]:
    """The few that pay best. Small sets are all tried, which stands any noise; elimination finds any size."""
    # A question's opposite, or a parity, would only repeat the sets of others.
    sides = {max(each.bits.tobytes(), (each.bits ^ case.rows).tobytes()): each for each in questions[::-1]}
    kept = {each.spec for each in sides.values() if not each.spec.split()[-1].startswith("parity[")}
    questions = [each for each in questions if each.spec in kept][:_MAX_QUESTIONS]
    if len(questions) < 2:
        return []
    bits = np.array([question.bits for question in questions])
    sets = {*_enumerated(bits, case, work * _ENUMERATION_SHARE), _eliminated(bits, case, work, random)}
    found = []
    for members in sorted(sets):
        indexes = [index for index in range(len(bits)) if members >> index & 1]
        odd = np.bitwise_xor.reduce(bits[indexes])
        cost = math.log(math.comb(len(bits), len(indexes)) * (len(indexes) + 1) ** 2)
        cost += sum(questions[index].cost for index in indexes if questions[index].part)
        if len(indexes) > 1 and (profit := case.gain_of(odd) - cost) > 0:
            spec = joined("parity", [questions[index] for index in indexes])
            found.append((profit, Question(spec, odd, cost, spec)))
    return [question for _, question in sorted(found, key=lambda pair: -pair[0])[:_KEPT]]


def _labelled(bits: Bits) -> Bits:
    """With one more word, which says which questions a row of bits is the parity of."""
    return np.column_stack([bits, np.uint64(1) << np.arange(len(bits), dtype=np.uint64)])


def _subsets(singles: Bits, size: int) -> Bits:
    """The parities of all sets of this size, those of the first n questions before any others."""
    table = np.zeros((1, singles.shape[1]), np.uint64)
    for known in range(size):
        table = np.concatenate([table[: math.comb(last, known)] ^ row for last, row in enumerate(singles)])
    return table


def _enumerated(bits: Bits, case: Case, work: float) -> list[int]:
    """The best sets of each size that the work allows. A set is a middle question and some to each side."""
    (count, words), singles = bits.shape, _labelled(bits)
    found = []
    for size in range(2, min(count, _LARGEST_ENUMERATED) + 1):
        if size > 2 and math.comb(count, size) * (words + _SCORING) + count * _A_MIDDLE > work:
            break
        fewer, more = (size - 1) // 2, size // 2
        lows, highs = _subsets(singles, fewer), _subsets(singles[::-1], more)
        high_rows, high_hits = ones(highs[:, :-1]), ones(highs[:, :-1] & case.hits)
        best = []
        for middle in range(fewer, count - more):
            low, high = (
                lows[: math.comb(middle, fewer)] ^ singles[middle],
                math.comb(count - 1 - middle, more),
            )
            rows, hits = overlaps(low[:, None, :-1], highs[None, :high, :-1].swapaxes(1, 2), case.hits)
            rate = case.totals[1] / case.totals[0]
            excess = (ones(low[:, :-1] & case.hits) - rate * ones(low[:, :-1]))[:, None]
            excess = np.abs(excess + (high_hits - rate * high_rows)[:high] - 2 * (hits - rate * rows))
            one, other = np.unravel_index(excess.argmax(), excess.shape)
            best.append((excess[one, other], int(low[one, -1] ^ highs[other, -1])))
        found += [members for _, members in sorted(best)[-_KEPT:]]
    return found


def _eliminated(bits: Bits, case: Case, work: float, random: np.random.Generator) -> int:
    rows = min(case.totals[0], 64 * _WALK_WORDS)
    matrix = _labelled(np.vstack([bits, case.rows, case.hits])[:, :_WALK_WORDS])
    matrix[-1, -1] = 0
    pivots = random.integers(rows, size=int(work * _WALK_SHARE), dtype=np.int32)
    best = np.zeros(1, np.uint64)
    _walk(matrix, pivots, best)
    members, everyone = int(best[0]), (1 << len(bits)) - 1
    # Some sets, such as all values of a column, have the same parity in every row. They can shorten a set.
    for idle in matrix[:-1][~matrix[:-1, :-1].any(axis=1), -1].tolist() * 2:
        members = min(members & everyone, (members ^ idle) & everyone, key=int.bit_count)
    return members & everyone


@kernel
def _walk(matrix: Bits, pivots: Indexes, best: Bits) -> None:
    """Information-set decoding (Prange, 1962; Lee and Brickell, 1988), changing one row at a time.

    The last line of the matrix is where the labels differ from a parity. Gaussian elimination makes that
    parity right in as many rows as there are questions. Once at most one of those rows has a flipped label,
    it is the rule, or one line away from it.
    """
    lines, words, fewest = len(matrix) - 1, matrix.shape[1] - 1, np.uint64(1 << 30)
    for step in range(len(pivots)):
        chosen, word, bit = step % lines, pivots[step] >> 6, np.uint64(1) << np.uint64(pivots[step] & 63)
        if not matrix[chosen, word] & bit:
            continue
        for line in range(lines + 1):
            if line != chosen and matrix[line, word] & bit:
                for cell in range(words + 1):
                    matrix[line, cell] ^= matrix[chosen, cell]
        for line in range(lines):
            wrong = np.uint64(0)
            for cell in range(words):
                wrong += ones_in(matrix[line, cell] ^ matrix[lines, cell])
            if wrong < fewest:
                fewest, best[0] = wrong, matrix[line, words] ^ matrix[lines, words]
