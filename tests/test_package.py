import ast
import doctest
import os
import subprocess
import sys

import pytest

import mpxjax
from helpers import ROOT

LAYERS = [
    "geometry",
    "body",
    "motion",
    "energy",
    "solve",
    "io",
    "runtime",
    "store",
    "jobs",
    "evaluate",
    "gait",
    "persona",
    "view",
    "cli",
]


def imported_modules(folder, pattern="**/*.py"):
    for path in folder.glob(pattern):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_layer_is_listed():
    assert {path.parent.name for path in ROOT.glob("mpxjax/*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    names = list(imported_modules(ROOT / "mpxjax" / layer))
    used = {name.split(".")[1] for name in names if name.startswith("mpxjax.")}
    assert used <= {
        "_errors",
        "_presets",
        "_pytree",
        "_version",
        *LAYERS[: LAYERS.index(layer) + 1],
    }
    if LAYERS.index(layer) < LAYERS.index("io"):
        assert not {name.split(".")[0] for name in names} & {"os", "io", "absl"}


def test_third_party_code_stands_alone():
    assert not [
        name for name in imported_modules(ROOT / "third_party") if name.startswith("mpxjax")
    ]


def test_importing_has_no_side_effects():
    script = """
import os, flax.struct, flax.core, jax, optax
from absl import flags
from jax._src import xla_bridge
before = set(flags.FLAGS), dict(jax.config.values), dict(os.environ)
import mpxjax, mpxjax.energy, mpxjax.cli.main
assert before == (set(flags.FLAGS), dict(jax.config.values), dict(os.environ))
assert not xla_bridge.backends_are_initialized()
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system has no affinity")
def test_the_command_uses_the_cores_that_it_is_allowed():
    script = """
import os
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:3])
from mpxjax.runtime.devices import start_runner
assert start_runner().lanes == len(os.sched_getaffinity(0))
"""
    environment = {key: value for key, value in os.environ.items() if key != "JAX_NUM_CPU_DEVICES"}
    run = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, env=environment
    )
    assert run.returncode == 0, run.stderr


def test_the_docstrings_example():
    outcome = doctest.testmod(mpxjax)
    assert outcome.attempted and not outcome.failed
