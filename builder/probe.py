"""Asks a live network about rows that never were: any source signals, with any state.

A situation is all that an answer depends on, as a row of float64: a step's fields before its values, then the
signal of each source, then its stream's state.
"""

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Step
from livegraft.builder.history import blank_history
from livegraft.builder.network import Network
from livegraft.builder.sources import SIGNAL, Reads
from livegraft.builder.spec import Token, parse

_NO_HISTORY = blank_history(1, 1)


class Probe(Engine):
    """It only reads the live engine, so it may run beside a prediction."""

    def __init__(self, live: Engine) -> None:
        vars(self).update(vars(live))
        self._live, self._signals = live, live.program.sources[:, SIGNAL].astype(np.intp)
        # A key is read as it stands, so these sources copy each signal from a situation.
        copies = np.zeros_like(live.program.sources)
        copies[:, SIGNAL], copies[:, SIGNAL + 1] = self._signals, Reads.KEY
        copies[:, SIGNAL + 2] = Step.VALUES + np.arange(len(copies))
        self._copying = live.program._replace(sources=copies)

    def situations(self, history: Numbers, steps: Numbers) -> Numbers:
        """Of steps that are each their stream's next."""
        live, (tile, _, _) = self._live, self._room()
        at_once = len(tile.state)
        self.frame, self.program = live.frame, live.program._replace(modules=live.program.modules[:0])
        signals = np.empty((len(steps), len(self._signals)))
        for start in range(0, len(steps), at_once):
            count = len(self.peek(history, steps[start : start + at_once]))
            signals[start : start + count] = tile.activations[self._signals, :count].T
        state = live.frame.state[steps[:, Step.STREAM_INDEX].astype(np.intp)]
        return np.hstack([steps[:, : Step.VALUES], signals, state])

    def answers(self, situations: Numbers, position: int) -> Numbers:
        """As the row at this position would get them. It overwrites the situations' positions and stream indexes."""
        state = np.ascontiguousarray(situations[:, Step.VALUES + len(self._signals) :], np.float32)
        situations[:, Step.POSITION], situations[:, Step.STREAM_INDEX] = position, np.arange(len(situations))
        self.frame, self.program = self.frame._replace(state=state), self._copying
        return self.peek(_NO_HISTORY, situations)


def origins(network: Network) -> list[list[Token]]:
    """For each signal and each cell of state in a situation, the sources that it comes from."""
    feeds: dict[int, dict[str, Token]] = {}
    signals: list[list[Token]] = []
    state: list[list[Token]] = [[] for _ in range(network.wiring.state_cells)]
    for placed in network.wiring.placed.values():
        # A cycle may carry anything that its spec reads.
        tokens = parse(placed.scope.partition(" ")[2]) if placed.scope else [placed.token]
        own = {token.text: token for token in tokens if token.kind is None}
        for signal in placed.inputs:
            own |= feeds[signal]
        feeds.update(dict.fromkeys(placed.outputs, own))
        if placed.token.kind is None:
            signals.append([placed.token])
        for cell in placed.state:
            state[cell] = list(own.values())
    return signals + state
