"""A Gauss-Newton block for each control point, which preconditions the descent.

Nearly every stiff residual is a spring that pulls a point of the skeleton along a direction. The
Jacobian of a spring is its wrench times the twists of the joints between its two ends. Springs are
sampled at the knots alone. The blocks only shape the steps, so they need not be exact: the energy
decides where the descent ends.
"""

from collections.abc import Iterator
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, Int

from mpxjax.body import anatomy
from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy import refined, touches
from mpxjax.energy.frames import TILE_FRAMES
from mpxjax.energy.objective import Weights
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.geometry import bspline
from mpxjax.geometry.arrays import Values, materialise, product, ramp
from mpxjax.geometry.linear import inverse_cholesky
from mpxjax.geometry.rotations import Rigid
from mpxjax.geometry.vectors import Vec3
from mpxjax.solve.candidates import Candidates
from mpxjax.solve.knots import Knots, root_axes
from mpxjax.solve.local import Local

Tree = TypeVar("Tree")

_JOINTS = anatomy.CORRECTED_JOINTS
_WORLD, _TRAVELLING = _JOINTS, _JOINTS + 1
# Which unknowns move each joint: the rotations of its lineage about x, y and z, then the root.
# Nothing moves the world, and only the root moves a frame that travels with the pelvis.
_MOVED_BY = np.zeros((_JOINTS + 2, 3 * _JOINTS + 3))
_MOVED_BY[:_JOINTS, :-3] = np.tile(anatomy.LINEAGE[:_JOINTS, :_JOINTS], 3)
_MOVED_BY[:_JOINTS, -3:] = _MOVED_BY[_TRAVELLING, -3:] = 1
_LANDMARKS = np.array([anatomy.joint("head"), *anatomy.both("wrist"), *anatomy.ANKLES])

_ACTIVE_CM = (-1.5, 0.0)
"""A one-sided spring counts from a little before it is pressed."""
_ROUGHNESS = 0.05
"""The squared second differences of one spline bump over its squared values, roughly."""


class _Springs(struct.PyTreeNode):
    """The axes are (spring, control). Wrenches carry the root of the stiffness."""

    movers: Int[Array, "spring control"]
    anchors: Int[Array, "spring control"]
    """A joint, or the world."""
    force: Vec3
    torque: Vec3
    """About the pelvis."""


def flatten(knots: Knots) -> Float[Array, "control unknown"]:
    return jnp.concatenate([*jax.tree.leaves(knots.rotations_rad), knots.root_m.to_array().T]).T


def unflatten(unknowns: Float[Array, "control unknown"]) -> Knots:
    *rotations, root = jnp.split(materialise(unknowns.T), _JOINTS * np.arange(1, 4))
    return Knots(Vec3(*rotations), Vec3(*root))


def whitener(
    problem: Problem, weights: Weights, local: Local, pose: Pose
) -> Float[Array, "control unknown unknown"]:
    """L⁻¹ for each block L Lᵀ. Along its rows the energy curves about equally every way."""
    timeline = problem.source.timeline
    count = bspline.control_count(timeline.frames, timeline.knot_frames)
    frames = timeline.nearest_real((jnp.arange(count) - 1) * timeline.knot_frames)
    joints = _at(frames, pose.joints)
    springs = jax.tree.map(
        lambda *parts: jnp.concatenate(parts), *_springs(problem, weights, local, joints, frames)
    )
    jacobian = product("sck,cku->csu", _wrenches(springs), _twists(problem, joints))
    moved_by = jnp.asarray(_MOVED_BY, jacobian.dtype)
    jacobian = materialise(jacobian * (moved_by[springs.movers.T] - moved_by[springs.anchors.T]))
    stiffness = product("csu,csv->cuv", jacobian, jacobian)

    # A spring turns with its limb, and a control point feels it over the neighbouring knots too.
    # So two neighbours differ little, and they share one block.
    spread = jnp.pad(stiffness, ((1, 1 + count % 2), (0, 0), (0, 0)), mode="edge")
    stiffness = (spread[:-3:2] + 5 * (spread[1:-2:2] + spread[2:-1:2]) + spread[3::2]) / 12
    blocks = stiffness + jnp.diag(_diagonal(weights, jacobian.dtype))[None]
    inverse = jnp.repeat(inverse_cholesky(blocks), 2, axis=0)[:count]

    (shares,) = jax.linear_transpose(
        lambda controls: bspline.evaluate(controls, timeline.frames, timeline.knot_frames),
        jnp.zeros(count, blocks.dtype),
    )(timeline.mask)
    # The floor keeps a control point that barely reaches the clip from taking huge steps.
    shares = jnp.maximum(shares, 0.15 * timeline.knot_frames) / timeline.mask.sum()
    return inverse * jax.lax.rsqrt(2 * shares)[:, None, None]


def _diagonal(weights: Weights, dtype: np.dtype) -> Float[Array, "unknown"]:
    """The terms that act on the unknowns themselves, and some damping."""
    manner, fidelity = weights.get("manner", 0.0), weights.get("fidelity", 0.0)
    smoothing = _ROUGHNESS * refined.TURN_STEADINESS * _either(weights, "steadiness", "smooth")
    own = jnp.asarray(refined.JOINT_STIFFNESS.T.ravel(), dtype)
    turns = refined.DEG2_PER_RAD2 * (manner * own + smoothing) + fidelity + 1.0
    root = CM_PER_M**2 * (manner * refined.ROOT_STIFFNESS + 0.01 * fidelity) + 1.0
    return jnp.concatenate([turns, jnp.full(3, root, dtype)])


