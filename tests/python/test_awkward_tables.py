"""Random tables of awkward labels and codes keep every row and every level, however they come."""

import csv
import gzip
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import talweg
from program import close, needs_arrow, write

pytestmark = pytest.mark.filterwarnings("ignore::talweg.FitWarning")

NAMES = ["Total", "Total Oil", "Sum", "Subtotal", "Grand total", "# 10 screw", "#1", "#ff0000"]
NAMES += ["Source: a survey", ">>end<<", "g", "x", "sep=;", "a,b", "a;b", 'say "so"', "5'11\""]
NAMES += ["two\nlines", "Zürich", "東京", ".", "***", ":", "-", "Na", "None", "N.A.", "$", "=1+1"]
CODES = [["AA", "Aa", "aa"], ["mW", "MW"], ["AaBb", "AABB", "aabb"], ["b", "B"], ["t1", "T1"]]
NUMERALS = ["3.1", "3.10", "3.9", "01", "001", "1e0", "9007199254740992", "9007199254740993", "-0"]
NUMERALS += ["10%", "$10", "2024-01-05", "2024/01/05"]
WORDS = ["Dale", "dale", "DALE", "Zu\u0308rich"]
GAPS = ["NA", "null", "n/a", "?", "#N/A", "NaN"]
SPACES = ["", " ", " Dale", "Dale "]


def awkward_table(random, pools):
    """Each level has its own mean, so a merged level or a lost row shows in the fit."""
    levels = [*CODES[random.integers(len(CODES))]]
    if NUMERALS in pools and random.random() < 0.25:
        levels, pools = NUMERALS[:2], [NUMERALS[2:9]]
    for pool in pools:
        levels += random.choice(pool, random.integers(1, min(len(pool), 6)), replace=False).tolist()
    rows = int(random.choice([3 * len(levels), 300, 5000]))
    which = random.permutation(np.arange(rows) % len(levels))
    x = random.normal(size=rows).round(3)
    columns = {"g": [levels[k] for k in which], "x": x.tolist(), "y": (10 * which + 2 * x).tolist()}
    return levels, {name: columns[name] for name in random.permutation(list(columns)).tolist()}


def expect_everything(data, term, levels, columns, **options):
    found = talweg.fit(data, f"y ~ x + {term} - 1", **options)
    assert (found.rows, found.rows_dropped) == (len(columns["y"]), 0)
    expected = {"x": 2} | {f"g[{level}]": 10 * k for k, level in enumerate(levels)}
    assert dict(zip(found.terms, found.coefficients, strict=True)) == pytest.approx(
        expected, abs=1e-8
    )
    found.save("m.json")
    assert talweg.load("m.json").predict(data) == close(columns["y"], 1e-7)


@pytest.mark.parametrize("seed", range(150))
def test_from_text(seed):
    random = np.random.default_rng(seed)
    term = random.choice(["g", "factor(g)"])
    pools = [NAMES, GAPS] if term == "g" else [NAMES, GAPS, NUMERALS, WORDS]
    levels, columns = awkward_table(random, pools)
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=random.choice([",", ";", "\t"]),
        lineterminator=random.choice(["\n", "\r\n"]),
        quoting=int(quoting),
    ).writerows([columns, *zip(*columns.values(), strict=True)])
    contents = text.getvalue().encode()
    data = write(gzip.compress(contents) if random.random() < 0.2 else contents)
    bare = GAPS if quoting == csv.QUOTE_MINIMAL else []
    expect_everything(data, term, levels, columns, not_missing=bare, decimal=".")


def as_parquet(columns):
    pq.write_table(pa.table(columns), "data.parquet", row_group_size=100)
    return "data.parquet"


@pytest.mark.parametrize(
    "frame",
    [
        dict,
        lambda columns: {name: np.array(values) for name, values in columns.items()},
        pd.DataFrame,
        lambda columns: pd.DataFrame(columns, dtype=object),
        lambda columns: pd.DataFrame(columns).astype({"g": "category"}),
        pl.DataFrame,
        lambda columns: pl.DataFrame(columns).cast({"g": pl.Categorical}),
        lambda columns: pl.DataFrame(columns).cast({"g": pl.Enum(sorted(set(columns["g"])))}),
        pa.table,
        lambda columns: pa.Table.from_batches(pa.table(columns).to_batches(7)),
        pytest.param(as_parquet, marks=needs_arrow),
    ],
    ids=range(11),
)
def test_from_each_kind_of_frame(frame):
    for seed in range(20):
        random = np.random.default_rng(seed)
        levels, columns = awkward_table(random, [NAMES, GAPS, NUMERALS, WORDS, SPACES])
        expect_everything(frame(columns), "g", levels, columns)
