"""Takes out, frame by frame, what a smooth correction leaves in the floor or sliding on a support.

`settling` then does so for the feet.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mpxjax.body.bearers import CARRIERS, FEET, HANDS, KNEES
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.energy.bearing import SAG_CM, places_and_shift_cm
from mpxjax.energy.footwork import eased
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.skin import lowest_of_halves
from mpxjax.energy.terms.manner import joint_stiffness
from mpxjax.energy.tiles import Tiler
from mpxjax.energy.timeline import Timeline
from mpxjax.geometry import rotations, vectors
from mpxjax.geometry.arrays import Values, namespace, product, relu, rows
from mpxjax.geometry.linear import inverse_cholesky
from mpxjax.motion.copy import Joints
from mpxjax.solve.reaching import Moves
from mpxjax.solve.settling import feet_and_shift_cm

_NEAR_FLOOR = 0.4
"""Of the hips' height. While every joint above the ankles is higher, no skin but feet is down."""
_ROOT_LEVER_CM, _DAMPING_CM = 25.0, 3.0
"""A shift of the pelvis costs as a turn of a limb does that moves a point so far out."""
_FOOT_LEVER_CM = 10.0
_SPREAD_KNOTS, _SOLE_GIVE_CM = 1, 0.2


def is_near_floor(problem: Problem, pose: Pose) -> Values:
    skeleton = problem.geometry.skeleton
    shares = np.full((len(skeleton.joints), 1), _NEAR_FLOOR)
    shares[skeleton.both("knee")] /= 2  # A runner's come that low, and have little flesh.
    shares[np.ravel([*map(skeleton.both, ("ankle", "foot"))])] = -np.inf
    near_cm = shares * CM_PER_M * problem.geometry.measures.hip_height_m
    return (pose.places_cm[:, 2] < near_cm).any()


def lift_cm(problem: Problem, pose: Pose, tiler: Tiler) -> Float[Values, "3 frame"]:
    """The smooth rise of the pelvis that takes all skin but the feet's out of the floor."""
    skeleton = problem.geometry.skeleton
    others = np.setdiff1d(range(len(skeleton.blocks)), skeleton.blocks_named("foot"))
    lowest_cm = tiler.map_frames(lowest_of_halves, problem.geometry, pose.joints)[others]
    return _rise_over_cm(problem.timeline, relu(SAG_CM - lowest_cm.min((0, 1))))


def last_lift_cm(problem: Problem, pose: Pose, tiler: Tiler) -> Float[Values, "3 frame"]:
    """The rise that takes out what the other passes leave, such as the foot of a straight leg.

    No pass follows it. Hands are left out, since their fingers have yet to bend.
    """
    skeleton, feet = problem.geometry.skeleton, problem.targets["footing"].footwork
    lowest_cm = tiler.map_frames(lowest_of_halves, problem.geometry, pose.joints).min(1)
    xp, others = namespace(lowest_cm), skeleton.blocks_named("foot", "hand")
    others = np.setdiff1d(range(len(skeleton.blocks)), others)
    soles_cm = lowest_cm[skeleton.blocks_named("foot")] - feet.grip.round() * feet.levels_cm
    heights_cm = xp.minimum(soles_cm.min(0) + _SOLE_GIVE_CM, lowest_cm[others].min(0))
    return _rise_over_cm(problem.timeline, relu(-heights_cm)) * problem.timeline.mask[None]


def _rise_over_cm(timeline: Timeline, dips_cm: Float[Values, "frame"]) -> Float[Values, "3 frame"]:
    xp, reach = namespace(dips_cm), _SPREAD_KNOTS * timeline.knot_frames
    around = xp.stack([timeline.shifted(step) for step in range(-reach, reach + 1)])
    # A mean of maxima over the same window is nowhere less than the dip.
    window = xp.asarray(np.hanning(2 * reach + 3)[1:-1, None] / (reach + 1), dtype=dips_cm.dtype)
    rise_cm = (window * dips_cm[around].max(0)[around]).sum(0)
    return vectors.stack(0 * rise_cm, 0 * rise_cm, rise_cm)


