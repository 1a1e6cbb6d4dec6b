"""Finds the columns that the settings and the schema name, and says what is nearest when one is not there."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

from livegraft.intake.batch import Schema
from livegraft.intake.cells import shown, text_of
from livegraft.intake.errors import Refused
from livegraft.intake.settings import Settings
from livegraft.intake.table import Table

_LISTED = 8
_MISSPELT = 0.8
_FEW_ABSENT = 3


def loosely(name: str) -> str:
    return " ".join(text_of(name).casefold().split())


def known_names(settings: Settings, schema: Schema) -> set[str]:
    in_grid = (name for row in settings.grid for name in row)
    return {*settings.reserved, *settings.columns, *in_grid, *(column.name for column in schema.columns)}


def with_known_names(table: Table, settings: Settings, schema: Schema) -> Table:
    """A column that differs from an absent one only in letter case or spaces is that one."""
    known = known_names(settings, schema)
    absent = {loosely(name): name for name in sorted(known - table.columns.keys())}
    names = {name: absent.pop(loosely(name), name) for name in table.columns if name not in known}
    return table.renamed(lambda name: names.get(name, name))


def no_such_column(job: str, name: str, table: Table) -> Refused:
    if nearest := _nearest(name, table.columns, 0.5):
        hint = f"the nearest is {shown(nearest)}"
    else:
        names = [*map(shown, list(table.columns)[:_LISTED]), *["..."] * (len(table.columns) > _LISTED)]
        hint = f"the columns are {', '.join(names) or 'none'}"
    return Refused(f"no row has the {job} column {shown(name)}; {hint}")


def check_stated_columns(table: Table, settings: Settings) -> None:
    """A column that was to be ignored, or known only afterwards, would leak under its real name."""
    stated = known_names(settings, Schema())
    others = [name for name in table.columns if name not in stated]
    for name in sorted(stated - {*table.columns, *settings.reserved})[:_LISTED]:
        if nearest := _misspelling(name, others):
            raise Refused(f"the settings name a column {shown(name)} that no row has; the nearest is {shown(nearest)}")


def check_not_misspelt(table: Table, settings: Settings, schema: Schema) -> None:
    """A prediction ignores unknown columns, so a misspelt input would pass for a missing one."""
    known = known_names(settings, schema) | set(schema.other_times)
    unknown = [name for name in table.columns if name not in known]
    wanted = [*settings.time, *filter(None, [settings.stream]), *(column.name for column in schema.columns)]
    absent = [name for name in wanted if name not in table.columns]
    # Rows that leave out most columns are sparse, as counts of words are, and have many names that look alike.
    if not unknown or len(absent) > max(_FEW_ABSENT, len(wanted) / 2):
        return
    for name in absent[:_LISTED]:
        if other := _misspelling(name, unknown):
            raise Refused(
                f"the rows lack the column {shown(name)} but have {shown(other)}, which the model does not know; "
                f"rename it, or send {shown(name)} as null"
            )


def _misspelling(name: str, names: list[str]) -> str | None:
    """Names that differ in their digits alone, as x1 and x2 do, are meant to differ."""
    letters = sorted(loosely(name))
    shuffled = (other for other in names if len(other) == len(name) > 3 and sorted(loosely(other)) == letters)
    nearest = _nearest(name, names, _MISSPELT) or next(shuffled, None)
    return nearest if nearest and re.sub(r"\d", "", nearest) != re.sub(r"\d", "", name) else None


def _nearest(name: str, names: Iterable[str], likeness: float) -> str | None:
    spellings = {loosely(each)[:64]: each for each in names}
    return next((spellings[match] for match in get_close_matches(loosely(name)[:64], spellings, 1, likeness)), None)
