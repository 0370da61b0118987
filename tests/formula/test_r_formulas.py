"""The formulas that R users type. Splines are in test_splines.py."""

import re

import numpy as np
import pytest

import talweg
from program import (
    close,
    fit,
    least_squares,
    predicted_rows,
    predictions,
    refusal,
    result,
    run,
    write,
)

source = np.random.default_rng(4)
x, z, y = source.integers(1, 20, 120), *source.normal(size=(2, 120))
a, b = source.choice(list("ABC"), 120), source.choice(list("uv"), 120)
k = source.choice([1, 2, 10], 120)
day = np.datetime64("2024-01-01") + x
A, B, C, u, v = a == "A", a == "B", a == "C", b == "u", b == "v"


@pytest.fixture
def data():
    return write({"x": x, "z": z, "a": a, "b": b, "k": k, "day": day.astype(str), "y": y})


CASES = {
    'relevel(a, "B")': {"a[A]": A, "a[C]": C},
    "relevel(a, ref = 'c')*z": {"a[A]": A, "a[B]": B, "z": z, "a[A]:z": A * z, "a[B]:z": B * z},
    "relevel(a, ref = 2)": {"a[A]": A, "a[C]": C},
    'relevel(as.factor(k), "10")': {"k[1]": k == 1, "k[2]": k == 2},
    "I(x > 5) + (x <= 12)": {"I(x > 5)[TRUE]": x > 5, "I(x <= 12)[TRUE]": x <= 12},
    'I(a == "b") + I("u" != b)': {'I(a == "B")[TRUE]': B, 'I(b != "u")[TRUE]': v},
    "z:I(x >= 5)": {"z:I(x >= 5)[FALSE]": z * (x < 5), "z:I(x >= 5)[TRUE]": z * (x >= 5)},
    'I(x < 5 & !z < 0 | a %in% c("A", "C"))': {
        'I(x < 5 & !(z < 0) | a %in% c("A", "C"))[TRUE]': (x < 5) & (z >= 0) | ~B
    },
    "as.numeric(k %in% c(1, 10))": {"I(k %in% c(1, 10))": k != 2},
    'I(z * (a == "B"))': {'I(z*(a == "B"))': z * B},
    'I(day > "2024-01-09")': {'I(day > as.Date("2024-01-09"))[TRUE]': x > 8},
    "pmin(x, 10) + pmax(x - 10, 0, z)": {
        "pmin(x, 10)": np.minimum(x, 10),
        "pmax(x - 10, 0, z)": np.maximum(np.maximum(x - 10, 0), z),
    },
    "ifelse(z > 0, log(z), 0)": {"ifelse(z > 0, log(z), 0)": np.log(np.where(z > 0, z, 1))},
    "sin(2*pi*x/12)": {"sin(2*pi*x/12)": np.sin(2 * np.pi * x / 12)},
    "poly(z, 2, raw = TRUE)": {"z": z, "z^2": z**2},
    "cut(x, c(0, 10, 20))": {"cut(x, c(0, 10, 20))[(10,20]]": x > 10},
    "cut(x, c(-Inf, 10, Inf), right = F)": {
        "cut(x, c(-Inf, 10, Inf), right = F)[[10,Inf)]": x >= 10
    },
    "cut(x, 3)": {"cut(x, 3)[(7,13]]": (x > 7) & (x <= 13), "cut(x, 3)[(13,19]]": x > 13},
    'cut(k, c(1, 2, 10), c("lo", "hi"), TRUE)': {
        'cut(k, c(1, 2, 10), c("lo", "hi"), TRUE)[hi]': k > 2
    },
    "b/z": {"b[v]": v, "b[u]:z": u * z, "b[v]:z": v * z},
    "a/b": {"a[B]": B, "a[C]": C, "a[A]:b[v]": A & v, "a[B]:b[v]": B & v, "a[C]:b[v]": C & v},
    "b + z %in% b": {"b[v]": v, "b[u]:z": u * z, "b[v]:z": v * z},
    "a:b": {"a[B]:b[u]": B & u, "a[C]:b[u]": C & u}
    | {"a[A]:b[v]": A & v, "a[B]:b[v]": B & v, "a[C]:b[v]": C & v},
}


