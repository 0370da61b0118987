"""Arrays that are on a GPU, from any library that has DLPack."""

import contextlib
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core

_CUDA_MEMORY = (2, 13)  # DLPack's codes for plain and managed memory.
_LEGACY_DEFAULT_STREAM = 1  # All of talweg's work on an array is queued there.
_LABEL_TYPES = ("float64", "float32", "int64", "int32", "int16", "int8", "uint8", "bool")


def is_cuda(array: Any) -> bool:
    if type(array) is np.ndarray or not hasattr(type(array), "__dlpack_device__"):
        return False
    try:
        return array.__dlpack_device__()[0] in _CUDA_MEMORY
    except (TypeError, ValueError):  # As from an Arrow array with gaps, which DLPack cannot hold.
        return False


def _library(array: Any) -> Any:
    """The module whose `from_dlpack` makes such arrays, if there is one."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    packages = (sys.modules.get(each.__module__.partition(".")[0]) for each in type(array).__mro__)
    return next((package for package in packages if hasattr(package, "from_dlpack")), None)


@dataclass(frozen=True)
class CudaArray:
    """Another library's array, borrowed. Its work so far comes before any of talweg's."""

    exported: Any
    shape: tuple[int, ...]
    dtype: str
    gapless: bool
    library: Any

    @staticmethod
    def of(array: Any) -> "CudaArray":
        if isinstance(array, CudaArray):
            return array
        library = _library(array)
        with contextlib.ExitStack() as stack:
            if getattr(library, "__name__", "") == "torch":
                # It exports only from its current card, and nothing that has a gradient.
                stack.enter_context(library.cuda.device(array.device))
                array = array.detach()
            exported, shape, dtype, gapless = _core.adopt(
                array.__dlpack__(stream=_LEGACY_DEFAULT_STREAM)
            )
        return CudaArray(exported, tuple(shape), dtype, gapless, library)

    def __dlpack__(self, **options: Any) -> Any:
        return self.exported.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind, card = self.exported.__dlpack_device__()
        return kind, card

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        """A copy on the host."""
        if len(self.shape) > 2:
            raise ValueError(f"an array has {len(self.shape)} dimensions, but may have at most 2")
        return _core.to_host(self).reshape(self.shape, order="F").astype(dtype or self.dtype)

    def as_float64(self, labels: tuple[float, float] | None = None) -> "CudaArray":
        """With `labels`, those two become 0 and 1, and any other value −1."""
        if self.dtype == "float64" and self.gapless and labels is None:
            return self
        converted = _core.to_float64(self, labels)
        return CudaArray(converted, self.shape, "float64", len(self.shape) == 1, self.library)


def on_host(array: Any) -> Any:
    return np.asarray(CudaArray.of(array)) if is_cuda(array) else array


def as_cuda_matrix(x: Any) -> CudaArray:
    matrix = CudaArray.of(x)
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise ValueError(f"X has the shape {matrix.shape}, but it must have rows and columns")
    if matrix.dtype not in ("float64", "float32"):
        raise ValueError(f"X holds {matrix.dtype}, but on a GPU it must be float64 or float32")
    return matrix


def beside(matrix: Any, vector: Any, name: str, several: bool = False) -> Any:
    """A vector, or `several`, for the rows of `matrix`. It stays on a GPU only beside them."""
    if not is_cuda(vector):
        return vector
    found = CudaArray.of(vector)
    suits = found.ndim == 1 or (several and found.ndim == 2 and found.shape[1] > 1)
    if not (isinstance(matrix, CudaArray) and suits and len(found) == len(matrix)):
        return np.asarray(found)
    cards = [array.__dlpack_device__()[1] for array in (matrix, found)]
    if cards[0] != cards[1]:
        raise ValueError(f"X is on GPU {cards[0]}, but {name} is on GPU {cards[1]}")
    return found


def two_classes(labels: CudaArray) -> tuple[NDArray[Any], CudaArray] | None:
    """The two whole numbers that the labels are, and whether each row has the second."""
    low, high = _core.range_of(labels.as_float64())
    if not (low < high and low.is_integer() and high.is_integer() and max(-low, high) < 2**53):
        return None
    target = labels.as_float64((low, high))
    return (np.array([low, high], labels.dtype), target) if _core.range_of(target)[0] == 0 else None


def predict(
    fit: _core.Fit, x: CudaArray, kind: str, classes: NDArray[Any] | None = None
) -> tuple[NDArray[Any], bool]:
    """An array of x's own library and precision, or of `classes`; and whether all were finite."""
    dtype, labels = x.dtype, [0.0, 1.0]
    if classes is not None:
        if classes.dtype.name not in _LABEL_TYPES:
            raise ValueError("an array on a GPU cannot hold these classes; use predict_proba")
        dtype, labels = classes.dtype.name, classes.astype(float).tolist()
    predictions, finite = _core.predict_on_device(fit, x, kind, dtype, labels)
    own: Any = x.library.from_dlpack(predictions) if x.library else predictions
    return own, finite
