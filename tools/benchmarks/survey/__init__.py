"""Draws jobs of every kind from a seed, and races each against the fastest peer that can do it."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from ..timing import duration
from .jobs import Job, draw_job, make_data
from .races import Race, run_race

WORST_SHOWN = 10


def row_of(job: Job, race: Race) -> str:
    peer = min(race.peers, key=race.peers.__getitem__)
    cells = [job, duration(race.ours), peer, duration(race.peers[peer]), f"{race.ratio():.2f}"]
    return f"| {' | '.join(map(str, cells))} |"


def run(seed: int, count: int, only: str) -> None:
    random = np.random.default_rng(seed)
    jobs = [job for job in (draw_job(random) for _ in range(count)) if only in str(job)]
    races: list[tuple[Job, Race]] = []
    with tempfile.TemporaryDirectory() as folder:
        for job in jobs:
            race = run_race(make_data(job), Path(folder))
            note = row_of(job, race) if race.peers else f"No peer reached the objective: {job}"
            print(note, file=sys.stderr, flush=True)
            races += [(job, race)] * bool(race.peers)
    for prefix, name in (("", "the fastest peer"), ("scikit-learn", "scikit-learn")):
        if ratios := [ratio for _, race in races if (ratio := race.ratio(prefix))]:
            print(f"Geometric mean over {len(ratios)} jobs: {gmean(ratios):.1f} times {name}.")
    print("\n| The worst | talweg | Fastest peer | Its time | Ratio |\n|---|---:|---|---:|---:|")
    for job, race in sorted(races, key=lambda each: each[1].ratio() or 0)[:WORST_SHOWN]:
        print(row_of(job, race))
