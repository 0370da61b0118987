import json
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from program import (
    CURVE,
    HOUSES,
    REFERENCE,
    TALWEG,
    close,
    fit,
    needs_reference,
    predicted_rows,
    predictions,
    refusal,
    run,
    write,
)

HERE = Path(__file__).parent


@pytest.fixture
def model():
    data = write("x,town,y\n1,a,3\n2,a,5\n1,b,13\n3,b,17\n")
    run("fit", data, "--target", "y", "--model", "model.json")
    return "model.json"


def test_columns_are_found_by_name_and_every_row_is_answered(model):
    found = predictions(model, write("other,TOWN,x\n1,b,0\n2,a,\n3,A,10\n"))
    assert found == close([11, np.nan, 21])


def test_metrics_go_to_standard_error(model):
    done = run("predict", model, write("x,town,y\n0,a,4\n0,b,8\n"), "--output", "out.csv")
    assert done.stdout == ""
    assert "RMSE" in done.stderr and " 3" in done.stderr
    assert np.loadtxt("out.csv", skiprows=1) == close([1, 11])


def test_degree_40_predicts_from_the_stable_basis():
    found = fit(CURVE, "--target", "y", "--degree", 40, "--model", "m.json")
    y = np.loadtxt(CURVE, delimiter=",", skiprows=1)[:, 1]
    assert found["metrics"]["rmse"] < 1e-11
    assert np.abs(predictions("m.json", CURVE) - y).max() < 1e-10


def test_kept_text_stays_text(model):
    names = ["=1+1", "@SUM(A1)", "007", 'a,"b"\nc', "-3.5", "+cmd|x"]
    data = write({"id": names, "x": [1] * 6, "town": ["a"] * 6})
    kept = [row["id"] for row in predicted_rows(model, data, "--keep", "id")]
    assert kept == ["'=1+1", "'@SUM(A1)", "007", 'a,"b"\nc', "-3.5", "'+cmd|x"]


def test_a_long_input_is_answered_in_order(model):
    x = np.arange(400_000)
    assert np.allclose(
        predictions(model, write({"x": x, "town": ["a"] * x.size})), 2 * x + 1, 1e-12
    )


@pytest.mark.parametrize(
    ("table", "causes"), [("x\n1\n", ["town"]), ("x,town\n1,a\n1,Lynn\n", ["Lynn", "line 3"])]
)
def test_unusable_input_is_named_and_old_output_is_kept(model, table, causes):
    write("old", "out.csv")
    message = refusal("predict", model, write(table), "--output", "out.csv")
    assert all(cause in message for cause in causes)
    assert Path("out.csv").read_text() == "old"


