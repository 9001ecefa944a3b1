"""Reads `--labels`, and finds each clip's row in it."""

import collections
import dataclasses
import re
from pathlib import Path, PurePath, PurePosixPath

from mpxjax._errors import InputError
from mpxjax.formats.files import about
from mpxjax.formats.tables import read_table
from mpxjax.motion.labels import Labels

_COLUMNS = ("performer", "style", "style_category", "traj", "content", "split")
_ENDING = re.compile(r"\.(bvh|npz|txt)$")

Parts = tuple[str, ...]


class LabelTable:
    """A row's `file` is any ending of the clip's path, with or without its extension."""

    def __init__(self, path: Path) -> None:
        self._by_stem: dict[str, dict[Parts, dict[str, str]]] = collections.defaultdict(dict)
        with about(path):
            rows = read_table(path, ["file"])
            if not rows or not set(_COLUMNS) & set(rows[0].cells):
                raise InputError(f"it has no labels. Add rows with any of {', '.join(_COLUMNS)}.")
            for row in rows:
                labels = {column: row.text(column) for column in _COLUMNS if row.text(column)}
                if not (parts := _parts(row.text("file"))):
                    raise InputError(f"line {row.line} names no file. Fill it in or remove it.")
                if self._by_stem[parts[-1]].setdefault(parts, labels) != labels:
                    raise InputError(
                        f"line {row.line} labels {row.text('file')} anew. Keep one row."
                    )

    def over(self, known: Labels, path: PurePath, clip_name: str) -> Labels | None:
        """`known`, with what the most specific row says in its place. None if there is no row."""
        ours = _parts(path.as_posix())
        for parts in (
            (clip_name.casefold(),) * ("__" in clip_name),
            ours,
            (*ours[:-1], path.stem.casefold()),
        ):
            rows = self._by_stem.get(parts[-1], {}) if parts else {}
            matches = [row for row in rows if row == parts[-len(row) :]]
            if matches:
                return dataclasses.replace(known, **rows[max(matches, key=len)])
        return None


def _parts(file: str) -> Parts:
    path = PurePosixPath(_ENDING.sub("", file.casefold().replace("\\", "/")))
    return tuple(part for part in path.parts if part not in ("..", "/"))
