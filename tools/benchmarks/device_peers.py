"""Times whichever of PyTorch, JAX and CuPy have a GPU, beside talweg_device_bench's figures.

Usage: device_peers.py SCALE CPU_FIGURES CUDA_FIGURES [SECONDS]. It stands alone, so that it can be
packed. Each peer runs in a process of its own, which frees the card's memory and contains its
faults, and has its share of the seconds.
"""

import importlib
import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

STEP = 1e-12
Update = Callable[..., Any]


def best_seconds(work: Callable[[], Any]) -> float:
    work()
    times = []
    for _ in range(3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


class Torch:
    """Replays the steps as one CUDA graph."""

    def __init__(self) -> None:
        self.torch = importlib.import_module("torch")

    def filled(self, *shape: int) -> Any:
        return self.torch.rand(shape, dtype=self.torch.float64, device="cuda")

    def step_seconds(self, update: Update, steps: int, weights: Any, *data: Any) -> float:
        cuda = self.torch.cuda
        side = cuda.Stream()
        side.wait_stream(cuda.current_stream())
        with cuda.stream(side):  # cuBLAS must have started before a capture does.
            update(weights, *data)
        cuda.synchronize()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph):
            for _ in range(steps):
                weights = update(weights, *data)
        return best_seconds(lambda: (graph.replay(), cuda.synchronize())) / steps


class Jax:
    """Compiles the steps into one loop."""

    def __init__(self) -> None:
        os.environ.setdefault("JAX_PLATFORMS", "cuda")
        os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
        self.jax = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)

    def filled(self, *shape: int) -> Any:
        return self.jax.numpy.full(shape, 0.5, dtype="float64")

    def step_seconds(self, update: Update, steps: int, weights: Any, *data: Any) -> float:
        @self.jax.jit
        def loop(start: Any, *arrays: Any) -> Any:
            return self.jax.lax.fori_loop(
                0, steps, lambda _, w: update(w, *arrays), start, unroll=5
            )

        return best_seconds(lambda: loop(weights, *data).block_until_ready()) / steps


class CuPy:
    """Calls cuBLAS for each product."""

    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")

    def filled(self, *shape: int) -> Any:
        return self.cupy.full(shape, 0.5, dtype="float64")

    def step_seconds(self, update: Update, steps: int, weights: Any, *data: Any) -> float:
        def loop() -> None:
            current = weights
            for _ in range(steps):
                current = update(current, *data)
            self.cupy.cuda.Device().synchronize()

        return best_seconds(loop) / steps


PEERS: dict[str, Callable[[], Torch | Jax | CuPy]] = {"torch": Torch, "jax": Jax, "cupy": CuPy}


def from_gram(weights: Any, gram: Any, moment: Any) -> Any:
    return weights - STEP * (weights @ gram - moment)


def from_rows(weights: Any, x: Any, y: Any) -> Any:
    return weights - STEP * ((x @ weights - y) @ x)


def bootstrap(torch: Any, x: Any, y: Any, replicates: int) -> Any:
    """Logistic replicates on the whole fit's Hessian, as talweg's are, and to as many digits."""
    whole = torch.zeros_like(x[0])
    for _ in range(6):
        means = torch.sigmoid(x @ whole)
        inverse = torch.linalg.inv(x.T @ (x * (means * (1 - means))[:, None]))
        whole = whole - inverse @ ((means - y) @ x)
    counts = torch.poisson(torch.ones(replicates, len(y), dtype=x.dtype, device=x.device))
    coefficients = whole.repeat(replicates, 1)
    for _ in range(40):
        step = (coefficients @ x.T).sigmoid_().sub_(y).mul_(counts) @ x @ inverse
        coefficients -= step
        if step.abs().max() < 1e-10:
            break
    return coefficients


def groups(torch: Any, x: Any, y: Any) -> Any:
    """Each group's coefficients, and their standard errors."""
    x = torch.cat([torch.ones_like(y), x], 2)
    inverse = torch.linalg.inv(x.mT @ x)
    coefficients = inverse @ (x.mT @ y)
    variance = (y - x @ coefficients).square().sum(1) / (x.shape[1] - x.shape[2])
    return torch.stack([coefficients[..., 0], (variance * inverse.diagonal(0, 1, 2)).sqrt()])


def targets(torch: Any, x: Any, y: Any) -> Any:
    """Ridge on standardised terms."""
    x = (x - x.mean(0)) / x.std(0, correction=0)
    gram = x.T @ x + 0.01 * len(x) * torch.eye(x.shape[1], dtype=x.dtype, device=x.device)
    return torch.cholesky_solve(x.T @ y, torch.linalg.cholesky(gram))


def time_batches(torch: Any, scale: float) -> None:
    """From the host's memory and back to it, as talweg's are."""

    def on_host(*shape: float) -> Any:
        return (2 * torch.rand(*map(int, shape), dtype=torch.float64, device="cuda") - 1).cpu()

    def report(work: str, solve: Callable[..., Any], x: Any, y: Any, *more: int) -> None:
        seconds = best_seconds(lambda: solve(torch, x.cuda(), y.cuda(), *more).cpu())
        print(f"{work}\t{seconds}", flush=True)

    x = on_host(20_000, 21)
    labels = (x[:, 0] + 0.2 * x[:, 1:11].sum(1) > 0).double()
    x[:, 0] = 1
    report("bootstrap", bootstrap, x, labels, int(1e4 * scale))
    report("groups", groups, on_host(1e6 * scale, 50, 5), on_host(1e6 * scale, 50, 1))
    report("targets", targets, on_host(5000, 500), on_host(5000, 5e4 * scale))


