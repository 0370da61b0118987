"""scikit-learn estimators."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import LeaveOneOut, check_cv
from sklearn.utils import assert_all_finite
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from . import _core, _cuda
from ._columns import Values, as_values, unmasked
from ._cuda import CudaArray
from ._inputs import Matrix, as_matrix, as_numbers, as_tune_options
from ._results import Result, TuneResult, check

Fitted = TypeVar("Fitted", bound="_Linear")
# The fit itself finds values that are not finite, without a pass of its own.
_CHECKS = {"dtype": (np.float64, np.float32), "ensure_all_finite": False, "accept_sparse": "csr"}


def _is_plain(array: Any, dimensions: int) -> bool:
    """It needs none of scikit-learn's checks, which take longer than a small fit."""
    return (
        type(array) is np.ndarray
        and array.ndim == dimensions
        and array.size > 0
        and array.dtype.kind in "fiub"
    )


def _as_vector(values: Any) -> Any:
    return values.as_float64() if isinstance(values, CudaArray) else as_values(values)


def _weights(sample_weight: Any, X: Any) -> Any:
    sample_weight, shape = _cuda.beside(X, sample_weight, "sample_weight"), (X.shape[0],)
    if sample_weight is None:
        return None
    if isinstance(sample_weight, CudaArray):
        return sample_weight.as_float64()
    weights = np.asarray(unmasked(sample_weight), np.float64)
    if weights.shape not in ((), shape):
        raise ValueError(f"sample_weight has the shape {weights.shape}, but y has {shape}")
    return as_values(np.broadcast_to(weights, shape))


def _row_options(
    X: Any, sample_weight: Any, counts: Any, cluster: Any
) -> tuple[Any, dict[str, Any]]:
    """The weights, and the options that say what else is known of each row."""
    options: dict[str, Any] = {}
    if counts is not None:
        if sample_weight is not None:
            raise ValueError("give sample_weight or counts, not both")
        sample_weight, options["weights_are_counts"] = counts, True
    if cluster is not None:
        ways = np.asarray(unmasked(_cuda.on_host(cluster)))
        if ways.shape not in ((X.shape[0],), (X.shape[0], 1), (X.shape[0], 2)):
            raise ValueError(f"cluster has the shape {ways.shape}, but y has {(X.shape[0],)}")
        options["clusters"] = [_numbered(way) for way in ways.reshape(X.shape[0], -1).T]
    return _weights(sample_weight, X), options


def _score(metric: Any, *vectors: Any) -> float:
    y, predictions, weights = map(_cuda.on_host, vectors)
    return float(metric(y, predictions, sample_weight=weights))


def _classes(labels: Any) -> tuple[NDArray[Any], Any]:
    """The classes, and the number of each row's."""
    if isinstance(labels, CudaArray):
        if found := _cuda.two_classes(labels):
            return found
        labels = np.asarray(labels)
    if labels.dtype.kind in "fiub" and ((labels == 0) | (labels == 1)).all():
        classes = np.unique([labels.min(), labels.max()])
    else:
        assert_all_finite(labels, input_name="y")
        check_classification_targets(labels)
        classes = np.unique(labels)
    if len(classes) > 2:
        return classes, as_values(np.searchsorted(classes, labels))
    return classes, as_values(labels == classes[-1])


def _numbered(labels: NDArray[Any]) -> Values:
    if labels.dtype.kind == "f" or (labels.dtype.kind in "iub" and np.abs(labels).max() < 2**53):
        return as_values(labels)
    if (labels != labels).any() or (labels.dtype == object and None in labels):
        raise ValueError("cluster has a missing label")
    return as_values(np.unique(labels, return_inverse=True)[1])


