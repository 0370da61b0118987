"""Fits with standard errors: robust ones beside statsmodels, and classical ones beside none."""

from typing import Any

import numpy as np
import statsmodels.api as sm

import talweg

from .interfaces import in_python
from .timing import Report, timed

ROWS = 1_000_000


def robust(report: Report) -> None:
    random = np.random.default_rng(20)
    x = random.standard_normal((ROWS, 20))
    y = x.sum(axis=1) + random.standard_normal(ROWS) * np.abs(x[:, 0])
    firms = random.integers(0, 10_000, ROWS)
    both = np.column_stack([firms, random.integers(0, 20, ROWS)])
    design = sm.add_constant(x)

    def compare(name: str, errors: str, cluster: Any, goal: float, **theirs: Any) -> None:
        estimator = talweg.Regressor(backend="cpu", errors=errors)
        report.compare(
            f"{name} errors, {ROWS:,} x 20",
            timed(lambda: estimator.fit(x, y, cluster=cluster).result_.standard_errors),
            {"statsmodels": (timed(lambda: sm.OLS(y, design).fit(**theirs).bse), goal)},
            1e-10,
        )

    compare("HC3", "hc3", None, 20, cov_type="HC3")
    for name, groups in (("Clustered", firms), ("Two-way clustered", both)):
        compare(name, "hc1", groups, 20, cov_type="cluster", cov_kwds={"groups": groups})


def classical(report: Report, work: str, shape: tuple[int, int], degree: int) -> None:
    if not report.wants(work := f"Classical errors, {work}"):
        return
    random = np.random.default_rng(degree)
    x = random.uniform(-1, 1, shape)
    y = np.cos(6 * x[:, 0]) + 0.1 * random.standard_normal(len(x))
    # Adding at most a third is a ratio of 0.75.
    peers = {"talweg, without them": (in_python(x, y, degree=degree), 0.75)}
    report.compare(work, in_python(x, y, degree=degree, standard_errors=True), peers, 1e-9)


def run(report: Report) -> None:
    robust(report)
    classical(report, f"{ROWS:,} x 100", (ROWS, 100), 1)
    classical(report, "degree 14 on 10,000,000 rows", (10_000_000, 1), 14)
