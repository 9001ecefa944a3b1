"""Runs stages on NumPy tiles with compiled programs, from any number of threads."""

import abc
import dataclasses
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self

import jax
import numpy as np
from jaxlib.xla_client import execution_stream_id

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.tiles import Stage, Tiler
from mpxjax.geometry.arrays import Tree, single_precision
from mpxjax.runtime.programs import compiled

Leaves = list[np.ndarray]


def leaves_of(tree: Any) -> Leaves:
    return [single_precision(leaf) for leaf in jax.tree.leaves(tree)]


@dataclasses.dataclass(frozen=True)
class FlatStage:
    """A stage on the leaves of its arguments. Equal ones share a program."""

    stage: Stage
    structure: Any
    types: tuple[tuple[tuple[int, ...], np.dtype], ...]
    """Of the body's leaves, and then of one tile's."""

    @classmethod
    def of(cls, stage: Stage, geometry: BodyGeometry, tiles: Any, leaves: Leaves) -> Self:
        shapes = [(leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(geometry)]
        shapes += [(leaf.shape[1:], leaf.dtype) for leaf in leaves]
        return cls(stage, jax.tree.structure((geometry, *tiles)), tuple(shapes))

    def __call__(self, body: Leaves, tile: Leaves) -> Any:
        return self.stage(*self.structure.unflatten([*body, *tile]))

    def __repr__(self) -> str:
        return f"{self.stage.__module__}.{self.stage.__name__} {self.structure} {self.types}"


class Runner(Tiler, abc.ABC):
    """Each of its threads works on one pair."""

    def __init__(self, threads: int, description: str) -> None:
        self.threads, self.description = threads, description
        self.pool = ThreadPoolExecutor(threads, "mpxjax")

    def repeat(
        self, step: Callable[[Tree], Tree], state: Tree, until: Callable[[Tree], Any]
    ) -> Tree:
        while not until(state):
            state = step(state)
        return state

    def map(self, stage: Stage, geometry: BodyGeometry, *tiles: Any) -> Any:
        leaves = leaves_of(tiles)
        results = self.run(FlatStage.of(stage, geometry, tiles, leaves), geometry, leaves)
        return jax.tree.map(lambda *each: np.array(each), *results)

    @abc.abstractmethod
    def run(self, stage: FlatStage, geometry: BodyGeometry, tiles: Leaves) -> list[Any]:
        """The result of each tile."""


class CoreRunner(Runner):
    """A core takes one tile at a time, which stays in its cache and waits for no other."""

    def __init__(self, device: jax.Device, cores: int) -> None:
        super().__init__(cores, f"{cores} x CPU core")
        self._device = device
        self._bodies: dict[int, list[jax.Array]] = {}

    def run(self, stage: FlatStage, geometry: BodyGeometry, tiles: Leaves) -> list[Any]:
        body, count = self._on_device(geometry), len(tiles[0])
        program = compiled(stage, stage, (body, [leaf[0] for leaf in tiles]), [self._device])
        waiting, results = iter(range(count)), [None] * count

        def work() -> None:
            # JAX would queue the programs of all threads, as they share a device.
            with execution_stream_id(threading.get_native_id()), jax.disable_jit(False):
                for index in waiting:
                    result = program(body, [leaf[index] for leaf in tiles])
                    results[index] = jax.tree.map(np.asarray, result)

        # These start only on threads that have no pair of their own.
        helpers = [self.pool.submit(work) for _ in range(min(self.threads, count) - 1)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return results

    def _on_device(self, geometry: BodyGeometry) -> list[jax.Array]:
        if id(geometry) not in self._bodies:
            self._bodies[id(geometry)] = jax.device_put(leaves_of(geometry), self._device)
            weakref.finalize(geometry, self._bodies.pop, id(geometry), None)
        return self._bodies[id(geometry)]
