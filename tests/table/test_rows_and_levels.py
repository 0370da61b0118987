"""No row is dropped, and no level merged, on a guess."""

import gzip

import numpy as np
import pytest

from program import (
    close,
    fit,
    least_squares,
    mpirun,
    needs_mpi,
    predicted_rows,
    predictions,
    refusal,
    run,
    write,
)

Y = [1.0, 1.2, 2.0, 2.2, 3.0, 3.2]
LINE = "x,y\n1,2.0\n2,4.1\n3,5.9\n4,8.0\n"


def pairs(name, *levels):
    return f"{name},y\n" + "".join(f"{levels[k // 2]},{y}\n" for k, y in enumerate(Y))


def means(data, term, *options):
    return fit(data, "--formula", f"y ~ {term} - 1", *options)["by_term"]


@pytest.fixture
def doubling():
    run("fit", write("x,y\n1,2\n2,4\n"), "--formula", "y ~ x - 1", "--model", "twice.json")
    return "twice.json"


@pytest.mark.parametrize("name", ["Total Oil", "Total", "Sum"])
def test_a_firm_in_a_panel_may_be_named_total(random, name):
    x, noise = random.normal(size=(2, 10_000)).round(4)
    firm = np.resize(["Alder", "Birch", "Elm", "Oak", name], 10_000)
    found = fit(write({"firm": firm, "x": x, "y": x + noise}), "--formula", "y ~ x")
    assert (found["rows"], found["rows_dropped"]) == (10_000, 0)


def test_a_name_that_starts_with_total_is_data_even_over_the_sums():
    rows = "Alder,1.0,0.5\nBirch,-1.0,-0.7\nTotal Oil,0.2,0.2\nElm,0.4,0.9\nOak,-0.2,-0.1\n"
    found = fit(write("firm,beta,ret\n" + rows), "--formula", "ret ~ beta")
    assert found["rows"] == 5
    assert found["by_term"]["beta"] == close(0.70471014, 1e-8)


@pytest.mark.parametrize(
    ("last", "total"),
    [
        ("Total,3.75,7,30", True),
        ("TOTAL:,3.8,7.00,", True),
        ("Total,4,7,3.0e1", True),
        ("Total,$3.75,7,30", True),
        ("Total,3.76,7,30", False),
        ("Total,3.75,7.001,30", False),
        ("Total,3.75,7,10", False),
        ("Total,3.75,7,3.1e1", False),
        ("Total sales,3.75,7,30", False),
    ],
)
def test_a_total_has_every_sum_to_its_printed_digits(last, total):
    data = write(f"shop,x,y,unused\na,1.25,1,10\nb,0.51,2,10\nc,1.99,4,10\n{last}\n")
    found = fit(data, "--formula", "y ~ x")
    assert (found["rows"], found["rows_dropped"]) == ((3, 1) if total else (4, 0))
    assert any("line 5: left out" in notice for notice in found["notices"]) == total


def test_a_level_named_total_keeps_even_the_rows_that_happen_to_be_sums():
    data = write("surgery,y\nPartial,1\nPartial,0\nTotal,1\nPartial,0\nPartial,0\nTotal,7\n")
    found = fit(data, "--target", "y")
    assert found["rows"] == 6
    assert "kept as data" in found["notices"][0]


def test_subtotals_may_stand_under_one_row():
    rows = "a,1,2\nb,2,4\nSubtotal,3,6\nc,5,10\nSubtotal,5,10\nGrand total,8,16\n"
    found = fit(write("shop,x,y\n" + rows), "--formula", "y ~ x")
    assert (found["rows"], found["rows_dropped"]) == (3, 3)


def test_a_row_may_start_with_a_number_sign(doubling):
    rows = "nail,1,2\nbolt,2,4\n# 10 screw,3,60\nnut,4,8\n# 8 screw,5,100\npin,6,12\n"
    found = fit(write("item,x,y\n" + rows), "--formula", "y ~ x")
    assert (found["rows"], found["by_term"]["x"]) == (6, close(8.17142857, 1e-8))
    assert predictions(doubling, "data.csv") == close([2, 4, 6, 8, 10, 12])
    assert fit(write("# 1 nail,7,7\n# 2 nail,8,8\n" + rows), "--formula", "c3 ~ c2")["rows"] == 8


