"""Reads an output folder back as results with their sources, one clip at a time."""

import functools
from pathlib import Path
from typing import cast

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body import anatomy
from mpxjax.body.model import BodyModel
from mpxjax.io.cache import cached_body
from mpxjax.io.exports import load_source
from mpxjax.io.files import about
from mpxjax.motion.clip import Clip
from mpxjax.motion.kinematics import pose_body
from mpxjax.motion.result import Result, Status
from mpxjax.store import layout
from mpxjax.store.access import Columns, Store
from mpxjax.store.manifest import COPY_QUALITY, QUALITY
from mpxjax.store.recipe import Recipe


class StoredOutput(Store):
    """A folder that `mpxjax retarget` wrote. Opening it reads no table and no clip."""

    recipe: Recipe

    def __init__(self, path: Path, model: BodyModel) -> None:
        if not layout.run_path(path).is_file():
            raise InputError(f"{path}: it has no run.json. Give a folder that mpxjax wrote.")
        super().__init__(path, model)
        if self.recipe.packed:
            raise InputError(f"{path} is a release. Give the folder that it was packed from.")

    @functools.cached_property
    def refused(self) -> Columns:
        return self.table("refused")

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
        with about(path := layout.source_path(self.path, clip)):
            source = load_source(path, clip, self.model)
        return [self._result(source, body) for body in bodies]

    def _result(self, clip: Clip, name: str) -> Result:
        body, table = cached_body(name, self.model, self.betas(name)), self.manifest
        row = np.flatnonzero((table["clip"] == clip.name) & (table["body"] == name))[0]
        sample = self.sample(name, clip.name)
        finite = np.isfinite(sample.poses).all() and np.isfinite(sample.trans).all()
        if len(sample.poses) != clip.frames or not finite:
            raise InputError(
                f"{clip.name} on {name}: its length is not its source's, or a value is not finite. "
                "Delete it and run the job again."
            )
        rotations = sample.poses.reshape(clip.frames, -1, 3).astype(np.float64)
        root = sample.trans + np.asarray(body.rest_joints)[anatomy.PELVIS]

        def figures(prefix: str, names: tuple[str, ...]) -> dict[str, float]:
            values = {name: float(table[prefix + name][row]) for name in names}
            return {name: value for name, value in values.items() if not np.isnan(value)}

        return Result(
            clip=clip,
            body=body,
            status=cast(Status, table["status"][row]),
            rotations=rotations,
            joints=pose_body(body.geometry, rotations, root).joints,
            quality=figures("", QUALITY),
            copy_quality=figures("copy_", COPY_QUALITY),
        )
