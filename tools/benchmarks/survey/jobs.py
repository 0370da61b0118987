"""The survey's jobs, and their data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

LOSSES = {"squared": 8, "logistic": 4, "poisson": 2, "gamma": 1, "tweedie": 1, "multinomial": 2}
L1_RATIOS = {"none": 0.0, "ridge": 0.0, "lasso": 1.0, "elastic net": 0.5}
PATH_LENGTH = 20
FOLDS = 5
PLAIN_STEPS = 2000


@dataclass(frozen=True)
class Job:
    loss: str
    penalty: str
    method: str
    batch: str
    storage: str
    interface: str
    correlation: float
    raw_units: bool
    rows: int
    columns: int
    members: int  # Targets, groups or resamples.
    seed: int

    def __str__(self) -> str:
        words = [self.loss, self.penalty, f"{self.rows:,} x {self.columns:,}", self.storage]
        words += [f"r = {self.correlation}"] * (self.storage != "sparse")
        words += ["raw units"] * self.raw_units + ["plain steps"] * (self.method == "plain")
        words += [f"{self.members:,} {self.batch}"] * (self.members > 1)
        return ", ".join([*words, *["tuned"] * (self.batch == "path"), self.interface])

    @property
    def l1_ratio(self) -> float:
        return L1_RATIOS[self.penalty]


def draw_job(random: np.random.Generator) -> Job:
    def pick(weights: dict[Any, int]) -> Any:
        chances = np.array(list(weights.values())) / sum(weights.values())
        return list(weights)[random.choice(len(weights), p=chances)]

    def between(low: float, high: float) -> float:
        return float(np.exp(random.uniform(np.log(low), np.log(high))))

    loss = pick(LOSSES)
    penalty = "ridge" if loss == "multinomial" else pick(dict.fromkeys(L1_RATIOS, 1))
    smooth = loss == "squared" and L1_RATIOS[penalty] == 0
    batches = {"path": 3 * (penalty != "none"), "targets": 2 * smooth, "groups": 1, "resamples": 1}
    batch = pick({"single": 7} | batches)
    interface = pick({"estimator": 3 * (batch != "groups"), "frame": 1, "command": 1})
    interface = "estimator" if batch == "targets" else interface
    layouts = {"by rows": 3, "by columns": 2, "float32": 1}
    layouts["sparse"] = 2 * (penalty != "none" and batch == "single")
    storage = pick(layouts) if interface == "estimator" else "by columns"
    plain = smooth and batch == "single" and storage != "sparse" and random.random() < 0.2

    # About what the best peer does in that time, counted in entries of the design.
    work = between(0.01, 5) * 4e7 / (1 if smooth else 3 if loss == "squared" else 8)
    work /= {"path": 3 if loss == "squared" else 30}.get(batch, 1) * (
        (4 if interface == "command" else 1) * (4 if loss == "multinomial" else 1)
    )
    members = 1 if batch in ("single", "path") else round(between(30, 1000))
    work /= {"resamples": members, "targets": 1 + members / 30}.get(batch, 1)
    columns = round(between(2, 12) if batch == "groups" else between(3, 1000))
    rows = round(work / columns / (1 + columns / 200))
    if storage == "sparse":
        rows = round(work / 100)
        columns = round(between(0.05, 1) * rows) + 100
    # Without a penalty, too few rows have no single optimum.
    least = 200 if penalty != "none" and batch in ("single", "path") else 40 * columns + 200
    rows = max(rows, least * (members if batch == "groups" else 1))
    rows -= rows % members if batch == "groups" else 0
    raw_units = penalty == "none" and not plain and storage != "float32" and random.random() < 0.5
    return Job(
        *(loss, penalty, "plain" if plain else "auto", batch, storage, interface),
        *(pick({0.0: 1, 0.5: 2, 0.95: 1}), raw_units, rows, columns, members),
        seed=int(random.integers(2**31)),
    )


@dataclass
class Data:
    job: Job
    x: Any
    y: np.ndarray
    alpha: float

    def objective(self, coefficients: np.ndarray) -> float:
        """Of one fit, with a row for each label and the intercept first. It is near 1 in size."""
        rows = np.atleast_2d(coefficients).astype(float)
        margins, y = np.squeeze(self.x @ rows[:, 1:].T + rows[:, 0]), self.y
        if self.job.loss == "multinomial":
            losses = logsumexp(margins, axis=1) - margins[np.arange(len(y)), y.astype(int)]
        else:
            losses = {
                "squared": lambda: (margins - y) ** 2 / 2,
                "logistic": lambda: np.logaddexp(0, margins) - y * margins,
                "poisson": lambda: np.exp(margins) - y * margins + 1,
                "gamma": lambda: y * np.exp(-margins) + margins,
                "tweedie": lambda: 2 * (y * np.exp(-margins / 2) + np.exp(margins / 2)),
            }[self.job.loss]()
        sizes, ratio = np.abs(rows[:, 1:]), self.job.l1_ratio
        return float(
            losses.mean() + self.alpha * (ratio * sizes + (1 - ratio) * sizes**2 / 2).sum()
        )


def predictors(job: Job, random: np.random.Generator) -> Any:
    if job.storage == "sparse":  # A few columns are common, and most are rare, as words are.
        places = (job.columns * random.random((job.rows, 30)) ** 3).astype(np.int32)
        starts = np.arange(0, places.size + 1, 30, dtype=np.int32)
        shape = (job.rows, job.columns)
        x = sparse.csr_matrix((random.random(places.size), places.ravel(), starts), shape)
        x.sum_duplicates()
        return x
    x = random.standard_normal((job.rows, job.columns)) * np.sqrt(1 - job.correlation)
    return x + np.sqrt(job.correlation) * random.standard_normal((job.rows, 1))


def make_data(job: Job) -> Data:
    random = np.random.default_rng(job.seed)
    x = predictors(job, random)
    width = 5 if job.loss == "multinomial" else job.members if job.batch == "targets" else 1
    used = max(2, min(job.columns, job.rows) // 10)
    signal = x[:, :used] @ random.standard_normal((used, width))
    signal = np.squeeze((signal - signal.mean(axis=0)) / signal.std(axis=0))
    means = np.exp(signal / 2)
    y = {
        "squared": lambda: signal + random.standard_normal(signal.shape),
        "logistic": lambda: random.binomial(1, expit(signal)),
        "poisson": lambda: random.poisson(means),
        "gamma": lambda: random.gamma(2, means / 2),
        "tweedie": lambda: random.gamma(random.poisson(np.sqrt(means)), np.sqrt(means)),
        "multinomial": lambda: (signal + random.gumbel(size=signal.shape)).argmax(axis=1),
    }[job.loss]()
    if job.raw_units:
        x = (x + random.uniform(0, 20, job.columns)) * 10 ** random.uniform(-2, 3, job.columns)
    if job.interface == "command":
        x, y = x.round(6), np.maximum(y.round(6), 1e-6) if job.loss == "gamma" else y.round(6)
    if job.storage != "sparse":
        order = "F" if job.storage == "by columns" else "C"
        x = np.asarray(x, np.float32 if job.storage == "float32" else float, order)  # type: ignore[call-overload]
    strength = 10 ** random.uniform(-3, -1.5) / (30 if job.storage == "sparse" else 1)
    return Data(job, x, y.astype(float), 0 if job.penalty == "none" else strength)