def _springs(
    problem: Problem, weights: Weights, local: Local, joints: Rigid, frames: Int[Array, "control"]
) -> Iterator[_Springs]:
    pelvis, dtype = joints.origin[anatomy.PELVIS, None], joints.origin.x.dtype
    axes = [Vec3.from_array(axis) for axis in jnp.eye(3, dtype=dtype)]

    def spring(
        movers: Values, anchors: Values | int, point: Vec3, direction: Vec3, stiffness: Values
    ) -> _Springs:
        force = direction * jnp.sqrt(stiffness * jnp.ones_like(point.x))
        mover, anchor = (jnp.full(point.x.shape, end, jnp.int32) for end in (movers, anchors))
        return _Springs(mover, anchor, force, (point - pelvis).cross(force))

    def pressed(excess_cm: Array) -> Array:
        return ramp(excess_cm, *_ACTIVE_CM)

    for name, near in local.overlaps.items():
        for movers, anchors, point, normal, excess in _contacts(near, joints, frames):
            yield spring(movers, anchors, point, normal, weights[name] * pressed(excess))

    if local.planes is not None:
        held, planes = _at(frames, (problem.source.habits.touches, local.planes))
        places = touches.touching_cm(problem.geometry, joints, held)
        obstacle = touches.carriers(joints, held)[1]
        opening = planes.normal.dot(places) - planes.offset_cm - held.reach_cm
        table = jnp.asarray(anatomy.SOLID_CARRIERS)
        yield spring(
            *(table[held.movers], table[held.obstacles]),
            *(obstacle.apply(places), obstacle.rotation.rotate(planes.normal)),
            weights["touch"] * pressed(opening),
        )

    if local.lowest is not None:
        points = _at(frames, local.lowest).world_cm(joints)
        heights = jnp.stack([point.z for point in points], axis=1)
        reach = _at(frames, problem.source.habits.floor_reach_cm)
        stiffness = weights.get("floor", 0.0) * pressed(refined.sinking_cm(heights))
        stiffness += weights.get("resting", 0.0) * pressed(refined.rising_cm(heights, reach))
        for half, point in enumerate(points):
            yield spring(
                anatomy.BLOCK_CARRIERS[:, None], _WORLD, point, axes[2], stiffness[:, half]
            )

    footing = _either(weights, "footing", "anchor") * _at(frames, refined.footing_share(problem))
    grips = joints[anatomy.ANKLES].apply(_at(frames, problem.aims.grip_points_cm))
    attitude = footing * refined.ATTITUDE_FOOTING * refined.DEG2_PER_RAD2
    smoothing = 4 * _ROUGHNESS * _either(weights, "steadiness", "smooth")
    for axis in axes:
        yield spring(anatomy.ANKLES[:, None], _WORLD, grips, axis, footing)
        push = spring(anatomy.ANKLES[:, None], _WORLD, grips, axis, attitude)
        yield push.replace(force=push.force * 0.0, torque=push.force)
        yield spring(_LANDMARKS[:, None], _WORLD, joints.origin[_LANDMARKS], axis, smoothing)

    trunk = joints.origin[anatomy.NECK, None] - pelvis
    upright = _at(frames, problem.source.habits.upright)[None]
    leaning = weights.get("posture", 0.0) * upright + weights.get("lean", 0.0)
    leaning *= refined.DEG2_PER_RAD2 / trunk.squared_norm()
    for axis in axes[:2]:
        yield spring(np.array([[anatomy.NECK]]), _TRAVELLING, pelvis + trunk, axis, leaning)


def _contacts(
    near: Candidates, joints: Rigid, frames: Int[Array, "control"]
) -> Iterator[tuple[Array, Array, Vec3, Vec3, Array]]:
    """Carriers, world point, world normal and excess of each kept point: (probe, control)."""
    tile, within = jnp.divmod(frames, TILE_FRAMES)
    movers, anchors = near.movers[tile].T, near.obstacles[tile].T
    mover, obstacle = (
        materialise(joints.map(lambda rows, end=end: jnp.take_along_axis(rows, end, 0)))
        for end in (movers, anchors)
    )
    for contact in near.contacts:
        contact = materialise(contact.map(lambda values: values[tile, :, 0, within].T))
        point, normal = mover.apply(contact.point_cm), obstacle.rotation.rotate(contact.normal)
        yield (
            movers,
            anchors,
            point,
            normal,
            contact.offset_cm - normal.dot(point - obstacle.origin),
        )


def _wrenches(springs: _Springs) -> Float[Array, "spring control 6"]:
    return jnp.stack(jax.tree.leaves((springs.torque, springs.force)), axis=-1)


def _twists(problem: Problem, joints: Rigid) -> Float[Array, "control 6 unknown"]:
    """The spin, and the velocity at the pelvis, that each unknown gives to what it moves."""
    arms, dtype = joints.origin - joints.origin[anatomy.PELVIS, None], joints.origin.x.dtype
    units, controls = jnp.eye(3, dtype=dtype), arms.x.shape[-1]
    spins = [joints.rotation.rotate(Vec3.from_array(unit)) for unit in units]
    turns = [jnp.stack(jax.tree.leaves((spin, arms.cross(spin)))) for spin in spins]
    travel = root_axes(problem).rotate(Vec3.from_array(units * CM_PER_M)).to_array().T
    shifts = jnp.broadcast_to(jnp.vstack([0 * units, travel])[..., None], (6, 3, controls))
    return jnp.moveaxis(jnp.concatenate([*turns, shifts], axis=1), -1, 0)


def _at(frames: Int[Array, "control"], tree: Tree) -> Tree:
    return materialise(jax.tree.map(lambda leaf: leaf[..., frames], tree))


def _either(weights: Weights, *names: str) -> Array:
    return sum((jnp.asarray(weights[name]) for name in names if name in weights), jnp.zeros(()))
