"""Finds the limbs' vertices that are in or near one part, by branch and bound."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from mpxjax.analysis import parts
from mpxjax.analysis.clusters import BRANCHES, LEVELS, length, limb_tree
from mpxjax.analysis.skinning import Figure, Frames
from mpxjax.analysis.solids import Rows, Solid, layouts

Slots = Int[np.ndarray, "point"]
Needed = Callable[[int, Rows, Slots], Float[np.ndarray, "point"]]
"""For clusters of a level: the depth in cm that a vertex must reach to matter, or infinity."""

_POINTS_AT_ONCE = 512
"""So few that their temporaries stay in the processor's cache."""


class Probes(NamedTuple):
    """Vertices of the limbs, each measured against one part."""

    rows: Rows
    slots: Slots
    depths_cm: Float[np.ndarray, "point"]
    """The distance to the part's skin: positive inside, and negative outside."""
    places: Int[np.ndarray, "point"]
    """The nearest of the part's places."""

    def only(self, chosen: np.ndarray) -> Self:
        return self._make(column[chosen] for column in self)


class Limbs:
    """The forearms, hands, shanks and feet in some frames. A *row* counts those frames."""

    def __init__(self, figure: Figure, frames: Frames) -> None:
        self.figure, self.frames, self.tree = figure, frames, limb_tree(figure.model)
        self.points = figure.skin(self.tree.piece, frames)
        self.radii = self.tree.radii(self.points)


class Obstacle:
    """One part, facing the limbs that are not joined to it. Nothing beyond `reach_cm` is found."""

    def __init__(self, limbs: Limbs, part: int, reach_cm: float) -> None:
        self._limbs, layout = limbs, layouts(limbs.figure.model)[part]
        vertices = limbs.figure.skin(layout.piece, limbs.frames)
        self._low, self._high = vertices.min(2), vertices.max(2)

        tops = np.flatnonzero(parts.APART[part, limbs.tree.limbs[: limbs.tree.clusters(0)]])
        rows, slots = (
            np.arange(len(limbs.frames)).repeat(len(tops)),
            np.tile(tops, len(limbs.frames)),
        )
        near = self._box_gap(0, rows, slots) <= reach_cm
        self._tops = rows[near], slots[near]
        busy = np.unique(rows[near])
        self._solid = Solid(layout, vertices[:, busy])
        self._solid_rows = busy.searchsorted(np.arange(len(limbs.frames)))

    def search(self, needed: Needed) -> Iterator[Probes]:
        """Level by level, each vertex once. `needed` may rise with what has been yielded."""
        rows, slots = self._tops
        opened: list[Probes] = []
        for level in range(LEVELS):
            in_reach = np.maximum(-(wanted := needed(level, rows, slots)), 0)
            chosen = np.isfinite(wanted) & (self._box_gap(level, rows, slots) <= in_reach)
            if chosen.any():
                opened.append(self._probe(rows[chosen], slots[chosen]))
                yield opened[-1]
            if not opened or level == LEVELS - 1:
                return
            # A cluster's centre is its first child's too, so that child is not measured again.
            known = joined(opened)
            known = known.only(known.rows.argsort(kind="stable"))
            known = known.only(
                self._may_reach(level, known, needed(level, known.rows, known.slots))
            )
            others = self._limbs.tree.clusters(level) * np.arange(1, BRANCHES)
            rows, slots = known.rows.repeat(len(others)), (known.slots[:, None] + others).ravel()
            opened = [known]

    def between_cm(self, rows: Rows, places: np.ndarray, others: np.ndarray) -> np.ndarray:
        """The distance between places of this part, in rows that a search has yielded."""
        rows = self._solid_rows[rows]
        return length(self._solid.at(rows, places) - self._solid.at(rows, others))

    def _box_gap(self, level: int, rows: Rows, slots: Slots) -> Float[np.ndarray, "point"]:
        centres = self._limbs.points[:, rows, slots]
        nearest = centres.clip(self._low[:, rows], self._high[:, rows])
        return length(centres - nearest) - self._limbs.radii[level][rows, slots]

    def _probe(self, rows: Rows, slots: Slots) -> Probes:
        batches = []
        for start in range(0, len(rows), _POINTS_AT_ONCE):
            batch = rows[start : start + _POINTS_AT_ONCE], slots[start : start + _POINTS_AT_ONCE]
            asked = self._solid_rows[batch[0]], self._limbs.points[:, *batch]
            distances, places = self._solid.nearest(*asked)
            depths = np.where(self._solid.holds(*asked), distances, -distances)
            batches.append(Probes(*batch, depths, places))
        return joined(batches)

    def _may_reach(self, level: int, centres: Probes, needed_cm: np.ndarray) -> np.ndarray:
        """Depth changes no faster than position, except across a cap, where its sign flips."""
        radii = self._limbs.radii[level][centres.rows, centres.slots]
        may = centres.depths_cm + radii >= needed_cm
        unsure = np.flatnonzero(~may & (radii - centres.depths_cm >= needed_cm))
        unsure = unsure[centres.depths_cm[unsure] < 0]
        rows, slots = centres.rows[unsure], centres.slots[unsure]
        may[unsure] = self._solid.reaches_cap(
            self._solid_rows[rows], self._limbs.points[:, rows, slots], radii[unsure]
        )
        return may


def joined(batches: list[Probes]) -> Probes:
    return Probes(*map(np.concatenate, zip(*batches, strict=True)))
