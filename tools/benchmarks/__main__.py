"""Times talweg beside its peers. Exits 1 if an answer differs."""

import argparse
import importlib
import subprocess
import sys

from .bridge import BUILD
from .timing import Report

SUITES = ("steps", "fits")


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument("--only", default="", metavar="TEXT", help="work whose name holds this")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()}")
    subprocess.run([BUILD / "bin/talweg", "devices"], check=True)
    print()
    report = Report(arguments.only)
    for suite in arguments.suites or SUITES:
        importlib.import_module(f".{suite}", __package__).run(report)
    return 1 if report.disagreements else 0


if __name__ == "__main__":
    sys.exit(main())
