"""Exported models are compiled and run, and LibreOffice works out the formulas."""

import csv
import ctypes
import math
import os
import re
import shutil
import subprocess
import zipfile
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import pytest

import talweg
from program import ROOT, close, predictions, refusal, run, write

pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")
needs_libreoffice = pytest.mark.skipif(
    not shutil.which("soffice"), reason="LibreOffice is not installed"
)

# Each would run, break the code or match another level, were it not kept as text.
AWKWARD = ['a"); system("x', "*", "A", "a", "=1+1", "b\\", "??/", "*/ {x}", "é ü", "1", "<>a"]
CASES = {
    "y ~ 1": {},
    "y ~ x + g - 1": {},
    "y ~ poly(year, 14)": {},
    "y ~ offset(z / 9) + poly(x, 3) * g + factor(k) * g + x:z": {},
    "y ~ x:g + z + g:factor(k)": {},
    "y ~ poly(x, 2) * poly(z, 2) + g + factor(k)": {"alpha": 0.08, "p": 1},
    "y ~ log(x) + log2(x + 1):log10(z + 9) + log1p(x) + sqrt(x) + exp(-x) + abs(z)": {},
    "y ~ sin(x) + cos(z) + tan(x / 9) + scale(z)": {},
    "y ~ I(-z^2) + I(2^-x) + I(x - (z - 1) / (x * 2))": {},
    "y ~ bs(x, df = 6) * factor(k) + ns(z, df = 3) + ns(z, df = 3):year": {},
    "y ~ cut(x, c(0, 2, 3, Inf)) + cut(z, 3, right = FALSE) + relevel(g, 'a')": {},
    "y ~ I(x > 2) + I(x <= 3 & z != 0 | !(k == 1)) + I(k %in% c(2, 4)):z": {},
    "y ~ pmin(x, 2, z + 3) + pmax(z, 0) + ifelse(z > 0, log(z), 0)": {},
    "y ~ I(g == 'A') + x:I(g != '*') + I(g %in% c('a', '1'))": {},
    "y ~ day + flag + I(day >= as.Date('2024-03-01'))": {},
    "y ~ poly(x, 2) + z": {"method": "plain", "steps": 50},
    "label ~ x + g": {"loss": "logistic"},
    "k ~ z + offset(log(x))": {"loss": "poisson"},
    "log10(y) ~ x + g": {},
    "log1p(y) ~ x": {"loss": "huber"},
    "sqrt(y) ~ x + z": {},
}


def sample(rows=400):
    random = np.random.default_rng(3)
    x, z = random.uniform(1, 4, rows), random.normal(size=rows)
    x[:2] = 2, 3  # On a cut's breaks.
    columns = {"x": x, "z": z, "year": random.uniform(1990, 2020, rows)}
    return pd.DataFrame(
        columns
        | {
            "g": np.resize(AWKWARD, rows),
            "k": np.resize([1, 2, 4], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(rows) % 99, "D"),
            "flag": random.random(rows) < 0.5,
            "y": 9 + x + z / 2 + random.normal(size=rows),
            "label": np.where(random.logistic(size=rows) < x - 2, "yes", "no"),
        }
    )


def exported(formula, language):
    """The code, some rows of its inputs, and talweg's own predictions for them."""
    data = sample()
    found = talweg.fit(data, formula, **CASES[formula])
    code = found.export(language, original_units=True)
    new = data[:22]
    rows = new[code.inputs].to_numpy(object).tolist()
    return code, rows, found.predict(new, original_units=True)


def plain(value, first_day="1970-01-01"):
    if isinstance(value, pd.Timestamp):
        return float((value - pd.Timestamp(first_day)).days)
    return value if isinstance(value, str | None) else float(value)


def compiled(code, real=ctypes.c_double, flags=()):
    name = Path(f"model{len(list(Path().glob('*.so')))}.c")
    name.write_text(code)
    library = name.with_suffix(".so").resolve()
    strict = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", *flags)
    # A sanitized run preloads libraries that the compiler has no use for.
    clean = os.environ | {"LD_PRELOAD": ""}
    command = ["cc", *strict, "-shared", "-fPIC", name, "-o", library, "-lm"]
    subprocess.run(command, check=True, env=clean)
    function = ctypes.CDLL(library).predict
    function.restype = real

    def argument(value):
        return value.encode() if isinstance(value, str) else value if value is None else real(value)

    return lambda *values: function(*map(argument, values))


def imported(code):
    names = {}
    exec(compile(code.encode(), "model.py", "exec"), names)
    return names["predict"]


