"""The kept rows as one long window, for a fit to the whole history.

A model without a search takes the records again. So each step holds what was known at its time, by the same rules
for delays, late labels and fleets as when it was served.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from livegraft.builder.entries import Label, Step
from livegraft.evolver.window import Window
from livegraft.intake.batch import Batch, Schema
from livegraft.intake.labels import default_label
from livegraft.intake.settings import Settings
from livegraft.learner.history.frames import batch_of
from livegraft.learner.history.kept import History
from livegraft.learner.history.reading import KeptRows
from livegraft.learner.swapping.swaps import cleaned
from livegraft.learner.track import Track

# Rows times the numbers that a worker holds for each. Past this, the oldest rows are left out.
MAX_FIT_CELLS = 40_000_000


class Learning(Protocol):
    track: Track
    history: History
    frozen: bool

    def learn(self, batch: Batch, skip: bool, *, is_replay: bool) -> object: ...


@dataclass(frozen=True)
class Retracing:
    """Slow to call. It can be pickled, and called in any process of this machine."""

    rows: KeptRows
    new_model: Callable[[Settings], Learning]
    # The round's own window, without its entries.
    like: Window

    @classmethod
    def of(cls, rows: KeptRows, since: int, new_model: Callable[[Settings], Learning], like: Window) -> "Retracing":
        start = max(rows.start, since, rows.end - _rows_that_fit(rows.schema))
        return cls(replace(rows, start=start), new_model, replace(like, steps=np.empty(0), labels=np.empty(0)))

    def __call__(self) -> Window:
        kept, history, model = self.rows, self.rows.history.copy(), self.new_model(self.rows.settings)
        history.seal()
        history.drop_before(kept.start)
        model.frozen, default = True, default_label(kept.settings, kept.schema)
        model.track.start_at(history.rows_before)
        model.track.adopt(kept.schema, default)
        log = model.track.log
        steps, labels = log.steps.cursor(), log.labels.cursor()
        for frame in history.frames():
            model.learn(batch_of(frame, kept.settings, kept.schema, kept.schema), True, is_replay=True)
            model.history = History(kept.settings)
        entries = steps.read(log.steps.end), labels.read(log.labels.end)
        del steps, labels
        is_known = entries[1][:, Label.POSITION] < (kept.end if np.isnan(default) else self.like.awaited_from)
        entries = entries[0], entries[1][is_known]
        rows, labelled = cleaned(model.track, self.like.scales)(*entries)
        return replace(self.like, steps=rows, labels=labelled)


def _rows_that_fit(schema: Schema) -> int:
    """A fit holds several numbers for each class."""
    return MAX_FIT_CELLS // (Step.VALUES + Label.WIDTH + len(schema.columns) + 4 * len(schema.classes))
