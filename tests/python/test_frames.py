"""Typed data is never guessed at."""

import datetime
import decimal
import gc
import pickle
import re
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import talweg
from program import close, predictions, write

Y = [1.0, 1.2, 5.0, 5.2, 2.0, 2.2]
MEANS = np.repeat([1.1, 5.1, 2.1], 2)
LEVELS = ["low", "mid", "high"]
GRADES = ["low", "low", "high", "high", "mid", "mid"]


def in_chunks(columns):
    """Sliced, so that no array starts where its buffers do."""
    table = pa.table(columns)
    return pa.concat_tables([table, table[:3], table[3:]])[len(table) :]


FRAMES = {
    "mapping": dict,
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns, dtype=object),
    "pandas on Arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.DataFrame,
    "Polars columns": lambda columns: pl.DataFrame(columns).to_dict(),
    "pyarrow": pa.table,
    "pyarrow arrays": lambda columns: {name: pa.array(each) for name, each in columns.items()},
    "pyarrow chunks": in_chunks,
    "a stream": lambda columns: pa.table(columns).to_reader(2),
}
frames = pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)


@frames
@pytest.mark.parametrize(
    "texts", [("01", "02", "10"), ("", "NA", "nan"), (" a", "A", "a"), ("2024-01", "2024-02", "x")]
)
def test_text_is_a_category(frame, texts):
    columns = {"z": np.repeat(texts, 2).tolist(), "y": Y}
    found = talweg.fit(frame(columns), target="y")
    assert found.terms[1:] == [f"z[{text}]" for text in texts[1:]]
    assert found.coefficients == close([1.1, 4, 1])
    assert found.predict(frame(columns)) == close(MEANS)


@frames
def test_only_nulls_and_nan_are_missing(frame):
    columns = {
        "g": ["a", "b", None, "a", "b", "a", "a", "b"],
        "x": [1.0, 2, 3, None, np.nan, 4.5, 6, 0],
        "b": [True, False, True, True, True, None, False, True],
        "y": [13, 15, 0, 0, 0, 0, 13, 21],
    }
    with pytest.warns(talweg.FitWarning, match=r"4 rows .*\(1 in g, 2 in x, 1 in b\)"):
        assert talweg.fit(frame(columns), target="y").coefficients == close([1, 10, 2, 10])


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame({"g": pd.Categorical(GRADES, [*LEVELS, "unused"]), "y": Y}),
        pd.DataFrame({"g": pd.Categorical(GRADES, LEVELS, ordered=True), "y": Y}),
        pl.DataFrame({"g": pl.Series(GRADES, dtype=pl.Enum(LEVELS)), "y": Y}),
        {"g": pl.Series(GRADES, dtype=pl.Enum(LEVELS)), "y": Y},
        {"g": pd.Categorical(GRADES, LEVELS), "y": Y},
        pa.table(
            {"g": pa.DictionaryArray.from_arrays([0, 0, 2, 2, 1, 1], LEVELS, ordered=True), "y": Y}
        ),
    ],
)
def test_a_declared_order_holds(data):
    found = talweg.fit(data, "y ~ g")
    assert found.terms[1:] == ["g[mid]", "g[high]"]
    assert found.coefficients == close([1.1, 1, 4])
    assert pickle.loads(pickle.dumps(found)).predict({"g": GRADES}) == close(MEANS)


@pytest.mark.parametrize("labels", [["well", "ill"], ["ill", "well"]])
def test_a_targets_order_says_which_label_is_1(labels):
    y = ["ill", "ill", "ill", "well"]
    for column in (pd.Categorical(y, labels), pl.Series(y, dtype=pl.Enum(labels))):
        found = talweg.fit({"y": column}, "y ~ 1", loss="logistic")
        assert found.predict({"y": y}) == close([y.count(labels[1]) / 4] * 4)


