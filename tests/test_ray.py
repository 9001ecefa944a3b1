"""A real cluster of two nodes, on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading

import pytest

from helpers import ROOT, optional
from jobs import PAIRS, assert_same_dataset, finish, journalled, launch, wait_until

SETTINGS = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Ray otherwise swaps loopback for the LAN's address.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_AUTH_MODE": "disabled",
    "RAY_health_check_period_ms": "1000",
    "RAY_health_check_initial_delay_ms": "0",
}


@contextlib.contextmanager
def node(*flags):
    arguments = [sys.executable, ROOT / "tests/ray_node.py", "start", "--block", *flags]
    arguments += ["--node-ip-address=127.0.0.1", "--num-cpus=1", "--num-gpus=0"]
    arguments += ["--disable-usage-stats", "--object-store-memory=100000000"]
    process = subprocess.Popen(
        [*arguments, "--dashboard-agent-listen-port=0"],
        env=os.environ | SETTINGS | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        said = []
        while not said or "--block" not in said[-1]:
            said.append(process.stdout.readline())
            assert said[-1], "".join(said)
        threading.Thread(target=process.stdout.read, daemon=True).start()
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def address():
    optional("ray")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Ray's sockets need a short path.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        node("--head", f"--port={port}", f"--temp-dir={folder}", "--include-dashboard=false"),
    ):
        yield f"127.0.0.1:{port}"


def test_a_node_dies_in_the_middle_of_a_run(address, job, one_run, command, tmp_path):
    def workers_at_work():
        return sum('"sources"' in path.read_text() for path in tmp_path.glob("journal/*.jsonl"))

    with node(f"--address={address}") as second:
        flags = *job, f"--out={tmp_path.name}", f"--ray={address}"
        driver = launch(*flags, env=os.environ | SETTINGS, cwd=tmp_path.parent)
        wait_until(lambda: workers_at_work() == 2 and journalled(tmp_path) > 0, driver)
        os.killpg(second.pid, signal.SIGKILL)
        assert journalled(tmp_path) < PAIRS
    printed, logged = finish(driver)
    assert "2 x Ray worker (cpu)" in logged and "A Ray worker died" in logged
    assert "p02_glad_fw: format" in logged and printed.startswith(f"{PAIRS} pairs")
    assert workers_at_work() == 2
    assert_same_dataset(tmp_path, one_run)
    assert command(tmp_path, name="verify")[0] == 0


def test_a_cluster_without_the_platform_is_refused(address, tmp_path):
    flags = f"--out={tmp_path}/out", f"--ray={address}", "--platform=gpu"
    assert "has no gpu" in finish(launch(*flags, env=os.environ | SETTINGS), 2)[1]
    assert not list(tmp_path.iterdir())


def test_without_the_extra_the_message_names_it(command, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    status, _, errors = command(f"--out={tmp_path}", "--ray=127.0.0.1:6379")
    assert status == 2 and ".[ray]" in errors
