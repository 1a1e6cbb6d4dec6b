"""Runs a network past the last label, with each prediction standing in for the label that it predicts."""

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label, Step
from livegraft.builder.sources import SIGNAL, bind
from livegraft.evolver.window import Rows

_NO_LABELS = np.empty((0, Label.WIDTH))


class Rollout:
    """It only reads the engine, and has its own room to work in: it may run beside a prediction."""

    def __init__(self, engine: Engine, delay: int) -> None:
        self._engine, self._fork, scales = engine, engine.fork(np.empty(0, np.intp)), engine.network.scales
        # Past the first step, the newest label is the stand-in for the one that would have come by then.
        sources = engine.program.sources.copy()
        is_last = (sources[:, SIGNAL + 1 :] == bind("last", (), scales)).all(axis=1)
        sources[is_last, SIGNAL + 1 :] = bind("y", (delay + 1,), scales)
        self._onward = engine.program._replace(sources=sources) if is_last.any() else None

    def run(self, history: Numbers, stream_indexes: Rows, steps: Numbers, firsts: Rows) -> Numbers:
        """The answers. The steps of each of `stream_indexes` are together, and start at its row in `firsts`."""
        fork, history, steps = self._fork, history[stream_indexes], steps.copy()
        fork.frame, fork.program = (
            fork.frame._replace(state=self._engine.frame.state[stream_indexes]),
            self._engine.program,
        )
        steps[:, Step.STREAM_INDEX] = firsts.searchsorted(np.arange(len(steps)), "right") - 1
        if self._onward is None:
            return fork.advance(history, steps, _NO_LABELS)
        answers, is_later = np.empty((len(steps), fork.width)), np.ones(len(steps), bool)
        answers[firsts], is_later[firsts] = fork.advance(history, steps[firsts], _NO_LABELS), False
        fork.program = self._onward
        answers[is_later] = fork.advance(history, steps[is_later], _NO_LABELS)
        return answers
