"""Parquet files. What one may unpack to is bounded by the memory limit of the process that reads it."""

import base64
import io
import re

import polars as pl

from livegraft.frames import plain_series
from livegraft.intake.errors import Refused
from livegraft.intake.table import NESTED, Cells, Table, check_names, check_size, check_unpacked, counted

# Polars cannot open a file whose zone is an offset of hours and minutes, such as +05:30. So in the file's Arrow
# schema, where text follows its length, such an offset is exchanged for that of a zone where nobody lives.
_ODD_OFFSET = re.compile(rb"(?<=\x06\0\0\0)[+-]\d\d:(?!00)\d\d")
_STAND_IN_OFFSET, _STAND_IN_ZONE = b"-12:00", "Etc/GMT+12"


def read_parquet(data: bytes) -> Table:
    try:
        data, offset = _without_odd_offset(data)
        source = pl.scan_parquet(io.BytesIO(data))
        dtypes, rows = source.collect_schema(), source.select(pl.len()).collect().item()
        check_size(rows, len(dtypes))
        check_names(dtypes)
        flat = [index for index, dtype in enumerate(dtypes.values()) if not dtype.is_nested()]
        frame = source.select(pl.nth(flat)).collect() if flat else pl.DataFrame()
        if flat and len(frame) != rows:
            raise ValueError("its metadata is damaged")
        check_unpacked(sum(map(_text_bytes, frame)))
        plain = {series.name: plain_series(_at_offset(series, offset)) for series in frame}
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError, OverflowError) as error:
        raise Refused(f"not a readable Parquet file: {str(error).partition(chr(10))[0][:200]}") from None
    columns = {name: series for name, series in plain.items() if not series.dtype.is_nested()}
    nested: Cells = [NESTED] * rows if len(columns) < len(dtypes) else []
    # pandas saves an index that has no name under this one.
    names = [name for name in dtypes if name != "__index_level_0__" or not dtypes[name].is_integer()]
    return Table({name: columns.get(name, nested) for name in names}, counted(rows))


def _text_bytes(series: pl.Series) -> int:
    """A dictionary can repeat one long text in every row, which takes no memory until it is read."""
    if series.dtype not in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
        return 0
    cells = series.alias("cells")
    sizes = cells.bin.size() if cells.dtype == pl.Binary else cells.cast(pl.String).str.len_bytes()
    return int(sizes.cast(pl.Int64).sum())


def _without_odd_offset(data: bytes) -> tuple[bytes, str | None]:
    encoded = pl.read_parquet_metadata(io.BytesIO(data)).get("ARROW:schema", "").encode()
    schema = base64.b64decode(encoded)
    if (offset := _ODD_OFFSET.search(schema)) is None:
        return data, None
    return data.replace(encoded, base64.b64encode(_ODD_OFFSET.sub(_STAND_IN_OFFSET, schema))), offset[0].decode()


def _at_offset(series: pl.Series, offset: str | None) -> pl.Series:
    if offset is None or getattr(series.dtype, "time_zone", None) != _STAND_IN_ZONE:
        return series
    in_utc = series.alias("cells").dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return plain_series(in_utc.dt.offset_by(f"{offset[:3]}h{offset[4:]}m")) + offset
