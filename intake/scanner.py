"""Sorts the values of flat JSON rows into columns, without making an object of each row.

It reads only short decimals itself. Every other value is copied out for the JSON library, which also checks it.
"""

import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from livegraft.builder.compiled import Indexes, Numbers, constants, inline, kernel, routine

Bytes = NDArray[np.uint8]
Words = NDArray[np.uint64]
# Unsigned indexes need no test for wrapping around.
Places = NDArray[np.uint32]

# Up to this many digits a whole number is exact, and so is its quotient by a power of ten (Clinger 1990).
_EXACT_DIGITS = 15
_TENS = 10.0 ** np.arange(_EXACT_DIGITS + 1)
_NULL = np.frombuffer(b"null", np.uint8)
_IS_SPACE = np.isin(np.arange(256), list(b" \t\r\n"))
_IS_BARE = np.isin(np.arange(256), list(b"0123456789+-.eEtrufalsn"))
# In place of a position in the text.
_FAILED = -1
_WORD = 8
_decode_numbers = msgspec.json.Decoder(list[float | None]).decode


@constants
class _Byte:
    # END is put after the text. No loop goes past it.
    END, QUOTE, BACKSLASH, COMMA, MINUS, POINT, ZERO, OPEN, CLOSE = b'\0"\\,-.0{}'


class _Keys(NamedTuple):
    """Each way to spell a column's name, with its quotes and the colon."""

    # In words of eight bytes, each with a mask of the bytes that count. A key starts a word.
    words: Words
    masks: Words
    starts: Places
    lengths: Places
    columns: Places
    # The columns before this one hold numbers.
    numbers: int
    width: int


class _Found(NamedTuple):
    numbers: Numbers  # [row, column]
    # [column, row]: where a value begins that is left to the library; 0 for none, and `_FAILED` if it was read.
    starts: Indexes
    # For each key and for the start of a row, the key that came next the last time.
    following: Places


