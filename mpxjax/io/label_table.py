"""Reads `--labels`, and finds each clip's row in it."""

import collections
import dataclasses
import logging
import re
from collections.abc import Collection
from pathlib import Path, PurePath, PurePosixPath

from mpxjax._errors import InputError
from mpxjax.io.files import about
from mpxjax.io.participants import PERFORMER_COLUMNS
from mpxjax.io.tables import read_table
from mpxjax.motion.labels import NAMING_LABELS, Labels

_log = logging.getLogger(__name__)

# Each label's columns, of which a table's first counts.
_COLUMNS: dict[str, tuple[str, ...]] = {label: (label,) for label in (*NAMING_LABELS, "split")}
_COLUMNS["performer"] = PERFORMER_COLUMNS
_ENDING = re.compile(r"\.(bvh|npz|txt)$")

Parts = tuple[str, ...]


class LabelTable:
    """A row's `file` is any ending of the clip's path, with or without its extension."""

    def __init__(self, path: Path) -> None:
        self._by_stem: dict[str, dict[Parts, dict[str, str]]] = collections.defaultdict(dict)
        with about(path):
            rows = read_table(path, ["file"])
            columns = _label_columns(rows[0].cells if rows else ())
            for row in rows:
                labels = {key: text for key, name in columns.items() if (text := row.text(name))}
                if not (parts := _parts(row.text("file"))):
                    raise InputError(f"line {row.line} names no file. Fill it in or remove it.")
                if self._by_stem[parts[-1]].setdefault(parts, labels) != labels:
                    raise InputError(
                        f"line {row.line} labels {row.text('file')} anew. Keep one row."
                    )

    def over(self, known: Labels, path: PurePath, clip_name: str) -> Labels | None:
        """`known`, with what the most specific row says in its place. None if there is no row."""
        ours = _parts(path.as_posix())
        flat_name = (clip_name.casefold(),) * ("__" in clip_name)
        spellings = [flat_name, ours, (*ours[:-1], path.stem.casefold())]
        # The source `ann/walk` gave the result `ann__walk`, and `ann/ann_walk` gave `ann_walk`.
        as_result = tuple(ours[-1].split("__")) if known.carried_by else ()
        for parts in filter(None, [*spellings, as_result]):
            rows = self._by_stem.get(parts[-1], {})
            matches = [row for row in rows if row == parts[-len(row) :]]
            if parts is as_result:
                matches += [row for row in rows if _without_repeats(row) == parts]
            if matches:
                return dataclasses.replace(known, **rows[max(matches, key=len)])
        return None


def _without_repeats(parts: Parts) -> Parts:
    return (*(folder for folder in parts[:-1] if folder not in parts[-1]), parts[-1])


def _label_columns(header: Collection[str]) -> dict[str, str]:
    columns = {
        label: found[0]
        for label, names in _COLUMNS.items()
        if (found := [name for name in names if name in header])
    }
    if not columns:
        raise InputError(f"it has no labels. Add rows with any of {', '.join(_COLUMNS)}.")
    used = [label if name == label else f"{name} as {label}" for label, name in columns.items()]
    unused = [name for name in header if name not in ("", "file", *columns.values())]
    _log.info("--labels gives %s. Not used: %s.", ", ".join(used), ", ".join(unused) or "nothing")
    return columns


def _parts(file: str) -> Parts:
    path = PurePosixPath(_ENDING.sub("", file.casefold().replace("\\", "/")))
    return tuple(part for part in path.parts if part not in ("..", "/"))
