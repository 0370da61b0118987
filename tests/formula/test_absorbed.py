"""Large categories are eliminated, whether they are written after a | or as terms."""

import json
from pathlib import Path

import numpy as np
import pytest
from fixest_cases import ANSWERS, CASES, panel

import talweg
from program import close, fit, mpirun, needs_mpi, predictions, refusal, result, run, write

pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")
SMALL = {"rows": 900, "firms": 60}
TARGETS = {"squared": "y", "huber": "y", "poisson": "count", "logistic": "sold", "gamma": "size"}


def options_of(case):
    formula, loss, weights, errors = CASES[case]
    kind = "--errors" if errors in ("classical", "hc1") else "--cluster"
    weighted = ("--weights", weights) if weights else ()
    return ("--formula", formula, "--loss", loss, kind, errors, *weighted)


def expect_fixest(found, case):
    expected = json.loads(ANSWERS.read_text())[case]
    assert found["status"] == "converged"
    for key, tolerance in {"coefficients": 1e-8, "standard_errors": 1e-8, "p_values": 1e-5}.items():
        by_term = dict(zip(found["terms"], found[key], strict=True))
        assert by_term == pytest.approx(expected[key], rel=tolerance, abs=0)
    if "within_r2" in expected:
        assert found["metrics"]["within_r2"] == close(expected["within_r2"], 1e-8)


@pytest.mark.parametrize("case", CASES)
def test_fits_and_errors_match_fixest(case):
    expect_fixest(fit(write(panel()), *options_of(case)), case)


@pytest.mark.parametrize("case", ["three ways", "poisson, neighbours", "poisson, robust"])
def test_a_stream_matches_fixest(case):
    expect_fixest(fit(write(panel()), *options_of(case), "--memory", "100K"), case)


@needs_mpi
@pytest.mark.parametrize("case", ["nested in larger clusters", "poisson, neighbours"])
def test_ranks_match_fixest(case):
    expect_fixest(fit(write(panel()), *options_of(case), "--mpi", launcher=mpirun(3)), case)


@pytest.mark.parametrize("loss", TARGETS)
def test_each_loss_fits_as_listed_levels_do(loss):
    data = panel(**SMALL)
    data["size"] = np.exp(data["y"] / 4)
    data["sold"][:120], data["firm"][:120] = np.arange(120) % 2, np.arange(120) // 2
    data["count"][:120] += 1
    options = {"loss": loss} | ({"huber_delta": 1.5} if loss == "huber" else {})
    terms = f"{TARGETS[loss]} ~ poly(x, 3) + z"
    found = talweg.fit(data, f"{terms} | firm + year", **options)
    listed = talweg.fit(data, f"{terms} + factor(firm) + factor(year)", **options)
    assert found.plan.startswith("elimination") and listed.plan.startswith("Cholesky")
    assert found.terms == ["x", "x^2", "x^3", "z"]
    assert found.coefficients == close(listed.coefficients[1:5], 1e-8)
    assert found.predict(data) == pytest.approx(listed.predict(data), abs=1e-8)
    assert talweg.compare(data, f"{terms} | firm + year", backend="cpu", **options).agree
    if loss != "huber":
        assert found.covariance == close(listed.covariance[1:5, 1:5], 1e-7)
        assert found.metrics["aic"] == close(listed.metrics["aic"])
        assert found.term_tests[0]["statistic"] == close(listed.term_tests[0]["statistic"], 1e-7)
    by_term = dict(zip(listed.terms, listed.coefficients, strict=True))
    assert found.effects["firm"]["0"] == close(by_term["(intercept)"], 1e-7)
    assert found.effects["year"]["2005"] == close(by_term["year[2005]"], 1e-7)


@pytest.mark.parametrize("penalty", [{}, {"p": 1}, {"p": 1.5}, {"nonnegative": True}])
def test_a_penalty_spares_absorbed_levels(penalty):
    data = panel(**SMALL)
    dummies = np.eye(60)[data["firm"]]
    x, z, y = (data[name] - dummies @ np.linalg.lstsq(dummies, data[name])[0] for name in "xzy")
    options = {"alpha": 0.05, "standardize": False} | penalty
    expected = talweg.fit({"x": x, "z": z, "y": y}, "y ~ x + z", **options)
    found = talweg.fit(data, "y ~ x + z | firm", **options)
    assert found.coefficients == close(expected.coefficients[1:])
    assert talweg.compare(data, "count ~ x*z | firm", loss="poisson", alpha=0.01, **penalty).agree


