"""Compiles the stages of a solve, and runs them on batches of pairs."""

import operator
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

Tree = TypeVar("Tree")
Devices = tuple[jax.Device, ...]
Stage = Callable[..., Any]
Tracer = Callable[[Stage, str, tuple[Any, ...]], Stage]
"""Given a function, its name and its arguments, gives a function that is quicker to trace."""

_AXES = ("clips", "bodies")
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

    def __init__(
        self,
        devices: Devices,
        lanes: int = 1,
        tracer: Tracer | None = None,
        body_columns: int = 1,
    ) -> None:
        """The devices form a mesh of clips × bodies, which is `body_columns` wide."""
        self.devices, self.lanes = devices, lanes
        self.mesh = Mesh(np.array(devices).reshape(-1, body_columns), _AXES)
        self._is_single = len(devices) == 1 and devices[0].platform == "cpu"
        self._tracer = tracer if self._is_single else None
        self._by_pairs = NamedSharding(self.mesh, PartitionSpec(_AXES))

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

    def seat(self, bodies: Sequence[str]) -> list[int]:
        """The pair in each place of a batch, given the bodies of pairs that come clip by clip.

        The mesh's rows get runs of clips, and each row is split among its devices by body. Repeats
        fill every device to one power of two, so that programs are few.
        """
        count, devices = len(bodies), len(self.devices)
        places = devices * 2 ** (-(-count // devices) - 1).bit_length()
        rows = (np.arange(places) * count // places).reshape(self.mesh.shape["clips"], -1)
        return [pair for row in rows.tolist() for pair in sorted(row, key=bodies.__getitem__)]

    def stack(self, trees: Sequence[Tree]) -> Tree:
        """A batch on the devices, with a tree for each place."""
        if self._is_single:
            (only,) = trees
            return jax.device_put(only, self.devices[0])
        return jax.device_put(jax.tree.map(lambda *each: np.stack(each), *trees), self._by_pairs)

    def unstack(self, batch: Tree, places: Iterable[int]) -> list[Tree]:
        """Some places of a batch, on the host."""
        batch = jax.device_get(batch)
        if self._is_single:
            return [batch]
        return [jax.tree.map(operator.itemgetter(place), batch) for place in places]

    def run(self, stage: Stage, each: tuple[Any, ...], *shared: Any, **static: Hashable) -> Any:
        """`stage(*each, *shared, **static)` for every pair. `each` holds batches."""
        leaves, structure = jax.tree.flatten((each, shared))
        key = (self.mesh, stage, *static.items(), structure, *map(np.shape, leaves))
        with _locks.setdefault(key, threading.Lock()):  # Two lanes must not compile one program.
            if key not in _programs:
                _programs[key] = self.jit(stage, each, shared, static).lower(each, shared).compile()
        return _programs[key](each, shared)

    def jit(
        self, stage: Stage, each: tuple[Any, ...], shared: tuple[Any, ...], static: dict[str, Any]
    ) -> jax.stages.Wrapped:
        """The stage as a function of `each` and `shared`, before it is compiled."""

        def for_one(each: tuple[Any, ...], shared: tuple[Any, ...]) -> Any:
            return stage(*each, *shared, **static)

        for_one.__name__ = stage.__name__  # Profiles and the compilation cache show it.
        function: Stage = for_one
        if not self._is_single:
            pairs = self._by_pairs.spec
            function = jax.shard_map(
                jax.vmap(for_one, in_axes=(0, None)),
                mesh=self.mesh,
                in_specs=(pairs, PartitionSpec()),
                out_specs=pairs,
                check_vma=False,  # Devices exchange nothing.
            )
        elif self._tracer is not None:
            name = f"{stage.__module__}.{stage.__name__}{static}"
            function = self._tracer(for_one, name, (each, shared))
        return jax.jit(function, compiler_options=compiler_options(self.devices[0].platform))


def compiler_options(platform: str) -> dict[str, str]:
    """JAX 0.10 drops the barriers of `materialise` on a CPU, which more than doubles a solve."""
    return {"xla_disable_hlo_passes": "cse_barrier_expander"} if platform == "cpu" else {}


def first_device() -> Runner:
    """What the library runs on."""
    return Runner((jax.local_devices()[0],))
