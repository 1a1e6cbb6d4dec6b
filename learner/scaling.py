"""When the scales no longer fit the rows, and what they become. A few wild values never decide.

A young model fits all its scales anew at a few milestones. After that subnets have been fitted to them, so
one changes only when it has become unusable.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livegraft.builder.columns import Column
from livegraft.builder.compiled import Numbers
from livegraft.builder.entries import Label, Step
from livegraft.builder.scales import Scales, Target
from livegraft.builder.seasons import calendar_periods
from livegraft.builder.sources import YEAR
from livegraft.intake.batch import Schema
from livegraft.learner.rows.log import Log
from livegraft.learner.rows.ring import room_for

# A value this many spreads from the centre is wild.
WILD_SPREADS = 16.0
# An input's scale is unusable when this share of the sample is wild, or this share of its newest rows.
_OFTEN, _LATELY = 0.03, 0.25
JUMP_ROWS = 8
# At a milestone, this share of the inputs must be somewhat off to be worth a swap.
_MANY = 0.25
_SAMPLE, _NEWEST = 512, 32
_LARGEST = 1e300

# A centre and a spread.
Scale = tuple[float, float]


class Tolerance(NamedTuple):
    """By what factor a spread may grow and shrink, and by how many spreads a centre may move."""

    wider: float
    narrower: float
    moved: float

    def is_exceeded(self, old: Scale, new: Scale) -> bool:
        return (
            new[1] > self.wider * old[1]
            or 0 < new[1] < old[1] / self.narrower
            or abs(new[0] - old[0]) > self.moved * max(old[1], new[1])
        )


_TIGHT, _LOOSE = Tolerance(2, 2, 1), Tolerance(4, 32, 8)


class Sample(NamedTuple):
    """Recent steps and labels, the very newest last."""

    steps: Numbers
    labels: Numbers

    @classmethod
    def of(cls, log: Log, scales: Scales, jumped_at: int) -> "Sample":
        span = max(8192, 32 * scales.stream_room)
        steps, labels = (ledger.sample(span, _SAMPLE, _NEWEST) for ledger in (log.steps, log.labels))
        return cls(*without_old_ranges(steps, labels, scales, jumped_at))


def after_jumps(scales: Scales, sample: Sample) -> Scales:
    """The same scales, unless values have leapt to another range: a new unit, or a stuck sensor."""
    values, inputs, target = sample.steps[:, Step.VALUES :], {}, scales.target
    for index in np.flatnonzero(_is_wild(values[-JUMP_ROWS:], scales).all(axis=0)).tolist():
        name = scales.columns[index].name
        if new := _jump(values[:, index], scales.inputs[name]):
            inputs[name] = new
    is_wild = _is_wild_label(sample.labels[-JUMP_ROWS:], scales).all()
    if is_wild and (new := _jump(sample.labels[:, Label.VALUE], _scale(target))):
        target = target._replace(centre=new[0], spread=new[1])
    if not inputs and target is scales.target:
        return scales
    return replace(scales, inputs=scales.inputs | inputs, target=target)


def _jump(values: Numbers, old: Scale) -> Scale | None:
    """The scale of the newest values, which are all wild, if the tame ones before them are far away."""
    low, high = _range(*old)
    earlier = values[(values >= low) & (values <= high)]
    if not len(earlier):
        return None
    centre, spread = _fitted(values[-JUMP_ROWS:])
    low, high = _range(centre, max(spread, old[1]))
    return None if ((earlier >= low) & (earlier <= high)).any() else (centre, spread or old[1])


def without_old_ranges(steps: Numbers, labels: Numbers, scales: Scales, jumped_at: int) -> tuple[Numbers, Numbers]:
    """What is wild now and from before a jump would dwarf the rest. Inputs become missing; labels go."""
    if not jumped_at:
        return steps, labels
    steps, labels = without_labels(
        steps, labels, (labels[:, Label.POSITION] < jumped_at) & _is_wild_label(labels, scales)
    )
    values = steps[: np.searchsorted(steps[:, Step.POSITION], jumped_at), Step.VALUES :]
    values[_is_wild(values, scales)] = np.nan
    return steps, labels


def without_labels(steps: Numbers, labels: Numbers, is_gone: NDArray[np.bool_]) -> tuple[Numbers, Numbers]:
    """Copies, without some labels and their steps."""
    return steps[~np.isin(steps[:, Step.POSITION], labels[is_gone, Label.POSITION])], labels[~is_gone]


def refitted(scales: Scales, sample: Sample, schema: Schema, is_final: bool) -> Scales:
    """For a milestone: all new, unless the old ones are near enough to last until the next."""
    inputs = scales.inputs | _fitted_inputs(scales, sample, schema, range(len(schema.columns)))
    new = _with_target(_with_step(replace(scales, inputs=inputs), sample, schema), sample, schema)
    pairs = [(old, inputs[name]) for name, old in scales.inputs.items()]
    is_off = (
        _structure(new) != _structure(scales)
        or any(_LOOSE.is_exceeded(*pair) for pair in pairs)
        or sum(_TIGHT.is_exceeded(*pair) for pair in pairs) > _MANY * len(pairs)
        or _TIGHT.is_exceeded(_scale(scales.target), _scale(new.target))
    )
    return new if is_off or is_final else scales


def mended(scales: Scales, sample: Sample, schema: Schema, is_young: bool) -> Scales:
    """Between milestones: the same scales, unless some are missing or unusable. Young inputs can wait."""
    is_wild = _is_wild_label(sample.labels, scales)
    if not is_young and is_wild[-_NEWEST:].sum() < JUMP_ROWS:
        # Too few to tell a jump from a burst that will pass.
        is_wild[:-_NEWEST] = False
        sample = Sample(sample.steps, sample.labels[~is_wild])
    new = _with_target(scales if is_young else _with_step(scales, sample, schema), sample, schema)
    is_off = _LOOSE.is_exceeded(_scale(scales.target), _scale(new.target))
    if not is_off or (is_young and not _is_lost(scales.target, sample)):
        new = replace(new, target=new.target._replace(centre=scales.target.centre, spread=scales.target.spread))
    if is_young:
        new = replace(new, target=new.target._replace(variation=scales.target.variation))
        return scales if repr(new.target) == repr(scales.target) else new
    suspects = _fitted_inputs(scales, sample, schema, _suspects(scales, sample))
    changes = _beyond(_LOOSE, scales, suspects)
    if not changes and repr((new.target, new.step)) == repr((scales.target, scales.step)):
        return scales
    # Those that are on their way to being unusable come along, or each would be a swap of its own.
    changes |= _beyond(_LOOSE, scales, _fitted_inputs(scales, sample, schema, range(len(schema.columns))))
    return replace(new, inputs=scales.inputs | changes)


def expected_ranges(scales: Scales, columns: tuple[Column, ...]) -> Numbers:
    """[low or high, column and then the label]. NaN expects nothing, so that a first value is noticed."""
    anything = -math.inf, math.inf
    ranges = [
        anything
        if column.is_category and column.name in scales.inputs
        else _range(*scales.inputs.get(column.name, (math.nan, 0.0)))
        for column in columns
    ]
    target = scales.target
    ranges.append(anything if target.classes or target.variation else _range(*_scale(target)))
    return np.array(ranges).T.copy()


def _range(centre: float, spread: float) -> tuple[float, float]:
    return centre - WILD_SPREADS * spread, centre + WILD_SPREADS * spread


def _scale(target: Target) -> Scale:
    return target.centre, target.spread


def _structure(scales: Scales) -> object:
    target = scales.target
    return len(scales.inputs), scales.step, target.classes, target.is_known, target.variation, target.season


def _beyond(tolerance: Tolerance, scales: Scales, fitted: dict[str, Scale]) -> dict[str, Scale]:
    old = scales.inputs
    return {name: new for name, new in fitted.items() if name not in old or tolerance.is_exceeded(old[name], new)}


def _is_lost(target: Target, sample: Sample) -> bool:
    """Whether the last few labels were all wild."""
    low, high = _range(*_scale(target))
    return not any(low <= value <= high for value in sample.labels[-3:, Label.VALUE].tolist())


def _is_wild(values: Numbers, scales: Scales) -> NDArray[np.bool_]:
    low, high = expected_ranges(scales, scales.columns)[:, : values.shape[1]]
    return (values < low) | (values > high)  # type: ignore[no-any-return]


def _is_wild_label(labels: Numbers, scales: Scales) -> NDArray[np.bool_]:
    if scales.target.variation or not scales.target.spread:
        return np.zeros(len(labels), bool)
    low, high = _range(*_scale(scales.target))
    return (labels[:, Label.VALUE] < low) | (labels[:, Label.VALUE] > high)


def _suspects(scales: Scales, sample: Sample) -> list[int]:
    """The columns that are new, often wild, or far narrower than their scale."""
    values = sample.steps[:, Step.VALUES :]
    (low, high), is_wild = (
        expected_ranges(scales, scales.columns)[:, : values.shape[1]],
        _is_wild(values, scales),
    )
    with np.errstate(all="ignore"):
        share = (np.fmax.reduce(values) - np.fmin.reduce(values)) / (high - low)
    is_suspect = np.isnan(low) | ((share > 0) & (share < 1 / (2 * WILD_SPREADS * _LOOSE.narrower)))
    is_suspect |= (is_wild.mean(axis=0) > _OFTEN) | (is_wild[-_NEWEST:].mean(axis=0) >= _LATELY)
    return np.flatnonzero(is_suspect).tolist()


def _fitted_inputs(scales: Scales, sample: Sample, schema: Schema, indexes: range | list[int]) -> dict[str, Scale]:
    """For those of these columns that have a value."""
    fitted, values = {}, sample.steps[:, Step.VALUES :]
    for index in indexes:
        column = schema.columns[index]
        if index >= values.shape[1] or np.isnan(values[:, index]).all():
            continue
        centre, spread = (0.0, 0.0) if column.is_category else _fitted(values[:, index])
        if not spread and not column.is_category:
            # A guess that suits flags, counts and dates, so that their first move needs no swap.
            guess = 1.0 if centre.is_integer() else abs(centre)
            spread = min(scales.inputs.get(column.name, (0.0, guess))[1], guess)
        fitted[column.name] = centre, spread
    return fitted


def _fitted(values: Numbers) -> Scale:
    ordered = np.sort(np.clip(values[~np.isnan(values)], -_LARGEST, _LARGEST))
    trimmed = 1 + len(ordered) // 300 if len(ordered) >= 8 else 0
    inner, middle = ordered[trimmed : len(ordered) - trimmed], float(ordered[len(ordered) // 2])
    if width := float(inner[-1] - inner[0]):
        offsets = (inner - middle) / width
        mean = float(offsets.sum()) / len(offsets)
        return middle + mean * width, math.sqrt(max(float(offsets @ offsets) / len(offsets) - mean**2, 0)) * width
    # Nearly constant: a rare value gives the size, once it has come twice.
    others = np.sort(np.abs(ordered[ordered != middle] - middle))
    return middle, float(others[(len(others) - 1) // 2]) / 4 if len(others) > 1 else 0.0


def _with_target(scales: Scales, sample: Sample, schema: Schema) -> Scales:
    target, values = scales.target, sample.labels[:, Label.VALUE]
    if not len(values):
        return scales
    if schema.task == "classification":
        return replace(scales, target=target._replace(classes=max(target.classes, 2, room_for(int(values.max()) + 1))))
    centre, spread = _fitted(values)
    spread = spread or target.spread or (abs(centre) if len(values) == 1 else 0.0)
    variation = target.variation or (_variation(sample.labels) if scales.stream_room > 2 else 0.0)
    return replace(scales, target=target._replace(centre=centre, spread=spread, variation=variation))


def _variation(labels: Numbers) -> float:
    """The usual ratio of a stream's spread to its level, if streams differ much in level; otherwise 0."""
    labels = labels[~np.isnan(labels[:, Label.LEVEL])]
    if len(labels) < 8:
        return 0.0
    levels, values = labels[:, Label.LEVEL], labels[:, Label.VALUE]
    own, shared = np.abs(values - levels), np.abs(values - np.median(values))
    if not np.quantile(own, 0.75) < 0.5 * np.quantile(shared, 0.75):
        return 0.0
    return min(max(float(np.median(own / (np.abs(levels) + 1e-200))), 1e-3), 1.0)


def _with_step(scales: Scales, sample: Sample, schema: Schema) -> Scales:
    step = _time_step(scales.step, sample.steps[:, Step.GAP])
    season = next((round(period / step) for period in calendar_periods(step * schema.has_calendar, 2000)), 0)
    return replace(scales, step=step, target=scales.target._replace(season=season))


def _time_step(old: float, gaps: Numbers) -> float:
    """The usual time between a stream's rows, if most are about that far apart; otherwise 0."""
    gaps = np.sort(gaps[~np.isnan(gaps)])
    if not len(gaps):
        return old
    usual = float(gaps[len(gaps) // 2])
    if old and np.mean(np.abs(gaps - old) <= 0.15 * old) >= 0.5:
        return old
    if usual <= 0 or np.mean(np.abs(gaps - usual) <= 0.15 * usual) < 0.65:
        return 0.0
    # Months and years vary in length, and clocks jitter.
    units = 60.0, YEAR / 12, YEAR / 4, YEAR
    return next((unit for unit in units if abs(usual - unit) < 0.09 * unit), usual)
