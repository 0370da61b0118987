import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats

import talweg
from program import ROOT, close, predicted_rows, refusal, run, write

NEW = pd.DataFrame({"x": [1.5, 2.5, 3.5], "g": ["g0", "g1", "g2"], "o": [0, 0.3, -0.2]})
pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")


def sample(random, rows=300, levels=3):
    x, w, o = random.uniform(1, 4, rows), random.uniform(0.5, 2, rows), random.normal(size=rows) / 4
    g = random.integers(0, levels, rows)
    margin = x / 3 + g % 3 / 5 + o
    columns = {"x": x, "w": w, "o": o, "g": [f"g{k}" for k in g], "firm": np.arange(rows) % 30}
    return pd.DataFrame(
        columns
        | {
            "y": 3 + margin + random.normal(size=rows) / np.sqrt(w) / 2,
            "count": random.poisson(np.exp(margin)),
            "label": np.where(random.logistic(size=rows) < margin - 1, "yes", "no"),
        }
    )


def numbers(rows):
    return np.array(
        [[float(row[k] or "nan") for k in ("prediction", "lower", "upper")] for row in rows]
    )


def saved(data, *options):
    run("fit", write(data.to_dict("list")), *options, "--model", "model.json")
    return "model.json"


@pytest.mark.parametrize("levels", [3, 25])
@pytest.mark.parametrize("errors", ["classical", "hc3", "cluster"])
def test_least_squares_intervals_are_those_of_statsmodels(errors, levels, random):
    data, new = sample(random, levels=levels), NEW.assign(w=[1, 4, 0.25])
    data["twice"], new["twice"] = 2 * data.x, 2 * new.x
    kind = ("--cluster", "firm") if errors == "cluster" else ("--errors", errors)
    formula = "y ~ poly(x, 2) + twice + g + offset(o)"
    model = saved(data, "--formula", formula, "--weights", "w", *kind)
    peer = smf.wls("I(y - o) ~ x + I(x**2) + g", data, weights=data.w)
    keywords = {
        "classical": {},
        "hc3": {"cov_type": "HC3"},
        "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}},
    }[errors]
    plain = sm.OLS(peer.wendog, peer.wexog).fit(use_t=True, **keywords)
    rows = peer.fit().get_prediction(new, weights=1)
    design = np.column_stack([np.ones(3), np.zeros((3, levels - 1)), new.x, new.x**2])
    for row, level in enumerate(new.g[1:], 1):
        design[row, peer.exog_names.index(f"g[T.{level}]")] = 1
    theirs = plain.get_prediction(design, weights=new.w)
    theirs.df = 29 if errors == "cluster" else theirs.df
    theirs.dist_args = (theirs.df,)
    for interval in ("confidence", "prediction"):
        ends = theirs.conf_int(obs=interval == "prediction", alpha=0.1)
        expected = np.column_stack([rows.predicted_mean, ends]) + new.o.to_numpy()[:, None]
        job = (model, write(new.to_dict("list"), "new.csv"), "--interval", interval, "--level", 0.9)
        assert numbers(predicted_rows(*job)) == close(expected, 1e-9)
        assert talweg.load(model).predict(new, interval=interval, level=0.9) == close(
            expected, 1e-9
        )


@pytest.mark.parametrize(
    ("loss", "target", "family"),
    [("poisson", "count", sm.families.Poisson), ("logistic", "label", sm.families.Binomial)],
)
def test_a_mean_s_interval_passes_through_the_link(loss, target, family, random):
    data = sample(random)
    found = talweg.fit(data, f"{target} ~ x + g + offset(o)", loss=loss)
    data["t"] = data["count"] if loss == "poisson" else 1 * (data.label == "yes")
    plain = smf.glm("t ~ x + g", data, offset=data.o, family=family()).fit(tol=1e-14)
    plain = plain.model.fit(plain.params, tol=1e-14)
    theirs = plain.get_prediction(NEW, offset=NEW.o)
    expected = np.column_stack([theirs.predicted_mean, theirs.conf_int()])
    assert found.predict(NEW, interval="confidence") == close(expected, 1e-9)
    with pytest.raises(talweg.InputError, match="needs squared loss"):
        found.predict(NEW, interval="prediction")


