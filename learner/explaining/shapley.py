"""Shapley values by antithetic permutations (Mitchell et al. 2022).

A walk goes from a usual row to the row in question, a column at a time, and credits each column with the change at
its turn. Walks come in pairs of opposite order, which is exact where columns interact at most in twos.
"""

from functools import lru_cache

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.evolver.window import Rows

# Keeps the log-odds of a sure answer finite.
_LEAST_CHANCE = 1e-16


@lru_cache(maxsize=64)
def turns(pairs: int, columns: int) -> Rows:
    """[pair, walk, column]: how many columns come before it. The same at every call."""
    forth = np.random.default_rng(0).permuted(np.tile(np.arange(columns), (pairs, 1)), axis=1)
    return np.stack([forth, columns - 1 - forth], axis=1)


def credited(worths: Numbers, order: Rows) -> tuple[Numbers, Numbers]:
    """From [pair, walk, columns taken, ...]: the mean at the start, and the mean change at each column's turn."""
    pairs, walks = np.arange(len(order))[:, None, None], np.arange(2)[:, None]
    return worths[:, 0, 0].mean(axis=0), np.diff(worths, axis=2)[pairs, walks, order].mean(axis=(0, 1))


def log_odds(chances: Numbers) -> Numbers:
    return np.asarray(np.log(np.maximum(chances, _LEAST_CHANCE) / np.maximum(1 - chances, _LEAST_CHANCE)))


def herded(traits: Numbers, count: int) -> Rows:
    """Rows in such an order that the first few always have about the mean traits of all (Welling 2009)."""
    centred, chosen = traits - traits.mean(axis=0), list[int]()
    total = np.zeros(traits.shape[1])
    for _ in range(min(count, len(traits))):
        misses = np.square(total + centred).sum(axis=1)
        misses[chosen] = np.inf
        chosen.append(int(misses.argmin()))
        total += centred[chosen[-1]]
    return np.array(chosen, np.intp)
