import numpy as np
import pytest

from program import HOUSES, close, fit, refusal, result, write


def test_the_textbook_path_in_one_variable():
    found = result(
        "minimize", "x^4 - 4*x^2", "--start", "x=0.5", "--step", 0.1, "--steps", 60, "--trace"
    )
    path = [point["x"] for point in found["path"]]
    assert len(path) == 61
    assert path[:4] + path[-1:] == close([0.5, 0.85, 1.28435, 1.46438765411485, 2**0.5], 1e-14)


def test_the_textbook_path_in_two():
    options = ("--start", "x=0.5,y=1.5", "--step", 0.03, "--steps", 300, "--trace")
    path = result("minimize", "x^4 - 4*x^2 + y^4 - 2*y^2", *options)["path"]
    assert path[1] == close({"x": 0.605, "y": 1.275}, 1e-14)
    assert path[2] == close({"x": 0.723626585, "y": 1.179279375}, 1e-14)
    assert path[-1] == close({"x": 2**0.5, "y": 1}, 1e-14)


@pytest.mark.parametrize(
    ("expression", "start", "options", "point"),
    [
        ("(1 - x)^2 + 100*(y - x^2)^2", "x=-1.2,y=1", (), {"x": 1, "y": 1}),
        ("x - log(x)", "x=50", (), {"x": 1}),
        ("-x^2 + 4*x", "x=0", ("--maximize",), {"x": 2}),
        ("1e6*(a - 1)^2 + (b - 2)^2 + cos(c)", "a=0,b=0,c=3", (), {"a": 1, "b": 2, "c": np.pi}),
    ],
)
def test_it_finds_its_own_steps(expression, start, options, point):
    found = result("minimize", expression, "--start", start, *options)
    assert found["status"] == "converged"
    assert found["point"] == close(point, 1e-8)


@pytest.mark.parametrize(
    ("expression", "start", "cause"),
    [("x^3", "x=-1", "unbounded"), ("log(x)", "x=1", "domain"), ("x^2 - y^2", "x=1,y=0", "saddle")],
)
def test_no_minimum_is_named(expression, start, cause):
    assert cause in result("minimize", expression, "--start", start, code=1)["message"]


@pytest.mark.parametrize(
    ("expression", "options", "change"),
    [
        ("x^2", (), "rose from 1 to 38.3376"),
        ("1 - x^2", ("--maximize",), "fell from 0 to -37.3376"),
    ],
)
def test_steps_that_only_made_things_worse_say_so(expression, options, change):
    steps = ("--start", "x=1", "--step", 1.1, "--steps", 10, "--trace")
    found = result("minimize", expression, *steps, *options, code=1)
    assert found["status"] == "diverged"
    assert f"only made things worse: the value {change}; use a smaller --step" in found["message"]
    assert [point["x"] for point in found["path"]] == close((-1.2) ** np.arange(11))


def test_a_leap_to_a_worse_minimum_says_so():
    wells = "1 - exp(-x^2) - exp(-(x - 9)^2/50)/9"
    found = result("minimize", wells, "--start", "x=-0.5", "--step", 12)
    assert (found["status"], found["point"]["x"]) == ("converged", close(9, 1e-7))
    assert "worse than the start: the value rose" in found["message"]


@pytest.mark.parametrize(
    ("expression", "start", "step"), [("x^2", "x=1", 0.9), ("(x^2 - 2)^2", f"x={2**0.5}", 0.13)]
)
def test_overshooting_or_rounding_alone_is_not_worse(expression, start, step):
    found = result("minimize", expression, "--start", start, "--step", step, "--steps", 5)
    assert (found["status"], found["message"]) == ("completed", "took the steps asked for")


def test_a_bad_start_is_named():
    assert "domain" in refusal("minimize", "sqrt(x)", "--start", "x=-1")
    assert "y" in refusal("minimize", "x^2 + y^2", "--start", "x=1")


def test_explore_finds_shapes_and_a_formula_that_runs(random):
    size, tilt, flat = (
        random.lognormal(0, 1.5, 500),
        random.normal(size=500),
        random.normal(size=500),
    )
    y = 3 * np.log(size) + 3 * tilt**2 + 4 * flat
    flat[:7] = np.nan
    data = write({"lot size": size, "a`b": tilt, "flat": flat, "y": y})
    found = result("explore", data, "--target", "y")
    lot, _, gaps, _ = found["columns"]
    assert [column["best"] for column in found["columns"][:3]] == ["log", "square", "plain"]
    assert (lot["mean"], lot["median"]) == close((size.mean(), np.median(size)))
    assert lot["outliers"] == (abs(size - size.mean()) > 3 * size.std()).sum()
    assert gaps["missing"] == 7
    assert found["correlations"]["y"]["lot size"] == close(np.corrcoef(size, y)[0, 1])
    assert fit(data, "--formula", found["formula"])["metrics"]["r2"] == close(1)


def test_explore_suggests_logistic_loss_for_two_labels():
    found = result("explore", HOUSES, "--target", "sold")
    assert fit(HOUSES, "--formula", found["formula"], "--loss", found["loss"])["loss"] == "logistic"


def test_explore_gives_exact_medians_of_long_columns(random):
    columns = np.column_stack(
        [random.normal(size=81_920), np.arange(81_920) % 20, np.arange(81_920)]
    )
    np.save("data.npy", columns)
    found = result("explore", "data.npy", "--target", "c1")["columns"]
    assert [column["median"] for column in found] == close(np.median(columns, axis=0), 1e-15)


def test_explore_counts_a_stray_word_in_a_long_column_as_missing(random):
    x = random.normal(size=60_000)
    data = write({"x": [*x, "oops"], "y": [*x, 1]})
    column = result("explore", data, "--target", "y")["columns"][0]
    assert (column["missing"], column["mean"]) == (1, close(x.mean()))


def test_explore_leaves_out_numbered_identifiers(random):
    names = ("id", "house_id", "HouseId", "paid", "COVID", "year")
    columns = {name: random.permutation(50) for name in names}
    data = write(columns | {"shop_id": np.arange(50) % 3, "y": random.normal(size=50)})
    found = result("explore", data, "--target", "y")["columns"]
    assert [column["name"] for column in found if column["left_out"]] == list(names[:3])
