"""Many fits at once: paths, folds, groups, targets and resamples."""

import numpy as np
import polars as pl
import polars_ds as pds
from himalaya.ridge import RidgeCV as HimalayaRidgeCV
from sklearn.linear_model import LassoCV, LogisticRegression, RidgeCV
from sklearn.model_selection import KFold, LeaveOneOut

import talweg

from .glmnet import cv_glmnet
from .objectives import correlated
from .timing import Contender, Report, Timed, timed

FOLDS = KFold(5, shuffle=True, random_state=0)


def noisy(signal: np.ndarray, scale: float = 0.5) -> np.ndarray:
    return np.asarray(signal + scale * np.random.default_rng(1).standard_normal(signal.shape))


def labels_of(signal: np.ndarray) -> np.ndarray:
    return np.asarray(signal + np.random.default_rng(1).logistic(size=signal.size) > 0, np.float64)


def errors(x: np.ndarray, y: np.ndarray, **options: object) -> Contender:
    """The held-out error of each candidate."""
    model = talweg.RegressorCV(backend="cpu", **{"cv": FOLDS, **options})
    return timed(lambda: [each["error"] for each in model.fit(x, y).result_.candidates])


def ridge_path(report: Report, rows: int, columns: int) -> None:
    work = f"Ridge, 5 folds x 100 lambdas, {rows:,} x {columns:,}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.5)
    y, alphas = noisy(signal), np.geomspace(1e2, 1e-5, 100)

    def with_eigh() -> np.ndarray:
        gram, moment, sums, found = x.T @ x, x.T @ y, x.sum(axis=0), []
        for _, held in FOLDS.split(x):
            part, count = x[held], rows - len(held)
            mean, level = (sums - part.sum(axis=0)) / count, (y.sum() - y[held].sum()) / count
            values, vectors = np.linalg.eigh((gram - part.T @ part) / count - np.outer(mean, mean))
            rotated = vectors.T @ ((moment - part.T @ y[held]) / count - level * mean)
            slopes = vectors @ (rotated[:, None] / (values[:, None] + alphas))
            found.append(
                ((part @ slopes - mean @ slopes + level - y[held, None]) ** 2).mean(axis=0)
            )
        return np.asarray(np.mean(found, axis=0))

    ours = errors(x, y, alphas=alphas, standardize=False)
    report.compare(work, ours, {"NumPy, eigh for each fold": (timed(with_eigh), 2)}, 1e-8)


def lasso_path(report: Report, rows: int, columns: int) -> None:
    work = f"5 folds x 100 lambdas, {rows:,} x {columns:,}, r = 0.9"
    if not report.wants(f"Lasso and p = 1.5, {work}"):
        return
    x, signal = correlated(rows, columns, 0.9)
    y, alphas = noisy(signal), np.geomspace(1, 1e-4, 100)
    lasso = LassoCV(alphas=alphas, cv=FOLDS, n_jobs=-1)
    peer = timed(lambda: lasso.fit(x, y).mse_path_.mean(axis=1))
    ours = errors(x, y, alphas=alphas, p=1, standardize=False)
    report.compare(f"Lasso, {work}", ours, {"LassoCV": (peer, 5)}, 1e-2)
    smooth = errors(x, y, alphas=alphas, p=1.5, standardize=False)
    only_time = timed(lambda: lasso.fit(x, y).coef_[:0])
    report.compare(f"p = 1.5, {work}", smooth, {"LassoCV, for a lasso": (only_time, 2.5)}, 0)


def degrees(report: Report, rows: int, top: int) -> None:
    work = f"Degrees 1 to {top}, 5 folds, {rows:,} rows"
    if not report.wants(work):
        return
    x = np.random.default_rng(0).uniform(-1, 1, rows)
    y = noisy(np.sin(6 * x))

    def with_chebyshev() -> list[float]:
        grams = []
        for part in np.array_split(
            np.arange(rows), 5
        ):  # The rows are in no order, so it need not deal them.
            terms = np.polynomial.chebyshev.chebvander(x[part[0] : part[-1] + 1], top + 1)
            terms[:, -1] = y[part[0] : part[-1] + 1]
            grams.append(terms.T @ terms)
        total, found = sum(grams), []
        for size in range(2, top + 2):
            squares = 0.0
            for held in grams:
                rest = total - held
                fitted = np.linalg.solve(rest[:size, :size], rest[:size, -1])
                squares += (
                    fitted @ (held[:size, :size] @ fitted - 2 * held[:size, -1]) + held[-1, -1]
                )
            found.append(squares / rows)
        return found

    ours = errors(x[:, None], y, alphas=[0], degree=np.arange(1, top + 1), cv=5)
    report.compare(
        work, ours, {"NumPy, a Gram matrix for each fold": (timed(with_chebyshev), 2)}, 1e-4
    )


