"""SciPy's sparse matrices, in the estimators."""

import pickle
import signal
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import Lasso, LogisticRegression, Ridge
from sklearn.model_selection import KFold

import talweg
from program import close

pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")


def words(random, rows, columns, each=12):
    """Counts whose columns' frequencies fall as 1 / rank, and a signal in some of them."""
    places = (columns ** random.random((rows, each))).astype(np.int32) - 1
    starts = np.arange(rows + 1, dtype=np.int32) * each
    x = sparse.csr_array((np.ones(places.size), places.ravel(), starts), (rows, columns))
    x.sum_duplicates()
    signal = x @ (random.normal(size=columns) * (random.random(columns) < 0.3))
    return x, (signal - signal.mean()) / signal.std()


@pytest.mark.parametrize("form", ["csr_array", "csr_matrix", "csc_array", "coo_array", "dok_array"])
@pytest.mark.parametrize("dtype", ["float64", "float32", "int64"])
def test_each_form_fits_and_predicts_as_dense(random, form, dtype):
    x, y = words(random, 200, 20, 5)
    matrix, dense = getattr(sparse, form)(x.astype(dtype)), x.toarray()
    for model, target in (
        (lambda: talweg.Regressor(errors="hc3"), y + random.normal(size=200)),
        (lambda: talweg.Regressor(alpha=0.1, degree=2), np.column_stack([y, y**2])),
        (lambda: talweg.RegressorCV(alphas=[0.1, 0.01], p=1, cv=KFold(3)), y),
        (lambda: talweg.Classifier(), y + random.normal(size=200) > 0),
        (lambda: talweg.ClassifierCV(alphas=[0.1, 0.01]), np.digitize(y, [-0.5, 0.5])),
        (lambda: talweg.Regressor(loss="quantile", alpha=0.01), y + random.normal(size=200)),
    ):
        found, expected = model().fit(matrix, target), model().fit(dense, target)
        assert found.coef_ == pytest.approx(expected.coef_, abs=1e-9)
        assert found.result_.standard_errors == close(expected.result_.standard_errors, 1e-8)
        assert expected.predict(matrix) == pytest.approx(found.predict(dense), abs=1e-9)


