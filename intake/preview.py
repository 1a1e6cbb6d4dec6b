"""How a file would be read, for someone who has yet to choose a model's settings."""

import re
from typing import Any

import numpy as np

from livegraft.intake.batch import Schema
from livegraft.intake.cells import ID
from livegraft.intake.convert import convert
from livegraft.intake.dates import is_date
from livegraft.intake.errors import Refused
from livegraft.intake.files import Form, read_table
from livegraft.intake.settings import Settings
from livegraft.intake.summary import summarise
from livegraft.intake.table import NESTED, Cells, Table, distinct, listed

_SHOWN_ROWS, _SHOWN_FAULTS, _TRIED_ROWS = 5, 5, 50
_NAMES_A_TIME = re.compile(r"(date|time|datetime|timestamp|day|week|month|quarter|year|period|ds)$", re.IGNORECASE)
_NAMES_A_PART = re.compile(r"hour|hr|time|week|month|quarter", re.IGNORECASE)
_NAMES_A_TARGET = re.compile(r"y|target|label|class", re.IGNORECASE)
_WRITTEN_NUMBER = re.compile(r"\W{0,2}\d[\d.,' ]*\W{0,2}")


def preview(body: bytes, form: Form, settings: Settings | None) -> dict[str, Any]:
    """Without settings, it suggests some. Rows that do not fit them are no refusal, as others may be tried."""
    table = read_table(body, form)
    names = [name for name in table.columns if name and name != ID]
    if not names or not len(table):
        raise Refused("the file has no rows")
    settings = settings or _suggested(table, names)
    head = zip(*(_texts(table.columns[name], _SHOWN_ROWS) for name in names), strict=True)
    found = {"rows": len(table), "columns": names, "head": list(head), "settings": settings.model_dump(mode="json")}
    try:
        batch = convert(table, settings, Schema(), "learn", skip=True)
        if not len(batch):
            raise Refused(batch.rejected[0].error)
    except Refused as refusal:
        return found | {"error": str(refusal)}
    return found | {
        "inferred": summarise(table, batch, settings),
        "rows_rejected": len(batch.rejected),
        "rejected": [{"row": each.row, "error": each.error} for each in batch.rejected[:_SHOWN_FAULTS]],
    }


def _suggested(table: Table, names: list[str]) -> Settings:
    samples = {name: list(filter(None, _texts(table.columns[name], _TRIED_ROWS))) for name in names}
    dated = [name for name, texts in samples.items() if texts and all(map(is_date, texts))]
    time = (dated or [name for name in names[:2] if _NAMES_A_TIME.fullmatch(name)])[: len(names) > 1]
    parts = [name for name in names if name not in time and _NAMES_A_PART.fullmatch(name)]
    if time and len(names) > 2 and not _is_key(table, time):
        time += parts[:1]
    others = [name for name in names if name not in time]
    numbers = [name for name in others if name not in dated and _are_numbers(samples[name])]
    target = (list(filter(_NAMES_A_TARGET.fullmatch, others)) or (numbers if time else []) or others)[-1]
    # Rows that share their time are of different streams, if a column with few values tells them apart.
    rivals = [name for name in others if name != target] if time and not _is_key(table, time) else []
    streams = (name for name in rivals if _is_key(table, [*time, name]) and _repeats(table.columns[name]))
    return Settings(target=target, time=tuple(time), stream=next(streams, None))


def _texts(cells: Cells, rows: int) -> list[str]:
    return ["" if cell is None else "..." if cell is NESTED else str(cell) for cell in listed(cells[:rows])]


def _are_numbers(texts: list[str]) -> bool:
    return 2 * sum(bool(_WRITTEN_NUMBER.fullmatch(text)) for text in texts) > len(texts)


def _is_key(table: Table, names: list[str]) -> bool:
    """Whether these columns tell nearly all rows apart."""
    keys = np.zeros(len(table), np.int64)
    for name in names:
        keys = np.unique(keys * len(table) + distinct(table.columns[name])[1], return_inverse=True)[1]
    return bool(keys.max() + 1 > 0.98 * len(table))


def _repeats(cells: Cells) -> bool:
    return 4 * len(distinct(cells)[0]) <= len(cells)
