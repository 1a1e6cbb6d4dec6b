"""Whether a challenger has earned its place. Gains are nats of predictive log-likelihood, one for each label."""

import math

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.evolver.trial import held_back_from

# A table this small has no rows to spare: the evidence of all of them decides.
SMALL_TABLE = 600
# On top of the cost of a search: a false find then has a chance below e to the minus this.
_DOUBT = 3.0
_ROBUST = 3.0


def searchable(labels: int) -> int:
    """How many of a window's labels the search may look at."""
    return labels if labels < SMALL_TABLE else held_back_from(labels)


def search_cost(candidates: int, looks: int) -> float:
    """What the best of so many useless candidates could gain by luck, over so many looks at the same rows."""
    return math.log(max(candidates, 1) * (looks + 1))


def passes(gains: Numbers, over_served: Numbers, cost: float, looks: int) -> bool:
    """`gains` are over the live network in the same replay; `over_served` over what was really served."""
    held = held_back_from(len(gains))
    # With normal errors the two agree. A gain that rests on a few rows has a low certainty, whatever its size.
    rows = max(certainty(gains), 0) ** 2
    margin = min(gains.sum() - _DOUBT, _ROBUST * rows if rows < len(gains) / 2 else math.inf) - cost
    # The less there is to spare, the more the held-back rows have to show.
    needed = 0.25 * looks + (1.0 if margin < cost else 0.0)
    holds = len(gains) < SMALL_TABLE or certainty(gains[held:]) > needed
    return bool(margin > 0 and holds and certainty(over_served[held:]) > -1)


def does_no_harm(gains: Numbers) -> bool:
    """For a change that adds nothing new: fitting a subnet again, or removing some."""
    return certainty(gains if len(gains) < SMALL_TABLE else gains[held_back_from(len(gains)) :]) > -2


def certainty(gains: Numbers) -> float:
    """The total gain in standard errors. Normalised by itself, it needs no assumption about the tails."""
    return float(gains.sum() / math.sqrt(np.square(gains).sum() + 1e-12))
