import re
from pathlib import Path

import numpy as np
import pytest

import talweg
from program import HOUSES, close, fit, result, run, write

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
    assert Path("report.html").read_text().count(message[:19]) == 1


@pytest.mark.parametrize("loss", ["logistic", "poisson"])
@pytest.mark.parametrize("levels", ["a", "c", "ac"])
def test_no_optimum_names_the_levels_that_separate(random, loss, levels):
    g = np.resize(list("abcd"), 200)
    y = random.integers(2, size=200) * ~np.isin(g, list(levels))
    data = write({"g": g, "x": random.normal(size=200), "y": y})
    message = fit(data, "--target", "y", "--loss", loss, code=1)["message"]
    assert "".join(re.findall(r"g\[(.)\]", message)) == levels


LONG = "the share of households in the district that own their home, as a fraction of all"


@pytest.fixture
def long_names(random):
    x, z = random.normal(size=(2, 300)) * [[1e-7], [1e6]]
    kind = random.choice(["a level with a very long name, which goes on and on", "b", "é"], 300)
    label = np.where(x * 1e7 + random.logistic(size=300) > 0, "yes", "no")
    year = random.uniform(1990, 2020, 300)
    y = -1e5 * (x * 1e7 + random.normal(size=300))
    return write({LONG: x, "z": z, "kind": kind, "year": year, "label": label, "y": y})


@pytest.mark.parametrize(
    "job",
    [
        ("fit", "--target", "y"),
        ("fit", "--formula", "y ~ z + year"),
        ("fit", "--formula", f"y ~ `{LONG}`*kind + poly(year, 7)", "--cluster", "kind"),
        ("fit", "--target", "label", "--loss", "logistic"),
        ("fit", "--target", "y", "--method", "plain", "--steps", 100, "--trace"),
        ("tune", "--target", "y", "--l1-ratio", 0.5, "--degree", "1,2"),
        ("compare", "--target", "y"),
        ("explore", "--target", "y"),
    ],
    ids=range(8),
)
def test_a_summary_fits_80_columns_and_keeps_whole_names(long_names, job):
    text = run(job[0], long_names, *job[1:]).stdout.partition("To fit it:")[0]
    assert max(map(len, text.splitlines())) <= 80
    if job[0] == "fit":
        squeezed = "".join(text.split())
        assert all("".join(term.split()) in squeezed for term in fit(long_names, *job[1:])["terms"])


def test_a_lassos_zeros_are_counted(random):
    x = random.normal(size=(100, 300))
    np.save("wide.npy", np.column_stack([x, 5 * x[:, 3] - 4 * x[:, 200]]))
    text = run("fit", "wide.npy", "--target", "c301", "--p", 1, "--lambda", 1).stdout
    assert re.findall(r"^c\d+", text, re.MULTILINE) == ["c4", "c201"]
    assert "298 of the 301 coefficients are 0." in text


def test_a_p_value_is_never_0(random):
    x = random.normal(size=5000)
    data = write({"x": x, "y": x + 0.01 * random.normal(size=5000)})
    assert fit(data, "--target", "y")["p_values"][1] == 0
    text = run("fit", data, "--target", "y").stdout
    assert re.search(r"^x .* <2e-16 ", text, re.MULTILINE)
    assert re.search(r"^F .* on 1 df, p < 2e-16$", text, re.MULTILINE)


def test_the_answer_comes_first_and_the_solver_last():
    job = (HOUSES, "--formula", "sold ~ viewings + town", "--loss", "logistic", "--errors", "hc1")
    text = run("fit", *job).stdout
    parts = ["Logistic regression of sold", "yes, against no", "robust (HC1)", "coefficient"]
    parts += ["Baseline: town = Ashby", "odds ratio", "joint test", "AIC", "status", "backend"]
    places = [text.index(part) for part in parts]
    assert places == sorted(places)
    ratio = re.search(r"odds ratio.*\nviewings +(\S+)", text)[1]
    assert float(ratio) == close(np.exp(fit(*job)["by_term"]["viewings"]), 1e-4)


@pytest.mark.parametrize("skip", [(), ("--fast-forward",)])
def test_a_trace_has_the_loss_at_each_milestone(random, skip):
    x, y = random.normal(size=(2, 50))
    job = (write({"x": x, "y": y}), "--formula", "y ~ x - 1", "--method", "plain", *skip)
    job += ("--step", 0.01, "--steps", 500)
    assert fit(*job)["trace"] is None
    trace = fit(*job, "--trace")["trace"]
    steps = np.array([milestone["steps"] for milestone in trace])
    assert (steps[:3].tolist(), steps[-1]) == ([0, 1, 2], 500)
    left = (1 - 0.01 * np.mean(x**2)) ** steps
    slopes = (1 - left) * (x @ y) / (x @ x)
    losses = np.mean((y - slopes[:, None] * x) ** 2, axis=1) / 2
    assert [milestone["objective"] for milestone in trace] == close(losses)
    assert [milestone["distance"] for milestone in trace] == close(left, 1e-8)
    options = {"method": "plain", "step": 0.01, "steps": 500, "trace": True}
    assert talweg.fit("data.csv", "y ~ x - 1", **options).trace[-1] == close(trace[-1], 1e-8)
