"""Compiles the stages of a solve, and runs them on batches of pairs."""

import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
Devices = tuple[jax.Device, ...]
Stage = Callable[..., Any]
Tracer = Callable[[Stage, str, tuple[Any, ...]], Stage]
"""Given a function, its name and its arguments, gives a function that is quicker to trace."""

# A CPU core does best with one pair, which stays in its cache. An accelerator needs many.
_BYTES_A_FRAME, _BYTES_A_PAIR = 32_000, 16_000_000
_ASSUMED_BYTES, _MOST_PAIRS = 8e9, 512

_programs: dict[Hashable, Stage] = {}
_locks: dict[Hashable, threading.Lock] = {}


class Runner:
    """On one CPU device, `lanes` threads each run a pair. Otherwise a batch spans all devices.

    A second core does not speed up one solve. Threads share a compiled program, and unlike devices
    they need not wait for one another's pairs.
    """

    def __init__(self, devices: Devices, lanes: int = 1, tracer: Tracer | None = None) -> None:
        self.devices, self.lanes = devices, lanes
        self._is_single = len(devices) == 1 and devices[0].platform == "cpu"
        self._tracer = tracer if self._is_single else None
        self._by_pairs = NamedSharding(Mesh(np.array(devices), ("pairs",)), PartitionSpec("pairs"))

    def on_first_device(self) -> "Runner":
        """For what is done once a clip."""
        return Runner(self.devices[:1], tracer=self._tracer)

    def capacity(self, frames: int) -> int:
        """How many pairs of this padded length make a batch."""
        if self.devices[0].platform == "cpu":
            return len(self.devices)
        memory = (self.devices[0].memory_stats() or {}).get("bytes_limit", _ASSUMED_BYTES)
        fitting = memory / self.lanes / (frames * _BYTES_A_FRAME + _BYTES_A_PAIR)
        return len(self.devices) * 2 ** int(np.log2(np.clip(fitting, 1, _MOST_PAIRS)))

    def stack(self, trees: Sequence[Tree]) -> Tree:
        """A batch on the devices. Repeats fill it to a power of two each, so programs are few."""
        if self._is_single:
            (only,) = trees
            return jax.device_put(only, self.devices[0])
        share = 2 ** (-(-len(trees) // len(self.devices)) - 1).bit_length()
        filled = [*trees, *[trees[-1]] * (share * len(self.devices) - len(trees))]
        return jax.device_put(jax.tree.map(lambda *each: np.stack(each), *filled), self._by_pairs)

    def unstack(self, batch: Tree, count: int) -> list[Tree]:
        """The first pairs of a batch, on the host."""
        batch = jax.device_get(batch)
        if self._is_single:
            return [batch]
        return [jax.tree.map(lambda leaf, at=at: leaf[at], batch) for at in range(count)]

    def run(self, stage: Stage, each: tuple[Any, ...], *shared: Any, **static: Hashable) -> Any:
        """`stage(*each, *shared, **static)` for every pair. `each` holds batches."""
        leaves, structure = jax.tree.flatten((each, shared))
        key = (self.devices, stage, *static.items(), structure, *map(np.shape, leaves))
        with _locks.setdefault(key, threading.Lock()):  # Two lanes must not compile one program.
            if key not in _programs:
                _programs[key] = self._compile(stage, each, shared, static)
        return _programs[key](each, shared)

    def _compile(
        self, stage: Stage, each: tuple[Any, ...], shared: tuple[Any, ...], static: dict[str, Any]
    ) -> Stage:
        def for_one(each: tuple[Any, ...], shared: tuple[Any, ...]) -> Any:
            return stage(*each, *shared, **static)

        for_one.__name__ = stage.__name__  # Profiles and the compilation cache show it.
        function: Stage = for_one
        if not self._is_single:
            pairs = self._by_pairs.spec
            function = jax.shard_map(
                jax.vmap(for_one, in_axes=(0, None)),
                mesh=self._by_pairs.mesh,
                in_specs=(pairs, PartitionSpec()),
                out_specs=pairs,
                check_vma=False,  # Devices exchange nothing.
            )
        elif self._tracer is not None:
            name = f"{stage.__module__}.{stage.__name__}{static}"
            function = self._tracer(for_one, name, (each, shared))
        options = compiler_options(self.devices[0].platform)
        return jax.jit(function, compiler_options=options).lower(each, shared).compile()


def compiler_options(platform: str) -> dict[str, str]:
    """JAX 0.10 drops the barriers of `materialise` on a CPU, which more than doubles a solve."""
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if platform == "cpu" else {}


def first_device() -> Runner:
    """What the library runs on."""
    return Runner((jax.local_devices()[0],))
