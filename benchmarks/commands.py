"""Runs `mpxjax` as a process, and measures it from start to exit."""

import csv
import dataclasses
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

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


@dataclasses.dataclass(frozen=True)
class Command:
    """`mpxjax`, with changes to its environment."""

    environment: dict[str, str] = dataclasses.field(default_factory=dict)
    one_core: bool = False

    def warm(self, motions: str, bodies: str, *flags: str) -> Run:
        """After two short runs have filled the cache: one with programs, and one with bodies."""
        self.retarget(motions, ONE_BODY, *flags)
        self.retarget(bodies)
        return self.retarget(motions, bodies, *flags)

    def cold(self, *flags: str) -> Run:
        with tempfile.TemporaryDirectory() as cache:
            return Command(self.environment | {"MPXJAX_CACHE": cache}).retarget(*flags)

    def retarget(self, *flags: str) -> Run:
        with tempfile.TemporaryDirectory() as out:
            cost = self.measure("retarget", f"--out={out}", *flags)
            with Path(out, "manifest.csv").open(encoding="utf-8") as table:
                frames = sum(int(row["frames"]) for row in csv.DictReader(table))
        run = Run(*cost, frames)
        print(run, *flags, file=sys.stderr)
        return run

    def measure(self, *arguments: str) -> tuple[float, float]:
        """The seconds, and the peak gigabytes of the largest process."""
        pinned = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] * self.one_core
        start = time.perf_counter()
        process = subprocess.Popen(
            [*pinned, sys.executable, "-P", "-m", "mpxjax", *arguments],
            env=os.environ | self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"This failed; run it to see why: {' '.join(map(str, process.args))}")
        return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


warm, measure = Command().warm, Command().measure
