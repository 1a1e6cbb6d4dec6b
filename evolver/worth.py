"""What each subnet adds, read off the readout's posterior: how surely its weights are not zero."""

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.covariance import expanded
from livegraft.builder.network import Network
from livegraft.builder.readout import Readout

# The filters that are asked: the quickest is unsure of everything.
_SETTLED = 2


class Posterior:
    def __init__(self, network: Network, readout: Readout) -> None:
        self._count = len(network.subnets)
        scalars = np.append(-1, network.scalar_owners)
        blocks = readout.weights.shape[1]
        owners = [scalars] if blocks == 1 else [scalars] * (blocks - 1) + [network.vote_owners]
        covariances = expanded(readout.factors[:_SETTLED], readout.variances[:_SETTLED])
        # For each filter and block: the owner of each weight, their means and their covariance.
        self._filters = [
            [
                (each, weights[: len(each)].copy(), covariance[: len(each), : len(each)].copy())
                for each, weights, covariance in zip(owners, *arrays, strict=True)
                if weights.any()
            ]
            for arrays in zip(readout.weights[:_SETTLED], covariances, strict=True)
        ]

    def worth(self) -> Numbers:
        """The nats that the network would lose without each subnet, once the others had made up for it."""
        worth = np.zeros((len(self._filters), self._count))
        for totals, blocks in zip(worth, self._filters, strict=True):
            for owners, weights, covariance in blocks:
                sizes = np.bincount(owners + 1, minlength=self._count + 1)
                alone = (sizes[owners + 1] == 1) & (owners >= 0)
                totals[owners[alone]] += weights[alone] ** 2 / np.maximum(covariance.diagonal()[alone], 1e-300) / 2
                for owner in np.flatnonzero(sizes[1:] > 1):
                    own = owners == owner
                    totals[owner] += weights[own] @ _solve(covariance[np.ix_(own, own)], weights[own]) / 2
        return np.maximum(worth.max(axis=0), 0)  # type: ignore[no-any-return]

    def remove(self, subnet: int) -> None:
        """Conditions on its weights being zero."""
        for blocks in self._filters:
            for owners, weights, covariance in blocks:
                if (own := owners == subnet).any():
                    shift = _solve(covariance[np.ix_(own, own)], covariance[own]).T
                    weights -= shift @ weights[own]
                    covariance -= shift @ covariance[own]
                    weights[own], covariance[own, own] = 0, 1


def _solve(covariance: Numbers, values: Numbers) -> Numbers:
    ridge = 1e-12 * np.abs(covariance.diagonal()) + 1e-300
    return np.asarray(np.linalg.solve(covariance + np.diag(ridge), values), np.float64)
