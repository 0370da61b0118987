"""Gamma, Tweedie and negative binomial loss, and proportions, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize, special, stats
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_poisson_deviance, mean_tweedie_deviance

from program import (
    close,
    fit,
    mpirun,
    needs_mpi,
    predicted_rows,
    predictions,
    refusal,
    result,
    run,
    write,
)

LOG = sm.families.links.Log()
FORMULA = ("--formula", "y ~ age + income + offset(log(years))")
LOSSES = {
    "gamma": (("--loss", "gamma"), sm.families.Gamma(LOG)),
    "tweedie": (("--loss", "tweedie"), sm.families.Tweedie(LOG, 1.5)),
    "tweedie 1.1": (("--loss", "tweedie", "--power", 1.1), sm.families.Tweedie(LOG, 1.1)),
    "given theta": (
        ("--loss", "negative-binomial", "--theta", 2),
        sm.families.NegativeBinomial(LOG, 0.5),
    ),
}
ALL_OPTIONS = {name: options for name, (options, _) in LOSSES.items()}
ALL_OPTIONS["estimated theta"] = ("--loss", "negative-binomial")


def claims(random, name, rows=400):
    age, income = random.uniform(18, 80, rows), random.normal(5e4, 2e4, rows)
    years = random.uniform(0.2, 3, rows)
    y = random.gamma(2, years * np.exp(0.02 * age - 1e-5 * income) / 2)
    if name != "gamma":
        y = random.poisson(y) * (1 if "theta" in name else random.gamma(3, 400, rows))
    table = {"age": age, "income": income, "years": years, "y": y}
    return table | {"w": random.integers(1, 4, rows), "g": np.arange(rows) % 2}


def terms_of(table):
    return sm.add_constant(np.column_stack([table["age"], table["income"]]))


def peer_fit(table, family, **options):
    model = sm.GLM(table["y"], terms_of(table), family, exposure=table["years"], **options)
    return model.fit(tol=0, rtol=1e-13, tol_criterion="params", maxiter=200)


@pytest.mark.parametrize("name", LOSSES)
def test_coefficients_errors_and_dispersion(random, name):
    table, (options, family) = claims(random, name), LOSSES[name]
    found = fit(write(table), *FORMULA, "--weights", "w", *options)
    peer = peer_fit(table, family, var_weights=table["w"])
    assert found["coefficients"] == close(peer.params, 1e-9)
    assert found["standard_errors"] == close(peer.bse, 1e-9)
    metrics = found["metrics"]
    assert metrics["deviance"] == close(peer.deviance)
    assert metrics["null_deviance"] == close(peer.null_deviance, 1e-7)
    assert metrics["dispersion"] == close(peer.pearson_chi2 / peer.df_resid)
    assert found["objective"] == close(peer.deviance / 2 / table["w"].sum())


def test_the_gamma_likelihood_and_sandwich_are_those_of_r(random):
    table = claims(random, "gamma")
    found = fit(write(table), *FORMULA, "--weights", "w", "--loss", "gamma", "--errors", "hc1")
    x, y, w = terms_of(table), table["y"], table["w"]
    mean = table["years"] * np.exp(x @ found["coefficients"])
    scale = found["metrics"]["deviance"] / w.sum()
    likelihood = w @ stats.gamma.logpdf(y, 1 / scale, scale=mean * scale)
    assert found["metrics"]["aic"] == close(8 - 2 * likelihood)
    influence = np.linalg.solve(x.T * w @ x, x.T * w * (y / mean - 1))
    assert found["standard_errors"] == close(np.sqrt((influence**2).sum(1) * 400 / 397), 1e-9)


def test_theta_is_the_most_likely(random):
    table = claims(random, "theta")
    found = fit(write(table), *FORMULA, "--loss", "negative-binomial", "--model", "m.json")
    theta, y = found["theta"], table["y"]
    peer = peer_fit(table, sm.families.NegativeBinomial(LOG, 1 / theta))
    assert found["coefficients"] == close(peer.params, 1e-9)
    assert found["standard_errors"] == close(peer.bse, 1e-9)

    def score(t):
        digammas = special.digamma(y + t) - special.digamma(t)
        return (digammas + np.log(t / (t + peer.mu)) + (peer.mu - y) / (peer.mu + t)).sum()

    assert theta == close(optimize.brentq(score, 0.1, 100, xtol=1e-14), 1e-9)
    information = (score(theta - 1e-5) - score(theta + 1e-5)) / 2e-5
    assert found["metrics"]["theta_se"] == close(information**-0.5, 1e-6)
    assert found["metrics"]["aic"] == close(8 - 2 * peer.llf)
    assert predictions("m.json", "data.csv") == close(peer.mu, 1e-9)


def test_counts_that_vary_less_than_poissons_give_its_fit(random):
    x = random.normal(size=300)
    data = write({"x": x, "y": random.binomial(6, special.expit(x))})
    found = fit(data, "--target", "y", "--loss", "negative-binomial")
    assert found["theta"] is None
    assert "θ has no optimum" in found["warnings"][0]
    poisson = fit(data, "--target", "y", "--loss", "poisson")
    assert found["coefficients"] == close(poisson["coefficients"])
    assert found["metrics"]["log_likelihood"] == close(poisson["metrics"]["log_likelihood"])


@pytest.mark.parametrize(("power", "loss"), [(1, "poisson"), (2, "gamma")])
def test_tweedie_meets_its_neighbours(random, power, loss):
    data = write(claims(random, "gamma"))
    neighbour = fit(data, *FORMULA, "--loss", loss)
    for near in (power, power + (1e-12 if power == 1 else -1e-12)):
        found = fit(data, *FORMULA, "--loss", "tweedie", "--power", near)
        assert found["coefficients"] == close(neighbour["coefficients"])
        assert found["metrics"]["deviance"] == close(neighbour["metrics"]["deviance"])


@pytest.mark.parametrize("name", ["gamma", "tweedie"])
@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_targets_unit_moves_only_the_intercept(random, name, unit):
    table = claims(random, name)
    usual = fit(write(table), *FORMULA, "--loss", name)
    found = fit(write(table | {"y": table["y"] * unit}), *FORMULA, "--loss", name)
    assert found["coefficients"] == close(usual["coefficients"] + np.array([np.log(unit), 0, 0]))
    assert found["standard_errors"] == close(usual["standard_errors"])


def test_ridge_matches_scikit_learn(random):
    table = claims(random, "tweedie")
    options = ("--loss", "tweedie", "--power", 1.7, "--lambda", 30, "--no-standardize")
    found = fit(write(table), "--formula", "y ~ age + years", *options)
    peer = TweedieRegressor(power=1.7, alpha=30, solver="newton-cholesky", tol=1e-13)
    peer.fit(np.column_stack([table["age"], table["years"]]), table["y"])
    assert found["coefficients"] == close([peer.intercept_, *peer.coef_], 1e-8)


@pytest.mark.parametrize("name", ALL_OPTIONS)
@pytest.mark.parametrize("penalty", [(), ("--lambda", 0.02, "--p", 1)])
def test_compare_agrees(random, name, penalty):
    data = write(claims(random, name))
    assert result("compare", data, *FORMULA, *ALL_OPTIONS[name], *penalty)["agree"]


@pytest.mark.parametrize("name", ALL_OPTIONS)
def test_folds_and_groups_equal_separate_fits(random, name):
    table, options = claims(random, name), (*FORMULA, *ALL_OPTIONS[name])
    halves = [{key: column[table["g"] == g] for key, column in table.items()} for g in (0, 1)]
    data, half = write(table), write(halves[1], "half.csv")
    groups, alone = result("fit", data, *options, "--by", "g"), fit(half, *options)
    assert groups["coefficients"][1] == close(alone["coefficients"], 1e-9)
    assert groups["standard_errors"][1] == close(alone["standard_errors"], 1e-9)

    lambdas = ("--lambda", "0.012,0.011,0.01", "--p", 1)
    tuned = result("tune", data, *options, "--fold-column", "g", *lambdas)
    run("fit", half, *options, "--lambda", 0.01, "--p", 1, "--model", "m.json")
    y, means = halves[0]["y"], predictions("m.json", write(halves[0]))
    # Fits with a θ each are scored on one scale.
    error = LOSSES[name][1].deviance(y, means) / 200 if name in LOSSES else None
    assert tuned["candidates"][2]["fold_errors"][0] == close(
        error or mean_poisson_deviance(y, means), 1e-7
    )


@pytest.mark.parametrize("name", ["gamma", "tweedie", "given theta"])
def test_a_lasso_path_starts_where_the_first_term_enters(random, name):
    options = (write(claims(random, name)), "--formula", "y ~ age + income", *ALL_OPTIONS[name])
    top = result("tune", *options, "--p", 1)["candidates"][0]["lambda"]
    assert not any(fit(*options, "--p", 1, "--lambda", top * 1.001)["coefficients"][1:])
    assert any(fit(*options, "--p", 1, "--lambda", top * 0.999)["coefficients"][1:])


@needs_mpi
@pytest.mark.parametrize("name", ["tweedie", "estimated theta"])
def test_ranks_give_the_same_fit(random, name):
    options = (write(claims(random, name)), *FORMULA, *ALL_OPTIONS[name])
    alone, shared = fit(*options), fit(*options, "--mpi", launcher=mpirun(2))
    assert shared["coefficients"] == close(alone["coefficients"])
    assert shared["standard_errors"] == close(alone["standard_errors"])


def test_a_saved_model_keeps_its_power(random):
    table = claims(random, "tweedie")
    options = ("--loss", "tweedie", "--power", 1.3, "--model", "m.json", "--report", "r.html")
    found = fit(write(table), *FORMULA, *options)
    deviance = mean_tweedie_deviance(table["y"], predictions("m.json", "data.csv"), power=1.3)
    assert (found["power"], found["metrics"]["mean_deviance"]) == (1.3, close(deviance))
    assert f"{deviance:.8g}" in run("predict", "m.json", "data.csv").stderr


def test_proportions_with_their_trials(random):
    dose, trials = random.uniform(0, 8, 60), random.integers(1, 30, 60)
    dead = random.binomial(trials, special.expit(dose - 4))
    data = write({"dose": dose, "trials": trials, "dead": dead, "share": dead / trials})
    family = sm.families.Binomial()
    peer = sm.GLM(np.column_stack([dead, trials - dead]), sm.add_constant(dose), family).fit(
        tol=1e-14
    )
    for target in ("share", "I(dead / trials)"):
        options = ("--formula", f"{target} ~ dose", "--loss", "logistic", "--weights", "trials")
        found = fit(data, *options, "--model", "m.json", "--report", "r.html")
        assert found["coefficients"] == close(peer.params, 1e-9)
        assert found["standard_errors"] == close(peer.bse, 1e-8)
        assert found["metrics"]["deviance"] == close(peer.deviance)
        assert found["metrics"]["aic"] == close(peer.aic)
        assert found["metrics"]["dispersion"] == close(peer.pearson_chi2 / 58, 1e-8)
        assert list(predicted_rows("m.json", data)[0]) == ["prediction"]
        assert result("compare", data, *options)["agree"]
        assert result("tune", data, *options)["status"] == "converged"


@pytest.mark.parametrize(
    ("loss", "value"),
    [("poisson", -1), ("gamma", 0), ("tweedie", -1), ("negative-binomial", -2), ("logistic", 1.5)],
)
def test_a_target_out_of_range_names_its_line(loss, value):
    data = write(f"x,y\n1,0.5\n2,1\n3,{value}\n4,1\n")
    assert "line 4" in refusal("fit", data, "--target", "y", "--loss", loss)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("tweedie", "--power", 2), "row 2 of the target is 0"),
        (("tweedie", "--power", 2.5), "from 1 to 2"),
        (("gamma", "--power", 1.5), "--power needs --loss tweedie"),
        (("poisson", "--theta", 1), "--theta needs --loss negative-binomial"),
    ],
)
def test_a_shape_must_suit_its_loss(options, message):
    data = write("x,y\n1,3\n2,0\n3,1\n4,1\n")
    assert message in refusal("fit", data, "--target", "y", "--loss", *options)


@pytest.mark.parametrize("loss", ["tweedie", "negative-binomial"])
def test_a_level_of_only_zeros_has_no_optimum(loss):
    data = write("g,y\na,0\na,9\na,1\nb,0\nb,0\n")
    found = fit(data, "--target", "y", "--loss", loss, code=1)
    assert found["status"] == "no_optimum"
    assert "g[b]" in found["message"] or "gb" in found["message"]
