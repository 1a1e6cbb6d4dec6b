"""A learner as a notebook shows it. It takes the JSON shapes of the interface."""

from collections.abc import Iterable, Sequence
from html import escape

from livegraft.service import plain_words
from livegraft.service.plain_words import Json

_SHOWN, _BAR_PIXELS, _ASKS_LENGTH = 8, 120, 160
_DIRECTIONS = {"up": "higher raises", "down": "higher lowers", "mixed": "either way on"}


def headline(status: Json) -> str:
    learned = plain_words.count(status["rows_learned"], "row")
    return f"Learner of {status['target']!r}: version {status['version']}, {learned} learned"


def as_html(status: Json, importance: Sequence[Json], subnets: Sequence[Json]) -> str:
    quality = " ".join(plain_words.quality(status["metrics"] or {}, "Recent"))
    columns = [(each["importance"], _column(each, status["target"])) for each in importance]
    asks = [(each["share"], each["asks"][:_ASKS_LENGTH]) for each in subnets]
    tables = _bars("Columns, by importance", columns) + _bars("Subnets, by share of the gain", asks)
    return f"<div><b>{escape(headline(status))}</b><p>{escape(quality)}</p>{tables}</div>"


def _column(entry: Json, target: str) -> str:
    name = f"the past of {target}" if entry["column"] == target else str(entry["column"])
    effect_on = target if entry["towards"] is None else f"the chance of {entry['towards']}"
    return f"{name} ({_DIRECTIONS[entry['direction']]} {effect_on})" if entry["direction"] else name


def _bars(title: str, shares: Iterable[tuple[float, str]]) -> str:
    rows = "".join(
        f'<tr><td style="width:{_BAR_PIXELS}px"><div style="background:#4c78a8;height:0.8em;width:{share:.0%}"></div>'
        f'</td><td>{share:.0%}</td><td style="text-align:left">{escape(text)}</td></tr>'
        for share, text in sorted(shares, key=lambda each: -each[0])[:_SHOWN]
    )
    return rows and f'<table><tr><th colspan="3" style="text-align:left">{title}</th></tr>{rows}</table>'