def time_peer(name: str, scale: float) -> None:
    peer = PEERS[name]()
    rows = int(1e7 * scale)
    for work, shape in (("one run", (15,)), ("10,000 runs", (10_000, 15))):
        arrays = peer.filled(*shape), peer.filled(15, 15), peer.filled(15)
        print(f"{work}\t{peer.step_seconds(from_gram, 1000, *arrays)}", flush=True)
    if name != "jax":  # JAX would fuse the copies into one.
        # Reading and writing half of the bytes moves as many as one step reads.
        seconds = peer.step_seconds(lambda half: half * 1.0, 5, peer.filled(rows * 101 // 2))
        print(f"copy\t{seconds}", flush=True)
    for work, count, width in (("rows", rows, 100), ("polynomial rows", 10 * rows, 15)):
        seconds = peer.step_seconds(
            from_rows, 5, peer.filled(width), peer.filled(count, width), peer.filled(count)
        )
        print(f"{work}\t{seconds}", flush=True)
    if isinstance(peer, Torch):
        time_batches(peer.torch, scale)


def figures(text: str) -> dict[str, float]:
    """The whole lines that hold one. A program that was stopped may have left others."""
    pairs = re.findall(r"^([^\t\n]+)\t(\d+(?:\.\d+)?(?:e[-+]\d+)?)\n", text, re.MULTILINE)
    return {work: float(seconds) for work, seconds in pairs}


def run_peer(name: str, scale: str, seconds: float) -> tuple[dict[str, float], str]:
    """The figures that it gave in time, and what went wrong, if anything did."""
    command = [sys.executable, __file__, scale, name]
    # Not a pipe, which a compiler that the peer started could hold open.
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            done = subprocess.run(command, stdout=log, stderr=log, timeout=seconds, check=False)
            fault = f"failed with exit {done.returncode}" if done.returncode != 0 else ""
        except subprocess.TimeoutExpired:
            fault = f"was stopped after {seconds:.0f} s"
        log.seek(0)
        text = log.read()
    return figures(text), fault and f"{name} {fault}: {text.strip()[-300:]}"


def print_goals(cuda: dict[str, float], columns: dict[str, dict[str, float]]) -> None:
    def fastest(work: str, *names: str) -> float | None:
        return min((columns[n][work] for n in names if work in columns.get(n, {})), default=None)

    def in_torch(*works: str) -> float | None:
        """Of those that device_arrays.py timed on the same arrays."""
        return min((cuda[work] for work in works if work in cuda), default=None)

    squares, logistic = "least squares on the device", "logistic on the device"
    newton_or_lbfgs = in_torch("Newton in PyTorch", "L-BFGS in PyTorch")
    by_cpu = {"wide ridge": 3, "logistic lasso path": 10, "bootstrap": 10, "targets": 10}
    batches = ("bootstrap", "groups", "targets")
    goals = (
        ("one run", "100 ns a step", 100e-9, 1),
        ("one run", "the best of PyTorch and JAX", fastest("one run", "torch", "jax"), 20),
        ("10,000 runs", "1e10 steps a second", 1e-6, 1),
        ("10,000 runs", "the best of PyTorch and JAX", fastest("10,000 runs", "torch", "jax"), 2),
        ("rows", "copy bandwidth", fastest("copy", "torch", "cupy"), 0.85),
        ("rows", "a pair of cuBLAS gemv calls", fastest("rows", "torch", "cupy"), 1.6),
        ("polynomial rows", "the best peer", fastest("polynomial rows", *PEERS), 10),
        (squares, "one read of the data", in_torch("one read on the device"), 0.25),
        (squares, "torch.linalg.lstsq", in_torch("lstsq in PyTorch"), 3),
        (logistic, "the faster of Newton and L-BFGS in PyTorch", newton_or_lbfgs, 3),
        *((work, "our CPU backend", fastest(work, "cpu"), goal) for work, goal in by_cpu.items()),
        *((work, "batched PyTorch", fastest(work, "torch"), 2) for work in batches),
    )
    print("\n| Work | Against | Ratio | Goal |\n|---|---|---:|---:|")
    for work, against, seconds, goal in goals:
        ratio = f"{seconds / cuda[work]:.3g}" if seconds and work in cuda else "not measured"
        print(f"| {work} | {against} | {ratio} | {goal} |")


def main(scale: str, cpu_file: str, cuda_file: str, seconds: str = "180") -> int:
    deadline = time.monotonic() + float(seconds)
    columns = {
        "cpu": figures(Path(cpu_file).read_text()),
        "cuda": figures(Path(cuda_file).read_text()),
    }
    installed = [name for name in PEERS if importlib.util.find_spec(name)]
    for name in PEERS:
        if name not in installed:
            print(f"{name} is not installed")
    failed = False
    for done, name in enumerate(installed):
        share = (deadline - time.monotonic()) / (len(installed) - done)
        columns[name], fault = run_peer(name, scale, max(share, 0))
        if fault:
            failed = True
            print(fault, flush=True)
    print(
        f"\n| Seconds (a step, or a fit) | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}"
    )
    for work in dict.fromkeys(work for column in columns.values() for work in column):
        cells = (f"{column[work]:.3g}" if work in column else "-" for column in columns.values())
        print(f"| {work} | {' | '.join(cells)} |")
    print_goals(columns["cuda"], columns)
    return 1 if failed else 0


if __name__ == "__main__":
    if len(sys.argv) == 3:  # As run_peer starts it.
        time_peer(sys.argv[2], float(sys.argv[1]))
    else:
        sys.exit(main(*sys.argv[1:]))
