"""A model as the JSON of the interface."""

import heapq
import math
from typing import Any

import numpy as np

from livegraft.builder.entries import Label, Step
from livegraft.builder.spec import FORMAT
from livegraft.builder.subnet import Subnet
from livegraft.evolver.funge import END, Genome, decode, introns, paths
from livegraft.evolver.worth import Posterior
from livegraft.intake.settings import Settings
from livegraft.intake.times import format_times
from livegraft.learner.answering.metrics import finite, metrics
from livegraft.learner.formulas import ancestry, formulas
from livegraft.learner.rows.timeline import Counter, Stream
from livegraft.learner.state import State

Json = dict[str, Any]

_READS_OF_TIME = {"hour", "weekday", "month", "day", "monthend", "yearday", "holiday", "wave", "cycle", "gap", "moment"}


def status(model: State) -> Json:
    track = model.track
    return {
        "version": model.version,
        "rows_learned": model.history.labels_before + track.labels_taken,
        "rows_kept": min(model.history.rows, model.settings.keep_rows),
        "pending": int(track.line.counters[Counter.PENDING]),
        "streams": len(track.stream_index.of_name),
        "frozen": model.frozen,
        "task": model.schema.task,
        "classes": list(model.schema.classes),
        "step_seconds": track.scales.step or None,
        "metrics": metrics(track.live_labels(), track.family),
        "evolver": {"rounds": model.search.rounds, "candidates": model.search.candidates},
    }


def network(model: State) -> Json:
    engine = model.track.engine
    subnets, scales = engine.network.subnets, engine.network.scales
    worth = Posterior(engine.network, engine.readout).worth()
    written = dict(zip([subnet.id for subnet in subnets], formulas(engine), strict=True))
    described = []
    for subnet, share in zip(subnets, np.nan_to_num(worth / (worth.sum() + 1e-300)).tolist(), strict=True):
        version, labels_before = model.lineage.since[subnet.id]
        modules = [token for token in subnet.tokens if token.kind]
        described.append(
            {
                "id": subnet.id,
                "spec": subnet.spec,
                "origin": subnet.origin,
                "since": version,
                "asks": subnet.asks(scales),
                "formula": written[subnet.id],
                "lineage": ancestry(model.search.lineages.get(subnet.id, ()), scales),
                "support": model.labels - labels_before,
                "built_from": [other.id for other in subnets if subnet.contains(other)],
                "reads": _columns_read(subnet, model.settings),
                "share": share,
                "modules": len(modules),
                "recurrent": any(token.shape.state or token.name in ("y", "last") for token in subnet.tokens),
            }
        )
    numbers = {column.name for column in scales.columns if not column.is_category}
    constants = {name: pair for name, pair in scales.inputs.items() if name in numbers}
    if scales.target.is_known and model.track.family.is_number:
        constants[model.settings.target] = scales.target.centre, scales.target.spread
    return {
        "version": model.version,
        "spec_format": FORMAT,
        "features": sum(map(len, engine.network.outputs)),
        "scales": {name: {"centre": centre, "spread": spread} for name, (centre, spread) in constants.items()},
        "subnets": described,
    }


def _columns_read(subnet: Subnet, settings: Settings) -> list[str]:
    """Its inputs, and also the target, time and stream columns."""
    names = {token.name for token in subnet.tokens}
    learns = any(token.kind and token.kind.learn for token in subnet.tokens)
    return [
        *subnet.reads,
        *([settings.target] if learns or names & {"y", "last"} else []),
        *(settings.time if names & _READS_OF_TIME else []),
        *([settings.stream] if settings.stream and "stream" in names else []),
    ]


def population(model: State) -> Json:
    return {
        "generation": model.search.rounds,
        "genomes": [_genome(genome) for genome in model.search.population],
    }


