"""However a job is split, stopped or spread over devices, it gives one dataset."""

import errno
import itertools
import os
import random
import resource
import signal
import time

import pytest

import mpxjax
from helpers import read_csv
from jobs import (
    PAIRS,
    assert_like_dataset,
    assert_same_dataset,
    finish,
    journalled,
    launch,
    results_in,
    wait_until,
)
from mpxjax.store.journal import Journal
from mpxjax.store.run_config import RunConfig

pytestmark = pytest.mark.usefixtures("no_solve")


@pytest.mark.slow
def test_three_shards_at_once(job, one_run, tmp_path):
    shards = [launch(*job, f"--out={tmp_path}", f"--shard={index}/3") for index in range(3)]
    counts = [int(finish(shard)[0].split()[0]) for shard in shards]
    assert sum(counts) == PAIRS == journalled(tmp_path) and min(counts) > PAIRS / 5
    assert_same_dataset(tmp_path, one_run)


@pytest.mark.slow
def test_ten_kills_at_random_moments(job, one_run, command, tmp_path):
    chance = random.Random(7)
    for kill in range(10):
        done, files = journalled(tmp_path), results_in(tmp_path)
        process = launch(*job, f"--out={tmp_path}", "--devices=1", pair_seconds=0.1)
        # A pair takes far longer than writing, so half of the kills are aimed at the writing.
        is_due = (
            (lambda files=files: results_in(tmp_path) != files)
            if kill % 2
            else (lambda done=done: journalled(tmp_path) > done)
        )
        wait_until(is_due, process)
        time.sleep(chance.uniform(0, 0.01 if kill % 2 else 0.1))
        process.kill()
        finish(process, -signal.SIGKILL)
        for path in results_in(tmp_path):
            assert (tmp_path / path).read_bytes() == (one_run / path).read_bytes()
        for body, clip in Journal(tmp_path, RunConfig.read(tmp_path).key).pairs():
            assert len(list(tmp_path.glob(f"smpl_skeleton/*/{body}/{clip}.*"))) == 3

    assert 5 <= journalled(tmp_path) < PAIRS
    for shard in ("1/2", "0/2"):
        assert command(*job, f"--out={tmp_path}", f"--shard={shard}")[0] == 0
    assert journalled(tmp_path) == PAIRS
    assert_same_dataset(tmp_path, one_run)
    assert command(tmp_path, name="verify")[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
def test_a_signal_leaves_a_true_manifest(number, status, job, one_run, command, tmp_path):
    process = launch(*job, f"--out={tmp_path}", "--devices=1", pair_seconds=0.1)
    wait_until(lambda: journalled(tmp_path) >= 2, process)
    process.send_signal(number)
    assert "Interrupted" in finish(process, status)[1]
    done = len(read_csv(tmp_path / "manifest.csv"))
    assert 2 <= done < PAIRS and len(results_in(tmp_path)) == 3 * done
    assert command(*job, f"--out={tmp_path}")[1].startswith(f"{PAIRS - done} pairs")
    assert_same_dataset(tmp_path, one_run)


def test_a_disk_that_fills_again_and_again(job, one_run, command, tmp_path, monkeypatch):
    for room in (0, 1, 4, 9, 13, 17, 30):
        writes = itertools.count()

        def sync(_, room=room, writes=writes):
            if next(writes) >= room:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", sync)
            status, _, errors = command(*job, f"--out={tmp_path}")
        assert status == 1 and "No space left" in errors.splitlines()[-1]
    assert 0 < journalled(tmp_path) < PAIRS
    assert command(*job, f"--out={tmp_path}")[0] == 0 and journalled(tmp_path) == PAIRS
    assert_same_dataset(tmp_path, one_run)


@pytest.mark.parametrize("ending", ["npz", "bvh", "h5", "glb"])
def test_a_write_that_the_system_cuts_short_leaves_nothing(ending, walk, tmp_path):
    result, limits = mpxjax.retarget(walk, walk.body), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            mpxjax.save(result, tmp_path / f"a.{ending}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_mesh_of_four_devices_with_counts_that_do_not_divide(job, tmp_path):
    flags, real = ("--platform=cpu", "--mesh=2x2"), "bin/retarget_all.py"
    logged = finish(launch(*job, f"--out={tmp_path}/mesh", *flags, script=real))[1]
    assert "on 4 x cpu" in logged.splitlines()[0]
    finish(launch(*job, f"--out={tmp_path}/cores", script=real))
    rows = read_csv(tmp_path / "mesh/manifest.csv")
    assert sum(row["status"] == "optimised" for row in rows) % 4
    assert_like_dataset(tmp_path / "mesh", tmp_path / "cores")
