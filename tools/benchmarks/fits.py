"""Whole least-squares and ridge fits, with the data in memory."""

from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from sklearn.linear_model import Ridge

from .interfaces import fitting, in_cpp, in_python
from .timing import Report, timed


def normal_equations(x: np.ndarray, y: np.ndarray, ridge: float) -> np.ndarray:
    gram = x.T @ x
    if ridge > 0:
        gram[np.diag_indices_from(gram)] += ridge
    return np.linalg.solve(gram, x.T @ y)


def dual_equations(x: np.ndarray, y: np.ndarray, ridge: float) -> np.ndarray:
    kernel = x @ x.T
    kernel[np.diag_indices_from(kernel)] += ridge
    return np.asarray(x.T @ np.linalg.solve(kernel, y))


def linear(
    report: Report,
    shape: tuple[int, int],
    layout: str,
    ridge: float,
    goals: tuple[float, float] = (2, 2),
) -> None:
    rows, columns = shape
    work = f"{'Ridge' if ridge else 'Least squares'}, {rows:,} x {columns:,}, {layout}"
    if not report.wants(work):
        return
    random = np.random.default_rng(rows + columns)
    single = "float32" in layout
    order: Any = "F" if "columns" in layout else "C"
    x = np.asarray(random.standard_normal(shape), np.float32 if single else np.float64, order)
    y = (np.dot(x, random.standard_normal(columns)) + random.standard_normal(rows)).astype(x.dtype)
    repeats = 2000 if x.size < 10_000 else 1
    solve = dual_equations if columns > rows else normal_equations
    # The peers are fastest with no intercept, which spares them centring a copy. The goal of 4 is
    # against Ridge as it comes, whose row is timed with an intercept on both sides.
    estimator = Ridge(alpha=ridge, fit_intercept=False, copy_X=False)
    equations = f"NumPy, {'dual' if columns > rows else 'normal'} equations"
    peers = {
        equations: (timed(lambda: solve(x, y, ridge), repeats), goals[0]),
        "scikit-learn Ridge, no copy": (fitting(estimator, x, y, 1 + repeats // 20), 2),
    }
    if single:  # Only this peer has as many digits as talweg.
        widened = timed(lambda: solve(x.astype(float), y.astype(float), ridge), repeats)
        peers["NumPy, in float64"] = (widened, 2)
    tolerance = 1e-3 if single else 1e-10
    ours = in_python(x, y, repeats, fit_intercept=False, alpha=ridge / rows, standardize=False)
    report.compare(work, ours, peers, tolerance)
    if repeats > 1:
        report.compare(f"{work}, from C++", in_cpp(x, y, repeats), peers, tolerance)
    if goals[1] == 2:
        return

    report.compare(
        f"{work}, with an intercept",
        in_python(x, y, alpha=ridge / rows, standardize=False),
        {"scikit-learn Ridge": (fitting(Ridge(alpha=ridge), x, y), goals[1])},
        1e-10,
    )


def high_degree(report: Report) -> None:
    work = "Degree 14, 10,000,000 rows"
    if not report.wants(work):
        return
    random = np.random.default_rng(3)
    x = random.uniform(-1, 1, 10_000_000)
    y = np.cos(6 * x) + 0.1 * random.standard_normal(x.size)
    grid = np.linspace(-1, 1, 101)

    def difference(theirs: np.ndarray, ours: np.ndarray) -> float:
        return float(np.abs(chebyshev.chebval(grid, theirs) - polynomial.polyval(grid, ours)).max())

    peer = timed(lambda: normal_equations(chebyshev.chebvander(x, 14), y, 0))
    report.compare(
        work,
        in_python(x, y, degree=14),
        {"NumPy on chebvander": (peer, 10)},
        1e-10,
        difference,
    )


def run(report: Report) -> None:
    for ridge in (0.0, 10.0):
        linear(report, (1_000_000, 100), "by rows", ridge, (2, 4))
    for layout in ("by columns", "float32"):
        linear(report, (1_000_000, 100), layout, 0)
    high_degree(report)
    for shape in ((10_000_000, 5), (10_000, 2000), (500, 20_000), (100, 3)):
        for layout in ("by rows", "by columns", "float32"):
            linear(report, shape, layout, 10 if shape[1] > shape[0] else 0)
