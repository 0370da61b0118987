import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import talweg
from program import HOUSES, close, fit, predictions, result, run, write

FORMULA = "price ~ area*town + poly(age, 2) + log(distance)"


@pytest.mark.parametrize(
    "read",
    [
        str,
        pd.read_csv,
        pl.read_csv,
        lambda path: pd.read_csv(path).to_dict("list"),
        lambda path: pd.read_csv(path).convert_dtypes(),
        lambda path: pd.read_csv(path, dtype={"town": "category"}),
        lambda path: pl.read_csv(path, schema_overrides={"town": pl.Categorical}),
    ],
)
def test_frames_and_model_files_match_the_command_line(read):
    found = talweg.fit(read(HOUSES), FORMULA)
    expected = fit(HOUSES, "--formula", FORMULA, "--model", "theirs.json")
    assert found.terms == expected["terms"]
    assert found.coefficients == close(expected["coefficients"])
    assert found.standard_errors == close(expected["standard_errors"])
    found.save("ours.json")
    assert talweg.load("theirs.json").predict(read(HOUSES)) == close(
        predictions("ours.json", HOUSES)
    )


@pytest.mark.parametrize("library", [pd, pl])
def test_missing_values_are_dropped_with_a_warning(library):
    frame = library.DataFrame(
        {
            "x": [1, 2, None, 4, 5, 6],
            "g": ["a", "b", "a", None, "a", "b"],
            "y": [2, 5, 0, 0, 10, 13],
        }
    )
    with pytest.warns(talweg.FitWarning, match="2 rows"):
        found = talweg.fit(frame, target="y")
    assert found.predict(frame) == close([2, 5, np.nan, np.nan, 10, 13])


def test_a_result_prints_as_the_summary_and_pickles():
    found = talweg.fit(HOUSES, FORMULA)
    table = run("fit", HOUSES, "--formula", FORMULA).stdout.splitlines()
    assert (
        [line for line in table if "town[" in line]
        == [line for line in str(found).splitlines() if "town[" in line]
        != []
    )
    assert str(pickle.loads(pickle.dumps(found))) == str(found)


def test_an_estimators_model_predicts_on_the_command_line():
    frame = pd.read_csv(HOUSES)
    model = talweg.Regressor(degree=2).fit(frame[["area", "age"]], frame["price"])
    model.result_.save("m.json")
    assert predictions("m.json", HOUSES) == close(model.predict(frame[["area", "age"]]))


def test_tune_compare_and_minimize(random):
    expected = result("tune", HOUSES, "--formula", FORMULA, "--p", "1,2")["best"]
    assert talweg.tune(HOUSES, FORMULA, p=[1, 2]).best == expected
    assert talweg.compare(HOUSES, FORMULA).agree
    assert talweg.compare(random.normal(size=50), random.normal(size=50), degree=9).agree
    assert talweg.minimize("(x - 3)^2", {"x": 0}).point == close({"x": 3})
    assert talweg.devices()[0]["available"]


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="lamda"):
        talweg.fit(HOUSES, FORMULA, lamda=1)
    with pytest.raises(talweg.InputError, match="area"):
        talweg.fit(HOUSES, "price ~ arae")


def test_options_may_be_numpys_or_single_values(tmp_path):
    frame = {"x": [1, 2, -9, 4], "z": [3, 1, 4, 1], "y": [2, 4, 0, 8]}
    with pytest.warns(talweg.FitWarning, match="1 row"):
        found = talweg.fit(
            frame,
            target="y",
            ignore="z",
            missing=np.int64(-9),
            standardize=np.False_,
            method="plain",
            steps=np.int32(0),
            start=np.array([1, 2]),
            checkpoint=tmp_path / "run.json",
        )
    assert found.coefficients.tolist() == [1, 2]
    assert (tmp_path / "run.json").exists()
    unmoved = {"target": "y", "method": "plain", "steps": 0}
    assert talweg.fit(frame, start=3, **unmoved).coefficients.tolist() == [3, 3, 3]
    assert len(set(talweg.fit(frame, start="random", **unmoved).coefficients)) == 3


def test_a_level_in_one_row_of_a_long_polars_frame_is_kept():
    groups = np.where(np.arange(50_000) == 31_337, "rare", "usual")
    frame = pl.DataFrame({"g": groups, "y": 5.0 * (groups == "usual")})
    assert talweg.fit(frame, target="y").coefficients == close([0, 5])


@pytest.mark.parametrize("formula", ["y ~ b", "y ~ factor(b)"])
def test_truth_values_mean_the_same_in_a_file_and_a_frame(formula):
    path = write("b,y\nTrue,3\nFalse,1\nTrue,3\nFalse,1\n")
    forms = [path, pd.read_csv(path), pl.read_csv(path)]
    for fitted in forms:
        for given in forms:
            assert talweg.fit(fitted, formula).predict(given) == close([3, 1, 3, 1])


def test_a_mapping_of_single_values_is_one_row():
    data = {"g": ["A", "B", "AB"] * 2, "x": [0, 0, 0, 1, 1, 1], "y": [1, 2, 9, 2, 3, 10]}
    found = talweg.fit(data, target="y")
    assert found.predict({"g": "AB", "x": 4}) == close([13])
    with pytest.raises(ValueError, match="1 dimension"):
        found.predict({"g": ["A"], "x": [[1, 2]]})
    with pytest.raises(TypeError, match="then a formula"):
        talweg.fit("y ~ x", data)


@pytest.mark.parametrize("read", [str, pd.read_csv])
def test_explore_matches_the_command_line(read):
    found = talweg.explore(read(HOUSES), "price", ignore="sold")
    expected = result("explore", HOUSES, "--target", "price", "--ignore", "sold")
    assert (found.formula, found.loss) == (expected["formula"], expected["loss"])
    assert found.columns == expected["columns"]


@pytest.mark.parametrize("work", [talweg.fit, talweg.tune, talweg.explore])
def test_reports_are_written_but_never_over_the_data(work):
    text = "<b>,y\n" + "".join(f"{k % 7},{k % 5}\n" for k in range(40))
    work(write(text), target="y", report=Path("page.html"))
    page = Path("page.html").read_text()
    assert "<svg" in page and "&lt;b&gt;" in page and "<b>" not in page
    with pytest.raises(talweg.InputError, match="would overwrite"):
        work("data.csv", target="y", report="./data.csv")
    assert Path("data.csv").read_text() == text


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"target": "y", "alpha": -1}, "`alpha` is -1"),
        ({"target": "y", "huber_delta": 1}, "`huber_delta` needs `loss='huber'`"),
        ({"target": "y", "loss": "logistic"}, "such as `alpha=1e-4`"),
        ({"target": "--step"}, "'--step'"),
    ],
)
def test_messages_name_options_as_python_does(options, said):
    with pytest.raises((talweg.InputError, talweg.FitError)) as caught:
        talweg.fit({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, **options)
    assert said in str(caught.value)


@pytest.mark.parametrize("work", [talweg.fit, talweg.tune, talweg.explore])
def test_threads_are_checked_before_a_frame_is_read(work):
    with pytest.raises(talweg.InputError, match="`threads` is"):
        work({"x": np.arange(3e5), "y": np.arange(3e5)}, target="y", threads=10**6)


def test_a_long_polars_column_keeps_its_order_and_its_rare_level(random):
    town = random.choice(["Bern", "Biel"], 300_001)
    town[1] = "Chur"
    y = 1 + 2 * (town == "Biel") + 5 * (town == "Chur")
    assert talweg.fit(pl.DataFrame({"town": town, "y": y}), "y ~ town").coefficients == close(
        [1, 2, 5]
    )
