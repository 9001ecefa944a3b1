"""Finds the limbs' vertices that are in or near one part, by branch and bound."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from mpxjax.analysis import parts
from mpxjax.analysis.clusters import BRANCHES, LEVELS, length, limb_tree
from mpxjax.analysis.skinning import Figure, Frames
from mpxjax.analysis.solids import Points, Rows, Solid, box_gap, layouts

Slots = Int[np.ndarray, "point"]
Needed = Callable[[int, Rows, Slots], Float[np.ndarray, "point"]]
"""For clusters of a level: the depth in cm that a vertex must reach to matter, or infinity."""

_POINTS_AT_ONCE = 1024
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

    def at(self, rows: Rows, slots: Slots) -> Points:
        return self.points.reshape(3, -1).take(slots * len(self.frames) + rows, axis=1)


class Obstacle:
    """One part, facing the limbs that are not joined to it. Nothing beyond `reach_cm` is found."""

    def __init__(self, limbs: Limbs, part: int, reach_cm: float) -> None:
        self._limbs, layout = limbs, layouts(limbs.figure.model)[part]
        vertices = limbs.figure.skin(layout.piece, limbs.frames)
        self._box = low, high = vertices.min(1), vertices.max(1)

        # The largest clusters are too loose to rule a frame out, so their children decide.
        centres = limbs.points[:, : limbs.tree.clusters(1)]
        nearest = np.minimum(np.maximum(centres, low[:, None]), high[:, None])
        near = length(centres - nearest) <= limbs.radii[1] + reach_cm
        near = near.reshape(BRANCHES, -1, len(limbs.frames)).any(0)
        near &= parts.APART[part, limbs.tree.limbs[: len(near)], None]
        self._tops = near.T.nonzero()
        busy = np.flatnonzero(near.any(0))
        self._solid = Solid(layout, vertices.take(busy, 2))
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
        gaps = box_gap(self._box, rows, self._limbs.at(rows, slots))
        return gaps - self._limbs.radii[level][slots, rows]

    def _probe(self, rows: Rows, slots: Slots) -> Probes:
        batches = []
        for start in range(0, len(rows), _POINTS_AT_ONCE):
            batch = rows[start : start + _POINTS_AT_ONCE], slots[start : start + _POINTS_AT_ONCE]
            asked = self._solid_rows[batch[0]], self._limbs.at(*batch)
            distances, places = self._solid.nearest(*asked)
            depths = np.where(self._solid.holds(*asked), distances, -distances)
            batches.append(Probes(*batch, depths, places))
        return joined(batches)

    def _may_reach(self, level: int, centres: Probes, needed_cm: np.ndarray) -> np.ndarray:
        """Depth changes no faster than position, except across a cap, where its sign flips."""
        radii = self._limbs.radii[level][centres.slots, centres.rows]
        may = centres.depths_cm + radii >= needed_cm
        unsure = np.flatnonzero(~may & (radii - centres.depths_cm >= needed_cm))
        unsure = unsure[centres.depths_cm[unsure] < 0]
        rows, slots = centres.rows[unsure], centres.slots[unsure]
        may[unsure] = self._solid.reaches_cap(
            self._solid_rows[rows], self._limbs.at(rows, slots), radii[unsure]
        )
        return may


def joined(batches: list[Probes]) -> Probes:
    return Probes(*map(np.concatenate, zip(*batches, strict=True)))
