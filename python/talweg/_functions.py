"""The command line's subcommands, as functions."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import _core
from ._columns import as_values
from ._inputs import as_matrix, as_table, as_tune_options, is_table
from ._results import Comparison, Exploration, Minimum, Result, TuneResult, check, warn_of


def _with_defaults(formula: str | None, options: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(formula, str | None):
        raise TypeError(
            'give a table and then a formula, such as "y ~ x"; for X and y, use Regressor'
        )
    return {"formula": formula, "standard_errors": options.get("method") != "plain", **options}


def fit(data: Any, formula: str | None = None, **options: Any) -> Result:
    """Fits a formula, or `target=` on all other columns.

    `data` is a pandas frame, anything with `__arrow_c_stream__` (such as a Polars frame), a mapping
    of columns, or the path of a table. The options are those of `talweg fit`, with underscores, and
    with `alpha` for λ. Raises FitError if there is no usable answer.
    """
    result = Result(_core.fit_table(as_table(data), _with_defaults(formula, options)))
    check(result, stacklevel=2)
    return result


def tune(data: Any, formula: str | None = None, **options: Any) -> TuneResult:
    """As `fit`, choosing by cross-validation among lists of alpha, p, l1_ratio, degree and step."""
    chosen = as_tune_options(_with_defaults(formula, options))
    result = TuneResult(_core.tune_table(as_table(data), chosen))
    check(result, stacklevel=2)
    return result


def compare(data: Any, formula: Any = None, **options: Any) -> Comparison:
    """Checks GPU against CPU against closed form, on a table and a formula, or on X and y."""
    if is_table(data) and (formula is None or isinstance(formula, str)):
        chosen = as_tune_options(options) if "folds" in options else options
        found = _core.compare_table(as_table(data), {"formula": formula, **chosen})
    else:
        y = as_matrix(formula)
        several = {"targets": [y]} if y.shape[1] > 1 else {}
        found = _core.compare_matrix(as_matrix(data), as_values(y[:, 0]), options | several)
    return Comparison(found.summary(), found.json())


def explore(data: Any, target: str, ignore: Sequence[str] = (), **options: Any) -> Exploration:
    """Describes the columns, and suggests a `formula` and a `loss` for `fit`."""
    names = [ignore] if isinstance(ignore, str) else list(ignore)
    found = _core.explore_table(as_table(data), {"target": target, "ignore": names, **options})
    warn_of(found.notices + found.warnings, stacklevel=2)
    return Exploration(found.summary(), found.json())


def minimize(
    expression: str,
    start: Mapping[str, float],
    *,
    step: float | None = None,
    steps: float | None = None,
    maximize: bool = False,
    trace: bool = False,
) -> Minimum:
    """Descends on an expression such as "x^4 - 4*x^2". The result's `status` says how it ended."""
    options = {"step": step, "steps": steps, "maximize": maximize, "trace": trace}
    found = _core.minimize(expression, {"start": list(start.items()), **options})
    return Minimum(found.summary(), found.json())


def load(path: str | os.PathLike[str]) -> Result:
    """Reads a model file from `Result.save` or from the command line's --model."""
    return Result(_core.load_model(os.fspath(path)))


def devices(*, measure: bool = False) -> list[dict[str, Any]]:
    """Each backend's `name`, whether it is `available`, and its `device` or the `reason`.

    With `measure`, it times them for a few seconds, and `backend="auto"` goes by those `rates`.
    """
    return list(json.loads(_core.devices(measure))["backends"])
