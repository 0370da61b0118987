"""What cannot be read gets a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import re
import shlex

import numpy as np
import pytest

from program import REFERENCE, close, fit, needs_reference, refusal, run, write

CLEAN = "x,y\n" + "".join(f"{i},{i * i % 7}\n" for i in range(30))
FAULTS = {
    "empty": ("", "empty"),
    "header alone": ("x,y\n", "no rows"),
    "long row": (CLEAN + "1,2,3\n", "line 32"),
    "short row": (CLEAN + "1\n4,5\n", "line 32"),
    "duplicate names": ("x,x,y\n1,2,3\n4,5,6\n", "duplicate name 'x'"),
    "binary": (bytes(range(256)) * 9, "binary"),
    "workbook": (b"PK\x03\x04" + bytes(99), "workbook"),
    "another encoding": (CLEAN.replace("x", "é").encode("cp1252"), "--encoding"),
    "UTF-16": (CLEAN.encode("utf-16"), "--encoding"),
    "open quote": (CLEAN + '"1,2\n3,4\n', "quote"),
    "cut gzip": (gzip.compress(CLEAN.encode())[:-12], "end of file"),
    "text after gzip": (gzip.compress(CLEAN.encode()) + b"30,1\n", "follow its gzip stream"),
    "damaged gzip": (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "cannot be read"),
    "bzip2": (bz2.compress(CLEAN.encode()), "bunzip2"),
    "xz": (lzma.compress(CLEAN.encode()), "unxz"),
    "JSON": ('[\n {"x": 1, "y": 2},\n {"x": 2, "y": 3}\n]', "is JSON; read it with"),
    "JSON lines": ('{"x": 1, "y": 2}\n{"x": 2, "y": 3}\n', "is JSON; read it with"),
    "pickle": (pickle.dumps({"x": [1]}), "pickle"),
    "SQLite": (b"SQLite format 3\0" + bytes(99), "sqlite3 -header -csv"),
    "Stata": (b"<stata_dta><header>", "read_stata"),
    "R": (gzip.compress(b"X\n\0\0\0\3"), "write.csv"),
    "web page": ("<!DOCTYPE html>\n<table>", "read_html"),
    "infinity": (CLEAN + "inf,2\n", "line 32"),
    "overflow": (CLEAN + "1e999,2\n", "line 32"),
    "ambiguous comma": ("x;y\n1,234;1\n2,345;2\n7,100;4\n", "--decimal"),
    "many columns": ("y" + ",x" * 1_000_001 + "\n" + "1," * 1_000_001 + "1\n", "columns"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_each_fault_is_named(fault):
    contents, cause = FAULTS[fault]
    assert cause in refusal("fit", write(contents), "--target", "y")


@pytest.mark.parametrize("line", [2, 1000, 300_001])
def test_one_stray_word_is_an_error_at_its_place(line):
    lines = ["width,y"] + [f"{i % 9}.5,{i}" for i in range(300_000)]
    lines[line - 1] = "oops,1"
    message = refusal("fit", write("\n".join(lines)), "--target", "y")
    assert all(part in message for part in (f"line {line}", "width", "oops"))


@pytest.mark.parametrize("field", ["1.2.3", "-", "-.", "1-2", "--1", "1:2", "1/2", "1e", "0x10"])
def test_what_is_nearly_a_number_is_not_one(field):
    assert "line 32" in refusal("fit", write(f"{CLEAN}{field},1\n{CLEAN[4:]}"), "--target", "y")


def test_an_ambiguous_date_is_not_guessed():
    data = write("day,y\n01/02/2024,1\n02/03/2024,2\n05/03/2024,4\n")
    assert "day" in refusal("fit", data, "--formula", "y ~ day")


def test_files_must_share_their_columns():
    other = write(CLEAN.replace("x", "z"), "other.csv")
    assert "other.csv" in refusal("fit", write(CLEAN), other, "--target", "y")


def test_a_cut_npy_file():
    np.save("whole.npy", np.ones((50, 2)))
    with open("whole.npy", "rb") as whole:
        assert "cut.npy" in refusal("fit", write(whole.read()[:-9], "cut.npy"), "--target", "c2")


def npy(header, values):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + values.tobytes()


POINTS = np.array([[1, 3], [2, 5], [4, 9], [5, 11], [7, 15], [8, 17]])


@pytest.mark.parametrize(
    ("header", "values"),
    [
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (6L, 2L), }", POINTS * 1.0),
        ("{'descr' : '<f8', 'fortran_order' : True, 'shape' : (6, 2)}\n", POINTS.T * 1.0),
        ('{"shape":(6,2,),"fortran_order":False,"descr":"<u1"}', POINTS.astype("u1")),
        ("{'descr': '>f4', 'fortran_order': False, 'shape': (6, 2)}", POINTS.astype(">f4")),
    ],
)
def test_npy_headers_as_other_programs_write_them(header, values):
    assert fit(write(npy(header, values)), "--target", "c2")["coefficients"] == close([1, 2])


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("{'descr': '<f8', 'shape': (6, 2)}", "damaged"),
        ("{'descr': '<f8', 'fortran_order': 1, 'shape': (6, 2)}", "damaged"),
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (6, 2.0)}", "damaged"),
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (6, 2), 'shape': (2, 6)}", "damaged"),
        ("{'descr': '<f8', 'fortran_order': False, 'shape': (3, 2)}", "goes on after"),
        ("{'descr': '<f80', 'fortran_order': False, 'shape': (6, 2)}", "astype"),
        ("{'descr': [('a', '<f8')], 'fortran_order': False, 'shape': (12,)}", "astype"),
    ],
)
def test_npy_headers_that_are_not_understood(header, cause):
    assert cause in refusal("fit", write(npy(header, POINTS * 1.0)), "--target", "c2")


def test_npy_files_that_cannot_be_read_as_asked():
    np.save("codes.npy", POINTS + np.array([2**53, 0]))
    assert "too long" in refusal("fit", "codes.npy", "--formula", "c2 ~ factor(c1)")
    assert "--rows" in refusal("fit", "codes.npy", "--target", "c2", "--rows", "1:3")
    np.savez(archive := io.BytesIO(), POINTS)
    assert "NumPy archive" in refusal("fit", write(archive.getvalue()), "--target", "c2")


@pytest.mark.parametrize("lines", ["5", "a:b", "0:4", "9:3", "500:"])
def test_ranges_that_hold_no_lines(lines):
    assert "--rows" in refusal("fit", write(CLEAN), "--target", "y", "--rows", lines)


@pytest.mark.parametrize(
    ("contents", "remedy"),
    [
        (CLEAN + "-,1\n", r"(--missing\S+)"),
        (CLEAN + "didn't say,1\n", r"(--missing .+) \(for"),
        (CLEAN + '"late, $5 more",1\n', r"(--missing .+) \(for"),
        (CLEAN + "\na,b,c\n1,2,3\n", r"(--rows .+)"),
        ("x;y\n1,234;1\n2,345;2\n7,100;4\n", r"give (--decimal \.)"),
        ("x;y\n1,234;1\n2,345;2\n7,100;4\n", r"or (--decimal ,)"),
        (CLEAN.encode("utf-16"), r"(--encoding .+)"),
        (CLEAN.replace("x", "é").encode("cp1252"), r"(--encoding .+)"),
    ],
    ids=range(8),
)
def test_a_suggested_option_works_when_pasted(contents, remedy):
    message = refusal("fit", write(contents), "--target", "y")
    pasted = shlex.split(re.search(remedy, message)[1])
    assert fit("data.csv", "--target", "y", *pasted)["rows"] in (3, 30)


def test_other_remedies_work_when_pasted():
    data = write(CLEAN.replace("x,", "list price,") + "oops,1\n")
    term = re.search(r"write (.+) in a formula", refusal("fit", data, "--target", "y"))[1]
    assert len(fit(data, "--formula", f"y ~ {term}", "--model", "m.json")["terms"]) == 31
    message = refusal("predict", "m.json", write("list price\n1\nnew one\n", "new.csv"))
    pasted = shlex.split(re.search(r"give (--delimiter .+)\)", message)[1])
    message = refusal("predict", "m.json", "new.csv", *pasted)
    pasted += shlex.split(re.search(r"\((--missing .+) leaves", message)[1])
    assert run("predict", "m.json", "new.csv", *pasted).stdout.endswith('\n""\n')

    data = write("sale date,y\n2024-01-01,1\n2024-01-02,3\n2024-01-04,7\n")
    typo = re.search(r"in a formula, (.+)\)", refusal("fit", data, "--formula", "y ~ sale_date"))[1]
    assert fit(data, "--target", "y")["notices"][0].endswith(typo)
    assert fit(data, "--formula", f"y ~ {typo}")["by_term"]["sale date"] == close(2)

    message = refusal("fit", write("A title\na,b\n1,2,3\n2,4,5\n3,5,9\n"), "--target", "c3")
    assert (
        fit("data.csv", "--target", "c3", *re.search("--skip.*", message)[0].split())["rows"] == 3
    )


def test_damaged_tables_are_fitted_or_refused(random):
    for _ in range(100):
        damaged = bytearray(CLEAN.encode())
        for place in random.integers(len(damaged), size=random.integers(1, 6)):
            damaged[place] = random.choice(list(b'",;\n\r\t .-e#\x00\xff'))
        done = run("fit", write(bytes(damaged)), "--target", "y", "--json", code=None)
        assert done.returncode in (0, 2), damaged
        assert (
            done.stderr if done.returncode else None not in json.loads(done.stdout)["coefficients"]
        )


@needs_reference
def test_published_tables():
    cases = json.loads((REFERENCE / "tables/expected.json").read_text())
    assert len(cases) == 7
    for case in cases:
        found = fit(REFERENCE / "tables" / case["file"], *case["options"])
        assert found["rows"] == case["rows"]
        assert found["by_term"] == close(case["coefficients"], 1e-8)
        errors = dict(zip(found["terms"], found["standard_errors"], strict=True))
        assert errors == close(case["standard_errors"], 1e-7)
    co2 = REFERENCE / "tables/co2_mm_mlo.csv"
    message = refusal("fit", co2, "--target", "average")
    assert "7" in message and "8 fields" in message
    assert fit(co2, "--skip", 52, "--no-header", "--formula", "c4 ~ c3")["rows"] > 700
