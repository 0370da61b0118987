#!/usr/bin/env python3
"""Writes the example tables beside this file."""

import math
from pathlib import Path


def curve() -> str:
    """100 evenly spaced points of x^5 - 6x^3 + 6x + 4 cos 6x + 8 on [-2, 2]."""
    xs = [-2 + i * (4 / 99) for i in range(99)] + [2.0]
    return "x,y\n" + "".join(
        f"{x!r},{x**5 - 6 * x**3 + 6 * x + 4 * math.cos(6 * x) + 8!r}\n" for x in xs
    )


if __name__ == "__main__":
    Path(__file__).with_name("curve.csv").write_text(curve())
