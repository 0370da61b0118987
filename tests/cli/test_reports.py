import os
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from program import CURVE, HOUSES, refusal, run, write

POLYNOMIAL = (CURVE, "--target", "y", "--degree", 8)
PLAIN = ("--method", "plain", "--steps", 2000)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.text += data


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


def test_missing_gnuplot_is_named_before_the_fit():
    endless = ("--method", "plain", "--steps", "1e15", "--report", "report.html")
    assert "gnuplot" in refusal("fit", *POLYNOMIAL, *endless, env=os.environ | {"PATH": "."})


@pytest.mark.parametrize(
    "command", ["fit", "predict", "tune", "compare", "explore", "minimize", "devices"]
)
def test_help_has_an_example(command):
    assert f"talweg {command}" in run(command, "--help").stdout.partition("Example")[2]


def test_quiet_and_version():
    assert "id" in run("fit", HOUSES, "--target", "price").stderr
    assert run("fit", HOUSES, "--target", "price", "--quiet").stderr == ""
    assert run("--version").stdout.startswith("talweg 0.")
