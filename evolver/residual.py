"""What the live network gets wrong, as a vector, and how much of it a candidate would explain.

Signals are weighted so that half a squared length is in nats. A candidate is reduced to one direction: the
part of its outputs that the live features lack. Any team's gain is then a small solve on their Gram matrix.
"""

import numpy as np

from livegraft.builder.compiled import Indexes, Signals, inline, kernel
from livegraft.builder.readout import GAIN
from livegraft.builder.spec import parse
from livegraft.builder.wiring import Wiring
from livegraft.evolver.gate import searchable
from livegraft.evolver.least_squares import ROUNDING, Goal, add_multiple, inner
from livegraft.evolver.training import count_constants, description_cost
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Rows

# A squared length below this has lost its digits in float32, and its inverse root may overflow.
_UNDERFLOW = 1e-30
_ACTIVATION_CELLS, _MAX_SIGNALS = 1 << 22, 2048


class Residual:
    def __init__(self, live: Trial, columns: Rows | None = None, without: int | None = None) -> None:
        """Over some columns of the trial. The live feature `without` is left out, for candidates to replace."""
        self.replay = live.replay if columns is None else live.replay.part(columns)
        columns = np.arange(len(live.replay.rows)) if columns is None else columns
        mix, pull = row_weights(live)
        self._mix, pull = np.ascontiguousarray(mix[:, columns]), pull[columns]
        # Children share most of their modules with their parents, so signals stay on the activations until it is full.
        self._wiring = Wiring(self.replay.scales)
        self._room = min(max(_ACTIVATION_CELLS // len(columns), 8 * len(mix)), _MAX_SIGNALS)
        self._activations = np.empty((self._room + 4 * len(mix) + 64, len(columns)), np.float32)
        features = np.ascontiguousarray(live.features[:, columns])
        first, width = (len(live.network.scalar_owners), len(mix)) if len(mix) > 1 else (0, 1)
        signals = [signal for signal in range(first, len(features), width) if signal != without]
        known = _weigh(features, np.array(signals, np.int32), self._mix)
        if len(mix) == 1:
            known = np.concatenate([known, self._mix])
            if without is not None:
                pull = pull + _contribution(live, without) * features[without] * self._mix[0]
        self._basis = _orthonormal(known)
        self._pull = np.asarray(pull - self._basis @ pull @ self._basis, np.float32)
        self._squares = np.square(pull)

    @property
    def goal(self) -> Goal:
        return Goal(self._mix, self._basis, self._pull)

    def directions(self, specs: list[str], luck: float) -> tuple[Signals, Signals, Signals]:
        """For each spec: its unit direction, how far the errors reach along that, and what it has to gain.

        That is the cost of describing it and what `luck` could give it. Both count for more where it rests on
        a few large errors, by the ratio of its robust standard error (White, 1980) to the usual one.
        """
        directions = np.empty((len(specs), len(self._pull)), np.float32)
        costs: list[float] = []
        while len(costs) < len(specs):
            if self._wiring.signals >= self._room:
                self._wiring = Wiring(self.replay.scales)
            wiring, start, outputs = self._wiring, len(costs), []
            for spec in specs[start:]:
                tokens = parse(spec)
                outputs.append(wiring.add(tokens))
                costs.append(description_cost(len(tokens), count_constants(tokens), len(outputs[-1])))
                if wiring.signals >= self._room:
                    break
            if len(self._mix) > 1:
                outputs = [[signal for signal in signals if signal in wiring.votes] for signals in outputs]
            self._activations = self.replay.run(wiring, self._activations)
            wiring.forget_tables()
            self._reduce(outputs, directions[start : len(costs)])
        pulls = directions @ self._pull
        doubts = np.sqrt(np.maximum(self._variances(directions, pulls), 1))
        return directions, pulls, (np.array(costs, np.float32) + luck) * doubts

    def _variances(self, directions: Signals, pulls: Signals) -> Signals:
        variances, replay = np.square(directions) @ self._squares, self.replay
        if replay.whole.stream_count > 2 and replay.wait > 1:
            # A fleet errs together until its labels come, so the errors of one wait count as one.
            starts = np.flatnonzero(np.diff(replay.positions // replay.wait, prepend=-1))
            sums = np.add.reduceat(directions * (self._pull - pulls[:, None] * directions), starts, axis=1)
            variances = np.maximum(variances, np.square(sums).sum(axis=1))
        return np.asarray(variances)

    def _reduce(self, outputs: list[list[int]], directions: Signals) -> None:
        counts = np.array([len(signals) for signals in outputs])
        signals = np.array([signal for signals in outputs for signal in signals], np.int32)
        weighted = _weigh(self._activations, signals, self._mix)
        _keep_novel(weighted, weighted @ self._basis.T @ self._basis)
        _combine(weighted, counts, self._pull, directions)


def row_weights(live: Trial) -> tuple[Signals, Signals]:
    """How a signal is weighted, [signal of a vote, column], and the weighted errors. Both are 0 where not scored."""
    weights, pulls = live.least_squares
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
    return np.float32(live.readout.weights[0, 0, feature + 1] * live.readout.scaling[GAIN, feature])


def _orthonormal(vectors: Signals) -> Signals:
    exact = vectors.astype(np.float64)
    exact /= np.sqrt(np.einsum("ij,ij->i", exact, exact))[:, None] + 1e-300
    sizes, axes = np.linalg.eigh(exact @ exact.T)
    real = sizes > ROUNDING / 100
    return ((axes[:, real] / np.sqrt(sizes[real])).T @ exact).astype(np.float32)  # type: ignore[no-any-return]


@kernel
def _weigh(activations: Signals, signals: Indexes, mix: Signals) -> Signals:
    weighted = np.zeros((len(signals), activations.shape[1]), np.float32)
    for index in range(len(signals)):
        for part in range(len(mix)):
            result, values, weights = weighted[index], activations[signals[index] + part], mix[part]
            for t in range(len(result)):
                result[t] += values[t] * weights[t]
    return weighted


@kernel
def _keep_novel(weighted: Signals, known: Signals) -> None:
    """Takes from each row what is known, and scales the rest to unit length."""
    for index in range(len(weighted)):
        least = ROUNDING * inner(weighted[index], weighted[index])
        add_multiple(weighted[index], known[index], np.float32(-1))
        _normalise(weighted[index], float(least))


@kernel
def _combine(novel: Signals, counts: Rows, pull: Signals, directions: Signals) -> None:
    """For each candidate, the unit direction in the span of its rows that is closest to the errors."""
    end = 0
    for candidate in range(len(counts)):
        direction, start = directions[candidate], end
        end += counts[candidate]
        for t in range(len(direction)):
            direction[t] = novel[start, t] if end == start + 1 else 0
        if end > start + 1:
            for index in range(start, end):
                for earlier in range(start, index):
                    add_multiple(novel[index], novel[earlier], -inner(novel[index], novel[earlier]))
                _normalise(novel[index], 1e-4)
                add_multiple(direction, novel[index], inner(novel[index], pull))
            _normalise(direction, 0.0)


@inline
def _normalise(row: Signals, least: float) -> None:
    """To unit length; to zero if its squared length is no more than `least`, or is not finite."""
    square = inner(row, row)
    scale = np.float32(1 / np.sqrt(square) if least + _UNDERFLOW < square < np.inf else 0)
    for t in range(len(row)):
        row[t] = row[t] * scale if scale else 0
