"""The input columns that a spec can name."""

import zlib
from dataclasses import dataclass

# Codes stay exact in the float32 signals that carry them.
CODE_RANGE = 1 << 24


@dataclass(frozen=True)
class Column:
    name: str
    is_category: bool = False
    is_past: bool = False
    # The first values seen, so that a spec can name them. Later ones work too, by their code alone.
    values: tuple[str, ...] = ()


def category_code(text: str) -> float:
    """A category value as a number. It needs no table, so any number of values takes no memory."""
    return float(zlib.crc32(text.encode(errors="replace")) % CODE_RANGE)
