"""Takes a network back when it has clearly become worse than its predecessor, or than the naive baseline."""

from collections.abc import Callable

import numpy as np

from builder.compiled import Numbers
from builder.entries import Label
from builder.scales import Scales
from builder.subnet import Subnet
from evolver.challenger import Challenger
from evolver.gate import certainty
from evolver.trial import Trial, mean_loss
from evolver.window import Replay, Window
from service.model.base import base_subnets, that_fit
from service.model.lineage import Lineage
from service.model.track import Track

# Labels for which a swap is compared with its predecessor, and the fewest and most that are judged.
PROBATION, _FEWEST, _MOST = 4096, 64, 512
# "Clearly" is by this factor, and by this many standard errors.
_FACTOR, _CERTAINTY = 1.5, 4.0


def rescue(track: Track, lineage: Lineage, delay: int, window: Callable[[], Window]) -> Challenger | None:
    """The served losses only raise the suspicion: a change in the world hurts any network. A replay decides."""
    since, live = track.log.labels.end - lineage.swapped_at, track.engine.network.subnets
    if since < _FEWEST:
        return None
    recent = track.log.labels.tail(min(since, _MOST))
    loss, suspects = _typical(recent[:, Label.LOSS]), []
    if lineage.predecessor is not None and since <= PROBATION:
        before = track.log.labels.cursor(lineage.swapped_at - _MOST).read(lineage.swapped_at)
        if loss > _FACTOR * _typical(before[:, Label.LOSS]):
            suspects.append(lineage.predecessor)
    if loss > _FACTOR * _typical(recent[:, Label.BASELINE_LOSS]):
        suspects.append(tuple(base_subnets(Scales(), track.scales, delay)))
    for subnets in suspects:
        if set(subnets) != set(live) and (
            challenger := _if_better(subnets, window(), recent[0, Label.ARRIVAL])
        ):
            return challenger
    return None


def _if_better(subnets: tuple[Subnet, ...], window: Window, since: float) -> Challenger | None:
    trial = Trial(Replay.of(window), that_fit(subnets, window.scales))
    is_judged = trial.replay.labels[:, Label.ARRIVAL] >= since
    if is_judged.sum() < _FEWEST // 2:
        return None
    served = trial.replay.labels[:, Label.LOSS]
    is_clear = _typical(served[is_judged]) > _FACTOR * _typical(trial.losses[is_judged])
    if is_clear and certainty(-trial.gains(served)[is_judged]) > _CERTAINTY:
        return Challenger.of(trial, "rollback", mean_loss(served[is_judged], trial.classes))
    return None


def _typical(losses: Numbers) -> float:
    """The mean without the few largest."""
    known = np.sort(losses[~np.isnan(losses)])
    return float(known[: len(known) - len(known) // 50].mean()) if len(known) else np.nan
