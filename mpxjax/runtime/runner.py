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
from mpxjax.geometry.arrays import Tree
from mpxjax.runtime.programs import compiled

Leaves = list[np.ndarray]

_SINGLE_PRECISION = {"f": np.float32, "i": np.int32, "u": np.int32, "b": np.bool_}


def leaves_of(tree: Any) -> Leaves:
    """As a program takes them."""
    arrays = map(np.asarray, jax.tree.leaves(tree))
    return [np.asarray(each, _SINGLE_PRECISION[each.dtype.kind], order="C") for each in arrays]


@dataclasses.dataclass(frozen=True)
class FlatStage:
    """A stage on the leaves of its arguments. Equal ones share a program."""

    stage: Stage
    structure: Any
    types: tuple[tuple[tuple[int, ...], np.dtype], ...]
    """Of the body's leaves, and then of one tile's."""

    @classmethod
    def of(cls, stage: Stage, geometry: BodyGeometry, tiles: Any, leaves: Leaves) -> Self:
        shapes = [(np.shape(leaf), np.dtype(np.float32)) for leaf in jax.tree.leaves(geometry)]
        shapes += [(leaf.shape[1:], leaf.dtype) for leaf in leaves]
        return cls(stage, jax.tree.structure((geometry, *tiles)), tuple(shapes))

    def __call__(self, body: Leaves, tile: Leaves) -> Any:
        return self.stage(*self.structure.unflatten([*body, *tile]))

    def __repr__(self) -> str:
        return f"{self.stage.__module__}.{self.stage.__name__} {self.structure} {self.types}"


class Runner(Tiler, abc.ABC):
    """Each of its `lanes` is a thread that works on one pair."""

    def __init__(self, lanes: int, description: str) -> None:
        self.lanes, self.description = lanes, description
        self.pool = ThreadPoolExecutor(lanes, "mpxjax")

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
            with execution_stream_id(threading.get_native_id()):
                for index in waiting:
                    result = program(body, [leaf[index] for leaf in tiles])
                    results[index] = jax.tree.map(np.asarray, result)

        # These start only on lanes that have no pair of their own.
        helpers = [self.pool.submit(work) for _ in range(min(self.lanes, count) - 1)]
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