def test_a_category_of_numbers_or_of_many_levels_stays_one():
    data = pd.DataFrame({"g": pd.Categorical(np.arange(3000) % 1500 / 2), "y": np.arange(3000)})
    found = talweg.fit(data, target="y", standard_errors=False)
    assert found.terms[1:3] == ["g[0.5]", "g[1]"]
    assert found.predict({"g": [0, 1]}) == close([750, 752])


@frames
def test_long_codes_stay_apart(frame):
    columns = {"firm": np.repeat([2**53, 2**53 + 1, 5], 2).tolist(), "y": Y}
    found = talweg.fit(frame(columns), "y ~ factor(firm)")
    assert found.predict(frame(columns)) == close(MEANS)
    assert found.predict(write(columns)) == close(MEANS)


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)),
        *(pa.float16(), pa.float32(), pa.float64()),
    ],
    ids=str,
)
def test_each_type_of_number(kind):
    x = pa.array([9, 1, 2, None, 100, 7]).cast(kind)
    model = talweg.fit({"x": [1, 2], "y": [1, 2]}, "y ~ x - 1")
    assert model.predict(pa.table({"x": x})[1:]) == close([1, 2, np.nan, 100, 7])
    assert model.predict(pa.table({"x": x})[1:3]) == close([1, 2])


@pytest.mark.parametrize("kind", [pa.decimal32(9, 2), pa.decimal64(18, 2), pa.decimal128(38, 25)])
def test_decimals_are_correctly_rounded(kind):
    numbers = [decimal.Decimal(text) for text in ("-0.07", "1234567.89", "0")]
    model = talweg.fit({"x": [1, 2], "y": [1, 2]}, "y ~ x - 1")
    for data in (pa.table({"x": pa.array(numbers, kind)}), {"x": numbers}):
        assert model.predict(data).tolist() == [-0.07, 1234567.89, 0]


