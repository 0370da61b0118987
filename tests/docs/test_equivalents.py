"""The table's calls of scikit-learn give the coefficients of the calls beside them."""

import re
from pathlib import Path

import numpy as np
import pytest
from sklearn import linear_model

import talweg
from program import close

PAGE = (Path(__file__).parents[2] / "docs/equivalents.md").read_text()
CALLS = re.findall(r"`(\w+\(.*\))` \| `((?:Regressor|Classifier)\(.*\))`", PAGE)


def test_the_calls_are_found():
    assert len(CALLS) == 7


@pytest.mark.parametrize(("theirs", "ours"), CALLS)
def test_equivalent_calls(random, theirs, ours):
    x = random.normal(size=(201, 3)) * [1, 2, 3]
    y = np.exp(x @ [0.3, -0.2, 0.1] + random.normal(size=201) / 2)
    target = y > 1 if "Classifier" in ours else y
    values = {"a": 0.05, "c": 0.1, "n": len(y), "q": 0.7, "r": 0.4}
    peer = eval(theirs, vars(linear_model) | values)
    if "max_iter" in peer.get_params():
        peer.set_params(tol=1e-12, max_iter=10_000)
    found = eval(f"talweg.{ours}", {"talweg": talweg} | values).fit(x, target)
    assert found.coef_ == close(peer.fit(x, target).coef_, 1e-5)
