"""A network at work: its state in every stream, its tables and its readout."""

import copy
import math
import threading
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers, Signals, bounded, inline, kernel
from livegraft.builder.direct import direct
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import forget, record_label, record_step
from livegraft.builder.interpreter import SLOTS, Span, run_span
from livegraft.builder.kinds.contract import FEEDBACK_WIDTH, LABEL, Frame
from livegraft.builder.network import Network
from livegraft.builder.readout import Readout, learn, predict
from livegraft.builder.repeats import note_label
from livegraft.builder.scales import Target, is_saturated, label_signal, units
from livegraft.builder.sources import read_sources
from livegraft.builder.vectors import WIDTH
from livegraft.builder.wiring import NOISE_CELL

# Read-only rows go through the modules this many at a time.
_TILE = 2 * WIDTH
_TAG_RANGE = 1 << 23
_WORK_AREAS = "activations", "scratch", "stream_indexes", "positions"


class Program(NamedTuple):
    sources: Numbers
    modules: Indexes
    learners: Indexes
    # The signals that a row keeps until its label comes: first those that the readout reads.
    kept: Indexes
    target: Target


class Engine:
    def __init__(self, network: Network, readout: Readout, stream_count: int, awaited: int) -> None:
        """With blank state and tables, and room for `awaited` rows between a step and its label."""
        self.network, self.readout = network, readout
        wiring, modules = network.wiring, network.wiring.modules()
        kept = np.concatenate([network.features, network.learning_inputs()]).astype(np.int32)
        self.program = Program(wiring.sources(), modules, modules[modules[:, SLOTS] > 0], kept, network.scales.target)
        # [position modulo its length, kept signal]; the last cell tells which position it is.
        self.kept = np.zeros((awaited, len(kept) + 1), np.float32)
        activations, feedback = np.zeros((wiring.signals, 1), np.float32), np.zeros((1, FEEDBACK_WIDTH))
        self.frame = wiring.frame(activations, stream_count, np.zeros(1, np.int32), np.zeros(1), feedback)
        self._rooms = threading.local()
        self.width = max(network.scales.target.classes, 1)

    def advance(self, history: Numbers, steps: Numbers, labels: Numbers) -> Numbers:
        """Answers each step, notes that in the step, and learns each label when it is due."""
        assert steps.flags.c_contiguous and labels.flags.c_contiguous and history.flags.c_contiguous
        answers = np.empty((len(steps), self.width))
        _advance_directly(self.frame, self.program, self.readout, history, self.kept, steps, labels, answers, 0)
        return answers

    def follow(self, history: Numbers, steps: Numbers, labels: Numbers, known: int, whole: bool) -> None:
        """Goes through steps that another engine answered. The readout has learned the first `known` labels.

        Unless `whole`, it fills only state and tables, and the readout cannot learn from these steps.
        """
        program = self.program if whole else self.program._replace(modules=self.network.remembering_modules())
        unasked = np.empty((0, self.width))
        _advance(self.frame, program, self.readout, history, self.kept, steps, labels, unasked, known)

    def peek(self, history: Numbers, steps: Numbers) -> Numbers:
        """Answers each step as its stream's next, and changes nothing. Several threads may do so at once."""
        assert steps.flags.c_contiguous and history.flags.c_contiguous
        answers = np.empty((len(steps), self.width))
        tile, readout, features = self._room()
        _peek_directly(tile, self.frame.state, self.program, readout, history, steps, features, answers)
        return answers

    def _room(self) -> tuple[Frame, Readout, Signals]:
        """This thread's work areas."""
        rooms = self._rooms
        if getattr(rooms, "readout", None) is not self.readout:
            rooms.readout, rooms.own = self.readout, self._new_room()
        room: tuple[Frame, Readout, Signals] = rooms.own
        return room

    def _new_room(self) -> tuple[Frame, Readout, Signals]:
        wiring = self.network.wiring
        tile = self.frame._replace(
            activations=np.zeros((wiring.signals, _TILE), np.float32),
            state=np.zeros((_TILE, wiring.state_cells), np.float32),
            scratch=np.zeros_like(self.frame.scratch),
            stream_indexes=np.arange(_TILE, dtype=np.int32),
            positions=np.zeros(_TILE),
        )
        readout = self.readout._replace(work=np.zeros_like(self.readout.work))
        return tile, readout, np.zeros(len(self.network.features), np.float32)

    def add_streams(self, stream_count: int) -> None:
        state = self.frame.state
        self.frame = self.frame._replace(state=np.pad(state, ((0, stream_count - len(state)), (0, 0))))

    def fork(self, stream_indexes: NDArray[np.intp]) -> "Engine":
        """With a copy of some stream indexes' state. It shares the tables and the readout, so it must get no labels."""
        fork, frame = copy.copy(self), self.frame
        fork.frame, fork.kept = frame._replace(state=frame.state[stream_indexes]), self.kept[:1].copy()
        fork.readout = self.readout._replace(work=self.readout.work.copy())
        fork.frame = fork.frame._replace(**{name: getattr(frame, name).copy() for name in _WORK_AREAS})
        return fork

    def inherit(self, elder: "Engine") -> None:
        """Takes over the state and tables of the modules that both networks have."""
        ours, theirs = self.frame, elder.frame
        ours.state[:, NOISE_CELL] = theirs.state[:, NOISE_CELL]
        self.readout.repeats[:] = elder.readout.repeats
        for name, part in self.network.parts.items():
            if old := elder.network.parts.get(name):
                ours.state[:, part.state.start : part.state.stop] = theirs.state[:, old.state.start : old.state.stop]
                ours.tables[part.table.start : part.table.stop] = theirs.tables[old.table.start : old.table.stop]


