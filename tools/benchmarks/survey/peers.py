"""What else can do each of the survey's jobs."""

import os
from collections.abc import Callable
from typing import Any

import adelie
import glum
import numpy as np
from scipy import sparse
from sklearn.linear_model import ElasticNet, LogisticRegression, Ridge, TweedieRegressor

from .jobs import Job

POWERS = {"squared": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
MANY = 100_000

# Given the rows, their target, a falling list of strengths and its own tolerance, it gives the
# coefficients at the last strength. Each fit may start from the one before.
Solver = Callable[[Any, np.ndarray, np.ndarray, float], np.ndarray]


def normal_equations(x: Any, y: np.ndarray, alphas: np.ndarray, _: float) -> np.ndarray:
    x = np.asarray(x, float)
    mean = x.mean(axis=0)
    gram = x.T @ x / len(x) - np.outer(mean, mean)
    moment = x.T @ (y - y.mean(axis=0)) / len(x)
    if len(alphas) == 1:
        slopes = np.linalg.solve(gram + alphas[0] * np.eye(len(gram)), moment)
    else:
        values, vectors = np.linalg.eigh(gram)
        slopes = (vectors @ ((vectors.T @ moment)[:, None] / (values[:, None] + alphas)))[:, -1]
    return np.column_stack([y.mean(axis=0) - mean @ slopes, np.atleast_2d(slopes.T)])


def estimator(make: Callable[[float], Any], strength: str = "alpha") -> Solver:
    def solve(x: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        model = make(tol)
        if len(alphas) > 1 and hasattr(model, "warm_start"):
            model.warm_start = True
        for alpha in alphas:
            value = alpha * (len(y) if isinstance(model, Ridge) else 1)
            if strength == "C":
                value = 1 / (alpha * len(y)) if alpha else np.inf
            model.set_params(**{strength: value}).fit(x, y)
        return np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])

    return solve


def with_adelie(job: Job) -> Solver:
    family = {"squared": "gaussian", "logistic": "binomial", "poisson": "poisson"}[job.loss]

    def solve(x: Any, y: np.ndarray, alphas: np.ndarray, tol: float) -> np.ndarray:
        threads = os.cpu_count()
        if sparse.issparse(x):
            matrix = adelie.matrix.sparse(x.tocsc(), n_threads=threads)
        else:
            matrix = np.asfortranarray(x, float)
        state = adelie.grpnet(
            *(matrix, getattr(adelie.glm, family)(y)),
            **{"alpha": job.l1_ratio, "lmda_path": alphas, "tol": tol, "irls_tol": tol},
            **{"early_exit": False, "progress_bar": False, "n_threads": threads},
        )
        return np.append(state.intercepts[-1], state.betas[-1].toarray())

    return solve


def solvers_for(job: Job) -> dict[str, Solver]:
    found: dict[str, Solver] = {}
    dense, smooth = job.storage != "sparse", job.l1_ratio == 0
    labels = job.loss in ("logistic", "multinomial")
    if job.loss == "squared" and smooth:
        found["scikit-learn Ridge"] = estimator(lambda tol: Ridge(tol=tol))
        return found | ({"NumPy": normal_equations} if dense and job.columns < job.rows else {})
    if job.loss == "squared":
        options = {"l1_ratio": job.l1_ratio, "precompute": dense and job.rows > 20 * job.columns}
        found["scikit-learn ElasticNet"] = estimator(
            lambda tol: ElasticNet(tol=tol, max_iter=MANY, **options)
        )
    for name in ["lbfgs"] * (not job.raw_units) + ["newton-cholesky"] * dense if smooth else ():
        shared = {"solver": name, "max_iter": MANY}
        found[f"scikit-learn {name}"] = (
            estimator(lambda tol, own=shared: LogisticRegression(tol=tol, **own), "C")  # type: ignore[misc]
            if labels
            else estimator(
                lambda tol, own=shared: TweedieRegressor(power=POWERS[job.loss], tol=tol, **own)  # type: ignore[misc]
            )
        )
    if not smooth and job.loss in ("squared", "logistic", "poisson"):
        found["adelie"] = with_adelie(job)
    elif job.loss != "multinomial" and (dense or not smooth):
        family = "binomial" if labels else glum.TweedieDistribution(POWERS[job.loss])
        found["glum"] = estimator(
            lambda tol: glum.GeneralizedLinearRegressor(
                family=family, l1_ratio=job.l1_ratio, gradient_tol=tol
            )
        )
    return found