def test_intervals_hold_at_a_high_degree_far_from_zero(random):
    x, y = 2000 + random.uniform(0, 25, 400), random.normal(size=400)
    found = talweg.Regressor(degree=14, standard_errors=True).fit(x[:, None], y).result_
    peer = sm.OLS(y, np.polynomial.chebyshev.chebvander((x - 2012.5) / 12.5, 14)).fit()
    ends = found.predict(x[:, None], interval="prediction")[:, 1:]
    assert ends == close(peer.get_prediction().conf_int(obs=True), 1e-8)


@pytest.mark.parametrize("case", ["classical", "hc3", "cluster", "poisson"])
def test_intervals_cover_95_times_in_100(case, random):
    trials, rows = 1500, 12 if case == "classical" else 400
    firm = np.arange(rows) % 80
    options = {"hc3": {"errors": "hc3"}, "cluster": {"cluster": "firm"}, "poisson": {"loss": case}}
    covered = np.zeros(3)
    for _ in range(trials):
        x = random.normal(size=rows) + random.normal(size=80)[firm]
        noise = random.normal(size=rows) * (abs(x) if case == "hc3" else 1)
        noise += random.normal(size=80)[firm] * (case == "cluster")
        y = random.poisson(np.exp(1 + x / 4)) if case == "poisson" else 1 + x / 4 + noise
        found = talweg.fit(
            {"x": x, "y": y, "firm": firm}, "y ~ x", threads=1, **options.get(case, {})
        )
        mean = np.exp(1.25) if case == "poisson" else 1.25
        truths = [(0.25, found.confidence_intervals[1])]
        truths.append((mean, found.predict({"x": [1]}, interval="confidence")[0, 1:]))
        if case == "classical":
            ends = found.predict({"x": [1]}, interval="prediction")[0, 1:]
            truths.append((mean + random.normal(), ends))
        covered[: len(truths)] += [low <= truth <= high for truth, (low, high) in truths]
    least, most = stats.binom(trials, 0.95).interval(0.999)
    assert all(least <= count <= most for count in covered[: len(truths)]), covered / trials


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"loss": "huber"}, {"weights": "w"}])
@pytest.mark.parametrize(
    ("name", "undo"),
    [
        ("log", np.exp),
        ("log2", np.exp2),
        ("log10", lambda v: 10**v),
        ("log1p", np.expm1),
        ("sqrt", np.square),
    ],
)
def test_original_units_are_duans_smearing(name, undo, options, random):
    data = sample(random)
    found = talweg.fit(data, f"{name}(y) ~ x + offset(o / 9)", **options)
    margins, residuals = found.predict(NEW), found.residuals(data)
    assert residuals == close(getattr(np, name)(data.y) - found.predict(data))
    weights = data.w if "weights" in options else None
    expected = np.average(undo(margins[:, None] + residuals), axis=1, weights=weights)
    assert found.predict(NEW, original_units=True) == close(expected)
    if options:
        return
    ends = found.predict(NEW, interval="prediction")[:, 1:]
    assert found.predict(NEW, interval="prediction", original_units=True)[:, 1:] == close(
        undo(ends)
    )
    ends = found.predict(NEW, interval="confidence")
    assert found.predict(NEW, interval="confidence", original_units=True) == close(
        undo(ends[:, :, None] + residuals).mean(axis=2)
    )


def test_the_command_scores_original_units_in_them(random):
    data = sample(random)
    model = saved(data, "--formula", "log(y) ~ x")
    assert "for y, give --original-units" in run("predict", model, "data.csv").stderr
    done = run("predict", model, "data.csv", "--original-units")
    found = np.array(done.stdout.split()[1:], float)
    assert found == close(talweg.load(model).predict(data, original_units=True))
    assert "predictions are of" not in done.stderr
    assert f"{np.sqrt(np.mean((found - data.y) ** 2)):.6g}"[:-1] in done.stderr


def test_a_threshold_moves_the_label_and_the_accuracy(random):
    data = sample(random)
    model = saved(data, "--formula", "label ~ x", "--loss", "logistic")
    job = (model, "data.csv", "--threshold", 0.6)
    rows = predicted_rows(*job, "--interval", "confidence", "--keep", "label")
    assert list(rows[0]) == ["label_kept", "prediction", "lower", "upper", "label"]
    labels = np.where(numbers(rows)[:, 0] > 0.6, "yes", "no")
    assert [row["label"] for row in rows] == list(labels)
    assert list(labels) != [row["label"] for row in predicted_rows(model, "data.csv")]
    assert f"{np.mean(labels == data.label):.8g}\n" in run("predict", *job).stderr
    new = {"x": [*data.x, np.nan]}
    assert list(talweg.load(model).predict(new, threshold=0.6)) == [*labels, None]