@dataclass(repr=False, eq=False, kw_only=True)
class _Linear(BaseEstimator):
    fit_intercept: bool = True
    standardize: bool = True
    penalty_factors: ArrayLike | Mapping[str, float] | None = None
    bounds: tuple[Any, Any] | Mapping[str, tuple[float | None, float | None]] | None = None
    positive: bool = False
    reduction: str = "mean"
    method: str = "auto"
    steps: float | None = None
    start: float | Sequence[float] | str | None = None
    gradient: str = "auto"
    fast_forward: bool = False
    stop_gradient: float | None = None
    stop_change: float | None = None
    tol: float = 1e-12
    seed: int = 0
    standard_errors: bool = False
    errors: str = "classical"
    bootstrap: int = 0
    backend: str = "auto"
    device: int = 0
    threads: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, X: Any, y: Any, numeric: bool) -> tuple[Any, Any]:
        if _cuda.is_cuda(X):
            return self._validate_on_card(_cuda.as_cuda_matrix(X), y, numeric)
        y = _cuda.on_host(y)
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
        several = numeric and len(shape) == 2 and shape[1] > 1
        if _is_plain(X, 2) and _is_plain(y, 2 if several else 1) and X.shape[0] == len(y):
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
        else:
            y = as_numbers(y) if numeric else unmasked(y)
            X, y = validate_data(
                self, as_numbers(X), y, y_numeric=numeric, multi_output=several, **_CHECKS
            )
        return as_matrix(X), y

    def _validate_on_card(self, X: CudaArray, y: Any, numeric: bool) -> tuple[CudaArray, Any]:
        y = _cuda.beside(X, y, "y", several=numeric)
        if not isinstance(y, CudaArray):
            _, y = self._validate(np.zeros((X.shape[0], 1), np.float32), y, numeric)
        self.__dict__.pop("feature_names_in_", None)
        self.n_features_in_ = X.shape[1]
        return X, y

    def _solve(self, X: Matrix, y: Values, weights: Values | None, extra: dict[str, Any]) -> Result:
        return Result(_core.fit_matrix(X, y, weights, self, extra))

    def _fit(self: Fitted, X: Matrix, y: Values, weights: Values | None, **extra: Any) -> Fitted:
        extra["names"] = self.__dict__.get("feature_names_in_")
        try:
            result = self._solve(X, y, weights, extra)
        except _core.InputError:
            if not isinstance(X, CudaArray):
                assert_all_finite(X, input_name="X")
                assert_all_finite(y, input_name="y")
            raise
        check(result, stacklevel=3)
        coefficients = result.coefficients
        self.result_ = result
        self.coef_: Values = coefficients[..., 1:] if self.fit_intercept else coefficients
        intercept = coefficients[..., 0] if self.fit_intercept else np.zeros(len(coefficients))
        self.intercept_: Any = intercept if coefficients.ndim == 2 else float(intercept.flat[0])
        return self

    def _predict_on_card(self, X: Any, kind: str, classes: NDArray[Any] | None = None) -> Values:
        check_is_fitted(self, "result_")
        matrix = _cuda.as_cuda_matrix(X)
        predictions, finite = _cuda.predict(self.result_._fit, matrix, kind, classes)
        if not finite:
            assert_all_finite(np.asarray(matrix), input_name="X")
        return predictions

    def _predict(self, X: Any, margins: bool) -> Values:
        if _cuda.is_cuda(X):
            return self._predict_on_card(X, "margin" if margins else "mean")
        if "result_" not in self.__dict__:
            check_is_fitted(self, "result_")
        plain = _is_plain(X, 2) and X.shape[1] == self.n_features_in_
        if not plain or hasattr(self, "feature_names_in_"):
            X = validate_data(self, as_numbers(X), reset=False, **_CHECKS)
        predictions = self.result_._fit.predict_matrix(as_matrix(X), margins)
        if not np.isfinite(predictions).all():
            assert_all_finite(X, input_name="X")
        return self.result_._by_row(predictions)


@dataclass(repr=False, eq=False, kw_only=True)
class _OneCandidate(_Linear):
    """One value of each option that RegressorCV takes a list of."""

    p: float = 2.0
    l1_ratio: float = 0.0
    degree: int = 1
    step: float | None = None