def test_the_callers_matrix_is_neither_copied_nor_changed(random):
    x, y = words(random, 20_000, 50, 60)
    tracemalloc.start()
    talweg.Regressor(alpha=0.1).fit(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.indices.nbytes / 2

    jumbled = sparse.csr_array(([1.0, 2, 3, 4, 5], [1, 0, 1, 1, 0], [0, 3, 4, 5]), (3, 2))
    found = talweg.Regressor(alpha=1).fit(jumbled, [1, 2, 4])
    assert jumbled.indices.tolist() == [1, 0, 1, 1, 0]
    assert found.coef_ == close(talweg.Regressor(alpha=1).fit(jumbled.toarray(), [1, 2, 4]).coef_)


def test_bad_entries_are_refused(random):
    x, y = words(random, 30, 10)
    model = talweg.Regressor(alpha=1).fit(x, y)
    x.data[5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        talweg.Regressor(alpha=1).fit(x, y)
    x.data[5], x.indices[-1] = 1, 10
    for use in (lambda: talweg.Regressor(alpha=1).fit(x, y), lambda: model.predict(x)):
        with pytest.raises(talweg.InputError, match="row 30 of the sparse matrix"):
            use()


def test_many_terms_match_scikit_learn(random):
    x, signal = words(random, 4000, 6000, 30)
    y = signal + random.normal(size=4000) / 2
    logistic = LogisticRegression(C=0.25, solver="newton-cg", tol=1e-12)
    for ours, theirs, target, plan in (
        (talweg.Regressor(alpha=0.01), Ridge(40, tol=1e-13), y, "conjugate gradients"),
        (talweg.Classifier(alpha=0.001), logistic, y > 0, "conjugate gradients"),
        (talweg.Regressor(alpha=3e-3, p=1), Lasso(3e-3, tol=1e-13), y, "working set"),
    ):
        ours.set_params(standardize=False).fit(x, target)
        assert plan in ours.result_.plan
        assert ours.coef_ == pytest.approx(theirs.fit(x, target).coef_, abs=1e-7)


@pytest.mark.parametrize("loss", ["squared", "huber", "logistic", "poisson", "gamma"])
@pytest.mark.parametrize("penalty", [{}, {"p": 1}, {"l1_ratio": 0.5}, {"p": 1.5}])
def test_many_terms_meet_the_optimality_conditions(random, loss, penalty):
    x, signal = words(random, 5000, 5500)
    y = signal + random.normal(size=5000)
    y = {"logistic": y > 0, "poisson": np.exp(y / 2).round(), "gamma": np.exp(y / 2)}.get(loss, y)
    # Where Huber loss nearly interpolates, it takes thousands of passes.
    options = {"huber_delta": 1.0, "alpha": 0.05} if loss == "huber" else {"alpha": 0.006}
    found = talweg.compare(x, y * 1.0, loss=loss, backend="cpu", **options, **penalty)
    assert found.agree, found


def test_many_terms_take_bounds_factors_and_several_labels(random):
    x, signal = words(random, 9000, 1500)
    y = signal + random.normal(size=9000)
    spared = {"alpha": 0.01, "penalty_factors": {"c1": 0, "c2": 3}}
    for options in ({"alpha": 0.01, "nonnegative": True}, spared, spared | {"p": 1}):
        assert talweg.compare(x, y, backend="cpu", **options).agree
    x, labels = x[:600], np.digitize(y[:600], [-0.5, 0.5])
    found, expected = (talweg.Classifier(alpha=0.1).fit(each, labels) for each in (x, x.toarray()))
    assert found.coef_ == pytest.approx(expected.coef_, abs=1e-8)


def test_no_penalty_leaves_residuals_that_no_term_explains(random):
    first, second = random.integers(1500, size=(2, 20_000))
    ones = sparse.eye_array(1500, format="csr")
    x, y = sparse.hstack([ones[first], ones[second]]), np.sin(first) + random.normal(size=20_000)
    model = talweg.Regressor().fit(x, y)
    assert model.result_.plan.startswith("conjugate gradients")
    assert np.abs(x.T @ (y - model.predict(x))).max() < 1e-9


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_a_path_of_many_terms_has_the_errors_of_separate_fits(random, l1_ratio):
    x, signal = words(random, 3000, 4500)
    y, folds = signal + random.normal(size=3000), KFold(2)
    chosen = talweg.RegressorCV(alphas=[0.1, 0.03, 0.01], l1_ratio=l1_ratio, cv=folds).fit(x, y)
    for candidate in chosen.result_.candidates:
        model = talweg.Regressor(alpha=candidate["lambda"], l1_ratio=l1_ratio)
        errors = [
            np.mean((model.fit(x[kept], y[kept]).predict(x[held]) - y[held]) ** 2)
            for kept, held in folds.split(x)
        ]
        assert candidate["fold_errors"] == close(errors, 1e-7)


def test_a_vast_model_is_small_and_comes_back_whole(random, tmp_path):
    x, y = words(random, 3000, 100_000)
    model = talweg.Regressor(alpha=0.1).fit(x, y)
    assert len(str(model.result_)) < 5000
    model.result_.save("model.json")
    assert (tmp_path / "model.json").stat().st_size < 25 * x.shape[1]
    loaded = talweg.load("model.json")
    assert loaded.terms == model.result_.terms
    assert (loaded.coefficients == model.result_.coefficients).all()
    assert (loaded.predict(x) == pickle.loads(pickle.dumps(model)).predict(x)).all()


@pytest.mark.parametrize("penalty", [{}, {"alpha": 1e-9, "p": 1}])
def test_ctrl_c_stops_the_passes(random, penalty):
    # A chain of differences takes conjugate gradients as many passes as it has links.
    links = 300_000
    x = sparse.diags_array([np.ones(links), -np.ones(links - 1)], offsets=[0, 1], format="csr")
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    try:
        with pytest.raises(KeyboardInterrupt):
            talweg.Regressor(**penalty).fit(x, random.normal(size=links))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)
