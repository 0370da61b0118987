"""Logistic, Poisson and Huber loss."""

from typing import Any

import glum
import numpy as np
import skglm
from scipy.special import expit
from sklearn.linear_model import HuberRegressor, LogisticRegression, PoissonRegressor

import talweg

from .interfaces import fitting, in_python
from .objectives import Peer, Problem, correlated
from .penalties import with_adelie
from .timing import Report


def likelihood(
    report: Report,
    loss: str,
    shape: tuple[int, int],
    correlation: float,
    goal: float = 2,
    alpha: float = 0,
    l1_ratio: float = 0,
) -> None:
    rows, columns = shape
    penalty = "" if alpha == 0 else " lasso" if l1_ratio else " ridge"
    work = f"{loss.title()}{penalty}, {rows:,} x {columns:,}, r = {correlation}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, correlation)
    random = np.random.default_rng(2)
    logistic = loss == "logistic"
    y = random.binomial(1, expit(2 * signal)) if logistic else random.poisson(np.exp(signal / 2))
    problem = Problem(x, y.astype(float), loss, alpha, l1_ratio=l1_ratio)

    def peer(make: Any, tolerance: str = "tol", /, **options: Any) -> Peer:
        return lambda tol: fitting(
            make(**options, **{tolerance: tol}), x, problem.y, problem.repeats
        )

    peers = {}
    if l1_ratio:
        peers = {
            "skglm": peer(skglm.SparseLogisticRegression, alpha=alpha),
            "adelie": with_adelie(problem),
        }
    for solver in () if l1_ratio else ("lbfgs", "newton-cholesky", "newton-cg")[: 2 + logistic]:
        strength = {"C": 1 / (alpha * rows) if alpha else np.inf} if logistic else {"alpha": alpha}
        make = LogisticRegression if logistic else PoissonRegressor
        peers[f"scikit-learn {solver}"] = peer(make, solver=solver, max_iter=10_000, **strength)
    family = {"family": "binomial" if logistic else "poisson", "alpha": alpha, "l1_ratio": l1_ratio}
    peers["glum"] = peer(glum.GeneralizedLinearRegressor, "gradient_tol", **family)
    problem.compare(report, work, peers, goal)


def huber(report: Report, rows: int, columns: int) -> None:
    work = f"Huber, {rows:,} x {columns}, r = 0.3"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.3)
    y = signal + np.random.default_rng(3).standard_t(2, rows)
    repeats = Problem(x, y).repeats
    # Each side finds its own scale, so the check is against talweg at the peer's.
    peer = HuberRegressor(alpha=0, max_iter=10_000)

    def difference(theirs: np.ndarray, _: np.ndarray) -> float:
        same = talweg.Regressor(loss="huber", huber_delta=peer.epsilon * peer.scale_).fit(x, y)
        return float(np.abs(theirs - same.result_.coefficients).max())

    peers = {"HuberRegressor": (fitting(peer, x, y, repeats), 5)}
    report.compare(work, in_python(x, y, repeats, loss="huber"), peers, 1e-3, difference)


def run(report: Report) -> None:
    for loss in ("logistic", "poisson"):
        likelihood(report, loss, (1_000_000, 100), 0.3, goal=5)
        likelihood(report, loss, (50_021, 31), 0.9)
        likelihood(report, loss, (307, 5), 0.3)
    likelihood(report, "logistic", (1_000_000, 100), 0, goal=5)
    likelihood(report, "logistic", (200, 500), 0.3, alpha=1e-3)
    likelihood(report, "logistic", (5003, 997), 0.3, alpha=1e-3)
    likelihood(report, "logistic", (20_011, 203), 0.3, alpha=3e-3, l1_ratio=1)
    likelihood(report, "logistic", (499, 3001), 0.3, alpha=3e-2, l1_ratio=1)
    for rows, columns in ((1_000_000, 100), (50_021, 31), (307, 5)):
        huber(report, rows, columns)
