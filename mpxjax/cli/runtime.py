"""JAX settings that belong to a process. The command makes them; the library never does."""

import contextlib
import os

import jax

from mpxjax._errors import InputError
from mpxjax.formats.cache import cache_folder
from mpxjax.solve.program import Devices


def start_devices() -> Devices:
    """The local accelerators, or else one CPU device for each core that this process may use.

    A second core does not speed up one solve, so each core gets its own pairs.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        programs = cache_folder() / "programs"
        with contextlib.suppress(OSError):  # Without a cache, the run is only slower.
            programs.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(programs))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    chosen = jax.config.values["jax_num_cpu_devices"]
    if chosen < 0 and "device_count" not in os.getenv("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # The caller has started JAX already.
            jax.config.update("jax_num_cpu_devices", usable_cores())
    try:
        return tuple(jax.local_devices())
    except (RuntimeError, AssertionError):
        wanted = jax.config.values["jax_platforms"]
        if not wanted:
            raise
        raise InputError(
            f"JAX cannot start {wanted}. Install its extra, or unset JAX_PLATFORMS."
        ) from None


def describe(devices: Devices) -> str:
    kind = "CPU core" if devices[0].platform == "cpu" else devices[0].device_kind
    return f"{len(devices)} x {kind}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
