"""What a change to the network must show. Each rule is a threshold on the evidence of a comparison, in nats."""

import math

from livegraft.evolver.comparison import DOUBT, Comparison
from livegraft.evolver.trial import held_back_from

# A table this small has no rows to spare: the evidence of all of them decides.
SMALL_TABLE = 600
# The evidence of one standard error, and of two.
_SLIGHT, _CLEAR = 2.0, 8.0
# After a drift a challenger knows only the rows since. To be worth the loss of the others it has to gain this
# many nats a label, until there are so many labels that the older rows have had their chance to help.
_DRIFT_GAIN, _DRIFT_LABELS = 0.1, 800
_FEWEST_JUDGED = 12


def searchable(labels: int) -> int:
    """How many of a window's labels the search may look at."""
    return labels if labels < SMALL_TABLE else held_back_from(labels)


def search_cost(candidates: int, looks: int) -> float:
    """What the best of so many useless candidates could gain by luck, over so many looks at the same rows."""
    return math.log(max(candidates, 1) * (looks + 1))


def passes(over_live: Comparison, over_served: Comparison, cost: float, looks: int) -> bool:
    """For something new, against the live network in the same replay and against what was really served."""
    labels, spare = len(over_live.gains), over_live.evidence - cost - DOUBT
    held = held_back_from(labels)
    # The search never saw the held-back rows. They must show more with each look, and if there is little to spare.
    needed = _SLIGHT * (looks / 4 + (spare < cost)) ** 2
    holds = labels < SMALL_TABLE or over_live[held:].evidence > needed
    return spare > 0 and holds and over_served[held:].evidence > -_SLIGHT


def does_no_harm(over_live: Comparison) -> bool:
    """For a change that adds nothing new: fitting a subnet again, or removing some."""
    labels = len(over_live.gains)
    if labels < SMALL_TABLE:
        # These are the rows that let a find in, so what was enough for that keeps it.
        return over_live.evidence > -DOUBT
    return over_live[held_back_from(labels) :].evidence > -_CLEAR


def confirms_drift(over_older: Comparison) -> bool:
    """Whether a network of the rows since a drift beats one that also knows the rows before."""
    labels = len(over_older.gains)
    newest = over_older[min(held_back_from(labels), max(labels - _FEWEST_JUDGED, 0)) :]
    return newest.evidence > (0 if labels > _DRIFT_LABELS else max(_DRIFT_GAIN * len(newest.gains), DOUBT))
