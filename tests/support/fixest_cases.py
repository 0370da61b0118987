"""A panel, and the fits of it whose answers from R's fixest are kept in fixest.json.

To make those anew: python tests/support/fixest_cases.py RSCRIPT
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from program import write

ANSWERS = Path(__file__).with_name("fixest.json")
# The formula, the loss, the weights, and the clusters or the kind of errors.
CASES = {
    "one way": ("y ~ x + z | firm", "squared", "", "classical"),
    "two ways": ("y ~ x + z | firm + year", "squared", "", "classical"),
    "robust": ("y ~ x + z | firm + year", "squared", "", "hc1"),
    "nested in clusters": ("y ~ x + z | firm + year", "squared", "", "firm"),
    "nested in larger clusters": ("y ~ x + z | firm + year", "squared", "w", "sector"),
    "not nested": ("y ~ x + z | firm + year", "squared", "", "town"),
    "two-way clusters": ("y ~ x + z | firm + year", "squared", "", "firm,year"),
    "three ways": ("y ~ x*z + kind | firm + year + town", "squared", "w", "firm"),
    "neighbours": ("y ~ x + z | firm + place", "squared", "", "firm"),
    "poisson": ("count ~ x + z + offset(log(w)) | firm + year", "poisson", "", "firm"),
    "poisson, neighbours": ("count ~ x + z | firm + place", "poisson", "w", "firm,year"),
    "poisson, robust": ("count ~ x + z | firm + year", "poisson", "", "hc1"),
    "logistic": ("sold ~ x + z | firm + year", "logistic", "", "firm"),
}
SCRIPT = """
suppressMessages(library(fixest))
given <- commandArgs(TRUE)
data <- read.csv(given[1])
weights <- if (given[4] == "-") NULL else data[[given[4]]]
vcov <- switch(given[5], classical = "iid", hc1 = "hetero",
               as.formula(paste("~", sub(",", "+", given[5]))))
options <- list(as.formula(given[2]), data, weights = weights, vcov = vcov, notes = FALSE,
                fixef.tol = 2.3e-12, fixef.iter = 1e6, fixef.algo = demeaning_algo(extraProj = 20))
family <- list(poisson = poisson(), logistic = binomial())[[given[3]]]
fit <- if (is.null(family)) do.call(feols, options) else
  do.call(feglm, c(options, list(family = family, glm.tol = 2.3e-13, glm.iter = 200)))
# Its errors go by the weights before its last step, so it takes some more from the optimum.
if (!is.null(family)) for (turn in 1:3) fit <- do.call(feglm, c(options, list(
  family = family, glm.tol = 2.3e-13, etastart = fit$linear.predictors)))
table <- coeftable(fit)
cat(rownames(table), "\\n")
within <- if (is.null(family)) r2(fit, "wr2") else NaN
for (line in list(table[, 1], table[, 2], table[, 4], within)) cat(sprintf("%.17g", line), "\\n")
"""


def panel(rows=3000, firms=600):
    """Some firms have one row, and some only counts of 0, or one label."""
    random = np.random.RandomState(22)  # Its stream never changes.
    firm, year = random.randint(firms, size=rows), random.randint(12, size=rows)
    effects = random.normal(size=firms)
    x, z = random.normal(size=rows) + effects[firm] / 2 + 10, random.normal(size=rows) + year / 6
    signal = 0.3 * (x - 10) - 0.2 * z + effects[firm] / 2 + np.sin(year) / 3
    return {
        "firm": firm,
        "year": year + 2000,
        "sector": np.array([f"s{k // 20}" for k in firm]),
        "town": random.randint(40, size=rows),
        "place": firm // 6 + random.randint(2, size=rows),
        "kind": np.array(["a", "b", "c"])[random.randint(3, size=rows)],
        "x": x,
        "z": z,
        "w": random.randint(1, 4, size=rows),
        "y": signal + random.normal(size=rows) * (1 + np.abs(z)),
        "count": random.poisson(np.exp(signal)),
        "sold": (signal + random.logistic(size=rows) > 0) * 1,
    }


def ask_fixest(rscript):
    answers = {}
    with tempfile.TemporaryDirectory() as folder:
        data, script = write(panel(), f"{folder}/panel.csv"), write(SCRIPT, f"{folder}/fit.R")
        for name, (formula, loss, weights, errors) in CASES.items():
            command = [rscript, script, data, formula, loss, weights or "-", errors]
            lines = subprocess.check_output(command, text=True).splitlines()
            terms = [
                term.replace("kindb", "kind[b]").replace("kindc", "kind[c]")
                for term in lines[0].split()
            ]
            numbers = [[float(word) for word in line.split()] for line in lines[1:]]
            answers[name] = {
                key: dict(zip(terms, values, strict=True))
                for key, values in zip(
                    ("coefficients", "standard_errors", "p_values"), numbers, strict=False
                )
            } | ({"within_r2": numbers[3][0]} if loss == "squared" else {})
    ANSWERS.write_text(json.dumps(answers, indent=1) + "\n")


if __name__ == "__main__":
    ask_fixest(sys.argv[1])
