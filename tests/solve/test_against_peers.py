"""Penalties and losses, against scikit-learn and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import ElasticNet, LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

from program import CURVE, close, columns_of, fit, result, write


@pytest.mark.parametrize("shape", [(200, 12), (40, 90), (60, 700), (900, 450)])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_lasso_and_elastic_net(random, shape, l1_ratio):
    x = random.normal(size=shape) + random.normal(size=(shape[0], 1)) + 5
    y = x[:, :5] @ [3, -2, 1, 0.5, 0.2] + random.normal(size=shape[0])
    peer = ElasticNet(0.05, l1_ratio=l1_ratio, tol=1e-14, max_iter=10**6).fit(x, y)
    options = ("--lambda", 0.05, "--l1-ratio", l1_ratio, "--no-standardize")
    found = np.array(fit(write(columns_of(x, y)), "--target", "y", *options)["coefficients"])
    assert found == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-8)
    assert np.array_equal(found[1:] == 0, peer.coef_ == 0)


@pytest.mark.parametrize("p", [1, 1.25])
@pytest.mark.parametrize("power", range(2, 9))
def test_small_penalties_at_degree_14(p, power):
    options = ("--degree", 14, "--lambda", f"1e-{power}", "--p", p)
    assert result("compare", CURVE, "--target", "y", *options)["agree"]


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_the_intercept_takes_up_a_huge_offset(loss, random):
    x = random.normal(size=200)
    data = {"x": x, "y": 1.0 * (x + random.logistic(size=200) > 0), "o": np.full(200, 1000.0)}
    options = (write(data), "--loss", loss, "--formula")
    moved = result("fit", *options, "y ~ x + offset(o)")["coefficients"]
    alone = result("fit", *options, "y ~ x")["coefficients"]
    np.testing.assert_allclose(moved, np.subtract(alone, [1000, 0]), rtol=0, atol=1e-9)
    assert result("compare", *options, "y ~ x + offset(o)", "--backend", "cpu")["agree"]


def test_poisson_with_an_offset_and_weights(random):
    x, exposure = random.uniform(0, 3000, 500), random.uniform(0.5, 4, 500)
    w = random.integers(1, 4, 500)
    y = random.poisson(exposure * np.exp(0.0015 * x - 2))
    data = write({"x": x, "exposure": exposure, "w": w, "y": y})
    formula = "y ~ x + offset(log(exposure))"
    found = fit(data, "--formula", formula, "--loss", "poisson", "--weights", "w")
    model = sm.GLM(y, sm.add_constant(x), sm.families.Poisson(), exposure=exposure, var_weights=w)
    peer = model.fit(tol=1e-13)
    assert (y == 0).any()
    assert found["coefficients"] == close(peer.params, 1e-9)
    assert found["standard_errors"] == close(peer.bse, 1e-7)
    assert found["metrics"]["deviance"] == close(peer.deviance, 1e-9)


@pytest.mark.parametrize("kind", ["one positive", "sorted", "rare category"])
def test_logistic_where_a_sample_misleads(random, kind):
    rows = 10_000 if kind == "one positive" else 60_000
    x = random.normal(size=(rows, 3))
    y = (x[:, 0] + random.logistic(size=rows) > 0).astype(int)
    if kind == "one positive":
        y = (np.arange(rows) == 4321).astype(int)
    elif kind == "sorted":
        x, y = x[np.argsort(y)], np.sort(y)
    else:
        x[:, 2] = 0
        x[30_011:30_015, 2], y[30_011:30_015] = 1, [0, 1, 1, 1]
    found = fit(write(columns_of(x, y)), "--target", "y", "--loss", "logistic")
    peer = sm.Logit(y, sm.add_constant(x)).fit(disp=False, tol=1e-13, maxiter=100)
    assert found["coefficients"] == close(peer.params, 1e-8)
    assert found["standard_errors"] == close(peer.bse, 1e-7)


def test_wide_logistic_with_labels_and_metrics(random):
    x = random.normal(size=(200, 500))
    y = np.where(x[:, 0] + 3 * random.logistic(size=200) > 0, "yes", "no")
    options = ("--loss", "logistic", "--lambda", 2, "--no-standardize")
    found = fit(write(columns_of(x, y)), "--target", "y", *options)
    peer = LogisticRegression(C=1 / 400, solver="newton-cholesky", tol=1e-13).fit(x, y)
    chances = peer.predict_proba(x)[:, 1]
    assert found["coefficients"] == close([*peer.intercept_, *peer.coef_[0]], 1e-8)
    assert found["metrics"]["log_loss"] == close(log_loss(y, chances))
    assert found["metrics"]["accuracy"] == close(peer.score(x, y))
    assert found["metrics"]["auc"] == close(roc_auc_score(y, chances))


def test_huber_finds_its_delta_and_its_optimum(random):
    x = random.normal(size=(400, 2))
    y = x @ [2, -1] + random.normal(size=400) + 1000 * (np.arange(400) % 10 == 0)
    found = fit(write(columns_of(x, y)), "--target", "y", "--loss", "huber")
    terms, delta = sm.add_constant(x), found["huber_delta"]
    residuals = y - terms @ found["coefficients"]
    assert delta == pytest.approx(1.345 * np.median(abs(residuals)) / 0.67449, rel=0.03)
    assert np.abs(terms.T @ residuals.clip(-delta, delta)).max() < 1e-9


@pytest.mark.parametrize(
    ("table", "loss"),
    [
        ("x,y\n-2,0\n-1,0\n1,1\n2,1\n", "logistic"),
        ("x,y\n-2,0\n0,0\n0,1\n2,1\n", "logistic"),
        ("g,y\na,0\na,1\na,1\nb,0\nb,1\nc,1\nc,1\n", "logistic"),
        ("g,y\na,0\na,3\nb,0\nb,0\n", "poisson"),
    ],
)
def test_separation_has_no_optimum_until_it_is_penalised(table, loss):
    arguments = (write(table), "--target", "y", "--loss", loss)
    found = fit(*arguments, code=1)
    assert found["status"] == "no_optimum"
    assert "--lambda" in found["message"]
    assert fit(*arguments, "--lambda", 1e-4)["status"] == "converged"
