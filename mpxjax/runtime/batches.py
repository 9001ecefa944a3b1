"""Stacks the tiles of any clips and bodies into batches that fill accelerators."""

import collections
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from mpxjax._errors import InputError
from mpxjax.body.geometry import BodyGeometry
from mpxjax.runtime.programs import compiled
from mpxjax.runtime.runner import FlatStage, Leaves, Runner, leaves_of

_log = logging.getLogger(__name__)

_TILES_A_DEVICE = {"cpu": 2, "gpu": 256, "tpu": 128}
_SMALL_BATCH = 8
"""A batch that is at most one part in so many full is run at that size."""
_TILES_A_PAIR, _MOST_THREADS = 4, 256
_BODY_SLOTS = 128


class _Request(NamedTuple):
    geometry: BodyGeometry
    tile: Leaves
    result: Future[Any]


def batched(stage: FlatStage, mesh: Mesh) -> Callable[[Leaves, Any, Leaves], Any]:
    """The stage on a table of bodies, each tile's row of that table, and the tiles."""

    def on_tile(table: Leaves, row: Any, tile: Leaves) -> Any:
        return stage([column[row] for column in table], tile)

    tiles = PartitionSpec(mesh.axis_names)
    return jax.shard_map(
        jax.vmap(on_tile, in_axes=(None, 0, 0)),
        mesh=mesh,
        in_specs=(PartitionSpec(), tiles, tiles),
        out_specs=tiles,
        check_vma=False,  # Devices exchange nothing.
    )


class BatchRunner(Runner):
    """The thread that finds the devices free runs all tiles that have come to wait for its stage.

    So batches fill by themselves while the devices are busy, and no tile waits for later input.
    """

    def __init__(self, devices: Sequence[jax.Device], tiles_a_device: int | None = None) -> None:
        self.batch = tiles_a_device or _TILES_A_DEVICE[devices[0].platform]
        threads = min(2 + 2 * self.batch * len(devices) // _TILES_A_PAIR, _MOST_THREADS)
        super().__init__(threads, f"{len(devices)} x {devices[0].device_kind}")
        self._devices, self._mesh = list(devices), Mesh(np.array(devices), "tiles")
        self._waiting = collections.defaultdict[FlatStage, collections.deque[_Request]](
            collections.deque
        )
        self._tables: dict[Any, _BodyTable] = {}
        self._turn = threading.Lock()

    def run(self, stage: FlatStage, geometry: BodyGeometry, tiles: Leaves) -> list[Any]:
        requests = [_Request(geometry, list(tile), Future()) for tile in zip(*tiles, strict=True)]
        self._waiting[stage].extend(requests)
        for request in requests:
            while not request.result.done():
                with self._turn:
                    if not request.result.done():
                        self._serve(stage)
        return [request.result.result() for request in requests]

    def _serve(self, stage: FlatStage) -> None:
        waiting, batch, bodies = self._waiting[stage], list[_Request](), set[int]()
        while (
            waiting and len(batch) < self.batch * len(self._devices) and len(bodies) < _BODY_SLOTS
        ):
            batch.append(waiting.popleft())
            bodies.add(id(batch[-1].geometry))
        try:
            leaves, structure = jax.tree.flatten(jax.device_get(self._execute(stage, batch)))
        except Exception as error:
            if "RESOURCE_EXHAUSTED" in str(error):
                if self.batch > 1:
                    self.batch //= 2
                    _log.warning("Out of device memory. Going on with --batch=%d.", self.batch)
                    waiting.extendleft(reversed(batch))
                    return
                error = InputError("the device has no memory free. Free it, or use the CPU.")
            for request in batch:
                request.result.set_exception(error)
            return
        for place, request in enumerate(batch):
            request.result.set_result(jax.tree.unflatten(structure, [x[place] for x in leaves]))

    def _execute(self, stage: FlatStage, batch: list[_Request]) -> Any:
        small, large = (len(self._devices) * -(-self.batch // part) for part in (_SMALL_BATCH, 1))
        filled = batch + batch[-1:] * ((small if len(batch) <= small else large) - len(batch))
        kind = jax.tree.structure(batch[0].geometry), stage.types[: -len(batch[0].tile)]
        table = self._tables.setdefault(kind, _BodyTable(self._mesh))
        rows = np.array([table.row(request.geometry) for request in filled], np.int32)
        tiles = [np.stack(each) for each in zip(*(r.tile for r in filled), strict=True)]
        by_tile = NamedSharding(self._mesh, PartitionSpec("tiles"))
        arguments = table.columns, *jax.device_put((rows, tiles), by_tile)
        key = stage, len(filled), tuple(device.id for device in self._devices)
        return compiled(key, batched(stage, self._mesh), arguments, self._devices)(*arguments)


class _BodyTable:
    """The bodies that were used last, on every device. Each is megabytes, and is sent once."""

    def __init__(self, mesh: Mesh) -> None:
        self.columns: list[jax.Array] = []
        self._everywhere = NamedSharding(mesh, PartitionSpec())
        self._rows: dict[int, tuple[int, BodyGeometry]] = {}

    def row(self, geometry: BodyGeometry) -> int:
        if id(geometry) not in self._rows:
            body = leaves_of(geometry)
            if not self.columns:
                empty = [np.zeros((_BODY_SLOTS, *leaf.shape), leaf.dtype) for leaf in body]
                self.columns = jax.device_put(empty, self._everywhere)
            oldest = next(iter(self._rows)) if len(self._rows) == _BODY_SLOTS else None
            row = len(self._rows) if oldest is None else self._rows[oldest][0]
            self.columns = _with_row(self.columns, row, body)
            self._rows.pop(oldest or 0, None)
            self._rows[id(geometry)] = row, geometry
        self._rows[id(geometry)] = self._rows.pop(id(geometry))
        return self._rows[id(geometry)][0]


@jax.jit(donate_argnums=0)
def _with_row(columns: list[jax.Array], row: int, body: Leaves) -> list[jax.Array]:
    return [column.at[row].set(leaf) for column, leaf in zip(columns, body, strict=True)]
