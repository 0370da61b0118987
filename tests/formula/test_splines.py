"""bs() and ns() give R's coefficients, and its predictions inside and beyond the knots."""

import numpy as np
import patsy
import pytest
from scipy.interpolate import BSpline

import talweg
from program import (
    close,
    fit,
    least_squares,
    mpirun,
    needs_mpi,
    predictions,
    refusal,
    result,
    write,
)

source = np.random.default_rng(5)
x = source.uniform(0.5, 20, 300).round(1)
y = np.sin(x / 2) + 0.1 * source.normal(size=300)
NEW = np.array([-3, 0.7, 9.99, x.max(), 26])

# Printed by R 4.2.2: the coefficients, and the predictions at -2, 6 and 25.
FROM_R = {
    "ns(x, df = 4)": (
        [2.4143114352122, 4.6162144558988, 5.4289627513614, 9.1148989227992, 8.9263373782312],
        [1.2318680903117, 5.4038272198749, 15.53733515239],
    ),
    "bs(x, df = 5)": (
        [
            2.2576799179548,
            0.81646099449305,
            2.5245240663148,
            6.7854652151371,
            7.0103251684015,
            9.7276754320692,
        ],
        [0.26452877470378, 5.3192404545257, 21.991032858134],
    ),
}


@pytest.mark.parametrize("term", FROM_R)
def test_against_r(term):
    data = {
        "x": [1, 2, 2.5, 4, 5.5, 7, 8, 9.5, 11, 14, 15, 19],
        "y": [2.1, 2.9, 3.8, 3.1, 5.2, 6.6, 6.1, 8, 7.4, 9.9, 9.1, 12],
    }
    found = fit(write(data), "--formula", f"y ~ {term}", "--model", "m.json")
    assert found["terms"][1] == f"{term}[1]"
    assert found["coefficients"] == close(FROM_R[term][0])
    assert predictions("m.json", write({"x": [-2, 6, 25]})) == close(FROM_R[term][1])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("bs(x, df = 6)", "bs(x, df=6)"),
        ("bs(x)", "bs(x, df=3)"),
        ("bs(x, 7, degree = 2)", "bs(x, df=7, degree=2)"),
        ("bs(log(x), degree = 1, knots = c(1, 2))", "bs(np.log(x), degree=1, knots=[1, 2])"),
        ("bs(x, knots = c(5, 5, 9))", "bs(x, knots=[5, 5, 9])"),
        ("bs(x, 5, Boundary.knots = c(0, 30))", "bs(x, df=5, lower_bound=0, upper_bound=30)"),
        ("bs(x, df = 8, intercept = TRUE) - 1", "bs(x, df=8, include_intercept=True) - 1"),
    ],
)
def test_b_splines_against_patsy(ours, theirs):
    expected = np.linalg.lstsq(patsy.dmatrix(theirs), y)[0]
    assert talweg.fit({"x": x, "y": y}, f"y ~ {ours}").coefficients == close(expected)


def natural_splines(at, knots):
    """By R's recipe, from SciPy's B-splines."""
    padded = np.r_[[knots[0]] * 3, knots, [knots[-1]] * 3]
    splines = BSpline(padded, np.eye(len(knots) + 2)[:, 1:], 3)
    inside = np.clip(at, knots[0], knots[-1])
    values = splines(inside) + (at - inside)[:, None] * splines(inside, 1)
    return values @ np.linalg.qr(splines([knots[0], knots[-1]], 2).T, "complete")[0][:, 2:]


@pytest.mark.parametrize("df", [1, 2, 3, 9])
def test_natural_splines_are_lines_beyond_their_knots(df):
    knots = np.quantile(x, np.linspace(0, 1, df + 1))
    expected = least_squares(y, natural_splines(x, knots))
    found = talweg.fit({"x": x, "y": y}, f"y ~ ns(x, {df})")
    assert found.coefficients == close(expected)
    found.save("m.json")
    assert predictions("m.json", write({"x": NEW})) == close(
        expected[0] + natural_splines(NEW, knots) @ expected[1:]
    )


def test_a_spline_for_each_of_many_levels(random):
    g = random.choice(list("abcdefghijkl"), 300)
    found = talweg.fit({"x": x, "g": g, "y": y}, "y ~ g + g:ns(x, 2) - 1")
    basis = natural_splines(x, np.quantile(x, [0, 0.5, 1]))
    expected = np.array([least_squares(y[g == k], basis[g == k]) for k in np.unique(g)])
    assert found.coefficients == close(expected.T.ravel(), 1e-8)


def test_counts_place_the_knots_as_copies_would(random):
    n = random.integers(1, 2 + x // 2)
    counted = talweg.fit({"x": x, "y": y, "n": n}, "y ~ bs(x, 6)", counts="n")
    copied = talweg.fit({"x": x.repeat(n), "y": y.repeat(n)}, "y ~ bs(x, 6)")
    assert counted.coefficients == close(copied.coefficients)


def test_a_knot_on_a_pile_of_values_moves_inside():
    piled = np.maximum(x - 8, 0)
    middle, upper = np.quantile(piled, [0.5, 0.75])
    basis = natural_splines(piled, [0, middle / 8, middle, upper, piled.max()])
    assert talweg.fit({"x": piled, "y": y}, "y ~ ns(x, 4)").coefficients == close(
        least_squares(y, basis)
    )
    data = write({"x": np.maximum(x - 19, 0), "y": y})
    assert "lower its df" in refusal("fit", data, "--formula", "y ~ ns(x, 4)")


@pytest.mark.parametrize("ranks", [0, pytest.param(3, marks=needs_mpi)])
def test_knots_are_exact_in_a_stream_and_across_ranks(random, ranks):
    long = random.normal(size=20_000).round(6)
    job = (write({"x": long, "y": np.sin(long)}), "--formula", "y ~ ns(x, 5)")
    found = fit(*job, "--mpi", launcher=mpirun(ranks)) if ranks else fit(*job, "--memory", "128K")
    basis = natural_splines(long, np.quantile(long, np.linspace(0, 1, 6)))
    assert found["coefficients"] == close(least_squares(np.sin(long), basis))


def test_each_fold_learns_its_own_knots():
    fold = np.arange(300) % 3
    errors = []
    for k in range(3):
        basis = natural_splines(x, np.quantile(x[fold != k], np.linspace(0, 1, 5)))
        beta = least_squares(y[fold != k], basis[fold != k])
        errors.append(np.mean((y - beta[0] - basis @ beta[1:])[fold == k] ** 2))
    job = ("--formula", "y ~ ns(x, 4)", "--fold-column", "fold", "--lambda", 0)
    found = result("tune", write({"x": x, "y": y, "fold": fold}), *job)
    assert found["best"]["fold_errors"] == close(errors)
