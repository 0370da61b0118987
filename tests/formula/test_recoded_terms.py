"""High powers of a year keep their digits where a factor of a product is not itself a term."""

import numpy as np
import pytest
import statsmodels.api as sm

import talweg
from program import close, fit, predictions, result, write

source = np.random.default_rng(8)
date = source.uniform(1958, 2002, 600)
g, h = source.choice(list("abc"), 600), source.choice(list("uv"), 600)
t = (date - 1980) / 22
y = 315 + 30 * t + (2 + (g == "b")) * np.sin(7 * t) + source.normal(size=600)
COLUMNS = {"date": date, "t": t, "g": g, "h": h, "y": y, "high": 1 * (y > 315 + 30 * t)}

# Each with a formula for the same functions, whose factors are all terms.
SAME = {
    "g + poly(date, 6) - 1": "g + poly(t, 6)",
    "poly(date, 6) + g - 1": "g + poly(t, 6)",
    "g + g:poly(date, 6)": "g*poly(t, 6)",
    'relevel(g, "b")/poly(date, 6) - 1': "g*poly(t, 6)",
    "g:h + g:h:poly(date, 6)": "g*h*poly(t, 6)",
}


@pytest.mark.parametrize(("terms", "same"), SAME.items())
def test_the_fit_is_that_of_centred_years(terms, same):
    expected = talweg.fit(COLUMNS, f"y ~ {same}")
    job = (write(COLUMNS), "--formula", f"y ~ {terms}")
    found = fit(*job, "--model", "m.json")
    assert found["warnings"] == []
    assert found["metrics"] == close(expected.metrics, 1e-9)
    assert predictions("m.json", "data.csv") == close(expected.predict(COLUMNS))
    assert found["centred_form"] is not None
    assert result("compare", *job)["agree"]
    assert result("compare", "data.csv", "--against", "m.json")["agree"]
    assert result("tune", *job, "--lambda", 0)["coefficients"] == close(found["coefficients"])


def test_each_level_gets_the_coefficients_of_its_own_fit():
    found = talweg.fit(COLUMNS, "y ~ g + g:poly(date, 6)")
    by_term = dict(zip(found.terms, found.coefficients, strict=True))
    for level in "abc":
        own = talweg.fit({"date": date[g == level], "y": y[g == level]}, "y ~ poly(date, 6)")
        powers = [by_term[f"g[{level}]:{term}"] for term in own.terms[1:]]
        assert powers == close(own.coefficients[1:], 1e-8)
    assert [(test["name"], test["df"]) for test in found.term_tests] == [("g", 2), ("g:date", 18)]


@pytest.mark.parametrize("target", ["y", "high"])
@pytest.mark.parametrize("intercept", [True, False])
def test_errors_and_covariance_are_of_the_terms_as_written(target, intercept):
    levels = [g == level for level in "abc"]
    first = [np.ones(600), *levels[1:]] if intercept else levels
    matrix = np.column_stack(first + [level * t**power for power in (1, 2) for level in levels])
    model = sm.OLS if target == "y" else sm.Logit
    expected = model(COLUMNS[target], 1.0 * matrix).fit()
    formula = f"{target} ~ g/poly(t, 2)" + ("" if intercept else " - 1")
    found = talweg.fit(COLUMNS, formula, loss="squared" if target == "y" else "logistic")
    assert found.coefficients == close(expected.params, 1e-8)
    assert found.standard_errors == close(expected.bse, 1e-7)
    found.save("m.json")
    assert talweg.load("m.json").covariance == pytest.approx(expected.cov_params(), abs=1e-8)


def test_a_penalty_falls_on_the_terms_as_written():
    found = talweg.fit(COLUMNS, "y ~ g:poly(t, 2) + g - 1", alpha=0.1)
    columns = [1.0 * (g == level) * t**power for power in (0, 1, 2) for level in "abc"]
    dense = talweg.Regressor(alpha=0.1, fit_intercept=False).fit(np.column_stack(columns), y)
    assert found.coefficients == close(dense.coef_, 1e-8)


@pytest.mark.parametrize("terms", ["g/poly(date, 6)", "poly(date, 6) + g - 1", "ns(date, 5) + g"])
def test_groups_and_targets_get_the_same_fits(terms):
    alone = talweg.fit({name: COLUMNS[name][h == "v"] for name in COLUMNS}, f"y ~ {terms}")
    groups = talweg.fit(COLUMNS, f"y ~ {terms}", by="h", errors="hc1")
    groups.save("m.json")
    predicted = talweg.load("m.json").predict(COLUMNS)
    assert groups.terms == alone.terms
    assert not np.isnan(predicted).any()
    if "poly" in terms:  # A spline's knots come from all the groups.
        assert groups.coefficients[1] == close(alone.coefficients, 1e-8)
        assert predicted[h == "v"] == close(alone.predict(COLUMNS)[h == "v"])
    whole = talweg.fit(COLUMNS, f"y ~ {terms}")
    targets = talweg.fit(COLUMNS, f"cbind(high, y) ~ {terms}")
    assert targets.coefficients[1] == close(whole.coefficients, 1e-8)
    assert targets.predict(COLUMNS)[:, 1] == close(whole.predict(COLUMNS))


def test_resamples_are_of_the_terms_as_written():
    found = talweg.fit(COLUMNS, "y ~ g/poly(t, 2) - 1", bootstrap=300)
    robust = talweg.fit(COLUMNS, "y ~ g/poly(t, 2) - 1", errors="hc1")
    assert (abs(found.replicates.mean(0) - robust.coefficients) < robust.standard_errors / 3).all()
    assert found.standard_errors == close(robust.standard_errors, 0.2)
