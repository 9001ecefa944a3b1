"""A body placed in the world, frame by frame, and the quantities that follow from that alone."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float

from mpxjax.body import anatomy
from mpxjax.body.geometry import CM_PER_M, BodyGeometry
from mpxjax.energy.frames import Timeline
from mpxjax.energy.kinematics import chain
from mpxjax.geometry.arrays import combine_rows, materialise, safe_arctan2, safe_sqrt
from mpxjax.geometry.rotations import Quat, Rigid
from mpxjax.geometry.vectors import Vec3


class Placement(struct.PyTreeNode):
    """Centimetres, Z up, with the floor at zero. Frames are the last axis."""

    joints: Rigid
    """(joint, frame)."""
    centres_cm: Vec3
    """Each block's centre of mass: (block, frame)."""
    sole_corners_cm: Vec3
    """(foot, corner, frame)."""

    def raised(self, height_cm: Float[Array, ""]) -> "Placement":
        def lift(points: Vec3) -> Vec3:
            return points.replace(z=points.z + height_cm)

        joints = self.joints.replace(origin=lift(self.joints_cm))
        return Placement(joints, lift(self.centres_cm), lift(self.sole_corners_cm))

    @property
    def joints_cm(self) -> Vec3:
        return self.joints.origin

    @property
    def ankles(self) -> Rigid:
        """(foot, frame)."""
        return self.joints[_as_slice(anatomy.ANKLES)]

    @property
    def toes_cm(self) -> Vec3:
        """(foot, frame)."""
        return self.joints_cm[_as_slice(anatomy.TOES)]


@jax.jit
def place(geometry: BodyGeometry, rotations: Quat, root_cm: Vec3) -> Placement:
    """From (joint, frame) local rotations and the pelvis path."""
    joints = chain(rotations, Vec3.from_array(geometry.bones_cm)[:, None])
    joints = materialise(joints.replace(origin=joints.origin + root_cm[None]))
    # A product picks the rows because the transpose of a gather is a slow scatter.
    carriers = np.eye(anatomy.CORRECTED_JOINTS)[anatomy.BLOCK_CARRIERS]
    blocks = joints.map(lambda component: combine_rows(carriers, component))
    feet = joints[_as_slice(anatomy.ANKLES), None]
    return Placement(
        joints=joints,
        centres_cm=materialise(blocks.apply(Vec3.from_array(geometry.centres_cm)[:, None])),
        sole_corners_cm=materialise(
            feet.apply(Vec3.from_array(geometry.sole_corners_cm)[..., None])
        ),
    )


def mass_fractions(geometry: BodyGeometry) -> Float[Array, "block 1"]:
    return jnp.asarray(geometry.masses_kg / jnp.sum(geometry.masses_kg))[:, None]


def centre_of_mass_cm(geometry: BodyGeometry, placement: Placement) -> Vec3:
    fractions = mass_fractions(geometry)
    return placement.centres_cm.map(lambda along: jnp.sum(fractions * along, axis=0))


def acceleration_effort(
    geometry: BodyGeometry, timeline: Timeline, placement: Placement
) -> Float[Array, "frame-2*lag"]:
    """Mass-weighted squared acceleration of the blocks, in (leg lengths per frame²)²."""
    squares = timeline.acceleration(placement.centres_cm).squared_norm()
    leg_cm = CM_PER_M * geometry.measures.leg_m
    return jnp.sum(mass_fractions(geometry) * squares, axis=0) / leg_cm**2


def trunk_lean_deg(placement: Placement) -> tuple[Float[Array, "frame"], Float[Array, "frame"]]:
    """The pelvis-to-neck axis in the hips' heading: its lean forward, and to the left."""
    joints = placement.joints_cm
    trunk, left = materialise(
        (
            joints[anatomy.NECK] - joints[anatomy.PELVIS],
            (joints[anatomy.HIPS[0]] - joints[anatomy.HIPS[1]]).on_floor(),
        )
    )
    # All three components carry the factor |left|, which the angles do not see.
    ahead, aside, above = trunk.cross(left).z, trunk.dot(left), trunk.z * left.norm()
    forward = safe_arctan2(ahead, above)
    side = safe_arctan2(aside, safe_sqrt(ahead**2 + above**2))
    return materialise((jnp.degrees(forward), jnp.degrees(side)))


def unwrapped_deg(angle_deg: Array, near_deg: Array) -> Array:
    """Upside down, forward lean wraps at ±180°. Staying on a reference's branch keeps it smooth."""
    return angle_deg - 360 * jnp.round((angle_deg - near_deg) / 360)


def _as_slice(left_and_right: np.ndarray) -> slice:
    return slice(int(left_and_right[0]), int(left_and_right[1]) + 1)