DAYS = np.datetime64("2024-01-01") + np.array([0, 1, 3, 7])
STAMPS = pd.to_datetime(DAYS)
DATES = {
    "text": DAYS.astype(str),
    "objects": DAYS.tolist(),
    "timestamps": STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo").tolist(),
    "pandas": pd.Series(STAMPS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
    "Polars": pl.Series(DAYS),
    "date64": pa.array(DAYS).cast(pa.date64()),
    **{unit: pa.array(DAYS.astype(f"M8[{unit}]")) for unit in ("s", "ms", "us", "ns")},
}


@pytest.mark.parametrize("form", DATES)
def test_predict_reads_a_date_as_its_model_did(form):
    model = talweg.fit({"day": DAYS, "y": [1, 3, 7, 15]}, "y ~ day")
    assert model.predict({"day": DATES[form]}) == close([1, 3, 7, 15], 1e-9)
    by_level = talweg.fit({"day": DATES["text"], "y": [1, 3, 7, 15]}, "y ~ day")
    if form != "timestamps":
        assert by_level.predict({"day": DATES[form]}) == close([1, 3, 7, 15])


def test_predict_reads_numbers_as_its_model_did():
    model = talweg.fit({"x": [1, 2], "y": [1, 2]}, "y ~ x - 1")
    assert model.predict({"x": ["01", "2.5", None]}) == close([1, 2.5, np.nan])
    lengths = [datetime.timedelta(hours=36)]
    assert model.predict({"x": lengths}) == model.predict(pl.DataFrame({"x": lengths})) == [1.5]
    with pytest.raises(talweg.InputError, match="holds dates, but"):
        model.predict({"x": DAYS})
    with pytest.raises(talweg.InputError, match="was fitted to dates"):
        talweg.fit({"x": DAYS, "y": range(4)}, "y ~ x").predict({"x": [20240101]})


@pytest.mark.parametrize(
    "frame", [lambda columns: columns["t"][:, None], pd.DataFrame, pl.DataFrame, pa.table]
)
@pytest.mark.parametrize("kind", ["M8[us]", "m8[ns]"])
def test_estimators_refuse_dates_and_durations(frame, kind):
    times = frame({"t": np.arange(4).astype(kind)})
    with pytest.raises(ValueError, match="no one unit"):
        talweg.Regressor().fit(times, [1, 2, 3, 4])
    with pytest.raises(ValueError, match="no one unit"):
        talweg.Regressor().fit(frame({"t": np.arange(4.0)}), [1, 2, 3, 4]).predict(times)


@pytest.mark.parametrize("frame", ["pandas", "pandas objects", "Polars", "pyarrow"])
def test_estimators_refuse_text(frame):
    with pytest.raises(ValueError, match="holds text"):
        talweg.Regressor().fit(FRAMES[frame]({"x": Y, "z": ["01", "02", "10"] * 2}), Y)


def test_a_sparse_pandas_column_is_numbers():
    data = pd.DataFrame(
        {"x": pd.arrays.SparseArray([0.0, 0, 2, 3], fill_value=0), "y": [1, 1, 5, 7]}
    )
    assert talweg.fit(data, "y ~ x").coefficients == close([1, 2])


def test_series_must_share_their_index():
    x = pd.Series([1.0, 2, 3, 4])
    with pytest.raises(talweg.InputError, match="different indexes"):
        talweg.fit({"y": 2 * x, "x": x[::-1]}, "y ~ x")
    assert talweg.fit({"y": 2 * x[::-1], "x": x[::-1]}, "y ~ x").coefficients == close([0, 2])


def test_an_index_is_no_column():
    frame = pd.DataFrame({"x": [1, 2, 4], "y": [3, 5, 9]}, pd.Index([7, 3, 9], name="key"))
    assert talweg.fit(frame, target="y").terms == ["(intercept)", "x"]
    with pytest.warns(talweg.FitWarning, match="index"):
        assert talweg.fit(pa.table(frame), target="y").terms == ["(intercept)", "x"]


def test_masked_is_missing():
    x, y = np.ma.masked_equal([1, 2, -9, 4], -9), np.array([3.0, 5, 0, 9])
    for column in (
        x,
        x * 1.0,
        np.ma.array(["a", "b", "?", "a"], mask=x.mask),
        np.ma.array(DAYS, mask=x.mask),
    ):
        with pytest.warns(talweg.FitWarning, match="1 row"):
            assert talweg.fit({"x": column, "y": y}, "y ~ x").rows == 3
    for arguments in ((x[:, None], y), (y[:, None], x), (y[:, None], y, abs(x))):
        with pytest.raises(ValueError, match=r"NaN|finite"):
            talweg.Regressor().fit(*arguments)
    model = talweg.Regressor().fit(np.ma.array([[1], [2]]), [3, 5])
    assert model.result_.predict(x) == close([3, 5, np.nan, 9])


@frames
def test_a_model_with_no_predictor_answers_each_row(frame):
    columns = {"g": GRADES, "y": Y}
    found = talweg.fit(frame(columns), "y ~ 1")
    assert found.predict(frame(columns)) == close([np.mean(Y)] * 6)
    found.save("m.json")
    assert predictions("m.json", write(columns)) == close([np.mean(Y)] * 6)


@pytest.mark.parametrize(
    ("column", "cause"),
    [
        ([1.5, "n/a", 2], "mixes numbers and text"),
        ([1j, 2, 3], "complex"),
        ([{}, {}, {}], "not hold"),
    ],
)
def test_columns_of_no_one_type_are_refused(column, cause):
    with pytest.raises(talweg.InputError, match=cause):
        talweg.fit({"x": column, "y": [1, 2, 3]}, "y ~ x")


@frames
def test_an_infinity_is_named_beside_a_gap(frame):
    columns = {"b": [1.0, None, 2, 5], "a": [1.0, 2, 3, np.inf], "y": [1.0, 2, 4, 3]}
    model = talweg.fit({"a": [0, 1, 0], "b": [0, 0, 1], "y": [0, 1, 2]}, "y ~ a + b")
    for call in (lambda data: talweg.fit(data, "y ~ a + b"), model.predict):
        with pytest.raises(talweg.InputError, match="row 4, column a"):
            call(frame(columns))


def test_a_stream_that_fails_is_named():
    def batches():
        yield pa.record_batch({"y": Y})
        raise OSError("the line went dead")

    with pytest.raises(talweg.InputError, match="went dead"):
        talweg.fit(pa.RecordBatchReader.from_batches(pa.schema({"y": "f8"}), batches()), "y ~ 1")


def test_arrow_memory_is_given_back():
    gc.collect()
    before = pa.total_allocated_bytes()
    table = pa.table({"g": GRADES, "x": [1.0, 2, 3, 4, 5, 7], "y": Y})
    found = talweg.fit(table, target="y")
    with pytest.raises(talweg.InputError):
        talweg.fit(table, target="z")
    del table
    gc.collect()
    assert (pa.total_allocated_bytes(), found.rows) == (before, 6)


def test_pandas_needs_no_pyarrow():
    program = """
import sys
sys.modules["pyarrow"] = None
import pandas as pd, talweg
frame = pd.DataFrame({"z": ["01", "02"] * 2, "n": pd.array([0, 0, 1, 1]), "y": [1, 3, 5, 7]})
print(talweg.fit(frame.set_axis([9, 4, 2, 1]), target="y").coefficients.round(9).tolist())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[1.0, 2.0, 4.0]\n", done.stderr


def test_float32_columns_are_judged_by_their_own_digits(random):
    a, b, noise = random.normal(size=(3, 500)).astype(np.float32)
    columns = {"a": a, "b": b, "c": a + b, "y": a + noise}
    for frame in (dict, pd.DataFrame, pl.DataFrame, in_chunks):
        with pytest.warns(talweg.FitWarning, match="dependent"):
            assert abs(talweg.fit(frame(columns), target="y").coefficients).max() < 2


@pytest.mark.parametrize("text", ["x,y\n1,2\n2,4\n3,7\nit's,1\n", "x,y\n1,2\n2,4\n3,7\n1,2,3\n"])
def test_a_suggested_keyword_works_when_pasted(text):
    with pytest.raises(talweg.InputError) as caught:
        talweg.fit(write(text), target="y")
    keywords = eval("dict({})".format(re.search("`(.+?=.+?)`", str(caught.value))[1]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", talweg.FitWarning)
        assert talweg.fit("data.csv", target="y", **keywords).rows == 3


def test_a_pickled_error_keeps_its_result():
    with pytest.raises(talweg.FitError) as caught:
        talweg.fit({"x": range(6), "y": Y}, "y ~ x", method="plain", step=9)
    before, after = caught.value, pickle.loads(pickle.dumps(caught.value))
    assert (str(after), str(after.result)) == (str(before), str(before.result))
    assert after.result.status == "diverged"
    assert after.result.coefficients.tolist() == before.result.coefficients.tolist()


@pytest.mark.parametrize("columns", [3, 20])
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_columns_that_lie_apart_fit_as_one_array(random, columns, kind):
    x = random.normal(size=(3001, columns)).astype(kind)
    y = x.sum(axis=1) + random.normal(size=3001)
    room = np.empty((3 * columns + 1) * 3001, kind)
    starts = random.permutation(columns) * 9003 + random.integers(3000, size=columns)
    apart = {f"x{j}": room[start : start + 3001] for j, start in enumerate(starts)}
    for j, column in enumerate(apart.values()):
        column[:] = x[:, j]
    for options in ({}, {"loss": "huber"}, {"degree": 2, "alpha": 0.1}):
        found = talweg.fit(apart | {"y": y}, target="y", **options).coefficients
        assert found[1:] == close(talweg.Regressor(**options).fit(x, y).coef_, 1e-8)
    found = talweg.tune(apart | {"y": y}, target="y").best["error"]
    assert found == close(talweg.RegressorCV().fit(x, y).result_.best["error"])
