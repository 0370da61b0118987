import numpy as np
import pytest

from program import CURVE, HOUSES, close, fit, predictions, refusal, result, run, write

PRICE = (HOUSES, "--formula", "price ~ area*town + poly(age, 2) + log(distance)")


def test_the_default_path_refits_its_winner():
    found = result("tune", *PRICE, "--p", 1, "--model", "m.json")
    assert len(found["candidates"]) == 101  # The last has no penalty.
    assert found["best"] == min(found["candidates"], key=lambda candidate: candidate["error"])
    refit = fit(*PRICE, "--p", 1, "--lambda", found["best"]["lambda"], "--model", "refit.json")
    assert found["coefficients"] == close(refit["coefficients"])
    assert predictions("m.json", HOUSES) == close(predictions("refit.json", HOUSES))


def test_one_standard_error_takes_the_largest_lambda_within_it():
    least = result("tune", *PRICE)["best"]
    found = result("tune", *PRICE, "--rule", "1se")
    within = [c for c in found["candidates"] if c["error"] <= least["error"] + least["error_se"]]
    assert found["best"]["lambda"] == max(c["lambda"] for c in within) > least["lambda"]


def test_folds_from_a_column(random):
    x, fold = random.normal(size=60), np.arange(60) % 4
    y = x**2 + random.normal(size=60) / 10
    options = ("--target", "y", "--fold-column", "fold", "--degree", "1:3", "--lambda", 0)
    for candidate in result("tune", write({"x": x, "fold": fold, "y": y}), *options)["candidates"]:
        errors = []
        for held in (fold == k for k in range(4)):
            curve = np.polyfit(x[~held], y[~held], candidate["degree"])
            errors.append(np.mean((np.polyval(curve, x[held]) - y[held]) ** 2))
        assert candidate["error"] == close(np.mean(errors))
        assert candidate["error_se"] == close(np.std(errors, ddof=1) / 2)


@pytest.mark.parametrize("folds", [(), ("--holdout", 0.25)])
def test_the_seed_decides_the_folds(folds):
    errors = [result("tune", *PRICE, *folds, "--seed", seed)["best"]["error"] for seed in (1, 1, 2)]
    assert errors[0] == errors[1] != errors[2]


def test_logistic_folds_are_stratified(random):
    data = write({"x": random.normal(size=100), "y": [1] * 5 + [0] * 95})
    best = result("tune", data, "--target", "y", "--loss", "logistic", "--lambda", 1e9)["best"]
    assert best["fold_errors"] == close(
        [-2 * (0.05 * np.log(0.05) + 0.95 * np.log(0.95))] * 5, 1e-8
    )


def test_more_folds_than_rows():
    assert "--folds" in refusal("tune", write("x,y\n1,2\n2,3\n3,5\n"), "--target", "y")


def test_compare_says_when_there_is_no_closed_form():
    found = result("compare", *PRICE, "--p", 1.5, "--lambda", 0.1)
    assert found["agree"]
    assert "closed_form" in [item["name"] for item in found["not_checked"]]


@pytest.mark.parametrize("options", [(), ("--lambda", 0.01, "--p", 1), ("--loss", "huber")])
def test_a_model_from_other_data_disagrees(options):
    run("fit", CURVE, "--target", "y", "--degree", 5, *options, "--model", "m.json")
    found = result("compare", CURVE, "--against", "m.json")
    assert found["agree"]
    assert any("model" in (pair["a"], pair["b"]) for pair in found["pairs"])
    other = write(CURVE.read_text().replace("\n2.0,", "\n2.0001,"))
    assert not result("compare", other, "--against", "m.json", code=1)["agree"]


@pytest.mark.parametrize("memory", ["1G", "64K"])
@pytest.mark.parametrize(("levels", "rare"), [(3, False), (40, False), (3, True)])
def test_folds_with_categories_match_separate_fits(random, levels, rare, memory):
    rows = 3000
    town = np.char.add("t", random.integers(levels, size=rows).astype(str))
    x, fold, w = (
        random.normal(size=rows),
        random.integers(3, size=rows),
        random.integers(3, size=rows),
    )
    if rare:
        town[:9], fold[:9], w[:9] = "u", 0, 1
    y = x + (town == "t1") + random.normal(size=rows)
    columns = {"x": x, "town": town, "w": w, "fold": fold, "y": y}
    terms = ("--formula", "y ~ x + town", "--weights", "w")
    options = ("--lambda", "0.1,0.001", "--fold-column", "fold", "--memory", memory)
    for candidate in result("tune", write(columns), *terms, *options)["candidates"]:
        for k, error in enumerate(candidate["fold_errors"]):
            held = (fold == k) & (town != "u")
            training, scored = (
                write({name: values[kept] for name, values in columns.items()}, f"{name}.csv")
                for name, kept in (("training", fold != k), ("scored", held))
            )
            run("fit", training, *terms, "--lambda", candidate["lambda"], "--model", "m.json")
            squares = (predictions("m.json", scored) - y[held]) ** 2
            assert error == close(np.average(squares, weights=w[held]))