@pytest.mark.parametrize(("language", "load"), [("c", compiled), ("python", imported)])
@pytest.mark.parametrize("formula", CASES)
def test_code_predicts_as_talweg_does(formula, language, load):
    code, rows, expected = exported(formula, language)
    predict = load(code)
    assert [predict(*map(plain, row)) for row in rows] == close(expected, 1e-12)


def worked_out(rows):
    """The values of formulas in LibreOffice. Each row is a formula and its inputs, from A on."""

    def cell(row, column, value):
        place = f'<c r="{chr(ord("A") + column)}{row}"'
        if isinstance(value, str):
            return f'{place} t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        kind = ' t="b"' if isinstance(value, bool) else ""
        number = int(value) if kind else plain(value, "1899-12-30")
        return "" if value is None else f"{place}{kind}><v>{number!r}</v></c>"

    lines = []
    for row, (formula, inputs) in enumerate(rows, 1):
        moved = re.sub(
            r'"[^"]*"|\b([A-Y])2\b', lambda m, r=row: f"{m[1]}{r}" if m[1] else m[0], formula
        )
        cells = "".join(cell(row, column, value) for column, value in enumerate(inputs))
        lines.append(
            f'<row r="{row}">{cells}<c r="Z{row}"><f>{escape(moved[1:].strip())}</f></c></row>'
        )
    schemas = "http://schemas.openxmlformats.org"
    main, links = (
        f"{schemas}/spreadsheetml/2006/main",
        f"{schemas}/officeDocument/2006/relationships",
    )
    kinds = "application/vnd.openxmlformats-officedocument.spreadsheetml"

    def link(kind, target):
        return (
            f'<Relationships xmlns="{schemas}/package/2006/relationships">'
            f'<Relationship Id="r1" Type="{links}/{kind}" Target="{target}"/></Relationships>'
        )

    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">'
        '<Default Extension="rels" '
        'ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/xl/workbook.xml" ContentType="{kinds}.sheet.main+xml"/>'
        f'<Override PartName="/xl/sheet.xml" ContentType="{kinds}.worksheet+xml"/></Types>',
        "_rels/.rels": link("officeDocument", "xl/workbook.xml"),
        "xl/_rels/workbook.xml.rels": link("worksheet", "sheet.xml"),
        "xl/workbook.xml": f'<workbook xmlns="{main}" xmlns:r="{links}">'
        '<sheets><sheet name="s" sheetId="1" r:id="r1"/></sheets></workbook>',
        "xl/sheet.xml": f'<worksheet xmlns="{main}">'
        f"<sheetData>{''.join(lines)}</sheetData></worksheet>",
    }
    with zipfile.ZipFile("book.xlsx", "w") as book:
        for name, text in parts.items():
            book.writestr(name, text)
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    # Commas, quotes, UTF-8, and numbers with all their digits.
    to_csv = "csv:Text - txt - csv (StarCalc):44,34,76,1,,1033,false,true,false"
    command = ["soffice", profile, "--headless", "--convert-to", to_csv, "book.xlsx"]
    subprocess.run(command, check=True, capture_output=True, env=os.environ | {"LD_PRELOAD": ""})
    with open("book.csv", encoding="utf-8", newline="") as file:
        return [row[25] for row in csv.reader(file)]


@needs_libreoffice
def test_a_spreadsheet_predicts_as_talweg_does():
    cases = {formula: exported(formula, "excel") for formula in CASES}
    rows = [(code, row) for code, inputs, _ in cases.values() for row in inputs]
    code = cases["y ~ x + g - 1"][0]
    unknown = [(code, row) for row in ([2, "B"], [2, "?"], [None, "a"], [2, None], ["text", "a"])]
    values = iter(worked_out(rows + unknown))
    for formula, (_, inputs, expected) in cases.items():
        found = [next(values) for _ in inputs]
        assert not any(value.startswith(("#", "Err")) for value in found), (formula, found)
        assert list(map(float, found)) == close(expected, 1e-12), formula
    assert list(values) == ["#N/A"] * len(unknown)


def test_what_talweg_would_not_predict_has_no_result():
    data = sample().query("g != 'a' or k != 4")
    formula = "y ~ g:factor(k) + cut(x, c(0, 2, 5)) + pmin(z, 1) + flag"
    found = talweg.fit(data, formula)
    in_c, in_python = compiled(found.export("c")), imported(found.export("python"))
    assert in_c("a", 1, 3, 0, 1) == close(in_python(g="a", k=1, x=3, z=0, flag=1))
    for row in [("B", 1, 3, 0, 1), ("a", 3, 3, 0, 1), ("a", 4, 3, 0, 1), ("a", 1, 0, 0, 1)]:
        assert math.isnan(in_c(*row))
        with pytest.raises(ValueError, match="the model does not know"):
            in_python(*row)
    for place, missing in [(0, None), (2, math.nan), (3, math.nan), (4, math.nan)]:
        row = ["a", 1, 3, 0, 1]
        row[place] = missing
        assert math.isnan(in_c(*row))
        assert math.isnan(in_python(*row))


