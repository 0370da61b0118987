"""talweg through Python, C++ and the command line."""

import ctypes
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np

import talweg

from .timing import Contender, Timed, timed

BUILD = Path(os.environ["TALWEG_BUILD_DIR"])
PROGRAM = BUILD / "bin/talweg"

_probes = ctypes.CDLL(str(BUILD / "lib/libtalweg_bench.so"))
_array = np.ctypeslib.ndpointer(np.float64)
_probes.time_fit.argtypes = [ctypes.c_void_p, _array, *[ctypes.c_int64] * 6, _array]
_probes.read_all.argtypes = [_array, ctypes.c_int64]
_probes.time_fit.restype = _probes.read_all.restype = ctypes.c_double


def coefficients(fitted: Any) -> np.ndarray:
    """An estimator's, with any intercept first."""
    return (
        np.append(fitted.intercept_, fitted.coef_)
        if fitted.fit_intercept
        else np.ravel(fitted.coef_)
    )


def fitting(estimator: Any, x: np.ndarray, y: np.ndarray, repeats: int = 1) -> Contender:
    return timed(lambda: coefficients(estimator.fit(x, y)), repeats)


def in_python(x: np.ndarray, y: np.ndarray, repeats: int = 1, **options: Any) -> Contender:
    return fitting(talweg.Regressor(backend="cpu", **options), x.reshape(len(x), -1), y, repeats)


def in_cpp(x: np.ndarray, y: np.ndarray, repeats: int) -> Contender:
    found = np.empty(x.shape[1])
    layout = (*x.shape, *(stride // x.itemsize for stride in x.strides), x.itemsize)
    return lambda: Timed(
        _probes.time_fit(x.ctypes.data, y.astype(float), *layout, repeats, found), found
    )


def only_reading(*arrays: np.ndarray) -> Contender:
    def read() -> list[float]:
        for array in arrays:
            _probes.read_all(array, array.size)
        return []

    return timed(read)


def command(*arguments: Any, launcher: tuple[str, ...] = ()) -> str:
    words = [str(word) for word in (*launcher, PROGRAM, *arguments, "--quiet")]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def fit_command(*arguments: Any, launcher: tuple[str, ...] = ()) -> Contender:
    """The whole process, from start to exit."""
    return timed(
        lambda: json.loads(command(*arguments, "--json", launcher=launcher))["coefficients"]
    )
