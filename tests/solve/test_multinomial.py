"""Logistic loss with more than two labels, against statsmodels and scikit-learn."""

from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from program import (
    close,
    columns_of,
    mpirun,
    needs_mpi,
    predicted_rows,
    refusal,
    result,
    run,
    write,
)

LOGISTIC = ("--target", "y", "--loss", "logistic")
NAMES = np.array(["ash", "birch", "elm", "oak"])


def labelled(random, rows=400, columns=3, labels=4):
    x = random.normal(size=(rows, columns))
    margins = x @ random.normal(size=(columns, labels)) / np.sqrt(columns)
    return x, (margins + random.gumbel(size=(rows, labels))).argmax(axis=1)


def fit(data, *options, **more):
    return result("fit", data, *LOGISTIC, *options, **more)


def probabilities(*arguments):
    rows = predicted_rows(*arguments)
    return np.array([[float(row[key]) for key in row if key != "label"] for row in rows])


def breach(x, y, found, strength, l1_ratio=0.0, p=2.0):
    """Of the optimality conditions, without standardising."""
    terms, coefficients = sm.add_constant(x), np.array(found["coefficients"])
    slopes = (softmax(terms @ coefficients.T, axis=1) - np.eye(len(coefficients))[y]).T @ terms
    slopes /= len(y)
    own, others = coefficients[:, 1:], slopes[:, 1:]
    pull = strength * (l1_ratio + (1 - l1_ratio) * np.abs(own) ** (p - 1))
    left = np.where(own == 0, np.abs(others) - pull, np.abs(others + np.sign(own) * pull))
    return max(np.abs(slopes[:, 0]).max(), left.max())


@pytest.mark.parametrize(("rows", "columns"), [(400, 3), (30_000, 8)])
def test_the_first_label_is_the_baseline(random, rows, columns):
    x, y = labelled(random, rows, columns)
    x[:, 0] = 2000 + 8 * x[:, 0]
    found = fit(write(columns_of(x, NAMES[y])))
    peer = sm.MNLogit(y, sm.add_constant(x)).fit(disp=False, tol=1e-11, maxiter=100)
    assert ("conjugate" in found["plan"]) == (rows > 400)
    assert found["labels"] == list(NAMES)
    assert found["terms"][:2] == ["(intercept)", "x0"]
    assert found["coefficients"][0] == [0] * (columns + 1)
    assert np.array(found["coefficients"][1:]) == close(peer.params.T, 1e-8)
    assert found["standard_errors"][0] == [None] * (columns + 1)
    assert np.array(found["standard_errors"][1:]) == close(peer.bse.T, 1e-8)
    metrics = found["metrics"]
    assert metrics["aic"] == close(peer.aic)
    assert metrics["null_deviance"] == close(-2 * np.log(np.bincount(y)[y] / rows).sum())
    assert metrics["log_loss"] == close(log_loss(y, peer.predict()))
    assert metrics["accuracy"] == close((peer.predict().argmax(axis=1) == y).mean())
    assert metrics["majority_share"] == close(np.bincount(y).max() / rows)
    slopes = np.arange(3) * (columns + 1) + 1
    wald = peer.params[1] @ np.linalg.solve(
        peer.cov_params()[np.ix_(slopes, slopes)], peer.params[1]
    )
    assert found["term_tests"][0]["statistic"] == close(wald, 1e-7)


def test_robust_and_clustered_errors(random):
    x, y = labelled(random)
    data = write(columns_of(x, y) | {"g": np.arange(400) % 25})
    model = sm.MNLogit(y, sm.add_constant(x))
    peer = model.fit(disp=False, tol=1e-12)
    influence = model.score_obs(peer.params.ravel("F")) @ peer.cov_params()
    robust = fit(data, "--ignore", "g", "--errors", "hc1")["standard_errors"][1:]
    assert np.ravel(robust) == close(np.sqrt((influence**2).sum(0) * 400 / 388), 1e-8)
    by_cluster = influence.reshape(16, 25, -1).sum(0)
    expected = np.sqrt((by_cluster**2).sum(0) * 25 / 24 * 399 / 388)
    assert np.ravel(fit(data, "--cluster", "g")["standard_errors"][1:]) == close(expected, 1e-8)


