"""A whole model as a tree of plain values and arrays. A tree may come from anywhere, so all of it is checked."""

import math
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from builder.engine import Engine
from builder.network import Network
from builder.scales import Scales
from builder.spec import FORMAT as SPEC_FORMAT
from builder.subnet import Subnet
from evolver.challenger import readout_from_tree, readout_to_tree
from service.errors import Refused
from service.intake.batch import Schema
from service.limits import MAX_CLASSES, MAX_STREAMS
from service.model.lanes import Lanes
from service.model.lineage import Lineage
from service.model.log import Log
from service.model.metrics import Curve
from service.model.ring import between, ring_from, room_for
from service.model.search import Search
from service.model.timeline import Clock, Ticket
from service.model.track import Track
from service.model.trees import array_of, fill, require, whole_numbers
from service.settings import Settings

if TYPE_CHECKING:
    from service.model.model import Model

FORMAT = 1
_DAMAGE = ValueError, TypeError, KeyError, IndexError, OverflowError, AttributeError, msgspec.ValidationError


def to_tree(model: "Model") -> dict[str, Any]:
    """Its arrays are copies, or parts of the log, which never change."""
    track = model.track
    engine, used = track.engine, max(track.lanes.of_name.values(), default=0) + 1
    awaited, answered = (track.awaited_from, track.rows), (model.ids.oldest(track.awaited_from), track.rows)
    plain = {"lineage": model.lineage, "search": model.search, "curve": model.curve, "scales": track.scales}
    return {
        "format": FORMAT,
        "spec_format": SPEC_FORMAT,
        "settings": model.settings.model_dump(mode="json"),
        "frozen": model.frozen,
        "schema": track.schema.to_tree(),
        "default_label": track.line.default_label,
        **msgspec.to_builtins({**plain, "subnets": model.subnets}),
        "lanes": track.lanes.names[:],
        "log": track.log.to_tree(),
        "ids": model.ids.to_tree(),
        "readout": readout_to_tree(engine.readout),
        "by_lane": {name: array[:used].copy() for name, array in _by_lane(track).items()},
        "shared": {name: array.copy() for name, array in _shared(track).items()},
        "tickets": between(track.line.tickets, *awaited),
        "kept": between(engine.kept, *awaited),
        "served": between(track.scoring.served, *answered),
        "ring_length": len(engine.kept),
    }


def from_tree(tree: Any, make: "type[Model]") -> "Model":
    try:
        if (tree["format"], tree["spec_format"]) != (FORMAT, SPEC_FORMAT):
            raise Refused("the model was saved in a format that this release does not know")
        model = make(Settings(**tree["settings"]))
        model.frozen, model.search = bool(tree["frozen"]), search_from(tree["search"])
        model.lineage, model.curve = (
            msgspec.convert(tree["lineage"], Lineage),
            msgspec.convert(tree["curve"], Curve),
        )
        _load_network(model.track, tree)
        _load_rows(model, tree)
        require(set(model.lineage.since) == {subnet.id for subnet in model.subnets}, "the list of subnets")
        require(model.curve.labels_a_point > 0 and model.curve.labels <= model.labels, "the loss curve")
    except _DAMAGE as error:
        raise Refused(
            f"damaged model: {str(error).splitlines()[0][:200] if str(error) else 'unreadable'}"
        ) from None
    return model


def search_from(tree: Any) -> Search:
    try:
        search = msgspec.convert(tree, Search)
        search.check()
    except _DAMAGE as error:
        raise Refused(f"damaged search: {error}") from None
    return search


def _by_lane(track: Track) -> dict[str, Any]:
    line, errors = track.line, track.scoring.intervals.errors
    state = track.engine.frame.state
    return {
        "streams": line.streams,
        "known": line.known,
        "history": track.history,
        "state": state,
        "errors": errors,
    }


def _shared(track: Track) -> dict[str, Any]:
    scoring = track.scoring
    return {
        "clock": track.line.clock,
        "tables": track.engine.frame.tables,
        "factors": scoring.intervals.factors,
        "histogram": scoring.intervals.histogram,
        "successions": scoring.successions,
        "watcher": scoring.watcher,
    }


def _load_network(track: Track, tree: Any) -> None:
    schema, scales = Schema.from_tree(tree["schema"]), msgspec.convert(tree["scales"], Scales)
    target, default = scales.target, float(tree["default_label"])
    require(
        0 <= target.classes <= MAX_CLASSES and target.classes in (0, room_for(max(target.classes, 2))),
        "classes",
    )
    require(not target.classes or schema.task == "classification", "the task")
    require(
        not schema.classes or math.isnan(default) or default in range(len(schema.classes)),
        "the default label",
    )
    constants = [scales.step, target.spread, target.variation, *np.ravel([*scales.inputs.values()])]
    require(np.isfinite(constants).all() and 0 <= target.season < 1e6 and 0 < scales.lanes < 1e6, "a scale")
    names = [column.name for column in scales.columns]
    require(names == [column.name for column in schema.columns[: len(names)]], "a column")
    require(
        sum(each.is_past for each in schema.columns) <= track.line.tickets.shape[1] - Ticket.PAST, "a column"
    )
    track.adopt(schema, default)
    network = Network(msgspec.convert(tree["subnets"], list[Subnet]), scales)
    track.install(Engine(network, readout_from_tree(tree["readout"], network), len(track.lanes.names), 1))
    lanes = msgspec.convert(tree["lanes"], list[str | None])
    require(2 <= len(lanes) <= MAX_STREAMS + 1 and lanes[0] is None, "the list of streams")
    track.add_lanes(len(lanes))
    track.lanes = Lanes(lanes)
    require(len(track.lanes.of_name) + len(track.lanes.free) + 1 == len(lanes), "the list of streams")


def _load_rows(model: "Model", tree: Any) -> None:
    track, classes = model.track, min(model.track.line.classes, len(model.schema.classes))
    for part, arrays in (("by_lane", _by_lane(track)), ("shared", _shared(track))):
        for name, array in arrays.items():
            fill(array, tree[part][name])
    require(
        not np.isnan(track.engine.frame.state).any() and not np.isnan(track.engine.frame.tables).any(),
        "state",
    )
    track.log = Log.from_tree(tree["log"], len(track.lanes.names), classes)
    rings = {"tickets": track.line.tickets, "kept": track.engine.kept, "served": track.scoring.served}
    rows = {
        name: array_of(tree[name], ring.dtype.type, (None, ring.shape[1])) for name, ring in rings.items()
    }
    clock, awaited, length = track.line.clock, len(rows["tickets"]), int(tree["ring_length"])
    require((clock[Clock.ROWS], clock[Clock.LABELS]) == track.log.mark, "the count of rows")
    require(
        track.rows - track.awaited_from == awaited == len(rows["kept"]) <= len(rows["served"]),
        "an awaited row",
    )
    require(
        len(rows["served"]) <= min(length, track.rows) and length == room_for(length) <= 1 << 23, "a ring"
    )
    if model.schema.task == "classification":
        whole_numbers(np.nan_to_num(rows["tickets"][:, Ticket.LABEL]), max(len(model.schema.classes), 1))
    tickets, track.engine.kept, served = (ring_from(each, track.rows, length) for each in rows.values())
    track.line, track.scoring = track.line._replace(tickets=tickets), track.scoring._replace(served=served)
    model.ids.load(tree["ids"], track.rows - len(rows["served"]), track.rows)
