"""Times the whole command on Linux, against a baseline that is measured in the same run.

    python benchmarks/throughput.py --motions=FOLDER --baseline=SCRIPT

The baseline is a script that prints its frames/s on its last line. The exit status is 1 if a target
is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from commands import JOB_BODIES, ONE_BODY, cold, job_flags, retarget, warm
from scoring import markdown

import mpxjax
from mpxjax.motion import gaits

TEN_SECONDS, MINUTES = 300, 3000


def write_walks(folder: Path, count: int, frames: int) -> str:
    """Generated walks at 30 Hz, and the flag that names them."""
    body = mpxjax.demo_clip("walk").body
    walk = gaits.generate(gaits.GAITS["walk"], body, frames=frames, fps=30)
    folder /= f"{count}x{frames}"
    folder.mkdir()
    for index in range(count):
        np.savez(
            folder / f"walk{index}.npz",
            poses=walk.rotations.reshape(frames, -1),
            trans=walk.root - body.rest_joints[0],
            betas=body.betas,
            gender="neutral",
            mocap_frame_rate=30,
        )
    return f"--motions={folder}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True, type=Path)
    parser.add_argument("--baseline", required=True)
    options = parser.parse_args()
    output = subprocess.check_output([sys.executable, "-B", options.baseline], text=True)
    baseline, job = float(output.split()[-1]), job_flags(options.motions)
    print(f"The baseline does {baseline:.2f} frames/s.")

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        demo = cold()
        one_clip = write_walks(scratch, 1, TEN_SECONDS), ONE_BODY
        cold_clip, warm_clip = cold(*one_clip), warm(*one_clip)
        default, paper = warm(*job), warm(*job, "--preset=paper")
        one_core = warm(*job, one_core=True)
        eight = f"--bodies={','.join(JOB_BODIES[::2])}"
        smpl = retarget(f"--motions={options.motions}/smpl", eight, "--preset=paper")
        short, long, many = (
            warm(write_walks(scratch, *size), ONE_BODY)
            for size in ((1, MINUTES), (1, 10 * MINUTES), (10, MINUTES))
        )

    peak = max(run.gigabytes for run in (default, paper, smpl, long, many))
    rows = [
        (f"Default: {default.rate:.0f} frames/s, over the baseline", default.rate / baseline, 300),
        (f"`paper`: {paper.rate:.0f} frames/s, over the baseline", paper.rate / baseline, 100),
        ("`paper` on `smpl` × 8 bodies, over the baseline", smpl.rate / baseline, 30),
        ("All cores over one", default.rate / one_core.rate, 1.8),
        ("One 10 s clip onto one body, warm, in s", warm_clip.seconds, -4),
        ("The same, cold", cold_clip.seconds, -40),
        ("The demo, cold, in s", demo.seconds, -90),
        ("Time for 30,000 frames over 3,000, in one clip", long.seconds / short.seconds, -11),
        ("The same, in ten clips", many.seconds / short.seconds, -11),
        ("Peak memory of the warm runs, in GB", peak, -4),
    ]
    # A negative target is an upper limit.
    met = [np.sign(target) * value >= target for _, value, target in rows]
    table = [
        [
            label,
            f"{value:.3g}",
            f"{'≥' if target > 0 else '≤'} {abs(target)}" + ", missed" * (not ok),
        ]
        for (label, value, target), ok in zip(rows, met, strict=True)
    ]
    print(f"The job has {default.frames} frames.\n")
    print(markdown(["Measure", "Value", "Target"], table))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
