"""Turns arrays, frames and options into what the C++ library takes."""

import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Matrix = NDArray[np.floating[Any]]
_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32))


class Column(NamedTuple):
    values: Values  # Numbers, or positions in `texts`.
    texts: list[str]
    category: bool = False
    date: bool = False


def as_values(values: Any) -> Values:
    array = np.asarray(values, np.float64, "C")
    return array if array.flags.aligned else array.copy()


def as_matrix(x: Any) -> Matrix:
    """Aligned float64 and float32 arrays are used as they are."""
    matrix = np.asarray(x)
    if matrix.dtype not in _IN_PLACE or not matrix.flags.aligned:
        matrix = matrix.astype(np.float64)
    if matrix.ndim not in (1, 2):
        raise ValueError(f"the predictors have {matrix.ndim} dimensions, but must have 1 or 2")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _text_column(codes: Any, texts: Any, category: bool) -> Column:
    values = np.where(codes >= 0, codes, np.nan)
    return Column(as_values(values), [str(text) for text in texts], category)


def _from_array(values: Any) -> Column:
    array = np.atleast_1d(values)
    if array.ndim > 1:
        raise ValueError(f"a column must have 1 dimension, but one has the shape {array.shape}")
    if array.dtype.kind == "M":
        days = (array - np.datetime64(0, "D")) / np.timedelta64(1, "D")
        return Column(as_values(days), [], date=True)
    if array.dtype.kind == "m":
        return Column(as_values(array / np.timedelta64(1, "D")), [])
    if array.dtype.kind in "biuf":
        return Column(as_values(array), [])
    known: dict[Any, int] = {None: -1}
    codes = [known.setdefault(item, len(known) - 1) for item in array.tolist()]
    return _text_column(np.array(codes), list(known)[1:], category=False)


def _from_pandas(series: Any) -> Column:
    if series.dtype.kind in "biuf":
        return Column(as_values(series.to_numpy(np.float64, na_value=np.nan)), [])
    if series.dtype.kind in "Mm":
        zoned = getattr(series.dtype, "tz", None) is not None
        return _from_array(series.dt.tz_convert(None) if zoned else series)
    codes, texts = series.factorize()
    return _text_column(codes, texts, category=series.dtype.name == "category")


def _from_polars(series: Any) -> Column:
    import polars as pl

    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return Column(as_values(series.cast(pl.Float64).to_numpy()), [])
    if series.dtype.is_temporal():
        return _from_array(series.to_numpy())
    strings = series.cast(pl.String)
    # A sample usually holds every level, which spares a pass.
    for sample in (strings.gather_every(1 + len(strings) // 20_000), strings):
        texts = sample.drop_nulls().unique()
        coding = pl.first().cast(pl.Enum(texts), strict=False).to_physical().cast(pl.Float64)
        # A lazy query shares one column among threads.
        codes = strings.to_frame().lazy().select(coding).collect().to_series()
        if codes.null_count() == strings.null_count():
            break
    return Column(as_values(codes.to_numpy()), texts.to_list(), category=series.dtype != pl.String)


def _from_any(values: Any) -> Column:
    library = type(values).__module__.partition(".")[0]
    return {"pandas": _from_pandas, "polars": _from_polars}.get(library, _from_array)(values)


def is_table(data: Any) -> bool:
    paths = isinstance(data, list) and bool(data) and isinstance(data[0], str | os.PathLike)
    return paths or isinstance(data, str | os.PathLike | Mapping) or hasattr(data, "columns")


def as_table(data: Any) -> list[str] | tuple[list[str], Callable[[int], Column]]:
    """Paths, or a frame's names with a function that converts a column when it is needed."""
    if not is_table(data):
        raise TypeError("the data must be a frame, a mapping of columns, or the path of a table")
    if isinstance(data, str | os.PathLike | list):
        return [os.fspath(path) for path in (data if isinstance(data, list) else [data])]
    keys = list(data if isinstance(data, Mapping) else data.columns)
    names = [str(key) for key in keys]
    if len(set(names)) < len(names):
        raise ValueError("two columns have the same name; rename one")
    return names, lambda j: _from_any(data[keys[j]])


def as_tune_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Moves each option that holds several values to the list of that name."""
    result = dict(options)
    lists = {
        "alpha": "alphas",
        "alphas": "alphas",
        "p": "ps",
        "l1_ratio": "l1_ratios",
        "degree": "degrees",
        "step": "step_sizes",
    }
    for name, plural in lists.items():
        if (value := result.pop(name, None)) is not None:
            result[plural] = np.atleast_1d(value).tolist()
    return result
