"""Dates and times of day as people spell them. Whatever can be read in two ways is never guessed."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import pairwise

from livegraft.intake.cells import Unreadable
from livegraft.intake.periods import MONTHS, full_year, start_of

_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*")
_TOKEN = re.compile(r"[a-z]+|\d+")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b")
_COMPACT = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)?)?")
_SHORT_DATE = re.compile(r"\d\d \d\d \d\d")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d(?:[.,]\d+)?))?|(?=\s?[ap]\.?m))"
    r"\s?(?:(?P<half>[ap])\.?m\.?)?\s?(?P<utc>z|utc|gmt)?(?:(?P<east>[+-]\d\d)(?::?(?P<east_minutes>\d\d))?)?"
)
_DATE_AND_CLOCK = re.compile(rf"(?P<date>.*?\d.*?[\da-z.])(?:[ ,_]+|(?<=\d)t)(?P<clock>{_CLOCK.pattern})")
_LONGEST = 64
_SAMPLE = 200
# Spreadsheets keep a time of day as a moment of their day zero, and 24:00 on the day after. There are two systems.
_SHEET_DAYS = dict.fromkeys(("1899-12-31", "1900-01-01"), datetime(1899, 12, 31))
_SHEET_DAYS |= dict.fromkeys(("1904-01-01", "1904-01-02"), datetime(1904, 1, 1))


def moment_of(text: str, day_first: bool | None) -> datetime:
    try:
        if compact := _COMPACT.fullmatch(text):
            year, month, day, hour, minute, second = map(int, compact.groups("0"))
            return datetime(year, month, day, hour, minute, second)
        return datetime.fromisoformat(text)
    except ValueError:
        date, clock = _split(text)
    day_start = _date(date, day_first)
    return at_time_of_day(day_start, clock) if clock else day_start


def at_time_of_day(day: datetime, text: str) -> datetime:
    since_midnight, zone = _clock(text[:_LONGEST].lower())
    return day.replace(hour=0, minute=0, second=0, microsecond=0, tzinfo=zone or day.tzinfo) + since_midnight


def is_date(text: str) -> bool:
    """Whether it names a day, in either order of day and month."""
    for day_first in (True, False):
        with suppress(Unreadable, OverflowError):
            return bool(moment_of(text, day_first))
    return False


def shows_day_first(text: str) -> bool | None:
    """What a date such as 31/01/2024 proves about its neighbours."""
    tokens = _tokens(_split(text)[0])
    if len(tokens) != 3 or not all(map(str.isdigit, tokens)) or len(tokens[0]) > 2:
        return None
    first, second = int(tokens[0]), int(tokens[1])
    return None if (first > 12) == (second > 12) or max(first, second) > 31 else first > 12


def may_be_year_first(texts: Sequence[str]) -> bool:
    """Whether dates such as 24-01-31 could all begin with their year, and mostly move on at the other end."""
    dates = [_tokens(_split(text)[0]) for text in texts[:: len(texts) // _SAMPLE + 1]]
    short = [list(map(int, date)) for date in dates if _SHORT_DATE.fullmatch(" ".join(date))]
    if not all(1 <= month <= 12 and 1 <= day <= 31 for _, month, day in short):
        return False
    at_start, at_end = (sum(old[at] != new[at] for old, new in pairwise(short)) for at in (0, -1))
    return at_end > 2 * at_start + 1


def _split(text: str) -> tuple[str, str]:
    lower = text[:_LONGEST].lower()
    match = _DATE_AND_CLOCK.fullmatch(lower)
    return (match["date"], match["clock"]) if match else (lower, "")


def _tokens(date: str) -> list[str]:
    return _TOKEN.findall(_ORDINAL.sub("", _WEEKDAY.sub("", date)))


@lru_cache(maxsize=1024)
def _date(text: str, day_first: bool | None) -> datetime:
    tokens = _tokens(text)
    # Among full dates, Jan 17 is a day without its year.
    if any(len(token) == 4 and token.isdigit() for token in tokens) and (start := start_of(text, None)):
        return start
    try:
        year, month, day = _year_month_day(tokens, day_first, text)
        if len(year) not in (2, 4) or ":" in text:
            raise ValueError
        return datetime(full_year(year), MONTHS.get(month) or int(month), int(day))
    except (ValueError, OverflowError):
        other = {None: "", True: " or 31/01/2024", False: " or 01/31/2024"}[day_first]
        raise Unreadable(f"expected a date such as 2024-01-31{other}") from None


def _year_month_day(tokens: list[str], day_first: bool | None, text: str) -> tuple[str, str, str]:
    match tokens:
        case [year, month, day] if len(year) == 4 and year.isdigit():
            return year, month, day
        case [month, day, year] if month in MONTHS:
            return year, month, day
        case [day, month, year] if month in MONTHS or int(day) == int(month) or day_first:
            return year, month, day
        case [month, day, year] if day_first is False:
            return year, month, day
        case [first, second, _] if 1 <= int(first) <= 31 and 1 <= int(second) <= 31 and ":" not in text:
            raise Unreadable("cannot tell whether the day or the month comes first (set day_first)")
    raise ValueError


@lru_cache(maxsize=2048)
def _clock(text: str) -> tuple[timedelta, tzinfo | None]:
    try:
        if day_zero := _SHEET_DAYS.get(text[:10]):
            return datetime.fromisoformat(text).replace(tzinfo=None) - day_zero, None
        match = _CLOCK.fullmatch(text)
        if match is None:
            raise ValueError
        hour, minute = int(match["hour"]), int(match["minute"] or 0)
        second = float((match["second"] or "0").replace(",", "."))
        if minute > 59 or second >= 61 or (hour, minute, second) > (24, 0, 0) or (match["half"] and hour > 12):
            raise ValueError
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] == "p" else 0)
        zone = UTC if match["utc"] else None
        if east := match["east"]:
            zone = timezone(timedelta(hours=int(east), minutes=int(east[0] + (match["east_minutes"] or "0"))))
        return timedelta(hours=hour, minutes=minute, seconds=second), zone
    except ValueError:
        raise Unreadable("expected a time of day from 00:00 to 24:00") from None
