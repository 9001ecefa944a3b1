"""Choosing devices, seating pairs on them, and lowering for those that are not here."""

import re

import jax
import numpy as np
import pytest

from helpers import remake
from mpxjax.energy.source import analyse
from mpxjax.solve import engine, padding, program
from mpxjax.solve.method import choose_method
from mpxjax.solve.runner import Runner


@pytest.mark.parametrize("seed", range(8))
def test_seats_spread_clips_over_rows_and_bodies_over_columns(seed):
    random = np.random.default_rng(seed)
    clips, bodies = random.integers(1, 8, 2)
    names = [f"b{body}" for _ in range(clips) for body in range(bodies)]
    by_clips, by_bodies = (Runner(tuple(jax.devices()), body_columns=c).seat(names) for c in (1, 2))
    for seated in (by_clips, by_bodies):
        assert set(seated) == set(range(len(names))) and len(seated) in (2, 4, 8, 16, 32, 64)
        assert len(seated) < 2 * max(len(names), 2)
    first, second = np.reshape(by_clips, (2, -1)) // bodies
    assert first.max() <= second.min()
    first, second = np.reshape(by_bodies, (2, -1)) % bodies
    assert first.max() <= second.min()


def test_a_batch_lies_on_every_device():
    runner = Runner(tuple(jax.devices()), body_columns=2)
    batch = runner.stack([np.full(3, pair, np.float32) for pair in runner.seat("abc")])
    assert {shard.device: shard.data.shape for shard in batch.addressable_shards} == dict.fromkeys(
        jax.devices(), (2, 3)
    )


class Exporter(Runner):
    """Lowers each stage for accelerators, and passes on shapes in place of results."""

    def run(self, stage, each, *shared, **static):
        function = self.jit(stage, each, shared, static)
        exported = jax.export.export(function, platforms=("tpu", "cuda"))(each, shared)
        self.modules[stage.__name__] = exported.mlir_module()
        zeros = [np.zeros(leaf.shape, leaf.dtype) for leaf in exported.out_avals]
        return jax.device_put(exported.out_tree.unflatten(zeros), self._by_pairs)


@pytest.mark.parametrize("preset", ["refined", "paper"])
def test_the_solver_lowers_for_tpu_and_cuda_at_full_precision(preset, walk, heavy, monkeypatch):
    monkeypatch.setattr("mpxjax.solve.runner.compiler_options", lambda platform: {})
    clip, method = remake(walk, slice(40)), choose_method(preset)
    runner = Exporter(tuple(jax.devices()), body_columns=2)
    runner.modules = {}
    takes = runner.stack([(padding.pad(clip.take).take, clip.body.geometry, clip.fps)] * 2)
    sources, geometries = (
        runner.run(analyse, takes, knot_frames=3),
        runner.stack([heavy.geometry] * 2),
    )
    windows, schedule = engine.windows_of(clip, method)[0], method.schedule
    problems, knots = runner.run(program.prepare, (sources, geometries), method.lean_slopes)
    window, state = runner.run(program.cut, (problems,), 0, schedule, windows=windows)
    state = runner.run(program.descend, (window, geometries, state), method.weights, schedule, 9)
    knots = runner.run(program.join, (knots, state.knots), 0, windows=windows)
    runner.run(program.finish, (problems, geometries, knots), True)

    text = "\n".join(runner.modules.values())
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution) .*", text)
    assert len(runner.modules) == 6 and products
    assert not [line[:200] for line in products if "[HIGHEST, HIGHEST]" not in line]
    assert not re.findall(r"x(?:b?f16|f64)>|stablehlo\.(?:all_\w+|collective_\w+)|lapack\w*", text)