def test_every_line_that_is_left_out_is_counted(doubling):
    lines = ["x,y", "m,kg", "1,2", "", "# checked", "2,4", "x,y", ",", "3,6", "Total,12", "The end"]
    found = fit(write("\n".join(lines) + "\n\n"), "--target", "y")
    assert (found["rows"], found["rows_dropped"]) == (3, len(lines) - 4)
    said = " ".join(found["notices"])
    assert all(f"line {line}: left out" in said for line in (2, 4, 5, 7, 10, 11))
    lines.remove("Total,12")
    done = run("predict", doubling, write("\n".join(lines)))
    assert done.stdout.split() == ["prediction", "2", "4", '""', "6"]
    assert done.stderr.count("left out") == 5


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1\n\n3\n", [2, np.nan, 6]),
        ("x\r\n\r\n1\r\n", [np.nan, 2]),
        ("x,z\n,\n1,a\n,\n", [np.nan, 2, np.nan]),
        ("x,z\n1,a\n2,b\nNA,c\n", [2, 4, np.nan]),
        ("x\n" + "\n" * 300_000 + "1\n", [np.nan] * 300_000 + [2]),
    ],
    ids=range(5),
)
def test_predict_answers_empty_rows(doubling, text, expected):
    np.testing.assert_array_equal(predictions(doubling, write(text)), expected)


def test_codes_at_the_end_of_a_numbered_category_are_not_notes():
    levels = ["1", "2", "3", "4", "5", "6", "X-linked"]
    run("fit", write({"g": levels, "y": range(7)}), "--formula", "y ~ factor(g)", "--model", "m")
    assert predictions("m", write({"g": levels})) == close(range(7))


def test_a_number_sign_is_never_a_name():
    rows = "1 2.0 5\n2 4.1 3\n3 5.9 9\n4 8.0 1\n"
    message = refusal("fit", write("# x y\n" + rows), "--formula", "y ~ x")
    assert "2 names" in message and "3 fields" in message
    assert fit(write("# x y z\n" + rows), "--formula", "y ~ x")["by_term"]["x"] == close(1.98)
    numbered = "#,x,y\n1,5,1\n2,3,2\n3,4,4\n"
    assert fit(write(numbered), "--target", "y")["terms"] == ["(intercept)", "x"]


def test_a_header_of_years_or_dates_is_not_fitted():
    rows = "A,50,58\nB,60,66\nC,70,73\nD,65,72\nE,55,60\n"
    data = write("country,1990,2010\n" + rows)
    assert all("--header" in refusal("fit", data, "--target", name) for name in ("c3", "2010"))
    assert fit(data, "--target", "2010", "--header")["by_term"]["1990"] == close(0.84)
    dated = write("country,2020-01-22,2020-01-23\n" + rows)
    assert fit(dated, "--target", "2020-01-23")["by_term"]["2020-01-22"] == close(0.84)
    assert fit(write("A,1990,2010\nB,1991,2001\nC,1995,2000\n"), "--formula", "c3~c2")["rows"] == 3


@pytest.mark.parametrize(
    "codes",
    [
        ("AA", "Aa", "aa"),
        ("kW", "MW", "mW"),
        ("AABB", "AaBb", "aabb"),
        ("A", "a", "B"),
        ("CO", "Co", "Fe"),
        ("AAA", "Aaa", "unrated"),
        ("K", "Mg", "Na"),
        ("*", "**", "***"),
        ("Yes", "#1 seller!", "."),
    ],
)
def test_codes_stay_apart(codes):
    found = means(write(pairs("g", *codes)), "g", "--model", "m.json")
    assert found == close({f"g[{code}]": 1.1 + k for k, code in enumerate(codes)})
    assert predictions("m.json", "data.csv") == close(np.repeat([1.1, 2.1, 3.1], 2))


@pytest.mark.parametrize(
    "words",
    [("Dale", "dale", "Ayer", "AYER"), ("Yes", "yes", "No", "no"), ("Yes", "Yes", "No", "NO")],
)
def test_words_merge_except_in_factor(words):
    data = write({"g": words * 2, "y": [1, 1, 3, 3] * 2})
    found = fit(data, "--formula", "y ~ g - 1")
    assert sorted(found["coefficients"]) == close([1, 3])
    assert "merged" in found["notices"][0]
    assert len(means(data, "factor(g)")) == len(set(words))