def test_levels_with_no_optimum_are_left_out_and_singletons_are_not():
    # Firm c's only row is all that keeps year 3 from having none either.
    data = {
        "firm": np.array(list("aaaabbbbcdda")),
        "year": np.array([1, 2, 1, 2, 1, 2, 1, 2, 3, 1, 2, 3]),
        "x": np.array([1.0, 4, 2, 0, 3, 5, 1, 1, 2, 7, 3, 2]),
        "count": np.array([1, 6, 2, 1, 3, 4, 0, 2, 5, 0, 0, 0]),
    }
    job = ("--formula", "count ~ x | firm + year", "--loss", "poisson")
    found = fit(write(data), *job, "--model", "model.json")
    assert found["rows_dropped"] == 3
    assert "3 rows of levels that have no optimum (1 of firm, 1 of year)" in found["notices"][0]
    rest = write({name: column[:8] for name, column in data.items()}, "rest.csv")
    assert found["coefficients"] == close(fit(rest, *job)["coefficients"])
    predicted = predictions("model.json", "data.csv")
    assert predicted[8] == close(5) and np.isnan(predicted[9:11]).all()
    assert "2 rows whose level after the |" in run("predict", "model.json", "data.csv").stderr
    data["count"][:] = 0
    assert "no level after | has an optimum" in refusal("fit", write(data), *job)


def test_counts_are_copies():
    data = panel()
    copies = {name: np.repeat(column, data["w"]) for name, column in data.items()}
    for options in ({"errors": "hc1"}, {"cluster": "firm"}):
        found = talweg.fit(data, "y ~ x | firm + year", counts="w", **options)
        expected = talweg.fit(copies, "y ~ x | firm + year", **options)
        assert found.standard_errors == close(expected.standard_errors)


def test_a_term_that_the_levels_span_is_named():
    data = panel(**SMALL)
    data["age"] = data["year"] - 1900.5 - data["firm"]
    found = talweg.fit(data, "y ~ age + x | firm + year")
    assert found.warnings[0].startswith("linearly dependent: age;")
    assert np.isnan(found.standard_errors[0])
    expected = talweg.fit(data, "y ~ x | firm + year")
    assert found.coefficients == close([0, expected.coefficients[0]])
    assert found.standard_errors[1] == close(expected.standard_errors[0])


def test_levels_alone_are_their_means():
    data = panel(**SMALL)
    found = talweg.fit(data, "y ~ 1 | sector")
    assert found.effects["sector"]["s1"] == close(data["y"][data["sector"] == "s1"].mean())


@pytest.mark.parametrize("links", ["random", "chain", "grid"])
def test_any_way_that_levels_link_reaches_the_optimum(random, links):
    rows, side = 60_000, 45
    first = random.integers(3 * side**2, size=rows)
    step = {
        "random": random.integers(side**2, size=rows),
        "chain": random.integers(2, size=rows),
        "grid": random.integers(4, size=rows) + side * random.integers(4, size=rows),
    }[links]
    second = first // 3 + step
    x = random.normal(size=rows) + np.sqrt(second)
    data = {"a": first, "b": second, "x": x, "y": x + first / 100 + random.normal(size=rows)}
    found = talweg.fit(data, "y ~ x | a + b", threads=1)
    residuals = found.residuals(data)
    assert max(np.abs(np.bincount(levels, residuals)).max() for levels in (first, second)) < 1e-9
    assert abs(residuals @ (x - x.mean())) < 1e-6
    assert talweg.fit(data, "y ~ x | a + b", threads=3).effects == found.effects


