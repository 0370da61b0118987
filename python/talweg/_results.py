"""What the functions and estimators return."""

import json
import os
import warnings
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _core, _cuda
from ._columns import Values, as_values
from ._inputs import as_matrix, as_numbers, as_table, is_table


class FitWarning(UserWarning):
    """Something to know about an answer, such as dropped rows or dependent terms."""


class FitError(RuntimeError):
    """There is no usable answer. `result` holds the state that was reached."""

    def __init__(self, message: str, result: "Result | None" = None) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        return FitError, (*self.args, self.result)


class _Report:
    """Prints as the command line's summary. The keys of its JSON are attributes."""

    def __init__(self, summary: str, text: str) -> None:
        self._summary = summary
        self._json = text

    @cached_property
    def _fields(self) -> dict[str, Any]:
        return dict(json.loads(self._json))

    def to_dict(self) -> dict[str, Any]:
        """What the command line prints with --json."""
        return dict(self._fields)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._fields:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return self._fields[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._fields})

    def __repr__(self) -> str:
        return self._summary.rstrip()


class Comparison(_Report):
    """Whether the backends and the closed form agree."""

    agree: bool
    pairs: list[dict[str, Any]]
    not_checked: list[dict[str, str]]


class Exploration(_Report):
    """A description of each column, and a suggested formula."""

    formula: str
    loss: str
    columns: list[dict[str, Any]]


class Minimum(_Report):
    """Where a descent on an expression ended."""

    status: str
    message: str
    point: dict[str, float]
    value: float
    path: list[dict[str, float]]


class Exported(str):
    """A model as code. `inputs` has the columns that it takes, and `notes` says what they are."""

    inputs: list[str]
    notes: list[str]