def leave_one_out(report: Report, rows: int, columns: int) -> None:
    work = f"Leave one out, ridge, 20 lambdas, {rows:,} x {columns:,}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.5)
    y, alphas = noisy(signal), np.geomspace(1e4, 1e-2, 20)
    ours = talweg.RegressorCV(
        alphas=alphas, cv=LeaveOneOut(), standardize=False, reduction="sum", backend="cpu"
    )
    peers = {"RidgeCV": (timed(lambda: -RidgeCV(alphas).fit(x, y).best_score_), 2)}
    report.compare(work, timed(lambda: ours.fit(x, y).result_.best["error"]), peers, 1e-8)


def logistic_path(report: Report, rows: int, columns: int) -> None:
    work = f"Logistic lasso, 5 folds x 100 lambdas, {rows:,} x {columns:,}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.5)
    y, alphas = labels_of(signal), np.geomspace(0.1, 1e-5, 100)
    fold = np.zeros(rows)
    for index, (_, held) in enumerate(FOLDS.split(x)):
        fold[held] = index + 1
    ours = errors(x, y, alphas=alphas, p=1, loss="logistic")
    report.compare(work, ours, {"R's cv.glmnet": (cv_glmnet(x, y, fold, alphas), 10)}, 1e-4)


def groups(report: Report, count: int, rows: int, columns: int, order: str) -> None:
    work = f"{count:,} groups of {rows} x {columns}, {order}, from a frame, with errors"
    if not report.wants(work):
        return
    x, signal = correlated(count * rows, columns, 0.3)
    names = [f"x{j}" for j in range(columns)]
    group = np.repeat(np.arange(count), rows)
    if order == "shuffled":
        group = np.random.default_rng(2).permutation(group)
    frame = pl.DataFrame({"group": group, "y": noisy(signal)} | dict(zip(names, x.T, strict=True)))

    def with_polars_ds() -> np.ndarray:
        fits = frame.group_by("group").agg(
            pds.lin_reg(*names, target="y", add_bias=True).alias("fit")
        )
        bias_last = fits.sort("group")["fit"].list.to_array(columns + 1).to_numpy()
        return np.roll(np.asarray(bias_last, dtype=np.float64), 1, axis=1)

    ours = timed(lambda: talweg.fit(frame, target="y", by="group", backend="cpu").coefficients)
    report.compare(work, ours, {"polars-ds, without errors": (timed(with_polars_ds), 10)}, 1e-9)


def targets(report: Report, count: int, rows: int, columns: int) -> None:
    work = f"{count:,} targets, {rows:,} x {columns:,}, 20 lambdas"
    if not report.wants(f"{work}, 5 folds or leaving one out"):
        return
    random = np.random.default_rng(3)
    x = correlated(rows, columns, 0.5)[0]
    y = noisy(x @ (random.standard_normal((columns, count)) * random.lognormal(-3, 1, count)), 1)
    alphas = np.geomspace(1e5, 1e-1, 20)

    def ours(folds: object) -> Contender:
        options = {
            "standardize": False,
            "reduction": "sum",
            "alpha_per_target": True,
            "backend": "cpu",
        }
        model = talweg.RegressorCV(alphas=alphas, cv=folds, **options)  # type: ignore[arg-type]
        return timed(lambda: model.fit(x, y).coef_)

    himalaya = HimalayaRidgeCV(alphas, fit_intercept=True, cv=FOLDS)
    ridge = RidgeCV(alphas, alpha_per_target=True)
    by_folds = {"5 folds, himalaya": (timed(lambda: himalaya.fit(x, y).coef_.T), 15)}
    by_folds["leaving one out, RidgeCV"] = (timed(lambda: ridge.fit(x, y).coef_[:0]), 2)
    report.compare(f"{work}, 5 folds", ours(FOLDS), by_folds, 0.02)
    peers = {"RidgeCV": (timed(lambda: ridge.fit(x, y).coef_), 2)}
    report.compare(f"{work}, leaving one out", ours(LeaveOneOut()), peers, 1e-8)


def bootstrap(report: Report, count: int, rows: int, columns: int) -> None:
    work = f"{count:,} bootstrap replicates, logistic, {rows:,} x {columns}"
    if not report.wants(work):
        return
    x, signal = correlated(rows, columns, 0.5)
    y = labels_of(signal)
    part = count // 5

    def in_a_loop() -> Timed:
        random = np.random.default_rng(0)
        model = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-10)
        resamples = (random.integers(rows, size=rows) for _ in range(part))
        some = timed(
            lambda: np.std([model.fit(x[each], y[each]).coef_[0] for each in resamples], 0)
        )()
        return Timed(some.seconds * count / part, some.answer)

    model = talweg.Classifier(alpha=0, bootstrap=count, backend="cpu")
    ours = timed(lambda: model.fit(x, y).result_.standard_errors[1:])
    report.compare(work, ours, {"scikit-learn, a fifth of a loop": (in_a_loop, 20)}, 0.15)


def run(report: Report) -> None:
    ridge_path(report, 20_000, 1500)
    lasso_path(report, 10_000, 700)
    degrees(report, 1_000_000, 14)
    leave_one_out(report, 200_000, 50)
    logistic_path(report, 100_000, 100)
    for order in ("sorted", "shuffled"):
        groups(report, 100_000, 50, 5, order)
    targets(report, 5000, 5000, 500)
    bootstrap(report, 1000, 20_000, 20)
