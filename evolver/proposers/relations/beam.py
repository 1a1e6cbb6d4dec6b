"""The step that all beam searches share: choosing which sets to go on with."""

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.evolver.window import Rows

# What scoring one candidate costs, in operations on a word.
_OVERHEAD = 64
_NARROWEST, _WIDEST = 4, 512
# With more work than this to spend, a search goes on even though its start has shown nothing.
AMPLE = 1e6


def beam_width(work: float, questions: int, words: int) -> int:
    return int(np.clip(work / (questions * (words + _OVERHEAD)), _NARROWEST, _WIDEST))


def extended(members: Rows, ranks: Numbers, width: int) -> tuple[Rows, Rows]:
    """The best distinct sets that add one question, best first, and the index of the set that each extends.

    `members` is [set, member] and `ranks` is [set, question], which is overwritten.
    """
    np.put_along_axis(ranks, members, -np.inf, axis=1)
    scores, most = ranks.ravel(), min(width * (members.shape[1] + 1), ranks.size)
    top = np.argpartition(-scores, most - 1)[:most]
    top = top[np.argsort(-scores[top], kind="stable")]
    parents, added = np.divmod(top[scores[top] > -np.inf], ranks.shape[1])
    sets = np.column_stack([members[parents], added])
    names = np.sort(sets, axis=1) @ np.cumprod(np.full(sets.shape[1], 1021))
    kept = np.sort(np.unique(names, return_index=True)[1])[:width]
    return sets[kept], parents[kept]
