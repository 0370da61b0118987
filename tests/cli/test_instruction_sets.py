import os

from program import CURVE, close, fit, refusal, result


def test_the_environment_limits_the_instruction_set():
    limited = os.environ | {"TALWEG_INSTRUCTION_SET": "baseline"}
    assert result("devices", env=limited)["backends"][0]["device"].startswith("baseline")
    job = (CURVE, "--target", "y", "--degree", 5)
    assert fit(*job, env=limited)["coefficients"] == close(fit(*job)["coefficients"])
    assert "AVX2" in refusal("fit", *job, env=os.environ | {"TALWEG_INSTRUCTION_SET": "MMX"})
