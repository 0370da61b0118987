"""Turns arrays, frames and options into what the C++ library takes."""

import os
from collections.abc import Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ._columns import Columns, is_pandas, unmasked
from ._core import InputError
from ._cuda import on_host

Matrix = NDArray[np.floating[Any]]
_IN_PLACE = (np.dtype(np.float64), np.dtype(np.float32))


def _type_names(array: Any) -> set[str]:
    if isinstance(array, list | tuple):
        types = [np.asarray(array[:1]).dtype]
    elif hasattr(array, "dtype"):
        types = [array.dtype]
    elif hasattr(array, "dtypes"):
        types = list(array.dtypes)
    else:
        types = getattr(getattr(array, "schema", None), "types", [])
    names = {str(each).lower() for each in set(types)}
    # Before version 3, pandas holds text as objects.
    if "object" in names and is_pandas(array) and str in map(type, np.ravel(array.iloc[:1])):
        names.add("string")
    return names


def as_numbers(array: Any) -> Any:
    """Fills a mask with NaN. Refuses what could become numbers only by a guess."""
    array = on_host(array)
    types = _type_names(array)
    if any(name.startswith(("date", "time", "duration")) for name in types):
        raise InputError(
            "dates and durations have no one unit; convert them to numbers, "
            "or name them in a formula for talweg.fit, which counts days"
        )
    if any(name.startswith(("str", "large_string")) for name in types):
        raise InputError(
            "a column holds text; convert it to numbers, or use talweg.fit, "
            "which makes it a category"
        )
    return unmasked(array)


def is_sparse(x: Any) -> bool:
    return hasattr(type(x), "tocsr")


def _as_compressed_rows(x: Any) -> Any:
    if x.ndim != 2:
        raise ValueError(f"a sparse matrix has {x.ndim} dimensions, but must have 2")
    rows = x.tocsr()
    if rows.dtype not in _IN_PLACE:
        rows = rows.astype(np.float64)
    if not rows.has_canonical_format:
        rows = rows.copy() if rows is x else rows
        rows.sum_duplicates()
    return rows


def as_matrix(x: Any) -> Matrix:
    """Aligned float64 and float32 arrays are used as they are, and so are sorted CSR matrices."""
    if is_sparse(x):
        return cast(Matrix, _as_compressed_rows(x))
    usable = type(x) is np.ndarray and x.dtype in _IN_PLACE
    matrix = np.asarray(x if usable else as_numbers(x))
    if matrix.dtype not in _IN_PLACE or not matrix.flags.aligned:
        matrix = matrix.astype(np.float64)
    if matrix.ndim not in (1, 2):
        raise ValueError(f"the predictors have {matrix.ndim} dimensions, but must have 1 or 2")
    return matrix if matrix.ndim == 2 else matrix[:, None]


def _is_arrow_table(data: Any) -> bool:
    column = hasattr(data, "dtype") or hasattr(data, "chunks")
    return hasattr(type(data), "__arrow_c_stream__") and not column


def is_table(data: Any) -> bool:
    if is_sparse(data):
        return False
    if isinstance(data, list):
        return bool(data) and isinstance(data[0], str | os.PathLike)
    if isinstance(data, str | os.PathLike | Mapping):
        return True
    return _is_arrow_table(data) or hasattr(data, "columns")


def as_table(data: Any) -> Any:
    """Paths, an Arrow stream, or names with a function that converts a column when it is needed."""
    if not is_table(data):
        raise TypeError("the data must be a frame, a mapping of columns, or the path of a table")
    if isinstance(data, str | os.PathLike | list):
        return [os.fspath(path) for path in (data if isinstance(data, list) else [data])]
    # pandas' own stream needs pyarrow, and has the index as a column.
    if not is_pandas(data) and _is_arrow_table(data):
        return data.__arrow_c_stream__()
    columns = Columns(data)
    return columns.names, columns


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
