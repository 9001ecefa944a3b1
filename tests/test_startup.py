"""What a command imports, and what becomes of a signal while it does."""

import pickle
import signal
import subprocess
import sys

import pytest

import mpxjax
from helpers import optional, write_amass
from mpxjax.cli.main import _COMMANDS

SOLVER = {"jax", "flax", "optax"}
OPTIONAL = {"h5py", "matplotlib", "ray", "scipy.signal", "scipy.stats", "scipy.interpolate"}
SCIPY = {"scipy.ndimage", "scipy.spatial", "scipy.sparse", "scipy.optimize"}
MAIN = "from mpxjax.cli.main import main\n"


def python(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def modules_after(script):
    run = python(f"{script}\nimport sys\nprint(*sys.modules)")
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_help_loads_no_arrays():
    assert "numpy" not in modules_after(MAIN + "assert main(['--help']) == 0")


def test_no_commands_help_loads_the_solver():
    script = f"for name in {list(_COMMANDS)}: assert main([*name.split(), '--help']) == 0"
    assert not modules_after(MAIN + script) & SOLVER


def test_an_npz_is_read_and_written_with_numpy_alone(walk, heavy, tmp_path):
    path = write_amass(tmp_path / "walk.npz", walk)
    script = f"""
from mpxjax.io import bodies, clips, exports
bodies.load_body({heavy.name!r})
for ending in ".bvh", ".npz":
    exports.save(clips.load_clip({str(path)!r}, fps=25), {str(tmp_path / "a")!r} + ending)
"""
    modules_after(script)  # Building a body that the cache lacks takes SciPy.
    assert not modules_after(script) & (SOLVER | OPTIONAL | SCIPY)


def test_inspecting_a_bvh_loads_no_solver(walk, tmp_path):
    mpxjax.save(walk, path := tmp_path / "walk.bvh")
    script = MAIN + f"assert main(['inspect', {str(path)!r}]) == 0"
    modules_after(script)
    assert not modules_after(script) & (SOLVER | OPTIONAL | SCIPY | {"mpxjax.cli.retarget"})


def test_reading_results_starts_no_backend(one_run, tmp_path):
    out = str(one_run)
    commands = [
        ["verify", out],
        ["pack", out, f"--to={tmp_path}/to"],
        ["evaluate", out, "--clip=odd", "--bodies=grid_h08_g07", f"--out={tmp_path}/a.csv"],
    ]
    assert not modules_after(MAIN + f"assert not any(map(main, {commands}))") & SOLVER


@pytest.mark.slow
@pytest.mark.parametrize(
    "line", ["view --html=a.html", "render --out=a.png", "report --out=a.html"]
)
def test_drawing_results_leaves_the_accelerator_alone(line, one_run, tmp_path, monkeypatch):
    optional("matplotlib")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAX_PLATFORMS", "an_accelerator")  # JAX would fail to start it.
    arguments = [*line.split(), str(one_run), "--clip=odd", "--bodies=grid_h08_g07"]
    modules_after(MAIN + f"assert main({arguments}) == 0")


def test_an_unpickled_clip_is_a_pytree(walk, tmp_path):
    (path := tmp_path / "walk.pickle").write_bytes(pickle.dumps(walk))
    modules_after(f"""
import pickle
clip = pickle.load(open({str(path)!r}, "rb"))
import jax
assert (jax.tree.map(lambda leaf: leaf * 2, clip).root == 2 * clip.root).all()
""")


def test_smplx_jax_gives_pytrees_by_itself():
    modules_after("""
import importlib.util, pathlib, numpy, smplx_jax, sys
assert len(smplx_jax.PARENTS) == 55 and "jax" not in sys.modules
folder = pathlib.Path(importlib.util.find_spec("mpxjax").origin).parent
model = smplx_jax.from_arrays(numpy.load(folder / "assets/open_body.npz"))
import jax
assert len(jax.tree.leaves(model.replace(pose_directions=None))) == 6
""")


def test_every_public_name_is_there():
    assert all(hasattr(mpxjax, name) and name in dir(mpxjax) for name in mpxjax.__all__)
    assert not hasattr(mpxjax, "retargets")


SWALLOWING = "try:\n    kill()\nexcept BaseException:\n    pass"
STARTING = """
timer = threading.Timer(20, print, ["The timer held it up."])
timer._started.wait = kill
timer.start()
timer.cancel()
"""
PLACES = {
    "plain code": "kill()",
    "an import that swallows it": "import swallowing",
    "the last import": "import swallowing; raise Done",
    "the collector": "gc.callbacks.append(lambda *_: (gc.callbacks.pop(), kill())); gc.collect()",
    "code that converts it": "try:\n    kill()\nexcept BaseException:\n    raise ImportError",
    "the start of a timer": STARTING,
    "Ray's wait": "try:\n    kill()\nexcept BaseException:\n    raise KeyboardInterrupt",
}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("place", PLACES)
def test_a_signal_ends_the_command_wherever_it_lands(place, number, tmp_path):
    (tmp_path / "swallowing.py").write_text(f"from __main__ import kill\n{SWALLOWING}")
    run = python(f"""
import gc, signal, sys, threading, time, types
{MAIN}
class Done(Exception): pass
def kill(): signal.raise_signal({int(number)})
def run(*_):
    try:
        exec({PLACES[place]!r})
    except Done:
        return 0
    time.sleep(20)
    print("It went on.")
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.path.append({str(tmp_path)!r})
sys.modules["mpxjax.cli.inspect"] = types.SimpleNamespace(FLAGS=(), run=run)
sys.exit(main(["inspect"]))
""")
    assert (run.returncode, run.stdout) == (128 + number, "")
    assert run.stderr == "Interrupted. What was finished is kept.\n"
