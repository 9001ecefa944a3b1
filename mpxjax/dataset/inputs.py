"""Finds the clips that `--motions` names, and gives each its name."""

import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from mpxjax._errors import InputError, Refusal
from mpxjax.formats import smpl
from mpxjax.formats.clips import Reading, generate_clip, read_clip
from mpxjax.motion.clip import Clip
from mpxjax.motion.gaits import DEMO_FRAMES, GAITS

_LONGEST_NAME_BYTES = 240

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Entry:
    """A clip that has not been read yet."""

    name: str
    subject: str
    """What messages call it: its path as the user would give it."""
    frames: int
    """In the file, before any resampling."""
    read: Callable[[Reading], Clip]


def demo_entries() -> list[Entry]:
    return [
        Entry(f"demo_{gait}", f"demo_{gait}", DEMO_FRAMES, functools.partial(generate_clip, gait))
        for gait in GAITS
    ]


def find_clips(items: Iterable[str], out: Path) -> tuple[list[Entry], list[Refusal]]:
    """The clips in order of name, and the files whose headers already rule them out.

    Raises:
        InputError: if a path does not exist, there are no clips, or two clips would share a name.
    """
    entries: dict[str, Entry] = {}
    refusals, seen, skipped = [], set(), 0
    for path, name, is_named in _files(items, out):
        if (real := path.resolve()) in seen:
            continue
        seen.add(real)
        try:
            frames = smpl.count_frames(path)
            if len(os.fsencode(name)) > _LONGEST_NAME_BYTES:
                raise InputError("its name is too long for a file. Point --motions further down.")
        except InputError as error:
            refusals.append(Refusal(str(path), str(error)))
            continue
        if frames is None and not is_named:
            skipped += 1
            continue
        entry = Entry(name, str(path), frames or 1, functools.partial(read_clip, path, name))
        # Some file systems ignore case.
        if (first := entries.setdefault(name.casefold(), entry)) is not entry:
            raise InputError(
                f"{first.subject} and {path} would both be called {name}. "
                "Rename one, or give --motions their common folder."
            )
    if skipped:
        _log.info("Skipped %d .npz files that hold no motion.", skipped)
    if not entries and not refusals:
        raise InputError("--motions holds no clips. Give SMPL, SMPL-H or SMPL-X .npz files.")
    return [entries[name] for name in sorted(entries)], refusals


def clip_name(relative: Path) -> str:
    """Joins the parts with `__`, leaving out folders whose name the stem already contains."""
    folders = [folder for folder in relative.parent.parts if folder not in relative.stem]
    return "__".join([*folders, relative.stem])


def _files(items: Iterable[str], out: Path) -> Iterator[tuple[Path, str, bool]]:
    """Each candidate file, its clip's name, and whether the user named the file itself."""
    for item in items:
        given = Path(item).expanduser()
        if given.is_dir():
            for path in _walk(given, {out.resolve()}):
                if path.suffix.lower() == ".npz" and not smpl.is_shape_file(path):
                    yield path, clip_name(path.relative_to(given)), False
        elif given.exists():
            yield given, given.stem, True
        else:
            raise InputError(f"{item}: there is no such file or folder. Check --motions.")


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Visible files in order. Links are followed, but no folder is entered twice."""
    visited.add(folder.resolve())
    for path in sorted(folder.glob("[!.]*")):
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _walk(path, visited)
