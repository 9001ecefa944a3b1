"""Keeps the copy's pose, most of all in the joints where a change shows."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float

from mpxjax._pytree import Node
from mpxjax.body.skeleton import Skeleton
from mpxjax.energy.landmarks import DEG2_PER_RAD2, joint_places, root_offset, turns
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, namespace, rows

# How much a degree about each of a joint's own axes shows. Trunk joints move everything above them,
# and a knee or an elbow is a hinge.
_STIFFNESS = {
    "pelvis": (6, 6, 6),
    "spine": (4, 6, 6),
    "neck": (2, 2, 2),
    "head": (2, 2, 2),
    "collar": (3, 3, 3),
    "knee": (1, 6, 6),
    "elbow": (2, 1, 3),
}
_ROOT_STIFFNESS = 2.0
# A strict solve pushes harder, and the shoulders and hips should take that up, not the whole body.
_STRICTER = {
    **dict.fromkeys(("pelvis", "spine", "knee"), (8, 8, 8)),
    **dict.fromkeys(("collar", "wrist"), (6, 6, 6)),
    **dict.fromkeys(("hip", "elbow"), (3, 3, 3)),
    "ankle": (4, 4, 4),
    "shoulder": (3, 1.5, 1.5),
}
# The lowest joint of the spine leans the trunk for the least turn, so the others are left alone.
_UNSTEERED = {"pelvis": (4, 1, 1), **dict.fromkeys(("spine2", "spine3", "neck"), (4, 4, 4))}
_WRIST_PLAY_CM = 2.0


class Manner(Node):
    wrists_cm: Float[Values, "side 3 frame"]
    """The copy's."""
    wrist_stiffness: Float[Values, "side frame"]
    """Of a spring towards there along the floor. Only a strict solve has any."""
    is_unsteered: Float[Values, ""]
    """One in a strict solve that has no user's term or room, which might need the back to bend."""


def joint_stiffness(
    skeleton: Skeleton, by_kind: Mapping[str, tuple[float, float, float]] = _STIFFNESS
) -> Float[np.ndarray, "joint 3"]:
    kinds = [name.split("_")[-1] for name in skeleton.joints]
    found = [by_kind.get(kind) or by_kind.get(kind.rstrip("123"), (1, 1, 1)) for kind in kinds]
    return np.array(found, float)


def _prepare(copy: Copy, _: None) -> Manner:
    copy_cm = copy.pose.places_cm[copy.problem.geometry.skeleton.both("wrist")]
    return Manner(copy_cm, 0 * copy_cm[:, 0], 0 * copy.problem.strictness)


@term(turns, root_offset, joint_places, prepare=_prepare)
def manner(
    problem: Problem, targets: Manner, turns_rad: Values, offset_cm: Values, joints_cm: Values
) -> Residuals:
    """Departure from the copy: δ in deg², by each joint's stiffness, plus 2 ‖ρ‖² in cm²."""
    skeleton = problem.geometry.skeleton
    stiffness = joint_stiffness(skeleton) * problem.if_strict(joint_stiffness(skeleton, _STRICTER))
    stiffness *= 1 + targets.is_unsteered * (joint_stiffness(skeleton, _UNSTEERED) - 1)
    yield Residual(turns_rad, DEG2_PER_RAD2 * stiffness[..., None])
    yield Residual(offset_cm, _ROOT_STIFFNESS)
    moves_cm = rows(joints_cm, skeleton.both("wrist")) - targets.wrists_cm - offset_cm
    # Along the clip's own heading, so that turning the world changes nothing.
    xp, (x, y, _) = namespace(moves_cm), vectors.components(moves_cm)
    cosine, sine = xp.cos(problem.heading_rad), xp.sin(problem.heading_rad)
    along_cm = vectors.stack(cosine * x + sine * y, cosine * y - sine * x)
    beyond_cm = xp.abs(along_cm) - _WRIST_PLAY_CM
    yield Residual(beyond_cm, targets.wrist_stiffness[:, None], one_sided=True)
