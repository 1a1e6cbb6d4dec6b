"""Timestamps as seconds on the local wall clock, so that yesterday's 08:00 is always 24 hours ago."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone
from itertools import islice
from statistics import mode
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from livegraft.intake.batch import Schema, TimeForm
from livegraft.intake.cells import Missing, Unreadable, number_of, shown, text_of
from livegraft.intake.dates import at_time_of_day, may_be_year_first, moment_of, shows_day_first
from livegraft.intake.errors import Refused
from livegraft.intake.faults import Faults
from livegraft.intake.numerals import written_number
from livegraft.intake.periods import period_shown, spelt, start_of
from livegraft.intake.settings import Settings
from livegraft.intake.table import NESTED, Table, blocks, listed

_EPOCH = datetime(1970, 1, 1)
_from_iso = datetime.fromisoformat
_UNIX_UNITS: dict[TimeForm | None, float] = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIX_SECONDS = 5e8, 4e9  # 1985 to 2096
_SERIAL_DAYS = 20_000, 70_000  # 1954 to 2091
_SERIAL_OF_EPOCH = 25_569
_LARGEST_NUMBER = 2.0**63
_MANY_STAMPS = 40
_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_STRICT_ISO = {
    "": re.compile(rb"0000-00-00([ T]00:00(:00(\.0{1,6})?)?)?"),
    "Z": re.compile(rb"0000-00-00[ T]00:00(:00(\.0{1,6})?)?Z"),
}
_DECIDING_STAMPS = 9
_HOUR, _DAY = 3600, 86_400
_LAST_SECOND = (datetime(9999, 12, 29) - _EPOCH).total_seconds()
_FIRST_SECOND = (datetime(1, 1, 3) - _EPOCH).total_seconds()


class TimeReader:
    """Reads a *stamp*, which is a cell, or a tuple of cells if the time is in several columns."""

    def __init__(self, settings: Settings, schema: Schema) -> None:
        self._form, self._offset = schema.time_form, schema.utc_offset
        self._period_unit = schema.period and schema.period.unit
        self._day_first = schema.day_first if settings.day_first is None else settings.day_first
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else None
        self._mark = settings.decimal or "."
        self._missing = Missing(settings.missing)
        # Without a zone to convert to, a number only needs scaling, and UTC only subtracting.
        self._unit = 1.0 if self._form == "number" else None if self._zone else _UNIX_UNITS.get(self._form)
        self._usual = (-_LARGEST_NUMBER, _LARGEST_NUMBER) if self._form == "number" else _UNIX_SECONDS
        self._epoch = _EPOCH.replace(tzinfo=UTC) if self._offset == 0 and not self._zone else _EPOCH

    def plain(self, stamps: Sequence[Any]) -> list[float] | NDArray[np.float64] | None:
        """The usual cases, quickly: every stamp is ISO 8601 on the model's clock, or a number."""
        seconds, epoch = [], self._epoch
        try:
            if self._form == "date" and not self._period_unit:
                if len(stamps) >= _MANY_STAMPS and (alike := self._alike(stamps)) is not None:
                    return alike
                seconds = [(_from_iso(text) - epoch).total_seconds() for text in stamps if text[4] == "-"]
            elif self._unit and not self._missing.numbers:
                low, high = self._usual
                seconds = [time for stamp in stamps if low <= (time := stamp / self._unit) <= high]
        except (TypeError, ValueError, LookupError, OverflowError, AttributeError):
            return None
        return seconds if len(seconds) == len(stamps) else None

    def _alike(self, stamps: Sequence[Any]) -> NDArray[np.float64] | None:
        """NumPy parses five times as fast, but takes too much: so every stamp must have one strict shape."""
        suffix = "" if self._epoch is _EPOCH else "Z"
        shape = stamps[0].encode().translate(_DIGITS_AS_ZERO)
        if not _STRICT_ISO[suffix].fullmatch(shape):
            return None
        parts = []
        for block in blocks(stamps):
            if "\n".join(block).encode().translate(_DIGITS_AS_ZERO) != b"\n".join([shape] * len(block)):
                return None
            parts.append(np.array([text[:-1] for text in block] if suffix else block, "datetime64[us]"))
        seconds = np.concatenate(parts).astype(np.int64) / 1e6
        return seconds if seconds.min() >= _FIRST_SECOND else None

    def seconds(self, stamp: Any) -> float:
        try:
            if self.is_blank(stamp):
                return math.nan
            if self._unit is None:
                return (self._on_wall_clock(self.moment(stamp)) - _EPOCH).total_seconds()
            is_counter = self._form == "number"
            time = self._number(stamp) if is_counter else self._unix_seconds(stamp)
            if not abs(time) > (_LARGEST_NUMBER if is_counter else _LAST_SECOND):
                return time
            raise OverflowError
        except (OverflowError, ValueError, OSError):
            why = "the time is out of range"
        except Unreadable as error:
            why = str(error)
        raise Unreadable(f"{why}, got {' '.join(map(shown, _parts(stamp)))}")

    def is_blank(self, stamp: Any) -> bool:
        return all(part is not NESTED and self._missing.is_absent(part) for part in _parts(stamp))

    def moment(self, stamp: Any) -> datetime:
        first, *rest = _parts(stamp)
        if self._form in _UNIX_UNITS:
            return datetime.fromtimestamp(self._unix_seconds(first), UTC)
        if self._period_unit and (start := start_of(_joined(stamp), self._period_unit)):
            return start
        if self._form == "serial":
            day = _EPOCH + timedelta(seconds=round((self._number(first) - _SERIAL_OF_EPOCH) * _DAY))
        elif rest and len(year := text_of(first)) == 4:
            day, rest = moment_of(" ".join([year, *map(text_of, rest[:2])]), None), rest[2:]
        else:
            day = moment_of(text_of(first), self._day_first)
        if not rest:
            return day
        clock = [text_of(part) for part in rest]
        if all(map(str.isdigit, clock)):
            clock = [part.zfill(2) for part in [*clock, "0"][:3]]
        return at_time_of_day(day, ":".join(clock))

    def _unix_seconds(self, cell: Any) -> float:
        """Its size shows its unit, which need not be that of the earlier times."""
        number = self._number(cell)
        return number / _UNIX_UNITS[_unix_form(number) or self._form]

    def _number(self, cell: Any) -> float:
        number = number_of(cell)
        if number is None and isinstance(cell, str):
            number = written_number(cell, self._mark)
        if number is None:
            raise Unreadable("expected a number like the earlier times")
        return number

    def _on_wall_clock(self, moment: datetime) -> datetime:
        offset = moment.utcoffset()
        if offset is None:
            return moment
        if self._offset is None:
            raise Unreadable("expected a time without an offset")
        # An hour between two local offsets is daylight saving. Any other offset is another place's clock.
        is_local = offset and self._offset and abs(offset.total_seconds() - self._offset) <= _HOUR
        if self._zone or not is_local:
            moment = moment.astimezone(self._zone or timezone(timedelta(seconds=self._offset)))
        return moment.replace(tzinfo=None)