@pytest.mark.parametrize(("formula", "terms"), CASES.items(), ids=CASES)
def test_terms_and_their_saved_model(data, formula, terms):
    found = fit(data, "--formula", f"y ~ {formula}", "--model", "m.json")
    expected = least_squares(y, *terms.values())
    assert (found["terms"], found["warnings"]) == (["(intercept)", *terms], [])
    assert found["coefficients"] == close(expected)
    assert predictions("m.json", data) == close(expected[0] + expected[1:] @ list(terms.values()))


@pytest.mark.parametrize(
    "formula",
    ["a:b - 1", "a:b + a:factor(k)", "a + a:b:factor(k)", "(a + b)/factor(k)", "z + z:a:b"],
)
def test_products_of_categories_make_no_redundant_columns(data, formula):
    found = fit(data, "--formula", f"y ~ {formula}")
    assert found["warnings"] == []
    assert None not in found["standard_errors"]


def test_nested_levels_get_only_the_cells_that_have_rows():
    county = np.resize(["p", "q", "r", "s", "t"], 120)
    state = np.where(np.isin(county, ["p", "q"]), "East", "West")
    data = write({"state": state, "county": county, "y": y})
    found = fit(data, "--formula", "y ~ state/county", "--model", "m.json")
    mean = {name: y[county == name].mean() for name in "pqrst"}
    assert found["by_term"] == close(
        {"(intercept)": mean["p"], "state[West]": mean["r"] - mean["p"]}
        | {"state[East]:county[q]": mean["q"] - mean["p"]}
        | {f"state[West]:county[{name}]": mean[name] - mean["r"] for name in "st"}
    )
    assert found["baselines"] == {"state": "East", "county": "the first in each state"}
    assert "levels together" in refusal("predict", "m.json", write("state,county\nEast,t\n"))


def test_rows_outside_a_cut_are_counted_and_get_no_prediction(data):
    formula = "y ~ cut(x, seq(1, 15, 7))"
    found = fit(data, "--formula", formula, "--model", "m.json")
    inside = (x > 1) & (x <= 15)
    assert (found["rows"], found["rows_dropped"]) == (inside.sum(), (~inside).sum())
    assert "outside the breaks" in found["notices"][0]
    assert found["coefficients"] == close(least_squares(y[inside], x[inside] > 8))
    assert np.isnan(predictions("m.json", data)).tolist() == (~inside).tolist()
    assert result("tune", data, "--formula", formula)["rows"] == inside.sum()


def test_a_comparison_with_text_takes_new_levels(data):
    found = fit(data, "--formula", 'y ~ I(a == "B")', "--model", "m.json")
    base, change = found["coefficients"]
    assert predictions("m.json", write("a\nD\nB\n")) == close([base, base + change])


@pytest.mark.parametrize("target", ["I(x > 5)", 'b == "v"', "factor(b)"])
def test_a_condition_as_the_target(data, target):
    share = np.mean(x > 5 if "x" in target else v)
    run("fit", data, "--formula", f"{target} ~ 1", "--loss", "logistic", "--model", "m.json")
    done = run("predict", "m.json", data)
    assert float(re.split("[\n,]", done.stdout.partition("\n")[2])[0]) == close(share)
    assert "accuracy" in done.stderr


def test_a_slash_between_numbers_is_noticed(data):
    assert "I(x/z)" in fit(data, "--formula", "y ~ x/z")["notices"][0]
    assert fit(data, "--formula", "y ~ a/z")["notices"] == []


def test_baselines_are_named(data):
    job = (data, "--formula", 'y ~ relevel(a, "C") + b + I(x > 5)', "--model", "m.json")
    assert fit(*job)["baselines"] == {"a": "C", "b": "u", "I(x > 5)": "FALSE"}
    assert "Baselines: a = C; b = u; I(x > 5) = FALSE." in run("fit", *job).stdout
    assert talweg.load("m.json").baselines["a"] == "C"
    assert fit(data, "--formula", "y ~ a:b")["baselines"] == {"a:b": "A:u"}
    assert fit(data, "--formula", "y ~ a - 1")["baselines"] == {}


