"""The estimators on CUDA arrays, with the stand-in as the card. A stray read of one crashes."""

import ctypes
import pickle
import sys

import numpy as np
import pytest
from sklearn.model_selection import KFold, LeaveOneOut

import talweg
from program import BUILD, close
from talweg import _core

STANDIN = BUILD / "lib/libtalweg_standin.so"
pytestmark = pytest.mark.skipif(not STANDIN.exists(), reason="this build has no stand-in")
POINTER, SIZE = ctypes.c_void_p, ctypes.c_size_t
FAILED_LAUNCH = 5


def call(name, *arguments, gives=POINTER):
    function = getattr(ctypes.CDLL(str(STANDIN)), f"standin_{name}")
    function.restype = gives
    return function(*arguments)


class Tensor(ctypes.Structure):
    """The start of DLPack's DLTensor."""

    _fields_ = (("data", POINTER), ("kind", ctypes.c_int), ("card", ctypes.c_int))

    @staticmethod
    def within(capsule):
        pointer = ctypes.PYFUNCTYPE(POINTER, ctypes.py_object, ctypes.c_char_p)
        opened = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))
        return Tensor.from_address(opened(capsule, b"dltensor"))


class Array:
    """Another library's. Its values arrive only if its stream is waited for."""

    def __init__(self, values):
        self.layout = np.empty_like(values)
        self.layout[...] = values
        self.stream = POINTER(call("make_stream"))
        start, size = POINTER(self.layout.ctypes.data), SIZE(self.layout.nbytes)
        self.address = call("place", start, size, 0, self.stream)

    def __del__(self):
        call("free", POINTER(self.address))

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream=None):
        if stream == 1:
            call("wait_for", self.stream)
        capsule = self.layout.__dlpack__()
        tensor = Tensor.within(capsule)
        tensor.data, tensor.kind = self.address, 2
        return capsule


class Relabelled:
    def __init__(self, capsule):
        self.capsule = capsule

    def __dlpack__(self, **_):
        return self.capsule


def fetched(array):
    """Of an array that has no gaps."""
    assert array.__dlpack_device__() == (2, 0)
    capsule = array.__dlpack__(stream=1)
    tensor = Tensor.within(capsule)
    address, tensor.kind = tensor.data, 1
    unreadable = np.from_dlpack(Relabelled(capsule))
    values = np.empty_like(unreadable)
    call("read", POINTER(values.ctypes.data), POINTER(address), SIZE(values.nbytes))
    return values


@pytest.fixture(autouse=True)
def _standin():
    _core.use_cuda_module(STANDIN)
    yield
    call("inject", 0)
    _core.use_cuda_module(BUILD / "lib/libtalweg_cuda.so")


@pytest.fixture
def rows(random):
    x = random.normal(size=(3000, 6))
    return x, x @ np.arange(6) / 6 + random.logistic(size=len(x))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("order", "CF")
def test_a_fit_is_made_in_place_and_predicts_there(rows, dtype, order):
    x, y = np.asarray(rows[0], dtype, order), rows[1].astype(dtype)
    weights = np.arange(len(y)) % 3
    expected = talweg.Regressor().fit(x, y, weights)
    on_card, before = Array(x), call("bytes_downloaded", gives=ctypes.c_int64)
    found = talweg.Regressor().fit(on_card, Array(y), Array(weights))
    predictions = found.predict(on_card)
    assert call("bytes_downloaded", gives=ctypes.c_int64) - before < 8 * len(y)
    assert (found.result_.backend, found.n_features_in_) == ("cuda", 6)
    assert found.result_.bytes_uploaded < 8 * len(y)
    assert found.coef_ == close(expected.coef_, 1e-12)
    assert fetched(predictions).dtype == dtype
    assert fetched(predictions) == close(
        expected.predict(x), 1e-6 if dtype == np.float32 else 1e-10
    )
    assert np.array_equal(fetched(on_card), x)


@pytest.mark.parametrize(
    "classes", [np.array([-1, 7]), np.array([False, True]), np.float32([0, 1]), np.int8([2, 3, 5])]
)
def test_a_classifier_keeps_its_labels_on_the_card(rows, classes):
    x, labels = rows[0][:500], classes[np.digitize(rows[1][:500], [0, 1][: len(classes) - 1])]
    expected, on_card = talweg.Classifier().fit(x, labels), Array(x)
    found = pickle.loads(pickle.dumps(talweg.Classifier().fit(on_card, Array(labels))))
    assert found.classes_.dtype == classes.dtype
    assert np.array_equal(found.classes_, classes)
    assert found.result_.metrics == close(expected.result_.metrics, 1e-8)
    assert fetched(found.predict(on_card)).dtype == classes.dtype
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        assert fetched(getattr(found, method)(on_card)) == close(getattr(expected, method)(x), 1e-8)
    assert found.score(on_card, Array(labels)) == expected.score(x, labels)


def test_a_quantile_is_tuned_on_rows_that_are_on_the_card(rows):
    x, y = rows[0][:201], rows[1][:201]
    options = {
        "loss": "quantile",
        "quantile": 0.777,
        "alphas": [0.1, 0.01],
        "cv": 2,
        "positive": True,
    }
    expected = talweg.RegressorCV(**options).fit(x, y).result_
    found = talweg.RegressorCV(**options).fit(Array(x), Array(y)).result_
    assert found.coefficients == close(expected.coefficients)
    assert found.metrics == close(expected.metrics)
    assert found.held_out == close(expected.held_out)


