"""Look-ups in a stack of signed-distance grids. Distances are negative inside."""

import numpy as np
from jaxtyping import Float, Int

from mpxjax._pytree import Node
from mpxjax.geometry.arrays import Values


class Fields(Node):
    """One cubic grid for each of several solids, each in its solid's own frame."""

    distances: Float[Values, "solid node node node"]
    """Signed distance at each node. Every node on a grid's boundary is outside."""
    corners: Float[Values, "solid 3"]
    """Position of node (0, 0, 0)."""
    spacings: Float[Values, "solid 3"]
    """Distance between nodes along each axis."""


def distance(
    fields: Fields, solids: Int[Values, "*#item #frame"], places: Float[Values, "*item 3 frame"]
) -> Float[Values, "*item frame"]:
    from scipy import ndimage

    corner, spacing = (np.moveaxis(a[solids], -1, -2) for a in (fields.corners, fields.spacings))
    cells = (places - corner) / spacing
    inside = cells.clip(0, fields.distances.shape[-1] - 1)
    at = np.broadcast_arrays(solids, *np.moveaxis(inside, -2, 0))
    beyond = np.linalg.norm((cells - inside) * spacing, axis=-2)
    return ndimage.map_coordinates(fields.distances, at, order=1) + beyond
