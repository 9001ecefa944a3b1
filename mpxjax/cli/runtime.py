"""JAX settings that belong to a process. The command makes them; the library never does."""

import contextlib
import os

import jax

from mpxjax._errors import InputError
from mpxjax.formats.cache import cache_folder
from mpxjax.formats.programs import cached_trace
from mpxjax.solve.runner import Runner

_ACCELERATOR_LANES = 2
"""One writes its results while the other's batch runs."""


def start_runner() -> Runner:
    """On the local accelerators, or else on every CPU core that this process may use."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        programs = cache_folder() / "programs"
        with contextlib.suppress(OSError):  # Without a cache, the run is only slower.
            programs.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(programs))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
    # Each thread then runs its own programs, instead of queueing them on the one CPU device.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    try:
        devices = tuple(jax.local_devices())
    except (RuntimeError, AssertionError):
        wanted = jax.config.values["jax_platforms"]
        if not wanted:
            raise
        raise InputError(
            f"JAX cannot start {wanted}. Install its extra, or unset JAX_PLATFORMS."
        ) from None
    if devices[0].platform == "cpu":
        return Runner(devices[:1], usable_cores(), cached_trace)
    return Runner(devices, _ACCELERATOR_LANES)


def describe(runner: Runner) -> str:
    first = runner.devices[0]
    if first.platform == "cpu":
        return f"{runner.lanes} x CPU core"
    return f"{len(runner.devices)} x {first.device_kind}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
