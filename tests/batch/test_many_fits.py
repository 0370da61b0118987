"""Groups, several targets, resamples and leaving one out, as users reach them."""

import csv
import pickle
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.model_selection import LeaveOneOut

import talweg
from program import (
    TALWEG,
    close,
    columns_of,
    mpirun,
    needs_mpi,
    predicted_rows,
    predictions,
    refusal,
    result,
    run,
    write,
)


@pytest.fixture
def panel(random):
    rows = 3000
    firm, year = random.choice(["oak", "elm", "=ash"], rows), random.integers(2020, 2024, rows)
    x = random.normal(size=rows)
    y = (year - 2020) * x + (firm == "oak") + random.normal(size=rows)
    return {"firm": firm, "year": year, "x": x, "y": y, "z": np.exp(x + random.normal(size=rows))}


BY = ("--formula", "y ~ x", "--by", "firm,year")
TARGETS = ("--formula", "cbind(y, log(z)) ~ x + firm")
RESAMPLES = ("--formula", "y ~ x", "--bootstrap", 40)


def test_groups_match_statsmodels(panel):
    data = write(panel)
    found = result("fit", data, *BY, "--model", "m.json", "--coefficients", "c.csv")
    groups = list(pd.DataFrame(panel).groupby(["firm", "year"]))
    assert found["groups"] == [list(label) for label, _ in groups]
    expected = np.empty(len(panel["y"]))
    for k, (_, rows) in enumerate(groups):
        alone = smf.ols("y ~ x", rows).fit()
        assert found["coefficients"][k] == close(list(alone.params))
        assert found["standard_errors"][k] == close(list(alone.bse))
        assert found["confidence_intervals"][k][1] == close(list(alone.conf_int().loc["x"]))
        assert (found["group_rows"][k], found["r2"][k]) == (len(rows), close(alone.rsquared))
        expected[rows.index] = alone.fittedvalues
    assert predictions("m.json", data) == close(expected)
    tidy = list(csv.DictReader(Path("c.csv").read_text().splitlines()))
    assert [tidy[1][name] for name in ("firm", "year", "term")] == ["'=ash", "2020", "x"]
    assert float(tidy[1]["standard_error"]) == found["standard_errors"][0][1]


def test_a_large_offset_costs_a_group_no_digits(panel):
    offset = np.full(len(panel["y"]), 2.0**40)
    data = write({**panel, "o": offset})
    found = result("fit", data, "--formula", "y ~ x + offset(o)", "--by", "firm")
    for k, (_, rows) in enumerate(pd.DataFrame(panel).groupby("firm")):
        slope = np.polyfit(rows["x"], rows["y"], 1)[0]
        assert found["coefficients"][k][1] == close(slope)


@pytest.mark.parametrize("options", [("y ~ x + c", "--lambda", 0.1), ("y ~ x:c",)])
def test_a_group_does_not_predict_a_level_that_it_never_had(random, options):
    group, level = np.repeat(["g", "h"], 60), np.tile(["a", "b"], 60)
    level[:60] = "b"
    x = random.normal(size=120)
    data = write({"by": group, "c": level, "x": x, "y": x + random.normal(size=120)})
    result("fit", data, "--formula", *options, "--by", "by", "--model", "m.json")
    new = pd.DataFrame({"by": ["g", "g", "h"], "c": ["a", "b", "a"], "x": 1.0})
    found = np.asarray(talweg.load("m.json").predict(new))
    assert list(np.isnan(found)) == [True, False, False]


def test_a_group_s_resamples_do_not_depend_on_memory(random):
    x = random.normal(size=40_000)
    data = write({"by": np.tile(["g", "h"], 20_000), "x": x, "y": x + random.normal(size=40_000)})
    command = ("fit", data, "--formula", "y ~ x", "--by", "by", "--bootstrap", 10)
    held, streamed = result(*command), result(*command, "--memory", "1M")
    assert np.ravel(streamed["standard_errors"]) == close(np.ravel(held["standard_errors"]))