def test_predict_takes_another_case_only_for_words():
    means(write(pairs("g", "Dale", "Ayer", "Lynn")), "g", "--model", "words.json")
    assert predictions("words.json", write("g\nDALE\n")) == close([1.1])
    means(write(pairs("g", "kW", "MW", "GW")), "g", "--model", "codes.json")
    assert "'mW'" in refusal("predict", "codes.json", write("g\nmW\n"))


def test_na_is_a_level_in_quotes_or_on_request():
    expected = close({"(intercept)": 3.1, "region[EU]": -2, "region[NA]": -1})
    quoted = pairs("region", '"EU"', '"NA"', '"AS"')
    assert fit(write(quoted), "--target", "y")["by_term"] == expected
    found = fit(write(quoted + "NA,9\n"), "--target", "y")
    assert (found["by_term"], found["rows_dropped"]) == (expected, 1)
    bare = write(pairs("region", "EU", "NA", "AS") + "EU,NA\n")
    assert fit(bare, "--target", "y", "--model", "without.json")["rows"] == 4
    assert fit(bare, "--target", "y", "--not-missing", "NA", "--model", "m")["by_term"] == expected
    assert predictions("m", write("region\nNA\n")) == close([2.1])
    assert predictions("without.json", write('region\n"NA"\nEU\n')) == close([np.nan, 1.1])
    run("compare", write(pairs("region", "EU", "NA", "AS")), "--against", "m")


def test_a_quoted_na_among_numbers_or_dates_is_missing():
    assert fit(write(LINE + '"NA","1"\n'), "--target", "y")["by_term"]["x"] == close(1.98)
    days = ["2024-01-01", '"NA"', "2024-01-02", ".", "2024-01-03", "2024-01-04"]
    dates = "x,y\n" + "".join(
        f"{x},{y}\n" for x, y in zip(days, [2, 0, 4.1, 0, 5.9, 8], strict=True)
    )
    assert fit(write(dates), "--formula", "y ~ x")["by_term"]["x"] == close(1.98)


@pytest.mark.parametrize(
    "codes",
    [("5", "9007199254740992", "9007199254740993"), ("3.1", "3.10", "3.9"), ("01", "1", "2")],
)
def test_factor_keeps_apart_what_would_be_one_number(codes):
    found = means(write(pairs("g", *codes)), "factor(g)", "--model", "m.json")
    assert found == close({f"g[{code}]": 1.1 + k for k, code in enumerate(codes)})
    assert list(found) == [f"g[{code}]" for code in codes]
    assert predictions("m.json", write(f"g\n{codes[1]}\n")) == close([2.1])


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    "footer",
    [
        "\nSource: made up for a test\n",
        "Source: Census 2020,\n,\nNotes,\n",
        "Source: a survey, in May\nNot final, or checked",
        ">>end<<\n",
        "(4 rows)\n",
        "A note\n" * 9,
    ],
)
def test_notes_below_the_data(doubling, footer, zipped):
    data = write(gzip.compress((LINE + footer).encode()) if zipped else LINE + footer)
    found = fit(data, "--target", "y")
    assert found["by_term"]["x"] == close(1.98)
    assert found["rows_dropped"] == len(footer.strip().splitlines())
    assert "note below the data" in found["notices"][0]
    assert predictions(doubling, data) == close([2, 4, 6, 8])


def test_a_quoted_line_at_the_end_is_no_note(doubling):
    rows = predicted_rows(doubling, write('x,note\n1,a\n2,b\n3,"c\nd\ne"\n'), "--keep", "note")
    assert [row["note"] for row in rows] == ["a", "b", "c\nd\ne"]


def test_an_instruments_export():
    text = "Meter export\n>>begin<<\n1,5\t2,0\n2,5\t4,1\n3,5\t5,9\n4,5\t8,0\n>>end<<\n"
    found = fit(write(text), "--target", "c2")
    assert (found["rows"], found["by_term"]["c1"]) == (4, close(1.98))


def test_marks_for_missing_numbers():
    rows = "1,1.5,3.0\n2,.,4.0\n3,2.5,5.1\n4,***,6.0\n5,3.5,6.9\n6,:,8.0\n7,..,1\n8,--,1\n"
    found = fit(write("day,rate,y\n" + rows), "--formula", "y ~ rate")
    assert (found["rows"], found["rows_dropped"], found["by_term"]["rate"]) == (3, 5, close(1.95))