def test_each_array_may_be_in_either_memory(rows):
    x, y = rows[0][:300], rows[1][:300]
    names = np.where(y > 0, "up", "down")
    found = talweg.Classifier().fit(Array(x), names, 2.0)
    assert found.coef_ == close(talweg.Classifier().fit(x, names).coef_, 1e-8)
    with pytest.raises(ValueError, match="cannot hold these classes"):
        found.predict(Array(x))
    expected = talweg.Regressor().fit(x, y)
    assert talweg.Regressor().fit(x, Array(y)).coef_ == close(expected.coef_)
    assert talweg.Regressor(backend="cpu").fit(Array(x), Array(y)).coef_ == close(expected.coef_)
    assert expected.score(Array(x), Array(y)) == close(expected.score(x, y))
    assert fetched(expected.result_.predict(Array(x))) == close(expected.predict(x))
    assert talweg.compare(Array(x), Array(y), require_cuda=True).agree


@pytest.mark.parametrize(
    ("estimator", "extra"),
    [
        (talweg.RegressorCV(p=1, alphas=[0.1, 0.01]), {}),
        (talweg.RegressorCV(alphas=[0.1, 0.01], cv=KFold(3), loss="huber", huber_delta=1), {}),
        (talweg.Regressor(degree=2, errors="hc3"), {"counts": np.arange(200) % 3}),
        (talweg.Regressor(), {"cluster": np.arange(200) % 9}),
        (talweg.Regressor(bootstrap=5), {}),
        (talweg.Regressor(bootstrap=3), {"counts": np.arange(200) % 3}),
        (talweg.RegressorCV(alphas=[0.1, 0.01], cv=LeaveOneOut()), {}),
        (
            talweg.RegressorCV(alphas=[0.1, 0.01], cv=2, loss="huber"),
            {"counts": np.arange(200) % 3},
        ),
    ],
)
def test_other_kinds_of_fit_are_the_hosts(rows, estimator, extra):
    x, y = rows[0][:200, :3], rows[1][:200]
    expected = estimator.fit(x, y, **extra).result_
    found = estimator.fit(Array(x), Array(y), **{k: Array(v) for k, v in extra.items()}).result_
    assert found.backend == "cuda"
    assert found.coefficients == close(expected.coefficients, 1e-8)
    assert found.standard_errors == close(expected.standard_errors, 1e-8)


@pytest.mark.parametrize(
    "estimator",
    [talweg.Regressor(), talweg.Regressor(loss="huber"), talweg.RegressorCV(alphas=[0.1, 0.01])],
)
def test_several_targets(rows, estimator):
    x, y = rows[0][:200, :3], (100 * (rows[0][:200, 3:] + rows[0][:200, :3])).astype(np.int32)
    expected = estimator.fit(x, y).predict(x)
    for targets in (Array(y), Array(y.astype(np.float32)), y):
        assert fetched(estimator.fit(Array(x), targets).predict(Array(x))) == close(expected, 1e-7)


def test_predictions_are_the_callers_kind_of_array(rows, monkeypatch):
    class Library:
        from_dlpack = staticmethod(lambda array: ("made by the library", fetched(array)))

    x, y = rows[0][:50], rows[1][:50]
    model = talweg.Regressor().fit(x, y)
    monkeypatch.setitem(sys.modules, "library", Library)
    by_module = type("Array", (Array,), {"__module__": "library.arrays"})
    by_namespace = type("Array", (Array,), {"__array_namespace__": lambda _: Library})
    for kind in (by_module, by_namespace):
        maker, values = model.predict(kind(x))
        assert (maker, values) == ("made by the library", close(model.predict(x)))


def test_a_failed_card_gives_its_rows_to_the_cpu(rows):
    x, y = Array(rows[0]), Array(rows[1])
    expected = talweg.Regressor().fit(x, y)
    call("inject", FAILED_LAUNCH)
    with pytest.warns(talweg.FitWarning, match="the CPU took over"):
        assert talweg.Regressor().fit(x, y).coef_ == close(expected.coef_)


def test_bad_arrays_are_refused(rows):
    x, y = rows[0][:20].copy(), rows[1][:20]
    model = talweg.Regressor().fit(x, y)
    gap = np.where(np.arange(20)[:, None] == 11, np.nan, x)
    refused = (
        (lambda: talweg.Regressor().fit(Array(x.astype(int)), y), "must be float64 or float32"),
        (lambda: talweg.Regressor().fit(Array(x.astype("f2")), y), "make it float32 or float64"),
        (lambda: talweg.Regressor().fit(Array(y), y), "must have rows and columns"),
        (lambda: talweg.Regressor().fit(Array(x), Array(y[:19])), "inconsistent numbers"),
        (lambda: talweg.Regressor().fit(Array(x), None), "y"),
        (lambda: talweg.Regressor().fit(Array(x), y, Array(y[:3])), "sample_weight has the shape"),
        (lambda: talweg.Regressor().fit(Array(x), y, Array(y)), "the weight of row"),
        (lambda: talweg.Regressor().fit(Array(gap), Array(y)), "row 12 of column c1 is nan"),
        (lambda: talweg.Classifier().fit(Array(x), Array(np.arange(20) / 3)), "continuous"),
        (lambda: talweg.Classifier().fit(Array(x), Array(np.ones(20))), "only one class"),
        (lambda: model.predict(Array(gap)), "NaN"),
        (lambda: model.predict(Array(x[:, :2])), "takes 6 columns"),
    )
    for attempt, message in refused:
        with pytest.raises(ValueError, match=message):
            attempt()
