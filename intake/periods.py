"""Years, halves, quarters, months and weeks, such as 202412, 2024-W05 or Jan-17. Each stands for its first instant."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise

from livegraft.intake.batch import Period, PeriodUnit
from livegraft.intake.cells import Unreadable, shown

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
MONTHS = {name[:size]: number for number, name in enumerate(_MONTH_NAMES, 1) for size in (3, 4, 9)}

_PARTS_A_YEAR: dict[PeriodUnit, int] = {"year": 1, "half": 2, "quarter": 4, "month": 12, "week": 53, "us_week": 53}
_MARKS: dict[str, PeriodUnit] = {"h": "half", "s": "half", "q": "quarter", "m": "month", "w": "week"}
_WORDS: dict[PeriodUnit, re.Pattern[str]] = {
    "week": re.compile(r"week|wk|ww|woche|semaine|semana|\b[ck]?w\b"),
    "quarter": re.compile(r"quart|qtr|trimest|yq|\bq\b"),
    "month": re.compile(r"month|monat|mois|mm|ym|\b(mon?|mes|mth|m)\b"),
}
_CALENDAR_WORD = re.compile(r"dat[eu]|period|year|yy|jahr|ann[eé]e|\b(yr|fy|ds|a[nñ]o)\b")
_YEAR, _ANY_YEAR, _PART, _GAP = r"(?P<year>\d{4})", r"(?P<year>\d{4}|\d\d)", r"(?P<part>\d\d?)", r"[\W_]"
_MARK, _NAME = r"(?P<mark>[hsqmw]|wk|week|qtr|quarter|month)", rf"(?P<name>{'|'.join(MONTHS)})"
_SPELLINGS = [
    re.compile(spelling, re.IGNORECASE | re.ASCII)
    for spelling in (
        r"(?P<year>(?:19|20)\d\d)(?P<part>\d\d?)",
        r"(?P<year>[12]\d{3})",
        rf"{_YEAR}{_GAP}+{_PART}",
        rf"{_PART}{_GAP}+{_YEAR}",
        rf"{_YEAR}{_GAP}*{_MARK}{_GAP}*{_PART}",
        rf"(?P<year>\d\d){_GAP}?(?P<mark>q)(?P<part>\d)",
        rf"{_MARK}{_GAP}*{_PART}{_GAP}+{_ANY_YEAR}",
        rf"(?P<part>\d)(?P<mark>[qh]){_GAP}*{_ANY_YEAR}",
        rf"{_YEAR}{_GAP}*{_NAME}\.?",
        rf"{_NAME}{_GAP}*{_ANY_YEAR}",
    )
]
# How a reply spells a year and its part that came in two columns.
_JOINED: dict[PeriodUnit, str] = {"half": "2024H1", "quarter": "2024Q1", "week": "2024-W01", "us_week": "2024-W01"}
# A number such as 2019.5, but not the month 03.2024.
_FRACTION = re.compile(r"(?!\d\d\.(19|20)\d\d$)\d*[.,]\d+")
_LONGEST = 32
# Two digits from here up are years of the last century. Many monthly series begin in the late 1940s.
_CENTURY_TURN = 45


@dataclass(frozen=True)
class _Written:
    year: int
    # Which month, week or other part of the year, from 1.
    part: int
    # None if the text does not say: 202403 may be a month or a week.
    unit: PeriodUnit | None
    match: re.Match[str]


def full_year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= _CENTURY_TURN else 2000)


def period_shown(texts: Iterable[str], names: Sequence[str]) -> Period | None:
    """What the different times of a first batch show, with the names of their one or two columns.

    Up to half of them may be no period, so that a bad time is the one refused. Bare digits must all fit,
    for they may be a counter.
    """
    found: list[_Written] = []
    others = 0
    for text in texts:
        if _FRACTION.fullmatch(text):
            return None
        if written := _parse(text):
            found.append(written)
        elif (others := others + 1) > len(found) + 1 or text.isdigit():
            return None
    if len(found) <= others:
        return None
    unit = found[0].unit or _unit_of_parts(found, names)
    if unit == "year" and not _are_years(found, names[0]):
        return None
    if unit == "week" and _has_us_weeks(found):
        unit = "us_week"
    if found[0].match.groupdict().get("name") and len(found[0].match["year"]) == 2:
        _check_not_days(found)
    # "May" does not show whether names are cut short, nor does a 12 whether a 1 has a zero before it.
    example = min(found, key=lambda each: each.part == 5 if "name" in each.match.groupdict() else each.part > 9)
    if len(names) > 1:
        return Period(unit, _JOINED[unit]) if unit in _JOINED else None
    return None if unit is None else Period(unit, example.match.string)


def start_of(text: str, unit: PeriodUnit | None) -> datetime | None:
    """None for text that is no period. `unit` is that of the earlier times."""
    if (written := _parse(text)) is None or (unit is None and text.isdigit()):
        return None
    if written.unit == "year" and unit != "year":
        return None
    if written.unit is not None and (written.unit, unit) != ("week", "us_week"):
        unit = written.unit
    unit = unit or "month"
    if not 1 <= written.part <= _PARTS_A_YEAR[unit] or not written.year:
        advice = "; if the times are a counter, set their column to 'number'" * text.isdigit()
        raise Unreadable(f"expected a {unit.removeprefix('us_')} from 1 to {_PARTS_A_YEAR[unit]}{advice}")
    return _start(written.year, written.part, unit)


def spelt(moment: datetime, period: Period) -> str | int | None:
    """As the example is spelt. None if no period begins at that moment, or the spelling would name another."""
    if period.unit in ("week", "us_week"):
        # A week belongs to the year of its fourth day.
        middle = moment + timedelta(3)
        year, part = middle.year, (middle.timetuple().tm_yday + 6) // 7
    else:
        year, part = moment.year, (moment.month - 1) * _PARTS_A_YEAR[period.unit] // 12 + 1
    example = _parse(period.example)
    if example is None or _start(year, part, period.unit) != moment:
        return None
    text, old = period.example, example.match.groupdict()
    if full_year(digits := f"{year:04}"[-len(old["year"]) :]) != year:
        return None
    new = {"year": digits, "part": str(part).zfill(len(old.get("part", "")))}
    if "name" in old:
        name = _MONTH_NAMES[(part - 1) % 12][: None if old["name"].lower() in _MONTH_NAMES else 3]
        new["name"] = name.upper() if old["name"].isupper() else name if old["name"].islower() else name.title()
    for group in sorted(new.keys() & old.keys(), key=example.match.start, reverse=True):
        text = text[: example.match.start(group)] + new[group] + text[example.match.end(group) :]
    return int(text) if text.isdigit() else text


def _parse(text: str) -> _Written | None:
    match = next(filter(None, (each.fullmatch(text) for each in _SPELLINGS)), None) if len(text) <= _LONGEST else None
    if match is None:
        return None
    groups, year = match.groupdict(), full_year(match["year"])
    if "name" in groups:
        return _Written(year, MONTHS[match["name"].lower()], "month", match)
    if "part" not in groups:
        return _Written(year, 1, "year", match)
    return _Written(year, int(match["part"]), _MARKS[match["mark"][0].lower()] if "mark" in groups else None, match)


def _start(year: int, part: int, unit: PeriodUnit) -> datetime:
    if unit not in ("week", "us_week"):
        return datetime(year, (part - 1) * 12 // _PARTS_A_YEAR[unit] + 1, 1)
    # Week 1 holds 4 January. In ISO 8601 it begins on Monday, and in American health statistics on Sunday.
    fourth = datetime(year, 1, 4)
    return fourth + timedelta(days=-((fourth.weekday() + (unit == "us_week")) % 7), weeks=part - 1)


def _words(name: str) -> str:
    return name.lower().replace("_", " ")


def _unit_of_parts(found: Sequence[_Written], names: Sequence[str]) -> PeriodUnit | None:
    """By the column's name, or else by the part after which a new year begins."""
    name, parts, text = _words(names[-1]), {each.part for each in found}, found[0].match.string
    named = next((unit for unit, word in _WORDS.items() if word.search(name)), None)
    in_order = sorted((each.year, each.part) for each in found)
    ends = {old[1] for old, new in pairwise(in_order) if new[0] == old[0] + 1}
    unit: PeriodUnit | None = None
    if len(names) > 1 or (text.isdigit() and len(text) == len("20241")):
        is_quarter = named == "quarter" or (named is None and parts == {1, 2, 3, 4} and ends == {4})
        if is_quarter or len(names) == 1:
            return "quarter" if is_quarter and parts <= {1, 2, 3, 4} else None
    if named == "week" or (named is None and ends & {52, 53}):
        unit = "week"
    elif named or ends or len(parts) == 12 or _CALENDAR_WORD.search(name) or not text.isdigit():
        unit = "month"
    is_counter = unit and text.isdigit() and not 1 <= min(parts) <= max(parts) <= _PARTS_A_YEAR[unit]
    return None if is_counter else unit


def _are_years(found: Sequence[_Written], name: str) -> bool:
    """Only a name tells years from a counter. Every fifth or tenth year is better stepped as a number."""
    years = sorted({each.year for each in found})
    return bool(_CALENDAR_WORD.search(_words(name))) and min((b - a for a, b in pairwise(years)), default=1) == 1


def _has_us_weeks(found: Sequence[_Written]) -> bool:
    """The two ways to count give a 53rd week to different years."""
    long_years = {each.year for each in found if each.part == 53 and 1 < each.year < 9999}

    def fits(unit: PeriodUnit) -> bool:
        return all(_start(year, 53, unit) < _start(year + 1, 1, unit) for year in long_years)

    return fits("us_week") and not fits("week")


def _check_not_days(found: Sequence[_Written]) -> None:
    """Jan-17, Jan-18 and Jan-19 may be three days of a year that is not given."""
    same_month = sum(old.part == new.part for old, new in pairwise(found))
    if 2 * same_month >= len(found) and all(1 <= int(each.match["year"]) <= 31 for each in found):
        example = shown(found[0].match.string)
        raise Unreadable(f"times such as {example} may end in a day or a year; write the year in four digits")
