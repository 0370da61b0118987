"""Times talweg beside its peers. Exits 1 if an answer differs."""

import argparse
import importlib
import subprocess
import sys
import warnings

from .interfaces import PROGRAM
from .timing import Report

SUITES = (
    "steps",
    "fits",
    "penalties",
    "losses",
    "families",
    "limits",
    "uncertainty",
    "batches",
    "sparse",
    "reading",
    "files",
    "growth",
)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    choices = f"any of {', '.join(SUITES)}, which all run by default; or survey, alone"
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=choices)
    parser.add_argument("--only", default="", metavar="TEXT", help="work whose name holds this")
    parser.add_argument("--seed", type=int, default=1, help="of the survey's jobs")
    parser.add_argument("--jobs", type=int, default=100, help="how many the survey draws")
    arguments = parser.parse_args()
    surveys = arguments.suites == ["survey"]
    if not surveys and (unknown := set(arguments.suites) - set(SUITES)):
        parser.error(f"there is no suite {unknown.pop()}")
    subprocess.run([PROGRAM, "devices"], check=True)
    print()
    warnings.simplefilter("ignore")  # The peers warn while their tolerances are being found.
    if surveys:
        survey = importlib.import_module(".survey", __package__)
        survey.run(arguments.seed, arguments.jobs, arguments.only)
        return 0
    report = Report(arguments.only)
    for suite in arguments.suites or SUITES:
        importlib.import_module(f".{suite}", __package__).run(report)
    return 1 if report.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
