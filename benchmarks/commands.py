"""Runs `mpxjax` as a process, and measures it from start to exit."""

import csv
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import mpxjax

JOB_FOLDERS = ("smpl", "bvh/lafan1")
JOB_BODIES = [f"grid_h{row:02d}_g{girth:02d}" for row in (0, 3, 6, 9) for girth in (0, 2, 5, 7)]
ONE_BODY = "--bodies=grid_h03_g07"


@dataclasses.dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    frames: int
    """Written, and so unpadded."""

    @property
    def rate(self) -> float:
        return self.frames / self.seconds


def job_flags(motions: Path) -> tuple[str, str]:
    folders = ",".join(str(motions / folder) for folder in JOB_FOLDERS)
    return f"--motions={folders}", f"--bodies={','.join(JOB_BODIES)}"


def warm(motions: str, bodies: str, *flags: str, one_core: bool = False) -> Run:
    """A run with the user's own cache, after a short one has filled it."""
    for name in bodies.removeprefix("--bodies=").split(","):
        mpxjax.load_body(name)
    retarget(motions, ONE_BODY, *flags, one_core=one_core)  # One body compiles for all.
    return retarget(motions, bodies, *flags, one_core=one_core)


def cold(*flags: str) -> Run:
    with tempfile.TemporaryDirectory() as cache:
        return retarget(*flags, environment=os.environ | {"MPXJAX_CACHE": cache})


def retarget(*flags: str, one_core: bool = False, environment: dict[str, str] | None = None) -> Run:
    with tempfile.TemporaryDirectory() as out:
        cost = measure(
            "retarget", f"--out={out}", *flags, one_core=one_core, environment=environment
        )
        with Path(out, "manifest.csv").open(encoding="utf-8") as table:
            frames = sum(int(row["frames"]) for row in csv.DictReader(table))
    run = Run(*cost, frames)
    print(run, *flags, file=sys.stderr)
    return run


def measure(
    *arguments: str, one_core: bool = False, environment: dict[str, str] | None = None
) -> tuple[float, float]:
    """The seconds and the peak gigabytes of `mpxjax` with these arguments."""
    pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if one_core else []
    start = time.perf_counter()
    process = subprocess.Popen(
        [*pinned, sys.executable, "-m", "mpxjax", *arguments],
        env=environment,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed; run it to see why: {' '.join(map(str, process.args))}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9