class Result(_Report):
    """A fitted model."""

    status: str
    backend: str
    steps: int
    rows: int
    terms: list[str]
    objective: float
    gap: float
    metrics: dict[str, float]
    term_tests: list[dict[str, Any]]

    def __init__(self, fit: _core.Fit) -> None:
        self._model: _core.Fit | None = fit
        self._printed: _core.Fit | _core.Tuning = fit

    @property
    def _fit(self) -> _core.Fit:
        if self._model is None:
            raise FitError("a fit with no usable answer is pickled without its model", self)
        return self._model

    # Made only when they are read, since a small fit takes less time than its summary.
    @cached_property
    def _summary(self) -> str:  # type: ignore[override]
        return self._printed.summary()

    @cached_property
    def _json(self) -> str:  # type: ignore[override]
        return self._printed.json()

    @cached_property
    def _member_fields(self) -> dict[str, Any]:
        """Those of groups or targets that can be had without all their coefficients as text."""
        return dict(json.loads(self._model.member_json())) if self._model else {}

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name in self._member_fields:
            return self._member_fields[name]
        return super().__getattr__(name)

    def _by_member(self, values: Values) -> Values:
        if self._fit.members:
            return values.reshape(self._fit.members, -1)
        return values.reshape(self._fit.margins, -1) if self._fit.margins > 1 else values

    def _by_row(self, values: Values) -> Values:
        """With a column for each target, or for each of more than two labels."""
        width = self._fit.targets or self._fit.margins
        return values.reshape(-1, width) if self._fit.targets or width > 1 else values

    @property
    def coefficients(self) -> Values:
        """Parallel to `terms`, with any intercept first. Each group, target or label has a row."""
        if self._model is None:
            return np.array(self._fields["coefficients"], np.float64)
        return self._by_member(self._model.coefficients())

    @property
    def standard_errors(self) -> Values:
        """Parallel to `terms`, and NaN where there is none."""
        if self._model and (errors := self._model.member_errors()).size:
            return self._by_member(errors)
        return np.array(self._fields["standard_errors"], np.float64)

    @property
    def effects(self) -> dict[str, dict[str, float]]:
        """For each category after a `|`, what each level adds to the linear prediction."""
        return {
            name: dict(zip(levels, effects, strict=True))
            for name, levels, effects in self._fit.absorbed_effects()
        }

    @property
    def replicates(self) -> Values:
        """With `bootstrap`, each resample's coefficients, and NaN for those that it left open."""
        shape = (len(self.terms),) if self._fit.members else self.coefficients.shape
        return self._fit.replicates().reshape(-1, *shape)

    @property
    def covariance(self) -> Values:
        """Of the coefficients, with NaN for those that have no standard error."""
        size = len(self.terms) if self._fit.members else self.coefficients.size
        if len(replicates := self.replicates.reshape(-1, size)):
            found = np.ma.cov(np.ma.masked_invalid(replicates.T))  # type: ignore[no-untyped-call]
            return as_values(found.filled(np.nan))
        return self._fit.covariance().reshape(size, -1)

    def predict(
        self,
        data: Any,
        *,
        interval: Literal["confidence", "prediction"] | None = None,
        level: float = 0.95,
        original_units: bool = False,
        threshold: float | None = None,
        **file_options: Any,
    ) -> NDArray[Any]:
        """One prediction for each row of a frame, a file, or for a model of arrays, an array.

        With an `interval`, each row has its prediction and the lower and upper ends. With a
        `threshold`, a logistic model gives labels, as texts, and None where it has no prediction.
        A model of more than two labels gives each row a probability for each.
        """
        if interval not in (None, "confidence", "prediction"):
            raise _core.InputError("interval must be 'confidence' or 'prediction'")
        if interval and threshold is not None:
            raise _core.InputError("labels have no interval; give interval or threshold, not both")
        bare = not (interval or original_units or file_options) and threshold is None
        if bare and _cuda.is_cuda(data) and not self._fit.from_table:
            return _cuda.predict(self._fit, _cuda.as_cuda_matrix(data), "mean")[0]
        options = {"interval": interval, "level": level, "original_units": original_units}
        found = self._by_row(self._apply(data, options | {"threshold": threshold} | file_options))
        if threshold is None:
            return found.reshape(-1, 3) if interval else found
        labels = np.array([*self.labels, None], object)
        return labels[np.where(np.isnan(found), 2, found > threshold)]

    def residuals(self, data: Any, y: Any = None, **options: Any) -> Values:
        """The target less each prediction. A model of arrays takes the target as `y`."""
        if y is None:
            return self._apply(data, options | {"residuals": True})
        target, predictions = as_values(as_numbers(y)), self._apply(data, options)
        if target.shape != predictions.shape:
            raise _core.InputError(f"y has {len(target)} values, for {len(predictions)} rows")
        return target - predictions

    def _apply(self, data: Any, options: dict[str, Any]) -> Values:
        if not is_table(data) and not self._fit.from_table:
            return self._fit.predict_matrix_with(as_matrix(data), options)
        predictions, notices = self._fit.predict_table(as_table(data), options)
        warn_of(notices, stacklevel=3)
        return predictions

    def export(
        self, to: Literal["c", "python", "excel"], *, original_units: bool = False
    ) -> Exported:
        """A function `predict` with no dependency, or one cell's formula."""
        if not self._fit.usable:
            raise FitError("a fit with no usable answer cannot be exported", self)
        code, inputs, notes = self._fit.export({"to": str(to)}, original_units)
        exported = Exported(code)
        exported.inputs, exported.notes = inputs, notes
        return exported

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a model file, which `talweg predict` reads too."""
        self._fit.save(os.fspath(path))

    def __getstate__(self) -> dict[str, str]:
        model = self._model.model_text() if self._model and self._model.usable else ""
        return {"model": model, "summary": self._summary, "json": self._json}

    def __setstate__(self, state: dict[str, str]) -> None:
        self._model = _core.parse_model(state["model"]) if state["model"] else None
        self.__dict__.update(_summary=state["summary"], _json=state["json"])


class TuneResult(Result):
    """The winner of a cross-validation, refitted on all rows."""

    candidates: list[dict[str, Any]]
    best: dict[str, Any]

    def __init__(self, tuning: _core.Tuning) -> None:
        super().__init__(tuning.fit())
        self._printed = tuning


def warn_of(remarks: list[str], stacklevel: int) -> None:
    for remark in remarks:
        warnings.warn(remark, FitWarning, stacklevel=stacklevel + 1)


def check(result: Result, stacklevel: int) -> None:
    """Passes on the fit's warnings, and raises FitError if it has no usable answer."""
    if remarks := result._fit.remarks:
        warn_of(remarks, stacklevel + 1)
    if not result._fit.usable:
        raise FitError(result._fit.message, result)
