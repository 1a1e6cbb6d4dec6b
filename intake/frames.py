"""Files that Polars holds. It is slow to import, so this module is loaded only for them."""

import io
from collections.abc import Sequence

import numpy as np
import polars as pl

from livegraft.intake.errors import Refused
from livegraft.intake.parquet_size import rows_of_parquet
from livegraft.intake.sheets import table_of_sheet
from livegraft.intake.table import NESTED, Cells, Table, check_names, check_size, check_unpacked, counted


def read_parquet(data: bytes) -> Table:
    try:
        rows = rows_of_parquet(data)
        source = pl.scan_parquet(io.BytesIO(data))
        dtypes = source.collect_schema()
        check_size(rows, len(dtypes))
        check_names(dtypes)
        flat = [index for index, dtype in enumerate(dtypes.values()) if not dtype.is_nested()]
        frame = source.select(pl.nth(flat)).collect() if flat else pl.DataFrame()
        if flat and len(frame) != rows:
            raise ValueError("its metadata is damaged")
        columns = {series.name: _plain(series) for series in frame}
        # A dictionary can repeat one long text in every row.
        texts = (series for series in columns.values() if series.dtype == pl.String)
        check_unpacked(sum(int(text.str.len_bytes().cast(pl.Int64).sum()) for text in texts))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError, ValueError) as error:
        raise Refused(f"not a readable Parquet file: {str(error).partition(chr(10))[0][:200]}") from None
    nested: Cells = [NESTED] * rows if len(flat) < len(dtypes) else []
    # pandas saves an index that has no name under this one.
    names = [name for name in dtypes if name != "__index_level_0__" or not dtypes[name].is_integer()]
    return Table({name: columns.get(name, nested) for name in names}, counted(rows))


def table_of_frame(frame: pl.DataFrame, header: Sequence[str], notes: Sequence[str]) -> Table:
    """From the rows below a header."""
    columns = [_plain(series) for series in frame]
    is_filled = np.zeros(len(frame), np.bool_)
    for series in columns:
        filled = series.str.strip_chars() != "" if series.dtype == pl.String else series.is_not_null()
        is_filled |= filled.fill_null(False).to_numpy()
        if is_filled.all():
            return table_of_sheet(header, columns, counted(len(frame)), notes)
    rows = np.flatnonzero(is_filled)
    return table_of_sheet(header, [series.gather(rows) for series in columns], rows + 1, notes)


def _plain(series: pl.Series) -> pl.Series:
    """With only the types that JSON has."""
    series = series.alias("cells")  # Polars takes a name such as ^a$ for a pattern.
    dtype = series.dtype
    if dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    if dtype.is_temporal():
        return series.dt.to_string("iso")
    if dtype.is_decimal():
        return series.cast(pl.Float64)
    return series if dtype.is_numeric() or dtype == pl.Boolean else series.cast(pl.String)
