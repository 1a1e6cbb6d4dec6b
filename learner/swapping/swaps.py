"""The steps of a swap: a window of rows, a challenger planned on it, and the commit."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label, Step
from livegraft.builder.errors import SpecError
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.repeats import are_stuck, longest_believed
from livegraft.builder.scales import Scales
from livegraft.builder.spec import print_spec, word
from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay, Window
from livegraft.intake.errors import Refused
from livegraft.learner.rows.excerpt import WINDOW_LABELS, hastened
from livegraft.learner.rows.timeline import Counter
from livegraft.learner.scaling import without_labels, without_old_ranges
from livegraft.learner.swapping.graft import Graft, is_sound
from livegraft.learner.swapping.lineage import Lineage
from livegraft.learner.track import Track

# Steps and labels from a swap to the first check of the new network.
_FIRST_CHECK = 256


def window_of(
    track: Track, version: int, scales: Scales, limit: int = WINDOW_LABELS, steps: int | None = None
) -> Callable[[], Window]:
    """Quick. What it returns is slow, and may run in any thread. `steps` limits how far back it looks."""
    line, depth, known, awaited_from = track.line, track.history.shape[1], track.labels, track.awaited_from
    excerpt = track.log.excerpt(0 if steps is None else min(awaited_from - steps, track.log.start_of_labels()))
    settled = None if math.isnan(line.default_label) else awaited_from
    clean = cleaned(track, scales)

    def window() -> Window:
        return Window(*clean(*excerpt.newest(limit, known, settled)), scales, depth, version, known, awaited_from)

    return window


def cleaned(track: Track, scales: Scales) -> Callable[[Numbers, Numbers], tuple[Numbers, Numbers]]:
    """Quick. What it returns makes steps and labels fit to learn from."""
    line, readout, streams = track.line, track.engine.readout, max(len(track.stream_index.of_name), 1)
    jumped_at = int(line.counters[Counter.JUMPED])
    longest_run = longest_believed(readout.repeats, readout.least_patience)

    def clean(rows: Numbers, labels: Numbers) -> tuple[Numbers, Numbers]:
        rows, labels = without_old_ranges(rows, labels, scales, jumped_at)
        # A window may hold only some of the streams, and as small a share of a run.
        is_stuck = are_stuck(labels[:, Label.VALUE], longest_run * rows[:, Step.STREAM_INDEX].max(initial=1) / streams)
        if is_stuck.any():
            rows, labels = without_labels(rows, labels, is_stuck)
        return rows, hastened(rows, labels, line.delay, is_even=not math.isnan(line.default_label))

    return clean


def planned(
    track: Track,
    window: Callable[[], Window],
    subnets: Iterable[Subnet],
    cause: str,
    *,
    is_compared: bool = False,
    restored: int | None = None,
) -> Callable[[], Challenger]:
    """Quick. What it returns is slow, and may run in any thread."""
    # To say how the live network did on the same rows takes a second replay, for which a write has no time.
    live = track.engine.network.subnets if is_compared else None

    def challenger() -> Challenger:
        try:
            distinct: dict[str, Subnet] = {}
            for subnet in subnets:
                distinct.setdefault(subnet.id, subnet)
            replay = Replay.of(window())
            trial = Trial(replay, distinct.values())
        except SpecError as error:
            raise Refused(f"bad spec: {error}") from None
        return replace(Challenger.of(trial, cause, _recent_loss(replay, live)), restored=restored)

    return challenger


def _recent_loss(replay: Replay, subnets: Iterable[Subnet] | None) -> float:
    """On the rows that a challenger's own loss is from."""
    try:
        return math.nan if subnets is None else Trial(replay, subnets).recent_loss()
    except SpecError:
        return math.nan


def with_typed(kept: list[Subnet], specs: Sequence[str]) -> Iterable[Subnet]:
    """Parses the specs only when asked for them, which is in the slow part of a swap."""
    yield from kept
    yield from (_for_any_rows(Subnet.typed(spec, "manual")) for spec in specs)


def _for_any_rows(subnet: Subnet) -> Subnet:
    """A typed stack may come from another model, whose held-out answers would be taken for this one's rows."""
    *before, last = subnet.tokens
    if any(token.kind is STACK for token in before):
        raise SpecError("a stack must end its spec")
    if last.kind is not STACK:
        return subnet
    inputs, outputs, _, weights = last.args
    return Subnet(f"{print_spec(before)} {word(last.name, inputs, outputs, 0, weights)}", subnet.origin)


def commit(track: Track, lineage: Lineage, graft: Graft, inherits: bool = True) -> dict[str, Any]:
    """Returns the swap's event."""
    graft.catch_up()
    if not graft.is_forced and not is_sound(graft.engine):
        raise Refused("the challenger is unsound: its weights are not finite")
    if inherits and is_sound(track.engine):
        graft.engine.inherit(track.engine)
    event = lineage.record(track.engine.network.subnets, graft.challenger, track.rows, track.labels)
    track.install(graft.engine)
    track.scoring = graft.recalibration.applied(track.scoring)
    track.replayed, track.swapped_at = graft.recalibration.labels, track.rows
    counters = track.line.counters
    counters[Counter.NEXT_CHECK] = min(counters[Counter.NEXT_CHECK], track.rows + track.labels + _FIRST_CHECK)
    return event
