"""Calls talweg's C++ API on NumPy arrays, in place."""

import ctypes
import functools
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from .timing import Timed

BUILD = Path(os.environ["TALWEG_BUILD_DIR"])


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(BUILD / "lib/libtalweg_bench.so"))
    library.talweg_bench.restype = ctypes.c_char_p
    return library


def _describe(array: np.ndarray) -> dict[str, Any]:
    matrix = array if array.ndim == 2 else array[:, None]
    return {
        "address": matrix.ctypes.data,
        "bytes": matrix.itemsize,
        "shape": matrix.shape,
        "strides": [stride // matrix.itemsize for stride in matrix.strides],
    }


def talweg(task: str, **request: Any) -> Timed:
    """Runs one task of bridge.cpp, which times it."""
    text = json.dumps({"task": task, **request}, default=_describe)
    reply = json.loads(_library().talweg_bench(text.encode()))
    if "error" in reply:
        raise RuntimeError(reply["error"])
    return Timed(reply["seconds"], np.array(reply["coefficients"]))
