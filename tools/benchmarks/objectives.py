"""Problems with no closed form, and what it takes for a peer to solve them as accurately."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from .interfaces import in_python
from .timing import Contender, Report

ACCURACY = 1e-9
Peer = Callable[[float], Contender]  # Takes the peer's own tolerance.


@dataclass
class Problem:
    """Unstandardised, as the peers' penalties are."""

    x: np.ndarray
    y: np.ndarray
    loss: str = "squared"
    alpha: float = 0
    p: float = 2
    l1_ratio: float = 0

    @property
    def repeats(self) -> int:
        return max(1, min(50, 200_000 // self.x.size))

    def objective(self, coefficients: np.ndarray) -> float:
        sizes = np.abs(coefficients[1:])
        margins = coefficients[0] + self.x @ coefficients[1:]
        if self.loss == "squared":
            losses = (margins - self.y) ** 2 / 2
        else:
            bend = np.exp(margins) if self.loss == "poisson" else np.logaddexp(0, margins)
            losses = bend - self.y * margins
        penalty = (1 - self.l1_ratio) * sizes**self.p / self.p + self.l1_ratio * sizes
        return float(losses.mean() + self.alpha * penalty.sum())

    def difference(self, theirs: np.ndarray, ours: np.ndarray) -> float:
        return abs(self.objective(theirs) / self.objective(ours) - 1)

    def compare(self, report: Report, work: str, peers: Mapping[str, Peer], goal: float) -> None:
        """Each peer gets the loosest tolerance at which it reaches the objective."""
        options = {"loss": self.loss, "alpha": self.alpha, "p": self.p, "l1_ratio": self.l1_ratio}
        ours = in_python(self.x, self.y, self.repeats, standardize=False, **options)
        optimum = ours().answer
        tuned = {}
        for name, peer in peers.items():
            for power in range(3, 17):
                tuned[name] = (peer(10.0**-power), goal)
                if self.difference(tuned[name][0]().answer, optimum) <= ACCURACY:
                    break
        report.compare(work, ours, tuned, ACCURACY, self.difference)


def correlated(rows: int, columns: int, correlation: float) -> tuple[np.ndarray, np.ndarray]:
    """Predictors of unit variance, and a signal of about unit variance in a tenth of them."""
    random = np.random.default_rng(rows + columns)
    x = random.standard_normal((rows, columns))
    x *= np.sqrt(1 - correlation)
    x += np.sqrt(correlation) * random.standard_normal((rows, 1))
    used = max(3, min(columns, rows) // 10)
    signal = x[:, :used] @ random.standard_normal(used)
    return x, signal / signal.std()
