"""Reads an output folder back, one clip at a time."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body.body import Body
from mpxjax.body.model import BodyModel
from mpxjax.dataset.folder import FORMAT_VERSION, result_path, source_path
from mpxjax.dataset.manifest import BETA_COLUMNS, COLUMNS, COPY_QUALITY, QUALITY
from mpxjax.formats.cache import cached_body
from mpxjax.formats.clips import understand
from mpxjax.formats.exports import load_source
from mpxjax.formats.files import about
from mpxjax.formats.reading import Reading
from mpxjax.formats.tables import read_own_table
from mpxjax.motion.clip import Clip
from mpxjax.motion.kinematics import pose_body
from mpxjax.solve.result import Result, Status

Columns = Mapping[str, np.ndarray]
"""A table by column. Text is `str` objects; numbers are float64, with NaN for an empty cell."""

_TEXT_COLUMNS = {
    *("body", "clip", "source_subject", "style", "style_category", "traj", "status"),
    *("source_body", "content", "kind", "file", "reason"),
}


class StoredOutput:
    """A folder that `mpxjax retarget` wrote. Opening it reads no table and no clip."""

    def __init__(self, path: Path, model: BodyModel) -> None:
        self.path, self._model = path, model
        try:
            self.run: dict[str, Any] = json.loads((path / "run.json").read_bytes())
            version, self._model_digest = (
                self.run["format_version"],
                self.run["body_model"]["digest"],
            )
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{path}: it has no run.json. Give a folder that mpxjax wrote."
            ) from None
        if version > FORMAT_VERSION:
            raise InputError(f"{path}: its format version {version} is newer. Upgrade mpxjax.")

    @functools.cached_property
    def manifest(self) -> Columns:
        return self._table("manifest")

    @functools.cached_property
    def bodies(self) -> Columns:
        return self._table("bodies")

    @functools.cached_property
    def refused(self) -> Columns:
        return self._table("refused")

    @property
    def model(self) -> BodyModel:
        """Tables need no model, but motion is exact only on the one that made it."""
        if self._model.digest != self._model_digest:
            name = self.run["body_model"]["name"]
            raise InputError(f"{self.path} was made with the model {name}. Pass that as --model.")
        return self._model

    def bodies_of(self, clip: str) -> list[str]:
        """The bodies that the manifest lists for a clip."""
        names = self.manifest["body"][self.manifest["clip"] == clip].tolist()
        if not names:
            known = ", ".join(list(dict.fromkeys(self.manifest["clip"]))[:3]) or "none"
            raise InputError(f"{self.path} has no clip {clip!r}. Its first clips are: {known}.")
        return names

    def results(self, clip: str, bodies: list[str]) -> list[Result]:
        """One clip on some bodies. The results share one `Clip`."""
        available = self.bodies_of(clip)
        if missing := [body for body in bodies if body not in available]:
            raise InputError(
                f"{clip} is not on {missing[0]!r}. It is on {', '.join(available[:8])}."
            )
        with about(path := source_path(self.path, clip)):
            source = load_source(path, clip, self.model)
        return [self._result(source, body) for body in bodies]

    def _body(self, name: str) -> Body:
        rows = np.flatnonzero(self.bodies["body"] == name)
        if not len(rows):
            raise InputError(f"{self.path}: bodies.csv lacks {name!r}. Run the job again.")
        return cached_body(
            name, self.model, np.array([self.bodies[c][rows[0]] for c in BETA_COLUMNS])
        )

    def _result(self, clip: Clip, name: str) -> Result:
        body, table = self._body(name), self.manifest
        row = np.flatnonzero((table["clip"] == clip.name) & (table["body"] == name))[0]
        paths = [result_path(self.path, name, clip.name, ending) for ending in ("npz", "bvh")]
        path = next((path for path in paths if path.exists()), None)
        if path is None:
            raise InputError(
                f"{self.path} has no npz or BVH of {clip.name} on {name}. "
                "Retarget it with npz among the --formats."
            )
        with about(path):
            motion = understand(path, Reading(self.model, source_body=body)).motion
            if len(motion.root) != clip.frames:
                raise InputError("its length is not its source's. Run the job again.")

        def figures(prefix: str, names: tuple[str, ...]) -> dict[str, float]:
            values = {name: float(table[prefix + name][row]) for name in names}
            return {name: value for name, value in values.items() if not np.isnan(value)}

        return Result(
            clip=clip,
            body=body,
            status=cast(Status, table["status"][row]),
            rotations=motion.rotations,
            joints=pose_body(body.physique, motion.rotations, motion.root).joints,
            quality=figures("", QUALITY),
            copy_quality=figures("copy_", COPY_QUALITY),
        )

    def _table(self, name: str) -> Columns:
        with about(path := self.path / f"{name}.csv"):
            return read_own_table(path, COLUMNS[name], _TEXT_COLUMNS)
