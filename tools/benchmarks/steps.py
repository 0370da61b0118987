"""Real steps of the textbook loop."""

from typing import Any

import jax
import numpy as np

from .interfaces import in_python, only_reading
from .timing import Report, Timed, per_step, timed

jax.config.update("jax_enable_x64", True)
PLAIN: dict[str, Any] = {"method": "plain", "reduction": "sum"}


@jax.jit
def jax_loop(gram: Any, moment: Any, step: float, steps: int) -> Any:
    start = jax.numpy.zeros_like(moment)
    return jax.lax.fori_loop(0, steps, lambda _, w: w - step * (gram @ w - moment), start)


def numpy_loop(terms: np.ndarray, y: np.ndarray, step: float, steps: int) -> np.ndarray:
    weights = np.zeros(terms.shape[1])
    for _ in range(steps):
        weights -= step * (terms.T @ (terms @ weights - y))
    return weights


def small(
    report: Report,
    work: str,
    x: np.ndarray,
    terms: np.ndarray,
    y: np.ndarray,
    goals: tuple[float, float],
) -> None:
    gram, moment = terms.T @ terms, terms.T @ y
    step = 1 / np.linalg.eigvalsh(gram)[-1] / (1 if x.ndim == 1 else 1e6)
    degree = terms.shape[1] - 1 if x.ndim == 1 else 1

    def ours(steps: int) -> Timed:
        return in_python(x, y, degree=degree, step=step, steps=steps, gradient="gram", **PLAIN)()

    def with_jax(steps: int) -> Timed:
        return timed(lambda: np.asarray(jax_loop(gram, moment, step, steps)))()

    def with_numpy(steps: int) -> Timed:
        return timed(lambda: numpy_loop(terms, y, step, steps))()

    many = 400_000_000 // max(terms.shape[1], 12) ** 2
    report.compare(
        work,
        per_step(ours, 1000, many),
        {
            "JAX, compiled Gram loop": (per_step(with_jax, 1000, many // 5), goals[0]),
            "NumPy loop": (per_step(with_numpy, 1000, 11_000), goals[1]),
        },
        1e-11,
    )


def from_rows(report: Report, rows: int, columns: int, order: Any) -> None:
    work = f"One step from rows, {rows:,} x {columns}, by {'rows' if order == 'C' else 'columns'}"
    if not report.wants(work):
        return
    random = np.random.default_rng(2)
    x = np.asarray(random.standard_normal((rows, columns)), order=order)
    y = x[:, 0] + random.standard_normal(rows)
    step = 0.01 / rows

    def ours(steps: int) -> Timed:
        return in_python(
            x, y, fit_intercept=False, step=step, steps=steps, gradient="rows", **PLAIN
        )()

    def with_numpy(steps: int) -> Timed:
        return timed(lambda: numpy_loop(x, y, step, steps))()

    report.compare(
        work,
        per_step(ours, 1, 21),
        {
            "NumPy": (per_step(with_numpy, 1, 6), 2),
            "only reading the data": (only_reading(x, y), 0.85),
        },
        1e-11,
    )


def run(report: Report) -> None:
    x = np.linspace(-2, 2, 100)
    y = x**5 - 6 * x**3 + 6 * x + 4 * np.cos(6 * x) + 8
    for degree in (14, 3, 7, 10, 16, 23):
        terms = np.vander(x, degree + 1, increasing=True)
        small(
            report, f"One step, degree {degree}", x, terms, y, (5, 200) if degree == 14 else (2, 2)
        )
    random = np.random.default_rng(1)
    for width in (32, 33, 48, 64):
        columns = random.standard_normal((100, width - 1))
        terms = np.column_stack([np.ones(100), columns])
        small(report, f"One step, {width} weights", columns, terms, y, (2, 2))
    for order in "CF":
        from_rows(report, 1_000_000, 100, order)
