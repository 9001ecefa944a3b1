"""The quantities that several terms read, and that need no search."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.quantity import Linearised, Quantity, carried, moved_by, torques, wrenches
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, materialise, namespace, safe_arctan2, safe_sqrt

DEG2_PER_RAD2 = float(np.degrees(1)) ** 2


def _origins(problem: Problem, joints: np.ndarray) -> tuple[np.ndarray, Values]:
    return joints, np.zeros((len(joints), 3, 1))


joint_places = carried(lambda p: _origins(p, np.arange(len(p.geometry.skeleton.joints))))
"""(joint, 3, frame)."""
toes = carried(lambda p: _origins(p, p.geometry.skeleton.both("foot")))
"""The toe joints: (foot, 3, frame)."""
sole_corners = carried(
    lambda p: (p.geometry.skeleton.both("ankle"), p.geometry.sole_corners_cm[..., None])
)
"""(foot, corner, 3, frame)."""
block_centres = carried(
    lambda p: (p.geometry.skeleton.block_carriers, p.geometry.centres_cm[..., None]), is_stiff=False
)
"""Each block's centre of mass: (block, 3, frame)."""


def mass_fractions(problem: Problem) -> Float[Values, "block 1 1"]:
    masses_kg = problem.geometry.masses_kg
    return (masses_kg / masses_kg.sum())[:, None, None]


def centre_of_mass(problem: Problem, centres_cm: Values) -> Float[Values, "3 frame"]:
    return materialise((mass_fractions(problem) * centres_cm).sum(0))


def _linearise_turns(problem: Problem, pose: Pose) -> Linearised:
    turns = pose.corrections_rad
    return Linearised(turns, jnp.eye(3, dtype=turns.dtype)[None, :, :, None])


turns = Quantity(lambda problem, pose: pose.corrections_rad, _linearise_turns)
"""δ: (joint, 3, frame)."""


def _linearise_offset(problem: Problem, pose: Pose) -> Linearised:
    forces = jnp.eye(3, 6, 3, dtype=pose.root_offset_cm.dtype)[None, :, :, None]
    return Linearised(pose.root_offset_cm[None], forces, moved_by(problem, np.array([0])))


root_offset = Quantity(lambda problem, pose: pose.root_offset_cm[None], _linearise_offset)
"""ρ: (1, 3, frame)."""


def _angles_deg(trunk: vectors.Vectors, hips: vectors.Vectors) -> Float[Values, "2 frame"]:
    (x, y, z), (left_x, left_y, _) = vectors.components(trunk), vectors.components(hips)
    # All three components carry the length of the hips' axis, which the angles do not see.
    ahead, aside = x * left_y - y * left_x, x * left_x + y * left_y
    above = z * safe_sqrt(left_x**2 + left_y**2)
    angles = safe_arctan2(
        vectors.stack(ahead, aside), vectors.stack(above, safe_sqrt(ahead**2 + above**2))
    )
    return materialise(namespace(angles).degrees(angles))


def trunk_and_hips(problem: Problem, pose: Pose) -> tuple[vectors.Vectors, vectors.Vectors]:
    """From the pelvis to the neck, and from the right hip to the left."""
    skeleton, places = problem.geometry.skeleton, vectors.origins(pose.joints)
    left, right = skeleton.both("hip")
    return places[skeleton.joint("neck")] - places[0], places[left] - places[right]


def _linearise_lean(problem: Problem, pose: Pose) -> Linearised:
    trunk, hips = materialise(trunk_and_hips(problem, pose))
    angles, pull_back = jax.vjp(_angles_deg, trunk, hips)
    each_angle = jnp.eye(2, dtype=angles.dtype)[..., None] * jnp.ones_like(angles)[None]
    by_trunk, by_hips = materialise(jax.vmap(pull_back)(each_angle))
    neck = problem.geometry.skeleton.joint("neck")
    tilting = wrenches(pose, vectors.origins(pose.joints)[neck][None], by_trunk)
    turning = torques(vectors.cross(hips[None], by_hips))
    joints = moved_by(problem, np.array([neck, 0])).at[:, -1].set(0.0)
    return Linearised(jnp.stack([angles, 0 * angles]), jnp.stack([tilting, turning]), joints)


lean_parts = Quantity(lambda *at: _angles_deg(*trunk_and_hips(*at))[None], _linearise_lean)
"""(part, 2, frame). Summed over parts, it is the trunk's lean forward and to the left, in degrees.

Lean is taken in the hips' heading, so one part changes with the trunk and the other with the hips.
"""


def unwrapped_deg(angles_deg: Values, near_deg: Values | float) -> Values:
    """Upside down, forward lean wraps at ±180°. Staying on a reference's branch keeps it smooth."""
    return angles_deg - 360 * ((angles_deg - near_deg) / 360).round()
