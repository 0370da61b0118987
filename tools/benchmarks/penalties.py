"""Lasso, elastic net, Lp and cross-validation."""

import os
from typing import Any

import adelie
import glum
import numpy as np
import skglm
from scipy.optimize import minimize
from sklearn.linear_model import ElasticNet, ElasticNetCV, RidgeCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures, scale

import talweg

from .interfaces import fitting
from .objectives import Peer, Problem, correlated
from .timing import Contender, Report, timed

MANY = 100_000


def with_noise(signal: np.ndarray) -> np.ndarray:
    return np.asarray(signal + 0.5 * np.random.default_rng(1).standard_normal(signal.size))


def with_adelie(problem: Problem) -> Peer:
    x = np.asfortranarray(problem.x)
    family = adelie.glm.gaussian if problem.loss == "squared" else adelie.glm.binomial

    def solve(tol: float) -> np.ndarray:
        options = {"alpha": problem.l1_ratio, "lmda_path": np.array([problem.alpha])}
        tolerances = {"tol": tol, "irls_tol": tol, "early_exit": False, "n_threads": os.cpu_count()}
        state = adelie.grpnet(x, family(problem.y), progress_bar=False, **options, **tolerances)
        return np.append(state.intercepts[-1], state.betas[-1].toarray())

    return lambda tol: timed(lambda: solve(tol), problem.repeats)


def elastic_net(
    report: Report, rows: int, columns: int, l1_ratio: float, correlation: float
) -> None:
    work = (
        f"{'Lasso' if l1_ratio == 1 else 'Elastic net'}, {rows:,} x {columns:,}, r = {correlation}"
    )
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, correlation)
    # The peers are fastest by columns, and are spared a copy.
    x, y = np.asfortranarray(x), with_noise(signal)
    problem = Problem(x, y, alpha=0.05 if columns > rows else 0.01, l1_ratio=l1_ratio)

    def peer(make: Any, tolerance: str, **options: Any) -> Peer:
        options |= {"alpha": problem.alpha, "l1_ratio": l1_ratio}
        return lambda tol: fitting(make(**options, **{tolerance: tol}), x, y, problem.repeats)

    peers = {
        "scikit-learn": peer(ElasticNet, "tol", max_iter=MANY, precompute=rows > 20 * columns),
        "glum": peer(glum.GeneralizedLinearRegressor, "gradient_tol"),
        "skglm": peer(skglm.ElasticNet, "tol"),
        "adelie": with_adelie(problem),
    }
    problem.compare(report, work, peers, 2)


def lbfgs_on_gram(problem: Problem) -> Peer:
    def solve(tol: float) -> np.ndarray:
        means, rows = problem.x.mean(axis=0), len(problem.y)
        centred = problem.x - means
        gram, moment = centred.T @ centred / rows, centred.T @ problem.y / rows

        def objective(w: np.ndarray) -> tuple[float, np.ndarray]:
            pull = problem.alpha * np.sign(w) * np.abs(w) ** (problem.p - 1)
            product = gram @ w
            return w @ (product / 2 - moment + pull / problem.p), product - moment + pull

        options = {"gtol": tol, "ftol": 0, "maxiter": MANY, "maxfun": MANY}
        w = minimize(
            objective, np.zeros_like(moment), jac=True, method="L-BFGS-B", options=options
        ).x
        return np.append(problem.y.mean() - means @ w, w)

    return lambda tol: timed(lambda: solve(tol), problem.repeats)


def lp(report: Report, p: float, alpha: float) -> None:
    work = f"p = {p:g}, lambda = {alpha:g}, 401 x 104 products"
    if report.wants(work):
        x, signal = correlated(401, 13, 0.5)
        terms = scale(PolynomialFeatures(2, include_bias=False).fit_transform(np.exp(x / 2)))
        problem = Problem(terms, 5 * with_noise(signal), alpha=alpha, p=p)
        problem.compare(report, work, {"SciPy L-BFGS-B, Gram matrix": lbfgs_on_gram(problem)}, 2)


def cross_validation(report: Report, rows: int, columns: int, goal: float) -> None:
    work = f"5 folds x 100 lambdas, {rows:,} x {columns:,}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.3)
    y, folds = with_noise(signal), KFold(5, shuffle=True, random_state=0)
    alphas = np.geomspace(1, 1e-2 if columns > rows else 1e-4, 100)

    def ours(**options: Any) -> Contender:
        model = talweg.RegressorCV(cv=folds, standardize=False, backend="cpu", **options)
        return timed(lambda: model.fit(x, y).result_.best["error"])

    net = ElasticNetCV(alphas=alphas, l1_ratio=0.5, cv=folds, tol=1e-6, max_iter=MANY)
    peers = {"ElasticNetCV": (timed(lambda: net.fit(x, y).mse_path_.mean(axis=1).min()), goal)}
    report.compare(f"{work}, elastic net", ours(alphas=alphas, l1_ratio=0.5), peers, 1e-4)

    # Its default, leaving one out, is its fastest way. That error differs by the folds' noise.
    ridge = RidgeCV(alphas * rows)
    peers = {"RidgeCV, leaving one out": (timed(lambda: -ridge.fit(x, y).best_score_), goal)}
    ridge_path = ours(alphas=alphas * rows, reduction="sum")
    report.compare(f"{work}, ridge", ridge_path, peers, 3 / np.sqrt(rows))


def run(report: Report) -> None:
    elastic_net(report, 10_000, 1000, 0.5, 0.3)
    elastic_net(report, 500, 5000, 0.5, 0.3)
    elastic_net(report, 300_007, 53, 1, 0.3)
    elastic_net(report, 2003, 211, 1, 0.95)
    elastic_net(report, 203, 11, 1, 0.3)
    for alpha in (0.0005, 0.05):
        for p in (1.25, 1.75):
            lp(report, p, alpha)
    cross_validation(report, 200_000, 100, 10)
    cross_validation(report, 503, 17, 2)
    cross_validation(report, 307, 1009, 2)
