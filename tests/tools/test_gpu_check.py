"""Runs tools/gpu-check in a packed folder of fake programs. Nothing here touches a GPU."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from program import ROOT, TALWEG

SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")
FAKE_SANITIZER = 'export FAKE_TOOL=$2; while [[ $1 == --* ]]; do shift 2; done; "$@"'
FAKE_CUPY = """
class Anything:
    __call__ = __getattr__ = __matmul__ = __mul__ = __rmul__ = __sub__ = lambda self, *_: self
cuda = Anything()
full = lambda shape, value, dtype: Anything()
"""


def script(path, body):
    Path(path).write_text(f"#!/usr/bin/env bash\n{body}\n")
    Path(path).chmod(0o755)


@pytest.fixture(autouse=True)
def _packed(tmp_path, monkeypatch):
    for folder in ("packed/bin", "packed/lib", "packed/share", "path", "site"):
        Path(folder).mkdir(parents=True)
    shutil.copy(ROOT / "tools/gpu-check", "packed")
    shutil.copy(ROOT / "tools/benchmarks/device_peers.py", "packed/share")
    fake_tests = Path(__file__).with_name("fake_tests.py")
    script("packed/bin/talweg", "echo 'cuda  available  a fake'")
    script("packed/bin/talweg_tests", f'exec "{sys.executable}" -S "{fake_tests}" "$@"')
    script("packed/bin/talweg_device_bench", r"printf '# a fake\none run\t5e-08\n'")
    script("path/nvidia-smi", "echo a fake")
    script("path/compute-sanitizer", FAKE_SANITIZER)
    script("path/python3", f'exec "{sys.executable}" -S "$@"')  # It sees no real peer.
    monkeypatch.setenv("PATH", f"{tmp_path / 'path'}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path / "toolkit"))
    monkeypatch.setenv("FAKE_TESTS", "On/Evaluate.Passes/gpu")
    monkeypatch.delenv("LD_PRELOAD", raising=False)


def report():
    return Path("gpu-report.md").read_text()


def verdicts():
    rows = report().split("\n## ")[0].splitlines()[6:]
    return dict(row.strip("| ").split(" | ")[:2] for row in rows)


def check(*options, code):
    command = ["packed/gpu-check", *map(str, options)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stderr if code == 2 else verdicts()


def begun(tool="alone"):
    lines = [line.split() for line in Path("tests.log").read_text().splitlines()]
    return [name for under, name, _ in lines if under == tool]


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_whole_run_has_every_part(monkeypatch):
    suites = ("Evaluate", "Advance", "Reductions", "Accuracy")
    on_gpu = [f"On/{suite}.Passes/{card}" for suite in suites for card in ("gpu", "gpu_small")]
    monkeypatch.setenv("FAKE_TESTS", " ".join([*on_gpu, "On/Evaluate.Passes/cpu"]))
    found = check(code=0)
    arrays = [found.pop(f"CUDA arrays from {peer}") for peer in ("torch", "cupy", "jax")]
    assert arrays[1] == "skipped: cupy is not installed"
    assert set(found.values()) == {"passed"}
    assert len(found) == 22
    assert begun() == on_gpu
    assert [begun(tool) for tool in SANITIZERS] == [on_gpu[:6]] * 4
    assert "| one run | 100 ns a step | 2 | 1 |" in report()


def test_arrays_are_checked_if_the_package_suits_the_python():
    for module in ("site/torch.py", "site/sklearn.py"):
        Path(module).touch()
    figures = "least squares on the device\\t0.01\\nlstsq in PyTorch\\t0.05"
    Path("packed/share/device_arrays.py").write_text(f"import talweg; print('{figures}')")
    Path("packed/python/talweg").mkdir(parents=True)
    Path("packed/python/talweg/_core.cpython-27-x86_64-linux-gnu.so").touch()
    assert "see --python" in check("--only", "arrays", code=0)["CUDA arrays from torch"]
    Path("packed/python/talweg/_core.so").touch()
    assert check("--only", "arrays,benchmark", code=1)["CUDA arrays from torch"] == "passed"
    assert "| least squares on the device | torch.linalg.lstsq | 5 | 3 |" in report()


def test_a_run_can_be_taken_in_parts():
    parts = ["The card", "Devices", *(f"compute-sanitizer {tool}" for tool in SANITIZERS)]
    assert list(check("--only", "sanitizers", code=0)) == parts
    assert list(check("--only", "tests,initcheck", code=0))[2:] == ["GPU tests", parts[-1]]


@pytest.mark.parametrize("options", [("--only", "test"), ("--time", "1m"), ("--patience", 0)])
def test_a_bad_option_gets_the_usage(options):
    assert "--only A,B" in check(*options, code=2)


def test_devices_fails_without_cuda():
    script("packed/bin/talweg", f'CUDA_VISIBLE_DEVICES= exec "{TALWEG}" "$@"')
    assert check("--only", "devices", code=1)["Devices"] == "FAILED (CUDA is unavailable)"
    assert "cuda  unavailable" in report()


def test_the_first_start_may_be_slower_than_a_hang():
    script("packed/bin/talweg", "sleep 3.2; echo 'cuda  available  a fake'")
    assert check("--only", "devices", "--patience", 2, code=0)["Devices"] == "passed"


def test_tests_that_hang_or_crash_are_named_and_the_rest_still_run(monkeypatch):
    names = [f"On/Advance.{name}/gpu" for name in ("First", "Hangs", "Crashes", "Fails", "Last")]
    monkeypatch.setenv("FAKE_TESTS", " ".join(names))
    verdict = check("--only", "tests", "--patience", 2, code=1)["GPU tests"]
    assert verdict == f"FAILED (hung for 2 s in {names[1]}; exit 137 in {names[2]}; exit 1)"
    assert begun() == names
    assert f"{names[3]}\nthe wrong value\n" in report()


def test_a_part_that_never_ends_leaves_time_for_the_next(monkeypatch):
    monkeypatch.setenv("FAKE_TESTS", "On/Plain.Chatters/gpu On/Advance.Passes/gpu")
    found = check("--only", "tests,sanitizers", "--time", 12, code=1)
    assert found["GPU tests"] == "FAILED (out of time in On/Plain.Chatters/gpu)"
    assert found["compute-sanitizer initcheck"] == "passed"


def test_a_filter_that_matches_nothing_fails(monkeypatch):
    monkeypatch.setenv("FAKE_TESTS", "On/Evaluate.Passes/cpu")
    assert check("--only", "tests", code=1)["GPU tests"] == "FAILED (no test ran)"


def test_a_run_that_is_ended_leaves_its_report_and_no_process(monkeypatch):
    monkeypatch.setenv("FAKE_TESTS", "On/Advance.Hangs/gpu")
    Path("gpu-report.md").touch()
    with subprocess.Popen(["packed/gpu-check"], stdout=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: "UNFINISHED in" in report())
        finally:
            process.terminate()
    assert verdicts() == {
        "The card": "passed",
        "Devices": "passed",
        "GPU tests": "UNFINISHED in On/Advance.Hangs/gpu",
    }
    command_line = Path("/proc", Path("tests.log").read_text().split()[-1], "cmdline")
    wait_for(lambda: not subprocess.run(["cat", command_line], capture_output=True).stdout)


def test_a_noisy_sanitizer_keeps_its_first_errors_and_its_count(monkeypatch):
    monkeypatch.setenv("FAKE_TESTS", " ".join(f"On/Advance.Passes{k}/gpu" for k in range(200)))
    noise = "seq -f '========= error %g.' 5000; echo '========= 5000 errors'; exit 1"
    script("path/compute-sanitizer", f"{FAKE_SANITIZER}; {noise}")
    assert check("--only", "memcheck", code=1)["compute-sanitizer memcheck"] == "FAILED (exit 1)"
    assert "~~~\n========= error 1.\n========= error 2.\n" in report()
    assert "error 150.\n... 4811 lines left out ...\n========= error 4962.\n" in report()
    assert "5000 errors\n~~~" in report()


def test_a_slow_peer_loses_only_its_own_figures():
    Path("site/torch.py").write_text("import time\ntime.sleep(60)")
    Path("site/jax.py").write_text("raise RuntimeError('no card for JAX')")
    Path("site/cupy.py").write_text(FAKE_CUPY)
    found = check("--only", "benchmark", "--small", "--time", 14, code=1)
    assert found["Peers and ratios"] == "FAILED (exit 1)"
    assert "torch was stopped after" in report()
    assert "no card for JAX" in report()
    row = next(line for line in report().splitlines() if line.startswith("| one run | 5e-08"))
    _, cpu, cuda, torch, jax, cupy = row.strip("| ").split(" | ")
    assert (cpu, cuda, torch, jax) == ("5e-08", "5e-08", "-", "-")
    assert float(cupy) > 0


@pytest.mark.parametrize(
    "folders",
    [
        ["site/nvidia/cu13/lib"],
        ["site/nvidia/cublas/lib"],
        ["site/torch/lib"],
        ["toolkit/lib64", "site/nvidia/cu13/lib"],
    ],
)
def test_cublas_is_found_in_the_toolkit_or_else_in_pytorch(folders, tmp_path):
    name = "libcublas.so.999"  # No real one can be found in its place.
    compiler = [os.environ.get("CXX", "c++"), "-shared", "-xc++", "/dev/null", "-xnone"]
    subprocess.run([*compiler, f"-Wl,-soname,{name}", "-o", name], check=True)
    module = "packed/lib/libtalweg_cuda.so"
    subprocess.run([*compiler, "-Wl,--no-as-needed", name, "-o", module], check=True)
    for folder in folders:
        Path(folder).mkdir(parents=True)
        shutil.copy(name, folder)
    script("packed/bin/talweg", f"ldd {module}; echo 'cuda  available  a fake'")
    check("--only", "devices", code=0)
    assert f"cuBLAS {tmp_path / folders[0] / name}\n" in report()
    assert f"{name} => {tmp_path / folders[0] / name}" in report()
