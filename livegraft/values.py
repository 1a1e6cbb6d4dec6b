"""Values of any type as the JSON values that mean the same. The client and the server's readers both use it.

Neither pandas, Polars nor NumPy is imported before a value of theirs is met.
"""

import math
import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from typing import Any

_EPOCH = datetime(1970, 1, 1)
_MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
_WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]
_MONTHS_A_PERIOD = {"M": 1, "Q": 3, "Y": 12, "A": 12}
_SECONDS_A_PERIOD = {"D": 86_400, "h": 3600, "H": 3600, "min": 60, "T": 60, "s": 1, "S": 1, "ms": 1e-3, "us": 1e-6}
# pandas numbers the weeks that end on Sunday from the one that began so many days before 1970.
_DAYS_BEFORE_WEEK_ZERO = 10
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_UUID_PARTS = re.compile(r"(.{8})(.{4})(.{4})(.{4})(.{12})")


def plain(value: Any) -> Any:
    """None, a boolean, a finite number or text. Lists and mappings pass, for the server to judge."""
    if value is None or isinstance(value, str | int | list | tuple):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    kind = type(value).__name__
    if kind in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal):
        # A whole one may be an id, with more digits than a float keeps.
        return int(value) if value.is_finite() and value == value.to_integral_value() else plain(float(value))
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes):
        return _text_of_bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    if kind == "Period":
        return period_text(value.ordinal, value.freqstr)
    if kind in ("UUID", "Interval"):
        return str(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if hasattr(value, "dtype") and hasattr(value, "tolist"):
        return plain_array(value.reshape(-1)) if value.size != 1 else plain_array(value.reshape(1))[0]
    raise TypeError(f"cannot send {value!r}: a row holds numbers, text, booleans, times and None")


def plain_array(array: Any) -> list[Any]:
    """From a NumPy array of one dimension."""
    import numpy as np

    match array.dtype.kind:
        case "b" | "i" | "u" | "U":
            return list(array.tolist())
        case "f":
            # A Float32 stands for the decimal that prints it: -999.9, and not -999.9000244140625.
            wide = (array.astype(str) if array.itemsize < 8 else array).astype(float)
            return list(np.where(np.isfinite(wide), wide, np.array(None)).tolist())
        case "m":
            return plain_array(array / np.timedelta64(1, "s"))
        case "M" if np.datetime_data(array.dtype)[0] in ("Y", "M"):
            return [None if text == "NaT" else text for text in array.astype(str).tolist()]
        case "M" if np.datetime_data(array.dtype)[0] == "ns":
            array = array.astype("datetime64[us]")
    return [plain(value) for value in array.tolist()]


def period_text(number: int, frequency: str) -> str:
    """A pandas period, which is a count since 1970. One with no usual name is given by its first instant."""
    unit, _, end = frequency.lstrip("0123456789").partition("-")
    if unit in _MONTHS_A_PERIOD:
        # A fiscal year is numbered by the calendar year in which it ends.
        early = 11 - _MONTHS.index(end or "DEC")
        year, month = divmod(12 * 1970 + number * _MONTHS_A_PERIOD[unit] - early, 12)
        if unit == "M":
            return f"{year:04}-{month + 1:02}"
        return f"{year:04}Q{month // 3 + 1}" if unit == "Q" and not early else f"{year:04}-{month + 1:02}-01"
    if unit == "W":
        days = 7 * number - _DAYS_BEFORE_WEEK_ZERO + _WEEKDAYS.index(end or "SUN")
        return (_EPOCH + timedelta(days)).date().isoformat()
    if unit not in _SECONDS_A_PERIOD:
        raise ValueError(f"cannot read periods of the frequency {frequency!r}; convert them with to_timestamp()")
    start = _EPOCH + number * timedelta(seconds=_SECONDS_A_PERIOD[unit])
    return (start.date() if unit == "D" else start).isoformat()


def _text_of_bytes(data: bytes) -> str:
    """Some writers store text as bytes. Other bytes are spelt in hexadecimal, and sixteen of them as a UUID."""
    try:
        if not _CONTROL.search(text := data.decode()):
            return text
    except UnicodeDecodeError:
        pass
    return "-".join(uuid.groups()) if (uuid := _UUID_PARTS.fullmatch(data.hex())) else data.hex()
