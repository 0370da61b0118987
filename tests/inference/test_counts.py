import re

import numpy as np
import pytest

import talweg
from program import close, fit, refusal, result, run, write

FOUR_ROWS = "x,y,w\n1,1.0,10\n2,2.5,10\n3,2.9,10\n4,4.4,10\n"


def counted_and_copied(random, loss="squared", rows=60):
    x, n = random.normal(size=rows), random.integers(0, 6, rows)
    y = {
        "squared": x + random.normal(size=rows),
        "logistic": 1 * (random.logistic(size=rows) < x),
        "poisson": random.poisson(np.exp(x / 2)),
    }[loss]
    columns = {"x": x, "z": random.normal(size=rows), "y": y}
    copies = {name: np.repeat(values, n) for name, values in columns.items()}
    return write(columns | {"n": n}, "counted.csv"), write(copies, "copied.csv")


@pytest.mark.parametrize(("option", "error"), [("--weights", 0.1556), ("--counts", 0.0357)])
def test_weights_are_precisions_and_counts_are_copies(option, error):
    found = fit(write(FOUR_ROWS), "--formula", "y~x", option, "w")
    assert found["standard_errors"][1] == pytest.approx(error, abs=5e-5)
    assert (found["rows"], found["observations"]) == (4, 40 if option == "--counts" else 4)


@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson"])
def test_a_fit_to_counts_is_the_fit_to_their_copies(loss, random):
    counted, copied = counted_and_copied(random, loss)
    found = fit(counted, "--target", "y", "--loss", loss, "--counts", "n")
    expected = fit(copied, "--target", "y", "--loss", loss)
    for key in ("coefficients", "standard_errors", "p_values", "metrics", "observations"):
        assert found[key] == close(expected[key], 1e-8), key


@pytest.mark.parametrize("loss", ["squared", "logistic"])
@pytest.mark.parametrize("options", [("--folds", 4), ("--holdout", 0.3)])
def test_tune_deals_the_copies_into_folds(loss, options, random):
    counted, copied = counted_and_copied(random, loss)
    job = ("--target", "y", "--loss", loss, "--lambda", "0.01,0.1,1", *options)
    found = result("tune", counted, *job, "--counts", "n")
    expected = result("tune", copied, *job)
    for ours, theirs in zip(found["candidates"], expected["candidates"], strict=True):
        assert ours["fold_errors"] == close(theirs["fold_errors"], 1e-7)
        assert ours["error_se"] == close(theirs["error_se"], 1e-6)
    assert found["held_out"] == close(expected["held_out"], 1e-7)


def test_tune_takes_a_frequency_table_with_fewer_rows_than_folds():
    data = write({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "n": [7e8, 3e8, 4e8, 6e8]})
    job = ("tune", data, "--target", "y", "--loss", "logistic", "--counts", "n")
    best = result(*job, "--lambda", "0,1")["best"]
    entropy = -sum(p * np.log(p) for p in (0.7, 0.3, 0.4, 0.6)) / 2
    assert (best["lambda"], best["error"]) == (0, close(2 * entropy, 1e-6))
    assert 1e-7 < np.std(best["fold_errors"]) < 1e-3


@pytest.mark.parametrize("count", ["1.5", "-1"])
def test_a_count_must_be_a_whole_number(count):
    data = write(f"x,y,n\n1,1,2\n2,3,{count}\n3,4,1\n")
    message = refusal("fit", data, "--target", "y", "--counts", "n")
    assert "line 3: a count must be a whole number" in message


def test_weights_and_counts_exclude_each_other():
    job = ("fit", write(FOUR_ROWS), "--target", "y", "--counts", "w", "--weights", "w")
    assert "give --weights or --counts, not both" in refusal(*job)


def test_python_takes_counts_and_a_model_file_keeps_them():
    talweg.fit(write(FOUR_ROWS), target="y", counts="w").save("model.json")
    loaded = talweg.load("model.json")
    assert (loaded.terms[1:], loaded.observations) == (["x"], 40)
    assert loaded.standard_errors[1] == pytest.approx(0.0357, abs=5e-5)
    assert re.search(r"observations +40\n", repr(loaded))
    assert run("predict", "model.json", write("x\n1\n")).stdout.startswith("prediction\n1.1")
