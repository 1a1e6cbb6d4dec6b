"""When the scales no longer fit the rows, and what they become. A few wild values never decide."""

import math
from dataclasses import replace

import numpy as np

from builder.compiled import Numbers
from builder.entries import Label, Step
from builder.scales import Scales, Target
from builder.sources import DAY, WEEK, YEAR
from service.intake.batch import Schema
from service.model.log import Log
from service.model.ring import room_for

# A value this many spreads from the centre prompts a check.
_WILD = 16.0
# Up to this many rows, scales follow the data closely. Later, subnets have been fitted to them.
_YOUNG = 512
_SAMPLE, _NEWEST = 512, 32
_LARGEST = 1e300


def rescaled(scales: Scales, log: Log, schema: Schema, lanes: int) -> Scales:
    """The same scales, unless some have become wrong. Only those change."""
    span = max(8192, 32 * lanes)
    steps, labels = log.sample(span, _SAMPLE, _NEWEST), log.labels.tail(span)
    is_young = log.steps.end <= _YOUNG
    inputs = dict(scales.inputs)
    for column, values in zip(schema.columns, np.sort(steps[:, Step.VALUES :].T), strict=False):
        if not math.isnan(values[0]):
            inputs[column.name] = (
                (0.0, 0.0) if column.is_category else _fitted(inputs.get(column.name), values, is_young)
            )
    step = _time_step(scales.step, steps[:, Step.GAP])
    target = scales.target._replace(season=_season(step) if schema.has_calendar else 0)
    if len(labels) and schema.task == "classification":
        target = target._replace(
            classes=max(target.classes, 2, room_for(int(labels[:, Label.VALUE].max()) + 1))
        )
    elif len(labels):
        labels = np.concatenate([labels[: -_NEWEST : len(labels) // _SAMPLE | 1], labels[-_NEWEST:]])
        target = _fitted_target(target, labels, log.labels.end <= _YOUNG, lanes > 2)
    if (inputs, step, repr(target)) == (
        scales.inputs,
        scales.step,
        repr(scales.target),
    ) and lanes <= 2 * scales.lanes:
        return scales
    return replace(scales, columns=schema.columns, inputs=inputs, target=target, step=step, lanes=lanes)


def expected_ranges(scales: Scales, schema: Schema) -> Numbers:
    """[low or high, column and then the label]. NaN expects nothing, so that a first value is noticed."""
    ranges = [
        (-math.inf, math.inf) if column.is_category and column.name in scales.inputs
        else _range(*scales.inputs.get(column.name, (math.nan, 0.0)))
        for column in schema.columns
    ]  # fmt: skip
    target = scales.target
    ranges.append(
        (-math.inf, math.inf) if target.classes or target.variation else _range(target.centre, target.spread)
    )
    return np.array(ranges).T.copy()


def _range(centre: float, spread: float) -> tuple[float, float]:
    return centre - _WILD * spread, centre + _WILD * spread


def _fitted(old: tuple[float, float] | None, ordered: Numbers, is_young: bool) -> tuple[float, float]:
    """From sorted values, the missing ones last."""
    ordered = np.clip(ordered[: np.searchsorted(ordered, np.nan)], -_LARGEST, _LARGEST)
    trimmed = 1 + len(ordered) // 300 if len(ordered) >= 4 else 0
    inner, middle = ordered[trimmed : len(ordered) - trimmed], float(ordered[len(ordered) // 2])
    if width := float(inner[-1] - inner[0]):
        offsets = (inner - middle) / width
        mean = float(offsets.sum()) / len(offsets)
        centre, spread = (
            middle + mean * width,
            math.sqrt(max(offsets @ offsets / len(offsets) - mean**2, 0)) * width,
        )
    else:
        # Nearly constant: a rare value gives the size, once it has come twice.
        others = np.sort(np.abs(ordered[ordered != middle] - middle))
        centre, spread = middle, float(others[(len(others) - 1) // 2]) / 4 if len(others) > 1 else 0.0
    if old is None:
        return centre, spread
    wider, narrower, moved = (2, 2, 1) if is_young else (4, 32, 8)
    is_off = (
        spread > wider * old[1]
        or 0 < spread < old[1] / narrower
        or abs(centre - old[0]) > moved * max(old[1], spread)
    )
    return (centre, spread or old[1]) if is_off else old


def _fitted_target(target: Target, labels: Numbers, is_young: bool, has_streams: bool) -> Target:
    old = None if math.isnan(target.centre) else (target.centre, target.spread)
    values = labels[:, Label.VALUE]
    centre, spread = _fitted(old, np.sort(values), is_young)
    variation, known = target.variation, ~np.isnan(labels[:, Label.LEVEL])
    if has_streams and known.sum() >= 8:
        levels, values = labels[known, Label.LEVEL], values[known]
        own, shared = np.abs(values - levels), np.abs(values - np.median(values))
        ratio = float(np.median(own / (np.abs(levels) + 1e-300)))
        if not variation and np.quantile(own, 0.75) < 0.5 * np.quantile(shared, 0.75):
            variation = min(max(ratio, 1e-3), 1.0)
    return target._replace(centre=centre, spread=spread, variation=variation)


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
    return next(
        (unit for unit in (60.0, YEAR / 12, YEAR / 4, YEAR) if abs(usual - unit) < 0.09 * unit), usual
    )


def _season(step: float) -> int:
    return next(
        (round(period / step) for period in (DAY, WEEK, YEAR) if step and 3 < period / step < 2000), 0
    )
