"""Whole least-squares and ridge fits, with the data in memory."""

import warnings
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.polynomial import chebyshev, polynomial
from scipy.linalg import lstsq
from sklearn.linear_model import Ridge

import talweg

from .interfaces import fitting, in_cpp, in_python, only_reading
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
    repeats = 2000 if x.size < 10_000 else 20 if x.size < 1_000_000 else 1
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
    if rows == 100:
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


def awkward(report: Report) -> None:
    if not report.wants(size := "400,009 x 47"):
        return
    random = np.random.default_rng(47)
    x = random.standard_normal((400_009, 47))
    y, weights = x.sum(axis=1) + random.standard_normal(len(x)), random.random(len(x))
    estimator = talweg.Regressor(backend="cpu", fit_intercept=False)

    def weighted() -> np.ndarray:
        roots = np.sqrt(weights)
        return normal_equations(x * roots[:, None], y * roots, 0)

    ours = timed(lambda: estimator.fit(x, y, weights).coef_)
    report.compare(
        f"Least squares, {size}, weighted",
        ours,
        {"NumPy, normal equations": (timed(weighted), 2)},
        1e-10,
    )

    for order, layout in (("C", "by rows"), ("F", "by columns")):
        stored = x.copy(cast(Any, order))
        report.compare(
            f"Predictions, {size}, {layout}",
            timed(partial(estimator.predict, stored), 5),
            {
                "NumPy": (timed(partial(np.dot, stored, estimator.coef_), 5), 2),
                "only reading the data": (only_reading(stored), 0.85),
            },
            1e-12,
        )

    # The normal equations would lose twice as many digits as the condition has.
    def by_qr(matrix: np.ndarray) -> Any:
        return lstsq(matrix, y, lapack_driver="gelsy", check_finite=False)[0]

    rotation = np.linalg.qr(random.standard_normal((47, 47)))[0]
    for digits in (3, 7):
        skewed = (x * np.logspace(0, -digits, 47)) @ rotation
        peers = {"SciPy, pivoted QR": (timed(partial(by_qr, skewed)), 2)}
        report.compare(
            f"Least squares, {size}, condition 1e{digits}",
            fitting(estimator, skewed, y),
            peers,
            1e-7,
        )

    x[:, 3] = x[:, 2]
    peers = {
        "NumPy, SVD of the Gram matrix": (timed(lambda: np.linalg.lstsq(x.T @ x, x.T @ y)[0]), 2)
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", talweg.FitWarning)
        report.compare(
            f"Least squares, {size}, a repeated column", fitting(estimator, x, y), peers, 1e-10
        )


def run(report: Report) -> None:
    for ridge in (0.0, 10.0):
        linear(report, (1_000_000, 100), "by rows", ridge, (2, 4))
    for layout in ("by columns", "float32"):
        linear(report, (1_000_000, 100), layout, 0)
    high_degree(report)
    awkward(report)
    for shape in ((1009, 9), (10_007, 23), (3001, 301)):
        linear(report, shape, "by rows", 0)
    for shape in ((10_000_000, 5), (10_000, 2000), (500, 20_000), (100, 3)):
        for layout in ("by rows", "by columns", "float32"):
            linear(report, shape, layout, 10 if shape[1] > shape[0] else 0)
