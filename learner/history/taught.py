"""What rows have taught a network, in terms that do not depend on the engine: scales, tables and the readout."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np

from livegraft.builder.compiled import Signals
from livegraft.builder.engine import Engine
from livegraft.builder.scales import Scales
from livegraft.evolver.challenger import readout_from_tree, readout_to_tree
from livegraft.intake.limits import MAX_CLASSES
from livegraft.learner.rows.trees import array_of, require

# Scales further apart than this factor, or this many spreads, describe different data: one of them saw a mistake.
_FAR = 4.0

Scale = tuple[float, float]


@dataclass(frozen=True)
class Taught:
    # The centre and spread of each input, and of a label that is a number.
    inputs: dict[str, Scale]
    label: Scale
    variation: float
    # The room for classes.
    classes: int
    # The newest batch that it has seen.
    batch: int
    # By `module_name`.
    tables: dict[str, Any] = field(default_factory=dict)
    # The readout's weights and their covariance, with its other arrays by name, and the ids of the subnets it read.
    readout: dict[str, Any] = field(default_factory=dict)
    subnets: tuple[str, ...] = ()

    @classmethod
    def of(cls, engine: Engine, batch: int, is_whole: bool) -> "Taught":
        """Unless it `is_whole`, it has only the scales."""
        taught = replace(cls.of_scales(engine.network.scales), batch=batch)
        if not is_whole:
            return taught
        tables = {name: table.copy() for name, table in _tables(engine)}
        return replace(taught, tables=tables, readout=readout_to_tree(engine.readout), subnets=_ids(engine))

    @classmethod
    def of_scales(cls, scales: Scales) -> "Taught":
        target = scales.target
        return cls(scales.inputs, (target.centre, target.spread), target.variation, target.classes, 0)

    def scales(self, fresh: Scales, is_trusted: bool) -> Scales:
        """Constants in specs are in these units. Unless they are trusted, each stays only if the fresh one is near."""
        inputs = {
            name: old
            for name, old in self.inputs.items()
            if name in fresh.indexes and (is_trusted or _is_near(old, fresh.inputs.get(name, old)))
        }
        target = fresh.target
        is_near = _is_near(self.label, (target.centre, target.spread))
        if target.classes and is_trusted:
            target = target._replace(classes=max(target.classes, self.classes))
        elif not (target.classes or math.isnan(self.label[0])) and (is_trusted or is_near):
            target = target._replace(centre=self.label[0], spread=self.label[1], variation=self.variation)
        return replace(fresh, inputs=fresh.inputs | inputs, target=target)

    def fill(self, engine: Engine) -> None:
        """An array that has another size in this engine keeps what the kept rows taught it."""
        for name, table in _tables(engine):
            if name in self.tables and self.tables[name].shape == table.shape:
                table[:] = self.tables[name]
        own = readout_to_tree(engine.readout)
        fitting = {name: array for name, array in self.readout.items() if np.shape(own.get(name, array)) == array.shape}
        if self.subnets == _ids(engine) and fitting.keys() >= {"weights", "scaling"}:
            with suppress(ValueError):
                engine.readout = readout_from_tree(own | fitting, engine.network)

    def to_tree(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_tree(cls, tree: Any) -> "Taught":
        taught = msgspec.convert(tree, cls)
        centre, spread = taught.label
        scales = np.array(
            [*taught.inputs.values(), (0 if math.isnan(centre) else centre, spread), (0, taught.variation)]
        )
        require(np.isfinite(scales).all() and scales[:, 1].min() >= 0, "a scale")
        require(0 <= taught.classes <= MAX_CLASSES and taught.classes.bit_count() <= 1, "the count of classes")
        for table in taught.tables.values():
            require(np.isfinite(array_of(table, np.float32, (None,))).all(), "a module's table")
        require(all(isinstance(array, np.ndarray) for array in taught.readout.values()), "the readout")
        return taught


def module_name(text: str, inputs: Iterable[str]) -> str:
    """From a module's token and the names of its inputs. Output `i` of a module is named f"{name}:{i}"."""
    return hashlib.blake2b(" ".join([*inputs, text]).encode(), digest_size=16).hexdigest()


def _tables(engine: Engine) -> Iterator[tuple[str, Signals]]:
    names: dict[int, str] = {}
    for placed in engine.network.wiring.placed.values():
        name = module_name(placed.scope or placed.token.text, [names[signal] for signal in placed.inputs])
        names.update((signal, f"{name}:{index}") for index, signal in enumerate(placed.outputs))
        if placed.table:
            yield name, engine.frame.tables[placed.table.start : placed.table.stop]


def _ids(engine: Engine) -> tuple[str, ...]:
    return tuple(subnet.id for subnet in engine.network.subnets)


def _is_near(old: Scale, new: Scale) -> bool:
    return old[1] <= _FAR * new[1] and new[1] <= _FAR * old[1] and abs(old[0] - new[0]) <= _FAR * new[1]
