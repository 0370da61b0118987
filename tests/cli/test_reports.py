import os
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from program import CURVE, HOUSES, close, fit, mpirun, needs_mpi, predictions, refusal, run, write

POLYNOMIAL = (CURVE, "--target", "y", "--degree", 8)
PLAIN = ("--method", "plain", "--steps", 2000)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.rows = [], [], "", []
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "tr":
            self.rows.append([])
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data
        if self.tags and self.tags[-1] in ("td", "th") and data.strip():
            self.rows[-1].append(data)

    def numbers(self, name, width):
        """The last cells of the first row that has that name, and that many more."""
        row = next(row for row in self.rows if row[0] == name and len(row) == width + 1)
        return [float(cell.replace(",", "").rstrip("%")) for cell in row[1:][-3:]]


@pytest.mark.parametrize(
    ("arguments", "code", "pictures"),
    [
        (("fit", *POLYNOMIAL), 0, 3),
        (("fit", *POLYNOMIAL, *PLAIN), 0, 3),
        (("fit", *POLYNOMIAL, *PLAIN, "--step", 1), 1, 1),
        (("fit", HOUSES, "--target", "price"), 0, 3),
        (("fit", HOUSES, "--target", "sold", "--loss", "logistic"), 0, 2),
        (("tune", HOUSES, "--target", "price", "--p", "1,2"), 0, 2),
        (("tune", CURVE, "--target", "y", "--degree", "1:14", "--lambda", 0), 0, 2),
        (("tune", *POLYNOMIAL, *PLAIN, "--step", "1e-5,1e-4,1", "--lambda", 0), 0, 1),
        (("explore", HOUSES, "--target", "price"), 0, 8),
        (("minimize", "x^4 - 4*x^2", "--start", "x=0.5"), 0, 1),
        (("minimize", "x^4 - 4*x^2 + y^2", "--start", "x=0.5,y=1"), 0, 2),
    ],
)
def test_each_report_stands_alone(arguments, code, pictures):
    run(*arguments, "--report", "report.html", "--plots", "plots", code=code)
    page = Page("report.html")
    files = list(Path("plots").glob("*.svg"))
    assert page.tags.count("svg") == len(files) >= pictures
    assert "script" not in page.tags
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert f"talweg {arguments[0]}" in page.text
    assert all(ElementTree.parse(file).getroot().tag.endswith("svg") for file in files)


@pytest.mark.parametrize("command", ["fit", "tune", "explore"])
def test_names_stay_text(command, random):
    name = "<b>`touch made`\"'\\_{x}&"
    x = random.normal(size=40)
    data = write({name: x, "kind": ["<i>", "`touch made`"] * 20, "y": x + random.normal(size=40)})
    run(command, data, "--target", "y", "--report", "report.html")
    page = Page("report.html")
    assert name in page.text
    assert not {"b", "i"} & set(page.tags)
    assert sorted(os.listdir()) == ["data.csv", "report.html"]


def report(*arguments, **options):
    run("fit", *arguments, "--report", "report.html", "--plots", "plots", **options)
    return Page("report.html"), {file.stem for file in Path("plots").glob("*.svg")}


@pytest.mark.parametrize(
    ("options", "plots"),
    [
        (("price ~ area + town",), {"actual", "residuals", "qq", "leverage"}),
        (("price ~ area + town", "--lambda", 0.1), {"actual", "residuals", "qq"}),
        (("price ~ area + town", *PLAIN), {"loss", "descent", "actual", "residuals", "qq"}),
        (("sold ~ viewings + town", "--loss", "logistic"), {"roc", "calibration"}),
        (("viewings ~ days + town", "--loss", "poisson"), {"counts", "calibration", "residuals"}),
    ],
)
def test_effects_come_first_and_the_diagnostics_suit_the_loss(options, plots):
    page, drawn = report(HOUSES, "--formula", *options)
    assert drawn == plots | {"effect-1", "effect-2"}
    headings = ["What each variable does", "How well it fits", "Coefficients", "How it was solved"]
    assert sorted(headings, key=page.text.index) == headings
    has_bands = "fill-opacity" in Path("report.html").read_text() and "95% band" in page.text
    assert has_bands == ("no bands" not in page.text) == (len(options) == 1 or "--loss" in options)
    assert "a sample" not in page.text