def read_times(table: Table, settings: Settings, schema: Schema, faults: Faults) -> tuple[NDArray[np.float64], Schema]:
    if not any(name in table.columns for name in settings.time):
        return np.full(len(table), np.nan), schema
    parts = [listed(table.columns.get(name, [None] * len(table))) for name in settings.time]
    stamps = parts[0] if len(parts) == 1 else list(zip(*parts, strict=True))
    if schema.time_form is None:
        schema = _with_form(stamps, settings, schema)
    if (seconds := TimeReader(settings, schema).plain(stamps)) is not None:
        return np.array(seconds, np.float64), schema
    schema = _with_offset(stamps, settings, _with_day_order(parts[0], settings, schema))
    return faults.read(table, " + ".join(settings.time), stamps, TimeReader(settings, schema).seconds, math.nan), schema


def format_times(
    times: Iterable[float],
    settings: Settings,
    schema: Schema,
    *,
    as_dates: bool = False,
    second_passes: NDArray[np.bool_] | None = None,
) -> list[str | float | None]:
    """Times as a reply gives them: numbers and periods as they were sent, dates in ISO 8601.

    A chart wants them `as_dates`, periods and Unix times too.
    `second_passes` marks the times that are in an hour which the clock repeats, and not in its first pass.
    """
    schema = replace(schema, period=None, time_form="date") if as_dates else schema
    seconds = times.tolist() if isinstance(times, np.ndarray) else list(times)
    texts = {time: _formatted(time, settings, schema) for time in set(seconds) if math.isfinite(time)}
    formatted = [texts.get(time) for time in seconds]
    for row in () if second_passes is None else np.flatnonzero(second_passes).tolist():
        formatted[row] = _formatted(seconds[row], settings, schema, fold=1)
    return formatted


