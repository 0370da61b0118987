"""Standard errors, tests and metrics, beside statsmodels' own."""

import pickle
import warnings
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import talweg
from program import close, fit, mpirun, needs_mpi, refusal, result, run, write

TERMS = "x + I(x**2) + z + g"
FAMILIES = {"logistic": sm.families.Binomial, "poisson": sm.families.Poisson}
KINDS = {
    "classical": {},
    "hc1": {"errors": "hc1"},
    "hc3": {"errors": "hc3"},
    "one way": {"cluster": "firm"},
    "two ways": {"cluster": ["firm", "year"]},
}
pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")


def panel(random, loss="squared", rows=600, levels=4):
    firm, year = random.integers(0, 40, rows), random.integers(0, 25, rows)
    shared = random.normal(size=40)[firm] + random.normal(size=25)[year]
    x, z = random.normal(size=rows) + shared / 3, random.normal(size=rows)
    g, o = random.integers(0, levels, rows), random.normal(size=rows) / 4
    margin = x / 2 - x**2 / 8 + g % 3 / 4 + shared / 4 + o
    y = {
        "squared": margin + random.normal(size=rows) * (1 + abs(z)),
        "logistic": 1 * (random.logistic(size=rows) < margin),
        "poisson": random.poisson(np.exp(margin)),
    }[loss]
    columns = {"x": x, "z": z, "g": [f"g{k:02}" for k in g], "o": o, "y": y}
    return pd.DataFrame(columns | {"firm": firm, "year": year, "w": random.uniform(0.5, 2, rows)})


def reference(data, loss, kind, terms=TERMS):
    """statsmodels' fit, with weights and offsets, and its covariance of that kind."""
    if loss == "squared":
        plain = smf.wls(f"I(y - o) ~ {terms}", data, weights=data.w).fit()
        working = plain.model
    else:
        family = FAMILIES[loss]()
        model = smf.glm(f"y ~ {terms}", data, offset=data.o, var_weights=data.w, family=family)
        plain = model.fit(tol=1e-14)
        # Its GLM has no HC3, so this is the least-squares problem of the last step, as in R.
        weights = data.w * family.weights(plain.mu)
        working = sm.WLS(plain.resid_working, model.exog, weights=weights)
    whitened = sm.OLS(working.wendog, working.wexog)
    if kind == "classical":
        found = whitened.fit()
        return plain, found.normalized_cov_params * (found.scale if loss == "squared" else 1)
    if kind in ("hc1", "hc3"):
        return plain, whitened.fit(cov_type=kind.upper()).cov_params()
    groups = data[KINDS[kind]["cluster"]].to_numpy()
    return plain, whitened.fit(cov_type="cluster", cov_kwds={"groups": groups}).cov_params()


def ours(data, loss, kind, terms="x + I(x^2) + z + g"):
    return talweg.fit(data, f"y ~ {terms} + offset(o)", loss=loss, weights="w", **KINDS[kind])


def places(found, plain):
    names = [n.replace("T.", "").replace("I(x ** 2)", "x^2") for n in plain.model.exog_names]
    return [0, *(names.index(term) for term in found.terms[1:])]


def wald(values, covariance, terms):
    return values[terms] @ np.linalg.solve(covariance[np.ix_(terms, terms)], values[terms])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("loss", "levels"), [("squared", 4), ("squared", 20), ("logistic", 4), ("poisson", 20)]
)
def test_errors_and_tests_are_those_of_statsmodels(loss, levels, kind, random):
    data = panel(random, loss, levels=levels)
    found = ours(data, loss, kind)
    plain, covariance = reference(data, loss, kind)
    order = places(found, plain)
    values, covariance = plain.params.to_numpy()[order], covariance[np.ix_(order, order)]
    errors = np.sqrt(np.diag(covariance))
    assert found.standard_errors == close(errors, 1e-9)
    assert np.abs((found.covariance - covariance) / np.outer(errors, errors)).max() < 1e-9

    freedom = {"one way": 39, "two ways": 24}.get(kind, loss == "squared" and plain.df_resid)
    assert found.degrees_of_freedom == (freedom or None)
    spread = stats.t(freedom) if freedom else stats.norm()
    assert found.p_values == close(2 * spread.sf(abs(values / errors)), 1e-8)
    ends = values[:, None] + np.outer(errors, spread.ppf([0.025, 0.975]))
    assert np.array(found.confidence_intervals) == close(ends, 1e-8)

    assert [test["name"] for test in found.term_tests] == ["x", "g"]
    for test in found.term_tests:
        terms = [j for j, term in enumerate(found.terms) if term.startswith(test["name"])]
        assert test["df"] == len(terms)
        if np.linalg.eigvalsh(covariance[np.ix_(terms, terms)]).min() < 0:
            assert test["statistic"] is None
            continue
        statistic = wald(values, covariance, terms) / (len(terms) if freedom else 1)
        null = stats.f(len(terms), freedom) if freedom else stats.chi2(len(terms))
        assert (test["statistic"], test["p_value"]) == close((statistic, null.sf(statistic)), 1e-8)
    if loss == "squared" and levels == 4:
        slopes = list(range(1, len(values)))
        assert found.metrics["f"] == close(wald(values, covariance, slopes) / len(slopes), 1e-9)


