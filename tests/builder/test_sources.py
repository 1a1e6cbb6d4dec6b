"""Each source beside a slow, obvious version of it."""

import math
from calendar import monthrange
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from livegraft.builder.columns import Column, category_code
from livegraft.builder.entries import Label, Step
from livegraft.builder.errors import SpecError
from livegraft.builder.history import blank_history, resized_history
from livegraft.builder.scales import SATURATION, Scales, Target
from livegraft.builder.sources import SOURCES
from livegraft.builder.spec import parse
from livegraft.evolver.window import Replay, Window
from tests.builder.running import DEPTH, entries, new_engine

ROWS = 300
SCALES = Scales(
    (Column("size"), Column("colour", is_category=True)),
    {"size": (3.0, 2.0), "colour": (0.0, 0.0)},
    Target(centre=10.0, spread=4.0),
)
SIZE, COLOUR = Step.VALUES, Step.VALUES + 1


def some_entries(streams=1, lateness=0):
    random = np.random.default_rng(0)
    sizes = random.choice([1, 2, 5, 1e19, np.nan], ROWS)
    colours = random.choice([category_code("red"), category_code("blue"), np.nan], ROWS)
    return entries(np.column_stack([sizes, colours]), random.normal(10, 4, ROWS), streams, lateness)


def signal(spec, steps, labels, scales=SCALES):
    ((scalars, _),) = Replay(Window(steps, labels, scales, DEPTH, 0, len(labels), ROWS)).outputs([spec])
    return scalars[0]


def clock(step):
    return datetime.fromtimestamp(step[Step.TIME], UTC)


TWINS = {
    'x["size"]': lambda step: np.nan_to_num(np.minimum((step[SIZE] - 3) / 2, SATURATION)),
    'raw["size",10]': lambda step: min(np.nan_to_num(step[SIZE], nan=3) / 10, 1e4),
    'is["size",5]': lambda step: step[SIZE] == 5,
    'is["colour","red"]': lambda step: step[COLOUR] == category_code("red"),
    'key["colour"]': lambda step: np.nan_to_num(step[COLOUR], nan=-0.5),
    'missing["size"]': lambda step: math.isnan(step[SIZE]),
    "last": lambda step: np.nan_to_num((step[Step.LAST] - 10) / 4),
    "hour": lambda step: clock(step).hour + clock(step).minute // 15 / 4,
    "weekday": lambda step: clock(step).weekday(),
    "month": lambda step: clock(step).month - 1,
    "day": lambda step: clock(step).day,
    "monthend": lambda step: monthrange(clock(step).year, clock(step).month)[1] - clock(step).day,
    "yearday": lambda step: clock(step).replace(year=2000).timetuple().tm_yday - 1,
    "holiday": lambda step: step[Step.HOLIDAY],
    "wave[86400,0.25]": lambda step: math.sin(2 * math.pi * step[Step.TIME] / 86400),
    "cycle[7]": lambda step: step[Step.SLOT] % 7,
    "gap": lambda step: math.log1p(step[Step.GAP]) / 4,
    "stream": lambda step: step[Step.STREAM],
}


@pytest.mark.parametrize("spec", TWINS)
def test_a_source_of_one_step(spec):
    steps, labels = some_entries(streams=3)
    steps[:, Step.TIME] = np.random.default_rng(1).integers(-10_000_000, 20_000_000, ROWS) * 300
    steps[:, Step.HOLIDAY] = np.arange(ROWS) % 3 * 12345
    np.testing.assert_allclose(signal(spec, steps, labels), [TWINS[spec](step) for step in steps], atol=1e-5)


def test_every_source_is_tested_here():
    assert {parse(spec)[0].name for spec in TWINS} | {"y", "moment"} == set(SOURCES)


def test_rows_of_the_same_time_share_a_moment():
    moments = signal("moment", *some_entries(streams=3)).reshape(-1, 3)
    assert (moments == moments[:, :1]).all()
    assert len(set(moments[:, 0])) == len(moments)


@pytest.mark.parametrize(("lag", "lateness"), [(1, 0), (5, 0), (2, 9), (5, 9)])
def test_a_lag_reads_the_label_if_it_has_come_and_else_what_was_served(lag, lateness):
    steps, labels = some_entries(3, lateness)
    steps[:, Step.SERVED] = np.arange(ROWS) / 10
    expected = [
        labels[t - 3 * lag, Label.VALUE] if 3 * lag > lateness else steps[t - 3 * lag, Step.SERVED]
        for t in range(3 * lag, ROWS)
    ]
    np.testing.assert_allclose(signal(f"y[{lag}]", steps, labels)[3 * lag :] * 4 + 10, expected, atol=1e-4)


def test_an_empty_slot_takes_the_season_before():
    steps, labels = some_entries()
    scales = replace(SCALES, target=SCALES.target._replace(season=12))
    lags = signal("y[12]", np.delete(steps, 100, axis=0), np.delete(labels, 100, axis=0), scales)
    assert lags[111] * 4 + 10 == pytest.approx(labels[88, Label.VALUE], abs=1e-4)


@pytest.mark.parametrize("time", [np.nan, 1e308, -1e308])
def test_a_source_is_finite_without_a_sensible_time(time):
    steps, labels = some_entries()
    steps[:, [Step.TIME, Step.GAP]] = time
    assert all(np.isfinite(signal(spec, steps, labels)).all() for spec in [*TWINS, "moment"])


@pytest.mark.parametrize("spec", ['x["unheard"]', 'x["colour"]', 'is["colour",1]', 'is["size","red"]'])
def test_a_source_must_suit_its_column(spec):
    with pytest.raises(SpecError):
        new_engine([spec], SCALES)


def test_a_shallower_history_keeps_the_newest_slots():
    engine, deep = new_engine([], SCALES, 2)
    shallow = blank_history(5, DEPTH // 4)
    for history in deep, shallow:
        engine.advance(history, *some_entries(streams=2))
    np.testing.assert_array_equal(resized_history(deep, 5, DEPTH // 4), shallow)
