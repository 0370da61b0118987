"""Long files are read in batches, which must agree with Python's own reader on every field."""

import csv
import io

import numpy as np
import pytest

from program import close, fit, predicted_rows, refusal, run, write

NUMBERS = [
    "1.5",
    "-22.25",
    "0",
    "7e2",
    " 3 ",
    '"4.5"',
    "0.30000000000000004",
    "-.5",
    "6.",
    "NA",
    "",
]
NOTES = ["plain", '"a, b"', '"say ""so"""', "5'11\"", '"two\nlines"', "", '""', "é", "x" * 300]


@pytest.fixture
def identity():
    run("fit", write("x,y\n1,1\n2,2\n"), "--formula", "y ~ x - 1", "--model", "same.json")
    return "same.json"


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("odd_share", [0.003, 0.1, 1])
def test_odd_fields_anywhere_among_ordinary_ones(random, identity, end, odd_share):
    def pick(choices):
        return choices[random.integers(len(choices) if random.random() < odd_share else 2)]

    lines = [f"r{row},{pick(NOTES)},{pick(NOTES)},{pick(NUMBERS)}" for row in range(6000)]
    text = end.join(["id,note,unused,x", *lines, ""])
    expected = list(csv.DictReader(io.StringIO(text, newline="")))
    found = predicted_rows(identity, write(text), "--keep", "id,note")
    assert [(row["id"], row["note"]) for row in found] == [
        (row["id"], row["note"]) for row in expected
    ]
    np.testing.assert_array_equal(
        [float(row["prediction"] or "nan") for row in found],
        [float(row["x"].replace("NA", "") or "nan") for row in expected],
    )


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_lines_that_are_not_data_are_skipped_in_the_middle(random, end):
    towns = ["Bern", '"Bern"', " Bern", "Biel", "Biel "]
    lines, total = ["town,x,y"], np.zeros(2)
    for row in range(3000):
        town, x = towns[random.integers(5)], int(random.integers(100))
        y = 2 * x + 7 * ("Biel" in town)
        lines.append(f"{town},{x},{y}")
        total += (x, y)
        if row % 97 == 50:
            lines.append(["", ",,", "# 1,2,3", "town,x,y"][row % 4])
        if row % 1000 == 499:
            lines.append("Subtotal,{},{}".format(*total))
            total[:] = 0
    found = fit(write(end.join(lines)), "--target", "y")
    assert found["rows"] == 3000
    assert found["coefficients"] == close([0, 7, 2])


@pytest.mark.parametrize("ragged", ["1,2\n3,4,5,6", "1\n2,3", "1,2,3,4\n5,6"])
def test_rows_whose_field_counts_cancel_are_still_refused(ragged):
    rows = "".join(f"{k},{k % 7},{k % 5}\n" for k in range(1000))
    data = write(f"a,b,y\n{rows}{ragged}\n{rows}")
    assert "line 1002: the row has" in refusal("fit", data, "--formula", "y ~ a")
