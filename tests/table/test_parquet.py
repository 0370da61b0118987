"""Parquet and Arrow files give what the same table gives as text."""

import datetime
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from program import (
    BUILD,
    HOUSES,
    close,
    fit,
    mpirun,
    needs_arrow,
    needs_mpi,
    predicted_rows,
    predictions,
    refusal,
    run,
    write,
)

pytestmark = needs_arrow
FORMULA = ("--formula", "price ~ area*town + poly(age, 2) + log(distance)")
WRITERS = {
    "Parquet": lambda frame: frame.write_parquet("data"),
    "row groups": lambda frame: pq.write_table(frame.to_arrow(), "data", row_group_size=37),
    "from pandas": lambda frame: frame.to_pandas().to_parquet("data"),
    "Arrow": lambda frame: frame.write_ipc("data"),
    "compressed Arrow": lambda frame: frame.to_pandas().to_feather("data", chunksize=50),
    "Arrow stream": lambda frame: frame.write_ipc_stream("data"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_format_fits_and_predicts_as_text_does(writer):
    WRITERS[writer](pl.read_csv(HOUSES))
    found, expected = fit("data", *FORMULA, "--model", "m.json"), fit(HOUSES, *FORMULA)
    assert found["by_term"] == close(expected["by_term"])
    assert found["rows"] == expected["rows"]
    ours, theirs = (predicted_rows("m.json", data, "--keep", "id,age") for data in ("data", HOUSES))
    assert ours == theirs


@pytest.mark.parametrize("writer", WRITERS)
def test_types_are_kept(writer):
    levels = ["low", "mid", "high"]
    frame = pl.DataFrame(
        {
            "level": pl.Series(["high", "high", "mid", "low", "low", "mid"], dtype=pl.Enum(levels)),
            "zip": ["01", "NA", "01", "NA", "", None],
            "day": [datetime.date(2024, 1, day) for day in (8, 8, 4, 1, 1, 4)],
            "code": [2**53, 2**53, 2**53 + 1, 5, 5, 2**53 + 1],
            "tags": [[1]] * 6,
            "y": [8.0, 8, 4, 1, 1, 4],
        }
    )
    WRITERS[writer](frame)
    found = fit("data", "--formula", "y ~ level")
    assert found["terms"][1:] == ["level[mid]", "level[high]"]
    assert found["coefficients"] == close([1, 3, 7])
    found = fit("data", "--formula", "y ~ zip - 1")["by_term"]
    assert found == close({"zip[]": 1, "zip[01]": 6, "zip[NA]": 4.5})
    assert fit("data", "--formula", "y ~ day")["by_term"]["day"] == close(1)
    assert fit("data", "--formula", "y ~ factor(code) - 1")["coefficients"] == close([1, 8, 4])
    assert "holds lists" in refusal("fit", "data", "--formula", "y ~ tags")
    assert "tags" in " ".join(fit("data", "--target", "y", "--ignore", "zip,code")["notices"])


def test_pandas_keeps_its_order_of_levels_and_its_index_is_no_predictor():
    level = pd.Categorical(["high", "low", "mid"] * 2, ["low", "mid", "high"])
    pd.DataFrame({"g": level, "y": [3, 1, 2] * 2}, index=[7, 3, 3, 9, 1, 2]).to_parquet("data")
    assert fit("data", "--target", "y")["by_term"] == close(
        {"(intercept)": 1, "g[mid]": 1, "g[high]": 2}
    )


@pytest.mark.parametrize("how", ["parts", "memory", "pipe", pytest.param("ranks", marks=needs_mpi)])
def test_a_long_table_however_it_is_read(random, how):
    x, noise = random.normal(size=(2, 30_000))
    town = np.sort(random.choice(["Ayer", "Lynn", "Ware"], x.size))
    columns = {"x": np.where(noise > 2, np.nan, x), "town": town, "y": x + (town == "Lynn") + noise}
    table = pa.table(columns)
    pq.write_table(table, "all", row_group_size=4000)
    pq.write_table(table[:100], "top")
    pq.write_table(table[100:], "rest")
    with open("all", "rb") as piped:
        arguments, options = {
            "parts": (["top", "rest"], {}),
            "memory": (["all", "--memory", "256K"], {}),
            "pipe": (["-"], {"stdin": piped}),
            "ranks": (["all", "--mpi"], {"launcher": mpirun(3)}),
        }[how]
        found = fit(*arguments, "--target", "y", **options)
    expected = fit(write(columns), "--target", "y", "--model", "m.json")
    assert found["by_term"] == close(expected["by_term"])
    assert found["notices"] == expected["notices"]
    assert predictions("m.json", "all") == close(predictions("m.json", "data.csv"))


def test_faults_name_their_file_and_row():
    pq.write_table(pa.table({"x": [1.0, 2], "y": [1, 2]}), "good")
    pq.write_table(pa.table({"x": [1, 2, np.inf], "y": [1, 2, 3]}), "bad", row_group_size=2)
    pq.write_table(pa.table({"x": ["a"], "y": [1]}), "text")
    assert "bad, row 3" in refusal("fit", "good", "bad", "--target", "y")
    assert "another in text" in refusal("fit", "good", "text", "--target", "y")
    assert "same format" in refusal("fit", "good", HOUSES, "--target", "y")
    cut = write(Path("good").read_bytes()[:-20], "cut")
    assert "cut cannot be read" in refusal("fit", cut, "--target", "y")


@pytest.mark.parametrize("writer", ["from pandas", "Arrow"])
def test_damaged_files_are_fitted_or_refused(random, writer):
    WRITERS[writer](pl.read_csv(HOUSES)[:20, ["town", "area", "price"]])
    whole = Path("data").read_bytes()
    for _ in range(20):
        damaged = bytearray(whole)
        damaged[random.integers(8, len(whole))] = random.integers(256)
        assert run("fit", write(bytes(damaged)), "--target=price", code=None).returncode in (
            0,
            1,
            2,
        )


def test_a_build_without_the_module_says_what_the_file_is():
    for part in ("bin/talweg", "lib/libtalweg.so"):
        os.makedirs(Path(part).parent)
        shutil.copy(BUILD / part, part)
    pl.read_csv(HOUSES).write_parquet("data")
    done = subprocess.run(["bin/talweg", "fit", "data", *FORMULA], capture_output=True, text=True)
    assert done.returncode == 2
    assert "is a Parquet file" in done.stderr and "read_parquet" in done.stderr
