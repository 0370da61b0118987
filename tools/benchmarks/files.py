"""Whole commands on files, from start to exit, beside peers in a warm interpreter."""

import io
import json
import tempfile
from functools import partial
from pathlib import Path

import glum
import numpy as np
import pandas as pd
import polars as pl
from matplotlib.figure import Figure
from scipy.optimize import minimize, rosen, rosen_der

import talweg

from . import tables
from .fits import normal_equations
from .interfaces import command, fit_command, fitting
from .reading import polars_fit, with_ones
from .timing import Report, timed

FORMULA = "price ~ area*kind + town + poly(age, 2)"


def formulas(report: Report, folder: Path) -> None:
    work = "Categories and interactions, 1,000,003 rows, 32 terms"
    if not report.wants(work):
        return
    path = tables.sales(folder, 1_000_003)
    frame = pl.read_csv(path)

    def by_hand(data: pl.DataFrame) -> np.ndarray:
        kinds, towns = (
            [pl.col(name) == level for level in data[name].unique().sort()[1:]]
            for name in ("kind", "town")
        )
        area, age = pl.col("area"), pl.col("age")
        terms = [area, *kinds, *towns, age, age**2, *(area * kind for kind in kinds)]
        x = with_ones(
            data.select(term.cast(pl.Float64).alias(str(j)) for j, term in enumerate(terms))
        )
        return normal_equations(x, data["price"].to_numpy(), 0)

    def with_glum() -> np.ndarray:
        formula = FORMULA.replace("poly(age, 2)", "age + I(age**2)")
        fitted = glum.GeneralizedLinearRegressor(formula=formula, drop_first=True).fit(pandas_frame)
        return np.append(fitted.intercept_, fitted.coef_)

    def in_any_order(theirs: np.ndarray, ours: np.ndarray) -> float:
        return float(np.abs(np.sort(theirs) - np.sort(ours)).max() / np.abs(ours).max())

    pandas_frame = pd.read_csv(path, dtype={"town": "category", "kind": "category"})
    peers = {"Polars and NumPy": (timed(lambda: by_hand(pl.read_csv(path))), 2)}
    report.compare(f"{work}, CSV", fit_command("fit", path, "--formula", FORMULA), peers, 1e-8)
    peers = {"Polars and NumPy": (timed(lambda: by_hand(frame)), 2), "glum": (timed(with_glum), 2)}
    ours = timed(lambda: talweg.fit(frame, FORMULA).coefficients)
    report.compare(f"{work}, frame", ours, peers, 1e-8, in_any_order)


def many_levels(report: Report, _: Path) -> None:
    rows, levels = 300_007, 601
    random = np.random.default_rng(rows)
    area, town = random.standard_normal(rows), random.integers(levels, size=rows)
    signal = np.sin(town) + area
    names = pd.Index([f"town {k:03}" for k in range(levels)])  # Both sides keep this order.
    frame = pd.DataFrame({"area": area, "town": pd.Categorical.from_codes(town, names)})

    def ours(data: pd.DataFrame, loss: str) -> np.ndarray:
        return talweg.fit(data, target="y", loss=loss, standard_errors=False).coefficients

    for loss, family, y in (
        ("squared", "normal", signal + random.standard_normal(rows)),
        ("logistic", "binomial", 1.0 * (signal + random.logistic(size=rows) > 0)),
    ):
        peer = glum.GeneralizedLinearRegressor(family=family, drop_first=True, gradient_tol=1e-8)
        report.compare(
            f"A category of {levels} levels, {rows:,} rows, {loss}, frame",
            timed(partial(ours, frame.assign(y=y), loss)),
            {"glum": (fitting(peer, frame, y), 2)},
            1e-6,
        )


def predicting(report: Report, folder: Path) -> None:
    work = "predict, CSV of 1,000,000 x 20"
    if not report.wants(work):
        return
    path, model, output = tables.numbers(folder, 1_000_000), folder / "m.json", folder / "out.csv"
    weights = fit_command("fit", path, "--target", "y", "--model", model)().answer

    def first_rows() -> np.ndarray:
        return np.loadtxt(output, skiprows=1, max_rows=100)

    def with_polars() -> np.ndarray:
        terms = (pl.col(f"x{j}") * weights[j] for j in range(1, 20))
        pl.scan_csv(path).select(prediction=pl.sum_horizontal(terms) + weights[0]).sink_csv(output)

        return first_rows()

    def ours() -> np.ndarray:
        command("predict", model, path, "--output", output)
        return first_rows()

    report.compare(work, timed(ours), {"Polars": (timed(with_polars), 2)}, 1e-12)


def studying(report: Report, folder: Path) -> None:
    if report.wants(work := "explore, CSV of 1,000,000 x 20"):
        path = tables.numbers(folder, 1_000_000)

        def describe() -> np.ndarray:
            frame = pl.read_csv(path)
            frame.corr()
            return np.asarray(frame.describe(0.5).row(2)[1:])

        def explore() -> list[float]:
            found = json.loads(command("explore", path, "--target", "y", "--json"))
            return [column["mean"] for column in found["columns"]]

        report.compare(
            work, timed(explore), {"Polars describe and corr": (timed(describe), 2)}, 1e-9
        )

    if report.wants(work := "compare, CSV of 100,003 x 20"):
        path = tables.numbers(folder, 100_003)

        def two_ways() -> np.ndarray:
            frame = pl.read_csv(path)
            x, y = with_ones(frame.drop("y")), frame["y"].to_numpy()
            np.testing.assert_allclose(np.linalg.lstsq(x, y)[0], found := normal_equations(x, y, 0))
            return found

        ours = timed(
            lambda: json.loads(
                command("compare", path, "--target", "y", "--backend", "cpu", "--json")
            )["runs"][0]["coefficients"]
        )
        report.compare(
            work, ours, {"Polars, NumPy's SVD and equations": (timed(two_ways), 2)}, 1e-10
        )

    if report.wants(work := "fit --report, CSV of 1,000,000 x 20"):
        path = tables.numbers(folder, 1_000_000)

        def with_matplotlib() -> np.ndarray:
            weights = polars_fit(path)
            for points in (2000, 2000, 20, 3):
                figure = Figure()
                figure.subplots().scatter(*np.random.default_rng(0).random((2, points)))
                figure.savefig(io.BytesIO(), format="svg")
            return weights

        ours = fit_command("fit", path, "--target", "y", "--report", folder / "report.html")
        report.compare(
            work, ours, {"Polars, NumPy, Matplotlib": (timed(with_matplotlib), 2)}, 1e-10
        )

    valley, start = "(1 - x)^2 + 100*(y - x^2)^2", {"x": -1.2, "y": 1}
    ours = timed(lambda: list(talweg.minimize(valley, start).point.values()), 20)
    options = {"jac": rosen_der, "method": "L-BFGS-B", "options": {"gtol": 1e-9, "ftol": 0}}
    peer = timed(lambda: minimize(rosen, [-1.2, 1], **options).x, 20)
    report.compare("minimize, Rosenbrock", ours, {"SciPy L-BFGS-B": (peer, 2)}, 1e-8)


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for part in (formulas, many_levels, predicting, studying):
            part(report, Path(folder))