@pytest.mark.parametrize(("labels", "event"), [(("no", "yes"), "no"), ((0, 1), 0), ((1, 2), 1)])
def test_event_picks_the_label(labels, event):
    columns = {"z": z, "t": np.where(y + z > 0, labels[1], labels[0])}
    job = (write(columns), "--target", "t", "--loss", "logistic")
    usual = fit(*job)
    found = fit(*job, "--event", event, "--model", "m.json")
    assert found["coefficients"] == close(-np.array(usual["coefficients"]), 1e-8)
    assert found["labels"] == [str(labels[1]), str(event)]
    assert fit(*job, "--event", labels[1])["coefficients"] == usual["coefficients"]
    assert predicted_rows("m.json", write("z\n-9\n", "new.csv"))[0]["label"] == str(event)
    accuracy = re.search(r"accuracy +(\S+)", run("predict", "m.json", "data.csv").stderr)[1]
    assert float(accuracy) == close(usual["metrics"]["accuracy"], 1e-7)
    in_python = talweg.fit(columns, target="t", loss="logistic", event=event)
    assert in_python.coefficients == close(found["coefficients"])
    assert f"are {labels[0]} and {labels[1]}" in refusal("fit", *job, "--event", "maybe")
    assert "--loss logistic" in refusal("fit", "data.csv", "--formula", "z ~ 1", "--event", event)


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ("x > 5", "I(x > 5)"),
        ('I(a = "B")', "=="),
        ("I(1 < x < 5)", "&"),
        ('I(a == "D")', "it has A, B, C"),
        ('I(a > "B")', "=="),
        ('I(x == "5")', "no quotes"),
        ('I(day > "soon")', "2024-01-31"),
        ('"x"', "backticks"),
        ('relevel(a, "D")', "it has A, B, C"),
        ("relevel(a, B)", "quotes"),
        ("relevel(factor(k + 1), 2)", "could be"),
        ('relevel(a, "B") + relevel(a, "C"):x', "another baseline"),
        ("poly(x, 2, raw = FALSE)", "raw = TRUE"),
        ("cut(x)", "breaks"),
        ("cut(x, c(30, 40))", "every row"),
        ("cut(scale(x), 3)", "scale()"),
        ("bs(x, df = 2)", "from 3"),
        ("bs(x, dof = 5)", "df, knots, degree"),
        ("ns(x, knots = 50)", "between 1 and 19"),
        ("log(bs(x, 4))", "inside a function"),
        ("pmin(x)", "two or more"),
    ],
)
def test_faults_are_named(data, terms, cause):
    assert cause in refusal("fit", data, "--formula", f"y ~ {terms}")


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
def test_random_calls_are_fitted_or_refused(random):
    calls = ["I", "bs", "ns", "cut", "relevel", "factor", "poly", "pmin", "ifelse", "c", "seq"]
    atoms = ["x", "a", "day", ".", '"B"', "3", "0", "TRUE", "Inf", "df = 4", "knots = c(5, 9)"]

    def part(depth):
        if depth == 0 or random.random() < 0.4:
            return random.choice(atoms)
        parts = [part(depth - 1) for _ in range(random.integers(1, 4))]
        if random.random() < 0.3:
            return random.choice([" == ", " %in% ", "/", ":", " & ", " > "]).join(parts)
        return f"{random.choice(calls)}({', '.join(parts)})"

    columns = {"x": x, "a": a, "day": day, "y": y}
    fitted = 0
    for _ in range(1500):
        try:
            found = talweg.fit(columns, f"y ~ {part(2)}")
        except talweg.InputError:
            continue
        found.save("m.json")
        np.testing.assert_array_equal(
            talweg.load("m.json").predict(columns), found.predict(columns)
        )
        fitted += 1
    assert fitted > 100
