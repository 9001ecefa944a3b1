"""What one version offers, in a form that can be stored and compared with another's."""

import contextlib
import inspect
import io
import re
import subprocess
import sys
from http.client import HTTPConnection

import jax
import numpy as np

import mpxjax
import smplx_jax
from mpxjax import energy
from mpxjax.cli.main import main


def names():
    """A line for each fact that a call can rely on, so that additions change no line."""
    for module in mpxjax, energy, smplx_jax:
        for name in module.__all__:
            yield (path := f"{module.__name__}.{name}")
            if callable(value := getattr(module, name)) and not inspect.isclass(value):
                yield from _signature(path, value)
    yield from _signature("mpxjax.Dataset.read", mpxjax.Dataset.read)


def _signature(path, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} needs {', '.join(p.name for p in parameters if p.default is p.empty)}"
    for place, each in enumerate(parameters):
        if each.kind is not each.KEYWORD_ONLY:
            yield f"{path} takes {each.name} at {place}"
        if each.kind is not each.POSITIONAL_ONLY:
            is_plain = isinstance(each.default, str | float | int | tuple | slice | None)
            yield f"{path} takes {each.name}={repr(each.default) * is_plain}"


def flags():
    for command in re.findall(r"^  (\w+(?: [a-z]+)?) ", _help(), re.MULTILINE):
        for entry in _help(*command.split()).split("\n  --")[1:]:
            default = re.search(r"\(default: (.*)\)$", " ".join(entry.split()))
            yield f"mpxjax {command} --{entry.split()[0]}={default[1] if default else ''}"


def _help(*command):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert main([*command, "--help"]) == 0
    return printed.getvalue()


def routes(out):
    command = sys.executable, "-m", "mpxjax", "view", out, "--nobrowser"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as viewer:
        try:
            port = int(re.search(r"127\.0\.0\.1:(\d+)", viewer.stdout.readline())[1])
            for route in (
                "/",
                "/rows?search=p01&sort=pen_max&descending=false&page=0",
                "/scene?clip=p02_calm_fw&body=grid_h08_g07",
            ):
                with contextlib.closing(HTTPConnection("127.0.0.1", port)) as connection:
                    connection.request("GET", route)
                    answer = connection.getresponse()
                    answer.read()
                yield f"GET {route} {answer.status} {answer.headers.get_content_type()}"
        finally:
            viewer.terminate()


def short_walk():
    walk = mpxjax.demo_clip("walk")
    return mpxjax.make_clip(walk.rotations[:40], walk.root[:40], walk.fps, walk.body)


def terms():
    """Of a motion that is wrong enough for every term but `resting`, which needs one who lies."""
    clip, random = short_walk(), np.random.RandomState(0)  # Its stream is frozen.
    problem = energy.make_problem(clip, mpxjax.load_body("grid_h08_g07"))
    rotations = np.asarray(problem.copy_rotations) + random.normal(0, 0.2, (40, 23, 3))
    root = np.asarray(problem.copy_root) + random.normal(0, 0.03, (40, 3))

    def of(problem, rotations, root):
        return energy.terms(problem, energy.pose(problem, rotations, root))

    values = jax.jit(of)(problem, rotations.astype("f4"), root.astype("f4"))
    return {name: float(value) for name, value in values.items()}