def test_one_bad_group_does_not_stop_the_rest(random):
    x, group = random.normal(size=200), np.arange(200) % 2
    data = write({"g": group, "x": x, "y": (x + group * 3 * random.normal(size=200) > 0) * 1})
    options = ("--target", "y", "--by", "g", "--loss", "logistic", "--model", "m.json")
    found = result("fit", data, *options)
    assert found["statuses"] == ["no_optimum", "converged"]
    assert found["coefficients"][0] == [None, None]
    assert "1 of the 2 groups has no answer, 0: there is no optimum" in found["warnings"][0]
    new = write("g,x\n0,1\n1,1\n7,1\n", "new.csv")
    assert list(np.isnan(predictions("m.json", new))) == [True, False, True]
    assert "2 rows" in run("predict", "m.json", new).stderr


def test_a_group_predicts_nothing_for_a_level_that_it_lacked(random):
    kind = ["a", "b"] * 10 + ["b", "c"] * 10
    data = write({"g": [1] * 20 + [2] * 20, "kind": kind, "y": random.normal(size=40)})
    run("fit", data, "--formula", "y ~ kind", "--by", "g", "--model", "m.json")
    new = write({"g": [1, 1, 1, 2, 2, 2], "kind": ["a", "b", "c"] * 2}, "new.csv")
    assert list(np.isnan(predictions("m.json", new))) == [False, False, True, True, False, False]


def test_a_text_among_numbered_groups_is_a_new_group(random):
    x, group = random.normal(size=40), np.tile([2, 1.5], 20)
    data = write({"g": group, "x": x, "y": group * x})
    run("fit", data, "--formula", "y ~ x", "--by", "g", "--model", "m.json")
    new = write("g,x\n2.0,1\nnorth,1\n1.5,1\n7,1\n", "new.csv")
    expected = pytest.approx([2, np.nan, 1.5, np.nan], nan_ok=True)
    assert list(predictions("m.json", new)) == expected
    assert "2 rows whose group is new" in run("predict", "m.json", new).stderr
    frame = pd.DataFrame({"g": ["2", "north", "1.5", "7"], "x": 1.0})
    with pytest.warns(talweg.FitWarning, match="group is new"):
        assert list(talweg.load("m.json").predict(frame)) == expected
    assert "north" in refusal("predict", "m.json", write("g,x\n1.500,1.5\nnorth,1\n", "new.csv"))
    run("fit", data, "--formula", "y ~ x:g - 1", "--by", "g", "--model", "m.json")
    assert "north" in refusal("predict", "m.json", write("g,x\n2,1\nnorth,1\n", "new.csv"))


def test_groups_by_date_and_by_long_codes(random):
    days, codes = ["2024-02-29", "2023-12-31"] * 20, [9007199254740, 12] * 20
    data = write({"day": days, "code": codes, "x": random.normal(size=40), "y": np.arange(40)})
    found = result("fit", data, "--formula", "y ~ x", "--by", "day,code", "--model", "m.json")
    assert found["groups"] == [["2023-12-31", 12], ["2024-02-29", 9007199254740]]
    assert np.mean(predictions("m.json", data)) == close(19.5)


def test_clustered_errors_count_each_groups_own_clusters(panel):
    panel["shop"] = np.arange(3000) % 7 + 10 * (panel["firm"] == "oak")
    options = ("--formula", "y ~ x", "--cluster", "shop")
    found = result("fit", write(panel), *options, "--by", "firm")
    oak = {name: column[panel["firm"] == "oak"] for name, column in panel.items()}
    assert found["standard_errors"][2] == close(
        result("fit", write(oak), *options)["standard_errors"]
    )


