"""Gamma, Tweedie and multinomial loss."""

from collections.abc import Callable, Mapping
from typing import Any

import glum
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, TweedieRegressor

import talweg

from .objectives import correlated
from .timing import Report, relative_difference, timed

ACCURACY = 1e-7
Fitter = Callable[[float], np.ndarray]  # Takes the peer's own tolerance.


def compare(
    report: Report, work: str, ours: Callable[[], Any], peers: Mapping[str, Fitter], goal: float
) -> None:
    """Each peer gets the loosest tolerance at which it reaches the coefficients."""
    optimum, tuned = ours(), {}
    for name, peer in peers.items():
        for tol in 10.0 ** -np.arange(4, 15, 2):
            tuned[name] = (timed(lambda peer=peer, tol=tol: peer(tol)), goal)  # type: ignore[misc]
            if relative_difference(peer(tol), optimum) <= ACCURACY:
                break
    report.compare(work, timed(ours), tuned, ACCURACY)


def coefficients(model: Any) -> np.ndarray:
    return np.append(model.intercept_, model.coef_)


def amounts(random: np.random.Generator, means: np.ndarray, power: float) -> np.ndarray:
    """Gamma, or a Poisson count of gammas."""
    shapes = 2.0 if power == 2 else random.poisson(np.sqrt(means))
    return np.asarray(random.gamma(shapes, means / 2 if power == 2 else np.sqrt(means)))


def dense(report: Report, power: float, rows: int, columns: int) -> None:
    work = f"{'Gamma' if power == 2 else 'Tweedie'}, {rows:,} x {columns}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.3)
    y = amounts(np.random.default_rng(4), np.exp(signal / 2), power)
    ours = talweg.Regressor(loss="gamma") if power == 2 else talweg.Regressor(loss="tweedie")
    family = {"family": glum.TweedieDistribution(power), "alpha": 0}
    newton = {"power": power, "alpha": 0, "solver": "newton-cholesky"}
    peers: dict[str, Fitter] = {
        "glum": lambda tol: coefficients(
            glum.GeneralizedLinearRegressor(**family, gradient_tol=tol).fit(x, y)
        ),
        "scikit-learn": lambda tol: coefficients(TweedieRegressor(**newton, tol=tol).fit(x, y)),
    }
    compare(report, work, lambda: coefficients(ours.fit(x, y)), peers, 10)


def claims(report: Report, rows: int) -> None:
    work = f"Tweedie, {rows:,} rows, 300 columns from categories, with exposure"
    if not report.wants(work):
        return
    random = np.random.default_rng(5)
    sizes = (150, 70, 40, 22, 11, 6, 4, 2)
    codes = {f"c{k}": random.integers(size, size=rows) for k, size in enumerate(sizes)}
    numbers = {f"x{k}": random.normal(size=rows) for k in range(3)}
    margins = sum(random.normal(0, 0.2, 150)[code] for code in codes.values()) + numbers["x0"] / 3
    x = pd.DataFrame(numbers | {name: pd.Categorical(code) for name, code in codes.items()})
    years = random.uniform(0.1, 1, rows)
    rates = amounts(random, years * np.exp(margins - 2), 1.5) / years
    table = x.assign(rate=rates, years=years)

    def peer(tol: float) -> np.ndarray:
        options = {"family": glum.TweedieDistribution(1.5), "alpha": 0, "drop_first": True}
        model = glum.GeneralizedLinearRegressor(**options, gradient_tol=tol)
        return coefficients(model.fit(x, rates, sample_weight=years))

    def ours() -> np.ndarray:
        return talweg.fit(table, "rate ~ .", loss="tweedie", weights="years").coefficients

    compare(report, work, ours, {"glum": peer}, 3)


def multinomial(report: Report, rows: int, columns: int, labels: int, goal: float) -> None:
    work = f"Multinomial, {rows:,} x {columns}, {labels} labels"
    if not report.wants(work):
        return
    x, _ = correlated(rows, columns, 0.3)
    random = np.random.default_rng(6)
    margins = x @ random.normal(0, 1.5 / np.sqrt(columns), (columns, labels))
    y = (margins + random.gumbel(size=margins.shape)).argmax(axis=1)
    ours = talweg.Classifier(alpha=1 / rows, standardize=False)

    def peer(solver: str) -> Fitter:
        model = LogisticRegression(solver=solver, max_iter=10_000)
        return lambda tol: coefficients(model.set_params(tol=tol).fit(x, y))

    # Its newton-cholesky is several times slower.
    peers = {"scikit-learn newton-cg": peer("newton-cg")}
    compare(report, work, lambda: coefficients(ours.fit(x, y)), peers, goal)


def run(report: Report) -> None:
    dense(report, 2, 1_000_000, 50)
    dense(report, 1.5, 1_000_000, 50)
    claims(report, 600_000)
    multinomial(report, 200_000, 50, 10, goal=10)
    multinomial(report, 20_011, 31, 101, goal=2)
