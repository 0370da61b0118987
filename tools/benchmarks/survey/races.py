"""Times one of the survey's jobs in talweg, and in each peer that reaches the same objective."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

import talweg

from ..interfaces import command
from ..objectives import ACCURACY
from .jobs import FOLDS, PATH_LENGTH, PLAIN_STEPS, Data
from .peers import Solver, solvers_for

PLAIN_STEP = 1e-3


@dataclass
class Race:
    ours: float
    peers: dict[str, float]

    def ratio(self, prefix: str = "") -> float | None:
        """To the fastest of the peers with such a name."""
        times = [seconds for name, seconds in self.peers.items() if name.startswith(prefix)]
        return min(times) / self.ours if times else None


def seconds_of(work: Callable[[], Any]) -> float:
    """The best of up to five runs, or of as many as start within a second."""
    best, began = np.inf, time.perf_counter()
    for _ in range(5):
        time.sleep(0.02)  # The last one's threads spin for a while before they sleep.
        start = time.perf_counter()
        work()
        best = min(best, time.perf_counter() - start)
        if time.perf_counter() - began > 1:
            break
    return float(best)


def strengths(data: Data) -> np.ndarray:
    count = PATH_LENGTH if data.job.batch == "path" else 1
    return np.asarray(data.alpha * np.geomspace(1, 100, count)[::-1])


def options_of(data: Data) -> dict[str, Any]:
    job = data.job
    options: dict[str, Any] = {"loss": job.loss.replace("multinomial", "logistic")}
    options |= {"alpha": data.alpha, "l1_ratio": job.l1_ratio, "standardize": False}
    if job.method == "plain":
        options |= {"method": "plain", "steps": PLAIN_STEPS, "step": PLAIN_STEP}
    return options


def fit_arrays(data: Data, tuned: bool = False, **more: Any) -> Any:
    options = options_of(data) | more
    labels = options["loss"] == "logistic" and options.pop("loss")
    if tuned:
        del options["alpha"]
        make = talweg.ClassifierCV if labels else talweg.RegressorCV
        return make(alphas=strengths(data), **options).fit(data.x, data.y)
    return (talweg.Classifier if labels else talweg.Regressor)(**options).fit(data.x, data.y)


def our_call(data: Data, frame: pl.DataFrame, file: Path) -> Callable[[], Any]:
    job = data.job
    tuned = job.batch == "path"
    more = {"resamples": {"bootstrap": job.members}, "groups": {"by": "g"}}.get(job.batch, {})
    if job.interface == "estimator":
        return lambda: fit_arrays(data, tuned, **more)  # type: ignore[arg-type]
    options = options_of(data) | more | {"alpha": strengths(data) if tuned else data.alpha}  # type: ignore[operator]
    if job.interface == "frame":
        return lambda: (talweg.tune if tuned else talweg.fit)(frame, "y ~ .", **options)
    del options["standardize"]
    words = ["tune" if tuned else "fit", file, "--target", "y", "--no-standardize", "--json"]
    for name, value in options.items():
        flag = "--" + name.replace("alpha", "lambda").replace("_", "-")
        words += [flag, ",".join(map(str, np.atleast_1d(value)))]
    return lambda: json.loads(command(*words))


def one_member(data: Data) -> tuple[Data, float]:
    """The part of the job that a peer repeats, and how many times."""
    job = data.job
    count = {"path": job.rows - job.rows // FOLDS, "groups": job.rows // job.members}.get(job.batch)
    if count is None:
        return data, job.members + 1 if job.batch == "resamples" else 1
    x = np.array(data.x[:count], order="F" if job.storage == "by columns" else "C")
    return replace(data, x=x, y=data.y[:count]), FOLDS if job.batch == "path" else job.members


def peer_seconds(solver: Solver, part: Data, least: float, limit: float) -> float | None:
    """At the loosest tolerance that reaches the objective, unless that takes over the limit."""
    alphas = strengths(part)
    first = replace(part, y=part.y[:, 0]) if part.y.ndim == 2 else part
    for tol in 10.0 ** -np.arange(3, 16):
        start = time.perf_counter()
        found = solver(part.x, part.y, alphas, tol)
        seconds = time.perf_counter() - start
        if first.objective(found[:1] if part.y.ndim == 2 else found) <= least * (1 + ACCURACY):
            again = partial(solver, part.x, part.y, alphas, tol)
            return seconds_of(again) if seconds < 1 else seconds
        if seconds > limit:
            return seconds  # It is at least this slow.
    return None


def plain_steps(data: Data) -> np.ndarray:
    x = np.column_stack([np.ones(len(data.y)), data.x])
    gram, moment = x.T @ x / len(x), x.T @ data.y / len(x)
    gram[1:, 1:] += data.alpha * np.eye(len(gram) - 1)
    weights = np.zeros(len(gram))
    for _ in range(PLAIN_STEPS):
        weights -= PLAIN_STEP * (gram @ weights - moment)
    return weights


def stacked_groups(data: Data) -> np.ndarray:
    x = np.column_stack([np.ones(len(data.y)), data.x])
    x = x.reshape(data.job.members, -1, x.shape[1])
    ridge = data.alpha * x.shape[1] * np.diag(np.arange(x.shape[2]) > 0)
    return np.linalg.solve(x.mT @ x + ridge, x.mT @ data.y.reshape(len(x), -1, 1))


def run_race(data: Data, folder: Path) -> Race:
    job, file, frame, reading = data.job, folder / "data.csv", pl.DataFrame(), 0.0
    if job.interface != "estimator":
        columns = {f"x{j}": data.x[:, j].copy() for j in range(job.columns)} | {"y": data.y}
        if job.batch == "groups":
            columns["g"] = np.arange(job.rows) // (job.rows // job.members)
        frame = pl.DataFrame(columns)
        reading = seconds_of(frame.to_numpy)
    if job.interface == "command":
        frame.write_csv(file)
        reading += seconds_of(lambda: pl.read_csv(file))
    ours = seconds_of(our_call(data, frame, file))
    if job.method == "plain":
        return Race(ours, {"NumPy": reading + seconds_of(lambda: plain_steps(data))})

    part, repeats = one_member(data)
    first = replace(part, y=part.y[:, 0]) if part.y.ndim == 2 else part
    least = first.objective(fit_arrays(first).result_.coefficients)
    peers: dict[str, float] = {}
    for name, solver in solvers_for(job).items():
        seconds = peer_seconds(solver, part, least, max(1, 30 * ours / repeats))
        if seconds is not None:
            peers[name] = reading + seconds * repeats
    if job.batch == "groups" and "NumPy" in peers:
        peers["NumPy"] = reading + seconds_of(lambda: stacked_groups(data))
    return Race(ours, peers)
