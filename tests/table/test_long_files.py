"""Long files are read in batches, which must agree with Python's own reader on every field."""

import csv
import gzip
import io
from decimal import Decimal

import numpy as np
import pytest

from program import close, fit, predicted_rows, predictions, refusal, run, write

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
            lines.append(["", ",,", "# 1,2", "town,x,y"][row % 4])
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


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "form",
    ["{!r}", "{:.18e}", "{:.3E}", "{:.7f}", "{:.14f}", "{:.22f}", "{:.0f}.", '"{!r}"', '"{:.2f}"'],
)
def test_numbers_of_any_length_are_correctly_rounded(random, identity, form, end):
    values = random.normal(size=20_000) * 10.0 ** random.integers(-9, 20, size=20_000)
    fields = [form.format(value) for value in values.tolist()]
    found = predictions(identity, write(end.join(["x", *fields])))
    np.testing.assert_array_equal(found, [float(field.strip('"')) for field in fields])


def test_numbers_at_and_beside_a_tie_are_correctly_rounded(random, identity):
    fields = []
    for value in (2.0 ** random.uniform(42, 90, size=3000)).tolist():
        tie = Decimal(value) + Decimal(np.spacing(value).item()) / 2
        step = Decimal(1).scaleb(tie.adjusted() - 26)
        fields += [f"{tie + k * step:f}" for k in (-1, 0, 1)]
    found = predictions(identity, write("\n".join(["x", *fields])))
    np.testing.assert_array_equal(found, [float(field) for field in fields])


@pytest.mark.parametrize(
    "field",
    ["1.2.3", "1.234567890123456.5", "1.2345678901234567e-0x", "--1", "-", "1234567 890123456789"],
)
@pytest.mark.parametrize("form", ["{!r}", "{:.3f}"])
def test_what_only_looks_like_a_number_is_refused(random, identity, form, field):
    fields = [form.format(value) for value in random.normal(size=2000).tolist()]
    fields[1000] = field
    data = write("\n".join(["x,z", *(f"{each},0" for each in fields)]))
    assert "line 1002" in refusal("predict", identity, data)


@pytest.mark.parametrize("label", ["Total", '"Sum"', '" total"'])
def test_a_total_is_found_in_a_skipped_column_of_numbers(label):
    rows = [f"{k},{k % 7},{2 * (k % 7)}" for k in range(1400)]
    data = write("\n".join(["number,x,y", *rows, f"{label},4200,8400", *rows]))
    assert fit(data, "--formula", "y ~ x")["rows"] == 2800


@pytest.fixture
def day_count():
    data = write("x,y\n1970-01-02,1\n1970-01-03,2\n")
    run("fit", data, "--formula", "y ~ x - 1", "--model", "days.json")
    return "days.json"


def dated(dates):
    return "x,note\n" + "".join(f"{date},{'n' * 400}\n" for date in dates)


@pytest.mark.parametrize("form", ["{day:02}/01/2024", "1/{day}/2024"])
@pytest.mark.parametrize(("place", "zipped"), [(100, False), (-1, False), (-1, True)])
def test_one_date_anywhere_settles_the_order_for_predict(day_count, form, place, zipped):
    # The dates that could be either fill more than what is held at once.
    days = np.array([np.nan] * 100 + [2] * 90_000)
    days[place] = 13
    text = dated("" if np.isnan(day) else form.format(day=int(day)) for day in days)
    done = run("predict", day_count, write(gzip.compress(text.encode(), 1) if zipped else text))
    found = [float(field.strip('"') or "nan") for field in done.stdout.split()[1:]]
    np.testing.assert_array_equal(found, 19_722 + days)
    assert "left 100 rows" in done.stderr


@pytest.mark.parametrize(
    ("first", "last", "said"),
    [
        ("25/01/2024", "01/25/2024", "in the order of the others"),
        ("12/31/9999", "01/02/2024", "the day or the month first"),
        ("# a,01/25/2024,b", "2024-01-25", "the day or the month first"),
    ],
)
def test_predict_never_guesses_the_order_of_dates(day_count, first, last, said):
    data = write(dated([*[""] * 100, first, *["01/02/2024"] * 5000, last]))
    assert said in refusal("predict", day_count, data, "--missing", "12/31/9999")


def test_predict_keeps_quoted_lines_together_through_a_long_file(identity):
    note = '"' + "line\n" * 60 + '"'
    data = write("x,note\n" + "".join(f"{k},{note}\n" for k in range(60_000)))
    np.testing.assert_array_equal(predictions(identity, data), np.arange(60_000))


def test_the_pieces_of_a_prediction_add_up(random):
    x, noise = random.normal(size=(2, 60_000))
    town = random.choice(["Bern", "BERN", "Biel", "biel"], x.size)
    data = write({"x": x, "town": town, "note": ["n" * 30] * x.size, "y": (x + noise > 0) * 1})
    for loss, name, label in (("logistic", "auc", "AUC"), ("squared", "r2", "R²")):
        found = fit(data, "--formula", "y ~ x + town", "--loss", loss, "--model", "m.json")
        said = run("predict", "m.json", data).stderr
        assert float(said.split(label)[1].split()[0]) == close(found["metrics"][name], 1e-7)
        assert said.count("merged texts") == 1
