"""Show how a motion file is read, without solving anything."""

import dataclasses
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.cli import reading_flags
from mpxjax.cli.console import log, one_line
from mpxjax.cli.flags import Flags
from mpxjax.io.clips import understand
from mpxjax.io.models import load_model
from mpxjax.io.reading import Reading
from mpxjax.motion.clip import clip_of
from mpxjax.motion.labels import labels_in_path

OPERANDS = "FILE ..."


FLAGS = reading_flags.FLAGS


def run(values: Flags, files: list[str]) -> int:
    if not files:
        raise InputError("there is nothing to inspect. Give a BVH or npz file.")
    for file in files:
        if not Path(file).is_file():
            raise InputError(f"{file}: there is no such file. Give a BVH or npz file.")
    reading, status = reading_flags.reading(values, load_model(values.model)), 0
    for file in files:
        try:
            print("\n".join(map(one_line, _report(Path(file), reading))))
        except InputError as error:
            log.error("Refused %s: %s", file, error)
            status = 1
    return status


def _report(path: Path, reading: Reading) -> list[str]:
    found, labels = understand(path, reading), labels_in_path(path.absolute())
    clip = clip_of(reading.retimed(found.motion), found.body, path.stem, found.body_origin, labels)
    support, path_m = clip.support, np.asarray(clip.root)[np.asarray(clip.mask)]
    left, right = 100 * np.mean(support.planted, axis=0)
    known = [f"{name} {value}" for name, value in dataclasses.asdict(labels).items() if value]
    facts = {
        **found.facts,
        "body model": reading.model.identity,
        "floor": f"{100 * float(support.floor):+.1f} cm",
        "planted feet": f"left in {left:.0f}% of frames, right in {right:.0f}%",
        "pelvis path": f"{np.linalg.norm(np.diff(path_m, axis=0), axis=1).sum():.1f} m",
        "output": f"{clip.frames} frames at {clip.fps:g} Hz, {clip.frames / clip.fps:.1f} s",
        "labels": ", ".join(known) or "none in its name",
    }
    lines = [str(path), *(f"  {topic:16}{fact}" for topic, fact in facts.items())]
    if found.joint_map:
        lines += ["  joints", *(f"    {ours:16}{its}" for ours, its in found.joint_map.items())]
    return lines