@pytest.mark.parametrize("shape", [(300, 3, 4), (4000, 12, 30), (200, 450, 3)])
def test_ridge_is_scikit_learns_symmetric_form(random, shape):
    x, y = labelled(random, *shape)
    x, w = x + 3, random.uniform(0.5, 2, shape[0])
    data = write(columns_of(x, y) | {"w": w})
    found = fit(data, "--weights", "w", "--lambda", 0.01, "--no-standardize")
    peer = LogisticRegression(C=100 / w.sum(), solver="newton-cholesky", tol=1e-13).fit(x, y, w)
    assert ("conjugate" in found["plan"]) == (shape[0] != 300)
    assert np.array(found["coefficients"]) == pytest.approx(
        np.column_stack([peer.intercept_, peer.coef_]), abs=1e-8
    )


@pytest.mark.parametrize("shape", [(300, 5, 4), (300, 5, 3), (600, 30, 15)])
@pytest.mark.parametrize(("p", "l1_ratio"), [(2, 1), (2, 0.5), (1.5, 0)])
def test_other_penalties_meet_their_conditions(random, shape, p, l1_ratio):
    x, y = labelled(random, *shape)
    options = ("--lambda", 0.02, "--p", p, "--l1-ratio", l1_ratio, "--no-standardize")
    found = fit(write(columns_of(x, y)), *options)
    assert breach(x, y, found, 0.02, l1_ratio, p) < 1e-10
    assert sum(row[0] for row in found["coefficients"]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("penalty", [(), ("--lambda", 0.01), ("--lambda", 0.01, "--p", 1)])
@pytest.mark.parametrize("formula", ["y ~ poly(x0, 3) + x0:x1", "y ~ x0 + g", "y ~ x0 + x1 - 1"])
def test_compare_agrees(random, penalty, formula):
    x, y = labelled(random, 1500, 2, 3)
    data = write(columns_of(x + 5, y) | {"g": [f"g{k % 40}" for k in range(1500)]})
    assert result("compare", data, "--formula", formula, "--loss", "logistic", *penalty)["agree"]


@pytest.mark.parametrize("shape", [(300, 4, 3), (600, 30, 15)])
@pytest.mark.parametrize(
    "limits",
    [
        ("--nonnegative",),
        ("--nonnegative", "--lambda", 0.01, "--p", 1),
        ("--bounds", "x0=-0.1:0.2", "--lambda", 0.01),
        ("--penalty-factor", "x0=0,x1=3", "--lambda", 0.01),
        ("--penalty-factor", "x0=0,x1=3", "--lambda", 0.01, "--p", 1),
    ],
)
def test_factors_and_bounds_act_on_every_label(random, shape, limits):
    data = write(columns_of(*labelled(random, *shape)))
    assert result("compare", data, *LOGISTIC, *limits)["agree"]
    slopes = np.array(fit(data, *limits)["coefficients"])[:, 1]
    if limits[0] == "--penalty-factor":
        assert list(slopes == 0) == [True] + [False] * (shape[2] - 1)
    else:
        assert slopes.min() >= (-0.1 if limits[0] == "--bounds" else 0)


@pytest.mark.parametrize("rows", [400, 30_000])
def test_dependent_terms_share_their_effect(random, rows):
    x, y = labelled(random, rows, 7)
    alone = np.array(fit(write(columns_of(x, y)))["coefficients"])
    found = fit(write(columns_of(np.column_stack([x, x[:, 6], np.ones(rows)]), y)))
    halves = alone[:, 7:] / 2
    expected = np.column_stack([alone[:, :7], halves, halves, np.zeros(4)])
    assert np.array(found["coefficients"]) == close(expected, 1e-9)
    assert any("linearly dependent" in warning for warning in found["warnings"])


@pytest.mark.parametrize("rows", [60, 30_000])
def test_a_label_that_is_separated_has_no_optimum(random, rows):
    x, y = labelled(random, rows, 7, 3)
    data = write(columns_of(x, np.where(x[:, 1] > 1, "far", NAMES[y])))
    found = fit(data, code=1)
    assert found["status"] == "no_optimum"
    assert "far: x1" in found["message"]
    assert fit(data, "--lambda", 1e-4)["status"] == "converged"


def test_predictions_summaries_and_reports(random):
    x, y = labelled(random)
    data = write(columns_of(x, NAMES[y]))
    found = fit(data, "--model", "m.json", "--report", "r.html")
    expected = softmax(sm.add_constant(x) @ np.transpose(found["coefficients"]), axis=1)
    rows = predicted_rows("m.json", data)
    assert list(rows[0]) == [*(f"probability_{name}" for name in NAMES), "label"]
    assert [row["label"] for row in rows] == list(NAMES[expected.argmax(axis=1)])
    assert probabilities("m.json", data) == close(expected)
    assert f"{found['metrics']['log_loss']:.8g}" in run("predict", "m.json", data).stderr
    assert "predicted birch" in Path("r.html").read_text()
    summary = run("fit", data, *LOGISTIC).stdout
    assert "Each label is measured against ash." in summary
    assert "oak: x2" in summary
    assert "ash: x2" not in summary


def test_groups_equal_separate_fits_though_one_lacks_a_label(random):
    x, y = labelled(random, 600)
    table = columns_of(x, NAMES[y]) | {"g": (np.arange(600) % 2) * (y != 0)}
    data = write(table)
    groups = fit(data, "--by", "g", "--model", "m.json")
    assert groups["terms"][5] == "birch: x0"
    found = probabilities("m.json", data)
    for g in (0, 1):
        own = table["g"] == g
        part = write({key: table[key][own] for key in table if key != "g"}, "part.csv")
        alone = fit(part, "--model", "alone.json")
        assert groups["coefficients"][g][4 * g :] == close(np.ravel(alone["coefficients"]), 1e-9)
        assert found[own][:, g:] == close(probabilities("alone.json", part), 1e-9)
    assert not found[table["g"] == 1, 0].any()
    assert result("compare", data, *LOGISTIC, "--by", "g")["agree"]


@pytest.mark.parametrize("p", [1, 2])
def test_tune_scores_each_fold_as_a_separate_fit(random, p):
    x, y = labelled(random)
    data = write(columns_of(x, y) | {"fold": np.arange(400) // 200})
    tuned = result("tune", data, *LOGISTIC, "--fold-column", "fold", "--p", p, "--report", "r.html")
    candidate = tuned["candidates"][40]
    options = ("--lambda", candidate["lambda"], "--p", p, "--model", "m.json")
    fit(write(columns_of(x[200:], y[200:]), "half.csv"), *options)
    chances = probabilities("m.json", data)[:200]
    assert candidate["fold_errors"][0] == close(2 * log_loss(y[:200], chances), 1e-8)
    assert tuned["held_out"]["log_loss"] == close(tuned["best"]["error"] / 2)


def test_a_label_with_one_row_does_not_stop_tune(random):
    x, y = labelled(random, 100)
    y[7] = 9
    tuned = result("tune", write(columns_of(x, y)), *LOGISTIC, "--lambda", "0.1,0.01")
    assert all(1 < candidate["error"] < 4 for candidate in tuned["candidates"])


def test_the_bootstrap_is_near_the_classical_errors(random):
    data = write(columns_of(*labelled(random, 800, 2, 3)))
    classical, resampled = fit(data), fit(data, "--bootstrap", 200)
    assert np.array(resampled["standard_errors"][1:]) == pytest.approx(
        np.array(classical["standard_errors"][1:]), rel=0.2
    )
    assert result("compare", data, *LOGISTIC, "--bootstrap", 3)["agree"]


@pytest.mark.parametrize("launcher", [(), pytest.param(mpirun(2), marks=needs_mpi)])
def test_streams_and_ranks_give_the_same_fit(random, launcher):
    data = write(columns_of(*labelled(random, 30_000, 8)))
    alone, shared = (
        fit(data),
        fit(data, "--memory", "1M", *["--mpi"] * bool(launcher), launcher=launcher),
    )
    assert np.array(shared["coefficients"]) == close(np.array(alone["coefficients"]), 1e-9)
    assert shared["standard_errors"][3] == close(alone["standard_errors"][3], 1e-9)
    assert shared["metrics"] == close(alone["metrics"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--formula", "y ~ x0 + offset(x1)"), "an offset has no meaning"),
        (("--target", "y", "--method", "plain"), "takes two labels, and there are 4"),
        (("--target", "y", "--errors", "hc3"), "takes two labels, and there are 4"),
        (("--target", "y", "--event", "2"), "two labels"),
        (("--target", "id"), "400 different values in 400 rows"),
    ],
)
def test_what_has_no_meaning_is_refused(random, options, message):
    data = write(columns_of(*labelled(random)) | {"id": random.permutation(400)})
    assert message in refusal("fit", data, "--loss", "logistic", *options)