@dataclass(repr=False, eq=False, kw_only=True)
class _ManyCandidates(_Linear):
    """Lists of options, among which cross-validation chooses."""

    alphas: ArrayLike | None = None
    p: ArrayLike = 2.0
    l1_ratio: ArrayLike = 0.0
    degree: ArrayLike = 1
    step: ArrayLike | None = None
    cv: Any = 5
    rule: str = "min"

    def _folds(self, matrix: Any, target: Any, groups: Any) -> dict[str, Any]:
        if len(target) < 2:
            raise ValueError("cross-validation needs more than 1 sample")
        if isinstance(self.cv, LeaveOneOut):
            return {"folds": "loo"}
        if self.cv is None or isinstance(self.cv, numbers.Integral):
            return {"folds": self.cv}
        rows = np.empty((matrix.shape[0], 0)) if isinstance(matrix, CudaArray) else matrix
        splits = check_cv(self.cv).split(rows, *map(_cuda.on_host, (target, groups)))
        return {"splits": [[np.require(side, np.int64, "C") for side in split] for split in splits]}

    def _note_choice(self, winners: list[dict[str, Any]], each: bool = False) -> None:
        def chosen(key: str) -> Any:
            return np.array([winner[key] for winner in winners]) if each else winners[0][key]

        self.alpha_, self.p_, self.l1_ratio_ = chosen("lambda"), chosen("p"), chosen("l1_ratio")
        self.degree_: int = winners[0]["degree"]

    def _solve(self, X: Matrix, y: Values, weights: Values | None, extra: dict[str, Any]) -> Result:
        options = {name: getattr(self, name) for name in self.__dataclass_fields__} | extra
        del options["cv"]
        return TuneResult(_core.tune_matrix(X, y, weights, as_tune_options(options)))


