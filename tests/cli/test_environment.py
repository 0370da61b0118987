import os

from program import CURVE, close, fit, refusal, result, run, write


def test_the_environment_limits_the_instruction_set():
    limited = os.environ | {"TALWEG_INSTRUCTION_SET": "baseline"}
    assert result("devices", env=limited)["backends"][0]["device"].startswith("baseline")
    job = (CURVE, "--target", "y", "--degree", 5)
    assert fit(*job, env=limited)["coefficients"] == close(fit(*job)["coefficients"])
    assert "AVX2" in refusal("fit", *job, env=os.environ | {"TALWEG_INSTRUCTION_SET": "MMX"})


def test_libraries_are_not_loaded_from_the_working_directory():
    for name in ("libz.so.1", "libgomp.so.1", "libm.so.6"):
        write("not a library", name)
    assert run("--version").stdout.startswith("talweg")
