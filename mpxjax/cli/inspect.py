"""Show how a motion file is read, without solving anything."""

import dataclasses
import logging
from pathlib import Path

import numpy as np
from absl import flags

from mpxjax._errors import InputError, Refusal
from mpxjax.cli import console, reading_flags
from mpxjax.io.clips import understand
from mpxjax.io.models import load_model
from mpxjax.io.reading import Reading
from mpxjax.motion.clip import clip_of
from mpxjax.motion.labels import labels_in_path

OPERANDS = "FILE ..."

_log = logging.getLogger(__name__)

define_flags = reading_flags.define


def run(values: flags.FlagValues, files: list[str]) -> int:
    if not files:
        raise InputError("there is nothing to inspect. Give a BVH or npz file.")
    for file in files:
        if not Path(file).is_file():
            raise InputError(f"{file}: there is no such file. Give a BVH or npz file.")
    reading, status = reading_flags.reading(values, load_model(values.model)), 0
    for file in files:
        try:
            print("\n".join(map(console.one_line, _report(Path(file), reading))))
        except InputError as error:
            _log.error("Refused %s", Refusal(file, str(error)))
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
        lines += [
            "  joints",
            *(f"    {ours:16}{theirs}" for ours, theirs in found.joint_map.items()),
        ]
    return lines
