"""How far a rival forecast, such as the network's rollout, is trusted at each distance: by its gain in a backtest."""

from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import FLOOR
from livegraft.evolver.window import Rows
from livegraft.learner.forecasting.stack import Outlook

_SHARES = np.linspace(0, 1, 21)
# A share counts half if its gain is this many standard errors. Less would let a network in by luck, and it follows
# a change of level far more slowly than the smoothers do.
_SURE = 2.2
# In usual errors: the most that one miss counts for.
_MAX_MISS = 12.0
# The fewer blocks there are beside this, the less the intervals narrow.
_DOUBTED_BLOCKS = 4


class Trust(NamedTuple):
    distances: Numbers
    # At each distance: the rival's share, and what is left of the errors with it.
    shares: Numbers
    errors_left: Numbers
    # In usual errors: how far the rival has been seen to lead. A network that is fed its own answers can run away.
    reach: float = 0.0

    def at(self, values: Numbers, distances: Numbers) -> Numbers:
        return np.asarray(np.interp(np.log(distances), np.log(self.distances), values))

    def blend(self, outlook: Outlook, rivals: Numbers, distances: Numbers) -> Outlook:
        shares, left = self.at(self.shares, distances), self.at(self.errors_left, distances)
        limits = self.reach * outlook.units
        moves = shares * np.nan_to_num(np.clip(rivals - outlook.medians, -limits, limits))
        means = outlook.medians + moves + (1 - shares) * (outlook.means - outlook.medians)
        return Outlook(outlook.medians + moves, means, outlook.sides * left[:, None], outlook.units)

    def fade(self, rivals: Numbers, frequencies: Numbers, distances: Numbers) -> Numbers:
        """For classes: towards how often each has come."""
        return np.asarray(frequencies + self.at(self.shares, distances)[:, None] * (rivals - frequencies))


def trust_for_numbers(outlook: Outlook, rivals: Numbers, labels: Numbers, distances: Numbers, blocks: Rows) -> Trust:
    with np.errstate(over="ignore"):
        leads, misses = (
            np.nan_to_num((each - outlook.medians) / (outlook.units + 1e-300)) for each in (rivals, labels)
        )
    reach = min(1.25 * float(np.quantile(np.abs(leads), 0.99)), _MAX_MISS) if len(leads) else 0.0
    losses = np.minimum(np.abs(misses - _SHARES[:, None] * leads.clip(-reach, reach)), _MAX_MISS)
    return _trust(losses, distances, blocks, reach)


def trust_for_classes(rivals: Numbers, frequencies: Numbers, labels: Rows, distances: Numbers, blocks: Rows) -> Trust:
    given, usual = np.nan_to_num(rivals[np.arange(len(labels)), labels]), frequencies[labels]
    return _trust(-np.log(np.maximum(usual + _SHARES[:, None] * (given - usual), FLOOR)), distances, blocks, 0.0)


def _trust(losses: Numbers, distances: Numbers, blocks: Rows, reach: float) -> Trust:
    """From losses [share, forecast], in bands of distances that double. Forecasts of one block err together."""
    bands, rows = np.ceil(np.log2(distances)), []
    for band in np.unique(bands):
        own, numbers = losses[:, bands == band], blocks[bands == band]
        best = int(own.sum(axis=1).argmin())
        gains = np.bincount(numbers, own[0] - own[best])
        odds = (gains.sum() ** 2 / (gains @ gains + 1e-300) / _SURE**2) ** 4
        best, count = round(best * odds / (1 + odds)), len(np.unique(numbers))
        left = ((own[best].sum() + 1e-9) / (own[0].sum() + 1e-9)) ** (count / (count + _DOUBTED_BLOCKS))
        rows.append((np.exp(np.log(distances[bands == band]).mean()), _SHARES[best], left))
    return Trust(*np.array(rows or [(1.0, 0.0, 1.0)]).T, reach)  # type: ignore[call-arg]
