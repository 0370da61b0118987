"""Quantile loss, and least squares within bounds."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import nnls

from .interfaces import in_python
from .objectives import correlated
from .r import in_r
from .timing import Report, timed

# rq.fit is what rq calls once it has made the matrix, which it is spared here.
RQ = """suppressMessages(library(quantreg))
x <- cbind(1, x)
seconds <- system.time(
    fit <- suppressWarnings(rq.fit(x, y, tau = numbers("tau"), method = "pfn"))
)[["elapsed"]]
answer <- unname(fit$coefficients)
"""


def quantile(report: Report, rows: int, columns: int, tau: float, goal: float) -> None:
    work = f"Quantile {tau}, {rows:,} x {columns}, r = 0.3"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.3)
    y = signal + np.random.default_rng(3).standard_t(5, rows)

    def objective(coefficients: np.ndarray) -> float:
        residuals = y - coefficients[0] - x @ coefficients[1:]
        return float(np.mean(residuals * (tau - (residuals < 0))))

    report.compare(
        work,
        in_python(x, y, loss="quantile", quantile=tau),
        {"R's rq, method pfn": (in_r(RQ, x, y, tau=np.array([tau])), goal)},
        1e-9,
        lambda theirs, ours: abs(objective(theirs) / objective(ours) - 1),
    )


def nonnegative(report: Report, rows: int, columns: int) -> None:
    work = f"Non-negative least squares, {rows:,} x {columns}, r = 0.3"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.3)
    random = np.random.default_rng(3)
    y = signal + x @ random.exponential(columns**-0.5, columns) / 4 + random.standard_normal(rows)

    def on_the_factor() -> np.ndarray:
        factor = cholesky(x.T @ x, check_finite=False)
        return np.asarray(nnls(factor, solve_triangular(factor, x.T @ y, trans="T"))[0])

    peers = {"SciPy's nnls, on the Gram matrix's factor": (timed(on_the_factor), 2)}
    report.compare(work, in_python(x, y, positive=True, fit_intercept=False), peers, 1e-9)


def run(report: Report) -> None:
    quantile(report, 1_000_000, 20, 0.9, 3)
    quantile(report, 50_021, 31, 0.5, 2)
    nonnegative(report, 100_000, 500)
