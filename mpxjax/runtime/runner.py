"""Runs stages on NumPy tiles, from any number of threads, and keeps the devices fed."""

import collections
import functools
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.tiles import Stage, Tiler
from mpxjax.geometry.arrays import Tree
from mpxjax.runtime.programs import compiled


class CoreRunner(Tiler):
    def __init__(self, device, cores):
        self.device = device
        self._bodies = {}

    def repeat(self, step, state, until):
        while not until(state):
            state = step(state)
        return state

    def map(self, stage, geometry, *tiles, **static):
        leaves, structure = jax.tree.flatten(tiles)
        leaves = [np.ascontiguousarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype)) for leaf in leaves]
        if id(geometry) not in self._bodies:
            self._bodies[id(geometry)] = geometry, jax.device_put(jax.tree.leaves(geometry), self.device)
        body = self._bodies[id(geometry)][1]
        def function(body, leaves):
            return stage(jax.tree.structure(geometry).unflatten(body), *structure.unflatten(leaves))
        function.__name__ = stage.__name__
        key = stage.__module__, stage.__name__, structure, tuple((l.shape[1:], l.dtype) for l in leaves)
        import time
        t=time.process_time()
        program = compiled(key, function, (body, [l[0] for l in leaves]), [self.device])
        COMP[stage.__name__]+=time.process_time()-t; t=time.process_time()
        outs = [program(body, [l[i] for l in leaves]) for i in range(len(leaves[0]))]
        r = jax.tree.map(lambda *each: np.stack(each), *outs)
        TIME[stage.__name__]+=time.process_time()-t
        LAST[stage.__name__]=program,body,leaves
        if stage.__name__=="descend": RUNS.extend(r[0].runs.tolist())
        return r
TIME=collections.Counter();COMP=collections.Counter();LAST={};RUNS=[]