@pytest.mark.parametrize("intercept", ["", " - 1"])
def test_the_metrics_of_least_squares(intercept, random):
    data = panel(random)
    for right in ("x + z + g", "x + z"):
        found = ours(data, "squared", "classical", right + intercept).metrics
        plain = reference(data, "squared", "classical", right + intercept)[0]
        # R counts the variance among the parameters, and statsmodels does not.
        expected = {
            "residual_se": np.sqrt(plain.scale),
            "df_residual": plain.df_resid,
            "df_model": plain.df_model,
            "f": plain.fvalue,
            "f_p_value": plain.f_pvalue,
            "log_likelihood": plain.llf,
            "aic": plain.aic + 2,
            "bic": plain.bic + np.log(len(data)),
        }
        assert {key: found[key] for key in expected} == close(expected, 1e-9)


@pytest.mark.parametrize("loss", FAMILIES)
@pytest.mark.parametrize("offset", [0, 1])
def test_the_metrics_and_ratios_of_other_losses(loss, offset, random):
    data = panel(random, loss)
    data["o"] = offset * (data.o + 9)
    formula = "y ~ x + z + g" + " + offset(o)" * offset
    found = talweg.fit(data, formula, loss=loss, weights="w")
    plain = reference(data, loss, "classical", "x + z + g")[0]
    null = reference(data, loss, "classical", "1")[0]
    expected = {
        "deviance": plain.deviance,
        "null_deviance": null.deviance,
        "df_residual": plain.df_resid,
        "log_likelihood": plain.llf,
        "aic": plain.aic,
        "bic": plain.bic_llf,
    } | ({"dispersion": plain.pearson_chi2 / plain.df_resid} if loss == "poisson" else {})
    assert {key: found.metrics[key] for key in expected} == close(expected, 1e-9)
    kinds = (found.odds_ratios, found.rate_ratios)
    ratios, others = kinds if loss == "logistic" else reversed(kinds)
    assert (ratios, others) == (close(np.exp(found.coefficients)), None)
    assert np.array(found.ratio_intervals) == close(np.exp(found.confidence_intervals))