def test_rows_outside_the_training_range_are_counted():
    data = write("x,z,y,w\n1,10,1,1\n2,30,3,1\n3,20,2,1\n4,40,6,1\n99,99,1,0\n-99,5,,1\n")
    run("fit", data, "--formula", "y ~ log(x) + z", "--weights", "w", "--model", "model.json")
    inside = "x,z\n" + "1,40\n4,10\n" * 40_000
    assert "outside" not in run("predict", "model.json", write(inside)).stderr
    new = write(inside + "0.5,20\n5,41\n,99\n" + inside[4:] + "6,20\n")
    notice = (
        "3 rows lie outside the training range, where the model extrapolates "
        "(3 in x, which ran from 1 to 4; 1 in z, which ran from 10 to 40)"
    )
    assert notice in run("predict", "model.json", new).stderr
    with pytest.warns(talweg.FitWarning, match="3 rows lie outside"):
        talweg.load("model.json").predict(new)


def test_missing_values_and_weights_leave_gaps(random):
    model = saved(sample(random), "--formula", "y ~ x", "--weights", "w")
    job = (model, write("x,w\n2,1\n,1\n2,0\n"), "--interval", "prediction")
    assert np.isnan(numbers(predicted_rows(*job))).sum(axis=1).tolist() == [0, 3, 2]
    told = run("predict", *job).stderr
    assert "left 1 row with no prediction" in told
    assert "1 of the rows have no interval" in told
    write("x\n2\n")
    assert "each interval is for a row of weight 1" in run("predict", *job).stderr


def test_residuals_of_files_and_arrays(random):
    found = talweg.fit(write("x,y\n1,1\n2,3\n3,2\n4,\n"), "y ~ x")
    assert found.residuals("data.csv") == close([-0.5, 1, -0.5, np.nan])
    with pytest.raises(talweg.InputError, match="need the target"):
        found.residuals({"x": [1]})
    x, y = random.normal(size=(20, 2)), random.normal(size=20)
    model = talweg.Regressor().fit(x, y)
    assert model.result_.residuals(x, y) == close(y - model.predict(x))


@pytest.mark.parametrize(
    ("fitted", "asked", "message"),
    [
        (("y ~ x", "--lambda", 1), ("--interval", "confidence"), "with no penalty"),
        (("y ~ x", "--loss", "huber"), ("--interval", "confidence"), "huber loss has no"),
        (("y ~ x",), ("--interval", "confidence", "--level", 95), "such as 0.95"),
        (("y ~ x",), ("--level", 0.9), "--level needs --interval"),
        (("y ~ x",), ("--threshold", 0.4), "needs a logistic model"),
        (("label ~ x", "--loss", "logistic"), ("--threshold", 1), "between 0 and 1"),
        (("I(1 / y) ~ x",), ("--original-units",), "undoes a logarithm or a square root"),
    ],
)
def test_refusals(fitted, asked, message, random):
    model = saved(sample(random, 30), "--formula", *fitted)
    assert message in refusal("predict", model, "data.csv", *asked)


def test_a_file_of_format_1_says_to_refit():
    old = ROOT / "tests/model/format_1.json"
    assert json.loads(old.read_text())["format"] == 1
    new = ROOT / "examples/new_houses.csv"
    assert "refit it" in refusal("predict", old, new, "--interval", "prediction")


def test_only_a_file_drops_the_covariance_of_very_many_terms(random):
    data = {"g": np.arange(2004) // 2, "y": random.normal(size=2004)}
    found = talweg.fit(data, "y ~ factor(g)")
    mean, _, upper = found.predict({"g": [5]}, interval="confidence")[0]
    assert upper - mean == close(stats.t(1002).ppf(0.975) * found.metrics["residual_se"] / 2**0.5)
    found.save("model.json")
    with pytest.raises(talweg.InputError, match="at most 1000 terms, and this has 1002"):
        talweg.load("model.json").predict({"g": [5]}, interval="confidence")
