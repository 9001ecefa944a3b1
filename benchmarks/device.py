"""Checks the local accelerators' results against the CPU's, and prints their frames/s.

    python benchmarks/device.py --pairs=4096

Without an accelerator, `JAX_NUM_CPU_DEVICES=2` takes the CPU down the same batched path.
"""

import argparse
import itertools
import sys
import time

import jax
import numpy as np

import mpxjax
from mpxjax.body.anatomy import CORRECTED_JOINTS
from mpxjax.body.sizing import GRID
from mpxjax.jobs.method import DEFAULT_PRESET, PRESETS, choose_method
from mpxjax.jobs.retargeting import retarget_pairs
from mpxjax.motion.kinematics import angle_between
from mpxjax.runtime.batches import BatchRunner
from mpxjax.runtime.devices import usable_cores
from mpxjax.runtime.runner import CoreRunner

MOST_MEAN_DEG = 0.2
"""Rounding differs between devices, and a descent that stops early does not undo all of it."""


def mean_difference_deg(first: mpxjax.Result, second: mpxjax.Result) -> float:
    turns = (result.rotations[:, :CORRECTED_JOINTS] for result in (first, second))
    return float(np.degrees(angle_between(*turns)).mean())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", default=1024, type=int)
    parser.add_argument("--preset", default=DEFAULT_PRESET, choices=list(PRESETS))
    parser.add_argument("--batch", type=int, help="As for `mpxjax retarget`.")
    options = parser.parse_args()
    method = choose_method(options.preset)
    runner = BatchRunner(jax.local_devices(), options.batch)
    bodies = [mpxjax.load_body(name) for name in list(GRID)[::9]]
    clips = [mpxjax.demo_clip(gait) for gait in ("walk", "run")]
    share = list(itertools.islice(itertools.cycle(bodies), options.pairs // len(clips)))
    pairs = list(itertools.product(clips, share))

    for _ in range(2):  # The first pass compiles.
        began = time.perf_counter()
        results = list(retarget_pairs(pairs, method, runner))
        seconds = time.perf_counter() - began
    frames = sum(result.clip.frames for result in results)
    print(f"{runner.description}: {frames / seconds:.0f} frames/s, not written")

    theirs = {(result.clip.name, result.body.name): result for result in results}
    once = [(result.clip, result.body) for result in theirs.values()]
    differences = [
        mean_difference_deg(result, theirs[result.clip.name, result.body.name])
        for result in retarget_pairs(
            once, method, CoreRunner(jax.devices("cpu")[0], usable_cores())
        )
    ]
    usual, most = np.percentile(differences, [50, 100])
    print(f"Mean difference from the CPU: median {usual:.3f}°, at most {most:.3f}°")
    return 0 if max(differences) <= MOST_MEAN_DEG else 1


if __name__ == "__main__":
    sys.exit(main())
