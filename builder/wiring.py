"""Turns tokens into the flat arrays that the interpreter runs. What several specs share is placed once."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from livegraft.builder.compiled import Indexes, Numbers, Signals
from livegraft.builder.errors import SpecError
from livegraft.builder.interpreter import CODES, CYCLE, MODULE_WIDTH
from livegraft.builder.kinds.contract import SCRATCH, Frame
from livegraft.builder.kinds.memory import BACK, CARRY
from livegraft.builder.scales import Scales
from livegraft.builder.sources import SOURCE_WIDTH, bind
from livegraft.builder.spec import Token, print_spec
from livegraft.builder.vectors import WIDTH

# The readout keeps each stream's noise in the first cell of its state.
NOISE_CELL = 0
# The interpreter reads two wires and two arguments of every module, and a layer whole vectors of weights.
_PADDING = WIDTH
_SLOTS_A_STREAM, _CATEGORY_SLOTS, _MAX_SLOTS = 64, 8192, 1 << 19


class Placed(NamedTuple):
    token: Token
    inputs: tuple[int, ...]
    outputs: range
    state: range
    table: range
    # The spec that it closes a cycle in, for a `back`.
    scope: str
    # Where its arguments start in a frame.
    args: int


@dataclass
class _Cycle:
    """While it is being placed."""

    # In the table of modules.
    start: int
    # For each token that a `back` reads, the cell of state that carries its signal to the next row.
    carries: dict[int, int] = field(default_factory=dict)
    signals: set[int] = field(default_factory=set)


class Wiring:
    def __init__(self, scales: Scales) -> None:
        self.scales = scales
        self.signals = 0
        self.state_cells = NOISE_CELL + 1
        self.table_cells = 0
        self.placed: dict[tuple[str, tuple[int, ...]], Placed] = {}
        # The signals that start a vote of more than one signal.
        self.votes: set[int] = set()
        # For each token of the newest spec, its last signal.
        self.results: list[int] = []
        self._vote_width = scales.vote_width
        self._slots_by_key: dict[int, int] = {}
        self._sources: list[float] = []
        self._modules: list[int] = []
        self._wires: list[int] = []
        self._args: list[Signals] = []
        self._arg_count = 0

    def add(self, tokens: list[Token]) -> list[int]:
        """Places a spec, and returns its outputs: the signals that are left on its stack."""
        stack: list[int] = []
        results: list[int] = []
        self.results, cycle, known = results, None, self.placed.get
        for token in tokens:
            inputs: tuple[int, ...] = ()
            name, count = token.text, token.shape.inputs
            if count:
                if count > len(stack):
                    raise SpecError(f"{token.name} needs {count} inputs, but has {len(stack)}")
                inputs = tuple(stack[-count:])
                del stack[-count:]
            elif token.kind is BACK:
                target = len(results) + int(token.args[0])
                if not 0 <= target < len(tokens):
                    raise SpecError("a back points outside its spec")
                name = f"{target} {print_spec(tokens)}"
                if (name, inputs) not in self.placed:
                    cycle = cycle or _Cycle(len(self._modules))
                    cycle.carries[target] = self.state_cells
            if not (placed := known((name, inputs))):
                placed = self._place(token, inputs, name)
                if cycle and token.kind:
                    self._sort_into(cycle, placed)
            stack += placed.outputs
            results.append(stack[-1])
            if cycle and len(results) > max(cycle.carries):
                self._close(cycle, results)
                cycle = None
        return stack

    def keep_first(self, count: int) -> None:
        """Forgets the tables, and all but the first `count` that were placed."""
        while len(self.placed) > count:
            self.signals = self.placed.popitem()[1].outputs.start
            self.votes.discard(self.signals)
        self.forget_tables()

    def forget_tables(self) -> None:
        """Once they have been run. What is added next can still read their signals from the activations."""
        self._sources, self._modules, self._wires, self._args, self._arg_count = [], [], [], [], 0
        self.state_cells, self.table_cells = NOISE_CELL + 1, 0

    def sources(self) -> Numbers:
        return np.array(self._sources, np.float64).reshape(-1, SOURCE_WIDTH)

    def modules(self) -> Indexes:
        return np.array(self._modules, np.int32).reshape(-1, MODULE_WIDTH)

    def frame(
        self, activations: Signals, stream_count: int, stream_indexes: Indexes, positions: Numbers, feedback: Numbers
    ) -> Frame:
        """With blank state and tables."""
        return Frame(
            activations,
            np.array(self._wires + [0] * _PADDING, np.int32),
            np.concatenate([*self._args, np.zeros(_PADDING, np.float32)]),
            np.zeros((stream_count, self.state_cells), np.float32),
            np.zeros(self.table_cells, np.float32),
            np.zeros(SCRATCH, np.float32),
            stream_indexes,
            positions,
            feedback,
            self.scales.target.classes,
        )

    def _place(self, token: Token, inputs: tuple[int, ...], name: str) -> Placed:
        signal, state, table, args = self.signals, self.state_cells, self.table_cells, self._arg_count
        kind, (_, outputs, state_cells, slots, cells, class_cells) = token.kind, token.shape
        self.signals += outputs
        if kind is None:
            self._sources += (signal, *bind(token.name, token.args, self.scales))
            if token.name in ("key", "stream"):
                self._slots_by_key[signal] = self._slots_for(token)
        else:
            if kind.votes and self._vote_width > 1:
                self.votes.add(signal)
                self.signals = signal + self._vote_width
            if kind.is_keyed:
                slots = max([slots, *[self._slots_by_key.get(key, 0) for key in inputs]])
                slots //= max(1, class_cells * self._vote_width // 16)
            self._emit(kind.name, inputs, signal, state, slots)
            self._args.append(token.numbers)
            self._arg_count += len(token.numbers)
            self.state_cells += state_cells
            self.table_cells += slots * (cells + class_cells * self._vote_width)
        cells_used = range(state, self.state_cells), range(table, self.table_cells)
        placed = Placed(token, inputs, range(signal, signal + outputs), *cells_used, name if kind is BACK else "", args)
        self.placed[name, inputs] = placed
        return placed

    def _slots_for(self, key: Token) -> int:
        if key.name == "stream":
            return min(_SLOTS_A_STREAM << (self.scales.stream_room - 1).bit_length(), _MAX_SLOTS)
        return _CATEGORY_SLOTS if self.scales.columns[self.scales.indexes[str(key.args[0])]].is_category else 0

    def _emit(self, kind: str, inputs: tuple[int, ...], output: int, state: int, slots: int) -> None:
        wires, args, table = len(self._wires), self._arg_count, self.table_cells
        self._modules += CODES[kind], len(inputs), wires, output, args, state, table, slots, 0
        self._wires += inputs

    def _sort_into(self, cycle: _Cycle, newest: Placed) -> None:
        """A cycle is run a row at a time, which is slow. So a module that does not read it goes before it."""
        if newest.token.kind is BACK or not cycle.signals.isdisjoint(newest.inputs):
            cycle.signals.update(newest.outputs)
        else:
            self._modules[cycle.start : cycle.start] = self._modules[-MODULE_WIDTH:]
            del self._modules[-MODULE_WIDTH:]
            cycle.start += MODULE_WIDTH

    def _close(self, cycle: _Cycle, results: list[int]) -> None:
        for token, state in cycle.carries.items():
            self._emit(CARRY.name, (results[token],), 0, state, 0)
        self._modules[cycle.start + CYCLE] = (len(self._modules) - cycle.start) // MODULE_WIDTH
