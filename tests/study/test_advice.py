"""What explore suggests, on tables whose right model is known."""

import shlex

import numpy as np
import pytest

import talweg
from program import close, fit, result, run, write

pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")


def advice(columns, target="y"):
    return talweg.explore(columns, target)


def weather(random, rows):
    """A hire scheme's table, in which the season and the day have only straight effects."""
    season, day = random.integers(1, 5, rows), random.integers(1, 32, rows)
    warmth = 8 * np.log(season) + 3 * random.normal(size=rows)
    return {"season": season, "Day": day, "warmth": warmth, "wind": random.lognormal(size=rows)}


@pytest.mark.parametrize("rows", [25, 150, 3000])
@pytest.mark.parametrize("noise", ["normal", "heavy"])
def test_chance_and_a_neighbours_curve_make_no_transform(rows, noise):
    for seed in range(20):
        random = np.random.default_rng(seed)
        columns = weather(random, rows)
        errors = random.normal(size=rows) if noise == "normal" else random.standard_t(3, rows)
        found = advice(columns | {"y": 2 * columns["warmth"] - columns["wind"] + errors})
        assert found.formula == "y ~ season + Day + warmth + wind", seed


def test_each_clear_shape_is_found_beside_the_others(random):
    columns = weather(random, 2000) | {"hour": random.uniform(0, 24, 2000)}
    y = 3 * np.log(columns["wind"]) + 4 * (columns["season"] == 3) + columns["warmth"]
    y += 3 * np.sin(columns["hour"] / 4) + random.normal(size=2000)
    found = advice(columns | {"y": y})
    assert found.formula == "y ~ factor(season) + Day + warmth + log(wind) + ns(hour, df = 4)"
    assert [column["best"] for column in found.columns][::4] == ["factor", "spline"]
    assert talweg.fit(columns | {"y": y}, found.formula).metrics["rmse"] < 1.1


TARGETS = {
    "claims": (lambda r, x: r.poisson(0.2 * np.exp(x / 2)), "poisson", "y"),
    "visits": (lambda r, x: r.poisson(5 * np.exp(x / 2)), "poisson", "y"),
    "ratings": (lambda r, x: np.clip(2 + x + r.normal(size=x.size), 1, 5).round(), "squared", "y"),
    "whole prices": (lambda r, x: (900 + 50 * (x + r.normal(size=x.size))).round(), "squared", "y"),
    "whole incomes": (
        lambda r, x: np.exp(10 + x + r.normal(size=x.size) / 2).round(),
        "squared",
        "log(y)",
    ),
    "1 and 2": (lambda r, x: 1 + (x + r.logistic(size=x.size) > 0), "logistic", "y"),
    "incomes": (lambda r, x: np.exp(x + r.normal(size=x.size) / 2), "squared", "log(y)"),
    "slips": (
        lambda r, x: x + r.normal(size=x.size) + 60 * (r.random(x.size) < 0.02),
        "huber",
        "y",
    ),
}


@pytest.mark.parametrize(("make", "loss", "target"), TARGETS.values(), ids=TARGETS)
def test_the_loss_suits_the_target(random, make, loss, target):
    x = random.normal(size=1500)
    found = advice({"x": x, "y": make(random, x)})
    assert (found.loss, found.formula, found.to_dict()["lambda"]) == (loss, f"{target} ~ x", 0)
    assert (found.errors, found.warnings) == ("classical", [])


def test_the_command_for_claims_has_their_exposure_and_robust_errors(random):
    x, years = random.normal(size=3000), random.uniform(0.2, 3, 3000)
    claims = random.poisson(years * np.exp(1 + x / 2) * random.gamma(1, size=3000))
    data = write({"x": x, "Exposure": years, "claims": claims})
    command = shlex.split(run("explore", data, "--target", "claims").stdout.splitlines()[-1])
    assert command[4:] == [
        "claims ~ x + offset(log(Exposure))",
        "--loss",
        "poisson",
        "--errors",
        "hc3",
    ]
    assert fit(*command[2:])["coefficients"] == close([1, 0.5], 0.1)


def test_a_penalty_is_suggested_only_where_the_fit_needs_one(random):
    a, b = random.normal(size=(2, 200))
    found = advice({"a": a, "b": b, "y": a + b > 0}).to_dict()
    assert (found["loss"], found["lambda"]) == ("logistic", 1e-4)


def test_columns_that_sum_to_the_target(random):
    columns = weather(random, 700)
    casual = random.poisson(np.exp(columns["warmth"] / 8))
    members = random.poisson(40 + 2 * columns["warmth"])
    data = write(columns | {"casual": casual, "members": members, "y": casual + members})
    found = result("explore", data, "--target", "y")
    assert len(found["warnings"]) == 1
    assert "casual + members" in found["warnings"][0] or "members + casual" in found["warnings"][0]
    assert "casual" not in found["formula"] and "members" not in found["formula"]
    assert "warmth" in found["formula"]
    assert found["warnings"][0] in run("explore", data, "--target", "y", "--quiet").stderr


GIVEAWAYS = {
    "a copy in other units": lambda y, area: (y, (y * 0.86).round(1)),
    "a ratio": lambda y, area: (y, (y / area).round(2)),
    "the label in words": lambda y, area: (1 * (y > 400), np.where(y > 400, "dear", "cheap")),
    "what the label was cut from": lambda y, area: (1 * (y > 400), y),
    "a gap for one label": lambda y, area: (1 * (y > 400), np.where(y > 400, area**2, np.nan)),
    "the cost of the claims": lambda y, area: (y // 400, (y // 400) * np.sin(area) ** 2),
}


@pytest.mark.parametrize("make", GIVEAWAYS.values(), ids=GIVEAWAYS)
def test_a_column_that_gives_the_target_away(random, make):
    area, age = random.uniform(50, 200, (2, 300))
    y, leak = make(area * random.uniform(2, 4, 300), area)
    with pytest.warns(talweg.FitWarning, match="leak.* y away"):
        found = advice({"area": area, "age": age, "leak": leak, "y": y})
    assert "leak" not in found.formula


def test_a_close_fit_is_no_giveaway(random):
    x, z = random.uniform(size=(2, 100))
    assert advice({"x": x, "y": 2 * x + 1e-4 * z}).warnings == []
    assert advice({"x": x, "z": z, "y": x + z + 0.02 * random.normal(size=100)}).warnings == []
