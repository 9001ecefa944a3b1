"""A small job of several clips and bodies, and ways to run it and to compare its outputs."""

import os
import signal
import subprocess
import sys
import time

import numpy as np

import mpxjax
from helpers import ROOT, degrees_between, read_csv, remake, write_amass

BODIES = [f"grid_h{row:02d}_g{girth:02d}" for row, girth in [(0, 0), (0, 2), (1, 6), (3, 7)]]
BODIES += ["grid_h08_g07", "grid_h09_g00", "1.72m:64kg"]
CLIPS = {"p01_calm_fw": ("walk", 0, 40), "p01_calm_fr": ("run", 0, 45)}
CLIPS |= {"p02_glad_fw": ("walk", 20, 56), "p02_glad_fr": ("run", 9, 39), "odd": ("walk", 7, 30)}
PAIRS = len(BODIES) * len(CLIPS)
# What made the folder that the fixture `released` holds.
RELEASED_JOB = "--motions=clips", "--bodies=1.72m:64kg,grid_h08_g07", "--out=out"
RELEASED_JOB += ("--formats=npz,bvh,h5,humanml3d",)


def write_job(folder):
    """Gives the flags, but for `--out`."""
    for name, (gait, start, stop) in CLIPS.items():
        write_amass(folder / f"{name}.npz", remake(mpxjax.demo_clip(gait), slice(start, stop)))
    return f"--motions={folder}", f"--bodies={','.join(BODIES)}", "--formats=npz,bvh,h5"


def launch(*flags, script="tests/fake_solve.py", pair_seconds=0, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = os.environ | {"PAIR_SECONDS": str(pair_seconds)}
    # A shell starts its background jobs with Ctrl-C ignored, which the job would inherit.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = subprocess.Popen([sys.executable, ROOT / script, *flags], env=env, **pipes, **options)
    signal.signal(signal.SIGINT, before)
    return process


def finish(process, status=0):
    printed, logged = process.communicate(timeout=900)
    assert process.returncode == status and "Traceback" not in logged, logged
    return printed, logged


def wait_until(condition, process):
    deadline = time.monotonic() + 900
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.002)


def results_in(out):
    """Each result file, and what changes when it is written again."""
    files = (out / "smpl_skeleton").glob("*/*/[!.]*")
    return {path.relative_to(out): (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def journalled(out):
    return sum(path.read_text().count('"manifest"') for path in out.glob("journal/*.jsonl"))


def assert_same_dataset(out, reference):
    """On a CPU, how the work was divided changes no bit."""
    for table in ("manifest.csv", "bodies.csv", "refused.csv", "run.json"):
        assert (out / table).read_text() == (reference / table).read_text()
    assert results_in(out).keys() == results_in(reference).keys()
    assert len(read_csv(out / "manifest.csv")) == PAIRS == len(results_in(out)) / 3
    for path in results_in(out):
        assert (out / path).read_bytes() == (reference / path).read_bytes(), path
    assert not list(out.glob("smpl_skeleton/*/*/.*"))


def assert_like_dataset(out, reference):
    """Batched programs round differently, and a descent that stops early keeps some of that."""
    ours, theirs = mpxjax.open_dataset(out), mpxjax.open_dataset(reference)
    for column in ("body", "clip", "status", "frames"):
        assert ours.manifest[column].tolist() == theirs.manifest[column].tolist()
    for first, second in zip(ours, theirs, strict=True):
        angles = degrees_between(*(s.poses.reshape(-1, 55, 3)[:, :23] for s in (first, second)))
        assert angles.mean() < 0.2 and np.abs(first.trans - second.trans).mean() < 0.002
