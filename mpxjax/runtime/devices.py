"""Which devices a job runs on. Importing this loads no JAX."""

import contextlib
import dataclasses
import functools
import importlib.util
import math
import os
import re
from typing import TYPE_CHECKING, Self

from mpxjax._errors import InputError

if TYPE_CHECKING:
    import jax

    from mpxjax.runtime.runner import Runner

PLATFORMS = ("cpu", "gpu", "tpu")

_EXTRAS = {"gpu": "cuda", "tpu": "tpu"}
_MOST_DEVICES, _MOST_TILES = 1024, 65536


@dataclasses.dataclass(frozen=True)
class Hardware:
    """What the user asked for. None leaves a choice to the machine."""

    platform: str | None = None
    devices: int | None = None
    mesh: tuple[int, int] | None = None
    batch: int | None = None
    """Tiles that each device takes at once."""

    @classmethod
    def parse(
        cls, platform: str | None, devices: int | None, mesh: str | None, batch: int | None
    ) -> Self:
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
        if batch is not None and not 1 <= batch <= _MOST_TILES:
            raise InputError(f"--batch is {batch}. Give 1 to {_MOST_TILES} tiles.")
        return cls(platform, devices, shape, batch)

    def cores(self) -> int | None:
        """How many CPU cores do the work, or None if devices do.

        JAX takes seconds to load, and finds no accelerator without a plug-in, so it is asked last.
        """
        has_plug_in = any(map(importlib.util.find_spec, ("jax_plugins", "libtpu")))
        if self.mesh or self.platform in _EXTRAS:
            return None
        may_differ = has_plug_in or os.environ.get("JAX_PLATFORMS", "cpu") not in ("cpu", "")
        if may_differ and not self.platform and _local_devices(None)[0].platform != "cpu":
            return None
        return min(self.devices or _MOST_DEVICES, usable_cores())


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def use_cpu_only() -> None:
    """For a command's own process. JAX would otherwise claim an accelerator's memory."""
    import jax

    jax.config.update("jax_platforms", "cpu")


def start_runner(wanted: Hardware = Hardware(), *, owns_process: bool = False) -> "Runner":
    """On the local accelerators, or else on every CPU core that this process may use.

    With the defaults, it changes no setting of JAX.
    """
    import jax

    from mpxjax.runtime.batches import BatchRunner
    from mpxjax.runtime.runner import CoreRunner

    if owns_process:  # A thread then runs its own programs, and hands none to another thread.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    if wanted.platform == "cpu":
        use_cpu_only()
    if wanted.mesh:
        with contextlib.suppress(RuntimeError):  # The count is fixed once JAX has started.
            jax.config.update("jax_num_cpu_devices", wanted.devices)
    devices = _local_devices(wanted.platform)
    if devices[0].platform == "cpu" and (cores := wanted.cores()):
        return CoreRunner(devices[0], cores)
    if (wanted.devices or 0) > len(devices):
        raise InputError(
            f"{wanted.devices} devices were asked for, but JAX finds {len(devices)} x "
            f"{devices[0].device_kind}. Change --devices or --mesh."
        )
    return BatchRunner(devices[: wanted.devices], wanted.batch)


shared_runner = functools.cache(start_runner)
"""What the library runs on."""


def _local_devices(platform: str | None) -> "list[jax.Device]":
    import jax

    try:
        return jax.local_devices(backend=platform)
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
