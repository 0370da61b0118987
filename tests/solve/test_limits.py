"""Penalty factors and bounds, against SciPy, scikit-learn and statsmodels."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import lsq_linear, nnls
from sklearn.linear_model import ElasticNet
from sklearn.model_selection import KFold, LeaveOneOut

import talweg
from program import HOUSES, close, columns_of, fit, refusal, result, run, write

pytestmark = pytest.mark.filterwarnings("ignore:(there is no penalty|the winner)")
PENALTIES = {"none": {}, "ridge": {"alpha": 0.05}, "lasso": {"alpha": 0.05, "p": 1}} | {
    "net": {"alpha": 0.05, "l1_ratio": 0.5},
    "lp": {"alpha": 0.05, "p": 1.5},
}


def sample(random, rows, columns):
    x = random.normal(size=(rows, columns)) + random.normal(size=(rows, 1)) + 3
    return x, x[:, :4] @ [3, -2, 1, -0.5] + random.normal(size=rows)


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


def with_ones(x):
    return np.column_stack([np.ones(len(x)), x])


@pytest.mark.parametrize("shape", [(200, 12), (2000, 80)])
@pytest.mark.parametrize("intercept", [(-np.inf, np.inf), (50, np.inf), (-np.inf, -2), (1, 1.5)])
def test_bounded_least_squares(random, shape, intercept):
    x, y = sample(random, *shape)
    units = 10.0 ** random.integers(-3, 4, shape[1])
    x, w = x * units, random.uniform(0.2, 3, len(y))
    lower = random.choice([-np.inf, -1, 0, 0.1], shape[1]) / units
    upper = random.choice([np.inf, 0.2, 2], shape[1]) / units
    ends = np.append(intercept[0], lower), np.append(intercept[1], upper)
    peer = lsq_linear(with_ones(x) * np.sqrt(w)[:, None], y * np.sqrt(w), ends, "bvls", 1e-15)
    names = ["(intercept)", *(f"x{j}" for j in range(shape[1]))]
    bounds = ",".join(f"{name}={low}:{high}" for name, low, high in zip(names, *ends, strict=True))
    data = write(columns_of(x, y) | {"w": w})
    found = fit(data, "--target", "y", "--weights", "w", "--bounds", bounds)
    assert found["coefficients"] == close(peer.x, 1e-9)
    assert found["at_bounds"] == [names[j] for j in np.flatnonzero(peer.active_mask)]
    assert found["gap"] <= 1e-12 * found["objective"]


@pytest.mark.parametrize("shape", [(300, 20), (30, 90), (40, 450)])
def test_nonnegative_least_squares(random, shape):
    x, y = np.abs(random.normal(size=shape)), random.normal(size=shape[0]) + 2
    expected = nnls(x, y)[0]
    found = talweg.Regressor(positive=True, fit_intercept=False).fit(x, y).coef_
    assert found == pytest.approx(expected, abs=1e-10)
    assert np.array_equal(found == 0, expected == 0)


def test_many_nonnegative_terms_fit_the_rows_exactly(random):
    x, y = random.normal(size=(20, 200)), random.normal(size=20)
    model = talweg.Regressor(positive=True).fit(x, y)
    assert model.coef_.min() >= 0
    assert model.predict(x) == pytest.approx(y, abs=1e-11)


@pytest.mark.parametrize("shape", [(200, 12), (60, 700), (900, 450)])
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_a_positive_elastic_net(random, shape, l1_ratio):
    x, y = sample(random, *shape)
    options = {"alpha": 0.05, "l1_ratio": l1_ratio, "positive": True}
    peer = ElasticNet(tol=1e-14, max_iter=10**6, **options).fit(x, y)
    found = talweg.Regressor(standardize=False, **options).fit(x, y)
    assert coefficients(found) == pytest.approx(coefficients(peer), abs=1e-8)


@pytest.mark.parametrize("shape", [(200, 12), (60, 700), (900, 450)])
def test_a_lasso_with_factors_is_one_of_scaled_and_projected_columns(random, shape):
    x, y = sample(random, *shape)
    factors = np.append([0, 0], random.uniform(0.3, 3, shape[1] - 2))
    free = with_ones(x[:, :2])

    def residuals(values):
        return values - free @ np.linalg.lstsq(free, values)[0]

    peer = ElasticNet(0.05, l1_ratio=1, fit_intercept=False, tol=1e-14, max_iter=10**6)
    rest = peer.fit(residuals(x[:, 2:] / factors[2:]), residuals(y)).coef_ / factors[2:]
    expected = np.append(np.linalg.lstsq(free, y - x[:, 2:] @ rest)[0], rest)
    found = talweg.Regressor(alpha=0.05, p=1, standardize=False, penalty_factors=factors).fit(x, y)
    assert coefficients(found) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("shape", [(200, 12), (40, 90), (40, 500)])
def test_ridge_with_factors(random, shape):
    x, y = sample(random, *shape)
    factors = np.append([0, 0], random.uniform(0.3, 3, shape[1] - 2))
    ridge = np.diag(np.append(0, 0.1 * len(y) * factors * x.var(axis=0)))
    expected = np.linalg.solve(with_ones(x).T @ with_ones(x) + ridge, with_ones(x).T @ y)
    found = talweg.Regressor(alpha=0.1, penalty_factors=factors).fit(x, y)
    assert coefficients(found) == pytest.approx(expected, abs=1e-8)


def test_a_bound_that_binds_is_an_offset(random):
    x = random.normal(size=(400, 3))
    y = random.poisson(np.exp(x @ [0.5, -0.4, 0.2]))
    found = talweg.fit(columns_of(x, y), target="y", loss="poisson", bounds={"x0": (None, 0.3)})
    peer = sm.GLM(y, with_ones(x[:, 1:]), sm.families.Poisson(), offset=0.3 * x[:, 0]).fit(
        tol=1e-13
    )
    assert found.coefficients == close(np.insert(peer.params, 1, 0.3), 1e-9)
    assert found.at_bounds == ["x0"]


@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "poisson", "gamma", "quantile"])
def test_every_loss_and_penalty_meets_the_optimality_conditions(random, loss, penalty):
    x, y = sample(random, 150, 4)
    y = {"logistic": y > y.mean(), "poisson": np.floor(np.abs(y)), "gamma": np.abs(y)}.get(loss, y)
    data = columns_of(x, y.astype(float)) | {"w": random.uniform(0.5, 2, 150)}
    limits = {"bounds": {"x0": (None, 0.1), "x1": (0.05, 1)}, "penalty_factors": {"x2": 0, "x3": 4}}
    formula = "y ~ x0 + x1 + poly(x2, 2) + x3 + offset(x3 / 10)"
    options = {"loss": loss, "weights": "w", "backend": "cpu"} | limits | PENALTIES[penalty]
    assert talweg.compare(data, formula, **options).agree
    assert talweg.fit(data, formula, **options).coefficients[1] == 0.1


def test_terms_far_from_zero_and_a_high_degree(random):
    year = random.uniform(1990, 2020, 300)
    z = random.normal(size=300)
    data = {"year": year, "z": z, "y": np.sin(year / 4) - z + random.normal(size=300) / 10}
    held = talweg.fit(data, "y ~ poly(year, 4) + z", bounds={"z": (0, None)})
    without = talweg.fit(data, "y ~ poly(year, 4)")
    assert held.coefficients == close(np.append(without.coefficients, 0), 1e-8)


def test_dependent_terms_are_named(random):
    x, y = sample(random, 100, 4)
    x = np.column_stack([x, 0.1 * x[:, 0] + 0.7 * x[:, 2]])
    with pytest.warns(UserWarning, match="linearly dependent: c1, c3, c5; this is one of"):
        model = talweg.Regressor(bounds={"c2": (0, None)}).fit(x, y)
    expected = talweg.Regressor(bounds={"c2": (0, None)}).fit(x[:, :4], y).predict(x[:, :4])
    assert model.predict(x) == pytest.approx(expected, abs=1e-10)


def test_a_bound_keeps_a_constant_term_from_zero(random):
    x, y = sample(random, 50, 4)
    x[:, 3] = 7
    model = talweg.Regressor(bounds={"c4": (2, 3)}).fit(x, y)
    expected = np.linalg.lstsq(with_ones(x[:, :3]), y - 14)[0]
    assert coefficients(model) == close(np.append(expected, 2))


def test_only_what_is_unopposed_can_separate(random):
    x = random.normal(size=(200, 2))
    rare = np.arange(200) < 6
    data = write({"a": x[:, 0], "rare": 1 * rare, "y": 1 * (rare | (x.sum(axis=1) > 0))})
    logistic = (data, "--target", "y", "--loss", "logistic")
    for limits in (("--nonnegative",), ("--lambda", 0.01, "--penalty-factor", "rare=0")):
        found = result("fit", *logistic, *limits, code=None)
        assert found["status"] == "no_optimum"
        assert "the coefficient of rare grows" in found["message"]
    assert fit(*logistic, "--bounds", "rare=:5")["by_term"]["rare"] == 5
    assert fit(*logistic, "--lambda", 0.01, "--penalty-factor", "a=0")["status"] == "converged"


def test_a_variable_stands_for_its_terms_unless_a_term_has_its_name(random):
    x, y = sample(random, 90, 4)
    data = columns_of(np.abs(x), y) | {"g": np.tile(["a", "b", "c"], 30)}
    factors = {"g[c]": 1, "g": 0, "x0": 0, "x1": 0}
    found = talweg.fit(
        data, "y ~ g + poly(x0, 2) + log(x1) + x2", alpha=1e3, p=1, penalty_factors=factors
    )
    kept = [term for term, value in zip(found.terms, found.coefficients, strict=True) if value != 0]
    assert sorted(kept) == ["(intercept)", "g[b]", "log(x1)", "x0"]


@pytest.mark.parametrize("cv", [KFold(3), LeaveOneOut()], ids=["folds", "loo"])
@pytest.mark.parametrize("p", [1, 2])
@pytest.mark.parametrize(
    "limits", [{"penalty_factors": [0, 1, 5, 1]}, {"positive": True}, {"bounds": (0.1, 2)}], ids=str
)
def test_tuning_scores_what_single_fits_would(random, cv, p, limits):
    x, y = sample(random, 30, 4)
    options = {"p": p, "standardize": False} | limits
    tuned = talweg.RegressorCV(alphas=[1, 0.1, 0.01, 0], cv=cv, **options).fit(x, y)
    for candidate in tuned.result_.candidates:
        model = talweg.Regressor(alpha=candidate["lambda"], **options)
        errors = [
            np.mean((model.fit(x[a], y[a]).predict(x[b]) - y[b]) ** 2) for a, b in cv.split(x)
        ]
        assert candidate["error"] == close(np.mean(errors), 1e-8)


def test_the_default_path_starts_where_only_the_spared_terms_are_in(random):
    x, y = sample(random, 100, 4)
    options = {"p": 1, "penalty_factors": [0, 2, 1, 1]}
    top = max(c["lambda"] for c in talweg.RegressorCV(**options).fit(x, y).result_.candidates)
    used = [
        np.count_nonzero(talweg.Regressor(alpha=top * k, **options).fit(x, y).coef_)
        for k in (1.001, 0.999)
    ]
    assert used == [1, 2]


@pytest.mark.parametrize(
    "limits",
    [
        ("--nonnegative",),
        ("--bounds", "x1=0.5:"),
        ("--lambda", 0.1, "--penalty-factor", "x0=0,x1=3"),
    ],
    ids=str,
)
def test_batches_agree_with_single_fits(random, limits):
    x, y = sample(random, 600, 4)
    data = write(columns_of(x, y) | {"z": y - x[:, 2], "g": np.arange(600) % 3})
    terms = "x0 + x1 + x2 + x3"
    for batch in (
        ("--formula", f"y ~ {terms}", "--by", "g"),
        ("--formula", f"cbind(y, z) ~ {terms}"),
        ("--formula", f"y ~ {terms}", "--bootstrap", 6),
    ):
        assert result("compare", data, *batch, *limits, "--backend", "cpu")["agree"]


@pytest.mark.parametrize("limits", [("--nonnegative",), ("--penalty-factor", "x0=0,x1=3")], ids=str)
def test_folds_that_step_together_agree_with_single_fits(random, limits):
    x, y = sample(random, 600, 4)
    options = ("--target", "y", "--loss", "logistic", "--folds", 3, "--p", 1, "--backend", "cpu")
    assert result("compare", write(columns_of(x, 1 * (y > 3))), *options, *limits)["agree"]


def test_plain_steps_take_factors(random):
    x, y = sample(random, 100, 4)
    options = {"alpha": 0.1, "penalty_factors": [0, 1, 5, 1]}
    stepped = talweg.Regressor(method="plain", steps=1e7, fast_forward=True, **options).fit(x, y)
    assert coefficients(stepped) == close(coefficients(talweg.Regressor(**options).fit(x, y)), 1e-8)


def test_the_summary_and_the_model_keep_them(random):
    x, y = sample(random, 100, 4)
    limits = ("--lambda", 0.1, "--penalty-factor", "x0=0", "--bounds", "x1=0:,x2=-5:5")
    text = run("fit", write(columns_of(x, y)), "--target", "y", *limits, "--model", "m.json").stdout
    for part in ("x0 × 0", "x1 ≥ 0, -5 ≤ x2 ≤ 5", "At a bound: x1"):
        assert part in text
    saved = pickle.loads(pickle.dumps(talweg.load("m.json")))
    assert saved.bounds[0] == {"term": "x1", "lower": 0, "upper": None}
    assert saved.penalty_factors == [{"term": "x0", "factor": 0}]
    assert "x1" in saved.at_bounds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--bounds", "size=0:1"), "--bounds names 'size', which is no term or variable"),
        (("--bounds", "age=2:1"), "from 2 to 1 for age"),
        (("--bounds", "age=2"), "not a range"),
        (("--bounds", "age=:-1", "--nonnegative"), "keeps age below 0"),
        (("--nonnegative", "--method", "plain"), "--nonnegative needs --method auto"),
        (("--penalty-factor", "age"), "not a term and its value"),
        (("--penalty-factor", "age=-1"), "0 or more"),
        (("--penalty-factor", "(intercept)=1"), "cannot penalise the intercept"),
    ],
)
def test_bad_limits_are_refused(options, message):
    assert message in refusal("fit", HOUSES, "--target", "price", *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty_factors": [1, 2]}, "has 2 values, but there are 4 terms"),
        ({"bounds": [(0, 1), (0, 1)]}, r"must be \(lower, upper\)"),
        ({"bounds": ([0, 0], [1, 1, 1])}, "as many lower ends"),
        ({"bounds": (np.nan, 1)}, "no number"),
    ],
)
def test_bad_arrays_are_refused(random, options, message):
    with pytest.raises(ValueError, match=message):
        talweg.Regressor(alpha=1, **options).fit(*sample(random, 20, 4))
