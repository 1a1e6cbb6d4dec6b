"""What one value means. The rules look at what it says, so they are the same for JSON and for CSV."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

from livegraft.intake.limits import MAX_NAME_LENGTH

ID = "_id"

Label = str | int | float | bool

# The first words are missing in any input. The others are missing among numbers, but can be a category.
_ABSENT = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n"})
_ABSENT |= {"#div/0!", "#num!", "#value!", "#ref!", "#name?", "#null!", "#spill!", "#calc!", "#field!", "#blocked!"}
_NO_NUMBER = _ABSENT | {"none", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "n.a."}
_TRUTHS = {"true": 1.0, "false": 0.0}
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]*))\.0+")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,17})(\.[0-9]{1,17})?")


class Unreadable(Exception):
    """What is wrong with a cell. The caller knows its row and column."""


def shown(cell: Any) -> str:
    """For a message: short, and on one line."""
    if isinstance(cell, str):
        return repr(cell if len(cell) <= 60 else cell[:57] + "...")
    if isinstance(cell, int) and cell.bit_length() > 128:
        return "a very large number"
    return json.dumps(cell) if cell is None or isinstance(cell, int | float) else "a nested value"


def number_of(cell: Any) -> float | None:
    """The number that a cell spells plainly, NaN if it spells none or no finite one, None for other text."""
    if cell is None:
        return math.nan
    try:
        number = float(cell)
    except OverflowError:
        return math.nan
    except TypeError:
        return None
    except ValueError:
        word = cell.strip().lower()
        return math.nan if word in _NO_NUMBER else _TRUTHS.get(word)
    if isinstance(cell, str) and "_" in cell:  # Python alone reads 1_2 as twelve.
        return None
    return number if math.isfinite(number) else math.nan


def text_of(cell: Any) -> str:
    """A cell as a name: 3, 3.0 and "3" are one, "003" is another, and null is empty."""
    if isinstance(cell, str):
        text = cell.strip() if cell.isascii() else _one_spelling(cell)
        return whole[1] if text[-1:] == "0" and (whole := _WHOLE.fullmatch(text)) else text
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() else repr(cell) if math.isfinite(cell) else ""
    if isinstance(cell, int):
        return str(cell)
    if cell is None:
        return ""
    raise Unreadable("expected a number, text or a boolean, got a nested value")


def _one_spelling(text: str) -> str:
    """Of accents and spaces that look the same."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip()


def name_of(cell: Any) -> str:
    """A stream, id or class, which a model keeps in full."""
    text = text_of(cell)
    if len(text) > MAX_NAME_LENGTH:
        raise Unreadable(f"expected {MAX_NAME_LENGTH} characters at most, got {shown(text)}")
    return text


def folded(text: str) -> str:
    """Words are the same in any letter case. Short codes are not: Aa and AA, mW and MW."""
    lower = text.casefold()
    return lower if len(text) > 2 or lower in ("no", "up", "on", "ok") else text


def class_key(cell: Any) -> str:
    """Labels with the same key are one class."""
    key = folded(text_of(cell))
    return {"true": "1", "false": "0"}.get(key, key)


def typed(text: str) -> Label:
    """Text from a file, which has no types, as the JSON value that is spelt the same way."""
    value: Label = json.loads(text) if _JSON_SCALAR.fullmatch(text) else text
    return value if json.dumps(value) == text else text


class Missing:
    """The values that mean missing: the usual ones and those of the `missing` setting."""

    def __init__(self, stated: Iterable[Label]) -> None:
        self._words = {text_of(value).casefold() for value in stated}
        numbers = (number_of(word) for word in self._words)
        self.numbers = [number for number in numbers if number is not None and math.isfinite(number)]

    def is_stated(self, cell: Any) -> bool:
        return bool(self._words) and text_of(cell).casefold() in self._words

    def is_absent(self, cell: Any) -> bool:
        word = text_of(cell).casefold()
        return word in _ABSENT or word in self._words
