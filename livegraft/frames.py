"""Data frames as columns of the types that JSON has, by the rules of `livegraft.values`."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from livegraft.values import period_text, plain, plain_array

if TYPE_CHECKING:
    import polars as pl


def is_frame(rows: object) -> bool:
    return hasattr(type(rows), "columns")


def eager(frame: Any) -> Any:
    """A pandas or Polars DataFrame, from those or from any other frame that narwhals knows."""
    if _library(frame) == "pandas" or (_library(frame) == "polars" and hasattr(frame, "height")):
        return frame
    import narwhals

    other = narwhals.from_native(frame)
    return (other.collect() if isinstance(other, narwhals.LazyFrame) else other).to_polars()


def plain_columns(frame: Any) -> "dict[str, list[Any] | pl.Series]":
    """From a pandas DataFrame as lists, or from a Polars one as Series. A named index is a column too."""
    if _library(frame) == "polars":
        return {series.name: plain_series(series) for series in frame}
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    names = [str(name) for name in frame.columns]
    if len(set(names)) < len(names):
        raise ValueError(f"the frame has two columns named {max(names, key=names.count)!r}")
    return {name: _pandas_cells(series) for name, (_, series) in zip(names, frame.items(), strict=True)}


def plain_series(series: "pl.Series") -> "pl.Series":
    """A nested one stays as it is."""
    import polars as pl

    series = series.alias("cells")  # Polars takes a name such as ^a$ for a pattern.
    dtype = series.dtype
    if isinstance(dtype, pl.BaseExtension):
        stored = series.ext.storage()
        if dtype.ext_name() != "pandas.period":
            return plain_series(stored)
        frequency = json.loads(dtype.ext_metadata() or "")["freq"]
        return _texts(None if number is None else period_text(number, frequency) for number in stored)
    if dtype in (pl.Binary, pl.Object):
        return _texts(None if value is None else str(value) for value in map(plain, series))
    if dtype == pl.Duration:
        return pl.Series(series.dt.total_microseconds().to_numpy() / 1e6, nan_to_null=True)
    if isinstance(dtype, pl.Datetime):
        return series.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "%:z" * bool(dtype.time_zone))
    if dtype.is_temporal():
        return series.dt.to_string("iso")
    if dtype == pl.Float16:
        return pl.Series(plain_array(series.to_numpy()), dtype=pl.Float64)
    if dtype.is_decimal() and (series == series.floor()).all():
        return series.cast(pl.Int128)
    if dtype.is_decimal() or dtype == pl.Float32:
        return series.cast(pl.String).cast(pl.Float64)
    return series if dtype.is_numeric() or dtype.is_nested() or dtype == pl.Boolean else series.cast(pl.String)


def _library(frame: object) -> str:
    """Of a subclass too, such as a GeoDataFrame."""
    libraries = {each.__module__.partition(".")[0] for each in type(frame).__mro__}
    return next((name for name in ("pandas", "polars") if name in libraries), "")


def _texts(texts: Iterable[str | None]) -> "pl.Series":
    import polars as pl

    return pl.Series(list(texts), dtype=pl.String)


def _pandas_cells(series: Any) -> list[Any]:
    dtype = series.dtype
    if hasattr(dtype, "categories"):
        names = [*_pandas_cells(dtype.categories), None]
        return [names[code] for code in series.array.codes.tolist()]
    if dtype.kind == "f":
        return plain_array(series.to_numpy(getattr(dtype, "numpy_dtype", None), na_value=float("nan")))
    # As an array, whole numbers with a gap would become floats, and times in a zone would lose it.
    is_numpy = type(dtype).__module__.startswith("numpy")
    return plain_array(series.to_numpy()) if is_numpy else [plain(value) for value in series.tolist()]
