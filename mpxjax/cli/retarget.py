"""Move clips onto bodies of other shapes, and write them as a dataset."""

import contextlib
import dataclasses
import functools
import logging
from pathlib import Path

from absl import flags

from mpxjax._errors import InputError
from mpxjax._version import VERSION
from mpxjax.cli import reading_flags, runtime
from mpxjax.cli.progress import Progress
from mpxjax.dataset.folder import OutputFolder
from mpxjax.dataset.inputs import demo_entries, find_clips
from mpxjax.dataset.run import carry_out, make_plan
from mpxjax.dataset.shards import Shard
from mpxjax.formats.bodies import read_targets
from mpxjax.formats.exports import FORMATS
from mpxjax.formats.files import user_path
from mpxjax.formats.label_table import LabelTable
from mpxjax.formats.models import load_model
from mpxjax.solve.method import DEFAULT_PRESET, PRESETS, SOLVERS, choose_method

OPERANDS = ""

_DEFAULT_BODIES = "grid_h00_g02,grid_h03_g07,grid_h08_g07,grid_h09_g00"

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    text = functools.partial(flags.DEFINE_string, flag_values=values)
    items = functools.partial(flags.DEFINE_list, flag_values=values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)

    items("motions", None, "BVH, SMPL-family .npz or .tar.zst files, or folders. Default: a demo.")
    items(
        "bodies",
        _DEFAULT_BODIES,
        "grid (all 80), grid names, sizes such as 1.85m:99kg, a bodies.csv, or shape .npz files "
        "and folders.",
    )
    text("out", "retargeted", "The output folder.")
    text(
        "labels", None, "A table: file, and any of performer, style, style_category, traj, content."
    )
    items("formats", "npz,bvh", f"Any of {', '.join(FORMATS)}.")
    choice("preset", DEFAULT_PRESET, list(PRESETS), "The objective.")
    items("weights", None, "Changes to the preset's weights, such as touch=2,posture=0.")
    choice("solver", None, list(SOLVERS), "The optimiser. Default: lbfgs, or adam under paper.")
    text("shard", "0/1", "i/N does part i of N, counted from 0. All parts may share one --out.")
    reading_flags.define(values)


def run(values: flags.FlagValues, operands: list[str]) -> int:
    if operands:
        raise InputError(f"{operands[0]!r} is no flag. Write --flag=value, with commas in a list.")
    shard, formats, out = Shard.parse(values.shard), _formats(values.formats), _out(values.out)
    method = choose_method(values.preset, _weights(values.weights or []), values.solver)
    runner, model = runtime.start_runner(), load_model(values.model)
    _log.info(
        "mpxjax %s on %s, with the body model %s.",
        VERSION,
        runtime.describe(runner),
        model.identity,
    )

    reading = reading_flags.reading(values, model)
    table = LabelTable(user_path(values.labels)) if values.labels else None
    targets, bad_bodies = read_targets(filter(None, values.bodies), model)
    if not targets:
        raise InputError(str(bad_bodies[0]))
    entries, bad_files = (
        (demo_entries(), [])
        if values.motions is None
        else find_clips(filter(None, values.motions), out, table)
    )
    plan = make_plan(entries, targets, [*bad_bodies, *bad_files], shard)

    settings = {
        **dataclasses.asdict(method),
        "formats": formats,
        "fps": reading.fps,
        "stride": reading.stride,
    }
    folder = OutputFolder(out, model, settings)
    folder.add_bodies(targets)
    _log.info(
        "%d clips x %d bodies; shard %s has %d pairs. A first run also builds bodies and compiles.",
        *(len(entries), len(targets), values.shard, plan.pairs),
    )
    with contextlib.closing(Progress(plan.frames)) as progress:
        carry_out(plan, reading, method, runner, folder, progress)
    print(f"{progress.summary()}\n\nWrote {out / 'manifest.csv'}")
    return 1 if progress.refusals else 0


def _formats(given: list[str]) -> list[str]:
    if set(given) - set(FORMATS):
        raise InputError(f"--formats is {','.join(given)!r}. Choose from {', '.join(FORMATS)}.")
    return [name for name in FORMATS if name in given]


def _weights(given: list[str]) -> dict[str, float]:
    weights = {}
    for item in filter(None, given):
        name, _, value = map(str.strip, item.partition("="))
        if name in weights:
            raise InputError(f"--weights names {name} twice. Give it once.")
        try:
            weights[name] = float(value)
        except ValueError:
            raise InputError(
                f"--weights has {item!r}. Write name=number, with a decimal point."
            ) from None
    return weights


def _out(given: str) -> Path:
    out = user_path(given)
    if out.exists() and not out.is_dir():
        raise InputError(f"--out is {given!r}. Give a folder.")
    return out