def _genome(genome: Genome) -> Json:
    cells = [
        {
            "address": address,
            "payload": payload,
            "jump": None if jump == END else jump,
            "fork": None if fork == END else fork,
        }
        for address, (payload, jump, fork) in enumerate(zip(genome.payloads, genome.jumps, genome.forks, strict=True))
    ]
    return {
        "fitness": finite(genome.fitness),
        "rates": genome.rates._asdict(),
        "starts": genome.starts,
        "paths": paths(genome),
        "introns": introns(genome),
        "spec": decode(genome),
        "cells": cells,
    }


def recent(model: State, limit: int, stream: str | None) -> Json:
    log, stream_indexes, family = model.track.log, model.track.stream_index, model.track.family
    if stream is None:
        labels = log.labels.tail(limit)
    else:
        stream_index, parts = stream_indexes.of_name.get(stream, -1), log.labels.cursor().parts(log.labels.end)
        labels = np.concatenate(
            [log.labels.tail(0), *(part[part[:, Label.STREAM_INDEX] == stream_index] for part in parts)]
        )
        labels = labels[labels[:, Label.POSITION] >= model.track.line.streams[stream_index, Stream.FIRST]]
    labels = labels[labels[:, Label.POSITION] >= log.steps.first][::-1][:limit]
    labels = labels[np.argsort(labels[:, Label.POSITION])]
    steps = log.steps.rows_at(labels[:, Label.POSITION].astype(int))
    times = format_times(steps[:, Step.TIME], model.settings, model.schema, as_dates=True)
    values = steps[:, Step.SERVED].clip(*model.track.support.bounds) if family.is_number else steps[:, Step.SERVED]
    rows = []
    for label, served, time in zip(labels.tolist(), values.tolist(), times, strict=True):
        stream_index = int(label[Label.STREAM_INDEX])
        is_there = (
            model.settings.stream and label[Label.POSITION] >= model.track.line.streams[stream_index, Stream.FIRST]
        )
        if family.is_number and (promised := model.promises.answers.get(int(label[Label.POSITION]))) is not None:
            served, label[Label.LOWER], label[Label.UPPER] = promised[:3].tolist()
        rows.append(
            {
                "row": int(label[Label.POSITION]) + 1,
                "stream": stream_indexes.names[stream_index] if is_there else None,
                "time": time,
                "label": _label(model, label[Label.VALUE]),
                "value": _label(model, served),
                "lower": finite(label[Label.LOWER]),
                "upper": finite(label[Label.UPPER]),
                "probability": None if family.is_number else finite(math.exp(-abs(label[Label.LOSS]))),
            }
        )
    return {"rows": rows, "losses": _losses(model)}


def _losses(model: State) -> list[Json]:
    points, reported = model.curve.up_to_now(model.track.log), model.track.family.reported
    times = format_times([point[1] for point in points], model.settings, model.schema, as_dates=True)
    return [
        {"row": row, "time": time, "loss": finite(reported(loss)), "baseline_loss": finite(reported(baseline))}
        for (row, _, loss, baseline), time in zip(points, times, strict=True)
    ]


def streams(model: State, after: str | None, limit: int) -> Json:
    stream_indexes = model.track.stream_index.of_name
    names = heapq.nsmallest(limit + 1, (name for name in stream_indexes if after is None or name > after))
    states = model.track.line.streams[[stream_indexes[name] for name in names[:limit]]]
    times = format_times(states[:, Stream.TIME], model.settings, model.schema)
    listed = [
        {
            "stream": name if model.settings.stream else None,
            "rows": finite(state[Stream.AGE]) and int(state[Stream.AGE]),
            "last_time": time,
            "last_label": _label(model, state[Stream.LAST]) if state[Stream.LABELS] else None,
        }
        for name, state, time in zip(names, states.tolist(), times, strict=False)
    ]
    return {"streams": listed, "next": names[limit - 1] if len(names) > limit else None}


def _label(model: State, value: float) -> Any:
    classes = model.schema.classes
    if model.schema.task != "classification":
        return finite(value)
    return classes[int(value)] if 0 <= value < len(classes) else None
