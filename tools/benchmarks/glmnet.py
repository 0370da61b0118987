"""R's glmnet as a peer."""

import numpy as np

from .r import in_r
from .timing import Contender

SCRIPT = """suppressMessages(library(glmnet))
seconds <- system.time(fit <- cv.glmnet(
    x, y, family = "binomial", lambda = numbers("lambdas"), foldid = numbers("folds")
))[["elapsed"]]
answer <- fit$cvm
"""


def cv_glmnet(x: np.ndarray, y: np.ndarray, folds: np.ndarray, lambdas: np.ndarray) -> Contender:
    """A logistic lasso's held-out deviances. R times the call alone."""
    return in_r(SCRIPT, x, y, folds=folds, lambdas=lambdas)
