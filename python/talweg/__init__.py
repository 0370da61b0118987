"""Exact regression by gradient descent, with no tuning, on the CPU or an NVIDIA GPU."""

from typing import TYPE_CHECKING, Any

from . import _core
from ._core import BackendError, InputError
from ._functions import compare, devices, explore, fit, load, minimize, tune
from ._results import (
    Comparison,
    Exploration,
    Exported,
    FitError,
    FitWarning,
    Minimum,
    Result,
    TuneResult,
)

if TYPE_CHECKING:
    from ._estimators import Classifier, ClassifierCV, Regressor, RegressorCV

__version__ = _core.version()
__all__ = [
    "BackendError",
    "Classifier",
    "ClassifierCV",
    "Comparison",
    "Exploration",
    "Exported",
    "FitError",
    "FitWarning",
    "InputError",
    "Minimum",
    "Regressor",
    "RegressorCV",
    "Result",
    "TuneResult",
    "compare",
    "devices",
    "explore",
    "fit",
    "load",
    "minimize",
    "tune",
]


def __getattr__(name: str) -> Any:
    # Importing scikit-learn takes longer than most fits, so it waits until it is needed.
    if name not in __all__:
        raise AttributeError(f"module 'talweg' has no attribute {name!r}")
    from . import _estimators

    return getattr(_estimators, name)
