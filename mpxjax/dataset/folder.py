"""The output folder: where each file goes, and which runs may share it."""

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpxjax._errors import InputError, Refusal
from mpxjax._version import VERSION
from mpxjax.body.model import BodyModel
from mpxjax.dataset import manifest
from mpxjax.dataset.journal import Journal
from mpxjax.formats import exports
from mpxjax.formats.bodies import Target
from mpxjax.formats.files import write_text
from mpxjax.motion.clip import Clip
from mpxjax.solve.result import Result

FORMAT_VERSION = 1

_FORMAT_FOLDERS = {"npz": "smpl", "bvh": "bvh", "glb": "glb"}
_SAME_BETAS = 1e-4


def result_path(out: Path, body: str, clip: str, ending: str) -> Path:
    return out / "smpl_skeleton" / _FORMAT_FOLDERS[ending] / body / f"{clip}.{ending}"


def source_path(out: Path, clip: str) -> Path:
    return out / "sources" / f"{clip}.npz"


class OutputFolder:
    """A manifest row is recorded only after its files are whole."""

    def __init__(self, path: Path, model: BodyModel, settings: Mapping[str, Any]) -> None:
        """Starts a folder, or joins one that was made with the same model and settings."""
        self._path, self._model, self._formats = path, model, settings["formats"]
        self._journal, self._versions = Journal(path), dict[str, str]()
        run = {
            "format_version": FORMAT_VERSION,
            "product_version": VERSION,
            "body_model": {"name": model.name, "digest": model.digest},
            "settings": settings,
        }
        tables = [file for table in manifest.COLUMNS if (file := path / f"{table}.csv").exists()]
        if (path / "run.json").exists():
            self._check_same(run)
        elif tables:
            raise InputError(f"{tables[0]} would be overwritten. Move it, or choose another --out.")
        else:
            write_text(path / "run.json", json.dumps(run, indent=2) + "\n")
        self._before = self._journal.read()

    def add_bodies(self, targets: Sequence[Target]) -> None:
        new = []
        for target in targets:
            known = self._before["bodies"].get((target.name,))
            if known is None:
                new.append(target)
                continue
            betas = np.array([known[column] for column in manifest.BETA_COLUMNS])
            if np.abs(betas - target.betas).max() > _SAME_BETAS:
                raise InputError(
                    f"{self._path} already holds another body called {target.name}. "
                    "Rename the new one, or choose another --out."
                )
        for target in targets:
            self._clear_refusal(target.subject)
        for target in new:
            path = self._path / "smpl_skeleton" / "shapes" / f"{target.name}.npz"
            exports.save_shape(target, self._model, path)
            self._journal.put("bodies", manifest.body_row(target))

    def add_source(
        self, clip: Clip, subject: str, content: str, overrides: Mapping[str, object]
    ) -> None:
        """A changed source retires the rows of its older self. A namesake is refused."""
        place = os.path.realpath(subject)
        known = self._before["sources"].get((clip.name,))
        if known and known["content"] != content and known["file"] != place:
            raise InputError(
                f"{self._path} already holds another clip called {clip.name}, "
                f"from {known['file']}. Rename this one, or choose another --out."
            )
        given = json.dumps(overrides, sort_keys=True)
        self._versions[clip.name] = hashlib.sha256((content + given).encode()).hexdigest()[:16]
        exports.save_source(clip, source_path(self._path, clip.name))
        row = {"clip": clip.name, "file": place, "content": content, "overrides": given}
        self._journal.put("sources", {**row, "version": self._versions[clip.name]})
        self._clear_refusal(subject)

    def write_files(self, result: Result) -> None:
        """Any thread may call this."""
        for ending in self._formats:
            exports.save(
                result, result_path(self._path, result.body.name, result.clip.name, ending)
            )

    def add_row(self, result: Result) -> manifest.TableRow:
        row = manifest.result_row(result)
        self._journal.put("manifest", row | {"source_version": self._versions[result.clip.name]})
        return row

    def add_refusal(self, refusal: Refusal) -> None:
        self._journal.put("refused", {"file": refusal.subject, "reason": refusal.reason})

    def write_tables(self) -> None:
        self._journal.write_tables()

    def _clear_refusal(self, subject: str) -> None:
        if (subject,) in self._before["refused"]:
            self._journal.put("refused", {"file": subject})

    def _check_same(self, run: Mapping[str, Any]) -> None:
        path = self._path / "run.json"
        try:
            theirs = _identity(json.loads(path.read_text(encoding="utf-8")))
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} was not written by mpxjax. Choose another --out.") from None
        for name, ours in _identity(run).items():
            if theirs.get(name) != ours:
                raise InputError(
                    f"{self._path} was made with {name} {theirs.get(name)}, not {ours}. "
                    "Use the same, or choose another --out."
                )


def _identity(run: Mapping[str, Any]) -> dict[str, Any]:
    """What must be equal among the runs that fill one folder."""
    return {
        "format version": run["format_version"],
        "model": run["body_model"]["digest"],
        **run["settings"],
    }
