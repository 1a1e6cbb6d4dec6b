"""Builds a model anew from a history. It is the one way to forget, to correct, to change settings and to upgrade.

The new model takes the records as any model takes rows, so it is the twin that never saw the mistake. The subnets
that were found or added since its birth are swapped in about where they first came.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from livegraft.builder.errors import SpecError
from livegraft.builder.network import Network
from livegraft.builder.scales import Scales
from livegraft.builder.subnet import Subnet
from livegraft.intake.errors import Conflict
from livegraft.intake.labels import default_label
from livegraft.learner.durable import LASTING_LINEAGE, Durable
from livegraft.learner.history.forgetting import Extent, Selection, Sieve, extent_of
from livegraft.learner.history.frames import ARRIVAL, BATCH, IS_LATE, Arrival, batch_of
from livegraft.learner.history.kept import History
from livegraft.learner.history.revision import (
    QUICK_SETTINGS,
    Revision,
    changed_columns,
    check_allowed,
    differences,
    first_schema,
    is_fit,
    is_same_label,
)
from livegraft.learner.history.taught import Taught
from livegraft.learner.model import Model
from livegraft.learner.rows.excerpt import WINDOW_LABELS
from livegraft.learner.swapping import swaps
from livegraft.learner.swapping.base import that_fit
from livegraft.learner.swapping.graft import Graft

# After so many records a model's own scales have settled, and can be compared with its elder's.
_SETTLED = 2048
# A mistake in more than this share of the rows has misled the search, and all that it has found since must go.
_SLIGHT = 0.01


class Relearning:
    """It never touches the elder, which can go on serving. One thread at a time may call it."""

    def __init__(self, elder: Durable, revision: Revision | None) -> None:
        """Without a revision it is an upgrade, after which the model is to be as it was. It can be slow."""
        history, self._elder, self._is_upgrade = elder.history, elder, revision is None
        revision = revision or Revision(elder.settings)
        if history.rows:
            check_allowed(elder.settings, revision.settings, elder.schema)
        self._sieve = Sieve(revision.forget or Selection(batches=()), elder.settings, history.last_batch)
        self._corrections = history.corrections
        self._gone = extent_of(revision.forget, history, WINDOW_LABELS) if revision.forget else Extent(0, math.inf, 0)
        self._legacy = elder.taught if self._is_upgrade and elder.taught.readout else history.legacy
        self._next = history.records_before
        # Every swap trains a new readout, so only the last matters for that. The first lets tables fill early.
        changes = [*elder.lineage.came.values(), *elder.lineage.left.values()]
        stops = {min(changes), max(changes)} if changes else set()
        self._stops = sorted(stops | {self._legacy.batch} if self._legacy else stops)
        self.model = model = Model(revision.settings)
        model.track.start_at(history.rows_before)
        model.history = History(
            model.settings, rows_before=history.rows_before, labels_before=history.labels_before, shelf=history.shelf
        )
        # The guard would judge the elder's subnets by rows that they were not made for.
        model.frozen = elder.frozen or self._is_upgrade or self._has_evolved
        if self._is_upgrade:
            model.track.adopt(elder.schema, default_label(elder.settings, elder.schema))

    @property
    def forgotten(self) -> int:
        return self._gone.records

    def follow(self, history: History) -> Iterator[int]:
        """Learns the records that it has not seen. After each part it yields how many that had.

        Raises Refused if they do not suit the new settings.
        """
        for frame in replace(history, corrections=self._corrections).frames(self._next):
            self._next += len(frame)
            self._take(self._sieve.sifted(frame))
            self.model.history.seal()
            yield len(frame)
        self._stop_before(math.inf)

    def finish(self, elder: Durable) -> Model:
        """Give it the elder as it is now, after following that one's history. The swap's event is the model's."""
        model, began = self.model, self._elder
        self._elder = elder
        if self._is_upgrade:
            self._swap(elder.subnets)
            model.history.labels_before = max(elder.labels - model.track.labels_taken, 0)
        elif _chosen(elder.subnets) != _chosen(began.subnets):
            self._bring(math.inf)
        quick = {key: value for key, value in vars(elder.settings).items() if value != getattr(began.settings, key)}
        model.settings, model.frozen = model.settings.model_copy(update=quick), elder.frozen
        model.history.last_batch, model.history.legacy = elder.history.last_batch, self._legacy
        model.history.corrections = elder.history.corrections[len(self._corrections) :]
        classes = model.schema.classes if model.schema.task == "classification" else None
        if self._is_same_label:
            model.promises.add(model.ids.positions(elder.awaited), elder.served, classes)
        self._inherit()
        return model

    @property
    def _has_evolved(self) -> bool:
        return any(each.origin == "evolved" and not self._is_spoilt(each) for each in self._elder.subnets)

    @property
    def _is_same_label(self) -> bool:
        return is_same_label(self._elder.settings, self.model.settings, self._elder.schema)

    def _take(self, frame: pl.DataFrame) -> None:
        while len(frame):
            self._stop_before(frame[BATCH][0])
            count = int(frame[BATCH].search_sorted(self._stops[0], side="right")) if self._stops else len(frame)
            young = _SETTLED - self.model.history.rows
            count = min(count, young) if young > 0 else count
            self._learn(frame[:count])
            frame = frame[count:]
            # Taking the elder's units now, and not with its subnets, keeps the tables that fill meanwhile.
            if young > 0 and self.model.history.rows >= _SETTLED and self._has_evolved and self._is_same_label:
                self._swap(self.model.subnets)

    def _learn(self, frame: pl.DataFrame) -> None:
        model, elder = self.model, self._elder
        if model.settings.target != elder.settings.target and frame[IS_LATE].any():
            raise Conflict("the target cannot change, as labels that came apart from their rows would be lost")
        is_first = not (self._is_upgrade or model.history.rows)
        schema = first_schema(elder.settings, model.settings, elder.schema) if is_first else model.schema
        arrival = Arrival(frame[BATCH].to_numpy(), frame[ARRIVAL].to_numpy())
        model.learn(batch_of(frame, model.settings, schema, elder.schema), True, arrival, is_replay=True)
        model.take_events()

    def _stop_before(self, batch: float) -> None:
        while self._stops and self._stops[0] < batch:
            self._bring(self._stops.pop(0))

    def _bring(self, batch: float) -> None:
        """Makes the network what the elder's was after this batch, as far as that can be."""
        lineage, legacy = self._elder.lineage, self._legacy
        if legacy and not (self._is_same_label and self._keeps_classes and self._gone.first_batch > legacy.batch):
            legacy = self._legacy = None
        # A base subnet may have left only because one that now goes had taken over its work.
        all_last = all(self._lasts(each, math.inf) for each in self._elder.subnets)
        gone = {name for name, left in lineage.left.items() if left <= batch and all_last}
        base = [each for each in self.model.subnets if each.origin == "base" and each.id not in gone]
        chosen = [each for each in self._elder.subnets if each.origin != "base" and self._lasts(each, batch)]
        if legacy and legacy.batch == batch:
            # Its readout fits only the very subnets that it read.
            known = {each.id: each for each in self._elder.subnets if each.origin == "base" or each in chosen}
            subnets = [known[name] for name in legacy.subnets if name in known]
            if len(subnets) < len(legacy.subnets) or not self._has_same_settings:
                subnets = base + chosen
            swap_to(self.model, subnets, legacy.scales(self.model.track.current_scales(), is_trusted=True))
            legacy.fill(self.model.track.engine)
            if not self._has_same_settings:
                # Or the scales and tables of a column that is now ignored would stay in the store.
                self._legacy = Taught.of(self.model.track.engine, legacy.batch, is_whole=True)
        else:
            self._swap(base + chosen, even_if_same=bool(chosen))

    def _swap(self, subnets: Sequence[Subnet], even_if_same: bool = False) -> None:
        scales = fresh = self.model.track.current_scales()
        if self._is_upgrade or (self._has_evolved and self._is_same_label):
            is_last = self._is_upgrade and not self._stops
            scales = self._elder.taught.scales(fresh, is_trusted=is_last)
        if even_if_same or tuple(subnets) != self.model.subnets or repr(scales) != repr(fresh):
            swap_to(self.model, subnets, scales)

    @property
    def _has_same_settings(self) -> bool:
        return not differences(self._elder.settings, self.model.settings).keys() - QUICK_SETTINGS

    @property
    def _keeps_classes(self) -> bool:
        """Specs and tables know a class by its place."""
        return all(old == new for old, new in zip(self._elder.schema.classes, self.model.schema.classes, strict=False))

    def _lasts(self, subnet: Subnet, batch: float) -> bool:
        is_gone = subnet.origin == "evolved" and (self._is_spoilt(subnet) or not self._keeps_classes)
        return self._elder.lineage.came.get(subnet.id, 0) <= batch and not is_gone

    def _is_spoilt(self, subnet: Subnet) -> bool:
        """For one that evolved. A frozen model is not searched again, so it keeps what holds no trace of the rows."""
        elder = self._elder
        if self._is_upgrade or not self._is_same_label:
            return not self._is_upgrade
        saw_forgotten = self._gone.first_batch <= elder.lineage.came.get(subnet.id, 0)
        share = saw_forgotten * self._gone.share + len(self._corrections) / min(max(elder.labels, 1), WINDOW_LABELS)
        if not is_fit(subnet):
            return share > _SLIGHT and not elder.frozen
        reads_changed = not changed_columns(elder.settings, self.model.settings).isdisjoint(subnet.reads)
        return share > _SLIGHT or saw_forgotten or reads_changed

    def _inherit(self) -> None:
        """The versions go on from the elder's. The search starts over, so that every fit is renewed."""
        model, elder = self.model, self._elder
        model.take_events()
        lineage = model.lineage
        for name in LASTING_LINEAGE:
            setattr(lineage, name, getattr(elder.lineage, name))
        model.search.rounds, model.search.candidates = elder.search.rounds, elder.search.candidates
        is_other = self.forgotten or not self._has_same_settings
        if is_other or not self._keeps_classes or _chosen(model.subnets) != _chosen(elder.subnets):
            # Genomes and retired specs can hold fits, and can name columns that have gone.
            lineage.retired = []
        else:
            for name in ("population", "former", "regime", "lineages"):
                setattr(model.search, name, getattr(elder.search, name))
        if self._is_upgrade:
            lineage.follow(model.subnets, lineage.version, model.rows, model.labels)
        else:
            model.note_relearning(elder.subnets, has_forgotten=bool(self.forgotten or len(self._corrections)))


def relearned(model: Model, revision: Revision) -> Model:
    """All at once, for a model that nothing else writes to meanwhile. That one answers as before."""
    model.seal_history()
    return rebuilt(Durable.of(model), revision)


def rebuilt(elder: Durable, revision: Revision | None) -> Model:
    relearning = Relearning(elder, revision)
    for _ in relearning.follow(elder.history):
        pass
    return relearning.finish(elder)


def swap_to(model: Model, subnets: Sequence[Subnet], scales: Scales) -> None:
    """To those of the subnets that can be built. It leaves no event."""
    track = model.track
    if scales.target.is_known and track.log.labels.first < track.log.labels.end:
        usable = that_fit([subnet for subnet in subnets if _builds(subnet, scales)], scales)
        challenger = swaps.planned(track, swaps.window_of(track, model.version, scales), usable, "manual")()
        swaps.commit(track, model.lineage, Graft(challenger, track, is_forced=True))


def _builds(subnet: Subnet, scales: Scales) -> bool:
    try:
        Network([subnet], scales)
    except SpecError:
        return False
    return True


def _chosen(subnets: Sequence[Subnet]) -> set[Subnet]:
    return {subnet for subnet in subnets if subnet.origin != "base"}
