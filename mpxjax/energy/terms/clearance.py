"""Keeps the limbs out of the rest of the body, on the skin."""

import numpy as np
from jaxtyping import Float

from mpxjax._pytree import Node
from mpxjax.energy.overlap import excess_depth
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.energy.tiles import Constant
from mpxjax.geometry.arrays import Values, namespace

# Points sample the skin, so keeping them just clear keeps what lies between them out.
_CLEAR_CM = 0.3
_CLEAR_OF_CORNERS_CM = 0.3
"""More for a character, whose edges a distance field rounds off."""
FLESH_CM = 2.0
_STRICTER = 24.0


class Allowances(Node):
    solids: Constant
    """(probe, 2): the skeleton's `skin_probes`, of which a solve changes some obstacles."""
    depths_cm: Constant
    """(probe, point), or one for all of a probe's points."""
    pressed_cm: Float[Values, "probe frame"]
    """How much deeper a thigh may lie for a while."""


def _allowed_cm(problem: Problem) -> Float[Values, "probe #point frame"]:
    allowed: Allowances = problem.targets["clearance"]
    return allowed.depths_cm.value[..., None] + allowed.pressed_cm[:, None]


_excess = excess_depth(
    _allowed_cm,
    on_skin=True,
    solids=lambda problem: problem.targets["clearance"].solids.value,
    groups=4,
    kept_probes=16,
    kept_points=4,
    ranking_points=8,
)


def _allowance_cm(copy: Copy, _: None) -> Allowances:
    """Extremities stay clear. Thighs and upper arms may overlap as flesh gives, but no further."""
    geometry, xp = copy.problem.geometry, namespace(copy.source.overlap_cm)
    skeleton = geometry.skeleton
    (movers, obstacles), pairs = skeleton.skin_probes.T, skeleton.skin_pairs
    # A rigid block overstates how far a belly folds onto a thigh, so the source's depth stands.
    most_cm = np.where(np.isin(obstacles, skeleton.trunk_blocks), np.inf, FLESH_CM)
    inherited = copy.source.overlap_cm[pairs].clip(1.0, most_cm)
    flesh = xp.maximum(geometry.rest_overlap_cm[pairs] + FLESH_CM, inherited)
    clear_cm = _CLEAR_CM + _CLEAR_OF_CORNERS_CM * geometry.is_character
    usual = xp.where(np.isin(movers, skeleton.extremities), -clear_cm, flesh)
    depths_cm = xp.maximum(usual, geometry.skin_overlap_cm)[:, None]
    solids = xp.asarray(skeleton.skin_probes)
    unpressed_cm = 0 * depths_cm * copy.problem.timeline.mask[None]
    return Allowances(Constant(solids), Constant(depths_cm), unpressed_cm)


@term(_excess, prepare=_allowance_cm)
def clearance(problem: Problem, _: Allowances, excess_cm: Values) -> Residuals:
    """Depth of the limbs in the rest of the body beyond the allowance, in cm²."""
    yield Residual(excess_cm, problem.if_strict(_STRICTER), one_sided=True)
