"""Reads the printed coefficients as a user would, and predicts from them in float64."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

import talweg
from program import HOUSES, close, fit, predictions, result, run, write

RANDOM = np.random.default_rng(3)
NOISE = RANDOM.normal(size=500)
U, V = RANDOM.uniform(-1, 1, (2, 500))
DATE = np.linspace(1958, 2002, 500)
TREND = {"date": DATE, "y": 315 + 1.3 * (DATE - 1958) + 2 * np.sin(DATE / 3) + NOISE}
GROUP = RANDOM.choice(["a", "b", "c"], 500)
WAVE = np.sin(3 * U) + U * V + 0.1 * NOISE
SEXTIC = ("--target", "y", "--degree", 6)


def printed_tables(text):
    """The names and coefficients of each table, in order."""
    tables = re.findall(r"^(?:centred )?term  .*\n((?:.+\n)+)", text, re.MULTILINE)
    return [[re.split(" {2,}", row)[:2] for row in table.splitlines()] for table in tables]


def factor_values(name, columns):
    if found := re.fullmatch(r"(.+)\^(\d+)", name):
        return factor_values(found[1], columns) ** int(found[2])
    if found := re.fullmatch(r"\((.+) ([-+]) (\S+)\)", name):
        return columns[found[1]] + float(found[2] + found[3])
    if found := re.fullmatch(r"(\w+)\[(\w+)\]", name):
        return 1.0 * (columns[found[1]] == found[2])
    return 1.0 if name == "(intercept)" else columns[name]


def evaluate(table, columns):
    known, total = dict(columns), 0
    for name, coefficient in table:
        label, _, product = name.rpartition(" = ")
        known[label] = 1.0
        for factor in re.split(r":| \* ", product):
            known[label] = known[label] * factor_values(factor, known)
        total = total + float(coefficient) * known[label]
    return total


def evaluate_json(form, columns):
    return sum(
        coefficient * np.prod([columns[each["column"]] - each["centre"] for each in factors], 0)
        for coefficient, factors in zip(form["coefficients"], form["factors"], strict=True)
    )


CASES = {
    "years": (TREND, SEXTIC, "centred"),
    "negative years": (TREND | {"date": -DATE}, SEXTIC, "centred"),
    "a ridge in years": (TREND, (*SEXTIC, "--lambda", 1e-30), "centred"),
    "a cubic in years": (TREND, ("--target", "y", "--degree", 3), "powers"),
    "a line in seconds": ({"t": 1.7e9 + 30 * U, "y": U + 0.1 * NOISE}, ("--target", "y"), "powers"),
    "a line in microseconds": ({"t": 1.7e15 + 1e4 * U, "y": WAVE}, ("--target", "y"), "centred"),
    "timestamps": ({"t": 1.7e9 + 4e4 * U, "y": WAVE}, ("--target", "y", "--degree", 3), "centred"),
    "nanoseconds": ({"t": 1.7e18 + 1e15 * U, "y": WAVE}, SEXTIC, "centred"),
    "a product": ({"a": 1e6 + U, "b": V - 3e7, "y": WAVE}, ("--formula", "y ~ a*b"), "centred"),
    "a surface": ({"lat": 47.6 + U / 50, "lon": V / 50 - 122.3, "y": WAVE}, SEXTIC, "centred"),
    "levels": (TREND | {"g": GROUP}, ("--formula", "y ~ g*poly(date, 6)"), "centred"),
    "no intercept": (TREND, ("--formula", "y ~ poly(date, 7) - 1"), "centred"),
    "a high degree": ({"x": 5 + U, "y": WAVE}, ("--target", "y", "--degree", 40), "Newton"),
    "a far target": ({"x": U, "y": 1e9 + WAVE}, ("--target", "y"), "powers"),
    "near twins": ({"a": U, "b": U + 1e-7 * V, "y": V + WAVE}, ("--target", "y"), "powers"),
}


@pytest.mark.parametrize(("columns", "options", "form"), CASES.values(), ids=CASES)
def test_what_is_printed_reproduces_the_fit(columns, options, form):
    data = write(columns)
    text = run("fit", data, *options, "--model", "model.json").stdout
    tables = printed_tables(text)
    assert (len(tables), "Newton" in text) == (1 if form == "powers" else 2, form == "Newton")
    assert "only to about" not in text
    expected = predictions("model.json", data)
    allowed = 1e-5 * np.std(columns["y"])
    assert abs(evaluate(tables[-1], columns) - expected).max() < allowed
    centred = fit(data, *options)["centred_form"]
    assert (centred is None) == (form == "powers")
    if centred and "g" not in columns:
        assert centred["terms"] == [name for name, _ in tables[-1]]
        assert abs(evaluate_json(centred, columns) - expected).max() < allowed


def test_years_get_a_round_centre_and_the_right_coefficients():
    found = fit(write(TREND), *SEXTIC)
    centred = found["centred_form"]
    assert centred["terms"][:3] == ["(intercept)", "(date - 1980)", "(date - 1980)^2"]
    assert centred["coefficients"] == close(np.polyfit(DATE - 1980, TREND["y"], 6)[::-1], 1e-8)
    assert found["by_term"]["date^6"] == close(centred["coefficients"][6])
    table = printed_tables(run("fit", "data.csv", *SEXTIC).stdout)[-1]
    errors = evaluate(table, TREND) - TREND["y"]
    assert np.sqrt(np.mean(errors**2)) == close(found["metrics"]["rmse"], 1e-8)


def test_it_says_how_far_off_the_coefficients_are_where_no_form_will_do():
    columns = {"x": U, "y": 1e14 + U + 0.1 * NOISE}
    text = run("fit", write(columns), "--target", "y", "--report", "report.html").stdout
    claim = re.search(r"give the fit only to about (\S+)\. ", text)
    assert np.spacing(1e14) / 2 < float(claim[1]) < 4 * np.spacing(1e14)
    assert claim[0] in Path("report.html").read_text()


def test_a_logistic_fit_in_years_prints_its_log_odds():
    data = write({"date": DATE, "y": 1 * (np.sin(DATE / 4) + NOISE > 0)})
    text = run("fit", data, *SEXTIC, "--loss", "logistic", "--model", "model.json").stdout
    odds = np.exp(evaluate(printed_tables(text)[1], TREND))
    assert odds / (1 + odds) == close(predictions("model.json", data), 1e-5)


def test_many_plain_steps_print_the_digits_that_they_cancel():
    columns = {"t": 3e5 + U, "y": U + 0.1 * NOISE}
    plain = ("--method", "plain", "--steps", 1e18, "--fast-forward", "--model", "model.json")
    (table,) = printed_tables(run("fit", write(columns), "--target", "y", *plain).stdout)
    assert abs(evaluate(table, columns) - predictions("model.json", "data.csv")).max() < 1e-9


def test_an_ordinary_fit_keeps_ten_digits():
    (table,) = printed_tables(run("fit", HOUSES, "--target", "price").stdout)
    exact = result("fit", HOUSES, "--target", "price")["coefficients"]
    assert [coefficient for _, coefficient in table] == [f"{value:.10g}" for value in exact]


@pytest.mark.parametrize("command", [("fit",), ("tune", "--lambda", 0)])
def test_the_report_has_the_centred_form_as_text(command):
    data = write({"<b>": DATE, "y": TREND["y"]})
    text = run(command[0], data, *SEXTIC, *command[1:], "--report", "report.html").stdout
    page = Path("report.html").read_text()
    assert "<b>" not in page
    rows = re.findall(r"<tr><td>(.*?)</td><td.*?>(.*?)</td>", page.split("centred term")[1])
    assert [[html.unescape(name), value] for name, value in rows[:7]] == printed_tables(text)[1]


def test_a_loaded_model_prints_the_same_form():
    text = run("fit", write(TREND), *SEXTIC, "--model", "model.json").stdout
    assert printed_tables(repr(talweg.load("model.json")))[1] == printed_tables(text)[1]
