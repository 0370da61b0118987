"""Fits the CUDA arrays of one library, and for PyTorch times that beside its own solvers.

Usage: device_arrays.py SCALE torch|cupy|jax. It stands alone, so that it can be packed. It fails
if an answer differs from the CPU's.
"""

import importlib
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from device_peers import best_seconds

import talweg  # Before any peer, whose OpenMP library may be older than talweg's.

Convert = Callable[[Any], Any]


def converters(name: str) -> tuple[Convert, Convert]:
    """To the card, and back."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    library = importlib.import_module(name)
    if name == "torch":
        return lambda array: library.from_numpy(array).cuda(), lambda array: array.cpu().numpy()
    if name == "jax":
        library.config.update("jax_enable_x64", True)
        return library.numpy.asarray, np.asarray
    return library.asarray, library.asnumpy


def check_answers(to_card: Convert, to_host: Convert) -> None:
    random = np.random.default_rng(1)
    values = random.normal(size=(70_000, 30))
    y = values @ random.normal(size=30) / 4 + random.logistic(size=len(values))
    labels, weights = np.where(y > 0, 7, -2), random.uniform(size=len(y))
    cases: tuple[tuple[Any, dict[str, Any], Any, str], ...] = (
        (talweg.Regressor, {}, y, "predict"),
        (talweg.RegressorCV, {"p": 1, "alphas": [0.1, 0.01]}, y, "predict"),
        (talweg.Classifier, {}, labels, "predict_proba"),
    )
    for dtype, order in ((np.float64, "C"), (np.float64, "F"), (np.float32, "C")):
        x = np.asarray(values, dtype, order)  # type: ignore[call-overload]
        on_card = to_card(x)
        for estimator, options, target, method in cases:
            expected = estimator(backend="cpu", **options).fit(x, target, weights)
            found = estimator(backend="cuda", **options)
            found.fit(on_card, to_card(target), to_card(weights))
            np.testing.assert_allclose(found.coef_, expected.coef_, rtol=0, atol=1e-10)
            if found.result_.bytes_uploaded > x.nbytes / 10:
                raise RuntimeError("the rows were uploaded again")
            predictions = getattr(found, method)(on_card)
            if type(predictions) is not type(on_card):
                raise RuntimeError(f"the predictions are a {type(predictions)}")
            error = 1e-5 if dtype == np.float32 else 1e-9
            np.testing.assert_allclose(to_host(predictions), getattr(expected, method)(x), 0, error)
        np.testing.assert_array_equal(to_host(found.predict(on_card)), expected.predict(x))
        np.testing.assert_array_equal(to_host(on_card), x)
        print(f"# {x.dtype}, order {order}: the CPU's answers", flush=True)


def check_stream(torch: Any) -> None:
    """The array is still being written, on a stream that the default one does not wait for."""
    x = torch.zeros(1000, 3, dtype=torch.float64, device="cuda")
    values, busy = torch.randn_like(x), torch.ones(4096, 4096, device="cuda")
    y = values.sum(1)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(100):
            torch.mm(busy, busy)
        found = talweg.Regressor().fit(x.copy_(values), y)
    np.testing.assert_allclose(found.coef_, 1, rtol=1e-12)
    print("# its stream is honoured", flush=True)


def newton(torch: Any, x: Any, y: Any) -> Any:
    coefficients = torch.zeros_like(x[0])
    for _ in range(30):
        means = torch.sigmoid(x @ coefficients)
        hessian = x.T @ (x * (means * (1 - means))[:, None])
        step = torch.linalg.solve(hessian, (means - y) @ x)
        coefficients = coefficients - step
        if step.norm() < 1e-5 * coefficients.norm():  # The error is about the square of the step.
            break
    return coefficients


def lbfgs(torch: Any, x: Any, y: Any) -> Any:
    coefficients = torch.zeros_like(x[0])
    options = {"tolerance_grad": 1e-11, "tolerance_change": 0, "line_search_fn": "strong_wolfe"}
    optimiser = torch.optim.LBFGS([coefficients], max_iter=60, **options)

    def loss() -> Any:
        margins = x @ coefficients
        coefficients.grad = (torch.sigmoid(margins) - y) @ x / len(y)
        return torch.nn.functional.binary_cross_entropy_with_logits(margins, y)

    optimiser.step(loss)
    return coefficients


def time_fits(torch: Any, rows: int) -> None:
    torch.manual_seed(1)
    x = torch.randn(rows, 100, dtype=torch.float64, device="cuda")
    y = x @ torch.randn_like(x[0]) / 10 + torch.randn_like(x[:, 0])
    labels = (y > 0).double()

    def report(work: str, solve: Callable[[], Any], expected: Any = None) -> Any:
        found = solve()
        print(f"{work}\t{best_seconds(solve):.4g}", flush=True)
        if expected is not None:
            error = np.linalg.norm(found.numpy() - expected) / np.linalg.norm(expected)
            print(f"# its coefficients differ from talweg's by {error:.1e}", flush=True)
        return found

    report("one read on the device", lambda: x.sum().cpu())
    estimator: Any = talweg.Regressor(fit_intercept=False)
    ours = report("least squares on the device", lambda: estimator.fit(x, y).coef_)
    estimator = talweg.Classifier(alpha=0, fit_intercept=False)
    logistic = report("logistic on the device", lambda: estimator.fit(x, labels).coef_[0])
    report("Newton in PyTorch", lambda: newton(torch, x, labels).cpu(), logistic)
    report("L-BFGS in PyTorch", lambda: lbfgs(torch, x, labels).cpu(), logistic)
    report("lstsq in PyTorch", lambda: torch.linalg.lstsq(x, y[:, None])[0][:, 0].cpu(), ours)


if __name__ == "__main__":
    scale, name = sys.argv[1:]
    check_answers(*converters(name))
    if name == "torch":
        check_stream(sys.modules[name])
        time_fits(sys.modules[name], int(1e7 * float(scale)))
