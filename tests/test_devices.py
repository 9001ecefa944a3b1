"""Streaming tiles to cores and devices, keeping programs, and lowering for absent accelerators."""

import itertools
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from jax.sharding import Mesh

import mpxjax
from helpers import degrees_between, remake, solve
from mpxjax.jobs import attempts
from mpxjax.jobs.method import choose_method
from mpxjax.jobs.retargeting import retarget_pairs
from mpxjax.runtime import batches, programs
from mpxjax.runtime.batches import BatchRunner
from mpxjax.runtime.devices import shared_runner
from mpxjax.runtime.runner import CoreRunner, leaves_of

BODIES = ("grid_h00_g00", "grid_h01_g06", "grid_h08_g07")


@pytest.fixture(scope="module")
def bodies():
    return [mpxjax.load_body(name) for name in BODIES]


def legs(geometry, counts):
    return geometry.measures.leg_m * counts


def run_legs(runner, bodies, lengths):
    """From a thread for each length, all at once."""
    jobs = [(body, np.arange(n, dtype=float)) for body, n in zip(itertools.cycle(bodies), lengths)]
    futures = [runner.pool.submit(runner.map, legs, b.geometry, counts) for b, counts in jobs]
    for future, (body, counts) in zip(futures, jobs, strict=True):
        assert np.allclose(future.result(), body.measures.leg_m * counts)


def watch_batches(monkeypatch, most=np.inf):
    """The size of each batch that is run. One of more than `most` tiles exhausts the memory."""
    sizes = []

    def limited(key, function, arguments, devices):
        assert arguments[1].sharding.device_set == set(jax.devices())
        if len(arguments[1]) > most:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        sizes.append(len(arguments[1]))
        return programs.compiled(key, function, arguments, devices)

    monkeypatch.setattr(batches, "compiled", limited)
    return sizes


def test_results_come_in_order_from_an_endless_input(walk, bodies):
    drawn = []

    def clips():
        for number in itertools.count():
            drawn.append(number)
            yield remake(walk, slice(5 + 60 * (number % 2))).replace(name=str(number))

    results = itertools.islice(mpxjax.retarget_all(clips(), iter(bodies)), 9)
    assert [(r.clip.name, r.body.name) for r in results] == [*itertools.product("012", BODIES)]
    assert len(drawn) <= 4 + 2 * shared_runner().threads


def test_a_bad_clip_is_raised_after_the_results_before_it(walk, bodies):
    def clips():
        yield from [remake(walk, slice(5))] * 3
        yield mpxjax.load_clip("absent.bvh")

    results = mpxjax.retarget_all(clips(), bodies)
    assert [result.body.name for result in itertools.islice(results, 9)] == [*BODIES] * 3
    with pytest.raises(mpxjax.InputError, match=r"absent\.bvh"):
        next(results)


def test_closing_the_results_waits_for_no_pair(walk, bodies):
    """The garbage collector may do it on the thread of that pair."""
    started, closed, outcomes = threading.Event(), threading.Event(), []

    def keep(result):
        if result.body is bodies[1]:
            started.set()
            outcomes.append(closed.wait(20))

    runner, clip = CoreRunner(jax.devices()[0], 2), remake(walk, slice(5))
    results = retarget_pairs([(clip, b) for b in bodies], choose_method(), runner, keep)
    assert next(results) and started.wait(60)
    results.close()
    closed.set()
    runner.pool.shutdown()
    assert outcomes == [True]


def test_the_callers_jax_arrays_and_settings_compile_nothing(walk, bodies, monkeypatch):
    clip = remake(walk, slice(10))
    expected = mpxjax.retarget(clip, bodies[1])
    on_device = jax.device_put((clip, bodies[1]))
    monkeypatch.setattr(programs, "_load_or_compile", None)
    jax.config.update("jax_disable_jit", True)
    try:
        result = mpxjax.retarget(*on_device)
    finally:
        jax.config.update("jax_disable_jit", False)
    assert degrees_between(result.rotations, expected.rotations).mean() < 0.05


def test_a_wrong_keyword_is_refused_before_any_result_is_asked_for(walk, bodies):
    with pytest.raises(mpxjax.InputError, match="no preset is called 'best'"):
        mpxjax.retarget_all([walk], bodies, preset="best")


def test_a_new_length_rate_weight_or_body_compiles_nothing(walk, bodies, monkeypatch):
    mpxjax.retarget(remake(walk, slice(10)), bodies[0])
    monkeypatch.setattr(programs, "_load_or_compile", None)
    monkeypatch.setattr(jax.stages.Lowered, "compile", None)
    for frames, fps in (1, 30), (77, 12.5), (144, 50), (100, 240):
        clip = mpxjax.make_clip(walk.rotations[:frames], walk.root[:frames], fps, walk.body)
        assert mpxjax.retarget(clip, bodies[1], weights={"touch": fps}).status == "optimised"


def test_idle_cores_share_the_tiles_of_one_pair(bodies, monkeypatch):
    both = threading.Barrier(2, timeout=60)

    def program(body, tile):
        both.wait()
        return 2 * tile[0]

    monkeypatch.setattr("mpxjax.runtime.runner.compiled", lambda *_: program)
    doubled = CoreRunner(jax.devices()[0], 2).map(legs, bodies[0].geometry, np.arange(6))
    assert doubled.tolist() == [0, 2, 4, 6, 8, 10]


