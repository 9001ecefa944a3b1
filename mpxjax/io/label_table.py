"""Reads `--labels`, and finds each clip's row in it."""

import collections
import dataclasses
import logging
import re
from collections.abc import Collection, Mapping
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
_TEXT = {"text": ("text", "caption")}
_ENDING = re.compile(r"\.(bvh|npz|txt)$")

Parts = tuple[str, ...]
Texts = tuple[str, ...]


class LabelTable:
    """A row's `file` is any ending of the clip's path, with or without its extension."""

    def __init__(self, path: Path, with_texts: bool = False) -> None:
        """`with_texts` reads captions too, of which a clip may have a row for each."""
        self._by_stem: dict[str, dict[Parts, dict[str, str]]] = collections.defaultdict(dict)
        self._texts: dict[Parts, list[str]] = collections.defaultdict(list)
        with about(path):
            rows = read_table(path, ["file"])
            wanted = _COLUMNS | _TEXT if with_texts else _COLUMNS
            columns = _label_columns(rows[0].cells if rows else (), wanted)
            for row in rows:
                labels = {key: text for key, name in columns.items() if (text := row.text(name))}
                if not (parts := _parts(row.text("file"))):
                    raise InputError(f"line {row.line} names no file. Fill it in or remove it.")
                if "text" in labels:
                    self._texts[parts].append(" ".join(labels.pop("text").split()))
                if self._by_stem[parts[-1]].setdefault(parts, labels) != labels:
                    raise InputError(
                        f"line {row.line} labels {row.text('file')} anew. Make its rows agree."
                    )

    def over(self, known: Labels, path: PurePath, clip_name: str) -> tuple[Labels, Texts] | None:
        """`known`, with what the most specific row says in its place, and that row's captions."""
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
                best = max(matches, key=len)
                return dataclasses.replace(known, **rows[best]), tuple(self._texts.get(best, ()))
        return None


def _without_repeats(parts: Parts) -> Parts:
    return (*(folder for folder in parts[:-1] if folder not in parts[-1]), parts[-1])


def _label_columns(header: Collection[str], wanted: Mapping[str, Parts]) -> dict[str, str]:
    columns = {
        label: found[0]
        for label, names in wanted.items()
        if (found := [name for name in names if name in header])
    }
    if not columns:
        raise InputError(f"it has no labels. Add rows with any of {', '.join(wanted)}.")
    used = [label if name == label else f"{name} as {label}" for label, name in columns.items()]
    unused = [name for name in header if name not in ("", "file", *columns.values())]
    _log.info("--labels gives %s. Not used: %s.", ", ".join(used), ", ".join(unused) or "nothing")
    return columns


def _parts(file: str) -> Parts:
    path = PurePosixPath(_ENDING.sub("", file.casefold().replace("\\", "/")))
    return tuple(part for part in path.parts if part not in ("..", "/"))