def test_a_level_is_checked_though_the_lasso_dropped_its_category():
    code = talweg.fit(sample(), "y ~ x + g", alpha=99, p=1).export("c")
    assert math.isnan(compiled(code)(2, "B"))


def test_far_margins_give_probabilities_of_0_and_1():
    found = talweg.fit(sample(), "label ~ x", loss="logistic")
    for predict in (compiled(found.export("c")), imported(found.export("python"))):
        assert [predict(x) for x in (-1e6, 1e6, math.nan)] == close([0, 1, math.nan])


def test_names_stay_text(random):
    names = ["int", "lambda", "NAN", "math", "log", "tw_0", "a b", "a_b", "2x", "x2x", "é", "日本"]
    names += ["*/ #error", "line\nbreak\\", "coding: utf-7 +AAo-raise SystemExit", "??/", "I"]
    data = {name: random.normal(size=60) for name in names}
    data["tab"] = np.resize(["a\tb", "a\n=cmd()"], 60)
    target = "coding=latin-1\nraise SystemExit"
    found = talweg.fit(data | {target: random.normal(size=60)}, target=target)
    row = [column[0].item() for column in data.values()]
    for predict in (compiled(found.export("c")), imported(found.export("python"))):
        assert predict(*row) == close(found.predict(data)[0], 1e-12)
    with pytest.raises(talweg.InputError, match="a tab or a line break"):
        found.export("excel")


def test_the_inputs_come_in_the_formulas_order():
    data = sample()[["x", "z", "year", "g", "y"]]
    code = talweg.fit(data, "y ~ g:z + offset(year / 2000) + x").export("c")
    assert code.inputs == ["g", "z", "year", "x"]
    assert "double predict(const char *g, double z, double year, double x)" in code


@pytest.mark.parametrize("formula", ["y ~ poly(year, 14)", "y ~ x + g - 1", "sqrt(y) ~ x + z"])
def test_the_stated_errors_are_the_real_ones(formula):
    data = sample()
    found = talweg.fit(data, formula)
    code = found.export("c")
    stated = re.search(r"error was (\S+) in float64, and (\S+) in float32", code)
    in_float32 = code.replace("double", "float").replace("<math.h>", "<tgmath.h>")
    single = compiled(in_float32, ctypes.c_float, ["-fsingle-precision-constant"])
    rows, expected = data[code.inputs].to_numpy(object), found.predict(data)
    in_64, in_32 = (
        np.abs([f(*row) for row in rows] - expected).max() for f in (compiled(code), single)
    )
    # talweg's own predictions are rounded too.
    assert in_64 / 5 < float(stated[1]) < 1e-11
    assert in_32 / 2 < float(stated[2]) < 10 * in_32


def test_thousands_of_terms_suit_python_but_no_cell(random):
    x = random.normal(size=(30, 3000))
    model = talweg.Regressor(alpha=1).fit(x, x[:, 0])
    assert imported(model.result_.export("python"))(*x[0]) == close(model.predict(x)[0], 1e-12)
    with pytest.raises(talweg.InputError, match="limit of 8192 characters; export the model to C"):
        model.result_.export("excel")


def test_the_command_exports_a_file_of_format_1():
    model, new = ROOT / "tests/model/format_1.json", ROOT / "examples/new_houses.csv"
    run("export", model, "--to", "python", "--output", "model.py")
    predict = imported(Path("model.py").read_text())
    rows = pd.read_csv(new)[talweg.load(model).export("python").inputs].to_numpy(object)
    found = [math.nan if pd.isna(row).any() else predict(*row) for row in rows]
    assert found == close(predictions(model, new), 1e-12)


def test_the_command_prints_a_formula_with_its_notes_beside_it():
    run("fit", write("size,y\n1,3\n2,5\n3,7\n"), "--target", "y", "--model", "model.json")
    done = run("export", "model.json", "--to", "excel")
    assert done.stdout == "=IF(COUNT(A2)=1,5+2*(A2-2),NA())\n"
    assert "A2 is column size: a number, fitted from 1 to 3." in done.stderr
    assert "give --to c" in refusal("export", "model.json")
    assert "model.json" in refusal("export", "model.json", "--to", "c", "--output", "model.json")
