import re
from pathlib import Path

import numpy as np
import pytest

from program import close, fit, result, run, write

LOGISTIC = ("--target", "y", "--loss", "logistic")


@pytest.mark.parametrize(("common", "rare"), [("no", "yes"), ("yes", "no")])
def test_accuracy_stands_beside_the_share_of_the_larger_class(common, rare, random):
    data = write({"x": random.normal(size=200), "y": [common] * 170 + [rare] * 30})
    assert fit(data, *LOGISTIC)["metrics"]["majority_share"] == close(0.85)
    text = run("fit", data, *LOGISTIC, "--report", "report.html", "--model", "model.json").stdout
    beside = r"accuracy +0.85\nlarger class's share +0.85\n"
    assert re.search(beside, text)
    assert re.search(beside, run("predict", "model.json", data).stderr)
    assert re.search(r"larger class\S+s share</td><td>0.85<", Path("report.html").read_text())


@pytest.mark.parametrize("options", [(), ("--memory", "1M")])
def test_the_share_is_weighted_over_every_block(options, random):
    y, w = 1 * (random.random(40_000) < 0.3), random.uniform(0, 2, 40_000)
    data = write({"x": random.normal(size=40_000), "w": w * (1 + 4 * y), "y": y})
    found = fit(data, *LOGISTIC, "--weights", "w", *options)
    assert found["metrics"]["majority_share"] == close(np.average(y, weights=w * (1 + 4 * y)))


def test_a_failure_of_minimize_is_explained_once():
    job = ("minimize", "x^2", "--start", "x=1", "--step", 1.1, "--steps", 10)
    message = result(*job, code=1)["message"]
    done = run(*job, code=1)
    assert re.search(r"status +diverged\n", done.stdout)
    assert (done.stdout.count(message), done.stderr.count(message)) == (0, 1)


def test_no_optimum_is_explained_once():
    job = ("fit", write({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}), *LOGISTIC)
    message = result(*job, code=1)["message"]
    done = run(*job, "--report", "report.html", code=1)
    assert re.search(r"status +no_optimum\n", done.stdout)
    assert (done.stdout.count(message), done.stderr.count(message)) == (0, 1)
    assert Path("report.html").read_text().count("no_optimum: " + message[:19]) == 1
