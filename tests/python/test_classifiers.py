import pickle

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_score

import talweg
from program import close

source = np.random.default_rng(2)
X = source.normal(size=(240, 3))
MARGINS = X @ source.normal(size=(3, 3)) + [1, 0, -1] + source.gumbel(size=(240, 3))
THREE = np.array(["a", "b", "c"])[MARGINS.argmax(axis=1)]
TWO = np.where(THREE == "c", "c", "a")


@pytest.mark.parametrize("y", [TWO, THREE])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"c": 5}])
def test_class_weights_and_predictions_are_scikit_learns(y, class_weight):
    w = np.arange(240) % 3 + 0.5
    options = {"standardize": False, "reduction": "sum", "class_weight": class_weight}
    model = pickle.loads(pickle.dumps(talweg.Classifier(alpha=2, **options).fit(X, y, w)))
    peer = LogisticRegression(C=0.5, class_weight=class_weight, solver="newton-cholesky", tol=1e-14)
    peer.fit(X, y, w)
    assert model.coef_ == close(peer.coef_, 1e-8)
    assert model.intercept_ == close(peer.intercept_, 1e-8)
    for method in ("decision_function", "predict_proba", "predict_log_proba"):
        assert getattr(model, method)(X) == close(getattr(peer, method)(X), 1e-7)
    assert list(model.predict(X)) == list(peer.predict(X))


@pytest.mark.parametrize("y", [TWO, THREE])
def test_cross_validation_chooses_by_log_loss(y):
    folds, alphas = StratifiedKFold(4), [1, 0.1, 0.01, 0.001]
    model = talweg.ClassifierCV(alphas=alphas, l1_ratio=0.5, cv=folds).fit(X, y)
    losses = [
        -cross_val_score(
            talweg.Classifier(alpha=alpha, l1_ratio=0.5), X, y, cv=folds, scoring="neg_log_loss"
        ).mean()
        for alpha in alphas
    ]
    assert [each["error"] / 2 for each in model.result_.candidates] == close(losses, 1e-7)
    assert model.alpha_ == alphas[np.argmin(losses)]
    assert model.coef_ == close(talweg.Classifier(alpha=model.alpha_, l1_ratio=0.5).fit(X, y).coef_)


def test_a_result_has_a_row_for_each_label():
    table = {"a": X[:, 0], "b": X[:, 1], "y": THREE}
    with pytest.warns(talweg.FitWarning, match="3 labels"):
        result = talweg.fit(table, "y ~ a + b", loss="logistic", standard_errors=True)
    assert result.coefficients.shape == result.standard_errors.shape == (3, 3)
    assert np.sqrt(np.diag(result.covariance)) == close(result.standard_errors.ravel())
    assert log_loss(THREE, result.predict(table)) == close(result.metrics["log_loss"])
