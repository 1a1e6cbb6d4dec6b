"""What the live network gets wrong, as a vector, and how much of it a candidate would explain.

Signals are weighted so that half a squared length is in nats. A candidate is reduced to one direction: the
part of its outputs that the live features lack. Any team's gain is then a small solve on their Gram matrix.
"""

import numpy as np

from builder.compiled import Indexes, Signals, kernel
from builder.spec import parse
from builder.wiring import Wiring
from evolver.gate import searchable
from evolver.trial import Trial
from evolver.window import Rows

# What is left of a signal below this share of its squared length is rounding.
_ROUNDING = 1e-10
_TAPE_CELLS = 1 << 21
_COST_A_TOKEN, _COST_AN_OUTPUT = 0.4, 3.0


class Residual:
    def __init__(self, live: Trial, columns: Rows | None = None, without: int | None = None) -> None:
        """Over some columns of the trial. The live feature `without` is left out, for candidates to replace."""
        self.replay = live.replay if columns is None else live.replay.part(columns)
        columns = np.arange(len(live.replay.rows)) if columns is None else columns
        mix, pull = _weights(live)
        self._mix, pull = np.ascontiguousarray(mix[:, columns]), pull[columns]
        self._room = np.empty(_TAPE_CELLS, np.float32)
        features = np.ascontiguousarray(live.features[:, columns])
        first, width = (len(live.network.scalar_owners), len(mix)) if len(mix) > 1 else (0, 1)
        signals = [signal for signal in range(first, len(features), width) if signal != without]
        known = _weigh(features, np.array(signals, np.int32), self._mix)
        if len(mix) == 1:
            known = np.concatenate([known, self._mix])
            if without is not None:
                pull = pull + _contribution(live, without) * features[without] * self._mix[0]
        self._basis = _orthonormal(known)
        self._pull = pull - self._basis @ pull @ self._basis

    def directions(self, specs: list[str]) -> tuple[Signals, Signals, Signals]:
        """For each spec: its unit direction, how far the errors reach along that, and the cost of describing it."""
        directions = np.empty((len(specs), len(self._pull)), np.float32)
        costs = np.empty(len(specs), np.float32)
        done = 0
        while done < len(specs):
            # A few at a time, so that the tape stays in the cache.
            wiring, start = Wiring(self.replay.scales), done
            outputs: list[list[int]] = []
            while done < len(specs) and (not outputs or wiring.signals * len(self._pull) < _TAPE_CELLS * 0.8):
                tokens = parse(specs[done])
                signals = wiring.add(tokens)
                outputs.append(
                    signals if len(self._mix) == 1 else [each for each in signals if each in wiring.votes]
                )
                costs[done] = _COST_A_TOKEN * len(tokens) + _COST_AN_OUTPUT * len(signals)
                done += 1
            directions[start:done] = self._reduce(self.replay.run(wiring, self._room), outputs)
        return directions, directions @ self._pull, costs

    def _reduce(self, tape: Signals, outputs: list[list[int]]) -> Signals:
        weighted = _weigh(
            tape, np.array([signal for signals in outputs for signal in signals], np.int32), self._mix
        )
        shadows = weighted @ self._basis.T
        _keep_novel(weighted, shadows @ self._basis)
        if all(len(signals) == 1 for signals in outputs):
            return weighted
        reduced, first = np.zeros((len(outputs), tape.shape[1]), np.float32), 0
        for direction, signals in zip(reduced, outputs, strict=True):
            own, first = weighted[first : first + len(signals)], first + len(signals)
            if len(own) == 1:
                direction[:] = own[0]
            elif len(own):
                best = (
                    np.linalg.solve(own @ own.T + 1e-4 * np.eye(len(own), dtype=np.float32), own @ self._pull)
                    @ own
                )
                direction[:] = best / (np.linalg.norm(best) + 1e-20)
        return reduced


def _weights(live: Trial) -> tuple[Signals, Signals]:
    """How a signal is weighted, [signal of a vote, column], and the weighted errors. Both are 0 where not scored."""
    if live.classes > 2:
        # A vote becomes each row's gradient, whose square stands in for the curvature (Berndt et al., 1974).
        weights, pulls = live.errors.T, np.ones(len(live.errors))
    elif live.classes:
        errors = live.errors[:, 1]
        weights = np.sqrt(np.maximum(live.answers.prod(axis=1), errors**2 / 16) + 1e-6)[None]
        pulls = errors / weights[0]
    else:
        weights, pulls = 1 / live.noise[None], live.misses
    scored = slice(live.first_scored, searchable(len(pulls)))
    mix, pull = (
        np.zeros((len(weights), len(live.replay.rows)), np.float32),
        np.zeros(len(live.replay.rows), np.float32),
    )
    mix[:, live.replay.labelled[scored]], pull[live.replay.labelled[scored]] = (
        weights[:, scored],
        pulls[scored],
    )
    return mix, pull


def _contribution(live: Trial, feature: int) -> np.float32:
    _, gains = live.readout.scaling
    return np.float32(live.readout.weights[0, 0, feature + 1] * gains[feature])


def _orthonormal(vectors: Signals) -> Signals:
    exact = vectors.astype(np.float64)
    exact /= np.sqrt(np.einsum("ij,ij->i", exact, exact))[:, None] + 1e-300
    sizes, axes = np.linalg.eigh(exact @ exact.T)
    real = sizes > _ROUNDING / 100
    return ((axes[:, real] / np.sqrt(sizes[real])).T @ exact).astype(np.float32)  # type: ignore[no-any-return]


@kernel
def _weigh(tape: Signals, signals: Indexes, mix: Signals) -> Signals:
    weighted = np.zeros((len(signals), tape.shape[1]), np.float32)
    for index in range(len(signals)):
        for part in range(len(mix)):
            result, values, weights = weighted[index], tape[signals[index] + part], mix[part]
            for t in range(len(result)):
                result[t] += values[t] * weights[t]
    return weighted


@kernel
def _keep_novel(weighted: Signals, known: Signals) -> None:
    """Takes from each row what is known, and scales the rest to unit length."""
    for index in range(len(weighted)):
        row, shadow = weighted[index], known[index]
        whole = rest = np.float32(0)
        for t in range(len(row)):
            whole += row[t] * row[t]
            row[t] -= shadow[t]
            rest += row[t] * row[t]
        scale = np.float32(1 / np.sqrt(rest) if rest > _ROUNDING * whole and whole < np.inf else 0)
        for t in range(len(row)):
            row[t] = row[t] * scale if scale else 0
