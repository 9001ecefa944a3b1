"""Holds the point of each sole that grips the ground, on a path where it does not slip."""

import jax
import numpy as np
from jaxtyping import Float

from mpxjax._pytree import Node
from mpxjax.body.bearers import FEET
from mpxjax.energy import footwork
from mpxjax.energy.bearing import bearing
from mpxjax.energy.footwork import Footwork
from mpxjax.energy.landmarks import DEG2_PER_RAD2
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.quantity import carried
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values

_IN_THE_AIR = 0.02
"""A swinging foot keeps loosely to its path too, so that it does not scuff the floor."""
# Over three axes, the squared moves of their tips are twice the square of the turn's chord.
_ATTITUDE = 0.05 * DEG2_PER_RAD2 / 2
_SWIVEL = 100 * _ATTITUDE
"""In a strict solve. A foot that the legs turn while it grips would tremble once it is settled."""
_FIRMER = np.array([0.0, 0.0, 6.0])[None, :, None]
"""Only in height. Along the floor, a gripping point that hops about would shake a still foot."""


class Footing(Node):
    footwork: Footwork
    points_cm: Float[Values, "foot 3 frame"]
    """The gripping points, in the ankles' frames."""
    paths_cm: Float[Values, "foot 3 frame"]
    """Where they belong in the world."""
    shift_cm: Float[Values, "foot 3 frame"]
    """From the copy's gripping points to those paths."""
    axes: Float[Values, "foot axis 3 frame"]
    """Of the copy's ankles."""
    firmness: Float[Values, "foot frame"]
    """What each foot counts for."""


def _prepare(copy: Copy, work: Footwork) -> Footing:
    problem, joints, tiler = copy.problem, copy.pose.joints, copy.source.tiler
    placed = jax.tree.map(lambda leaf: leaf[FEET], copy.placement)
    work = Footwork(work.grip * placed.in_reach, work.points, placed.levels_cm, copy.is_unlike)
    work = footwork.on_own_soles(problem, joints, work, tiler)
    anchors = placed.anchored, placed.moves_cm
    grips_cm, shift_cm = footwork.grips_and_shift_cm(problem, joints, work, tiler, anchors)
    ankles = joints[problem.geometry.skeleton.both("ankle")]
    points_cm = vectors.unrotate(ankles, grips_cm - vectors.origins(ankles))
    axes = ankles[:, :, :3].swapaxes(1, 2)
    return Footing(work, points_cm, grips_cm + shift_cm, shift_cm, axes, firmness_of(work.grip))


def firmness_of(grip: Float[Values, "foot frame"]) -> Float[Values, "foot frame"]:
    return _IN_THE_AIR + (1 - _IN_THE_AIR) * grip


_grips = carried(lambda p: (p.geometry.skeleton.both("ankle"), p.targets["footing"].points_cm))
_axes = carried(
    lambda p: (p.geometry.skeleton.both("ankle"), np.eye(3)[None, :, :, None]), are_points=False
)


@term(_grips, _axes, study=footwork.find_footwork, prepare=_prepare, needs=(bearing,))
def footing(problem: Problem, targets: Footing, grips_cm: Values, axes: Values) -> Residuals:
    """Each sole's gripping point off its path in cm², plus 0.05 × the foot's turn in deg²."""
    share = targets.firmness[:, None]
    # What a descent leaves of a grip is taken out afterwards, blind to clearance and touch.
    firmer = problem.strictness * targets.footwork.grip[:, None] ** 4 * _FIRMER.astype(share.dtype)
    yield Residual(grips_cm - targets.paths_cm, share + firmer)
    yield Residual(axes - targets.axes, _ATTITUDE * share[:, None])
    swivel = _SWIVEL * problem.strictness * targets.footwork.grip[:, None, None] ** 4
    yield Residual(axes - targets.axes, swivel, order=1)
