"""Times the whole command with warm caches, against a baseline measured in the same run.

    python benchmarks/throughput.py --motions=FOLDER --baseline=SCRIPT

The baseline is a script that prints its frames/s on its last line. Without one, the figures are
printed alone. The demo is timed too, with cold caches.
"""

import argparse
import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BODIES = (
    "grid_h00_g00,grid_h01_g06,grid_h02_g02,grid_h04_g07,"
    "grid_h05_g03,grid_h07_g05,grid_h08_g07,grid_h09_g01"
)
LEAST_RATIO, MOST_GB, MOST_DEMO_S = 30, 4, 90


def retarget(cache: Path, out: Path, *flags: str) -> tuple[float, float, int]:
    """Seconds from process start to exit, peak memory in GB, and unpadded frames written."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "mpxjax", "retarget", f"--out={out}", *flags],
        env=os.environ | {"MPXJAX_CACHE": str(cache)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"This failed; run it to see why: {' '.join(map(str, process.args))}")
    with (out / "manifest.csv").open(encoding="utf-8") as table:
        frames = sum(int(row["frames"]) for row in csv.DictReader(table))
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9, frames


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True)
    parser.add_argument("--baseline")
    options = parser.parse_args()
    job = f"--motions={options.motions}", f"--bodies={BODIES}", "--preset=paper"

    with tempfile.TemporaryDirectory() as scratch:
        cache = Path(scratch, "cache")
        demo_s, _, _ = retarget(cache, Path(scratch, "demo"))
        print(f"demo, cold caches   {demo_s:6.1f} s")
        for name in ("first run", "warm caches"):
            seconds, gigabytes, frames = retarget(cache, Path(scratch, name), *job)
            rate = frames / seconds
            print(f"job, {name:14} {seconds:6.1f} s  {rate:5.0f} frames/s  {gigabytes:.2f} GB")

    passed = demo_s < MOST_DEMO_S and gigabytes < MOST_GB
    if options.baseline:
        output = subprocess.check_output([sys.executable, "-B", options.baseline], text=True)
        baseline = float(output.split()[-1])
        print(f"baseline {baseline:.2f} frames/s; ratio {rate / baseline:.1f}")
        passed = passed and rate >= LEAST_RATIO * baseline
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
