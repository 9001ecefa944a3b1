"""Move clips onto bodies of other shapes, and write them as a dataset."""

import contextlib
import dataclasses
import functools
import itertools
import logging
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path

from absl import flags

from mpxjax._errors import InputError
from mpxjax._version import VERSION
from mpxjax.cli import reading_flags
from mpxjax.cli.progress import Progress, in_units
from mpxjax.io.bodies import read_targets
from mpxjax.io.files import user_path
from mpxjax.io.label_table import LabelTable
from mpxjax.io.models import load_model
from mpxjax.jobs.cluster import Cluster
from mpxjax.jobs.folder import OutputFolder
from mpxjax.jobs.inputs import demo_entries, find_clips
from mpxjax.jobs.method import DEFAULT_PRESET, PRESETS, choose_method
from mpxjax.jobs.plan import Plan, make_plan
from mpxjax.jobs.run import Event, Job, carry_out
from mpxjax.jobs.shards import Shard
from mpxjax.motion.copy import LEAN_SLOPES
from mpxjax.runtime.devices import PLATFORMS, Hardware, start_runner
from mpxjax.store import layout
from mpxjax.store.layout import FORMATS
from mpxjax.store.run_config import RunConfig

Doer = Callable[[Plan, Job], Generator[Event, None, None]]

OPERANDS = ""

_DEFAULT_BODIES = "grid_h00_g02,grid_h03_g07,grid_h08_g07,grid_h09_g00"

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    text = functools.partial(flags.DEFINE_string, flag_values=values)
    items = functools.partial(flags.DEFINE_list, flag_values=values)
    choice = functools.partial(flags.DEFINE_enum, flag_values=values)
    switch = functools.partial(flags.DEFINE_boolean, flag_values=values)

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
    choice(
        "solver",
        None,
        list(PRESETS.values()),
        "The optimiser. Default: lbfgs, or adam under paper.",
    )
    items(
        "lean_slopes",
        ",".join(f"{slope:g}" for slope in LEAN_SLOPES),
        "Degrees of forward and side lean for a metre of hip width; see mpxjax gait attribute.",
    )
    text("shard", "0/1", "i/N does part i of N, counted from 0. All parts may share one --out.")
    switch("dry_run", False, "Print the plan and the disk space needed, and write nothing.")
    switch("overwrite", False, "Replace results that were made with other settings.")
    choice("platform", None, PLATFORMS, "Fail without it. Default: any accelerator found.")
    flags.DEFINE_integer("devices", None, "How many to use. Default: all.", flag_values=values)
    text("mesh", None, "The devices to use as a grid, such as 2x4. On the CPU they are simulated.")
    flags.DEFINE_integer(
        "batch",
        None,
        "Tiles that an accelerator takes at once. Default: 256, or 128 on a TPU.",
        flag_values=values,
    )
    text("ray", None, "The address of a Ray cluster to run on, or auto.")
    reading_flags.define(values)


def run(values: flags.FlagValues, operands: list[str]) -> int:
    with _devices(values) as (description, do):
        return _retarget(values, description, do)


@contextlib.contextmanager
def _devices(values: flags.FlagValues) -> Iterator[tuple[str, Doer]]:
    """What the work will run on, in words, and how to run it there."""
    wanted = Hardware.parse(values.platform, values.devices, values.mesh, values.batch)
    if values.ray and wanted.mesh:
        raise InputError("under --ray each worker has one device. Leave --mesh out.")
    if values.ray and not values.dry_run:
        with contextlib.closing(Cluster(values.ray, wanted)) as cluster:
            yield f"{cluster.workers()} x Ray worker ({cluster.platform})", cluster.carry_out
        return
    runner = start_runner(Hardware("cpu") if values.dry_run else wanted)
    description = "no device (a dry run)" if values.dry_run else runner.description
    yield description, functools.partial(carry_out, runner=runner)


def _retarget(values: flags.FlagValues, devices: str, do: Doer) -> int:
    shard, formats, out = (
        Shard.parse(values.shard),
        layout.formats_named(values.formats),
        _out(values.out),
    )
    weights = _weights(values.weights or [])
    method = choose_method(values.preset, weights, values.solver, values.lean_slopes)
    model = load_model(values.model)
    _log.info("mpxjax %s on %s, with the body model %s.", VERSION, devices, model.identity)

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
    timing = {"fps": reading.fps, "stride": reading.stride}
    config = RunConfig.of(model, {**dataclasses.asdict(method), "formats": formats, **timing})
    folder = OutputFolder(out, config, entries, targets, reading, values.overwrite)
    refusals = [*bad_bodies, *bad_files]
    whole, share = (make_plan(entries, targets, refusals, reading, s) for s in (Shard(), shard))
    plan = folder.remaining(share)

    if folder.difference:
        _log.warning("--overwrite replaces all in %s, made with %s.", out, folder.difference)
    rows = {f"{len(entries)} clips x {len(targets)} bodies": whole, f"shard {values.shard}": share}
    outline = _outline(rows | {"still to do": plan}, formats, out)
    if values.dry_run:
        for refusal in plan.refusals:
            _log.error("Refused %s", refusal)
        print(*outline, sep="\n")
        return int(bool(plan.refusals))
    for line in outline:
        _log.info("%s", line)

    job = Job(reading, method, folder.start(plan))
    given = filter(None, [*(values.motions or ()), *values.bodies])
    for place in folder.lapsed_refusals(given, refusals):
        job.recorder.clear_refusal(place)
    try:
        with (
            contextlib.closing(Progress(plan.frames)) as progress,
            contextlib.closing(do(plan, job)) as events,
        ):
            for event in itertools.chain(map(job.refuse, plan.refusals), events):
                progress.note(event)
    finally:
        folder.write_tables()
    print(f"{progress.summary()}\n\nWrote {layout.table_path(out, 'manifest')}")
    return int(bool(progress.refusals))


def _outline(plans: dict[str, Plan], formats: Sequence[str], out: Path) -> list[str]:
    existing = next(path for path in (out, *out.absolute().parents) if path.exists())
    lines = [
        f"{name + ':':28}{plan.pairs:9} pairs{plan.frames:12} frames"
        f"{in_units(plan.disk_bytes(formats)):>9}"
        for name, plan in plans.items()
    ]
    return [*lines, f"{'free on the disk:':62}{in_units(shutil.disk_usage(existing).free):>9}"]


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