def _formatted(seconds: float, settings: Settings, schema: Schema, fold: int = 0) -> str | float | None:
    if not schema.has_calendar:
        return _tidy(seconds)
    if not _FIRST_SECOND <= seconds <= _LAST_SECOND:
        return None
    moment = _EPOCH + timedelta(seconds=seconds)
    if schema.period and (period := spelt(moment, schema.period)) is not None:
        return period
    if schema.utc_offset is not None and (settings.timezone or schema.utc_offset == 0):
        moment = moment.replace(tzinfo=ZoneInfo(settings.timezone) if settings.timezone else UTC, fold=fold)
    if schema.time_form in _UNIX_UNITS:
        return _tidy(moment.timestamp() * _UNIX_UNITS[schema.time_form])
    return moment.isoformat()


def _tidy(number: float) -> float:
    return int(number) if float(number).is_integer() and abs(number) < 2**63 else number


def _parts(stamp: Any) -> tuple[Any, ...]:
    return stamp if isinstance(stamp, tuple) else (stamp,)


def _joined(stamp: Any) -> str:
    return " ".join("" if part is NESTED else text_of(part) for part in _parts(stamp))


def _with_form(stamps: Sequence[Any], settings: Settings, schema: Schema) -> Schema:
    """The first few stamps decide, so that one bad one is the one refused."""
    reader = TimeReader(settings, schema)
    first = islice((stamp for stamp in stamps if not reader.is_blank(stamp)), _DECIDING_STAMPS)
    forms = [_form(_parts(stamp), settings) for stamp in first]
    if not forms:
        return schema
    if len(settings.time) <= 2 and settings.columns.get(settings.time[0]) != "number":
        texts = (_joined(stamp) for stamp in dict.fromkeys(stamps) if not reader.is_blank(stamp))
        try:
            if period := period_shown(texts, settings.time):
                return replace(schema, time_form="date", period=period)
        except Unreadable as error:
            raise Refused(f"column {shown(settings.time[0])}: {error}") from None
    form = mode(forms)
    return replace(schema, time_form=form, has_calendar=form != "number")


def _form(parts: tuple[Any, ...], settings: Settings) -> TimeForm:
    number = number_of(parts[0])
    if number is None and isinstance(parts[0], str):
        number = written_number(parts[0], settings.decimal or ".")
    if number is None:
        return "date"
    with suppress(Unreadable):
        if (digits := text_of(parts[0])).isdigit() and len(digits) in (8, 12, 14) and moment_of(digits, None):
            return "date"
    if "date" in settings.time[0].lower() and _SERIAL_DAYS[0] <= number <= _SERIAL_DAYS[1]:
        return "serial"
    if len(parts) > 1:
        return "date"
    return _unix_form(number) or "number"


def _unix_form(number: float) -> TimeForm | None:
    first, last = _UNIX_SECONDS
    return next((form for form, unit in _UNIX_UNITS.items() if form and first <= number / unit <= last), None)


def _with_day_order(dates: Sequence[Any], settings: Settings, schema: Schema) -> Schema:
    if schema.time_form != "date" or settings.day_first is not None or schema.day_first is not None:
        return schema
    texts = [date for date in dict.fromkeys(dates) if type(date) is str and date[4:5] != "-"]
    if may_be_year_first(texts):
        raise Refused(
            f"column {shown(settings.time[0])}: dates such as {shown(texts[0])} may begin with their year; "
            "write it in four digits, or set day_first if it comes last"
        )
    day_first = next((proof for proof in map(shows_day_first, texts) if proof is not None), None)
    return schema if day_first is None else replace(schema, day_first=day_first)


def _with_offset(stamps: Sequence[Any], settings: Settings, schema: Schema) -> Schema:
    if schema.utc_offset is None and schema.time_form != "number":
        reader = TimeReader(settings, schema)
        for stamp in dict.fromkeys(stamps):
            try:
                offset = reader.moment(stamp).utcoffset()
            except (Unreadable, OverflowError, ValueError, OSError):
                continue
            if offset is not None:
                return replace(schema, utc_offset=int(offset.total_seconds()))
    return schema