class Scanner:
    def __init__(self, numbers: Sequence[str], others: Sequence[str], most_cells: int) -> None:
        """The names of the columns that may hold only numbers, and of those that may hold any plain value."""
        self._most_cells = most_cells
        spelt = {
            json.dumps(name, ensure_ascii=escaped).encode() + b":": column
            for column, name in enumerate([*numbers, *others])
            for escaped in (False, True)
        }
        sizes = [-(-len(key) // _WORD) for key in spelt]
        self._keys = _Keys(
            _in_words(spelt),
            _in_words(b"\xff" * len(key) for key in spelt),
            np.cumsum([0, *sizes], dtype=np.uint32),
            np.fromiter(map(len, spelt), np.uint32),
            np.fromiter(spelt.values(), np.uint32),
            len(numbers),
            len(numbers) + len(others),
        )

    def scan(self, rows: bytes | memoryview) -> tuple[Numbers, list[list[Any]]] | None:
        """From objects between commas: the numbers by row, and the cells of each other column. Absent is null.

        None for anything else, such as an unknown key or a nested value.
        """
        text = b"".join([rows, bytes(_WORD)])
        words = np.ndarray(len(rows) + 1, np.uint64, text, strides=(1,))
        ended = np.frombuffer(text, np.uint8, len(words))
        numbers, places, long_numbers, others = _scan(ended, words, self._keys, self._most_cells)
        if not (count := len(numbers)):
            return None
        try:
            numbers.ravel()[places] = _decode_numbers(b"[%b]" % long_numbers[:-1].tobytes())
            cells = msgspec.json.decode(b"[%b]" % others[:-1].tobytes())
        except (msgspec.DecodeError, UnicodeError):
            return None
        return numbers, [cells[start : start + count] for start in range(0, len(cells), count)]


def _in_words(texts: Iterable[bytes]) -> Words:
    return np.frombuffer(b"".join(text + bytes(-len(text) % _WORD) for text in texts), np.uint64)


@inline
def _byte(text: Bytes, at: int) -> int:
    return int(text[np.uint64(at)])


@inline
def _past_space(text: Bytes, at: int) -> int:
    while _IS_SPACE[_byte(text, at)]:
        at += 1
    return at


@inline
def _past_digits(text: Bytes, at: int, whole: int) -> tuple[int, int]:
    while 0 <= _byte(text, at) - _Byte.ZERO <= 9:
        at, whole = at + 1, (10 * whole + _byte(text, at) - _Byte.ZERO) & ((1 << 56) - 1)
    return at, whole


@inline
def _past_short_number(text: Bytes, at: int) -> tuple[int, float]:
    first = at + (_byte(text, at) == _Byte.MINUS)
    point, whole = _past_digits(text, first, 0)
    end, decimals = point, 0
    if _byte(text, point) == _Byte.POINT:
        end, whole = _past_digits(text, point + 1, whole)
        decimals = end - point - 1
    is_valid = point > first and (point == first + 1 or _byte(text, first) != _Byte.ZERO) and end != point + 1
    if not is_valid or point - first + decimals > _EXACT_DIGITS or _IS_BARE[_byte(text, end)]:
        return _FAILED, np.nan
    return end, (-whole if first > at else whole) / _TENS[decimals]


@routine
def _past_value(text: Bytes, at: int) -> int:
    end = at + 1
    if _byte(text, at) != _Byte.QUOTE:
        while _IS_BARE[_byte(text, end - 1)]:
            end += 1
        return end - 1 if end - 1 > at else _FAILED
    while _byte(text, end) != _Byte.QUOTE:
        end += _byte(text, end) == _Byte.BACKSLASH
        if _byte(text, end) == _Byte.END:
            return _FAILED
        end += 1
    return end + 1


@inline
def _is_key(words: Words, at: int, keys: _Keys, key: int) -> bool:
    for word in range(keys.starts[key], keys.starts[np.uint32(key + 1)]):
        if words[np.uint64(at)] & keys.masks[word] != keys.words[word]:
            return False
        at += _WORD
    return True


@routine
def _find_key(words: Words, at: int, keys: _Keys) -> int:
    for key in range(len(keys.columns)):
        if _is_key(words, at, keys, key):
            return key
    return _FAILED


@routine
def _past_row(text: Bytes, words: Words, at: int, keys: _Keys, found: _Found, row: int) -> int:
    """From just inside its brace."""
    at, before = _past_space(text, at), np.uint32(len(keys.columns))
    if _byte(text, at) == _Byte.CLOSE:
        return at + 1
    while True:
        if not _is_key(words, at, keys, found.following[before]):
            other = _find_key(words, at, keys)
            if other == _FAILED:
                return _FAILED
            found.following[before] = other
        before = found.following[before]
        column, start, at = keys.columns[before], _past_space(text, at + keys.lengths[before]), _FAILED
        if found.starts[column, row]:
            return _FAILED
        if column < keys.numbers:
            at, found.numbers[row, column] = _past_short_number(text, start)
        found.starts[column, row] = start if at == _FAILED else _FAILED
        if at == _FAILED:
            at = _past_value(text, start)
        if at == _FAILED:
            return _FAILED
        at = _past_space(text, at)
        if _byte(text, at) != _Byte.COMMA:
            return at + 1 if _byte(text, at) == _Byte.CLOSE else _FAILED
        at = _past_space(text, at + 1)


@routine
def _read_rows(text: Bytes, words: Words, keys: _Keys, found: _Found) -> int:
    """How many there are, or 0 if it gives up."""
    at = _past_space(text, 0)
    for row in range(len(found.numbers)):
        at = _past_row(text, words, at + 1, keys, found, row) if _byte(text, at) == _Byte.OPEN else _FAILED
        if at == _FAILED:
            break
        at = _past_space(text, at)
        if _byte(text, at) != _Byte.COMMA:
            return row + 1 if at == len(text) - 1 else 0
        at = _past_space(text, at + 1)
    return 0


@routine
def _copy_value(text: Bytes, start: int, copies: Bytes, at: int) -> int:
    """With a comma after it."""
    value, copy = text[start : _past_value(text, start)] if start else _NULL, copies[at:]
    for index in range(len(value)):
        copy[index] = value[index]
    copy[len(value)] = _Byte.COMMA
    return at + len(value) + 1


@kernel
def _scan(text: Bytes, words: Words, keys: _Keys, most_cells: int) -> tuple[Numbers, Indexes, Bytes, Bytes]:
    """The numbers; the places of those that it left, and their text; the text of the other columns.

    `words` has the eight bytes from each place in the text on.
    """
    room = 0
    for at in range(len(text)):
        room += text[at] == _Byte.OPEN
    room = room if keys.width and room * keys.width <= most_cells else 0
    following = np.zeros(len(keys.starts), np.uint32)
    found = _Found(np.full((room, keys.numbers), np.nan), np.zeros((keys.width, room), np.int32), following)
    rows = _read_rows(text, words, keys, found)
    places = np.empty(rows * keys.numbers, np.int32)
    copies = np.empty(len(text) + rows * (keys.width - keys.numbers) * (len(_NULL) + 1), np.uint8)
    at = middle = count = 0
    for column in range(keys.width):
        for row in range(rows):
            if column >= keys.numbers:
                at = _copy_value(text, found.starts[column, row], copies, at)
            elif found.starts[column, row] > 0:
                at = middle = _copy_value(text, found.starts[column, row], copies, at)
                places[count], count = row * keys.numbers + column, count + 1
    return found.numbers[:rows], places[:count], copies[:middle], copies[middle:at]
