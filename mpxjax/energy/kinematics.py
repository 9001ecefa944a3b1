"""Forward kinematics of the 23 corrected joints, with a derivative written by hand.

Autodiff would retrace every quaternion product in the chain. The derivative here is the rigid-body
one: angular velocities add up along the chain. JAX transposes it into the matching backward pass,
which sums forces and torques up the tree, so forward and reverse mode both work.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax.body.anatomy import CORRECTED_JOINTS, LINEAGE
from mpxjax.geometry.arrays import combine_rows, materialise
from mpxjax.geometry.rotations import Quat, Rigid
from mpxjax.geometry.vectors import Vec3
from smplx_jax import PARENTS

_PARENTS = np.array(PARENTS[:CORRECTED_JOINTS])
_CHAIN = LINEAGE[:CORRECTED_JOINTS, :CORRECTED_JOINTS]


def plain_chain(local: Quat, bones: Vec3) -> Rigid:
    """World rotations, and positions from the pelvis. Axes are (joint, frame).

    `bones` lead from each joint's parent to the joint, at rest. The root's must be zero.

    Each round doubles how many ancestors every joint has absorbed, so three wide steps do the work
    of 22 narrow ones.
    """
    world, pending = local, _PARENTS
    while (pending >= 0).any():
        composed = world[np.maximum(pending, 0)] * world
        unfinished = (pending >= 0)[:, None]
        world = materialise(composed.map(jax.tree_util.Partial(jnp.where, unfinished), world))
        pending = np.where(pending >= 0, pending[pending], -1)
    return Rigid(world, _along(_CHAIN, _in_parent_frames(world, bones)))


chain = jax.custom_jvp(plain_chain)
"""`plain_chain`, with the cheaper derivative."""


def _chain_jvp(primals: tuple[Quat, Vec3], tangents: tuple[Quat, Vec3]) -> tuple[Rigid, Rigid]:
    (local, bones), (local_dot, bones_dot) = primals, tangents
    joints = chain(local, bones)
    world = joints.rotation
    own_spin = materialise(world.rotate(materialise((local.inverse() * local_dot).v * 2.0)))
    spin = _along(_CHAIN, own_spin)
    world_dot = Quat(-0.5 * spin.dot(world.v), (spin * world.w + spin.cross(world.v)) * 0.5)
    swing = (spin - own_spin).cross(_in_parent_frames(world, bones))
    stretch = _in_parent_frames(world, bones_dot)
    return joints, materialise(Rigid(world_dot, _along(_CHAIN, materialise(swing + stretch))))


chain.defjvp(_chain_jvp)


def _in_parent_frames(world: Quat, bones: Vec3) -> Vec3:
    return materialise(world[np.maximum(_PARENTS, 0)].rotate(bones))


def _along(paths: Float[np.ndarray, "joint joint"], steps: Vec3) -> Vec3:
    return steps.map(lambda component: combine_rows(paths, component))
