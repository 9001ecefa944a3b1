"""Reads the results of any layout, for training."""

import functools
import operator
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.body.model import Betas, BodyModel
from mpxjax.io import hdf5, samples
from mpxjax.io.files import about, user_path
from mpxjax.io.models import ModelLike, as_model
from mpxjax.io.npz import open_npz
from mpxjax.io.samples import Sample
from mpxjax.io.tables import own_table_columns, read_own_table
from mpxjax.store import layout
from mpxjax.store.journal import Journal
from mpxjax.store.manifest import BETA_COLUMNS, COLUMNS, TEXT_COLUMNS
from mpxjax.store.recipe import Recipe
from mpxjax.store.shelves import Shelf, find_shelves

Columns = Mapping[str, np.ndarray]
"""A table by column. Text is `str` objects; numbers are float64, with NaN for an empty cell."""

_PUBLISHED_COLUMNS = {"manifest": ("body", "clip", "frames", "fps"), "bodies": ("body",)}
_LET_END = "Let the job run to its end."


class Store:
    """The files of an output folder or a release, which may be a part of one."""

    def __init__(self, path: Path, model: ModelLike) -> None:
        if not path.exists():
            raise InputError(f"{path}: there is no such file or folder. Check the path.")
        self.path, self._model_given = path, model
        self.recipe = Recipe.read(path)
        """None for a release that mpxjax did not make."""
        self.is_release = self.recipe is None or self.recipe.packed

    @functools.cached_property
    def shelves(self) -> dict[tuple[str, str], Shelf]:
        return find_shelves(self.path)

    @functools.cached_property
    def model(self) -> BodyModel:
        model = as_model(self._model_given)
        if self.recipe:
            self.recipe.check_model(model, self.path)
        return model

    @functools.cached_property
    def manifest(self) -> Columns:
        if self._has_journal and not layout.table_path(self.path, "manifest").exists():
            raise InputError(f"{self.path}: manifest.csv is missing. {_LET_END}")
        return self.table("manifest")

    @functools.cached_property
    def bodies(self) -> Columns:
        return self.table("bodies")

    def table(self, name: str) -> Columns:
        with about(path := layout.table_path(self.path, name)):
            columns = COLUMNS[name]
            if self.recipe is None:
                present = {*own_table_columns(path), *_PUBLISHED_COLUMNS[name]}
                columns = tuple(column for column in columns if column in present)
            return read_own_table(path, columns, TEXT_COLUMNS)

    def check_manifest_is_current(self) -> None:
        """A run that was killed, or is still at work, has finished pairs that it has not listed."""
        if journal := self._journal():
            listed = set(zip(self.manifest["body"], self.manifest["clip"], strict=True))
            if listed != {pair for pair in journal.pairs() if journal.has(*pair)}:
                raise InputError(f"{self.path}: manifest.csv is behind the journal. {_LET_END}")

    def shortfall(self) -> str:
        """What the last job has left undone, such as a whole shard; empty if there is nothing."""
        journal = self._journal()
        if not (pairs := list(journal.unfinished()) if journal else []):
            return ""
        body, clip = pairs[0]
        return (
            f"{self.path} lacks {len(pairs)} pairs of its last job, such as {clip} on {body}. "
            "Run that job again, without --shard."
        )

    @property
    def _has_journal(self) -> bool:
        return layout.journal_folder(self.path).is_dir()

    def _journal(self) -> Journal | None:
        """It is large, so it is not kept."""
        return Journal(self.path, self.recipe.key) if self.recipe and self._has_journal else None

    def betas(self, body: str) -> Betas:
        """As float32 holds them."""
        if not layout.table_path(self.path, "bodies").exists() and self.is_release:
            root = layout.root_above(self.path)
            with about(path := layout.shape_path(root, body)), open_npz(path) as file:
                return file.numbers("betas").ravel()
        rows = np.flatnonzero(self.bodies["body"] == body)
        if not len(rows) or not set(BETA_COLUMNS) <= set(self.bodies):
            raise InputError(f"{self.path}: bodies.csv lacks {body!r}. Run the job again.")
        return np.array([self.bodies[c][rows[0]] for c in BETA_COLUMNS], np.float32).astype(float)

    def readable_shelf(self, body: str) -> Shelf | None:
        kinds = [k for k in layout.READABLE if not self.recipe or k in self.recipe.formats]
        return next(filter(None, (self.shelves.get((body, kind)) for kind in kinds)), None)

    def sample(
        self, body: str, clip: str, frames: slice = slice(None), shelf: Shelf | None = None
    ) -> Sample:
        shelf = shelf or self.readable_shelf(body)
        if shelf is None:
            raise InputError(
                f"{self.path} has no npz, HDF5 or BVH of {clip} on {body}. "
                "Run the job again, with npz among the --formats."
            )
        if shelf.kind == "bvh":
            model, betas = self.model, self.betas(body)
        with about(shelf.subject(clip)):
            content = shelf.content(clip)
            if shelf.kind == "bvh":
                return samples.SkeletonFile.read(content).sample(body, clip, frames, model, betas)
            read = hdf5.read_hdf5 if shelf.kind == "h5" else samples.read_npz
            return read(content, body, clip, frames)


