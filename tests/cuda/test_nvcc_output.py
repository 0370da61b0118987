"""What nvcc makes of the CUDA sources, which the stand-in cannot see."""

import importlib.metadata
import json
import re
import shlex
import shutil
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


def cuobjdump(*arguments):
    files = importlib.metadata.files("nvidia-cuda-cuobjdump")
    program = next(file.locate() for file in files if file.name == "cuobjdump")
    return subprocess.check_output([program, *arguments], text=True)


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


def test_no_kernel_of_the_module_spills():
    usage = cuobjdump("--dump-resource-usage", MODULE)
    kernels = re.findall(r"Function (\S*talweg\S*):\s+REG:\d+ STACK:(\d+) \S+ LOCAL:(\d+)", usage)
    assert any("sum_rows" in name for name, _, _ in kernels)
    assert [name for name, *local in kernels if local != ["0", "0"] and "cub" not in name] == []


def test_a_spill_is_reported():
    Path("probe.cu").write_text("""
        __global__ void reverse(volatile double* x) {
          double held[64];
          for (int k = 0; k < 64; ++k) held[k] = x[k];
          for (int k = 0; k < 64; ++k) x[k] = held[63 - k];
        }""")
    command = nvcc_commands()[ROOT / "cuda/rows.cu"]
    starved = [*command, "--maxrregcount=32", "-c", "probe.cu", "-o", "probe.o"]
    assert "are spilled" in subprocess.run(starved, capture_output=True, text=True).stderr


def test_a_package_has_machine_code_for_each_card_and_ptx(monkeypatch):
    """The module's own choice of architectures, on a source that is quick to compile."""
    monkeypatch.delenv("CUDAARCHS", raising=False)
    Path("probe.cu").write_text("__global__ void probe(int* flag) { *flag = 1; }")
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 4.4)
        project(probe NONE)
        set(nvcc_program "{nvcc_commands()[ROOT / "cuda/rows.cu"][0]}")
        include("{ROOT}/cuda/toolchain.cmake")
        add_library(probe STATIC probe.cu)
    """)
    subprocess.run(["cmake", "-B", "build", "-G", "Ninja"], check=True)
    subprocess.run(["cmake", "--build", "build"], check=True)

    def architectures(option):
        return sorted(map(int, re.findall(r"\.sm_(\d+)\.", cuobjdump(option, "build/libprobe.a"))))

    assert architectures("--list-elf") == [75, 80, 86, 89, 90, 120]
    assert architectures("--list-ptx") == [90]


def linked_cublas(module):
    listing = subprocess.check_output([shutil.which("ldd"), module], text=True, env={})
    return Path(re.search(r"libcublas\.so\S* => (\S+)", listing)[1])


def test_nvidias_libraries_are_found_from_pip_or_else_in_the_toolkit():
    Path("site/talweg/lib").mkdir(parents=True)
    module = Path(shutil.copy(MODULE, "site/talweg/lib")).absolute()
    in_toolkit = linked_cublas(module)
    folder = Path("site/nvidia/cu13/lib")  # Where the wheels of the `cuda` extra put theirs.
    folder.mkdir(parents=True)
    (folder / in_toolkit.name).symlink_to(in_toolkit)
    assert linked_cublas(module).parent.samefile(folder)
