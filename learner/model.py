"""One model: a deterministic state machine with no I/O, no locks and no clock.

One thread at a time may call it, but for methods that say they only read.
One that raises Refused has changed nothing.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from livegraft.builder.calendar import default_horizon
from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label
from livegraft.builder.kinds.stack import STACK
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import Challenger
from livegraft.evolver.request import Methods, Outcome, RoundRequest
from livegraft.evolver.window import Window
from livegraft.intake.batch import Batch, Rejected
from livegraft.intake.errors import Conflict, NotFound, Refused
from livegraft.intake.settings import Settings
from livegraft.learner import snapshot, views
from livegraft.learner.answering.answers import USUAL, Answers, Asked, answers_of
from livegraft.learner.answering.drift import Watcher
from livegraft.learner.answering.metrics import RECENT_LABELS, losses
from livegraft.learner.forecasting.fitting import Fits
from livegraft.learner.forecasting.forecaster import Forecast, Forecaster, far_rows, may_look_far, usual_wait
from livegraft.learner.history.frames import Arrival
from livegraft.learner.history.matching import Matcher, Matches
from livegraft.learner.history.parts import Shelf
from livegraft.learner.history.retracing import Retracing
from livegraft.learner.history.revision import is_fit
from livegraft.learner.phases import Phase, Work, finished
from livegraft.learner.rows.ids import Plan
from livegraft.learner.rows.timeline import ADVANCES, AWAITS, REPEATS
from livegraft.learner.search import Job
from livegraft.learner.state import State
from livegraft.learner.swapping import swaps
from livegraft.learner.swapping.graft import Graft
from livegraft.learner.swapping.upkeep import check_up

# Rows go through the kernels this many at a time.
_ROWS_AT_ONCE = 512
_ALL_ADVANCE = np.full(_ROWS_AT_ONCE, ADVANCES)


class Learned(NamedTuple):
    # Rows whose label was taken.
    learned: int
    duplicates: int
    rejected: tuple[Rejected, ...]
    # For each row that advanced its stream.
    answers: Answers
    # For each row, whether it counts in `learned`, and in `duplicates`.
    taken: NDArray[np.bool_]
    repeats: NDArray[np.bool_]


class Model(State):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._fits = Fits()
        self._events: list[dict[str, Any]] = []
        self._job: tuple[RoundRequest, int, bool] | None = None

    @property
    def horizon(self) -> int:
        """How many steps ahead matter."""
        return self.settings.horizon or default_horizon(self.track.scales.step * self.schema.has_calendar)

    def current_scales(self) -> Scales:
        """Those that a new network would get."""
        return self.track.current_scales()

    def configure(self, frozen: bool | None = None, effort: float | None = None, **quick: Any) -> None:
        """For settings that need no relearning."""
        if quick:
            self.settings = Settings(**self.settings.model_dump() | quick)
        self.frozen = self.frozen if frozen is None else frozen
        if effort is not None and effort != self.settings.effort:
            self.settings = self.settings.model_copy(update={"effort": effort})
            self.search.looks = self.search.failures = 0

    def take_events(self) -> list[dict[str, Any]]:
        events, self._events = self._events, []
        return events

    # Rows

    def check(self, batch: Batch) -> None:
        """Raises what `learn` would. Only reads."""
        if batch.ids is not None:
            self.ids.plan(batch, self.rows, is_learning=True, skip=False)

    def learn(
        self, batch: Batch, skip: bool = False, arrival: Arrival | None = None, is_replay: bool = False
    ) -> Learned:
        return finished(self.learning(batch, skip, arrival, is_replay))

    def learning(
        self, batch: Batch, skip: bool = False, arrival: Arrival | None = None, is_replay: bool = False
    ) -> Work[Learned]:
        plan = None if batch.ids is None else self.ids.plan(batch, self.rows, True, skip, is_replay)
        if self.track.may_take_long(batch):
            yield Phase.WRITES
        self._begin(batch, plan, arrival)
        answers = answers_of((yield from self._write(batch, 0, len(batch.labels), plan, USUAL.coverage)), batch.schema)
        taken, repeats, rejected = ~np.isnan(batch.labels), np.zeros(len(batch), np.bool_), batch.rejected
        if plan is not None:
            taken &= plan.roles >= ADVANCES
            repeats = (plan.roles == REPEATS) & (np.array(plan.positions) >= 0)
            rejected = tuple(sorted([*rejected, *plan.rejected], key=lambda each: each.row))
        return Learned(int(np.count_nonzero(taken)), int(np.count_nonzero(repeats)), rejected, answers, taken, repeats)

    def predict(self, batch: Batch, asked: Asked = USUAL, arrival: Arrival | None = None) -> Answers:
        """Only reads, unless the batch has ids."""
        return finished(self.predicting(batch, asked, arrival))

    def predicting(self, batch: Batch, asked: Asked = USUAL, arrival: Arrival | None = None) -> Work[Answers]:
        asked.check(batch.schema, len(batch.times))
        if batch.ids is None:
            return answers_of([(yield from self._peek(batch, asked))], self.schema, asked)
        if is_long := len(batch.ids) > _ROWS_AT_ONCE:
            yield Phase.READS
        plan, tables, start = self.ids.plan(batch, self.rows, is_learning=False, skip=False), [], 0
        if is_long or self.track.may_take_long(batch):
            yield Phase.WRITES
        self._begin(batch, plan, arrival)
        # A row without an id is answered after the rows before it, as it would be in a batch of its own.
        for has_ids, run in itertools.groupby(batch.ids, bool):
            stop = start + len(list(run))
            if start:
                yield Phase.WRITES
            if has_ids:
                tables.append((yield from self._promise(batch, start, stop, plan, asked)))
            else:
                tables.append((yield from self._peek(batch.slice(start, stop), asked)))
            start = stop
        return answers_of(tables, batch.schema, asked)

    def predict_next(self, batch: Batch, asked: Asked = USUAL) -> Answers | None:
        """For rows without ids, quickly. None if some lie further ahead than the network answers by itself."""
        steps = self.track.steps_of(batch)
        if far_rows(self.track, steps) is not None:
            return None
        return answers_of([self.track.peek(steps, asked)], self.schema, asked)

    def forecast(
        self,
        steps: int | None,
        streams: list[str] | None,
        rows: Batch | None,
        fill: bool,
        asked: Asked = USUAL,
    ) -> Forecast:
        """Only reads."""
        found = self._forecaster.forecast(steps, streams, rows, fill, asked)
        return found if self.settings.stream else found._replace(streams=[None] * len(found.streams))

    def forecast_scores(self) -> list[dict[str, Any]]:
        """Slow, and only reads. For each step ahead: how forecasts did in a rolling-origin backtest on the log."""
        return self._forecaster.scores()

    @property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self.track, self.version, self.horizon, self._fits)

    def _peek(self, batch: Batch, asked: Asked) -> Work[Numbers]:
        if len(batch) > _ROWS_AT_ONCE:
            yield Phase.READS
        steps = self.track.steps_of(batch)
        table, is_far = self.track.peek(steps, asked), far_rows(self.track, steps)
        if is_far is not None:
            yield Phase.READS
            table[is_far] = self._forecaster.predict(steps, is_far, asked)
        return table

    def _promise(self, batch: Batch, start: int, stop: int, plan: Plan, asked: Asked) -> Work[Numbers]:
        """Rows with ids move their streams on, and keep their answers."""
        if is_long := stop - start > _ROWS_AT_ONCE:
            yield Phase.READS
        positions, found = plan.positions[start:stop], self._far_promises(batch.slice(start, stop))
        if found:
            yield Phase.READS
            steps, is_far = found[0], found[1] & (plan.roles[start:stop] == AWAITS)
            far = self._forecaster.predict(steps, is_far, asked)
            self.promises.add(np.array(positions)[is_far].tolist(), Answers(far, None, asked.levels), None)
        if found or is_long:
            yield Phase.WRITES
        yield from self._write(batch, start, stop, plan, asked.coverage)
        if is_long:
            yield Phase.READS
        table = self.served(positions, asked)
        if found:
            table[is_far, : asked.width] = far
        return table

    def _far_promises(self, batch: Batch) -> tuple[Numbers, NDArray[np.bool_]] | None:
        """The rows' steps and which are far, if any are. The network has learned the usual wait for a label."""
        track = self.track
        if not may_look_far(track) or far_rows(track, steps := track.steps_of(batch)) is None:
            return None
        is_far = far_rows(track, steps, usual_wait(track))
        return None if is_far is None else (steps, is_far)

    def _begin(self, batch: Batch, plan: Plan | None, arrival: Arrival | None) -> None:
        self.history.add(batch, plan.roles if plan else None, arrival)
        track, default = self.track, batch.default_label
        if batch.schema is not track.schema or (not math.isnan(default) and default != track.line.default_label):
            track.adopt(batch.schema, default)
        self.ids.expire(track.rows)
        if plan:
            self.ids.apply(plan)

    def _write(self, batch: Batch, start: int, stop: int, plan: Plan | None, coverage: float) -> Work[list[Numbers]]:
        track, tables = self.track, []
        while start < stop:
            count = min(stop - start, _ROWS_AT_ONCE)
            roles = plan.roles[start : start + count] if plan else _ALL_ADVANCE[:count]
            taken, table, drifts, is_due = track.advance(batch, start, roles, coverage, self.ids.oldest(track.rows))
            start += taken
            tables.append(table)
            if drifts:
                self._note_drift()
            if is_due:
                yield Phase.WRITES
                self.curve.extend(track.log)
                if event := (yield from check_up(track, self.lineage, self.frozen)):
                    self._events.append(event)
                    # A relearning must bring what the guard brings back. What to take out, it judges afresh.
                    self.lineage.place(event | {"removed": []}, self.history.last_batch)
            if start < stop:
                yield Phase.WRITES
        return tables

    def _note_drift(self) -> None:
        log, watcher = self.track.log.labels, self.track.scoring.watcher
        onset, row = int(watcher[Watcher.DRIFT]), int(watcher[Watcher.FOUND])
        first, end = log.find(Label.ARRIVAL, onset + 1), log.find(Label.ARRIVAL, row + 1)
        cursor, family = log.cursor(first - RECENT_LABELS), self.track.family
        before, after = losses(cursor.read(first), family)["loss"], losses(cursor.read(end), family)["loss"]
        self._events.append({"type": "drift", "row": row, "loss_before": before, "loss_after": after})
        self.search.note_drift(onset, first)

    # The history

    def match(self, batch: Batch, matcher: Matcher, arrival: Arrival) -> Matches:
        """Slow. Parts the rows that correct earlier ones from the rest. Predictions may go on beside it."""
        self.history.seal()
        is_first_label = np.zeros(len(batch), np.bool_)
        if batch.ids is not None:
            is_first_label = self.ids.plan(batch, self.rows, is_learning=True, skip=True).roles >= 0
        return matcher.match(self.history, batch, is_first_label, arrival)

    def seal_history(self, may_trim: bool = True) -> None:
        """Slow. Compresses the newest rows, and drops those past `keep_rows`. Predictions may go on beside it."""
        self.history.seal()
        self.promises.drop_before(self.ids.oldest(self.rows))
        if may_trim:
            self.history.drop_before(min(self.rows - self.settings.keep_rows, self.track.awaited_from))

    def note_relearning(self, before: tuple[Subnet, ...], has_forgotten: bool) -> None:
        """Makes it the version after its elder's, whose lineage it has, and which had those subnets."""
        marks = self.version, 0, self.labels, self.rows
        challenger = Challenger(self.subnets, self.track.scales, {}, "relearned", *marks)
        retired = self.lineage.retired
        self._events.append(self.lineage.record(before, challenger, self.rows, self.labels))
        self.lineage.follow(self.subnets, self.version, self.rows, self.labels)
        self.lineage.retired = retired
        if has_forgotten:
            self.lineage.relearned_at = self.version

    # Swaps

    def plan_swap(self, add: Sequence[str], remove: Sequence[str], if_version: int | None) -> Callable[[], Challenger]:
        """Quick. What it returns is slow, and may run in any thread."""
        if if_version not in (None, self.version):
            raise Conflict(f"the network is at version {self.version}, not {if_version}")
        if unknown := set(remove) - {subnet.id for subnet in self.subnets}:
            raise NotFound(f"no live subnet has the id {str(min(unknown))[:40]!r}")
        kept = [subnet for subnet in self.subnets if subnet.id not in remove]
        return swaps.planned(self.track, self._window(), swaps.with_typed(kept, add), "manual", is_compared=True)

    def plan_rollback(self, subnets: Sequence[Subnet], version: int | None = None) -> Callable[[], Challenger]:
        """To the subnets of that version, but for fits that may hold rows which have been forgotten since."""
        if version is not None and version < self.lineage.relearned_at:
            subnets = [subnet for subnet in subnets if subnet in self.subnets or not is_fit(subnet)]
        if not subnets:
            raise Refused(f"version {version} has no subnets that can be brought back; choose a later one")
        return swaps.planned(self.track, self._window(), subnets, "rollback", is_compared=True, restored=version)

    def graft(self, challenger: Challenger) -> Graft:
        self._check_version(challenger)
        return Graft(challenger, self.track)

    def commit(self, graft: Graft) -> None:
        self._check_version(graft.challenger)
        self._events.append(swaps.commit(self.track, self.lineage, graft))
        self.lineage.place(self._events[-1], self.history.last_batch)

    def _check_version(self, challenger: Challenger) -> None:
        if challenger.version != self.version:
            raise Conflict(f"the network has moved on from version {challenger.version} to {self.version}")

    def _window(self) -> Callable[[], Window]:
        return swaps.window_of(self.track, self.version, self.current_scales())

    # The search

    @property
    def search_due(self) -> bool:
        return not self.frozen and self.search.is_due(self.labels) and self.track.scales.target.is_known

    def search_job(self, methods: Methods | None = None) -> Job:
        settings, search, lineage = self.settings, self.search, self.lineage
        looks, fits, drift = search.orders(self.labels, settings.effort)
        request = RoundRequest(
            self.subnets,
            tuple(search.population),
            (settings.seed, search.rounds),
            settings.effort,
            looks,
            settings.delay,
            bool(settings.time) and self.schema.has_calendar,
            settings.grid,
            tuple(lineage.retired),
            frozenset(name for name, until in lineage.barred.items() if until > self.labels),
            () if drift is None else tuple(search.former),
            fits,
            search.regime if drift is None else drift,
            drift is not None and drift > search.regime,
            methods or Methods(),
        )
        self._job = request, self.labels, drift is not None
        return Job(request, self._with_history(self._window(), request.since) if STACK.name in fits else self._window())

    def _with_history(self, window_of: Callable[[], Window], since: int) -> Callable[[], Window]:
        rows = self.kept_rows()
        return lambda: replace(window := window_of(), history=Retracing.of(rows, since, Model, window))

    def finish_search(self, outcome: Outcome) -> Challenger | None:
        """For the newest job."""
        job, self._job = self._job, None
        challenger = outcome.challenger
        # A challenger that the model has moved on from leaves the round still to be done.
        if job is None or self.frozen or (challenger and challenger.version != self.version):
            return None
        self.search.finish(*job, outcome)
        return challenger

    def search_state(self) -> Any:
        return msgspec.to_builtins(self.search)

    def restore_search(self, tree: Any) -> None:
        self.search = snapshot.search_from(tree)

    # Views, which only read

    def status(self) -> dict[str, Any]:
        return views.status(self)

    def network(self) -> dict[str, Any]:
        return views.network(self)

    def population(self) -> dict[str, Any]:
        return views.population(self)

    def recent(self, limit: int, stream: str | None = None) -> dict[str, Any]:
        return views.recent(self, limit, stream)

    def streams(self, after: str | None, limit: int) -> dict[str, Any]:
        return views.streams(self, after, limit)

    def snapshot(self) -> dict[str, Any]:
        """It only lists the parts of the history that are on the shelf."""
        return snapshot.to_tree(self)

    def exported(self, with_history: bool = False) -> dict[str, Any]:
        """A snapshot that needs no shelf. Even without the history it has the log's rows, from which to relearn."""
        return snapshot.to_tree(self, self.history.rows if with_history else self.rows - self.track.log.steps.first)

    @classmethod
    def restore(cls, tree: Any, shelf: Shelf | None = None) -> "Model":
        """From this engine's snapshot. `rebuilding.opening.open_model` takes any."""
        return snapshot.from_tree(tree, cls, shelf)
