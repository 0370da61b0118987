"""Designs with many levels are stored sparsely, and must fit as their dense columns do."""

import numpy as np
import pytest

from program import close, columns_of, fit, predictions, result, write

ROWS = 6000


@pytest.fixture
def table(random):
    town, kind = random.integers(41, size=ROWS), random.integers(3, size=ROWS)
    town[random.random(ROWS) < 0.6] = 7  # A level that most rows have is shifted.
    x, weight = random.normal(3, 1, ROWS), random.integers(3, size=ROWS)
    signal = np.sin(town) / 2 + x * kind / 8 - 0.5
    return {
        "town": np.array([f"t{k:02}" for k in town]),
        "kind": np.array(["a", "b", "c"])[kind],
        "region": np.array([f"r{k // 10}" for k in town]),
        "x": x,
        "weight": weight,
        "y": signal + random.normal(size=ROWS),
        "count": random.poisson(np.exp(signal)),
        "sold": (signal + random.logistic(size=ROWS) > 0) * 1,
    }


def dense_file(table, terms, target):
    def factor(name):
        column, _, level = name.rstrip("]").partition("[")
        return table[column] == level if level else table["x"] ** int(name[2:] or 1)

    terms = [term for term in terms if term != "(intercept)"]
    x = np.column_stack([np.prod([factor(f) for f in term.split(":")], 0) for term in terms])
    return write(columns_of(x * 1.0, table[target]) | {"weight": table["weight"]}, "dense.csv")


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ town + poly(x, 3)", ()),
        ("y ~ x*town + kind", ("--weights", "weight")),
        ("y ~ x:town + kind - 1", ()),
        ("y ~ town*kind", ("--lambda", 0.01)),
        ("y ~ town:kind + x", ("--lambda", 0.01, "--p", 1)),
        ("y ~ town + region + x", ()),
        ("y ~ town + x", ("--loss", "huber", "--huber-delta", 1)),
        ("y ~ town + x", ("--method", "plain", "--gradient", "rows", "--steps", 20)),
        ("count ~ town + x*kind", ("--loss", "poisson", "--weights", "weight")),
        ("sold ~ town + x", ("--loss", "logistic")),
    ],
)
def test_each_fit_matches_that_of_dense_columns(table, formula, options):
    data = write(table)
    found = fit(data, "--formula", formula, *options, "--model", "sparse.json")
    dense = dense_file(table, found["terms"], formula.split()[0])
    same = "y ~ . - weight" + (" - 1" if "- 1" in formula else "")
    expected = fit(dense, "--formula", same, *options, "--model", "dense.json")
    assert found["coefficients"] == pytest.approx(expected["coefficients"], abs=1e-8)
    errors = [np.array(side["standard_errors"], float) for side in (found, expected)]
    assert errors[0] == close(errors[1], 1e-7)
    assert found["objective"] == close(expected["objective"])
    assert predictions("sparse.json", data) == pytest.approx(
        predictions("dense.json", dense), abs=1e-8
    )
    assert result("compare", data, "--formula", formula, *options)["agree"]


def test_threads_and_memory_change_nothing(table):
    job = (write({name: np.tile(column, 20) for name, column in table.items()}), "--formula")
    job += ("y ~ x*town + kind",)
    alone = fit(*job, "--threads", 1)["coefficients"]
    assert fit(*job, "--threads", 3)["coefficients"] == alone
    assert fit(*job, "--memory", "1M")["coefficients"] == close(alone)


def test_folds_match_those_of_dense_columns(table):
    data = write(table)
    dense = dense_file(table, fit(data, "--formula", "y ~ town + x")["terms"], "y")
    found = result("tune", data, "--formula", "y ~ town + x", "--lambda", "0.1,0.01")
    expected = result("tune", dense, "--formula", "y ~ . - weight", "--lambda", "0.1,0.01")
    assert found["best"]["error"] == close(expected["best"]["error"])


def test_a_level_with_one_label_has_no_optimum(table):
    table["sold"][table["town"] == "t20"] = 1
    job = (write(table), "--formula", "sold ~ town + x", "--loss", "logistic")
    assert result("fit", *job, code=1)["status"] == "no_optimum"
