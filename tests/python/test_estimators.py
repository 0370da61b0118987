import multiprocessing
import pickle
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import ElasticNetCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import talweg
from program import close, least_squares

source = np.random.default_rng(1)
X = source.normal(size=(120, 4)).astype(np.float32).astype(np.float64)
Y = X @ [1, -2, 0, 0.5] + 3 + source.normal(size=120)
EXPECTED = least_squares(Y, *X.T)


def coefficients(model):
    return np.append(model.intercept_, model.coef_)


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
@parametrize_with_checks(
    [talweg.Regressor(), talweg.RegressorCV(), talweg.Classifier(), talweg.ClassifierCV()]
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
@parametrize_with_checks(
    [
        talweg.Regressor(loss="quantile"),
        talweg.Regressor(alpha=0.01, positive=True, penalty_factors=2),
    ]
)
def test_scikit_learn_checks_with_a_corner_or_bounds(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        np.float32,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x: x.astype(">f8"),
    ],
)
def test_each_kind_of_input(convert):
    model = talweg.Regressor().fit(convert(X), Y)
    assert coefficients(model) == close(EXPECTED)
    assert model.predict(convert(X)) == close(EXPECTED[0] + X @ EXPECTED[1:])


def test_integers():
    assert coefficients(talweg.Regressor().fit(np.array([[1], [2], [4]]), [3, 5, 9])) == close(
        [1, 2]
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_arrays_are_used_in_place(random, order, kind):
    x = np.asarray(random.normal(size=(20_000, 20)), kind, order)
    y, before = random.normal(size=20_000), x.copy()
    x.flags.writeable = False
    tracemalloc.start()
    talweg.Regressor().fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10
    assert np.array_equal(x, before)


def test_ridge_and_logistic_match_scikit_learn():
    weights = np.arange(120) % 3
    ours = talweg.Regressor(alpha=5, standardize=False, reduction="sum").fit(X, Y, weights)
    assert coefficients(ours) == close(coefficients(Ridge(5).fit(X, Y, weights)))
    labels = np.where(Y > 3, "high", "low")
    ours = talweg.Classifier(alpha=1, standardize=False, reduction="sum").fit(X, labels)
    peer = LogisticRegression(solver="newton-cholesky", tol=1e-14).fit(X, labels)
    assert ours.predict_proba(X) == close(peer.predict_proba(X), 1e-9)
    assert np.array_equal(ours.predict(X), peer.predict(X))


def test_cross_validation_matches_scikit_learn():
    shared = {"alphas": np.geomspace(1, 1e-3, 12), "l1_ratio": 0.7, "cv": KFold(4)}
    ours = talweg.RegressorCV(**shared, standardize=False).fit(X, Y)
    peer = ElasticNetCV(**shared, tol=1e-14).fit(X, Y)
    assert ours.alpha_ == peer.alpha_
    assert np.array([c["fold_errors"] for c in ours.result_.candidates]) == close(
        peer.mse_path_, 1e-8
    )


def test_pipeline_grid_search_and_pickle():
    pipeline = make_pipeline(StandardScaler(), talweg.Regressor())
    search = GridSearchCV(pipeline, {"regressor__degree": [1, 2, 3]}, n_jobs=2).fit(
        X, Y + X[:, 0] ** 2
    )
    assert search.best_params_ == {"regressor__degree": 2}
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_ctrl_c_stops_a_fit_while_other_threads_run():
    # A shell's background job starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        talweg.Regressor(method="plain", steps=1e15).fit(X, Y)


def large_fit(seed):
    x = np.random.default_rng(seed).normal(size=(30_000, 20))
    return talweg.Regressor(threads=2).fit(x, x[:, 0] ** 3).coef_.tolist()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forked_children_fit_at_once():
    expected = [large_fit(seed) for seed in range(4)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(large_fit, range(4))) == expected
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(large_fit, range(4)).get(timeout=120) == expected


def test_faults_are_ordinary_exceptions_and_warnings():
    with pytest.raises(ValueError, match="`p` is 3"):
        talweg.Regressor(p=3).fit(X, Y)
    with pytest.raises(talweg.FitError, match="stable step") as caught:
        talweg.Regressor(method="plain", step=9).fit(X, Y)
    assert caught.value.result.status == "diverged"
    with pytest.warns(talweg.FitWarning, match="dependent"):
        talweg.Regressor().fit(X[:, [0, 0]], Y)


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("outlier", [0, 1e5])
def test_wide_ridge_folds_match_separate_fits(random, standardize, intercept, outlier):
    x = 5 + random.normal(size=(150, 420)) * np.geomspace(1, 0.1, 420)
    y = x[:, 0] + random.normal(size=150)
    x[3] += outlier
    weights = random.integers(4, size=150) * 1.0
    weights[3] = 1
    options = {"standardize": standardize, "fit_intercept": intercept}
    folds = list(KFold(3).split(x))
    tuned = talweg.RegressorCV(alphas=np.geomspace(1e-3, 1e3, 10), cv=folds, **options)
    for candidate in tuned.fit(x, y, weights).result_.candidates[::3]:
        for (training, held), error in zip(folds, candidate["fold_errors"], strict=True):
            alone = talweg.Regressor(alpha=candidate["lambda"], **options)
            squares = (
                alone.fit(x[training], y[training], weights[training]).predict(x[held]) - y[held]
            ) ** 2
            assert error == pytest.approx(np.average(squares, weights=weights[held]), rel=1e-8)


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
@pytest.mark.parametrize(
    ("degree", "apart"), [(1, 0), (1, 1e-13), (1, 1e-11), (1, 1e-7), (1, 1e-4), (2, 0), (2, 1e-4)]
)
@pytest.mark.parametrize("kind", ["copy", "sum", "dummies", "offset", "constant"])
def test_dependent_terms_in_many_rows_are_judged_as_in_few(random, kind, apart, degree):
    # Each row many times has the same answer, but takes another way to it.
    x = random.normal(size=(1200, 5))
    x[:, 3] = x[:, 3] > 0
    x[:, 4] = {
        "copy": x[:, 0],
        "sum": x[:, 0] / 3 + 7 * x[:, 1],
        "dummies": 1 - x[:, 3],
        "offset": 273.15 + x[:, 1],
        "constant": 0 * x[:, 0] + 0.1,
    }[kind] + apart * random.normal(size=1200)
    y, weights = x.sum(axis=1) + random.normal(size=1200), random.integers(3, size=1200)
    few, many = (
        talweg.Regressor(degree=degree, standard_errors=True)
        .fit(np.tile(x, (times, 1)), np.tile(y, times), np.tile(weights, times))
        .result_
        for times in (1, 15)
    )
    assert many.warnings == few.warnings
    np.testing.assert_array_equal(np.isnan(many.standard_errors), np.isnan(few.standard_errors))
    largest = abs(few.coefficients).max()
    np.testing.assert_allclose(many.coefficients, few.coefficients, atol=1e-9 * largest)
