import numpy as np
import pytest

from program import close, fit, least_squares, predictions, refusal, run, write

source = np.random.default_rng(3)
a, b, c, y = source.uniform(0.5, 3, (4, 60))
town = source.choice(["Salem", "Ayer", "Lynn"], 60)
rank = source.choice([10, 2, 1], 60)
lynn, salem = town == "Lynn", town == "Salem"


def scale(column):
    return (column - column.mean()) / column.std()


@pytest.fixture
def numbers():
    return write({"a": a, "b": b, "c": c, "y": y})


@pytest.fixture
def mixed():
    return write({"a": a, "odd name": b, "town": town, "rank": rank, "y": y})


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        (". - b", {"a": a, "c": c}),
        ("a*b", {"a": a, "b": b, "a:b": a * b}),
        ("a + a + b:a + a:b", {"a": a, "a:b": a * b}),
        ("(a + b + c)^2", {"a": a, "b": b, "c": c, "a:b": a * b, "a:c": a * c, "b:c": b * c}),
        ("poly(a, 3)", {"a": a, "a^2": a**2, "a^3": a**3}),
        ("I(a^2) + I(-b^2 / c)", {"a^2": a**2, "I(-b^2/c)": -(b**2) / c}),
        ("log(.)", {"log(a)": np.log(a), "log(b)": np.log(b), "log(c)": np.log(c)}),
        ("exp(a) + sqrt(b)", {"exp(a)": np.exp(a), "sqrt(b)": np.sqrt(b)}),
        ("sin(a):cos(b)", {"sin(a):cos(b)": np.sin(a) * np.cos(b)}),
        ("abs(scale(a))", {"abs(scale(a))": abs(scale(a))}),
        ("A + ` b `", {"a": a, "b": b}),
    ],
)
def test_numeric_terms(numbers, formula, terms):
    found = fit(numbers, "--formula", f"y ~ {formula}")
    assert found["terms"] == ["(intercept)", *terms]
    assert found["coefficients"] == close(least_squares(y, *terms.values()))


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("`odd name` + town", {"odd name": b, "town[Lynn]": lynn, "town[Salem]": salem}),
        ("factor(rank)", {"rank[2]": rank == 2, "rank[10]": rank == 10}),
        (
            "a*town",
            {"a": a, "town[Lynn]": lynn, "town[Salem]": salem}
            | {"a:town[Lynn]": a * lynn, "a:town[Salem]": a * salem},
        ),
        (
            "a:town",
            {"a:town[Ayer]": a * (town == "Ayer"), "a:town[Lynn]": a * lynn}
            | {"a:town[Salem]": a * salem},
        ),
    ],
)
def test_categories(mixed, formula, terms):
    found = fit(mixed, "--formula", f"y ~ {formula}")
    assert found["terms"] == ["(intercept)", *terms]
    assert found["coefficients"] == close(least_squares(y, *terms.values()))


def test_no_intercept_gives_every_level_a_term(mixed):
    means = {f"town[{name}]": y[town == name].mean() for name in np.unique(town)}
    assert fit(mixed, "--formula", "y ~ town - 1")["by_term"] == close(means)


def test_a_function_of_the_target(numbers):
    assert fit(numbers, "--formula", "log(y) ~ a")["coefficients"] == close(
        least_squares(np.log(y), a)
    )


def test_degree_makes_all_products(numbers):
    terms = {"a": a, "b": b, "a^2": a**2, "a:b": a * b, "b^2": b**2}
    expected = dict(zip(["(intercept)", *terms], least_squares(y, *terms.values()), strict=True))
    assert fit(numbers, "--target", "y", "--degree", 2, "--ignore", "c")["by_term"] == close(
        expected
    )


def test_scale_is_learnt_after_outliers_are_dropped_and_is_kept():
    data = write({"a": [*a, 1000], "y": [*y, 0]})
    found = fit(data, "--formula", "y ~ scale(a)", "--drop-outliers", 5, "--model", "m.json")
    expected = least_squares(y, scale(a))
    assert found["rows_dropped"] == 1
    assert found["coefficients"] == close(expected)
    assert predictions("m.json", write({"a": a[:3]})) == close(
        expected[0] + expected[1] * scale(a)[:3]
    )


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ a + * b", "y ~ a + * b\n          ^"),
        ("y ~ (a + b", ")"),
        ("y ~ twon", "town"),
        ("y ~ lg(a)", "lg"),
        ("y ~ log(town)", "town"),
        ("y ~ poly(a, 101)", "100"),
        ("y ~ " + "(" * 5000 + "a" + ")" * 5000, "100"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_named(mixed, formula, cause):
    assert cause in refusal("fit", mixed, "--formula", formula)


def test_log_of_zero_names_its_row_and_column():
    message = refusal("fit", write("size,y\n1,2\n0,3\n4,5\n"), "--formula", "y ~ log(size)")
    assert "line 3" in message and "size" in message


def test_too_many_terms_are_refused_with_the_count(random):
    data = write({f"x{j}": random.normal(size=5) for j in range(51)})
    assert "3478761" in refusal("fit", data, "--target", "x0", "--degree", 5).replace(",", "")


def test_random_formulas_are_fitted_or_refused(mixed, random):
    parts = [*"a.+-*:^()12,~`", "town", "log(", "poly(", "I(", "scale(", "factor(", " + a"]
    for _ in range(100):
        formula = "y ~ a" + "".join(random.choice(parts, random.integers(1, 6)))
        assert run("fit", mixed, "--formula", formula, code=None).returncode in (0, 2), formula