class Dataset:
    """The pairs of an output folder or a release. Get one from `mpxjax.open_dataset`.

    It keeps no file open, so threads and a loader's worker processes may share it.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.manifest: Columns = _rows_at_hand(store)
        """The manifest's columns as arrays, with a row for each pair."""
        pairs = self.manifest["body"].tolist(), self.manifest["clip"].tolist()
        self.bodies, self.clips = (tuple(sorted(set(names))) for names in pairs)
        self._pairs = frozenset(zip(*pairs, strict=True))

    def __len__(self) -> int:
        return len(self.manifest["clip"])

    def __getitem__(self, row: int) -> Sample:
        """The whole clip of a row of `manifest`."""
        return self.read(*(self.manifest[name][operator.index(row)] for name in ("body", "clip")))

    def __repr__(self) -> str:
        counts = f"{len(self)} pairs of {len(self.clips)} clips and {len(self.bodies)} bodies"
        return f"<Dataset {self._store.path}: {counts}>"

    def read(self, body: str, clip: str, frames: slice = slice(None)) -> Sample:
        """Some frames of one clip on one body. A slice is cut to the clip, as in NumPy.

        Raises:
            InputError: if the pair is not there, or its file is damaged.
        """
        if not _is_forward(frames):
            raise InputError(
                f"frames is {frames!r}. Give a forward slice of integers, such as slice(30, 90)."
            )
        if (body, clip) not in self._pairs:
            raise InputError(f"{self._store.path} has no clip {clip!r} on {body!r}. See .manifest.")
        return self._store.sample(body, clip, frames)


def open_dataset(path: str | os.PathLike[str], *, model: ModelLike = None) -> Dataset:
    """Opens results for reading, whichever way they are stored.

    Args:
        path: an output folder; a release, ours or the published one, with all or some of its
            bodies; or one body's archive, HDF5 file or folder, or a folder of those.
        model: the model that made the results. Only a body that has nothing but BVH needs it.

    Raises:
        InputError: if there are no results at the path.
    """
    place = user_path(path).absolute()
    is_inside = place in (layout.results_root(place.parent), layout.links_path(place.parent))
    return Dataset(Store(place.parent if is_inside and place.exists() else place, model))


def _is_forward(frames: slice) -> bool:
    try:
        return frames.indices(0)[2] > 0
    except (AttributeError, TypeError, ValueError):
        return False


def _rows_at_hand(store: Store) -> Columns:
    """A release may be downloaded body by body, and without its tables."""
    shelves = {body: shelf for body, _ in store.shelves if (shelf := store.readable_shelf(body))}
    if not shelves:
        raise InputError(f"{store.path} holds no results as npz, HDF5 or BVH. Check the path.")
    if not store.is_release:
        return store.manifest
    if layout.table_path(store.path, "manifest").exists():
        kept = np.array([body in shelves for body in store.manifest["body"]], bool)
        return {column: values[kept] for column, values in store.manifest.items()}
    pairs = []
    for body, shelf in sorted(shelves.items()):
        with about(shelf.path):
            pairs += [(body, clip) for clip in sorted(shelf.clips())]
    return dict(zip(("body", "clip"), np.array(pairs, object).reshape(-1, 2).T, strict=True))
