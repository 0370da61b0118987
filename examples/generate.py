#!/usr/bin/env python3
"""Writes the example tables beside this file."""

import math
import random
from pathlib import Path


def curve() -> str:
    """100 evenly spaced points of x^5 - 6x^3 + 6x + 4 cos 6x + 8 on [-2, 2]."""
    xs = [-2 + i * (4 / 99) for i in range(99)] + [2.0]
    return "x,y\n" + "".join(
        f"{x!r},{x**5 - 6 * x**3 + 6 * x + 4 * math.cos(6 * x) + 8!r}\n" for x in xs
    )


def houses(count: int, seed: int) -> str:
    """Made-up sales: a price in thousands, a count of viewings, and whether the house sold."""
    source = random.Random(seed)
    towns = {"Ashby": 0, "Brook": 35, "Colne": -20, "Dale": 60}
    lines = ["id,area,rooms,age,distance,town,days,viewings,sold,price\n"]
    for number in range(1, count + 1):
        area = round(source.lognormvariate(4.7, 0.35))
        rooms = max(1, round(area / 28 + source.gauss(0, 0.8)))
        age = source.randint(0, 90)
        distance = round(0.2 + source.lognormvariate(1.3, 0.9), 1)
        town = source.choice(list(towns))
        days = source.randint(7, 90)
        price = 160 + 1.9 * area - 3.2 * age + 0.03 * age**2 - 48 * math.log(distance)
        price += towns[town] * area / 110 + source.gauss(0, 15)
        rate = 0.2 * distance**-0.4 * (1.5 if town == "Dale" else 1)
        viewings, day = 0, source.expovariate(rate)
        while day < days:
            viewings, day = viewings + 1, day + source.expovariate(rate)
        sold = "yes" if source.random() < 1 / (1 + math.exp(1.5 - 0.3 * viewings)) else "no"
        fields = (area, rooms, age, distance, town, days, viewings, sold, f"{price:.1f}")
        lines.append(f"H{seed}-{number:03}," + ",".join(map(str, fields)) + "\n")
    return "".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("curve.csv").write_text(curve())
    Path(__file__).with_name("houses.csv").write_text(houses(400, 1))
    Path(__file__).with_name("new_houses.csv").write_text(houses(20, 2))