@inline
def _answer(target: Target, readout: Readout, features: Signals, step: Numbers, answer: Numbers) -> float:
    """Writes the answer in the label's own units, and returns the number or the likeliest class."""
    predict(readout, features, answer)
    if not target.classes:
        centre, spread = units(target, step[Step.LEVEL], step[Step.SPREAD])
        answer[0] = centre + spread * answer[0]
        return float(answer[0])
    likeliest = 0
    for label in range(len(answer)):
        if answer[label] > answer[likeliest]:
            likeliest = label
    return math.nan if math.isnan(answer[0]) else likeliest


@inline
def _kept_by(kept: Signals, position: float) -> tuple[Signals, int]:
    return kept[int(position) & (len(kept) - 1)], (int(position) & (_TAG_RANGE - 1)) + 1


@inline
def _take_step(frame: Frame, program: Program, history: Numbers, kept: Signals, steps: Numbers, t: int) -> None:
    step = steps[t]
    stream_index = bounded(step[Step.STREAM_INDEX], min(len(frame.state), len(history)))
    if step[Step.AGE] == 0:
        forget(history, stream_index)
        for cell in range(frame.state.shape[1]):
            frame.state[stream_index, cell] = 0
    frame.stream_indexes[0], frame.positions[0] = stream_index, step[Step.POSITION]
    read_sources(program.sources, program.target, history, steps[t : t + 1], frame.activations, 0)
    run_span(frame, program.modules, Span(0, 1, 0, 0))
    signals, tag = _kept_by(kept, step[Step.POSITION])
    for index in range(len(program.kept)):
        signals[index] = frame.activations[program.kept[index], 0]
    signals[-1] = tag


@inline
def _take_label(frame: Frame, program: Program, readout: Readout, kept: Signals, label: Numbers, is_new: bool) -> None:
    signals, tag = _kept_by(kept, label[Label.POSITION])
    if signals[-1] != tag:
        return
    value = label_signal(program.target, label[Label.VALUE], label[Label.LEVEL], label[Label.SPREAD])
    for index in range(len(program.kept)):
        frame.activations[program.kept[index], 0] = signals[index]
    frame.feedback[0, LABEL] = value
    is_stuck = note_label(readout.repeats, label[Label.VALUE], readout.least_patience)
    if not is_stuck and not is_saturated(program.target, value):
        run_span(frame, program.learners, Span(0, 0, 0, 1))
    if is_new:
        own_noise = frame.state[bounded(label[Label.STREAM_INDEX], len(frame.state)), NOISE_CELL:]
        learn(readout, signals, value, label[Label.WEIGHT], own_noise, is_stuck)


@kernel
def _advance(
    frame: Frame,
    program: Program,
    readout: Readout,
    history: Numbers,
    kept: Signals,
    steps: Numbers,
    labels: Numbers,
    answers: Numbers,
    known: int,
) -> None:
    t = arrived = 0
    while t < len(steps) or arrived < len(labels):
        if t == len(steps) or (arrived < len(labels) and labels[arrived, Label.ARRIVAL] <= steps[t, Step.POSITION]):
            record_label(history, labels[arrived])
            _take_label(frame, program, readout, kept, labels[arrived], arrived >= known)
            arrived += 1
        else:
            _take_step(frame, program, history, kept, steps, t)
            if len(answers):
                signals, _ = _kept_by(kept, steps[t, Step.POSITION])
                steps[t, Step.SERVED] = _answer(program.target, readout, signals, steps[t], answers[t])
            record_step(history, steps[t], program.target.season)
            t += 1


@kernel
def _peek(
    tile: Frame,
    state: Signals,
    program: Program,
    readout: Readout,
    history: Numbers,
    steps: Numbers,
    features: Signals,
    answers: Numbers,
) -> None:
    for start in range(0, len(steps), _TILE):
        count = min(_TILE, len(steps) - start)
        for t in range(count):
            step = steps[start + t]
            stream_index = bounded(step[Step.STREAM_INDEX], len(state))
            for cell in range(state.shape[1]):
                tile.state[t, cell] = state[stream_index, cell]
            tile.positions[t] = step[Step.POSITION]
        read_sources(program.sources, program.target, history, steps[start : start + count], tile.activations, 0)
        run_span(tile, program.modules, Span(0, count, 0, 0))
        for t in range(count):
            for index in range(len(features)):
                features[index] = tile.activations[program.kept[index], t]
            _answer(program.target, readout, features, steps[start + t], answers[start + t])


_advance_directly, _peek_directly = direct(_advance), direct(_peek)