def test_an_effect_is_in_the_datas_own_units(random):
    year, size = random.uniform(1990, 2020, 201), random.uniform(1, 9, 201)
    y = 100 * size * np.exp(((year - 2000) / 20) ** 2)
    page, _ = report(
        write({"year": year, "size": size, "y": y}),
        "--formula",
        "log(y) ~ poly(year, 2) + log(size)",
    )
    low, high = 100 * np.median(size) * np.exp(((np.quantile(year, [0.05, 0.95]) - 2000) / 20) ** 2)
    assert page.numbers("year", 5) == close([low, high, high - low], 2e-3)


@pytest.mark.parametrize("ranks", [0, pytest.param(2, marks=needs_mpi)])
def test_the_confusion_matrix_counts_every_row(random, ranks):
    x = random.normal(size=8000)
    y = x + random.logistic(size=8000) > 1
    job = (write({"x": x, "y": np.where(y, "yes", "no")}), "--target", "y", "--loss", "logistic")
    fit(*job, "--model", "m.json")
    said = predictions("m.json", "data.csv") > 0.5
    page, _ = report(*job, "--mpi", launcher=mpirun(ranks)) if ranks else report(*job)
    assert page.numbers("actual yes", 3)[:2] == [sum(y & ~said), sum(y & said)]
    assert page.numbers("actual no", 3)[:2] == [sum(~y & ~said), sum(~y & said)]
    assert "The points are a sample" in page.text


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ state/county + day",
        "y ~ log(a - b) + cut(a, c(2, 5, 8))",
        'y ~ I(state == "E"):ns(a, 3)',
        "y ~ state + state:poly(day, 4) - 1",
        "a ~ I(2*a)",
    ],
)
def test_awkward_models_have_reports(random, formula):
    county, a = random.choice(list("pqrs"), 90), random.uniform(1, 9, 90)
    columns = {"county": county, "state": np.where(county < "r", "E", "W"), "a": a, "b": a - 0.1}
    columns |= {"day": (np.datetime64("2024-01-01") + np.arange(90)).astype(str)}
    page, drawn = report(write(columns | {"y": random.normal(size=90)}), "--formula", formula)
    assert ("effect-1" in drawn) == (formula != "y ~ 1")
    assert "nan" not in page.text.lower().split()


def test_missing_gnuplot_is_named_before_the_fit():
    endless = ("--method", "plain", "--steps", "1e15", "--plots", "plots")
    assert "gnuplot" in refusal("fit", *POLYNOMIAL, *endless, env=os.environ | {"PATH": "."})


def test_a_report_without_gnuplot_has_the_tables():
    run("fit", *POLYNOMIAL, "--report", "whole.html")
    done = run("fit", *POLYNOMIAL, "--report", "bare.html", env=os.environ | {"PATH": "."})
    whole, bare = Page("whole.html"), Page("bare.html")
    assert "plots need gnuplot" in done.stderr
    assert "plots need gnuplot" in bare.text
    assert "figure" not in bare.tags
    assert [row[0] for row in bare.rows] == [row[0] for row in whole.rows]
    assert bare.numbers("x^8", 6) == whole.numbers("x^8", 6)


@pytest.mark.parametrize(
    "command", ["fit", "predict", "tune", "compare", "explore", "minimize", "devices"]
)
def test_help_has_an_example(command):
    assert f"talweg {command}" in run(command, "--help").stdout.partition("Example")[2]


def test_quiet_and_version():
    assert "left out column id," in run("fit", HOUSES, "--target", "price").stderr
    assert run("fit", HOUSES, "--target", "price", "--quiet").stderr == ""
    assert run("--version").stdout.startswith("talweg 0.")
