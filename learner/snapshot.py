"""A whole model as a tree of plain values and arrays. It may come from anywhere, so all is checked.

Beside the durable part (`durable.py`) it holds the derived state, which only the same engine reads.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl

from livegraft.builder.compiled import Numbers
from livegraft.builder.engine import Engine
from livegraft.builder.entries import NOBODY, Label
from livegraft.builder.network import MAX_SUBNETS, Network
from livegraft.builder.scales import Scales
from livegraft.builder.spec import FORMAT as SPEC_FORMAT
from livegraft.builder.spec import parse
from livegraft.builder.subnet import Subnet
from livegraft.evolver.challenger import readout_from_tree, readout_to_tree
from livegraft.intake.batch import Schema
from livegraft.intake.errors import Refused
from livegraft.intake.limits import MAX_CLASSES, MAX_STREAMS
from livegraft.intake.settings import Settings
from livegraft.learner.answering.drift import Watcher
from livegraft.learner.curve import Curve
from livegraft.learner.durable import Durable, engine_stamp
from livegraft.learner.history.parts import Shelf
from livegraft.learner.history.promises import Promises
from livegraft.learner.rows.log import Log
from livegraft.learner.rows.ring import between, ring_from, room_for
from livegraft.learner.rows.stream_index import StreamIndex
from livegraft.learner.rows.timeline import Counter, Stream, Ticket
from livegraft.learner.rows.trees import array_of, fill, require, whole_numbers
from livegraft.learner.search import Search
from livegraft.learner.state import State
from livegraft.learner.swapping.lineage import Lineage
from livegraft.learner.track import Track

FORMAT = 2
_DAMAGE = ValueError, TypeError, KeyError, IndexError, OverflowError, AttributeError, msgspec.ValidationError

Restored = TypeVar("Restored", bound=State)


def to_tree(model: State, rows: int | None = None) -> dict[str, Any]:
    """Its arrays are copies, or parts of the log, which never change. `rows` is as for `Durable.of`."""
    track = model.track
    engine, used = track.engine, max(track.stream_index.of_name.values(), default=0) + 1
    awaited, answered = (track.awaited_from, track.rows), (model.ids.oldest(track.awaited_from), track.rows)
    plain = {"lineage": model.lineage, "search": model.search, "curve": model.curve, "scales": track.scales}
    return {
        "format": FORMAT,
        "spec_format": SPEC_FORMAT,
        "engine": engine_stamp(),
        **Durable.of(model, rows).to_tree(),
        "promises": model.promises.to_tree(),
        "default_label": track.line.default_label,
        **msgspec.to_builtins(plain),
        "streams": track.stream_index.names[:],
        "log": track.log.to_tree(),
        "ids": model.ids.to_tree(),
        "readout": readout_to_tree(engine.readout),
        "by_stream": {name: array[:used].copy() for name, array in _by_stream(track).items()},
        "by_slot": _up_to_last_used(track.history[:used]),
        "shared": {name: array.copy() for name, array in _shared(track).items()},
        "reliance": track.scoring.intervals.reliance.copy(),
        "replayed": track.replayed,
        "swapped_at": track.swapped_at,
        "tickets": between(track.line.tickets, *awaited),
        "kept": between(engine.kept, *awaited),
        "served": between(track.scoring.served, *answered),
    }


@contextmanager
def refusing_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, msgspec.DecodeError, pl.exceptions.PolarsError) as error:
        raise Refused(f"damaged {what}: {str(error).splitlines()[0][:200] if str(error) else 'unreadable'}") from None


def check_formats(tree: Any) -> None:
    if tree["format"] > FORMAT or tree["spec_format"] > SPEC_FORMAT:
        raise Refused("the model was saved by a newer livegraft")


def from_tree(tree: Any, make: Callable[[Settings], Restored], shelf: Shelf | None) -> Restored:
    with refusing_damage("model"):
        check_formats(tree)
        durable = Durable.from_tree(tree, shelf)
        model = make(durable.settings)
        model.frozen, model.search = durable.frozen, search_from(tree["search"])
        model.history, model.promises = durable.history, Promises.from_tree(tree["promises"])
        _load_network(model.track, tree)
        _load_rows(model, tree)
        _load_rings(model, tree)
        _load_past(model, tree)
        require(model.history.rows_before + model.history.rows == model.rows, "the history's length")
        model.history.labels_before = max(durable.labels - model.track.labels_taken, 0)
    return model


def search_from(tree: Any) -> Search:
    with refusing_damage("search"):
        search = msgspec.convert(tree, Search)
        search.check()
    return search


def _by_stream(track: Track) -> dict[str, Any]:
    line, errors = track.line, track.scoring.intervals.errors
    state = track.engine.frame.state
    return {
        "streams": line.streams,
        "known": line.known,
        "state": state,
        "errors": errors,
    }


def _up_to_last_used(by_slot: Numbers) -> Numbers:
    """The streams of a young model have used few of their slots, and the blank ones would dwarf all else."""
    return by_slot[:, : np.flatnonzero(by_slot.any(axis=0)).max(initial=0) // by_slot.shape[2] + 1].copy()


def _shared(track: Track) -> dict[str, Any]:
    scoring = track.scoring
    return {
        "counters": track.line.counters,
        "timestamp": track.line.timestamp,
        "firsts": track.line.firsts,
        "tables": track.engine.frame.tables,
        "factors": scoring.intervals.factors,
        "histograms": scoring.intervals.histograms,
        "support": scoring.support.seen,
        "successions": scoring.successions,
        "watcher": scoring.watcher,
    }


def _load_network(track: Track, tree: Any) -> None:
    schema, scales = Schema.from_tree(tree["schema"]), msgspec.convert(tree["scales"], Scales)
    _check_scales(scales, schema)
    default, pasts = float(tree["default_label"]), sum(column.is_past for column in schema.columns)
    _check_labels(np.array([default]), schema)
    require(pasts <= track.line.tickets.shape[1] - Ticket.PAST, "a column")
    track.adopt(schema, default)
    stream_indexes = msgspec.convert(tree["streams"], list[str | None])
    require(2 <= len(stream_indexes) <= MAX_STREAMS + 1 and stream_indexes[NOBODY] is None, "the list of streams")
    track.add_streams(len(stream_indexes))
    track.stream_index = StreamIndex(stream_indexes)
    require(
        len(track.stream_index.of_name) + len(track.stream_index.free) + 1 == len(stream_indexes), "the list of streams"
    )
    network = Network(msgspec.convert(tree["subnets"], list[Subnet]), scales)
    track.install(Engine(network, readout_from_tree(tree["readout"], network), len(stream_indexes), 1))


def _check_scales(scales: Scales, schema: Schema) -> None:
    target = scales.target
    require(
        target.classes in (0, *(room_for(count) for count in range(2, MAX_CLASSES + 1))),
        "the count of classes",
    )
    task = "classification" if target.classes else "regression"
    require(not target.is_known or schema.task == task, "the task")
    sizes = [scales.step, target.spread, target.variation, *(spread for _, spread in scales.inputs.values())]
    centres = [centre for centre, _ in scales.inputs.values()] + [target.centre] * (not math.isnan(target.centre))
    require(np.isfinite(sizes + centres).all() and min(sizes) >= 0, "a scale")
    require(0 <= target.season < 1e6 and 0 < scales.stream_room < 1e6, "a scale")
    named, own = ([(each.name, each.is_category) for each in owner.columns] for owner in (scales, schema))
    require(named == own[: len(named)] and scales.inputs.keys() <= scales.indexes.keys(), "a column")


def _check_labels(labels: Numbers, schema: Schema) -> None:
    """NaN is no label."""
    require(not np.isinf(labels).any(), "a label")
    if schema.task != "regression":
        whole_numbers(labels[~np.isnan(labels)], len(schema.classes))


def _load_rows(model: State, tree: Any) -> None:
    track, schema = model.track, model.schema
    for part, arrays in (("by_stream", _by_stream(track)), ("shared", _shared(track))):
        for name, array in arrays.items():
            fill(array, tree[part][name])
    by_slot = array_of(tree["by_slot"], np.float64, (None, None, track.history.shape[2]))
    fill(track.history[:, : by_slot.shape[1]], by_slot)
    frame, streams, counters = track.engine.frame, track.line.streams, track.line.counters
    require(not np.isnan(frame.state).any() and not np.isnan(frame.tables).any(), "a module's state")
    require(not np.isnan(track.scoring.watcher).any(), "the drift watcher")
    whole_numbers(track.scoring.watcher[[Watcher.ONSET, Watcher.DRIFT]], counters[Counter.ROWS] + 1)
    is_open = np.array([name is not None for name in track.stream_index.names])
    require(((streams[:, Stream.AGE] >= 1) == is_open).all() and not streams[~is_open].any(), "a stream")
    classes = None if schema.task == "regression" else len(schema.classes)
    track.log = Log.from_tree(tree["log"], len(streams), len(schema.columns), classes)
    require((counters[Counter.ROWS], counters[Counter.LABELS]) == track.log.mark, "the count of rows")
    require(
        counters.min() >= 0 and counters[Counter.BORN] <= track.labels and counters[Counter.WILD] < 2**50, "a count"
    )
    track.awaited_from = int(counters[Counter.OLDEST])
    require(counters[Counter.HELD] <= track.rows - track.awaited_from, "the count of held labels")
    track.replayed, track.swapped_at = (
        array_of(tree["replayed"], np.float64, (None, Label.WIDTH)),
        int(tree["swapped_at"]),
    )
    require(classes or not (track.replayed[:, Label.WEIGHT : Label.LOWER] < 0).any(), "a loss")
    intervals = track.scoring.intervals._replace(reliance=array_of(tree["reliance"], np.float64, (None,)))
    track.scoring = track.scoring._replace(intervals=intervals)


def _load_rings(model: State, tree: Any) -> None:
    track = model.track
    rings: dict[str, Any] = {
        "tickets": track.line.tickets,
        "kept": track.engine.kept,
        "served": track.scoring.served,
    }
    tickets, kept, served = (
        array_of(tree[name], ring.dtype.type, (None, ring.shape[1])) for name, ring in rings.items()
    )
    awaited = track.rows - track.awaited_from
    require(awaited == len(tickets) == len(kept) <= len(served) <= track.rows, "the count of awaited rows")
    require(np.isfinite(kept).all() and not np.isinf(tickets).any(), "an awaited row")
    _check_labels(tickets[:, Ticket.LABEL], model.schema)
    track.line = track.line._replace(tickets=ring_from(tickets, track.rows))
    track.scoring = track.scoring._replace(served=ring_from(served, track.rows))
    track.engine.kept = ring_from(kept, track.rows)
    model.ids.load(tree["ids"], track.rows - len(served), track.rows)


def _load_past(model: State, tree: Any) -> None:
    model.lineage = lineage = msgspec.convert(tree["lineage"], Lineage)
    require(set(lineage.since) == {subnet.id for subnet in model.subnets}, "the list of subnets")
    require(lineage.swapped_at <= model.labels and len(lineage.predecessor or ()) <= MAX_SUBNETS, "the last swap")
    for spec in lineage.retired:
        parse(spec)
    model.curve = curve = msgspec.convert(tree["curve"], Curve)
    require(curve.labels_a_point > 0 and curve.labels <= model.labels, "the loss curve")
