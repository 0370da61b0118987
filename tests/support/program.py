"""Runs this build's talweg as a user would."""

import csv
import io
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("TALWEG_BUILD_DIR", ROOT / "build"))
TALWEG = BUILD / "bin/talweg"
CURVE = ROOT / "examples/curve.csv"
HOUSES = ROOT / "examples/houses.csv"
REFERENCE = Path(os.environ.get("TALWEG_REFERENCE_DIR", ""))
needs_reference = pytest.mark.skipif(
    not os.environ.get("TALWEG_REFERENCE_DIR"), reason="TALWEG_REFERENCE_DIR is not set"
)
needs_arrow = pytest.mark.skipif(
    not (BUILD / "lib/libtalweg_arrow.so").exists(), reason="this build has no Arrow module"
)
needs_mpi = pytest.mark.skipif(
    not (shutil.which("mpirun") and (BUILD / "lib/libtalweg_mpi.so").exists()),
    reason="MPI is not installed",
)


def mpirun(ranks):
    # Open MPI leaks, which a sanitized build would report.
    options = ("--allow-run-as-root", "--oversubscribe", "-x", "ASAN_OPTIONS=detect_leaks=0")
    return ("mpirun", *options, "-n", str(ranks))


def run(*arguments, code=0, launcher=(), **options):
    command = [str(part) for part in (*launcher, TALWEG, *arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert code is None or done.returncode == code, done.stderr
    return done


def result(*arguments, **options):
    return json.loads(run(*arguments, "--json", **options).stdout)


def fit(*arguments, **options):
    """The result, with the coefficients by name in `by_term`."""
    found = result("fit", *arguments, **options)
    return found | {"by_term": dict(zip(found["terms"], found["coefficients"], strict=True))}


def refusal(*arguments, **options):
    done = run(*arguments, code=2, **options)
    assert done.stdout == ""
    return done.stderr


def predicted_rows(*arguments):
    return list(csv.DictReader(io.StringIO(run("predict", *arguments).stdout, newline="")))


def predictions(*arguments):
    return np.array([float(row["prediction"] or "nan") for row in predicted_rows(*arguments)])


def write(contents, name="data.csv"):
    """Writes text, bytes or a mapping of columns in the test's own folder."""
    if isinstance(contents, dict):
        text = io.StringIO()
        columns = [np.asarray(column).tolist() for column in contents.values()]
        csv.writer(text, lineterminator="\n").writerows([contents, *zip(*columns, strict=True)])
        contents = text.getvalue()
    Path(name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return name


def columns_of(x, y):
    return {f"x{j}": column for j, column in enumerate(x.T)} | {"y": y}


def least_squares(y, *columns):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), *columns]), y)[0]


def close(expected, tolerance=1e-10):
    return pytest.approx(expected, rel=tolerance, abs=tolerance * 1e-2, nan_ok=True)