def test_damaged_and_newer_models_are_named(model):
    text = Path(model).read_text()
    changed = json.loads(text)
    changed["model"]["basis"][1]["weight"] *= 2
    for contents, cause in [
        (text[: len(text) // 2], "damaged"),
        (json.dumps(changed), "damaged"),
        (json.dumps(json.loads(text) | {"format": 3}), "newer"),
        ("[1, 2]", "model"),
    ]:
        assert cause in refusal("predict", write(contents, "bad.json"), "data.csv")


def test_reformatting_a_model_changes_nothing(model):
    compact = write(json.dumps(json.loads(Path(model).read_text())), "compact.json")
    assert predictions(compact, "data.csv") == close([3, 5, 13, 17])


def test_no_model_is_written_without_an_answer():
    plain = ("--method", "plain", "--step", 10)
    run("fit", CURVE, "--target", "y", *plain, "--model", "m.json", code=1)
    assert os.listdir() == []


@pytest.mark.parametrize("option", ["--model", "--report"])
def test_the_data_is_never_overwritten(model, option):
    before = Path("data.csv").read_text()
    assert "data.csv" in refusal("fit", "data.csv", "--target", "y", option, "./data.csv")
    assert Path("data.csv").read_text() == before


def test_the_data_on_standard_input_is_never_overwritten(model):
    before = Path("data.csv").read_text()
    with open("data.csv") as data:
        message = refusal("fit", "-", "--target", "y", "--model", "data.csv", stdin=data)
    assert "standard input" in message
    assert Path("data.csv").read_text() == before


def test_closed_streams_spoil_no_file(model):
    run("predict", model, "data.csv", "--output", "open.csv")
    for closed in ([2], [0, 1, 2]):
        shut = {"preexec_fn": lambda closed=closed: [os.close(stream) for stream in closed]}
        noisy = write(Path("data.csv").read_text() + "The end\n", "noisy.csv")
        run("predict", model, noisy, "--output", "closed.csv", **shut)
        assert Path("closed.csv").read_text() == Path("open.csv").read_text()
    run("predict", model, "data.csv", code=2, preexec_fn=lambda: os.close(1))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_draft(model, ending):
    with subprocess.Popen(
        [TALWEG, "predict", model, "-", "--output", "out.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(ending, signal.SIG_DFL),
    ) as job:
        # More than a pipe holds, so that it has started to read.
        job.stdin.write(b"x,town\n" + b"1,a\n" * 100_000)
        job.stdin.flush()
        assert len(os.listdir()) == 3
        job.send_signal(ending)
        assert job.wait() == -ending
    assert sorted(os.listdir()) == ["data.csv", model]


def test_a_file_that_shrinks_while_it_is_read_is_named(random):
    np.save("data.npy", random.normal(size=(20_000, 3)))
    endless = ["--method", "plain", "--gradient", "rows", "--steps", "1e12", "--checkpoint", "run"]
    command = [TALWEG, "fit", "data.npy", "--target", "c3", "--backend", "cpu", *endless]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        try:
            while not Path("run").exists():
                assert job.poll() is None
                time.sleep(0.05)
            os.truncate("data.npy", 0)
            assert "data.npy was cut short" in job.communicate(timeout=60)[1]
        finally:
            job.kill()
    assert job.returncode == 2


def test_a_full_disk_leaves_the_earlier_model(model):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))

    before = Path(model).read_text()
    done = run("fit", CURVE, "--target", "y", "--model", model, code=2, preexec_fn=little_room)
    assert model in done.stderr
    assert Path(model).read_text() == before
    assert sorted(os.listdir()) == ["data.csv", model]


def test_format_1_still_predicts():
    expected = np.loadtxt(HERE / "format_1_predictions.csv", skiprows=1)
    assert predictions(HERE / "format_1.json", HOUSES.with_name("new_houses.csv")) == close(
        expected
    )


def test_format_1_still_ignores_case_and_takes_quoted_gaps():
    header, *lines = HOUSES.with_name("new_houses.csv").read_text().splitlines()
    expected = np.loadtxt(HERE / "format_1_predictions.csv", skiprows=1)
    fields = lines[0].split(",")
    fields[header.split(",").index("town")] = '"NA"'
    data = write("\n".join([header, *map(str.upper, lines), ",".join(fields)]))
    assert predictions(HERE / "format_1.json", data) == close([*expected, np.nan])


def test_format_2_still_predicts():
    # It is of y = 1 + 2 share + days since 2024 + 10 [region NA] + 100 [unit mW] + 1000 [Lynn].
    header = "share,day,region,unit,town\n"
    data = write(header + "5%,2024-01-03,NA,mW,LYNN\n1%,2024-01-01,EU,MW,dale\n")
    assert predictions(HERE / "format_2.json", data) == close([1123, 3], 1e-8)
    for row in ("5%,19725,NA,mW,Lynn", "$5,2024-01-03,NA,mW,Lynn", "5%,2024-01-03,NA,mw,Lynn"):
        assert "line 2" in refusal("predict", HERE / "format_2.json", write(header + row))


@needs_reference
def test_published_housing_fits():
    folder = REFERENCE / "housing"
    expected = json.loads((folder / "expected.json").read_text())
    answers = np.loadtxt(folder / "test_answers.csv", delimiter=",", skiprows=1)[:, -1]
    for case in expected["fits"]:
        options = ("--formula", expected["formula"], "--lambda", case["lambda"], "--p", case["p"])
        found = fit(folder / "train.csv", *options, *expected["options"], "--model", "m.json")
        assert (found["rows"], len(found["terms"])) == (expected["rows"], expected["terms"])
        assert found["objective"] == close(case["objective"], 1e-9)
        errors = predictions("m.json", folder / "test.csv") - answers
        assert np.sqrt(np.mean(errors**2)) == close(case["test_rmse"], 1e-5)
