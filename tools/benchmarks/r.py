"""Runs a peer in R."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np

from .timing import Contender, Timed

READ = """
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y")
x <- matrix(numbers("x"), length(y))
"""


def in_r(script: str, x: np.ndarray, y: np.ndarray, **more: np.ndarray) -> Contender:
    """The script has `x`, `y` and `numbers(name)`. It sets `answer`, and `seconds` for its call."""

    def run() -> Timed:
        with tempfile.TemporaryDirectory() as folder:
            for name, values in {"x": x.T, "y": y, **more}.items():
                values.tofile(Path(folder, name))
            whole = READ + script + 'writeBin(c(seconds, answer), "answer")'
            subprocess.run(["Rscript", "-e", whole], cwd=folder, check=True)
            answer = np.fromfile(Path(folder, "answer"))
        return Timed(answer[0], answer[1:])

    return run
