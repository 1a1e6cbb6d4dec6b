"""What a model does for itself between two rows: it trims its log, rescales, and takes back a bad network.

The rows alone decide when, so it never matters how they were cut into batches.
"""

from dataclasses import replace
from typing import Any

from livegraft.builder.entries import Label
from livegraft.builder.network import Network
from livegraft.builder.scales import Scales
from livegraft.evolver.challenger import Challenger
from livegraft.learner.phases import Phase, Work
from livegraft.learner.rows.excerpt import FEWEST_LABELS
from livegraft.learner.rows.timeline import FIRST_MILESTONE, Counter
from livegraft.learner.scaling import JUMP_ROWS, Sample, after_jumps, mended, refitted
from livegraft.learner.swapping import swaps
from livegraft.learner.swapping.base import base_subnets, that_fit
from livegraft.learner.swapping.excursions import after_returns, departures
from livegraft.learner.swapping.graft import Graft
from livegraft.learner.swapping.guard import rescue
from livegraft.learner.swapping.lineage import Lineage
from livegraft.learner.track import Track

# Steps and labels between two routine checks.
_CHECK_EVERY = 1024
# During an excursion checks come at least this far apart, and at most that far: a return is not wild, so only a
# check can notice it.
_WATCH_CLOSELY, _WATCH_LOOSELY = 16, 128
# Milestones are counted in labels, each this many times the one before.
_MILESTONE_RATIO, _LAST_MILESTONE = 4, 256
_YOUNG_ROWS = 2048
# Fewer wild values never change a scale, so they are not worth a check.
_FEWEST_WILD = 4
# After this many identical rows, the first that differs starts the model afresh.
_DORMANT = 64
# A rescaling happens inside a write, so it learns from fewer labels and steps than other swaps do.
_RESCALE_STEPS = 32_768
_NEVER = 1 << 62


def check_up(track: Track, lineage: Lineage, is_frozen: bool) -> Work[dict[str, Any] | None]:
    """Returns the event, if it made a swap."""
    counters, log = track.line.counters, track.log
    age = track.labels - int(counters[Counter.BORN])
    is_routine, is_milestone = _schedule(track, age)
    log.trim(len(track.stream_index.of_name), len(track.scales.inputs), track.awaited_from)
    if log.labels.first == log.labels.end:
        # A new network would have nothing to learn from.
        return None
    is_waking = is_milestone and age < _MILESTONE_RATIO * FIRST_MILESTONE and counters[Counter.BORN] >= _DORMANT
    if is_waking:
        log.drop_before(int(log.labels.tail(age - 1)[:, Label.POSITION].min(initial=track.awaited_from)))
    scales = track.current_scales()
    new = _returned(track, lineage, scales)
    if new is scales:
        new = _rescaled(track, scales, age, is_milestone)
        if new is not scales and age > _LAST_MILESTONE:
            lineage.excursions = departures(log, scales, new) | lineage.excursions
    _watch_excursions(track, lineage)
    if new is not scales or is_waking or _has_outgrown_tables(track):
        return (yield from _rescale(track, lineage, new, inherits=not is_waking))
    if is_routine and (challenger := (yield from rescue(track, lineage, is_frozen))):
        return (yield from _swap(track, lineage, challenger))
    return None


def _schedule(track: Track, age: int) -> tuple[bool, bool]:
    """Sets the next check. Returns whether this one is routine, and whether it is at a milestone."""
    counters, entries = track.line.counters, track.rows + track.labels
    is_routine = entries >= counters[Counter.NEXT_CHECK]
    is_milestone = track.labels >= max(counters[Counter.NEXT_MILESTONE], 1)
    if is_routine:
        counters[Counter.NEXT_CHECK], counters[Counter.WILD] = entries + min(entries, _CHECK_EVERY), 0
    if is_milestone:
        later = track.labels + max(age * (_MILESTONE_RATIO - 1), FIRST_MILESTONE - age)
        counters[Counter.NEXT_MILESTONE] = later if age < _LAST_MILESTONE else _NEVER
    counters[Counter.NEXT_WILD] = max(2 * counters[Counter.WILD], _FEWEST_WILD if track.labels else 1)
    return is_routine, is_milestone


def _returned(track: Track, lineage: Lineage, scales: Scales) -> Scales:
    """The same scales, unless values are back from an excursion. What was wild in it is then left out of windows."""
    new, lineage.excursions = after_returns(track.log, scales, lineage.excursions)
    if new is not scales:
        track.line.counters[Counter.JUMPED] = track.rows
    return new


def _watch_excursions(track: Track, lineage: Lineage) -> None:
    if lineage.excursions:
        age = track.rows - max(excursion.position for excursion in lineage.excursions.values())
        counters, wait = track.line.counters, min(max(age // 4, _WATCH_CLOSELY), _WATCH_LOOSELY)
        counters[Counter.NEXT_CHECK] = min(counters[Counter.NEXT_CHECK], track.rows + track.labels + wait)


def _rescaled(track: Track, scales: Scales, age: int, is_milestone: bool) -> Scales:
    """The same scales, if they will do."""
    counters = track.line.counters
    sample = Sample.of(track.log, scales, int(counters[Counter.JUMPED]))
    if is_milestone or not scales.target.is_known:
        return refitted(scales, sample, track.schema, is_final=age >= _LAST_MILESTONE)
    is_young = age < _LAST_MILESTONE and track.rows - track.log.steps.first < _YOUNG_ROWS
    if not is_young and (leapt := after_jumps(scales, sample)) is not scales:
        counters[Counter.JUMPED] = jumped_at = track.rows - JUMP_ROWS
        counters[Counter.WILD], counters[Counter.NEXT_WILD] = 0, _FEWEST_WILD
        scales, sample = leapt, Sample.of(track.log, leapt, jumped_at)
    return mended(scales, sample, track.schema, is_young)


def _has_outgrown_tables(track: Track) -> bool:
    """Those that are keyed by the stream."""
    names = (placed.token.name for placed in track.engine.network.wiring.placed.values())
    return len(track.stream_index.names) > 2 * track.scales.stream_room and "stream" in names


def _rescale(track: Track, lineage: Lineage, scales: Scales, inherits: bool) -> Work[dict[str, Any]]:
    yield Phase.READS
    live = track.engine.network
    subnets = that_fit([*live.subnets, *base_subnets(live.scales, scales, track.line.delay)], scales)
    window = swaps.window_of(track, lineage.version, scales, FEWEST_LABELS, _RESCALE_STEPS)
    challenger = swaps.planned(track, window, subnets, "rescaled")()
    if inherits and track.awaited_from == track.rows and not _needs_warming(Network(subnets, scales), live):
        challenger = replace(challenger, warm_from=track.rows)
    return (yield from _swap(track, lineage, challenger, inherits))


def _swap(track: Track, lineage: Lineage, challenger: Challenger, inherits: bool = True) -> Work[dict[str, Any]]:
    graft = Graft(challenger, track, is_forced=True)
    graft.catch_up()
    yield Phase.WRITES
    return swaps.commit(track, lineage, graft, inherits)


def _needs_warming(network: Network, live: Network) -> bool:
    return any(name not in live.parts for name, part in network.parts.items() if part.state or part.table)
