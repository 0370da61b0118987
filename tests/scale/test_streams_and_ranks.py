"""Rows that pass through a scratch file, or are shared among ranks, give the same answers."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from program import TALWEG, close, fit, mpirun, needs_mpi, refusal, result, run, write

TERMS = "poly(a, 2) + scale(b)*town"
CASES = {
    "squared": ("--formula", f"y ~ {TERMS}", "--weights", "w", "--drop-outliers", 3),
    "lasso": ("--formula", f"y ~ {TERMS}", "--lambda", 0.01, "--p", 1),
    "logistic": ("--formula", f"label ~ {TERMS}", "--loss", "logistic"),
    "huber": ("--formula", f"y ~ {TERMS}", "--loss", "huber"),
    "quantile": ("--formula", f"y ~ {TERMS}", "--loss", "quantile", "--quantile", 0.8123),
    "bounds": ("--formula", f"y ~ {TERMS}", "--bounds", "a=:0.5,town=0:"),
    "plain": ("--formula", "y ~ a + b", "--method", "plain", "--steps", 9, "--gradient", "rows"),
}
LITTLE = ("--memory", "1M")


def table(rows):
    """Sorted by town, so that each rank sees only some of them."""
    random = np.random.default_rng(1)
    a, b, noise = random.normal(size=(3, rows))
    town = np.sort(random.choice(["Ayer", "Lynn", "Salem", "Ware"], rows))
    y = a + a**2 / 2 + b * (town == "Lynn") + 2 * noise
    b[::97] = np.nan
    columns = {"a": a, "b": b, "town": town, "w": random.integers(3, size=rows)}
    return columns | {"label": np.where(y > 1, "yes", "no"), "y": y}


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write(table(50_000), tmp_path_factory.mktemp("large") / "large.csv")


def expect_same(found, expected):
    for key in ("status", "terms", "rows", "rows_dropped", "notices"):
        assert found[key] == expected[key]
    for key in ("coefficients", "objective", "metrics"):
        assert found[key] == close(expected[key])
    errors = [np.array(each["standard_errors"], float) for each in (found, expected)]
    assert errors[0] == close(errors[1], 1e-8)


@pytest.mark.parametrize("case", CASES)
def test_little_memory_changes_no_answer(large, case):
    expect_same(fit(large, *CASES[case], *LITTLE), fit(large, *CASES[case]))


def test_standard_input_streams_and_leaves_no_scratch_file(large):
    options = {"input": large.read_text(), "env": os.environ | {"TMPDIR": "."}}
    found = fit("-", *CASES["squared"], *LITTLE, **options)
    assert found["coefficients"] == close(fit(large, *CASES["squared"])["coefficients"])
    assert os.listdir() == []


def test_npy_streams(random):
    np.save("data.npy", random.normal(size=(90_000, 4)))
    arguments = ("data.npy", "--target", "c4", "--degree", 2)
    expect_same(fit(*arguments, *LITTLE), fit(*arguments))


def test_a_full_disk_is_named(large):
    def little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "TMPDIR" in refusal("fit", large, *CASES["lasso"], *LITTLE, preexec_fn=little_room)


@pytest.mark.parametrize("ranks", [0, pytest.param(3, marks=needs_mpi)])
@pytest.mark.parametrize("terms", [TERMS, "a + b + town"])
def test_tune_keeps_its_folds(large, ranks, terms):
    tuning = ("--formula", f"y ~ {terms}", "--lambda", "0.1,0.001", "--folds", 3)
    launcher = mpirun(ranks) if ranks else ()
    found = result("tune", large, *tuning, *(["--mpi"] if ranks else LITTLE), launcher=launcher)
    for ours, theirs in zip(
        found["candidates"], result("tune", large, *tuning)["candidates"], strict=True
    ):
        assert ours["fold_errors"] == close(theirs["fold_errors"], 1e-9)


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=needs_mpi)])
def test_a_tuned_quantile_keeps_its_folds(large, ranks):
    tuning = (*CASES["quantile"], "--weights", "w", "--lambda", "0.1,0.001", "--folds", 2)
    launcher = mpirun(ranks) if ranks else ()
    found = result("tune", large, *tuning, *(["--mpi"] if ranks else LITTLE), launcher=launcher)
    expected = result("tune", large, *tuning)
    assert found["best"]["fold_errors"] == close(expected["best"]["fold_errors"], 1e-9)


@needs_mpi
@pytest.mark.parametrize(
    ("case", "ranks"),
    [(case, 3) for case in CASES] + [(case, n) for case in ("squared", "logistic") for n in (1, 2)],
)
def test_ranks_give_the_single_answer(large, case, ranks):
    expect_same(fit(large, *CASES[case], "--mpi", launcher=mpirun(ranks)), fit(large, *CASES[case]))


@needs_mpi
def test_ranks_share_files_and_may_have_no_rows():
    columns = table(400)
    parts = [
        write({name: values[rows] for name, values in columns.items()}, f"part-{k}.csv")
        for k, rows in enumerate([slice(0, 150), slice(0, 0), slice(150, 400)])
    ]
    found = fit(*parts, *CASES["logistic"], "--mpi", "--model", "m.json", launcher=mpirun(4))
    expect_same(found, fit(*parts, *CASES["logistic"]))
    assert result("compare", *parts, "--against", "m.json")["agree"]
    tiny = write("x,y\n1,3\n2,5\n")
    for loss in ("squared", "quantile"):
        found = fit(tiny, "--target", "y", "--loss", loss, "--mpi", launcher=mpirun(4))
        assert found["coefficients"] == close([1, 2])


@needs_mpi
def test_a_bad_row_on_one_rank_ends_the_job(large):
    data = write(large.read_text() + "oops,1,Ware,1,no,1\n")
    done = run(
        "fit", data, *CASES["lasso"], "--mpi", "--model", "m.json", launcher=mpirun(3), code=2
    )
    assert "line 50002" in done.stderr
    assert not Path("m.json").exists()


@needs_mpi
def test_a_rank_that_dies_ends_the_job(large):
    endless = ["--formula", "y ~ a", "--method", "plain", "--gradient", "rows", "--steps", "1e12"]
    command = [*mpirun(2), TALWEG, "fit", large, *endless, "--mpi", "--model", "m.json"]
    with subprocess.Popen([*command, "--checkpoint", "run.json"], stderr=subprocess.PIPE) as job:
        while not Path("run.json").exists():
            assert job.poll() is None
            time.sleep(0.1)
        ranks = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split()
        os.kill(int(ranks[-1]), signal.SIGKILL)
        assert b"rank 1" in job.communicate(timeout=60)[1]
    assert job.returncode != 0
    assert not Path("m.json").exists()
