"""JAX settings that belong to a process. The command makes them; the library never does."""

import contextlib
import dataclasses
import math
import os
import re
from typing import Self

import jax

from mpxjax._errors import InputError
from mpxjax.io.cache import cache_folder
from mpxjax.runtime.programs import cached_trace
from mpxjax.solve.runner import Devices, Runner

PLATFORMS = ("cpu", "gpu", "tpu")

_EXTRAS = {"gpu": "cuda", "tpu": "tpu"}
_ACCELERATOR_LANES = 2
"""One writes its results while the other's batch runs."""
_MOST_DEVICES = 1024


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What the user asked for. None leaves a choice to the machine."""

    platform: str | None = None
    devices: int | None = None
    mesh: tuple[int, int] | None = None
    """Devices along clips, and along bodies."""

    @classmethod
    def parse(cls, platform: str | None, devices: int | None, mesh: str | None) -> Self:
        shape = None
        if mesh is not None:
            if not (match := re.fullmatch(r"([1-9]\d*) *[x×,] *([1-9]\d*)", mesh.strip().lower())):
                raise InputError(f"--mesh is {mesh!r}. Give clips x bodies, such as 2x4.")
            shape = int(match[1]), int(match[2])
            if devices not in (None, math.prod(shape)):
                raise InputError(f"--mesh={mesh} is not {devices} devices. Leave --devices out.")
            devices = math.prod(shape)
        if devices is not None and not 1 <= devices <= _MOST_DEVICES:
            raise InputError(f"{devices} devices were asked for. Give 1 to {_MOST_DEVICES}.")
        return cls(platform, devices, shape)


def start_runner(wanted: Hardware = Hardware()) -> Runner:
    """On the local accelerators, or else on every CPU core that this process may use."""
    _keep_programs()
    # Each thread then runs its own programs, instead of queueing them on the one CPU device.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if wanted.platform == "cpu":
        jax.config.update("jax_platforms", "cpu")  # JAX would claim an accelerator's memory.
    if wanted.mesh:
        with contextlib.suppress(RuntimeError):  # The count is fixed once JAX has started.
            jax.config.update("jax_num_cpu_devices", wanted.devices)
    devices = _local_devices(wanted.platform)
    is_cpu = devices[0].platform == "cpu"
    if is_cpu and not wanted.mesh:
        return Runner(
            devices[:1], min(wanted.devices or _MOST_DEVICES, usable_cores()), cached_trace
        )
    if (wanted.devices or 0) > len(devices):
        raise InputError(
            f"{wanted.devices} devices were asked for, but JAX finds {len(devices)} x "
            f"{devices[0].device_kind}. Change --devices or --mesh."
        )
    columns = wanted.mesh[1] if wanted.mesh else 1
    return Runner(devices[: wanted.devices], 1 if is_cpu else _ACCELERATOR_LANES, None, columns)


def describe(runner: Runner) -> str:
    first, (rows, columns) = runner.devices[0], runner.mesh.devices.shape
    if len(runner.devices) > 1:
        return f"{rows * columns} x {first.device_kind} (clips x bodies: {rows}x{columns})"
    return f"{runner.lanes} x CPU core" if first.platform == "cpu" else f"1 x {first.device_kind}"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _keep_programs() -> None:
    if jax.config.values["jax_compilation_cache_dir"] is None:
        programs = cache_folder() / "programs"
        with contextlib.suppress(OSError):  # Without a cache, the run is only slower.
            programs.mkdir(parents=True, exist_ok=True)
            jax.config.update("jax_compilation_cache_dir", str(programs))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


def _local_devices(platform: str | None) -> Devices:
    try:
        return tuple(jax.local_devices(backend=platform))
    except (RuntimeError, AssertionError):
        allowed = jax.config.values["jax_platforms"]
        if platform in _EXTRAS:
            remedy = f'Install ".[{_EXTRAS[platform]}]", and check that the device is free.'
            cause = f" JAX_PLATFORMS is {allowed}." * bool(allowed)
            raise InputError(f"JAX finds no {platform}.{cause} {remedy}") from None
        if not allowed:
            raise
        raise InputError(
            f"JAX cannot start {allowed}. Install its extra, or unset JAX_PLATFORMS."
        ) from None
