"""Checks the manifest's own figures and verdict against the mesh judge, and times them.

    python benchmarks/figures.py --motions=FOLDER

Faulty pairs are made by switching terms off. The exit status is 1 if a target is missed.
"""

import argparse
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
from scipy import stats
from scorecard import WORST
from scoring import score_all, targets_table
from takes import TAKES, load_take

import mpxjax
from mpxjax.jobs import results as results_module
from mpxjax.jobs.method import choose_method
from mpxjax.jobs.retargeting import retarget_pairs
from mpxjax.motion.verdict import OK, verdict
from mpxjax.runtime.devices import Hardware, start_runner

BODIES = ("grid_h01_g06", "grid_h09_g00", "grid_h08_g07")
SWITCHED_OFF = ("clearance", "floor", "footing", "touch", "steadiness")
JUDGES = {
    "skin_depth_cm": "deepest_cm",
    "floor_depth_cm": "floor_cm",
    "slide_cm": "slide_cm",
    "contacts_kept": "contacts_kept",
    "jitter_ratio": "jitter_ratio",
}
"""The judge's name for each figure. It finds a pair faulty by the limits of the verdict."""
FEWEST_CONTACTS = 30
"""A second's worth. A share of fewer is too coarse to rank."""
TIED_BELOW = {name: WORST[JUDGES[name]] for name in ("floor_depth_cm", "slide_cm")}
"""Most pairs are under these targets, within a millimetre of one another, and count as equal."""


def share_of_time(pairs: list[tuple[mpxjax.Clip, mpxjax.Body]]) -> float:
    """On one core."""
    seconds, check, runner = [], results_module.check, start_runner(Hardware("cpu", 1))

    def timed(*arguments: object) -> dict[str, float]:
        start = time.perf_counter()
        figures = check(*arguments)
        seconds.append(time.perf_counter() - start)
        return figures

    with mock.patch.object(results_module, "check", timed):
        start = time.perf_counter()
        list(retarget_pairs(pairs, choose_method(), runner))
        return sum(seconds) / (time.perf_counter() - start)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True, type=Path)
    parser.add_argument("--half", default="held out", choices=list(TAKES))
    options = parser.parse_args()
    takes = [take for kind in TAKES[options.half].values() for take in kind]
    clips = [load_take(options.motions, take) for take in takes]
    bodies = [mpxjax.load_body(name) for name in BODIES]
    # Each clip is solved with all terms on every body, and without each term on one of them.
    results = []
    for index, clip in enumerate(clips):
        results += mpxjax.retarget_all([clip], bodies)
        for turn, name in enumerate(SWITCHED_OFF, start=index):
            results.append(mpxjax.retarget(clip, bodies[turn % len(bodies)], weights={name: 0}))
    rows = score_all({"solved": results}, stride=1, with_copy=False)["solved"]

    table, ours = [], [result.quality or result.copy_quality for result in results]
    judged = [{name: row.scores[its] for name, its in JUDGES.items()} for row in rows]
    for each, row in zip(judged, rows, strict=True):
        if row.scores["contacts"] < FEWEST_CONTACTS:
            each["contacts_kept"] = np.nan
    for name in JUDGES:
        both = np.array([[each[name] for each in side] for side in (ours, judged)])
        untied, tied = (
            stats.spearmanr(*both.clip(min=least), nan_policy="omit")[0]
            for least in (0.0, TIED_BELOW.get(name, 0.0))
        )
        aside = f" ({untied:.2f} with no ties)" * (name in TIED_BELOW)
        table.append((f"`{name}`: rank correlation{aside}", tied, 0.8))
    is_faulty, is_marked = (np.array([verdict(f) != OK for f in side]) for side in (judged, ours))
    pairs = [(clip, body) for clip in clips for body in bodies]
    table += [
        (f"Caught, of {is_faulty.sum()} faulty pairs", is_marked[is_faulty].mean(), 0.9),
        (f"Marked, of {(~is_faulty).sum()} others", is_marked[~is_faulty].mean(), -0.1),
        ("Share of the solve's time", share_of_time(pairs), -0.05),
    ]
    text, is_met = targets_table(table)
    print(text)
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