@dataclass(repr=False, eq=False, kw_only=True)
class _Regression(RegressorMixin, _Linear):
    loss: str = "squared"
    huber_delta: float | None = None
    power: float | None = None
    theta: float | None = None
    quantile: float | None = None

    def _fit_targets(self, X: Matrix, y: Any, rows: tuple[Any, ...], **extra: Any) -> None:
        """`rows` are the weights, counts and clusters."""
        if isinstance(y, CudaArray) and y.ndim == 2:
            y = y if y.dtype in ("float64", "float32") else y.as_float64()
            extra["targets"], y = [y], np.empty(0)
        elif y.ndim == 2:
            assert_all_finite(y, input_name="y")
            extra["targets"], y = [as_matrix(y)], y[:, 0]
        weights, options = _row_options(X, *rows)
        self._fit(X, _as_vector(y), weights, **options, **extra)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² of the predictions."""
        return _score(r2_score, y, self.predict(X), sample_weight)

    def predict(self, X: ArrayLike) -> Values:
        return self._predict(X, margins=False)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss not in ("squared", "huber", "quantile")
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class Regressor(_Regression, _OneCandidate):
    """Linear or polynomial regression, with any loss and any Lp penalty.

    The parameters are the options of `talweg fit`, with `alpha` for λ. Once fitted, it has `coef_`
    (for each term but the intercept), `intercept_`, and `result_`, which prints as a summary.
    """

    alpha: float = 0.0

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> "Regressor":
        matrix, target = self._validate(X, y, numeric=True)
        self._fit_targets(matrix, target, (sample_weight, counts, cluster))
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class RegressorCV(_Regression, _ManyCandidates):
    """A Regressor that chooses among lists of options by cross-validation.

    With no `alphas` it tries a path of 100 or more, which ends in no penalty. `cv` is a count of
    shuffled folds, or any splitter. The choice is in `alpha_`, `p_`, `l1_ratio_` and `degree_`.
    With `alpha_per_target` and a 2-D `y`, the first three have a value for each target.
    """

    alpha_per_target: bool = False

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> "RegressorCV":
        matrix, target = self._validate(X, y, numeric=True)
        folds = self._folds(matrix, target, groups)
        self._fit_targets(matrix, target, (sample_weight, counts, cluster), **folds)
        winners = self.result_.winners if target.ndim == 2 else [self.result_.best]
        self._note_choice(winners, each=self.alpha_per_target and target.ndim == 2)
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class _Classification(ClassifierMixin, _Linear):
    class_weight: Mapping[Any, float] | str | None = None

    def _weighted_by_class(self, classes: NDArray[Any], target: Any, weights: Any) -> Values:
        codes, weights = _cuda.on_host(target).astype(np.intp), _cuda.on_host(weights)
        factors = compute_class_weight(
            self.class_weight, classes=classes, y=classes[codes], sample_weight=weights
        )
        # A balanced class with no weight has an infinite factor.
        by_row = np.where(np.isinf(factors), 0, factors)[codes]
        return as_values(by_row if weights is None else by_row * weights)

    def _fit_classes(
        self, X: Matrix, labels: tuple[NDArray[Any], Any], rows: tuple[Any, ...], **extra: Any
    ) -> None:
        """`rows` are the weights, counts and clusters."""
        classes, target = labels
        weights, options = _row_options(X, *rows)
        if self.class_weight is not None:
            if "weights_are_counts" in options:
                raise ValueError("give class_weight or counts, not both")
            weights = self._weighted_by_class(classes, target, weights)
        if isinstance(target, np.ndarray):
            counted = target[weights > 0] if isinstance(weights, np.ndarray) else target
            if counted.size > 0 and counted.min() == counted.max():
                raise ValueError("y has only one class, and two are needed")
        names = [str(label) for label in classes]
        options |= {"loss": "logistic", "labels": names}
        self._fit(X, target, weights, **options, **extra)
        self.classes_: NDArray[Any] = classes
        self.coef_ = np.atleast_2d(self.coef_)
        self.intercept_ = np.atleast_1d(self.intercept_)

    def decision_function(self, X: ArrayLike) -> Values:
        """The log odds of `classes_[1]`, or with more than two classes, a margin for each."""
        return self._predict(X, margins=True)

    def predict_log_proba(self, X: ArrayLike) -> Values:
        if _cuda.is_cuda(X):
            return self._predict_on_card(X, "log_probabilities")
        margins = self.decision_function(X)
        if margins.ndim == 2:
            return as_values(log_softmax(margins, axis=1))
        return as_values(-np.logaddexp(0, np.column_stack([margins, -margins])))

    def predict_proba(self, X: ArrayLike) -> Values:
        if _cuda.is_cuda(X):
            return self._predict_on_card(X, "probabilities")
        if len(getattr(self, "classes_", ())) > 2:
            return self._predict(X, margins=False)
        margins = self.decision_function(X)
        return as_values(expit(np.column_stack([-margins, margins])))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        if _cuda.is_cuda(X):
            return self._predict_on_card(X, "label", getattr(self, "classes_", None))
        margins = self.decision_function(X)
        codes = margins.argmax(axis=1) if margins.ndim == 2 else (margins > 0).astype(np.intp)
        return np.asarray(self.classes_[codes])

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy of the predictions."""
        return _score(accuracy_score, y, self.predict(X), sample_weight)


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(_Classification, _OneCandidate):
    """Logistic regression, for any number of classes. The default `alpha` gives separable data an
    answer.

    As in scikit-learn's own classifiers, `coef_` has a row for each class, or one for two classes.
    """

    alpha: float = 1e-4

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> "Classifier":
        matrix, labels = self._validate(X, y, numeric=False)
        self._fit_classes(matrix, _classes(labels), (sample_weight, counts, cluster))
        return self


@dataclass(repr=False, eq=False, kw_only=True)
class ClassifierCV(_Classification, _ManyCandidates):
    """A Classifier that chooses as RegressorCV does, by the held-out log loss.

    A count of folds deals each class evenly among them.
    """

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        counts: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
    ) -> "ClassifierCV":
        matrix, labels = self._validate(X, y, numeric=False)
        classes, target = _classes(labels)
        folds = self._folds(matrix, target, groups)
        self._fit_classes(matrix, (classes, target), (sample_weight, counts, cluster), **folds)
        self._note_choice([self.result_.best])
        return self
