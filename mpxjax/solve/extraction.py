"""A new start for a descent that has left an arm in the trunk.

A deeply buried hand has several ways out. If two tiles take different ones, it passes through the
body between them. So the arm is swung out beforehand, and in the frames that were too deep both
arms give up the touches that would draw them in again.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.checking import measure_frames
from mpxjax.energy.footwork import eased
from mpxjax.energy.overlap import Probes
from mpxjax.energy.problem import Copy, Pose, Problem
from mpxjax.geometry import rotations, vectors
from mpxjax.geometry.arrays import Values, relu, rows
from mpxjax.geometry.linear import solve_chain
from mpxjax.motion.copy import Joints

BURIED_CM = 3.0

_OVERSHOOT, _SHORTEST_LEVER_CM = 1.5, 20.0
_FADE_FRAMES, _SLIGHT_RAD = 6.0, 0.1
_CAUGHT_CM, _LET_GO_CM = 2.0, 60.0


def extracted(problem: Problem, copy: Copy, failed: Pose) -> Problem:
    """On the host. Its rotations are no longer the copy's, and its corrections start from them."""
    timeline, touches = problem.timeline, problem.targets["touch"]
    depths_cm = measure_frames(copy, failed, np.arange(timeline.frames)).depth_cm
    is_caught = eased(timeline, ((depths_cm > _CAUGHT_CM) * timeline.mask)[None])
    is_arm = ~problem.geometry.skeleton.is_between_legs[:, None, None]
    touches = touches.replace(reach_cm=touches.reach_cm + _LET_GO_CM * is_arm * is_caught)
    return problem.replace(rotations=_swung_out(copy), targets=problem.targets | {"touch": touches})


def swings(geometry: BodyGeometry, joints: Joints) -> Float[Values, "side 3 frame"]:
    """A stage: the turn of each shoulder, in its own axes, that takes its arm out of the trunk."""
    skeleton = geometry.skeleton
    movers = np.concatenate([skeleton.blocks_named(name) for name in ("forearm", "hand")])
    solids = jnp.asarray(np.column_stack([movers, np.full_like(movers, skeleton.trunk)]))
    depths_cm = Probes(geometry, joints, solids, on_skin=True).depths_cm().max(1)
    out_cm = _OVERSHOOT * relu(depths_cm.reshape(2, 2, -1).max(0) - BURIED_CM)

    frames = rows(joints, skeleton.both("shoulder"))
    shoulders, places = vectors.origins(frames), vectors.origins(joints)
    elbows, wrists = (rows(places, skeleton.both(name)) for name in ("elbow", "wrist"))
    spine = (places[skeleton.joint("neck")] - places[0])[None]
    # The elbow stays to one side of the spine, however deep the hand is.
    away = vectors.cross(spine, vectors.cross(elbows + wrists - 2 * places[:1], spine))
    axes = vectors.cross(wrists - shoulders, away)
    angles = out_cm / vectors.norm(wrists - shoulders).clip(min=_SHORTEST_LEVER_CM)
    return vectors.unrotate(frames, axes * (angles / vectors.norm(axes).clip(min=1e-6))[:, None])


def _swung_out(copy: Copy) -> Float[np.ndarray, "joint 4 frame"]:
    problem, tiler = copy.problem, copy.source.tiler
    timeline, shoulders = problem.timeline, problem.geometry.skeleton.both("shoulder")
    wanted = tiler.map_frames(swings, problem.geometry, copy.pose.joints) * timeline.mask
    tethers = 1 + (vectors.norm(wanted)[:, None] / _SLIGHT_RAD) ** 2 + 0 * wanted
    links = np.full_like(wanted, (_FADE_FRAMES * timeline.rate) ** 2)
    links[..., -1] = 0.0
    turns = solve_chain(tethers, links, tethers * wanted) * timeline.mask
    local = np.array(problem.rotations)
    local[shoulders] = rotations.multiply(local[shoulders], rotations.exp(turns))
    return local