@pytest.mark.parametrize("terms", ["x + z + factor(firm) + kind", "z + x*factor(firm) + kind"])
def test_a_large_listed_category_is_eliminated(terms):
    data = panel(rows=40_000, firms=2100)
    found = talweg.fit(data, f"y ~ {terms}")
    assert found.plan.startswith("elimination")
    assert any("have no standard errors" in warning for warning in found.warnings)
    slopes = "x + z" if "*" not in terms else "z + x:factor(firm)"
    absorbed = talweg.fit(data, f"y ~ {slopes} + kind | firm")
    for term in ("z", "kind[c]"):
        errors = [each.standard_errors[each.terms.index(term)] for each in (found, absorbed)]
        assert errors[0] == close(errors[1], 1e-8)
    assert found.predict(data) == pytest.approx(absorbed.predict(data), abs=1e-8)
    assert talweg.compare(data, f"y ~ {terms}", backend="cpu").agree


def test_nested_levels_count_once():
    data = panel(rows=40_000, firms=2100)
    data["group"] = data["firm"] // 2
    found = talweg.fit(data, "y ~ x + factor(firm) + factor(group)")
    assert found.metrics["df_residual"] == 40_000 - 2101
    assert any(warning.startswith("linearly dependent") for warning in found.warnings)


@pytest.mark.parametrize("penalty", [{}, {"p": 1}, {"p": 1.5}])
def test_listed_levels_take_any_penalty(penalty):
    data = panel(rows=12_000, firms=1200)
    options = {"loss": "logistic", "alpha": 0.002, "backend": "cpu"} | penalty
    for terms in ("poly(x, 2) + factor(firm) + factor(year)", "z*factor(firm)"):
        assert talweg.compare(data, f"sold ~ {terms}", **options).agree


def test_over_a_hundred_thousand_levels_make_a_small_model(random):
    levels = 120_000
    firm = np.tile(np.arange(levels), 2)
    x = random.normal(size=2 * levels)
    data = write({"firm": [f"f{k}" for k in firm], "x": x, "y": 2 * x + firm % 7})
    for formula in ("y ~ x | firm", "y ~ x + firm"):
        summary = run("fit", data, "--formula", formula, "--model", "model.json").stdout
        assert len(summary) < 10_000
        assert Path("model.json").stat().st_size < 70 * levels
        assert predictions("model.json", data) == pytest.approx(2 * x + firm % 7, abs=1e-9)


def test_the_summary_and_the_report_name_the_categories():
    job = (write(panel(**SMALL)), "--formula", "y ~ . - sold - count - sector | firm + year")
    summary = run("fit", *job, "--report", "page.html").stdout
    assert "firm (60 levels)" in summary and "(intercept)" not in summary
    assert "firm (60 levels)" in Path("page.html").read_text()
    assert result("fit", *job)["absorbed"][1] == {"name": "year", "levels": 12}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "y ~ x | firm:year"), "after |, name the columns of categories"),
        (("fit", "y ~ x | y"), "cannot be absorbed"),
        (("fit", "y ~ x |"), "expected a name"),
        (("fit", "y ~ x | firm", "--errors", "hc3"), "cannot go with a |"),
        (("fit", "y ~ x | firm", "--bootstrap", 10), "cannot go with a |"),
        (("fit", "y ~ x | firm", "--method", "plain"), "cannot go with a |"),
        (("fit", "y ~ x | firm", "--by", "kind"), "cannot go with a |"),
        (("fit", "cbind(y, z) ~ x | firm"), "cannot go with a |"),
        (("fit", "y ~ x | firm", "--loss", "quantile"), "cannot go with a |"),
        (("fit", "kind ~ x | firm", "--loss", "logistic"), "cannot go with a |"),
        (("tune", "y ~ x | firm"), "cannot go with a |"),
    ],
)
def test_what_cannot_be_absorbed_is_refused(arguments, message):
    command, formula, *options = arguments
    assert message in refusal(command, write(panel(**SMALL)), "--formula", formula, *options)


def test_an_absorbed_model_has_no_intervals_or_export():
    fit(write(panel(**SMALL)), "--formula", "y ~ x | firm", "--model", "model.json")
    assert "no intervals" in refusal(
        "predict", "model.json", "data.csv", "--interval", "confidence"
    )
    assert "cannot be exported" in refusal("export", "model.json", "--to", "c")
