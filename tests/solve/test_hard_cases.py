"""Ordinary problems that are hard on a solver, and answers that tune must get right."""

import numpy as np
import pytest

from program import close, columns_of, fit, result, run, write


def saved(matrix):
    np.save("data.npy", matrix)
    return "data.npy"


@pytest.mark.parametrize("seed", range(4))
def test_a_poisson_lasso_in_raw_units(seed):
    random = np.random.default_rng(seed)
    centres, spreads = [6e4, 2006, 0.05, 50, 7e5, 47.6, 1.7e9], [3e4, 10, 0.03, 18, 8e5, 0.1, 1e7]
    z = random.normal(size=(500, 7))
    y = random.poisson(np.exp(z @ random.normal(size=7) / 3 + 2))
    options = ("--loss", "poisson", "--p", 1, "--lambda", 0.01, "--no-standardize")
    assert result(
        "compare", write(columns_of(centres + spreads * z, y)), "--target", "y", *options
    )["agree"]


def test_a_cubic_lasso_with_a_sentinel_value(random):
    x = random.normal(size=(200, 3))
    y = x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=200)
    x[0, 0] = 9999
    options = ("--degree", 3, "--p", 1, "--lambda", 0.01, "--no-standardize")
    assert result("compare", write(columns_of(x, y)), "--target", "y", *options)["agree"]


@pytest.mark.parametrize("loss", ["huber", "squared"])
def test_a_wide_lasso_with_a_tiny_penalty(random, loss):
    x = random.normal(size=(100, 121))
    data = saved(np.column_stack([x[:, :60].sum(axis=1) / 8 + 0.3 * random.normal(size=100), x]))
    options = (data, "--target", "c1", "--loss", loss, "--p", 1, "--lambda", 1e-5)
    assert fit(*options)["steps"] < 30
    assert result("compare", *options)["agree"]


def test_plain_steps_need_no_optimum(random):
    x = random.normal(size=(50, 1500))
    x[:, 0] = x[:, 0] > 0
    found = fit(
        saved(x), "--target", "c1", "--loss", "logistic", "--method", "plain", "--steps", 10
    )
    assert (found["status"], found["steps"]) == ("completed", 10)


@pytest.mark.parametrize("memory", ["1G", "1M"])
def test_a_float32_sum_depends_on_its_parts(random, memory):
    x = random.normal(size=(100_000, 5)).astype("f4")
    x[:, 2] = x[:, 0] + x[:, 1]
    x[:, 3] += x[:, 0] + 2 * x[:, 1]
    found = fit(saved(x), "--target", "c4", "--memory", memory)
    assert found["coefficients"][1:4] == pytest.approx([0.25, 1.25, 0.75], abs=0.02)
    assert "linearly dependent" in found["warnings"][0]


def test_a_day_of_float32_unix_times_is_not_constant(random):
    x = random.normal(size=(5000, 101)).astype("f4")
    x[:, 1] = 1.7e9 + random.uniform(0, 86400, 5000)
    x[:, 0] = (x[:, 1] - np.float32(1.7e9)) / 1e4 + x[:, 2]
    found = fit(saved(x), "--target", "c1")
    assert found["by_term"]["c2"] == close(1e-4, 1e-5)
    assert not found["warnings"]


def test_a_huber_candidate_scores_the_same_alone(random):
    x = random.normal(size=200)
    data = write({"x": x, "y": 10 * x + 0.1 * random.normal(size=200) + 40 * (np.arange(200) < 20)})
    options = ("tune", data, "--target", "y", "--loss", "huber", "--method", "plain", "--lambda")
    alone = result(*options, 0.01)["best"]["error"]
    assert result(*options, "0.01,100")["candidates"][1]["error"] == close(alone)


def test_the_default_path_reaches_no_penalty(random):
    year, x = random.integers(2000, 2025, 1000), random.normal(size=1000)
    data = write(
        {"year": year, "x": x, "y": ((year - 2012) / 4) ** 2 + x + 0.3 * random.normal(size=1000)}
    )
    found = result("tune", data, "--target", "y", "--degree", 2, "--l1-ratio", 0.5)
    unpenalised = result("tune", data, "--target", "y", "--degree", 2, "--lambda", 0)["best"][
        "error"
    ]
    assert found["best"]["error"] <= unpenalised < 0.11
    assert found["best"]["error"] == close(unpenalised, 0.01)


def test_a_penalty_too_small_to_matter_loses_to_none(random):
    x = random.normal(size=(5000, 2))
    found = result(
        "tune", write(columns_of(x, x @ [3, 2] + random.normal(size=5000) / 10)), "--target", "y"
    )
    assert found["best"]["lambda"] == 0
    assert all(found["standard_errors"])


def test_a_winner_at_the_edge_of_a_list_warns(random):
    x = random.normal(size=(100, 1))
    data = write(columns_of(x, x[:, 0] + random.normal(size=100) / 10))
    assert (
        "smallest --lambda"
        in result("tune", data, "--target", "y", "--lambda", "1,10")["warnings"][0]
    )
    assert not result("tune", data, "--target", "y", "--lambda", "0,1,10")["warnings"]


def test_failed_candidates_warn(random):
    x = random.normal(size=(60, 1))
    options = ("--target", "y", "--loss", "logistic", "--lambda", "0,0.001,0.01,1")
    found = result("tune", write(columns_of(x, x[:, 0] > 0)), *options)
    assert "1 of the 4 candidates failed" in found["warnings"][0]


def test_tune_leads_with_held_out_metrics(random):
    x = random.normal(size=(120, 40))
    data = write(columns_of(x, (x[:, 0] + random.normal(size=120) > 0).astype(int)))
    options = ("tune", data, "--target", "y", "--loss", "logistic", "--lambda", 0.01)
    found = result(*options)
    assert found["held_out"]["accuracy"] < found["metrics"]["accuracy"] - 0.1
    assert found["held_out"]["log_loss"] == close(found["best"]["error"] / 2, 1e-8)
    text = run(*options).stdout
    assert text.index("held-out accuracy") < text.index("training accuracy")
