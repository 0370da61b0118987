"""libsvm files are fitted as the same numbers in a CSV file are."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from program import close, fit, mpirun, needs_mpi, predictions, refusal, result, run, write


def libsvm(x, y, first=1):
    pairs = (" ".join(f"{j + first}:{row[j]}" for j in np.flatnonzero(row)) for row in x)
    return "".join(f"{target:+} {text}\n" for target, text in zip(y, pairs, strict=True))


@pytest.fixture
def sample(random):
    x = random.normal(size=(1500, 30)) * (random.random((1500, 30)) < 0.15)
    return x, np.where(x[:, :10].sum(axis=1) + random.logistic(size=1500) > 0, 1, -1)


def as_csv(x, y):
    return write({f"c{j + 1}": column for j, column in enumerate(x.T)} | {"y": y})


@pytest.mark.parametrize(
    "job",
    [
        ("fit", "--target", "y"),
        ("fit", "--formula", "y ~ . - 1", "--errors", "hc1"),
        ("fit", "--target", "y", "--loss", "logistic", "--memory", "100K"),
        ("fit", "--target", "y", "--method", "plain", "--steps", 5),
        ("tune", "--target", "y", "--loss", "logistic", "--p", 1, "--lambda", "0.1,0.01"),
        ("tune", "--target", "y", "--memory", "100K"),
    ],
)
def test_fits_match_those_of_a_table(sample, job):
    command, *options = job
    found = result(command, write(libsvm(*sample), "data.svm"), *options, "--model", "a.json")
    expected = result(command, as_csv(*sample), *options, "--model", "b.json")
    assert found["terms"] == expected["terms"] and found["labels"] == expected["labels"]
    assert found["coefficients"] == close(expected["coefficients"], 1e-8)
    errors = [np.array(each["standard_errors"], float) for each in (found, expected)]
    assert errors[0] == close(errors[1], 1e-8)
    assert predictions("a.json", "data.svm") == close(predictions("b.json", "data.csv"), 1e-8)


@needs_mpi
def test_ranks_share_the_lines(sample):
    x, y = sample
    x[:1200, -1] = 0  # Only the last rank sees the last feature.
    job = (write(libsvm(x, y), "data.svm"), "--target", "y", "--loss", "logistic")
    shared = fit(*job, "--mpi", launcher=mpirun(3))
    assert shared["coefficients"] == close(fit(*job)["coefficients"])


def test_comments_ranks_gzip_and_several_files_are_read(sample):
    x, y = sample
    marked = "# made by hand\n\n" + libsvm(x[:700], y[:700]).replace("\n", " # a row\r\n")
    first = write(marked.replace("1 ", "1 qid:3 ", 1), "first")
    second = write(gzip.compress(libsvm(x[700:], y[700:]).rstrip().encode()), "second.gz")
    found = fit(first, second, "--target", "y")
    assert found["coefficients"] == close(fit(as_csv(x, y), "--target", "y")["coefficients"])


def test_features_go_by_their_indices(sample):
    found = fit(write(libsvm(*sample, first=0), "data.svm"), "--target", "y", "--model", "m.json")
    terms = found["by_term"]
    assert found["terms"][1:3] == ["c0", "c1"]
    # This file could count from 1, and has a feature that the model never saw.
    new = predictions("m.json", write("0 1:2 500:7\n0\n", "new.svm"))
    assert new == close([terms["(intercept)"] + 2 * terms["c1"], terms["(intercept)"]])


def test_many_features_are_compared_and_reported(random):
    x = (random.random((400, 6000)) < 0.002) * 1.0
    job = (write(libsvm(x, random.normal(size=400)), "data.svm"), "--target", "y")
    assert result("compare", *job, "--lambda", 0.1, "--backend", "cpu")["agree"]
    run("tune", *job, "--lambda", "1,0.1", "--report", "page.html")
    assert "How well it fits" in Path("page.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("1 3:1 2:1", "line 2: '2:1' is out of order"),
        ("1 3:nan", "line 2: '3:nan' is not an index and a finite number"),
        ("1 -3:1", "is not an index"),
        ("1 3", "is not an index"),
        ("1,2 3:1", "line 2: '1,2' is not a number"),
        ("1 99999999999:1", "beyond the limit"),
    ],
)
def test_a_bad_line_is_named(line, message):
    assert message in refusal("fit", write(f"1 1:1 2:5\n{line}\n", "data.svm"), "--target", "y")


def test_what_needs_named_columns_is_refused(sample):
    data, table = write(libsvm(*sample), "data.svm"), as_csv(*sample)
    for terms in (
        ("--formula", "y ~ c1"),
        ("--formula", "y ~ .^2"),
        ("--target", "y", "--degree", 2),
    ):
        assert "fitted as they are" in refusal("fit", data, *terms)
    assert "libsvm file has none" in refusal("explore", data, "--target", "y")
    fit(data, "--target", "y", "--model", "a.json")
    fit(table, "--target", "y", "--model", "b.json")
    assert "was fitted to a libsvm file" in refusal("predict", "a.json", table)
    assert "was not fitted to a libsvm file" in refusal("predict", "b.json", data)
