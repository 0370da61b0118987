"""Times contenders side by side, and prints the ratios."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

ROUNDS = 7
PATIENCE_SECONDS = 3.0


@dataclass
class Timed:
    seconds: float
    answer: np.ndarray


Contender = Callable[[], Timed]


def timed(work: Callable[[], Any], repeats: int = 1) -> Contender:
    def run() -> Timed:
        start = time.perf_counter()
        for _ in range(repeats):
            answer = work()
        return Timed((time.perf_counter() - start) / repeats, np.asarray(answer))

    return run


def per_step(run: Callable[[int], Timed], few: int, many: int) -> Contender:
    """The time of one more step, without the set-up. The answer is that after `few` steps."""
    best: dict[int, Timed] = {}

    def measure() -> Timed:
        for steps in (few, many):
            result = run(steps)
            if steps not in best or result.seconds < best[steps].seconds:
                best[steps] = result
        return Timed((best[many].seconds - best[few].seconds) / (many - few), best[few].answer)

    measure.keeps_its_best = True  # type: ignore[attr-defined]
    return measure


def race(contenders: Mapping[str, Contender], rounds: int = ROUNDS) -> dict[str, Timed]:
    """Each contender's best time. They take turns, so that all meet the same noise."""
    best: dict[str, Timed] = {}
    spent = dict.fromkeys(contenders, 0.0)
    for turn in range(rounds):
        for name, contender in contenders.items():
            if turn >= 2 and spent[name] > PATIENCE_SECONDS:
                continue
            time.sleep(0.15)  # The last one's threads spin for a while before they sleep.
            start = time.perf_counter()
            result = contender()
            spent[name] += time.perf_counter() - start
            if (
                name not in best
                or hasattr(contender, "keeps_its_best")
                or result.seconds < best[name].seconds
            ):
                best[name] = result
    return best


def relative_difference(answer: np.ndarray, ours: np.ndarray) -> float:
    return float(np.linalg.norm(answer - ours) / np.linalg.norm(ours))


def duration(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= 0.9995 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


class Report:
    """A Markdown table with a row for each peer in each piece of work."""

    def __init__(self, only: str) -> None:
        self.only = only
        self.disagreements = 0
        print("| Work | talweg | Peer | Its time | Ratio | Goal | Answers differ by |")
        print("|---|---:|---|---:|---:|---:|---:|", flush=True)

    def wants(self, work: str) -> bool:
        return self.only in work

    def compare(
        self,
        work: str,
        ours: Contender,
        peers: Mapping[str, tuple[Contender, float]],
        tolerance: float,
        difference: Callable[[np.ndarray, np.ndarray], float] = relative_difference,
    ) -> None:
        """Each peer comes with the ratio that is our goal against it."""
        if not self.wants(work):
            return
        results = race({"talweg": ours} | {name: peer for name, (peer, _) in peers.items()})
        mine = results["talweg"]
        for name, (_, goal) in peers.items():
            theirs = results[name]
            ratio = theirs.seconds / mine.seconds
            verdict = "-"
            if theirs.answer.size > 0:
                apart = difference(theirs.answer, mine.answer)
                agrees = apart <= tolerance
                self.disagreements += not agrees
                verdict = f"{apart:.0e}" + ("" if agrees else " DISAGREE")
            cells = [
                work,
                duration(mine.seconds),
                name,
                duration(theirs.seconds),
                f"{ratio:.{0 if ratio >= 100 else 2 if ratio < 3 else 1}f}",
                f"{goal:g}{'' if ratio >= goal else ' missed'}",
                verdict,
            ]
            print(f"| {' | '.join(cells)} |", flush=True)
