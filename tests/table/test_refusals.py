"""What cannot be read gets a message that names the cause."""

import gzip
import json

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


@pytest.mark.parametrize(
    "field", ["1.2.3", "-", ".", "-.", "1-2", "--1", "1:2", "1/2", "1e", "0x10"]
)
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
