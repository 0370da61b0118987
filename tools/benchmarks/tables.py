"""Generated CSV files."""

from pathlib import Path

import numpy as np
import polars as pl

PIECE = 250_000


def numbers(folder: Path, rows: int) -> Path:
    """Columns x1 to x19 and y, at 200 bytes a row."""
    path = folder / f"numbers-{rows}.csv"
    if path.exists():
        return path
    random = np.random.default_rng(rows)
    with path.open("wb") as file:
        for first in range(0, rows, PIECE):
            values = random.standard_normal((min(PIECE, rows - first), 20))
            values[:, -1] += values[:, :4].sum(axis=1)
            frame = pl.DataFrame(values, [f"x{j}" for j in range(1, 20)] + ["y"])
            frame.write_csv(file, include_header=first == 0, float_precision=7)
    return path


def sales(folder: Path, rows: int) -> Path:
    """Two numbers, two categories, a price and a label."""
    path = folder / f"sales-{rows}.csv"
    if path.exists():
        return path
    random = np.random.default_rng(rows)
    area, age = random.lognormal(4.7, 0.4, rows).round(1), random.integers(90, size=rows)
    town, kind = random.integers(23, size=rows), random.integers(4, size=rows)
    price = area * (2 + kind / 5) + 3 * town - age + 20 * random.standard_normal(rows)
    columns = {
        "area": area,
        "age": age,
        "town": pl.Series([f"town {k:02}" for k in range(23)])[town],
        "kind": pl.Series(["flat", "house", "loft", "villa"])[kind],
        "sold": (price + 80 * random.logistic(size=rows) < 250).astype(int),
        "price": price.round(2),
    }
    pl.DataFrame(columns).write_csv(path)
    return path