def test_several_targets(panel):
    data = write(panel)
    found = result("fit", data, *TARGETS, "--model", "m.json")
    assert found["targets"] == ["y", "log(z)"]
    rows = predicted_rows("m.json", data)
    for k, target in enumerate(found["targets"]):
        alone = result("fit", data, "--formula", f"{target} ~ x + firm", "--model", "one.json")
        assert found["coefficients"][k] == close(alone["coefficients"])
        assert found["standard_errors"][k] == close(alone["standard_errors"])
        assert [float(row[target]) for row in rows] == close(predictions("one.json", data))
    repeated = result("fit", data, "--target", "y", "--target", "z", "--ignore", "year")
    assert (repeated["targets"], repeated["terms"][-1]) == (["y", "z"], "x")


@pytest.mark.parametrize("penalty", [(), ("--p", 1)])
def test_each_target_has_its_own_penalty(panel, penalty):
    data = write({name: column[:150] for name, column in panel.items()})
    found = result("tune", data, *TARGETS, *penalty)
    for winner, target in zip(found["winners"], found["targets"], strict=True):
        alone = result("tune", data, "--formula", f"{target} ~ x + firm", *penalty)["best"]
        assert (winner["lambda"], winner["error"]) == close((alone["lambda"], alone["error"]), 1e-9)


def test_bootstrap_errors_are_near_robust_ones(random):
    x = random.normal(size=4000)
    frame = pd.DataFrame({"x": x, "y": x + x * random.normal(size=4000)})
    found = talweg.fit(frame, "y ~ x", bootstrap=1000)
    robust = smf.ols("y ~ x", frame).fit(cov_type="HC1")
    assert found.standard_errors == close(robust.bse.to_numpy(), 0.08)
    assert found.replicates.shape == (1000, 2)
    assert found.standard_errors == close(found.replicates.std(axis=0, ddof=1))
    assert found.confidence_intervals[1] == close(
        list(np.percentile(found.replicates[:, 1], [2.5, 97.5]))
    )


def test_bootstrap_resamples_clusters_and_copies(random):
    cluster = np.arange(2000) % 100
    x = random.normal(size=100)[cluster]
    frame = pd.DataFrame(
        {"c": cluster, "n": cluster + 1, "x": x, "y": x + random.normal(size=100)[cluster]}
    )
    for option in ({"cluster": "c"}, {"counts": "n"}):
        expected = talweg.fit(
            frame, "y ~ x", **option, **({"errors": "hc1"} if "counts" in option else {})
        )
        found = talweg.fit(frame, "y ~ x", bootstrap=400, **option)
        assert found.standard_errors == close(expected.standard_errors, 0.15)


def test_a_lasso_says_how_often_each_term_is_selected(random):
    x = random.normal(size=(300, 2))
    options = ("--target", "y", "--p", 1, "--lambda", 0.1, "--bootstrap", 100)
    found = result("fit", write(columns_of(x, x[:, 0] + random.normal(size=300))), *options)
    assert found["selected"][1] == 1 > 0.6 > found["selected"][2]
    assert found["p_values"] == [None] * 3


def test_a_level_that_a_resample_lacks_is_left_out_of_its_error(random):
    data = {
        "kind": ["b"] * 2 + ["a"] * 98,
        "y": random.normal(size=100) + 50 * (np.arange(100) < 2),
    }
    with pytest.warns(talweg.FitWarning, match="rare level"):
        found = talweg.fit(data, "y ~ kind", bootstrap=200)
    assert np.nanmin(found.replicates[:, 1]) > 45
    assert found.standard_errors[1] < 2


@pytest.mark.parametrize(
    "work",
    [("fit", *BY), ("fit", *TARGETS), ("fit", *RESAMPLES), ("tune", *TARGETS),
     ("tune", "--formula", "y ~ x", "--folds", "loo", "--lambda", "1,0.1,0.01,0")],
)  # fmt: skip
@pytest.mark.parametrize("way", ["streamed", pytest.param("ranks", marks=needs_mpi)])
def test_streams_and_ranks_give_the_same(panel, work, way):
    data = write(panel)
    expected = result(work[0], data, *work[1:])
    extra, launcher = (("--memory", "64K"), ()) if way == "streamed" else (("--mpi",), mpirun(3))
    found = result(work[0], data, *work[1:], *extra, launcher=launcher)
    for key in ("coefficients", "standard_errors"):
        assert np.array(found[key], float) == close(np.array(expected[key], float), 1e-8)
    if found.get("best"):
        assert found["best"]["error"] == close(expected["best"]["error"])