def test_the_likelihood_of_small_large_and_fractional_counts():
    y = np.array([0, 1e-3, 0.5, 1, 2, 15, 15.5, 16, 17, 400])
    found = talweg.fit({"y": y}, "y ~ 1", loss="poisson")
    expected = sm.GLM(y, np.ones(len(y)), family=sm.families.Poisson()).fit().llf
    assert found.metrics["log_likelihood"] == close(expected, 1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_dependent_terms_leave_the_rest_as_they_were(kind, random):
    data = panel(random, levels=6)
    data["sum"] = data.x + 2 * data.w
    data["half"] = np.where(data.g < "g03", "low", "high")
    found = ours(data, "squared", kind, "z + x + w + sum + g + half")
    expected = ours(data, "squared", kind, "z + x + w + g")
    assert found.standard_errors[1] == close(expected.standard_errors[1], 1e-9)
    assert np.isnan(found.standard_errors[2:5]).all()
    assert np.isnan(found.covariance[2:5]).all()
    assert found.metrics == close(expected.metrics, 1e-8)
    # Only the differences within each half are left to test.
    contrasts = np.zeros((4, len(expected.terms)))
    contrasts[:, 4:] = [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [0, 0, 1, -1, 0], [0, 0, 1, 0, -1]]
    variance = contrasts @ expected.covariance @ contrasts.T
    statistic = wald(contrasts @ expected.coefficients, variance, range(4)) / 4
    tests = [(test["name"], test["df"], test["statistic"]) for test in found.term_tests]
    assert tests == [("g", 4, close(statistic, 1e-8)), ("half", 0, None)]


def test_a_polynomial_in_an_interaction_is_tested_as_it_is_written(random):
    data = panel(random).assign(x=lambda data: data.x + 3)
    found = talweg.fit(data, "y ~ poly(x, 2) * g")
    plain = smf.ols("y ~ (x + I(x**2)) * g", data).fit()
    names = plain.model.exog_names
    sets = {
        "x": [n for n in names if "x" in n and ":" not in n],
        "g": [n for n in names if n.startswith("g")],
        "x:g": [n for n in names if ":" in n],
    }
    for test in found.term_tests:
        rows = np.eye(len(names))[[names.index(name) for name in sets.pop(test["name"])]]
        assert test["statistic"] == close(float(plain.f_test(rows).fvalue), 1e-8)
    assert not sets


def exact_inverse(matrix):
    size = len(matrix)
    rows = np.hstack([matrix, np.eye(size, dtype=int).astype(object)])
    for j in range(size):
        rows[j] = rows[j] / rows[j, j]
        for i in set(range(size)) - {j}:
            rows[i] = rows[i] - rows[i, j] * rows[j]
    return rows[:, size:]


@pytest.mark.parametrize("kind", ["classical", "hc1", "hc3", "one way"])
@pytest.mark.parametrize("hard", ["powers", "twins"])
def test_ill_conditioned_terms_keep_their_digits(hard, kind, random):
    """Against rational arithmetic, where float64 normal equations have no digit at all."""
    x, y = random.integers(-900, -300, 40) / 128, random.integers(0, 99, 40) / 64
    twin, firm = x + random.integers(-9, 9, 40) * 2.0**-26, np.arange(40) % 20
    exact = np.vectorize(Fraction)
    columns = [exact(x) ** k for k in range(11 if hard == "powers" else 2)]
    design = np.column_stack(columns + [exact(twin)] * (hard == "twins"))
    inverse = exact_inverse(design.T @ design)
    influence = design @ inverse
    values = exact(y) @ influence
    residuals = exact(y) - design @ values
    freedom = 40 - len(values)
    if kind == "hc3":
        residuals = residuals / (1 - (influence * design).sum(axis=1))
    scores = (influence * residuals[:, None]).astype(float)
    variances = {
        "classical": np.diag(inverse).astype(float) * float(residuals @ residuals) / freedom,
        "hc1": (scores**2).sum(axis=0) * 40 / freedom,
        "hc3": (scores**2).sum(axis=0),
        "one way": ((scores[:20] + scores[20:]) ** 2).sum(axis=0) * 20 / 19 * 39 / freedom,
    }[kind]
    formula = "y ~ poly(x, 10)" if hard == "powers" else "y ~ x + twin"
    found = talweg.fit({"x": x, "twin": twin, "y": y, "firm": firm}, formula, **KINDS[kind])
    assert found.standard_errors / np.sqrt(variances) == close(
        1, 1e-10 if hard == "powers" else 1e-7
    )
    if kind == "classical":
        explained = float(np.var(exact(y)) * 40 / (residuals @ residuals)) - 1
        assert found.metrics["f"] == close(explained * freedom / (len(values) - 1), 1e-7)


@pytest.mark.parametrize("spread", ["uniform", "lognormal"])
def test_a_long_polynomial_takes_the_banded_gram_matrix_only_where_that_is_sure(spread, random):
    x, y = getattr(random, spread)(size=(30_000, 1)), random.normal(size=30_000)
    model = talweg.Regressor(degree=14, standard_errors=True)
    found = model.fit(np.tile(x, (2, 1)), np.tile(y, 2)).result_
    assert ("float32" in found.plan) == (spread == "uniform")
    # With half as many rows, every entry of the matrix is summed.
    expected = model.fit(x, y, counts=np.full(30_000, 2)).result_
    assert "float32" not in expected.plan
    assert found.standard_errors / expected.standard_errors == close(1, 1e-10)


@pytest.mark.parametrize(
    ("cluster", "error"), [("firm", 0.0506), ("year", 0.0334), ("firm,year", 0.0536)]
)
def test_petersens_panel(cluster, error):
    rows = np.loadtxt(Path(statsmodels.__file__).parent / "stats/tests/test_data.txt")
    data = write(dict(zip(["firm", "year", "x", "y"], rows.T, strict=True)))
    found = fit(data, "--formula", "y ~ x", "--cluster", cluster)
    assert found["standard_errors"][1] == pytest.approx(error, abs=5e-5)
    counts = {"firm": 500, "year": 10}
    assert found["clusters"] == [{"name": n, "count": counts[n]} for n in cluster.split(",")]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_counts_are_copies_under_every_kind_of_error(loss, kind, random):
    data = panel(random, loss, rows=300).assign(n=random.integers(0, 4, 300))
    job = {"formula": "y ~ x + g + offset(o)", "loss": loss, **KINDS[kind]}
    found = talweg.fit(data, counts="n", **job)
    expected = talweg.fit(data.loc[data.index.repeat(data.n)], **job)
    assert found.standard_errors == close(expected.standard_errors, 1e-9)
    assert found.metrics == close(expected.metrics, 1e-9)


@pytest.mark.parametrize(
    "how", [{"options": ("--memory", "1M")}, pytest.param({"ranks": 3}, marks=needs_mpi)]
)
@pytest.mark.parametrize(
    "job",
    [
        ("--formula", "log(y + 1) ~ x + g", "--errors", "hc3", "--weights", "w"),
        ("--formula", "y ~ x + z + offset(o)", "--loss", "poisson", "--cluster", "firm,year"),
    ],
)
def test_streams_and_ranks_agree_with_memory(job, how, random):
    data = panel(random, "poisson", rows=20_000, levels=20).sort_values("firm")
    path = write(data.assign(firm=[f"firm {k}" for k in data.firm]).to_dict("list"))
    expected = fit(path, *job, "--model", "whole.json")
    launcher = mpirun(how["ranks"]) if "ranks" in how else ()
    found = fit(
        path, *job, *how.get("options", ["--mpi"]), "--model", "parts.json", launcher=launcher
    )
    for key in ("standard_errors", "metrics", "degrees_of_freedom"):
        assert found[key] == close(expected[key], 1e-9), key
    assert found["clusters"] == expected["clusters"]
    new = {"x": [0, 99], "z": [0, 0], "o": [0, 0], "g": ["g00", "g07"]}
    answers = []
    for model in ("whole.json", "parts.json"):
        with pytest.warns(talweg.FitWarning, match="1 row lies outside") as caught:
            ends = talweg.load(model).predict(new, interval="confidence", original_units=True)
        answers.append((ends[0], str(caught[0].message)))
    assert answers[1] == (close(answers[0][0], 1e-9), answers[0][1])


def test_more_clusters_than_one_pass_holds(random):
    rows, size = 260_000, 64
    x, y = random.normal(size=(rows, size)).astype(np.float32), random.normal(size=rows)
    found = talweg.Regressor().fit(x, y, cluster=np.arange(rows) // 2)
    design = np.column_stack([np.ones(rows), x])
    scores = design @ np.linalg.inv(design.T @ design)[:, 1] * (y - found.predict(x))
    factor = 130_000 / 129_999 * (rows - 1) / (rows - size - 1)
    expected = np.sqrt(factor * (scores.reshape(-1, 2).sum(axis=1) ** 2).sum())
    assert found.result_.standard_errors[1] == close(expected, 1e-9)


def test_estimators_take_errors_counts_and_clusters(random):
    data = panel(random, "logistic").assign(n=random.integers(0, 3, 600))
    x = data[["x", "z"]]
    names = np.column_stack([[f"firm {k}" for k in data.firm], data.year])
    for estimator, rows, options in [
        (talweg.Regressor(errors="hc3"), {"counts": data.n}, {"errors": "hc3", "counts": "n"}),
        (talweg.RegressorCV(alphas=[0]), {"cluster": data.firm}, {"cluster": "firm"}),
        (
            talweg.Classifier(alpha=0),
            {"cluster": names, "sample_weight": data.n},
            {"cluster": ["firm", "year"], "weights": "n", "loss": "logistic"},
        ),
    ]:
        found = estimator.fit(x, data.y, **rows).result_
        expected = talweg.fit(data, "y ~ x + z", **options)
        assert found.standard_errors == close(expected.standard_errors, 1e-9)


def test_an_estimator_deals_counts_into_folds_as_a_table_does(random):
    data = panel(random, rows=50).assign(n=random.integers(0, 400, 50))
    found = talweg.RegressorCV(alphas=[0.1]).fit(data[["x"]], data.y, counts=data.n).result_
    expected = talweg.tune(data, "y ~ x", counts="n", alpha=[0.1])
    assert found.best["fold_errors"] == close(expected.best["fold_errors"], 1e-9)


def test_a_model_file_and_a_pickle_keep_it_all(random):
    found = ours(panel(random), "squared", "two ways")
    found.save("model.json")
    for copy in (talweg.load("model.json"), pickle.loads(pickle.dumps(found))):
        for key in ("errors", "clusters", "degrees_of_freedom", "term_tests", "metrics"):
            assert getattr(copy, key) == getattr(found, key)
        assert (copy.covariance == found.covariance).all()


@pytest.mark.parametrize("overdispersed", [False, True])
def test_poisson_says_what_to_use_when_counts_vary_too_much(overdispersed, random):
    rate = 5 * (random.gamma(1, 1, 400) if overdispersed else np.ones(400))
    data = write({"x": random.normal(size=400), "y": random.poisson(rate)})
    job = ("fit", data, "--target", "y", "--loss", "poisson")
    assert ("times too small; use --errors hc3" in run(*job).stderr) == overdispersed
    assert result(*job, "--errors", "hc3")["warnings"] == []


def test_hc3_leaves_out_a_levels_only_row_but_not_a_far_one(random):
    data = panel(random, rows=60)
    lone = pd.concat([data, data[:1].assign(g="lone")])
    found = talweg.fit(lone, "y ~ x + g", errors="hc3")
    assert "leverage 1" in found.warnings[0]
    expected = talweg.fit(data, "y ~ x + g", errors="hc3")
    assert found.standard_errors[1] == close(expected.standard_errors[1], 1e-9)

    data.loc[0, "x"] = 1e5
    far = talweg.fit(data, "y ~ x", errors="hc3")
    slopes = [np.polyfit(data.x.drop(k), data.y.drop(k), 1)[0] for k in range(60)]
    jackknife = np.linalg.norm(slopes - far.coefficients[1])
    assert (far.warnings, far.standard_errors[1]) == ([], close(jackknife, 1e-5))


def test_what_clusters_cannot_decide_is_left_empty(random):
    data = panel(random, levels=6).assign(few=lambda data: data.firm % 3)
    found = talweg.fit(data, "y ~ x + g", cluster="few")
    assert found.term_tests == [{"name": "g", "df": 5, "statistic": None, "p_value": None}]
    # Each way's scores cancel, and those of their intersection do not.
    board = {"a": [0, 0, 1, 1], "b": [0, 1, 0, 1], "y": [1, -1, -1, 1]}
    found = talweg.fit(board, "y ~ 1", cluster=["a", "b"])
    assert np.isnan(found.standard_errors[0])
    assert "negative variance" in found.warnings[0]


def test_a_cluster_is_no_predictor_and_rows_without_one_are_dropped():
    data = write("x,y,firm\n1,1,AA\n2,3,AA\n3,2,Aa\n4,5,Aa\n5,4,\n6,9,aa\n")
    found = fit(data, "--target", "y", "--cluster", "firm")
    assert (found["terms"][1:], found["rows"], found["clusters"][0]["count"]) == (["x"], 5, 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--cluster", "one"), "one has only one cluster"),
        (("--cluster", "firm,firm"), "one column, or two different ones"),
        (("--cluster", "firm,x,one"), "one column, or two different ones"),
        (("--cluster", "frim"), "firm"),
        (("--cluster", "firm", "--errors", "hc3"), "not both"),
        (("--errors", "hc2"), "is not one of classical|hc1|hc3"),
    ],
)
def test_refusals(options, message):
    data = write({"x": [1, 2, 3, 4], "y": [1, 3, 2, 5], "firm": [1, 1, 2, 2], "one": [7] * 4})
    assert message in refusal("fit", data, "--formula", "y ~ x", *options)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"alpha": 1}, "with a penalty"),
        ({"loss": "huber"}, "huber"),
        ({"method": "plain"}, "plain"),
    ],
)
def test_errors_that_cannot_be_given_are_not_passed_over(options, reason, random):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        talweg.fit(panel(random), "y ~ x", cluster="firm", **options)
    assert any("has no effect" in str(w.message) and reason in str(w.message) for w in caught)