PRICES = 'list price,share,y\n$1.00,10%,2.0\n$2.00,15%,4.1\n$3.00,12%,5.9\n"$1,004.00",30%,8.0\n'


def test_currency_and_percent_signs():
    found = fit(write(PRICES), "--formula", "y ~ `list price`")
    assert found["by_term"]["list price"] == close(0.00399718, 1e-6)
    found = fit("data.csv", "--formula", "y ~ share", "--model", "m.json")
    assert found["coefficients"] == close(least_squares([2, 4.1, 5.9, 8], [10, 15, 12, 30]))
    assert "10% is 10" in found["notices"][0]
    assert predictions("m.json", write("share\n10%\n")) == predictions(
        "m.json", write("share\n10\n")
    )


def test_each_way_to_write_an_amount(doubling):
    dollars = write('x\n-$5\n$-5\n($5.50)\n$(2)\n"$1,000.5"\n$ 3\n4\n')
    assert predictions(doubling, dollars) == close([-10, -10, -11, -4, 2001, 6, 8])
    assert predictions(doubling, write("x;z\n1.200,5 €;a\n-2,25\u00a0€;b\n")) == close([2401, -4.5])


@pytest.mark.parametrize("values", [("$1", "€2", "$3"), ("10%", "0.15", "20%"), ("$1", "2%", "$3")])
def test_a_column_in_two_units_is_refused(values):
    assert "one unit" in refusal("fit", write(pairs("x", *values)), "--target", "y")


@pytest.mark.parametrize("value", ["True", "2024-01-05", "10%"])
def test_predict_refuses_what_the_fit_had_as_plain_numbers(doubling, value):
    data = write("z,x\n" + "some text,\n" * 300_000 + f"a,{value}\n")
    assert "line 300002" in run("predict", doubling, data, code=2).stderr


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("lines", "terms", "rows"),
    [
        ("1:5", {"x": 1.98}, 4),
        (":4", {"x": 1.95}, 3),
        ("3:5", {"x": 1.95}, 3),
        ("7:", {"a": 1, "b": 2}, 4),
        ("8:13", {"a": 1, "b": 2}, 4),
        ("11:99", {"a": 1, "b": 2}, 3),
    ],
)
def test_rows_picks_one_of_several_tables(lines, terms, rows, zipped):
    text = LINE + "\nSecond table\na,b,y\nm,kg,s\n1,0,1\n0,1,2\n2,2,6\n5,1,7\n"
    found = fit(
        write(gzip.compress(text.encode()) if zipped else text), "--target=y", "--rows", lines
    )
    assert found["rows"] == rows
    assert {name: found["by_term"][name] for name in found["terms"][1:]} == close(terms)


@pytest.mark.parametrize(
    ("name", "values", "left_out"),
    [
        ("ID", np.arange(20_000), True),
        ("house_id", np.arange(20_000) * 7919 % 20_000, True),
        ("FirmId", np.arange(20_000) % 15_000, False),
        ("paid", np.arange(20_000), False),
        ("id", np.arange(20_000) / 2, False),
    ],
)
@pytest.mark.parametrize("memory", ["1G", "128K"])
def test_all_other_columns_leaves_out_a_numbered_identifier(random, name, values, left_out, memory):
    x, y = random.normal(size=(2, 20_000)).round(2)
    data = write({name: values, "x": x, "y": y})
    found = fit(data, "--target", "y", "--memory", memory)
    assert (name not in found["terms"]) == left_out == any(name in n for n in found["notices"])
    assert name in fit(data, "--formula", f"y ~ . + {name}")["terms"]


@needs_mpi
def test_ranks_leave_out_the_same_lines():
    lines = ["shop,x,y", ",m,kg"]
    for block in range(6):
        lines += [f"s,${k},{3 * k + block}" for k in range(100)]
        lines += [f"Subtotal,$4950,{14850 + 100 * block}", "# checked"]
    data = write("\n".join([*lines, "Total,29700,90600", "Source: made up"]))
    alone = fit(data, "--formula", "y ~ x")
    shared = fit(data, "--formula", "y ~ x", "--mpi", launcher=mpirun(3))
    assert (shared["rows"], shared["rows_dropped"]) == (alone["rows"], 15) == (600, 15)
    assert shared["notices"] == alone["notices"]
