"""One model: a deterministic state machine with no I/O, no locks and no clock.

One thread at a time may call it, but for methods that say they only read. One that raises Refused has changed nothing.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from builder.compiled import Numbers
from builder.entries import Label
from builder.errors import SpecError
from builder.network import Network
from builder.scales import Scales
from builder.subnet import Subnet
from evolver.brief import Brief, Methods, Outcome
from evolver.challenger import Challenger
from evolver.trial import Trial
from evolver.window import Replay, Window
from service.errors import Conflict, NotFound, Refused
from service.intake.batch import Batch, Rejected, Schema
from service.model import snapshot, views
from service.model.answers import Answers
from service.model.base import base_subnets, that_fit
from service.model.drift import Watcher
from service.model.forecast import Forecast as Forecast
from service.model.forecast import forecast
from service.model.graft import Graft
from service.model.guard import rescue
from service.model.ids import Ids, Plan
from service.model.lineage import Lineage
from service.model.log import WINDOW_LABELS
from service.model.metrics import RECENT_LABELS, Curve, losses, metrics
from service.model.scaling import rescaled
from service.model.scoring import Served
from service.model.search import Job, Search
from service.model.timeline import ADVANCES, Clock
from service.model.track import Track
from service.settings import Settings

# Steps and labels between two checks of the scales and of the live network's health.
_CHECK_EVERY, _FIRST_CHECK_AFTER_SWAP = 1024, 256
_ALL_ADVANCE = np.full(_CHECK_EVERY // 2, ADVANCES)


class Learned(NamedTuple):
    # Rows whose label was taken.
    learned: int
    duplicates: int
    rejected: tuple[Rejected, ...]
    # For each row that advanced its stream.
    answers: Answers


class Model:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.frozen = settings, False
        self.track, self.lineage, self.search, self.curve = Track(settings), Lineage(), Search(), Curve()
        self.ids = Ids(self.track.line.label_window)
        self._events: list[dict[str, Any]] = []
        self._job: tuple[Brief, int, bool] | None = None

    @property
    def schema(self) -> Schema:
        return self.track.schema

    @property
    def version(self) -> int:
        return self.lineage.version

    @property
    def rows(self) -> int:
        return self.track.rows

    @property
    def labels(self) -> int:
        return self.track.log.labels.end

    @property
    def subnets(self) -> tuple[Subnet, ...]:
        return self.track.engine.network.subnets

    def configure(self, frozen: bool | None = None, effort: float | None = None) -> None:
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
            self.ids.plan(batch, self.rows, True, False)

    def learn(self, batch: Batch, skip: bool = False) -> Learned:
        plan = None if batch.ids is None else self.ids.plan(batch, self.rows, True, skip)
        answers = self._answers(self._write(batch, plan, 0.9), batch.schema)
        is_labelled = batch.labels == batch.labels
        if plan is None:
            return Learned(int(np.count_nonzero(is_labelled)), 0, batch.rejected, answers)
        rejected = tuple(sorted([*batch.rejected, *plan.rejected], key=lambda each: each.row))
        return Learned(
            int(np.count_nonzero(is_labelled & (plan.roles >= ADVANCES))), plan.duplicates, rejected, answers
        )

    def predict(self, batch: Batch, coverage: float = 0.9) -> Answers:
        """Only reads, unless the batch has ids."""
        if batch.ids is None:
            return self._answers([self.track.peek(batch, coverage)], self.track.schema)
        plan = self.ids.plan(batch, self.rows, False, False)
        alone = [row for row, name in enumerate(batch.ids) if name is None]
        peeked = self.track.peek(batch, coverage)[alone] if alone else None
        self._write(batch, plan, coverage)
        served = self.track.scoring.served
        table = served[np.array(plan.positions, int) & (len(served) - 1), Served.ANSWER :]
        if peeked is not None:
            table[alone] = 0
            table[alone, : peeked.shape[1]] = peeked
        return self._answers([table], batch.schema)

    def forecast(
        self,
        steps: int | None,
        streams: list[str] | None,
        rows: Batch | None,
        fill: bool,
        coverage: float = 0.9,
    ) -> Forecast:
        """Only reads."""
        names, times, horizons, table = forecast(self.track, steps, streams, rows, fill, coverage)
        shown = [name if self.settings.stream else None for name in names]
        return Forecast(shown, times, horizons, self._answers([table], self.schema))

    def _write(self, batch: Batch, plan: Plan | None, coverage: float) -> list[Numbers]:
        track, tables, start, count = self.track, [], 0, len(batch.labels)
        if (
            batch.schema is not track.schema
            or batch.default_label == batch.default_label != track.line.default_label
        ):
            track.adopt(batch.schema, batch.default_label)
        self.ids.expire(track.rows)
        if plan:
            self.ids.apply(plan)
        while start < count:
            roles = plan.roles[start : start + len(_ALL_ADVANCE)] if plan else _ALL_ADVANCE[: count - start]
            keep_from = self.ids.oldest(track.awaited_from)
            taken, table, drifts, is_due = track.advance(batch, start, roles, coverage, keep_from)
            start += taken
            tables.append(table)
            if drifts:
                self._note_drift()
            if is_due:
                self._check_up()
        return tables

    def _answers(self, tables: list[Numbers], schema: Schema) -> Answers:
        classes = schema.classes if schema.task == "classification" else None
        width = 3 if classes is None else len(classes)
        if len(tables) == 1 and tables[0].shape[1] == width:
            return Answers(tables[0], classes)
        table, start = np.zeros((sum(map(len, tables)), width)), 0
        for part in tables:
            table[start : start + len(part), : part.shape[1]] = part[:, :width]
            start += len(part)
        table[np.isnan(table[:, :1]).any(axis=1)] = np.nan
        return Answers(table, classes)

    # What rows set off

    def _note_drift(self) -> None:
        log, watcher = self.track.log.labels, self.track.scoring.watcher
        onset, row = int(watcher[Watcher.DRIFT]), int(watcher[Watcher.FOUND])
        first, end = log.find(Label.ARRIVAL, onset + 1), log.find(Label.ARRIVAL, row + 1)
        cursor, classes = log.cursor(first - RECENT_LABELS), self.track.line.classes
        before, after = losses(cursor.read(first), classes)["loss"], losses(cursor.read(end), classes)["loss"]
        self._events.append({"type": "drift", "row": row, "loss_before": before, "loss_after": after})
        self.search.note_drift(onset, first)

    def _check_up(self) -> None:
        """Runs at rows that the rows themselves decide, so that it never matters how they were cut into batches."""
        track, clock = self.track, self.track.line.clock
        self.curve.extend(track.log.labels)
        track.log.trim(len(track.lanes.of_name), len(track.scales.inputs), track.awaited_from)
        scales = rescaled(track.scales, track.log, track.schema, len(track.lanes.names))
        is_routine = self.rows + self.labels >= clock[Clock.NEXT_CHECK]
        if is_routine:
            clock[Clock.NEXT_CHECK] = self.rows + self.labels + min(self.rows + self.labels, _CHECK_EVERY)
        if is_routine or scales is not track.scales:
            clock[Clock.WILD] = 0
        clock[Clock.NEXT_WILD] = max(2 * clock[Clock.WILD], 1)
        if scales is not track.scales:
            subnets = that_fit(
                [*self.subnets, *base_subnets(track.scales, scales, self.settings.delay)], scales
            )
            self.commit(self.graft(self._planned(subnets, scales, "rescaled")()))
        elif is_routine and not self.frozen:
            challenger = rescue(track, self.lineage, self.settings.delay, lambda: self._window(scales)())
            if challenger:
                self.commit(self.graft(challenger))

    # Swaps

    def plan_swap(
        self, add: Sequence[str], remove: Sequence[str], if_version: int | None
    ) -> Callable[[], Challenger]:
        """Quick. What it returns is slow, and may run in any thread."""
        if if_version not in (None, self.version):
            raise Conflict(f"the network is at version {self.version}, not {if_version}")
        if unknown := set(remove) - {subnet.id for subnet in self.subnets}:
            raise NotFound(f"no live subnet has the id {str(min(unknown))[:40]!r}")
        kept = [subnet for subnet in self.subnets if subnet.id not in remove]
        return self._planned(_chain(kept, add), self._current_scales(), "manual")

    def plan_rollback(self, specs: Sequence[str | dict[str, Any]], version: int) -> Callable[[], Challenger]:
        """Each is a spec, or a subnet as an event gives it."""
        described = [{"spec": each} if isinstance(each, str) else each for each in specs]
        live = {subnet.spec: subnet.origin for subnet in self.subnets}
        subnets = [
            Subnet(each["spec"], each.get("origin") or live.get(each["spec"], "evolved"))
            for each in described
        ]
        return self._planned(subnets, self._current_scales(), "rollback")

    def graft(self, challenger: Challenger) -> Graft:
        self._check_version(challenger)
        return Graft(challenger, self.track)

    def commit(self, graft: Graft) -> None:
        self._check_version(graft.challenger)
        graft.catch_up()
        if not graft.is_sound() and graft.challenger.cause != "rescaled":
            raise Refused("the challenger is unsound: its weights are not finite")
        graft.engine.inherit(self.track.engine)
        self._events.append(self.lineage.record(self.subnets, graft.challenger, self.rows, self.labels))
        self.track.install(graft.engine)
        clock = self.track.line.clock
        clock[Clock.NEXT_CHECK] = min(
            clock[Clock.NEXT_CHECK], self.rows + self.labels + _FIRST_CHECK_AFTER_SWAP
        )

    def _check_version(self, challenger: Challenger) -> None:
        if challenger.version != self.version:
            raise Conflict(f"the network has moved on from version {challenger.version} to {self.version}")

    def _current_scales(self) -> Scales:
        return replace(self.track.scales, columns=self.schema.columns)

    def _planned(self, subnets: Iterable[Subnet], scales: Scales, cause: str) -> Callable[[], Challenger]:
        window = self._window(scales)
        recent = metrics(self.track.log.labels.tail(RECENT_LABELS), self.track.line.classes)

        def challenger() -> Challenger:
            try:
                network = Network({subnet.id: subnet for subnet in subnets}.values(), scales)
            except SpecError as error:
                raise Refused(f"bad spec: {error}") from None
            trial = Trial(Replay.of(window()), network.subnets)
            return Challenger.of(trial, cause, recent["loss"] if recent else math.nan)

        return challenger

    def _window(self, scales: Scales) -> Callable[[], Window]:
        track = self.track
        excerpt, marks = (
            track.log.excerpt(),
            (track.history.shape[1], self.version, self.labels, track.awaited_from),
        )
        return lambda: Window(*excerpt.newest(WINDOW_LABELS, marks[2]), scales, *marks)

    # The search

    @property
    def search_due(self) -> bool:
        return not self.frozen and self.search.is_due(self.labels) and self.track.scales.target.is_known

    def search_job(self, methods: Methods | None = None) -> Job:
        settings, search, lineage = self.settings, self.search, self.lineage
        looks, fits, drift = search.orders(self.labels, settings.effort)
        brief = Brief(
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
            fits,
            search.era if drift is None else drift,
            drift is not None and drift > search.era,
            methods or Methods(),
        )
        self._job = brief, self.labels, drift is not None
        return Job(brief, self._window(self._current_scales()))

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
        return snapshot.to_tree(self)

    @classmethod
    def restore(cls, tree: Any) -> "Model":
        return snapshot.from_tree(tree, cls)


def _chain(kept: list[Subnet], specs: Sequence[str]) -> Iterable[Subnet]:
    """Parses the specs only when asked for them, which is in the slow part of a swap."""
    yield from kept
    live = {subnet.id for subnet in kept}
    yield from (subnet for spec in specs if (subnet := Subnet.typed(spec, "manual")).id not in live)
