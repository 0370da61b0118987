import numpy as np
import pytest

import talweg
from program import close, fit, run, write

TWO_LEVELS = "g,y\na,10\na,12\nb,11\nb,13\n"


def explained(found, y, centred):
    variation = np.var(y) if centred else np.mean(np.square(y))
    return 1 - found["metrics"]["rmse"] ** 2 / variation


def test_all_the_levels_of_a_category_stand_for_the_intercept():
    data = write(TWO_LEVELS)
    found, expected = (fit(data, "--formula", formula) for formula in ("y~g-1", "y~g"))
    assert found["metrics"]["r2"] == close(0.2)
    assert found["metrics"] == close(expected["metrics"])
    assert "uncentred" not in run("fit", data, "--formula", "y~g-1").stdout


@pytest.mark.parametrize(
    "options", [(), ("--lambda", 0.1), ("--lambda", 0.1, "--p", 1), ("--method", "plain")]
)
@pytest.mark.parametrize(
    ("terms", "centred"),
    [("a + b", True), ("a + b + twice", True), ("a + one", True), ("g", True), ("a + x", False)],
)
def test_r2_is_centred_if_the_terms_span_a_constant(terms, centred, options, random):
    a, x = random.random(900), random.normal(size=900)
    y = 5 + a + random.normal(size=900)
    levels = np.array([f"level {k}" for k in random.integers(0, 30, 900)])
    columns = {"a": a, "b": 1 - a, "twice": 2 * a, "one": np.ones(900), "x": x, "g": levels}
    found = fit(write(columns | {"y": y}), "--formula", f"y ~ {terms} - 1", *options)
    assert found["uncentred_r2"] != centred
    assert found["metrics"]["r2"] == close(explained(found, y, centred))


def test_one_row_that_breaks_the_span_is_found(random):
    a, y = random.random(5000), random.normal(size=5000)
    b = 1 - a + 0.5 * (np.arange(5000) == 1234)
    assert fit(write({"a": a, "b": b, "y": y}), "--formula", "y ~ a + b - 1")["uncentred_r2"]


def test_levels_are_found_among_many_columns(random):
    x, y = random.normal(size=(600, 450)), 9 + random.normal(size=600)
    model = talweg.Regressor(fit_intercept=False, alpha=0.1, p=1)
    assert model.fit(x, y).result_.uncentred_r2
    x[:, 200:203] = np.eye(3)[np.arange(600) % 3]
    assert model.fit(x, y).result_.metrics["r2"] == close(model.score(x, y))


def test_a_target_far_from_zero_keeps_its_digits():
    data = write({"g": list("aabb"), "y": 1e9 + np.array([10, 12, 11, 13])})
    assert fit(data, "--formula", "y~g-1")["metrics"]["r2"] == close(0.2)


def test_an_uncentred_r2_is_labelled():
    text = run("fit", write("x,y\n1,10\n2,12\n3,11\n"), "--formula", "y~x-1").stdout
    assert text.count("R² (uncentred)") == 2
