"""Notices a lasting rise in the loss, by a cumulative sum (Page, 1954)."""

from builder.compiled import Numbers, constants, routine
from builder.entries import Label

# Labels without an alarm, at the start and after each: one change gives one event.
QUIET = 600
# A loss counts by how far it exceeds this many usual ones, up to a cap, so that a few outliers do not add up.
_SLACK, _CAP, _ALARM = 1.8, 5.0, 45.0
_FLOOR = 0.08


@constants
class Watcher:
    """ONSET is the position at which the sum last left zero. DRIFT is that of the newest drift, FOUND its row."""

    LABELS, USUAL, EXCESS, ONSET, DRIFT, FOUND, WIDTH = range(7)


@routine
def watch(watcher: Numbers, loss: float, label: Numbers) -> bool:
    watcher[Watcher.LABELS] += 1
    usual = max(watcher[Watcher.USUAL], _FLOOR)
    if watcher[Watcher.EXCESS] <= 0:
        watcher[Watcher.ONSET] = label[Label.POSITION]
    if watcher[Watcher.LABELS] > QUIET:
        watcher[Watcher.EXCESS] = max(watcher[Watcher.EXCESS] + min(loss / usual, _CAP) - _SLACK, 0.0)
    watcher[Watcher.USUAL] += max(0.002, 2 / (watcher[Watcher.LABELS] + 1)) * (loss - watcher[Watcher.USUAL])
    if watcher[Watcher.EXCESS] < _ALARM:
        return False
    watcher[Watcher.LABELS] = watcher[Watcher.EXCESS] = 0
    watcher[Watcher.DRIFT], watcher[Watcher.FOUND] = watcher[Watcher.ONSET], label[Label.ARRIVAL]
    return True