def test_a_group_larger_than_memory(random):
    x = random.normal(size=5000)
    data = write(
        {"g": np.minimum(np.arange(5000) // 50, 2), "x": x, "y": x + random.normal(size=5000)}
    )
    options = ("fit", data, "--target", "y", "--by", "g")
    expected = np.array(result(*options)["standard_errors"])
    assert np.array(result(*options, "--memory", "64K")["standard_errors"]) == close(expected)


@pytest.mark.parametrize("work", [BY, TARGETS, RESAMPLES, ("--formula", "y ~ x", "--folds", 4)])
def test_compare_checks_each_kind_of_batch(panel, work):
    found = result("compare", write(panel), *work)
    assert found["agree"]
    assert ("cpu", "separate fits") in [(pair["a"], pair["b"]) for pair in found["pairs"]]


def test_compare_sees_one_changed_group(panel):
    run("fit", write(panel), *BY, "--model", "m.json")
    assert result("compare", "data.csv", "--against", "m.json")["agree"]
    panel["y"][5] += 0.01
    assert not result("compare", write(panel), "--against", "m.json", code=1)["agree"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("tune", *BY), "--by is for fit"),
        (("fit", *TARGETS, "--by", "year"), "--by or several targets"),
        (("fit", "--formula", "cbind(y, y) ~ x"), "twice"),
        (("fit", "--formula", "cbind(y, z) ~ z"), "z is the target"),
        (("fit", "--formula", "y ~ x", "--bootstrap", 1), "--bootstrap is 1"),
        (("fit", *BY, "--report", "r.html"), "--report"),
    ],
)
def test_refusals(panel, arguments, cause):
    assert cause in refusal(arguments[0], write(panel), *arguments[1:])


def test_ctrl_c_stops_resampling(panel):
    command = [
        TALWEG,
        "fit",
        write(panel),
        "--formula",
        "y ~ x",
        "--bootstrap",
        "1e7",
        "--loss",
        "huber",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert "stopped before every resample" in process.communicate(timeout=120)[0]


def test_estimators_take_several_targets(random):
    x = random.normal(size=(3000, 12))
    y = x @ random.normal(size=(12, 3)) * [1, 0.01, 0] + random.normal(size=(3000, 3))
    ours, theirs = talweg.Regressor().fit(x, y), LinearRegression().fit(x, y)
    assert (ours.coef_, ours.intercept_) == (close(theirs.coef_), close(theirs.intercept_))
    assert pickle.loads(pickle.dumps(ours)).predict(x) == close(theirs.predict(x))


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
@pytest.mark.parametrize("each", [False, True])
def test_leaving_one_out_matches_ridge_cv(random, each):
    x = random.normal(size=(300, 12))
    y = x @ random.normal(size=(12, 3)) * [1, 0.1, 0] + random.normal(size=(300, 3))
    alphas, scales = np.geomspace(1e4, 0.1, 11), {"standardize": False, "reduction": "sum"}
    ours = talweg.RegressorCV(alphas=alphas, cv=LeaveOneOut(), alpha_per_target=each, **scales).fit(
        x, y
    )
    theirs = RidgeCV(alphas, alpha_per_target=each).fit(x, y)
    assert (ours.alpha_, ours.coef_) == (close(theirs.alpha_), close(theirs.coef_))


def test_groups_from_a_frame(panel):
    frame = pd.DataFrame(panel)
    found = pickle.loads(pickle.dumps(talweg.fit(frame, "y ~ x", by="firm")))
    assert found.groups == ["=ash", "elm", "oak"]
    oak = frame[frame.firm == "oak"]
    alone = talweg.fit(oak, "y ~ x")
    assert found.standard_errors[2] == close(alone.standard_errors)
    assert found.predict(oak) == close(alone.predict(oak))
