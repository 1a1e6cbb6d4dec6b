"""Takes a network back when it has clearly become worse than its predecessor, or than the naive baseline."""

from dataclasses import replace

import numpy as np

from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.trial import Trial
from livegraft.evolver.window import Replay
from livegraft.learner.phases import Phase, Work
from livegraft.learner.swapping.base import base_subnets, that_fit
from livegraft.learner.swapping.graft import is_sound
from livegraft.learner.swapping.lineage import Lineage
from livegraft.learner.swapping.swaps import planned, window_of
from livegraft.learner.track import Track

# Labels for which a swap is compared with its predecessor, and the fewest and most that are judged.
PROBATION, _FEWEST, _MOST = 4096, 64, 512
_MOMENTS, _DELAYS = 24, 3
# A loss is worth a rollback from this many times another's. The evidence for it must outweigh a search in which
# each of a long life's checks was a candidate: a false rollback bars good subnets.
_FACTOR, _EVIDENCE = 1.5, 24.0
# A replay happens inside a write. So it is short, and after one in vain the next waits twice as long.
_REPLAYED_LABELS, _REPLAYED_STEPS, _MOST_DOUBLINGS = 8192, 1 << 18, 7

Subnets = tuple[Subnet, ...]


def rescue(track: Track, lineage: Lineage, is_frozen: bool) -> Work[Challenger | None]:
    """Served losses only raise the suspicion, as a change in the world hurts any network."""
    scales = track.current_scales()
    if not is_sound(track.engine):
        yield Phase.READS
        window = window_of(track, lineage.version, scales)
        return planned(track, window, _base(track), "rollback")()
    if is_frozen or track.labels < lineage.trusted_until:
        return None
    fleet, recent = _fleet_rows(track), track.log.labels.tail(_MOST)
    recent = recent[recent[:, Label.POSITION] >= lineage.changed_at]
    if len(recent) < _FEWEST or recent[-1, Label.POSITION] - lineage.changed_at < fleet:
        return None
    if not (rivals := _rivals(track, lineage, recent)):
        return None
    yield Phase.READS
    rows = window_of(track, lineage.version, scales, _REPLAYED_LABELS, _REPLAYED_STEPS)()
    # From the third suspicion on, the live subnets are to blame whatever a replay of them shows.
    live = track.engine.network.subnets if lineage.acquittals < 2 else None
    lineage.trusted_until = track.labels + (_MOST << min(lineage.acquittals, _MOST_DOUBLINGS))
    lineage.acquittals += 1
    if len(rows.labels) < _FEWEST:
        return None
    since = min(np.quantile(recent[:, Label.POSITION], 0.1), recent[-1, Label.POSITION] - fleet)
    return _verdict(Replay.of(rows), rivals, live, float(since))


def _fleet_rows(track: Track) -> int:
    """The fewest rows to judge by: streams on one clock err together, until their labels come."""
    return len(track.stream_index.of_name) * max(_MOMENTS, _DELAYS * track.line.delay) if track.scales.step else 0


def _rivals(track: Track, lineage: Lineage, recent: Numbers) -> list[Subnets]:
    """The networks that seem to have done better."""
    (loss, baseline), rivals = _typical_losses(recent), []
    if lineage.predecessor is not None and track.labels - lineage.swapped_at <= PROBATION + 3 * _fleet_rows(track):
        before = track.log.labels.cursor(lineage.swapped_at - _MOST).read(lineage.swapped_at)
        old_loss, old_baseline = _typical_losses(before)
        # Rows that are harder for the baseline too, such as those of larger streams, excuse as much.
        if loss > _FACTOR * old_loss * (baseline / old_baseline if baseline > old_baseline > 0 else 1):
            rivals.append(lineage.predecessor)
    if loss > _FACTOR * baseline:
        rivals.append(_base(track))
    return [subnets for subnets in rivals if set(subnets) != set(track.engine.network.subnets)]


def _base(track: Track) -> Subnets:
    return tuple(that_fit(base_subnets(Scales(), track.scales, track.line.delay), track.current_scales()))


def _verdict(replay: Replay, rivals: list[Subnets], live: Subnets | None, since: float) -> Challenger | None:
    """Judged on the rows from a position on, or on a few more if the window has too few of those."""
    positions, served = replay.labels[:, Label.POSITION], replay.labels[:, Label.LOSS]
    is_judged = positions >= min(since, np.sort(positions)[-_FEWEST])

    def is_clearly_better(trial: Trial, losses: Numbers) -> bool:
        is_far = _typical(losses[is_judged]) > _FACTOR * _typical(trial.losses[is_judged])
        return is_far and trial.over(losses)[is_judged].evidence > _EVIDENCE

    def challenger(trial: Trial, cause: str) -> Challenger:
        before, after = (trial.family.mean_loss(losses[is_judged]) for losses in (served, trial.losses))
        return replace(Challenger.of(trial, cause, before), loss_after=after)

    for subnets in rivals:
        rival = Trial(replay, that_fit(subnets, replay.scales))
        if is_clearly_better(rival, served):
            # If the live subnets do as well in a replay, it is their readout that has gone astray.
            again = None if live is None else Trial(replay, that_fit(live, replay.scales))
            if again and not is_clearly_better(rival, again.losses) and is_clearly_better(again, served):
                return challenger(again, "rescaled")
            return challenger(rival, "rollback")
    return None


def _typical_losses(labels: Numbers) -> tuple[float, float]:
    return _typical(labels[:, Label.LOSS]), _typical(labels[:, Label.BASELINE_LOSS])


def _typical(losses: Numbers) -> float:
    """The mean without the few largest."""
    known = np.sort(losses[~np.isnan(losses)])
    return float(known[: len(known) - len(known) // 50].mean()) if len(known) else np.nan
