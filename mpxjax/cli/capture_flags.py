"""What the commands that study labelled clips share."""

import collections
import logging
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from absl import flags

from mpxjax._errors import InputError, Refusal
from mpxjax.cli import progress, reading_flags
from mpxjax.io import ownership
from mpxjax.io.files import user_path
from mpxjax.io.label_table import LabelTable
from mpxjax.io.models import load_model
from mpxjax.jobs.captures import Capture, Kept, read_captures
from mpxjax.jobs.inputs import Entry, find_clips
from mpxjax.motion.clip import Clip
from mpxjax.motion.labels import NAMING_LABELS
from mpxjax.runtime.devices import usable_cores

_log = logging.getLogger(__name__)


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_list(
        "motions", None, "Files, archives or folders, as for retarget.", flag_values=values
    )
    flags.DEFINE_string(
        "labels",
        None,
        "A table: file, and any of performer, style, style_category, traj, content, split.",
        flag_values=values,
    )
    reading_flags.define(values)


class Clips:
    """The clips that the flags name. Making one reads their headers alone."""

    def __init__(self, values: flags.FlagValues) -> None:
        if values.motions is None:
            raise InputError("give the clips as --motions.")
        self.reading = reading_flags.reading(values, load_model(values.model))
        table = LabelTable(user_path(values.labels)) if values.labels else None
        entries, refusals = find_clips(filter(None, values.motions), None, table)
        self.entries, self.refusals = _spelt_alike(entries), 0
        for refusal in refusals:
            self.refuse(refusal)

    def read(self, entries: Sequence[Entry], keep: Callable[[Clip], Kept]) -> list[Capture[Kept]]:
        captures = []
        with progress.bar(len(entries), "clips") as bar:
            for outcome in read_captures(entries, self.reading, keep, usable_cores()):
                if isinstance(outcome, Refusal):
                    self.refuse(outcome)
                else:
                    captures.append(outcome)
                bar.update()
        return captures

    def refuse(self, refusal: Refusal) -> None:
        self.refusals += 1
        _log.error("Refused %s", refusal)


def _spelt_alike(entries: list[Entry]) -> list[Entry]:
    """`Ann` and `ann` are one performer, under the commoner spelling."""
    labels = [entry.labels for entry in entries]
    for field in NAMING_LABELS:
        usual: dict[str, str] = {}
        for text, _ in collections.Counter(getattr(each, field) for each in labels).most_common():
            if usual.setdefault(text.casefold(), text) != text:
                _log.warning("The %s %s is taken for %s.", field, text, usual[text.casefold()])
        labels = [
            replace(each, **{field: usual[getattr(each, field).casefold()]}) for each in labels
        ]
    return [replace(entry, labels=each) for entry, each in zip(entries, labels, strict=True)]


def check_table(path: Path, columns: Sequence[str], is_named: bool = False) -> Path:
    """Before the work: that it can be written, and replaces nothing but a table of its kind.

    A link may go only if the user named it.
    """
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path} cannot be --out. Give a .csv file.")
    ownership.check_ours(path.resolve() if is_named else path, ownership.table(columns))
    return check_writable(path)


def check_writable(path: Path) -> Path:
    folder = next(folder for folder in path.absolute().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"{folder} is not a folder that can be written to. Give another --out.")
    return path
