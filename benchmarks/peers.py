"""Prints speed beside quality for mpxjax and Meta's momentum, on the same pairs.

    pip install --no-deps pymomentum-core  # Python 3.12 or later
    python benchmarks/peers.py --motions=FOLDER

Speed is frames for each CPU second of the solve, with no reading, writing or compiling. Quality is
as in scorecard.py. The whole command is then timed on the same clips, against momentum's solve.
"""

import argparse
import itertools
import sys
import time
from pathlib import Path

import momentum
from commands import JOB_FOLDERS, job_flags, warm
from scoring import COLUMNS, markdown, score_all, spread

import mpxjax
from mpxjax.jobs.method import PRESETS
from mpxjax.runtime.devices import usable_cores

BODIES = ("grid_h01_g06", "grid_h05_g03", "grid_h08_g07")
"""The clips take these in turn."""
LEAST_RATIO = 3
WHOLE_CLIP = "momentum, whole clip"

Pairs = list[tuple[mpxjax.Clip, mpxjax.Body]]


def timed(pairs: Pairs, preset: str) -> tuple[list[mpxjax.Result], float]:
    began = time.process_time()
    return [mpxjax.retarget(*pair, preset=preset) for pair in pairs], time.process_time() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True, type=Path)
    motions = parser.parse_args().motions
    paths = [path for folder in JOB_FOLDERS for path in sorted((motions / folder).iterdir())]
    clips = [clip for clip in map(mpxjax.load_clip, paths) if clip.fps == 30]
    pairs = list(zip(clips, itertools.cycle(map(mpxjax.load_body, BODIES))))
    frames, runs = sum(clip.frames for clip, _ in pairs), {}

    for preset in PRESETS:
        timed(pairs, preset)  # This compiles.
        runs[f"mpxjax, `{preset}`"] = timed(pairs, preset)
    jobs = [momentum.Job(*pair) for pair in pairs]
    for name, solve in {
        WHOLE_CLIP: momentum.Job.whole_clip,
        "momentum, frame by frame": momentum.Job.frame_by_frame,
    }.items():
        results, seconds = zip(*map(solve, jobs), strict=True)
        runs[name] = list(results), sum(seconds)

    rates = {name: frames / seconds for name, (_, seconds) in runs.items()}
    scores = score_all({name: results for name, (results, _) in runs.items()}, stride=3)
    table = [
        [name, f"{rates[name]:.0f}" if name in rates else "", *(spread(rows, m) for m in COLUMNS)]
        for name, rows in scores.items()
    ]
    print(f"{len(pairs)} pairs, {frames} frames\n")
    print(markdown(["Method", "Frames/s per core", *COLUMNS.values()], table))

    per_core = warm(*job_flags(motions)).rate / usable_cores()
    ratio = per_core / rates[WHOLE_CLIP]
    print(f"The whole command: {per_core:.0f} frames/s per core, {ratio:.1f} × {WHOLE_CLIP}.")
    return 0 if ratio >= LEAST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
