"""The refined terms, stated plainly in float64 NumPy, for a 30 Hz clip whose spine is at rest.

What a problem has read from its source (grips, touches and supports) is an input here.
"""

import jax
import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import reference
from mpxjax.body.anatomy import SKIN_PROBES
from mpxjax.energy.refined import JOINT_STIFFNESS

CARRIERS = [*reference.CARRIERS, 3]
IS_FOOT = np.isin(np.arange(15), [7, 8])


def by_frame(vectors):
    """A `Vec3` or `Quat` of (item, frame) as (frame, item, component)."""
    return np.stack(jax.tree.leaves(vectors), -1).swapaxes(0, 1).astype(float)


def skin_heights(placed):
    """(frame, block, point), by linear blend skinning."""
    skin = placed.geometry.skin
    rest = skin.points_cm + skin.joints_cm[reference.CARRIERS, None]
    return sum(
        skin.weights[..., j]
        * placed.carry(j, (rest - skin.joints_cm[j]).reshape(-1, 3))[..., 2].reshape(-1, 15, 128)
        for j in range(23)
    )


def seen_from(placed, solid, world):
    joint = CARRIERS[solid]
    return (world - placed.joints[:, joint, None]) @ placed.world[:, joint]


def distance(placed, solid, local):
    fields = placed.geometry.fields_cm
    cells = (local - fields.corners[solid]) / fields.spacings[solid]
    inside = np.clip(cells, 0, 31)
    grid = fields.distances[solid].astype(float)
    beyond = np.linalg.norm((cells - inside) * fields.spacings[solid], axis=-1)
    return ndimage.map_coordinates(grid, np.moveaxis(inside, -1, 0), order=1) + beyond


def leans(placed):
    left = (placed.joints[:, 1] - placed.joints[:, 2]) * [1, 1, 0]
    trunk = placed.joints[:, 12] - placed.joints[:, 0]
    left, trunk = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (left, trunk))
    forward = np.arctan2((trunk * np.cross(left, [0, 0, 1])).sum(1), trunk[:, 2])
    return np.degrees([forward, np.arcsin((trunk * left).sum(1))])


def terms(problem, clip, body, rotations, root):
    aims, habits, frames = problem.aims, problem.source.habits, clip.frames
    copy_root = reference.geometric_copy(clip, body)
    start = clip.root[0] * [1, 1, 0]  # A problem's paths are counted from there.
    copy = reference.Placed(body, clip.rotations, copy_root - start)
    moved = reference.Placed(body, rotations, root - start)
    both = np.array([clip.rotations[:, :23], rotations])
    before, after = map(Rotation.from_rotvec, both.reshape(2, -1, 3))
    delta = (before.inv() * after).as_rotvec(degrees=True).reshape(frames, 23, 3)

    def mean_square(values, weights=1.0):
        return (weights * values**2).sum() / len(values)

    def excess(values):
        return mean_square(np.maximum(values, 0))

    def points(block):
        return moved.carry(CARRIERS[block], body.geometry.skin.points_cm[block])

    clearance = 0.0
    for (mover, solid), allowance in zip(SKIN_PROBES, np.array(aims.allowance_cm), strict=True):
        depths = -distance(moved, solid, seen_from(moved, solid, points(mover)[:, :64]))
        clearance += excess(depths.reshape(frames, 16, 4).max(1) - allowance)

    touch, held = 0.0, jax.tree.map(np.array, habits.touches)
    places, skin = by_frame(aims.touched_cm), [points(block) for block in range(15)]
    for slot, frame in np.ndindex(held.movers.shape):
        mover, solid, point, reach = (
            part[slot, frame] for part in (held.movers, held.obstacles, held.points, held.reach_cm)
        )
        local = seen_from(moved, solid, skin[mover][:, [point]])[frame]
        astray = np.linalg.norm(local - places[frame, slot], axis=1)
        touch += excess(distance(moved, solid, local) - reach) + 0.1 * excess(astray - reach - 3)

    lowest = skin_heights(moved).reshape(frames, 15, 64, 2).min(2)
    rising = lowest - np.moveaxis(np.array(habits.floor_reach_cm), -1, 0)

    grips = np.einsum("tfab,tfb->tfa", moved.world[:, 7:9], by_frame(aims.grip_points_cm))
    off_path = grips + moved.joints[:, 7:9] - by_frame(aims.grip_paths_cm)
    turns = Rotation.from_matrix((copy.world[:, 7:9].mT @ moved.world[:, 7:9]).reshape(-1, 3, 3))
    chords = np.degrees(2 * np.sin(turns.magnitude() / 2)).reshape(frames, 2)
    share = 0.02 + 0.98 * np.array(habits.footwork.grip).T

    wider = body.measures.hip_width_m - clip.body.measures.hip_width_m
    forward, left = leans(copy)
    sway_gain = np.clip(1 + 65 * wider / (np.abs(left).mean() + 1e-3), 0, 2)
    wanted = forward + 150 * wider, left * sway_gain

    centre = np.einsum("b,tba->ta", moved.fractions, moved.centres)
    acceleration = np.zeros_like(centre)
    acceleration[6:-6] = (centre[12:] + centre[:-12] - 2 * centre[6:-6]) / 0.2**2
    point = (centre - acceleration * centre[:, 2:] / 981)[:, :2]
    sides = np.radians(45 * np.arange(8)) + float(problem.source.heading_rad)
    outside = point @ [np.cos(sides), np.sin(sides)] - np.array(aims.support_cm).T

    return {
        "manner": mean_square(delta, JOINT_STIFFNESS) + 2 * mean_square(100 * (root - copy_root)),
        "steadiness": mean_square(np.diff(moved.joints - copy.joints, 2, axis=0))
        + 0.4 * mean_square(np.diff(delta, 2, axis=0)),
        "clearance": clearance,
        "touch": touch / frames,
        "floor": excess(np.where(IS_FOOT, 0, 0.55)[:, None] - lowest),
        "resting": excess(rising[:, ~IS_FOOT]),
        "footing": mean_square(off_path, share[..., None]) + 0.05 * mean_square(chords, share),
        "posture": mean_square((leans(moved) - wanted).T),
        "stability": excess(outside * clip.support.planted.any(1, keepdims=True)),
    }
