"""Time and peak memory at ten times the size, with little memory, and on two ranks."""

import tempfile
from pathlib import Path
from typing import Any

from . import tables
from .files import FORMULA
from .interfaces import command, fit_command
from .timing import Report, duration, race, timed


def cost(folder: Path, *arguments: Any) -> tuple[float, float]:
    """Seconds, and the peak resident megabytes."""
    launcher = ("time", "--format=%M", f"--output={folder / 'peak'}")
    run = timed(lambda: len(command(*arguments, launcher=launcher)))
    return race({"": run}, rounds=3)[""].seconds, int((folder / "peak").read_text()) * 1024 / 1e6


def print_costs(name: str, costs: list[tuple[float, float]]) -> None:
    cells = " | ".join(f"{duration(seconds)} | {peak:,.0f} MB" for seconds, peak in costs)
    print(f"| {name} | {cells} |", flush=True)


def tenfold(report: Report, folder: Path) -> None:
    model = folder / "m.json"
    command("fit", tables.numbers(folder, 1000), "--target", "y", "--model", model)
    commands: dict[str, tuple[Any, ...]] = {
        "fit": (tables.numbers, "fit", "--target", "y"),
        "fit, lasso": (tables.numbers, "fit", "--target", "y", "--lambda", 0.01, "--p", 1),
        "fit, Huber": (tables.numbers, "fit", "--target", "y", "--loss", "huber"),
        "fit, categories": (tables.sales, "fit", "--formula", FORMULA),
        "fit, logistic": (tables.sales, "fit", "--target", "sold", "--loss", "logistic"),
        "tune": (tables.numbers, "tune", "--target", "y", "--p", 1),
        "explore": (tables.numbers, "explore", "--target", "y"),
        "predict": (tables.numbers, "predict", "--output", folder / "out.csv", model),
    }
    print(
        "\n| Command | 1,000,000 rows | Peak | 10,000,000 rows | Peak |\n|---|---:|---:|---:|---:|"
    )
    for name, (table, *arguments) in commands.items():
        if report.wants(name):
            print_costs(name, [cost(folder, *arguments, table(folder, n)) for n in (10**6, 10**7)])


def little_memory(folder: Path) -> None:
    arguments = (tables.numbers(folder, 20_000_000), "--target", "y", "--memory")
    print("\n| CSV of 4 GB | `--memory 16G` | Peak | `--memory 256M` | Peak |")
    print("|---|---:|---:|---:|---:|")
    for name in ("fit", "tune"):
        print_costs(name, [cost(folder, name, *arguments, memory) for memory in ("16G", "256M")])


def ranks(folder: Path) -> None:
    cases = {
        "squared, CSV of 2 GB": (tables.numbers(folder, 10**7), "--target", "y"),
        "logistic, 10,000,000 rows": (
            tables.sales(folder, 10**7),
            "--target",
            "sold",
            "--loss=logistic",
        ),
    }
    print("\n| fit, a thread for each rank | 1 rank | 2 ranks | Ratio |\n|---|---:|---:|---:|")
    for name, arguments in cases.items():
        one, two = race(
            {
                count: fit_command(
                    "fit",
                    *arguments,
                    "--mpi",
                    "--threads",
                    1,
                    launcher=("mpirun", "--allow-run-as-root", "--oversubscribe", "-n", count),
                )
                for count in "12"
            }
        ).values()
        ratio = one.seconds / two.seconds
        print(
            f"| {name} | {duration(one.seconds)} | {duration(two.seconds)} | {ratio:.2f} |",
            flush=True,
        )


def run(report: Report) -> None:
    with tempfile.TemporaryDirectory() as folder:
        tenfold(report, Path(folder))
        if report.wants("ranks"):
            ranks(Path(folder))
        if report.wants("memory"):
            little_memory(Path(folder))
