"""Sparse matrices, and categories with many levels."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

import talweg

from .interfaces import fitting
from .objectives import Peer, Problem
from .timing import Contender, Report, Timed, timed

FIXEST = """
suppressMessages(library(fixest))
setFixest_nthreads(0)
names <- c("y", paste0("x", 1:5), "a", "b")
data <- as.data.frame(sapply(names, function(name) readBin(name, "double", file.size(name) / 8)))
data$a <- as.integer(data$a)
data$b <- as.integer(data$b)
seconds <- Inf
for (turn in 1:2) {{
  seconds <- min(seconds, system.time(fit <- {call}(
    y ~ x1 + x2 + x3 + x4 + x5 | a + b, data, vcov = ~a, notes = FALSE
  ))[["elapsed"]])
  if (seconds > 5) break
}}
writeBin(c(seconds, coef(fit), se(fit)), "answer")
"""
# Debian has no fixest. conda-forge has, as r-fixest.
RSCRIPT = os.environ.get("TALWEG_FIXEST_RSCRIPT", "Rscript")


def panel(rows: int, neighbours: bool, loss: str) -> dict[str, np.ndarray]:
    """Ten rows for each level of a, and a thousand for each of b."""
    random = np.random.default_rng(22)
    a = random.integers(rows // 10, size=rows)
    b = (
        a // 100 + random.integers(3, size=rows)
        if neighbours
        else random.integers(rows // 1000, size=rows)
    )
    effects = random.normal(size=rows // 10)[a] + random.normal(size=rows // 1000 + 2)[b]
    x = random.standard_normal((5, rows)) + effects / 2
    signal = np.array([0.3, -0.2, 0.1, 0.2, -0.3]) @ x + effects / 2
    y = (
        signal + random.standard_normal(rows)
        if loss == "squared"
        else random.poisson(np.exp(signal))
    )
    return {"y": y * 1.0, "a": a, "b": b} | {f"x{j + 1}": column for j, column in enumerate(x)}


def absorbing(data: dict[str, np.ndarray], loss: str) -> Contender:
    def work() -> np.ndarray:
        fit = talweg.fit(data, "y ~ . | a + b", loss=loss, cluster="a", backend="cpu")
        return np.append(fit.coefficients, fit.standard_errors)

    return timed(work)


def with_fixest(data: dict[str, np.ndarray], loss: str) -> Contender:
    """At its default tolerances. R times the call alone."""

    def run() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in data.items():
                values.astype(float).tofile(Path(folder, name))
            script = FIXEST.format(call="feols" if loss == "squared" else "fepois")
            subprocess.run([RSCRIPT, "-e", script], cwd=folder, check=True)
            answer = np.fromfile(Path(folder, "answer"))
        return Timed(answer[0], answer[1:])

    return run


def levels(report: Report, name: str, neighbours: bool, loss: str, goal: float) -> None:
    if not report.wants(work := f"200,000 and 2,000 levels, {name}"):
        return
    if subprocess.run([RSCRIPT, "-e", "library(fixest)"], capture_output=True).returncode != 0:
        print(f"{work}: skipped, since {RSCRIPT} has no fixest", file=sys.stderr)
        return
    data = panel(2_000_000, neighbours, loss)
    report.compare(work, absorbing(data, loss), {"fixest": (with_fixest(data, loss), goal)}, 1e-4)


def documents(rows: int, columns: int) -> tuple[Any, np.ndarray]:
    """About 56 words a row, whose frequencies follow Zipf's law, and a noisy signal in a tenth."""
    random = np.random.default_rng(23)
    drawn = 64
    words = random.permutation(columns)[(columns ** random.random(rows * drawn)).astype(int)]
    x = sparse.csr_matrix(
        (np.ones(rows * drawn), words, np.arange(rows + 1) * drawn), (rows, columns)
    )
    x.sum_duplicates()
    x.data = np.log1p(x.data)
    signal = x @ (random.standard_normal(columns) * (random.random(columns) < 0.1))
    return x, 2 * (signal - signal.mean()) / signal.std() + random.logistic(size=rows)


def with_adelie(problem: Problem) -> Peer:
    import adelie

    x = adelie.matrix.sparse(sparse.csc_matrix(problem.x), n_threads=os.cpu_count())
    options = {"lmda_path": np.array([problem.alpha]), "early_exit": False, "progress_bar": False}

    def solve(tol: float) -> np.ndarray:
        state = adelie.grpnet(x, adelie.glm.gaussian(problem.y), tol=tol, **options)
        return np.append(state.intercepts[-1], state.betas[-1].toarray())

    return lambda tol: timed(lambda: solve(tol))


def text(report: Report, name: str, loss: str, l1_ratio: float, alpha: float) -> None:
    import skglm
    from sklearn.linear_model import Lasso, LogisticRegression

    if not report.wants(work := f"{name}, 200,000 x 100,000 words"):
        return
    x, y = documents(200_000, 100_000)
    y = y if loss == "squared" else (y > 0) * 1.0
    problem = Problem(x, y, loss, alpha, l1_ratio=l1_ratio)
    by_columns, strength = x.tocsc(), 1 / (alpha * len(y))  # Each peer gets the form that it uses.

    def peer(make: Any, matrix: Any, **options: Any) -> Peer:
        return lambda tol: fitting(make(tol=tol, **options), matrix, y)

    if loss == "squared":
        peers = {
            "scikit-learn": peer(Lasso, by_columns, alpha=alpha, max_iter=100_000),
            "skglm": peer(skglm.Lasso, by_columns, alpha=alpha),
            "adelie": with_adelie(problem),
        }
    elif l1_ratio == 0:
        peers = {
            "scikit-learn newton-cg": peer(LogisticRegression, x, C=strength, solver="newton-cg")
        }
    else:  # It penalises the intercept, unless that is scaled up.
        options = {
            "solver": "liblinear",
            "l1_ratio": 1,
            "intercept_scaling": 1000,
            "max_iter": 1000,
        }
        peers = {"liblinear": peer(LogisticRegression, x, C=strength, **options)}
    problem.compare(report, work, peers, 2 if l1_ratio == 1 else 4)


def growth(report: Report) -> None:
    """Ten times the entries should take about ten times as long, which is a ratio of 0.1."""

    def timing(contender: Contender) -> Contender:
        return lambda: Timed(contender().seconds, np.empty(0))

    def ridge(rows: int) -> Contender:
        x, y = documents(rows, rows // 2)
        return fitting(
            talweg.Classifier(alpha=1 / rows, standardize=False, backend="cpu"), x, y > 0
        )

    def absorbed(rows: int) -> Contender:
        return absorbing(panel(rows, False, "squared"), "squared")

    for name, make, rows in (("levels", absorbed, 500_000), ("words", ridge, 20_000)):
        if report.wants(work := f"Ten times the {name}, {10 * rows:,} rows"):
            tenth = {"talweg, on a tenth": (timing(make(rows)), 0.07)}
            report.compare(work, timing(make(10 * rows)), tenth, 0)


def run(report: Report) -> None:
    levels(report, "mixed at random", False, "squared", 2)
    levels(report, "linked to neighbours", True, "squared", 5)
    levels(report, "Poisson", False, "poisson", 2)
    text(report, "Ridge logistic", "logistic", 0, 5e-6)
    text(report, "Lasso", "squared", 1, 1e-4)
    text(report, "Logistic lasso", "logistic", 1, 2e-5)
    growth(report)