def test_tiles_of_any_pairs_share_batches_of_two_sizes(bodies, monkeypatch):
    sizes, runner = watch_batches(monkeypatch), BatchRunner(jax.devices(), 16)
    lengths = np.random.default_rng(0).integers(1, 12, 60)
    runner.pool = ThreadPoolExecutor(len(lengths) + 1)
    with runner._turn:  # The devices are busy until every tile has come.
        running = runner.pool.submit(run_legs, runner, bodies, lengths)
        while sum(map(len, list(runner._waiting.values()))) < lengths.sum() and not running.done():
            time.sleep(0.01)
    running.result()
    assert len(sizes) < len(lengths) / 2
    run_legs(runner, bodies, [1])
    assert set(sizes) == {4, 32}


def test_more_bodies_than_the_devices_hold_take_turns(bodies, monkeypatch):
    monkeypatch.setattr(batches, "_BODY_SLOTS", 2)
    monkeypatch.setattr(programs, "_load_or_compile", lambda key, function, *_: jax.jit(function))
    monkeypatch.setattr(programs, "_programs", {})
    run_legs(BatchRunner(jax.devices(), 4), bodies, [1, 2, 3, 4] * 5)


def test_running_out_of_memory_halves_the_batch(bodies, monkeypatch, caplog):
    sizes = watch_batches(monkeypatch, most=8)
    run_legs(BatchRunner(jax.devices(), 16), bodies, [40, 3, 9])
    assert max(sizes) == 8 and "--batch=4" in caplog.text
    watch_batches(monkeypatch, most=0)
    with pytest.raises(mpxjax.InputError, match="no memory"):
        run_legs(BatchRunner(jax.devices(), 2), bodies, [3, 5])


@pytest.mark.slow
def test_batches_over_two_devices_give_the_same_results(walk, bodies):
    pairs = list(itertools.product((remake(walk, slice(45)), walk), bodies))
    batched = solve(pairs, runner=BatchRunner(jax.devices()))
    for ours, alone in zip(batched, solve(pairs), strict=True):
        assert degrees_between(ours.rotations[:, :23], alone.rotations[:, :23]).mean() < 0.05
        assert np.abs(ours.root - alone.root).max() < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("platform", ["tpu", "cuda"])
@pytest.mark.parametrize("preset", ["refined", "paper"])
def test_every_stage_lowers_for_accelerators(preset, platform, walk, heavy):
    modules = {}

    class Exporter(CoreRunner):
        def run(self, stage, geometry, tiles):
            if stage not in modules:
                function = batches.batched(stage, Mesh(np.array(jax.devices()), "tiles"))
                table = [np.stack([leaf] * 3) for leaf in leaves_of(geometry)]
                batch = np.zeros(4, np.int32), [leaf[[0] * 4] for leaf in tiles]
                export = jax.export.export(jax.jit(function), platforms=[platform])
                modules[stage] = export(table, *batch).mlir_module()
            return super().run(stage, geometry, tiles)

    clip, method = remake(walk, slice(40)), choose_method(preset)
    attempts.retargeted(
        attempts.studied(clip, method, Exporter(jax.devices()[0], 1)), heavy, method
    )
    text = "\n".join(modules.values())
    products = re.findall(r"stablehlo\.(?:dot_general|dot|convolution) .*", text)
    assert "descend" in [each.stage.__name__ for each in modules] and products
    assert not [line[:200] for line in products if "[HIGHEST, HIGHEST]" not in line]
    assert not re.findall(r"x(?:b?f16|f64)>|stablehlo\.(?:all_\w+|collective_\w+)|lapack\w*", text)

    # A TPU gathers slice by slice. A few hundred a tile are harmless; one for each point is not.
    gathers = re.findall(r"stablehlo.gather.*tensor<([\dx]+)x\d+xu?i32>\) ->", text)
    most_slices = max(np.prod([int(n) for n in shape.split("x")]) for shape in gathers) // 2
    assert (most_slices < 500) == (platform == "tpu")


def test_a_program_is_kept_repaired_and_found_in_a_moved_cache(tmp_path, monkeypatch):
    traces, value = [], np.float32([1, 2])

    def double(x):
        traces.append(x)
        return 2 * x

    def traces_after_a_new_process(cache):
        monkeypatch.setenv("MPXJAX_CACHE", str(tmp_path / cache))
        monkeypatch.setattr(programs, "_programs", {})
        program = programs.compiled("double", lambda x: double(x), [value], jax.devices()[:1])
        assert program(value).tolist() == [2, 4]
        return len(traces)

    assert [traces_after_a_new_process("here") for _ in range(2)] == [1, 1]
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert traces_after_a_new_process("there") == 1
    (stored,) = (tmp_path / "there/executables").iterdir()
    stored.write_bytes(stored.read_bytes()[:-9])
    assert [traces_after_a_new_process("there") for _ in range(2)] == [2, 2]
    (tmp_path / "unwritable").touch()
    assert traces_after_a_new_process("unwritable") == 3


@pytest.mark.slow
def test_programs_are_stored_whole_beside_jaxs_own_cache(tmp_path):
    script = """
import jax, numpy as np
from mpxjax.runtime.programs import compiled
values = np.float32([3, 1, 2])
program = compiled("sort", jax.numpy.argsort, [values], jax.devices()[:1])
assert program(values).tolist() == [1, 2, 0]
"""
    settings = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax")}
    settings["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    for cache in "first", "second", "second":
        environment = os.environ | settings | {"MPXJAX_CACHE": str(tmp_path / cache)}
        subprocess.run([sys.executable, "-c", script], env=environment, check=True)
