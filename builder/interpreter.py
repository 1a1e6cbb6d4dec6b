"""Runs a table of modules over columns of the activations. Topology is data, so no network is ever compiled."""

from collections.abc import Callable
from typing import Any, NamedTuple

from livegraft.builder.compiled import Indexes, inline, kernel, shared
from livegraft.builder.kinds import KINDS
from livegraft.builder.kinds.contract import COLUMN, DUE, LABEL, Frame, Kind, Module
from livegraft.builder.kinds.memory import CARRY
from livegraft.builder.vectors import WIDTH

# A module is a row of int32. CYCLE counts the modules of the cycle that starts with it, or is 0.
KIND, INPUTS, WIRES, OUTPUT, ARGS, STATE, TABLE, SLOTS, CYCLE, MODULE_WIDTH = range(10)

# Masking shows the compiler that a column is never negative. It vectorises no loop that might wrap an index around.
_COLUMN_BITS = (1 << 30) - 1

RUNNABLE = (*KINDS.values(), CARRY)
CODES = {kind.name: code for code, kind in enumerate(RUNNABLE)}


class Span(NamedTuple):
    """Columns to step through, and the feedback to learn among them."""

    start: int
    stop: int
    feedback_start: int
    feedback_stop: int


def _over_span(kind: Kind) -> Callable[[Frame, Module, Span], None]:
    step, block, learn = kind.step, kind.block, kind.learn

    def steps(frame: Frame, module: Module, span: Span) -> None:
        for t in range(span.start & _COLUMN_BITS, span.stop & _COLUMN_BITS):
            step(frame, module, t)

    if block is not None:

        def blocks(frame: Frame, module: Module, span: Span) -> None:
            for start in range(max(span.start, 0), span.stop, WIDTH):
                if start + WIDTH > span.stop or not block(frame, module, start):
                    for t in range(start, min(start + WIDTH, span.stop)):
                        step(frame, module, t)

        return inline(blocks)

    if learn is None:
        return inline(steps)

    def steps_and_feedback(frame: Frame, module: Module, span: Span) -> None:
        t, arrived = max(span.start, 0), max(span.feedback_start, 0)
        while t < span.stop or arrived < span.feedback_stop:
            if arrived < span.feedback_stop and (t == span.stop or frame.feedback[arrived, DUE] < t):
                learn(frame, module, int(frame.feedback[arrived, COLUMN]), frame.feedback[arrived, LABEL])
                arrived += 1
            else:
                step(frame, module, t)
                t += 1

    return inline(steps_and_feedback)


def _dispatcher() -> Callable[[int, Frame, Module, Span], None]:
    """One flat chain of tests, which the compiler turns into a jump table."""
    names: dict[str, Any] = {f"run_{code}": _over_span(kind) for code, kind in enumerate(RUNNABLE)}
    cases = (f"    if kind == {code}: return run_{code}(frame, module, span)" for code in range(len(RUNNABLE)))
    exec("\n".join(["def dispatch(kind, frame, module, span):", *cases]), names)
    return inline(names["dispatch"])  # type: ignore[no-any-return]


_dispatch = _dispatcher()


@inline
def _run_modules(frame: Frame, modules: Indexes, span: Span) -> None:
    for index in range(len(modules)):
        row = modules[index]
        wires, args = int(row[WIRES]), int(row[ARGS])
        module = Module(
            int(frame.wires[wires]),
            int(frame.wires[wires + 1]),
            int(row[INPUTS]),
            wires,
            int(row[OUTPUT]),
            args,
            frame.args[args],
            frame.args[args + 1],
            int(row[STATE]),
            int(row[TABLE]),
            int(row[SLOTS]),
        )
        _dispatch(row[KIND], frame, module, span)


@shared
def _run_strides(frame: Frame, modules: Indexes, span: Span, stride: int) -> None:
    """Each module in turn over `stride` columns, then over the next. One call for each would cost more than a cycle."""
    t, learned = span.start, span.feedback_start
    while True:
        stop, first = min(t + stride, span.stop), learned
        while stop < span.stop and learned < span.feedback_stop and frame.feedback[learned, DUE] < stop:
            learned += 1
        _run_modules(frame, modules, Span(t, stop, first, learned if stop < span.stop else span.feedback_stop))
        if stop == span.stop:
            return
        t = stop


@inline
def run_span(frame: Frame, modules: Indexes, span: Span) -> None:
    """Each module in turn over the whole span. That is wrong for a cycle, unless the span is one column."""
    _run_strides(frame, modules, span, span.stop - span.start)


@kernel
def run_columns(frame: Frame, modules: Indexes) -> None:
    """The modules over every column and all feedback of the frame, in the order of a live run."""
    columns, index = len(frame.stream_indexes), 0
    while index < len(modules):
        cycle = modules[index, CYCLE]
        part = modules[index : index + max(cycle, 1)]
        _run_strides(frame, part, Span(0, columns, 0, len(frame.feedback)), 1 if cycle else columns)
        index += len(part)
