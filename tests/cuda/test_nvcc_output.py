"""What nvcc makes of the CUDA sources, which the stand-in cannot see."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from program import BUILD, ROOT

MODULE = BUILD / "lib/libtalweg_cuda.so"
PROBE = Path(__file__).with_name("double_double_probe.cu")
# A product's error is the one fused multiply-add that double-double asks for.
PRODUCTS = {
    "add": 0,
    "subtract": 0,
    "add_product": 0,
    "scale": 1,
    "multiply": 1,
    "multiply_add": 1,
    "accumulate": 1,
}
# With no rounding mode named, the assembler is free to fuse these.
FUSIBLE = r"\b(?:add|sub|mul)\.f64"

pytestmark = pytest.mark.skipif(not MODULE.exists(), reason="this build has no CUDA module")


def nvcc_commands():
    """For each CUDA source, nvcc's command, less its input and output."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): shlex.split(entry["command"]) for entry in entries[::-1]}
    return {
        source: command[: command.index("-c")]
        for source, command in commands.items()
        if Path(command[0]).name == "nvcc"
    }


def probe_kernels(command):
    flags = [flag for flag in command if not flag.startswith("--generate-code")]
    subprocess.run([*flags, "-ptx", PROBE, "-o", "probe.ptx"], check=True)
    kernels = Path("probe.ptx").read_text().split(".entry ")[1:]
    return {kernel.partition("(")[0]: kernel for kernel in kernels}


def fused_counts(kernels):
    return {name: code.count("fma.rn.f64") for name, code in kernels.items()}


def test_double_double_is_not_fused():
    commands = nvcc_commands()
    assert set(commands) == set(ROOT.glob("cuda/*.cu"))
    assert all("--fmad=false" in command for command in commands.values())
    kernels = probe_kernels(commands[ROOT / "cuda/rows.cu"])
    assert fused_counts(kernels) == PRODUCTS
    assert not re.search(FUSIBLE, "".join(kernels.values()))


def test_fusion_would_be_seen():
    command = nvcc_commands()[ROOT / "cuda/rows.cu"]
    kernels = probe_kernels([flag for flag in command if flag != "--fmad=false"])
    assert fused_counts(kernels)["multiply"] > PRODUCTS["multiply"]
    assert re.search(FUSIBLE, kernels["add"])
