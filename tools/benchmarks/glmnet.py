"""R's glmnet as a peer."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .timing import Contender, Timed

SCRIPT = """
suppressMessages(library(glmnet))
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y")
x <- matrix(numbers("x"), length(y))
seconds <- system.time(fit <- cv.glmnet(
    x, y, family = "binomial", lambda = numbers("lambdas"), foldid = numbers("folds")
))[["elapsed"]]
writeBin(c(seconds, fit$cvm), "answer")
"""


def cv_glmnet(x: np.ndarray, y: np.ndarray, folds: np.ndarray, lambdas: np.ndarray) -> Contender:
    """A logistic lasso's held-out deviances. R times the call alone."""

    def run() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in {"x": x.T, "y": y, "folds": folds, "lambdas": lambdas}.items():
                values.tofile(Path(folder, name))
            subprocess.run(["Rscript", "-e", SCRIPT], cwd=folder, check=True)
            answer = np.fromfile(Path(folder, "answer"))
        return Timed(answer[0], answer[1:])

    return run
