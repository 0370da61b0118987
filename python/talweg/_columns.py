"""Columns of pandas frames and of mappings, which need no Arrow library."""

import datetime
import decimal
import numbers
import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._core import InputError

Values = NDArray[np.float64]
_FIRST_INEXACT_INTEGER = 2**53


class Column(NamedTuple):
    values: Values  # Numbers, or positions in `texts`.
    texts: list[str]
    category: bool = False
    date: bool = False
    boolean: bool = False
    single: bool = False  # The numbers came as float32.


def unmasked(array: Any) -> Any:
    """A masked array with NaN where it is masked, or anything else as it is."""
    if not isinstance(array, np.ma.MaskedArray):
        return array
    if not np.ma.is_masked(array):
        return array.data
    if array.dtype.kind != "f":
        array = array.astype(np.float64 if array.dtype.kind in "biu" else object)
    return np.ma.filled(array, np.nan)


def as_values(values: Any) -> Values:
    array = np.asarray(unmasked(values), np.float64, "C")
    return array if array.flags.aligned else array.copy()


def _is_null(item: Any) -> bool:
    return item is None or item is np.ma.masked or type(item).__name__ == "NAType" or item != item


def _spelling(item: Any) -> str:
    if isinstance(item, bytes):
        return item.decode()
    if isinstance(item, float | np.floating) and float(item).is_integer():
        return str(int(item))
    return str(item).removesuffix(" 00:00:00") if isinstance(item, datetime.date) else str(item)


def _days(item: Any) -> float:
    if isinstance(item, datetime.timedelta | np.timedelta64):
        return float(np.timedelta64(item, "us") / np.timedelta64(1, "D"))
    if getattr(item, "tzinfo", None) is not None:
        item = item.astimezone(datetime.timezone.utc).replace(tzinfo=None)
    return float((np.datetime64(item, "us") - np.datetime64(0, "D")) / np.timedelta64(1, "D"))


def _kind(item: Any) -> str:
    kinds: dict[str, Any] = {
        "truth values": bool | np.bool_,
        "durations": datetime.timedelta | np.timedelta64,
        "numbers": numbers.Real | decimal.Decimal,
        "dates": datetime.date | np.datetime64,
    }
    return next((kind for kind, types in kinds.items() if isinstance(item, types)), "text")


def _spread(codes: Any, meanings: Any) -> Values:
    """Each row's meaning, where a code of −1 is missing."""
    return as_values(np.append(as_values(meanings), np.nan)[codes])


def _from_objects(name: str, codes: Any, items: list[Any], levels: bool) -> Column:
    """Rows that are positions in a list of different objects, whose types say what they are."""
    kinds = {_kind(item) for item in items}
    long = kinds == {"numbers"} and any(abs(item) >= _FIRST_INEXACT_INTEGER for item in items)
    if kinds == {"text"} or (levels and (long or len(kinds) > 1)):
        return Column(_spread(codes, np.arange(len(items))), [_spelling(item) for item in items])
    if kinds <= {"numbers", "truth values"}:
        return Column(_spread(codes, items), [], boolean=kinds == {"truth values"})
    if len(kinds) > 1:
        raise InputError(
            f"column {name} mixes {' and '.join(sorted(kinds))}; "
            "make them one type, as with pandas.to_numeric or astype(str)"
        )
    return Column(_spread(codes, [_days(item) for item in items]), [], date=kinds == {"dates"})


def _from_array(name: str, values: Any, levels: bool) -> Column:
    array = np.atleast_1d(values)
    if array.ndim > 1:
        raise ValueError(f"a column must have 1 dimension, but {name} has the shape {array.shape}")
    kind = array.dtype.kind
    if kind in "Mm":
        span = array - np.datetime64(0, "D") if kind == "M" else array
        return Column(as_values(span / np.timedelta64(1, "D")), [], date=kind == "M")
    if kind in "biuf":
        converted = as_values(array)
        # NumPy would round long codes, and so merge them.
        if not (levels and (np.abs(converted) >= _FIRST_INEXACT_INTEGER).any()):
            return Column(
                converted, [], boolean=kind == "b", single=kind == "f" and array.itemsize < 8
            )
    if kind == "c":
        raise InputError(f"column {name} holds complex numbers")
    # A list keeps its own objects, since NumPy would write its NaN and its numbers as text.
    rows = values if isinstance(values, list | tuple) else array.tolist()
    known: dict[Any, int] = {}
    codes = np.array([known.setdefault(item, len(known)) for item in rows], np.intp)
    present = np.array([not _is_null(item) for item in known], bool)
    items = [item for item, kept in zip(known, present, strict=True) if kept]
    return _from_objects(name, np.where(present, present.cumsum() - 1, -1)[codes], items, levels)


def _from_pandas(name: str, series: Any, levels: bool) -> Column:
    kind = series.dtype.kind
    if series.dtype.name == "category":
        texts = [_spelling(level) for level in series.cat.categories]
        codes = series.cat.codes.to_numpy()
        return Column(as_values(np.where(codes >= 0, codes, np.nan)), texts, category=True)
    if kind in "Mm":
        zoned = getattr(series.dtype, "tz", None) is not None
        return _from_array(name, series.dt.tz_convert(None) if zoned else series, levels)
    if isinstance(series.dtype, np.dtype) and kind != "O":
        return _from_array(name, series.to_numpy(), levels)
    if kind in "biuf" and not levels:
        single = "float32" in str(series.dtype).lower()
        values = as_values(series.to_numpy(np.float64, na_value=np.nan))
        return Column(values, [], boolean=kind == "b", single=single)
    codes, items = series.factorize()
    return _from_objects(name, codes, items.tolist(), levels)


def is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc")


def _from_any(name: str, values: Any, levels: bool) -> Any:
    library = type(values).__module__.partition(".")[0]
    # These libraries' bare arrays have less to offer than their columns.
    if library == "pandas" and hasattr(values, "dtype") and not is_pandas(values):
        values = sys.modules[library].Series(values)
    elif library == "pyarrow" and hasattr(values, "buffers"):
        values = sys.modules[library].chunked_array([values])
    if is_pandas(values) and not hasattr(values.dtype, "pyarrow_dtype"):
        return _from_pandas(name, values, levels)
    if hasattr(values, "__arrow_c_stream__"):
        return values.__arrow_c_stream__()
    return _from_array(name, values, levels)


class Columns:
    """Converts a column of a pandas frame or of a mapping, when the library asks for it."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._keys = list(data if isinstance(data, Mapping) else data.columns)
        self._indexed: tuple[str, Any] | None = None
        self.names = [str(key) for key in self._keys]
        if len(set(self.names)) < len(self.names):
            raise ValueError("two columns have the same name; rename one")

    def __call__(self, j: int, levels: bool) -> Any:
        """A Column or an Arrow stream. With `levels`, different values must stay different."""
        name, values = self.names[j], self._data[self._keys[j]]
        if is_pandas(values):
            self._require_same_index(name, values.index)
        try:
            return _from_any(name, values, levels)
        except TypeError as error:
            raise InputError(
                f"column {name} does not hold numbers, text or dates: {error}"
            ) from None

    def _require_same_index(self, name: str, index: Any) -> None:
        """pandas pairs rows by label and talweg by position, so the two must agree."""
        first, known = self._indexed = self._indexed or (name, index)
        if not index.equals(known):
            raise InputError(
                f"columns {first} and {name} have different indexes; pair their rows by label "
                "with pandas.DataFrame(data), or by position with to_numpy()"
            )
