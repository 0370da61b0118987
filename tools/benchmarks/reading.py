"""Reading a table and fitting it, in the forms in which people save them."""

import gzip
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import talweg

from . import tables
from .fits import normal_equations
from .interfaces import fit_command
from .timing import Report, Timed, timed


def with_ones(frame: pl.DataFrame) -> np.ndarray:
    return np.asarray(frame.select(pl.lit(1.0).alias("one"), pl.all()).to_numpy())


def frame_fit(frame: pl.DataFrame) -> np.ndarray:
    return normal_equations(with_ones(frame.drop("y")), frame["y"].to_numpy(), 0)


def polars_fit(path: Path, **options: Any) -> np.ndarray:
    return frame_fit(pl.read_csv(path, **options).drop_nulls())


def our_fit(data: Any) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", talweg.FitWarning)
        return talweg.fit(data, target="y", backend="cpu", standard_errors=False).coefficients


def random_frame(rows: int, columns: int) -> pl.DataFrame:
    values = np.random.default_rng(rows).standard_normal((rows, columns))
    values[:, -1] += values[:, :4].sum(axis=1)
    return pl.DataFrame(values, [f"x{j}" for j in range(1, columns)] + ["y"])


def commands(report: Report, folder: Path) -> None:
    for rows, used in ((1_000_000, None), (1_000_000, ["x3", "x11", "y"]), (10_007, None)):
        work = f"fit, CSV of {rows:,} x 20" + (", 3 columns used" if used else "")
        if not report.wants(work):
            continue
        path = tables.numbers(folder, rows)
        ours = fit_command("fit", path, "--formula", "y ~ x3 + x11" if used else "y ~ .")
        peer = timed(partial(polars_fit, path, columns=used))
        report.compare(work, ours, {"Polars and NumPy": (peer, 2)}, 1e-10)


def forms(report: Report, folder: Path) -> None:
    tall, path = random_frame(300_007, 12), folder / "form.csv"
    rounded = tall.select(pl.all().round(5))
    gaps = rounded.select(pl.when(pl.col(name).abs() > 0.025).then(name) for name in tall.columns)
    european: dict[str, Any] = {"separator": ";", "decimal_comma": True}
    # How each is written, and what Polars must be told.
    cases: dict[str, tuple[Callable[[], Any], dict[str, Any]]] = {
        "10,007 x 20": (lambda: random_frame(10_007, 20).write_csv(path, float_precision=7), {}),
        "5,003 x 701": (lambda: random_frame(5003, 701).write_csv(path, float_precision=5), {}),
        "300,007 x 12, all digits": (lambda: tall.write_csv(path), {}),
        "300,007 x 12, exponents": (
            lambda: np.savetxt(
                path, tall, delimiter=",", header=",".join(tall.columns), comments=""
            ),
            {},
        ),
        "300,007 x 12, quoted": (lambda: rounded.write_csv(path, quote_style="always"), {}),
        "300,007 x 12, 2% NA": (
            lambda: gaps.write_csv(path, null_value="NA"),
            {"null_values": "NA"},
        ),
        "300,007 x 12, decimal commas": (lambda: rounded.write_csv(path, **european), european),
        "300,007 x 12, gzipped": (
            lambda: path.write_bytes(gzip.compress(rounded.write_csv().encode(), 6)),
            {},
        ),
    }
    for name, (write, options) in cases.items():
        if report.wants(work := f"talweg.fit, CSV of {name}"):
            write()
            peer = timed(partial(polars_fit, path, **options))
            report.compare(
                work, timed(partial(our_fit, path)), {"Polars and NumPy": (peer, 2)}, 1e-10
            )


def in_one_array(frame: pl.DataFrame) -> pl.DataFrame:
    """Columns that lie at even distances in memory, and so are fitted in place."""
    return pl.DataFrame(dict(zip(frame.columns, frame.to_numpy(order="fortran").T, strict=True)))


def frames(report: Report) -> None:
    for rows, columns in ((300_007, 12), (1_000_000, 20)):
        work = f"talweg.fit, Polars frame of {rows:,} x {columns}"
        if not report.wants(over_array := f"{work}, over one array"):
            continue
        even = in_one_array(random_frame(rows, columns))
        # Out of order, since an allocator may happen to space separate columns evenly.
        scattered = even.select("x2", pl.exclude("x2"))
        for name, frame in ((work, scattered), (over_array, even)):
            peers = {"Polars and NumPy": (timed(partial(frame_fit, frame)), 2)}
            report.compare(name, timed(partial(our_fit, frame)), peers, 1e-10)


def parquet(report: Report, folder: Path) -> None:
    """The goal is to add at most 30% to Arrow's own read and a fit of columns in memory."""
    works = [f"{caller}, Parquet of 1,000,000 x 20" for caller in ("talweg.fit", "fit")]
    if not any(map(report.wants, works)):
        return
    frame, path = in_one_array(random_frame(1_000_000, 20)), folder / "numbers.parquet"
    pq.write_table(frame.to_arrow(), path)
    read, fit = timed(lambda: pq.read_table(path).num_rows), timed(partial(our_fit, frame))

    def floor() -> Timed:
        fitted = fit()
        return Timed(read().seconds + fitted.seconds, fitted.answer)

    contenders = (timed(partial(our_fit, path)), fit_command("fit", path, "--target", "y"))
    for work, ours in zip(works, contenders, strict=True):
        report.compare(work, ours, {"Arrow's read, and our fit": (floor, 0.77)}, 1e-10)


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        commands(report, Path(folder))
        forms(report, Path(folder))
        frames(report)
        parquet(report, Path(folder))
