import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from program import CURVE, TALWEG, fit, refusal, write

PLAIN = ("--target", "y", "--degree", "14", "--method", "plain", "--reduction", "sum")
SAVED = ("--checkpoint", "run.json")


def stopped_after_a_save(arguments, how):
    """The count of steps in the checkpoint. Pausing the run brings its first save forward."""
    with subprocess.Popen([TALWEG, "fit", *arguments], stdout=subprocess.DEVNULL) as process:
        while not Path("run.json").exists():
            assert process.poll() is None
            time.sleep(0.3)
            process.send_signal(signal.SIGSTOP)
            time.sleep(2)
            process.send_signal(signal.SIGCONT)
            time.sleep(0.3)
        process.send_signal(how)
    assert process.returncode == (130 if how == signal.SIGINT else -how)
    return json.loads(Path("run.json").read_text())["steps"]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_resumed_run_has_the_bits_of_one_left_alone(how):
    trial = fit(CURVE, *PLAIN, "--steps", "1e6")
    steps = round(2.5e6 / trial["seconds"]["solve"])
    arguments = (CURVE, *PLAIN, "--steps", str(steps))
    assert 0 < stopped_after_a_save((*arguments, *SAVED), how) < steps
    resumed = fit(*arguments, *SAVED)
    assert resumed["steps"] == steps
    assert resumed["coefficients"] == fit(*arguments)["coefficients"]


def test_other_data_or_options_are_refused():
    fit(CURVE, *PLAIN, *SAVED)
    before = Path("run.json").read_text()
    assert "options" in refusal("fit", CURVE, *PLAIN, *SAVED, "--step", "1e-10")
    other = write(CURVE.read_text().replace("2.0,", "2.5,"))
    assert "data" in refusal("fit", other, *PLAIN, *SAVED)
    assert Path("run.json").read_text() == before


def test_format_1_still_resumes():
    write(Path(__file__).with_name("format_1_checkpoint.json").read_text(), "run.json")
    arguments = (CURVE, *PLAIN, "--step", "1e-9", "--steps", "1e5")
    expected = pytest.approx(fit(*arguments)["coefficients"], rel=1e-9)
    assert fit(*arguments, *SAVED)["coefficients"] == expected
