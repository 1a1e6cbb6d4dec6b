"""The one test of whether some answers are better than others: paired losses, in blocks of rows awaited together."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Numbers
from livegraft.evolver.window import Rows

# On top of the cost of a search: a false find then has a chance below e to the minus this.
DOUBT = 3.0
# Gains may vary this much more than a right likelihood's would before they are discounted. With less, luck
# passes more seldom, and a real gain on a few rows takes longer to show.
_SLACK = 1.5


@dataclass(frozen=True)
class Comparison:
    # For each label: the nats of log-likelihood that the new answer gained over the old, and its block.
    gains: Numbers
    blocks: Rows

    def __post_init__(self) -> None:
        if not np.isfinite(self.gains).all():
            raise FloatingPointError("a loss that is not finite cannot be compared")

    def __getitem__(self, labels: slice | NDArray[np.bool_]) -> "Comparison":
        return Comparison(self.gains[labels], self.blocks[labels])

    @property
    def evidence(self) -> float:
        """Nats for the new answers; negative if the old are better. Luck brings x with a chance of about e^-x.

        It is the log of the likelihood ratio, whose variance is twice its size if the likelihood is right. Heavy
        tails, a gain on a few rows, and rows that err together all raise the variance, and the ratio is discounted
        by as much, as in a quasi-likelihood (Wedderburn, 1974).
        """
        total = float(self.gains.sum())
        return total * min(1.0, _SLACK * 2 * abs(total) / self._variance()) if total else 0.0

    def _variance(self) -> float:
        """Of the total: by rows, or by blocks where that is more (Liang and Zeger, 1986)."""
        deviations = self.gains - self.gains.mean()
        sums = np.bincount(np.unique(self.blocks, return_inverse=True)[1], deviations)
        by_blocks = sums @ sums * len(sums) / max(len(sums) - 1, 1)
        return float(max(deviations @ deviations, by_blocks, 1e-300))
