"""Runs specs over made-up rows."""

import numpy as np

from livegraft.builder.columns import Column
from livegraft.builder.engine import Engine
from livegraft.builder.entries import Label, Step
from livegraft.builder.history import blank_history
from livegraft.builder.interpreter import run_columns
from livegraft.builder.network import Network
from livegraft.builder.readout import blank_readout
from livegraft.builder.scales import Scales, Target
from livegraft.builder.spec import parse, word
from livegraft.builder.subnet import Subnet
from livegraft.builder.wiring import Wiring
from livegraft.evolver.window import Window

NEW_YEAR, DEPTH = 1_704_067_200, 64


def scales_for(columns, classes=0):
    """The columns are named "0", "1" and so on, and nothing is scaled."""
    names = [str(index) for index in range(columns)]
    target = Target(classes) if classes else Target(centre=0.0, spread=1.0)
    return Scales(tuple(map(Column, names)), dict.fromkeys(names, (0.0, 1.0)), target, step=3600.0)


def over_columns(token):
    """A spec in which a token reads a column for each of its inputs."""
    return " ".join([*(word("x", str(index)) for index in range(parse(token)[0].shape.inputs)), token])


def some_labels(random, count, classes):
    return random.integers(classes, size=count).astype(float) if classes else random.normal(size=count)


def lone_module(token, inputs, labels, classes, stream_indexes=None):
    """A frame and a table for one module. `inputs` is [t, input]; each label comes right after its step."""
    count, wiring = len(inputs), Wiring(scales_for(inputs.shape[1], classes))
    wiring.add(parse(over_columns(token)))
    activations = np.zeros((wiring.signals, count), np.float32)
    activations[: inputs.shape[1]] = inputs.T
    stream_indexes = np.ones(count, np.int32) if stream_indexes is None else stream_indexes.astype(np.int32)
    times = np.arange(count, dtype=float)
    feedback = np.column_stack([times, times, 2 * labels - 1 if classes else labels])
    return wiring.frame(activations, stream_indexes.max() + 1, stream_indexes, times, feedback), wiring.modules()


def outputs_of(token, inputs, labels, classes):
    """[t, output]"""
    frame, modules = lone_module(token, inputs, labels, classes)
    run_columns(frame, modules)
    return frame.activations[inputs.shape[1] :].T


def entries(values, truths, streams=1, lateness=0):
    """The steps and labels of hourly streams that take turns. Each label comes so many steps late."""
    positions = np.arange(len(values))
    ages, steps = positions // streams, np.zeros((len(values), Step.VALUES + values.shape[1]))
    steps[:, Step.POSITION], steps[:, Step.AGE], steps[:, Step.SLOT] = positions, ages, 1000 + ages
    steps[:, Step.STREAM_INDEX] = steps[:, Step.STREAM] = 1 + positions % streams
    steps[:, Step.TIME], steps[:, Step.GAP], steps[:, Step.STRIDE] = NEW_YEAR + 3600 * ages, 3600, 1
    known = positions - streams * (lateness // streams + 1)
    steps[:, Step.LAST], steps[:, Step.SERVED] = np.where(known >= 0, truths[known], np.nan), np.nan
    steps[:, Step.VALUES :] = values
    labels = np.full((len(values), Label.WIDTH), np.nan)
    labels[:, [Label.POSITION, Label.STREAM_INDEX, Label.SLOT]] = steps[
        :, [Step.POSITION, Step.STREAM_INDEX, Step.SLOT]
    ]
    labels[:, Label.ARRIVAL], labels[:, Label.VALUE] = positions + 1 + lateness, truths
    labels[:, Label.WEIGHT] = 1
    return steps, labels[: len(values) - lateness]


def window_of(values, truths, classes=0, streams=1):
    steps, labels = entries(values, truths, streams)
    return Window(steps, labels, scales_for(values.shape[1], classes), DEPTH, 0, len(labels), len(steps))


def new_engine(specs, scales, streams=1):
    """With the history that goes with it."""
    network = Network(map(Subnet, specs), scales)
    no_rows = np.empty((0, len(network.scalar_owners)), np.float32)
    readout = blank_readout(no_rows, len(network.vote_owners), scales)
    return Engine(network, readout, streams + 1, 256), blank_history(streams + 1, DEPTH)
