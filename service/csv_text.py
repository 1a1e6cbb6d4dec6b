"""CSV that is safe to open in a spreadsheet: text stays text, whichever separator the spreadsheet expects."""

import json
import re
from collections.abc import Iterable

# A spreadsheet that expects semicolons or tabs starts a cell after one, and then heeds no quotes that began earlier.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[ "]*+[=+\-@])|^(?=\s++[=+\-@]|[\t\r])""")
_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')


def inert(text: str) -> str:
    """An apostrophe goes wherever a formula could begin."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)


def csv_line(values: Iterable[object]) -> str:
    """Not by the csv module, which leaves a carriage return unquoted unless lines end in one."""
    return ",".join(map(_cell, values)) + "\n"


def _cell(value: object) -> str:
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value) if isinstance(value, bool) else str(value)
    text = inert(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
