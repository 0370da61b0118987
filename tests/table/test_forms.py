"""A file as people save it gives the same model as a clean one."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from program import close, fit, least_squares, predictions, run, write

ROWS = [(1.5, 1200.25, 3.25), (2.25, 900.5, 5.5), (4, 15000, 4.75), (5.5, 2500.75, 9), (7, 30, 8.5)]
ROWS += [(8.75, 1234567.5, 12.25)]
A, B, Y = np.array(ROWS).T
EXPECTED = least_squares(Y, A, B)


def text(separator=",", end="\n", number=str, names=("a", "b", "y")):
    lines = [names, *([number(value) for value in row] for row in ROWS)]
    return "".join(separator.join(line) + end for line in lines)


def each_line(change):
    return "".join(change(line) + "\n" for line in text().splitlines())


def swapped(number):
    return number.translate(str.maketrans(",.", ".,"))


FORMS = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "runs of spaces": text("   ", number=lambda v: f"{v:>12}"),
    "CRLF": text(end="\r\n"),
    "CR": text(end="\r"),
    "no last line end": text().rstrip(),
    "byte-order mark": "\ufeff" + text(),
    "quotes": text(number=lambda v: f'"{v}"', names=('"a"', '"b"', '"y"')),
    "padding": text(" , "),
    "comments": "# made by a script, on Monday\n#\n" + text(),
    "title": "Sales report,,\n,,\n" + text(),
    "sep line": "sep=;\n" + text(";"),
    "empty rows": text(end="\n\n") + ",,\n,,\n",
    "empty columns": each_line(lambda line: f",{line},,"),
    "decimal commas": text(";", number=lambda v: swapped(str(v))),
    "quoted decimal commas": text(number=lambda v: swapped(f'"{v:.2f}"')),
    "thousands": text(number=lambda v: f'"{v:,.2f}"'),
    "German thousands": text(";", number=lambda v: swapped(f"{v:,.2f}")),
    "French thousands": text(";", number=lambda v: swapped(f"{v:,.2f}").replace(".", "\u202f")),
    "exponents": text(number=lambda v: f"{v:+.8E}"),
    "units row": text().replace("y\n", "y\nm,kg,s\n"),
    "totals row": text() + f"Total,{B.sum()},{Y.sum()}\n",
    "index column": ",a,b,y\n" + "".join(f"{i},{a},{b},{y}\n" for i, (a, b, y) in enumerate(ROWS)),
    "gzip": gzip.compress(text().encode()),
    "gzip with padding": gzip.compress(text().encode()) + bytes(512),
    "gzip in two members": gzip.compress(text()[:20].encode())
    + gzip.compress(text()[20:].encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_clean_fit(form):
    found = fit(write(FORMS[form]), "--target", "y")
    assert found["terms"] == ["(intercept)", "a", "b"]
    assert found["rows"] == len(ROWS)
    assert found["coefficients"] == close(EXPECTED)


def test_no_header_standard_input_and_several_files():
    header, *lines = text().splitlines(keepends=True)
    assert fit(write("".join(lines)), "--target", "c3")["coefficients"] == close(EXPECTED)
    assert fit("-", "--target", "y", input=text())["coefficients"] == close(EXPECTED)
    parts = [write(header + "".join(lines[k::2]), f"{k}.csv") for k in range(2)]
    assert fit(*parts, "--target", "y")["coefficients"] == close(EXPECTED)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encodings(encoding):
    data = write(text(names=("größe", "b", "y")).encode(encoding))
    found = fit(data, "--target", "y", "--encoding", encoding)
    assert found["by_term"]["größe"] == close(EXPECTED[1])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["f8", "f4"])
def test_npy(order, kind):
    np.save("data.npy", np.array(ROWS, kind, order=order))
    assert fit("data.npy", "--target", "c3")["coefficients"] == close(EXPECTED, 1e-9)


@pytest.mark.parametrize("spelling", ["", "NA", "NaN", "n/a", "null", "?", "#DIV/0!", "#N/A"])
def test_missing_values_drop_their_rows_and_are_counted(spelling):
    found = fit(write(text() + f"3,{spelling},1\n"), "--target", "y")
    assert found["coefficients"] == close(EXPECTED)
    assert found["rows_dropped"] == 1
    assert "1 in b" in found["notices"][0]


def test_a_missing_number_matches_by_value():
    data = write(text() + "3,-99.0,1\n4,none yet,2\n")
    assert fit(data, "--target", "y", "--missing=-99,none yet")["coefficients"] == close(EXPECTED)


def test_a_gap_in_an_unused_column_drops_nothing():
    assert fit(write(text() + "3,,1\n"), "--formula", "y ~ a")["rows"] == len(ROWS) + 1


def test_totals_need_their_label():
    sums = f"{A.sum()},{B.sum()},{Y.sum()}\n"
    assert fit(write(text() + sums), "--target", "y")["rows"] == len(ROWS) + 1
    labelled = each_line(lambda line: f"shop,{line}") + "Total," + sums
    assert fit(write(labelled), "--formula", "y ~ a + b")["coefficients"] == close(EXPECTED)


def test_levels_that_differ_in_case_or_form_are_merged():
    towns = ["Zürich", "Zu\u0308rich", "zürich ", "Bern", "BERN", "Bern"] * 3
    found = fit(write({"town": towns, "y": [3, 3, 3, 1, 1, 1] * 3}), "--target", "y")
    assert found["coefficients"] == close([1, 2])


def test_levels_that_differ_by_a_full_stop_are_named():
    found = fit(write({"town": ["Bern", "Bern.", "Biel"] * 3, "y": range(9)}), "--target", "y")
    assert "'Bern' and 'Bern.'" in found["notices"][0]


def test_all_other_columns_leaves_out_names_and_dates(random):
    x = random.normal(size=60)
    days = np.datetime64("2024-01-01") + np.arange(60)
    columns = {"name": [f"p{i}" for i in range(60)], "day": days.astype(str), "x": x}
    data = write(columns | {"y": 2 * x + 0.5 * np.arange(60)})
    found = fit(data, "--target", "y")
    assert found["terms"] == ["(intercept)", "x"]
    assert all(name in " ".join(found["notices"]) for name in ("name", "day"))
    assert fit(data, "--formula", "y ~ day + x")["by_term"]["day"] == close(0.5)


def test_numbers_are_correctly_rounded(random):
    spelt = [
        f"{value:.25e}" for value in random.normal(size=200) * 10.0 ** random.integers(-99, 99)
    ]
    spelt += ["9007199254740993", "0.500000000000000166533453693773481063544750213623046875"]
    spelt += [f"{random.normal() * 10.0**a:.{b}f}" for a in range(-3, 17) for b in range(17)]
    spelt += [".5", "-.25", "5.", "007", "999999999999999", "1e3"] * 20
    run("fit", write("x,y\n1,1\n2,2\n"), "--formula", "y ~ x - 1", "--model", "same.json")
    found = predictions("same.json", write("x\n" + "\n".join(spelt)))
    assert found.tolist() == [float(number) for number in spelt]


def test_quoted_line_breaks_survive_being_cut_into_pieces(random):
    rows = 60_000
    x = random.normal(size=rows)
    notes = random.choice(['a "b",\n1,2,3', "plain", "1,2\n3,4\n"], rows)
    y = x + (notes == "plain")
    data = write({"note": notes, "x": x, "y": y})
    assert Path(data).stat().st_size > 3e6
    found = fit(data, "--target", "y")
    assert found["rows"] == rows
    assert found["by_term"]["note[plain]"] == close(1)
