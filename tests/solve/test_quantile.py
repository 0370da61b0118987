"""Quantile loss, against a linear programme."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from scipy.optimize import linprog
from sklearn.metrics import mean_pinball_loss
from sklearn.model_selection import KFold

import talweg
from program import HOUSES, close, columns_of, fit, predictions, refusal, result, run, write


def least_objective(x, y, quantile, weights=None, l1=0.0):
    """From the dual, which has a constraint for each term: max yᵀu with |Xᵀu| ≤ l1 and Σ u = 0."""
    shares = np.ones(len(y)) / len(y) if weights is None else weights / weights.sum()
    scale = 1 / shares.max()
    limits = np.append(0, np.broadcast_to(l1, x.shape[1])) * scale
    terms = sparse.hstack([np.vstack([np.ones(len(y)), x.T]), sparse.eye(len(limits))])
    ranges = [*np.outer(shares * scale, [quantile - 1, quantile]), *np.outer(limits, [-1, 1])]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    found = linprog(
        np.append(-y, 0 * limits), A_eq=terms, b_eq=0 * limits, bounds=ranges, options=tight
    )
    return -found.fun / scale


def sample(random, rows, columns, kind="plain"):
    x = random.normal(size=(rows, columns))
    if kind in ("ties", "levels"):
        x = (
            np.round(x)
            if kind == "ties"
            else np.eye(columns + 1)[random.integers(columns + 1, size=rows), 1:]
        )
    if kind == "leverage":
        x = np.exp(2 * x)
    y = x[:, :3] @ [2, -1, 1] + (1 + np.abs(x[:, 0])) * random.standard_t(3, rows)
    return x, np.round(y) if kind == "ties" else y


def quantile_fit(x, y, weights=None, **options):
    return talweg.Regressor(loss="quantile", standardize=False, **options).fit(x, y, weights)


def test_engel():
    data = sm.datasets.engel.load_pandas().data
    found = talweg.fit(data, "foodexp ~ income", loss="quantile", quantile=0.75)
    assert (round(found.coefficients[0], 2), round(found.coefficients[1], 4)) == (62.40, 0.6440)
    assert np.sum(np.abs(found.predict(data) - data.foodexp) < 1e-10) == 2


@pytest.mark.parametrize("quantile", [0.01, 0.5, 0.9])
@pytest.mark.parametrize("kind", ["plain", "ties", "levels", "leverage"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_objective_is_the_linear_programmes(random, quantile, kind, weighted):
    x, y = sample(random, 300, 6, kind)
    weights = random.integers(4, size=300) * 1.0 if weighted else None
    model = quantile_fit(x, y, weights, quantile=quantile)
    loss = mean_pinball_loss(y, model.predict(x), sample_weight=weights, alpha=quantile)
    assert loss == close(least_objective(x, y, quantile, weights), 1e-11)
    assert model.result_.objective == close(loss, 1e-12)
    assert model.result_.metrics["pinball_loss"] == close(loss, 1e-12)


@pytest.mark.parametrize("kind", ["plain", "ties", "levels", "leverage"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_many_rows_are_screened_and_the_answer_is_still_exact(random, kind, alpha):
    x, y = sample(random, 12_000, 4, kind)
    found = quantile_fit(x, y, quantile=0.8, alpha=alpha, p=1).result_
    assert found.objective == close(least_objective(x, y, 0.8, l1=alpha), 1e-11)
    assert kind == "ties" or found.passes["cpu"] < 60


def test_the_tails_of_a_polynomial_are_not_screened_out(random):
    x = random.normal(size=(30_000, 1))
    y = np.sin(3 * x[:, 0]) + random.standard_t(3, len(x))
    found = quantile_fit(x, y, degree=8).result_
    terms = np.polynomial.hermite_e.hermevander(x[:, 0], 8)[:, 1:]
    assert found.objective == close(least_objective(terms / terms.std(axis=0), y, 0.5))
    assert found.gap <= 1e-12 * found.objective
    assert found.steps < 100


@pytest.mark.parametrize("shape", [(150, 10), (30, 80), (40, 450)])
@pytest.mark.parametrize("kind", ["plain", "ties"])
def test_a_lasso_with_factors(random, shape, kind):
    x, y = sample(random, *shape, kind)
    factors = np.append(0, random.uniform(0.5, 2, shape[1] - 1))
    model = quantile_fit(x, y, quantile=0.3, alpha=0.05, p=1, penalty_factors=factors)
    assert model.result_.objective == close(least_objective(x, y, 0.3, l1=0.05 * factors))
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize("penalty", [{}, {"l1_ratio": 0.5}, {"p": 1.3}], ids=str)
@pytest.mark.parametrize("shape", [(150, 5), (30, 80)])
@pytest.mark.parametrize("kind", ["plain", "ties"])
def test_other_penalties_meet_the_optimality_conditions(random, penalty, shape, kind):
    options = {"loss": "quantile", "quantile": 0.7, "alpha": 0.03, "backend": "cpu"} | penalty
    assert talweg.compare(*sample(random, *shape, kind), **options).agree


def test_compare_notices_a_model_of_other_data(random):
    x, y = sample(random, 200, 4)
    data = write(columns_of(x, y))
    run("fit", data, "--target", "y", "--loss", "quantile", "--model", "m.json")
    assert result("compare", data, "--against", "m.json")["agree"]
    other = write(columns_of(x, y + x[:, 0] / 10), "other.csv")
    assert not result("compare", other, "--against", "m.json", code=1)["agree"]


def test_far_outliers_and_raw_units_move_nothing(random):
    x, y = sample(random, 400, 3)
    expected = quantile_fit(x, y).predict(x)
    wild = np.where(y > expected + 5, 1e12, y)
    raw = x * [3e7, 1e-6, 8] + [1.7e9, 0, 2000]
    assert quantile_fit(raw, 1e5 * wild).predict(raw) == pytest.approx(1e5 * expected, abs=1e-5)


def test_an_exact_fit_and_a_constant_target(random):
    x = random.normal(size=(50, 2))
    assert quantile_fit(x, x @ [2, 3] + 1).coef_ == close([2, 3], 1e-13)
    assert quantile_fit(x, np.full(50, 4.0)).predict(x) == close(np.full(50, 4), 1e-14)


def test_dependent_terms_share_equally(random):
    x, y = sample(random, 101, 3)
    with pytest.warns(UserWarning, match="linearly dependent: c1, c4"):
        twice = quantile_fit(np.column_stack([x, x[:, 0]]), y).coef_
    once = quantile_fit(x, y).coef_
    assert twice == close([once[0] / 2, *once[1:], once[0] / 2])


def test_tuning_goes_by_the_pinball_loss(random):
    x, y = sample(random, 91, 4)
    options = {"loss": "quantile", "quantile": 0.77, "p": 1}
    tuned = talweg.RegressorCV(cv=KFold(3), **options).fit(x, y).result_
    top = max(candidate["lambda"] for candidate in tuned.candidates)
    used = [
        np.count_nonzero(talweg.Regressor(alpha=top * k, **options).fit(x, y).coef_)
        for k in (1.1, 0.9)
    ]
    assert used[0] == 0 < used[1]
    model = talweg.Regressor(alpha=tuned.best["lambda"], **options)
    errors = [
        mean_pinball_loss(y[b], model.fit(x[a], y[a]).predict(x[b]), alpha=0.77)
        for a, b in KFold(3).split(x)
    ]
    assert tuned.best["error"] == close(np.mean(errors), 1e-8)
    assert tuned.held_out["pinball_loss"] == close(np.average(errors, weights=[31, 30, 30]), 1e-8)


def test_batches_agree_with_single_fits(random):
    x, y = sample(random, 300, 3)
    data = write(columns_of(x, y) | {"z": y - x[:, 2], "g": np.arange(300) % 3})
    quantile = ("--loss", "quantile", "--quantile", 0.333, "--backend", "cpu")
    for batch in (
        ("--formula", "y ~ x0 + x1", "--by", "g"),
        ("--formula", "cbind(y, z) ~ x0 + x1 + offset(x2)"),
        ("--formula", "y ~ x0 + x1", "--bootstrap", 6),
        ("--formula", "y ~ x0 + x1", "--folds", 3),
    ):
        assert result("compare", data, *batch, *quantile)["agree"]


def test_errors_come_only_from_the_bootstrap(random):
    x = random.normal(size=(2000, 1))
    data = (
        write(columns_of(x, x[:, 0] + random.normal(size=2000))),
        "--target",
        "y",
        "--loss",
        "quantile",
    )
    assert not any(fit(*data)["standard_errors"] or [])
    # A median's variance is π / 2 times a mean's.
    assert fit(*data, "--bootstrap", 100)["standard_errors"] == close(
        [np.sqrt(np.pi / 4000)] * 2, 0.35
    )


def test_a_saved_quantile_of_a_logarithm_is_the_logarithm_of_the_quantile():
    options = ("--formula", "log(price) ~ age", "--loss", "quantile", "--quantile", 0.9)
    text = run("fit", HOUSES, *options, "--model", "m.json", "--report", "r.html").stdout
    assert "Quantile regression" in text
    assert talweg.load("m.json").quantile == 0.9
    assert predictions("m.json", HOUSES, "--original-units") == close(
        np.exp(predictions("m.json", HOUSES))
    )
    assert "90% of the targets lie under" in Path("r.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            ("--loss", "quantile", "--quantile", 1),
            "--quantile is 1, but it must be between 0 and 1",
        ),
        (("--quantile", 0.5), "--quantile needs --loss quantile"),
        (("--loss", "quantile", "--huber-delta", 1), "needs --loss huber"),
        (("--loss", "quantile", "--method", "plain"), "needs --method auto"),
    ],
)
def test_bad_options_are_refused(options, message):
    assert message in refusal("fit", HOUSES, "--target", "price", *options)
