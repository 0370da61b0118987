"""A newcomer's mistake gets a message that says what to do."""

import pytest

from program import CURVE, HOUSES, fit, refusal, run, write


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (("fit", HOUSES, "--target", "sold"), "--loss logistic"),
        (("fit", HOUSES, "--target", "price", "--loss", "logistic"), "must be from 0 to 1"),
        (("fit", HOUSES, "--formula", "price ~ ln(area)"), "log, log2"),
        (("fit", HOUSES, "price"), "--target"),
        (("fit", CURVE, "--target", "y", "--degree", "1:3"), "talweg tune"),
        (("fti", HOUSES), "no command 'fti'"),
    ],
)
def test_refusals(arguments, hint):
    assert hint in refusal(*arguments)


def test_help_is_a_command_too():
    assert run("help", "fit").stdout == run("fit", "--help").stdout


def test_a_penalty_with_no_lambda_is_noticed():
    assert "no penalty" in fit(CURVE, "--target", "y", "--p", 1)["notices"][0]
    assert fit(CURVE, "--target", "y", "--p", 1, "--lambda", 1)["notices"] == []


def test_predict_says_what_it_predicts_and_all_that_it_lacks():
    run("fit", HOUSES, "--formula", "log(price) ~ area + age", "--model", "m.json")
    assert "predictions are of log(price)" in run("predict", "m.json", HOUSES).stderr
    assert "age, area" in refusal("predict", "m.json", write("a,b\n1,2\n"))
    assert "--threads" in refusal("predict", "m.json", HOUSES, "--threads", -1)