def steadied(problem: Problem, pose: Pose, strength: Values, tiler: Tiler) -> Moves:
    """The moves under which no foot, hand, knee, seat or back slides."""
    rests, xp = problem.targets["bearing"].rests, namespace(pose.joints)
    places, shift = places_and_shift_cm(problem, pose.joints, rests, tiler, gives=True)
    feet, feet_shift = feet_and_shift_cm(problem, pose, tiler)
    holds = xp.concat([1 + 0 * feet[:, 0], eased(problem.timeline, rests.grip)])
    # A leg can settle its foot alone, unless it kneels.
    feet_shift = holds[KNEES, None] * feet_shift
    given = xp.concat([feet, places]), strength * xp.concat([feet_shift, shift]), holds
    turns, offset = tiler.map_frames(
        move_bearers, problem.geometry, pose.joints, pose.corrections_rad, *given
    )
    return turns, pose.root_offset_cm + offset


def move_bearers(
    geometry: BodyGeometry,
    joints: Joints,
    corrections_rad: Float[Array, "joint 3 frame"],
    places_cm: Float[Array, "bearer 3 frame"],
    shift_cm: Float[Array, "bearer 3 frame"],
    holds: Float[Array, "bearer frame"],
) -> Moves:
    """A stage: one step of damped least squares for them all. The wrists keep their bend."""
    skeleton, dtype, frames = geometry.skeleton, joints.dtype, joints.shape[-1]
    mobility = 1 / joint_stiffness(skeleton)
    mobility[CARRIERS[HANDS]] = 0.0
    # A sole's gripping point hops about, and would shake the leg. So the whole foot stays as it is.
    stands = (1 - holds[KNEES])[:, None]
    to_ankles_cm = rows(vectors.origins(joints), CARRIERS[FEET]) - places_cm[FEET]
    places_cm = places_cm.at[FEET].add(stands * to_ankles_cm)
    moves = jnp.asarray(skeleton.lineage[CARRIERS][:, :, None] * mobility[None], dtype)
    axes = joints[None, :, :, :3].swapaxes(2, 3)
    levers = vectors.cross(axes, (places_cm[:, None] - vectors.origins(joints)[None])[:, :, None])
    by_turns = (moves[..., None, None] * levers).reshape(len(CARRIERS), -1, 3, frames)
    by_root = _ROOT_LEVER_CM * jnp.eye(3, dtype=dtype)[None, :, :, None]
    jacobian = jnp.concat([by_turns, jnp.broadcast_to(by_root, by_turns[:, :3].shape)], axis=1)
    tilts = (moves[FEET, ..., None, None] * axes).reshape(len(stands), -1, 3, frames)
    tilts = jnp.pad(_FOOT_LEVER_CM * stands[:, None] * tilts, ((0, 0), (0, 3), (0, 0), (0, 0)))
    jacobian = jnp.concat([holds[:, None, None] * jacobian, tilts]).transpose(3, 0, 2, 1)
    jacobian = jacobian.reshape(frames, -1, jacobian.shape[-1])

    damping = _DAMPING_CM**2 * jnp.eye(jacobian.shape[1], dtype=dtype)[None]
    factors = inverse_cholesky(product("fru,fsu->frs", jacobian, jacobian) + damping)
    wanted_cm = jnp.concat([holds[:, None] * shift_cm, 0 * shift_cm[FEET]])
    pulls = product("frs,sf->fr", factors, wanted_cm.reshape(-1, frames))
    step = product("fru,fr->uf", jacobian, product("fsr,fs->fr", factors, pulls))
    turns = step[:-3].reshape(-1, 3, frames) * jnp.asarray(mobility[..., None], dtype)
    turned = rotations.multiply(rotations.exp(corrections_rad), rotations.exp(turns))
    return rotations.log(turned), _ROOT_LEVER_CM * step[-3:]
