"""The refined terms and their targets, stated plainly in float64 NumPy for a clip at 30 Hz.

It shares with the product only its inputs: the bodies' arrays, and the clip's floor and contacts.
"""

import itertools

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

import reference

PELVIS, TORSO, HEAD, TRUNK = 0, 1, 2, 15
THIGHS, FEET, UPPER_ARMS, EXTREMITIES = (3, 4), (7, 8), (9, 10), (5, 6, 7, 8, 11, 12, 13, 14)
CARRIERS = [*reference.CARRIERS, 3]
IS_FOOT = np.isin(np.arange(15), FEET)
PROBES = [
    (mover, solid)
    for mover, solid in (
        *itertools.product(EXTREMITIES, range(HEAD, TRUNK + 1)),
        *itertools.product(UPPER_ARMS, (HEAD, *THIGHS, PELVIS)),
        *itertools.product(THIGHS, (*THIGHS, TORSO)),
    )
    if solid == TRUNK or tuple(sorted((mover, solid))) in reference.PAIRS
]
STIFFNESS = np.ones((23, 3))
STIFFNESS[0], STIFFNESS[[3, 6, 9]], STIFFNESS[[12, 15]], STIFFNESS[[13, 14]] = 6, (4, 6, 6), 2, 3
STIFFNESS[[4, 5]], STIFFNESS[[18, 19]] = (1, 6, 6), (2, 1, 3)


def skin(placed):
    """(frame, block, point, 3), by linear blend skinning."""
    own = placed.geometry.skin
    rest = own.points_cm + own.joints_cm[reference.CARRIERS, None]
    return sum(
        (own.blend[..., 3] * (own.movers == j)[:, None]).sum(2, keepdims=True)
        * placed.carry(j, (rest - own.joints_cm[j]).reshape(-1, 3)).reshape(-1, *rest.shape)
        for j in range(23)
    )


def seen_from(placed, joint, world):
    return (world - placed.joints[:, joint, None]) @ placed.world[:, joint]


def probing(placed, mover, solid):
    """(frame, point, 3): the mover's points in the solid's frame."""
    world = placed.carry(CARRIERS[mover], placed.geometry.skin.points_cm[mover, :64])
    return seen_from(placed, CARRIERS[solid], world)


def straightened(placed, local):
    """Each link of the spine says where a place would be at rest, and its height blends them."""
    own, world = placed.geometry.skin, local @ placed.world[:, 3].mT + placed.joints[:, 3, None]
    links = [
        seen_from(placed, j, world) + own.joints_cm[j] - own.joints_cm[3] for j in (0, 3, 6, 9)
    ]
    shares = [np.interp(links[2][..., 1:2], ramp, [0, 1]) for ramp in own.spine_ramps_cm]
    return links[0] + (np.diff(links, axis=0) * shares).sum(0)


def distance(placed, solid, local):
    fields = placed.geometry.fields_cm
    local = straightened(placed, local) if solid == TRUNK else local
    cells = (local - fields.corners[solid]) / fields.spacings[solid]
    inside = np.clip(cells, 0, 31)
    grid = fields.distances[solid].astype(float)
    beyond = np.linalg.norm((cells - inside) * fields.spacings[solid], axis=-1)
    return ndimage.map_coordinates(grid, np.moveaxis(inside, -1, 0), order=1) + beyond


def onto_skin(placed, solid, local):
    for _ in range(2):
        gap = distance(placed, solid, local)[..., None]
        ahead = np.stack([distance(placed, solid, local + 1e-6 * axis) for axis in np.eye(3)], -1)
        normal = (ahead - gap) / 1e-6
        local = local - normal * gap / np.maximum((normal**2).sum(-1, keepdims=True), 0.5)
    return local


def reach(gap):
    return 0.8 + 4 * np.maximum(gap - 2.2, 0)


def mean_square(values, weights=1.0):
    return (weights * values**2).sum() / len(values)


def excess(values):
    return mean_square(np.maximum(values, 0))


def clearance(clip, moved):
    _, in_source, at_rest = reference.allowances(clip, moved.body).T
    total = 0.0
    for mover, solid in PROBES:
        allowance = -0.3
        if mover not in EXTREMITIES:
            pair = reference.PAIRS.index(tuple(sorted((mover, solid))))
            inherited = np.clip(in_source[pair], 1, np.inf if solid in (PELVIS, TORSO) else 2)
            allowance = max(at_rest[pair] + 2, inherited)
        depths = -distance(moved, solid, probing(moved, mover, solid))
        total += excess(depths.reshape(-1, 16, 4).max(1) - allowance)
    return total


def touch(source, copy, moved):
    probes = [(m, s) for m, s in PROBES if m in EXTREMITIES and not (s in EXTREMITIES and m < s)]
    gaps = np.array([distance(source, s, probing(source, m, s)) for m, s in probes])
    eighth, total = np.sort(gaps.min(2), axis=0)[7], 0.0
    old, new = source.geometry.fields_cm, copy.geometry.fields_cm
    for (mover, solid), gap in zip(probes, gaps, strict=True):
        nearest = np.arange(len(gap))[:, None], gap.argmin(1)[:, None]
        touched = onto_skin(source, solid, probing(source, mover, solid)[nearest])
        cells = (touched - old.corners[solid]) / old.spacings[solid]
        place = onto_skin(copy, solid, new.corners[solid] + cells * new.spacings[solid])
        allowed = np.where(gap.min(1) <= eighth, reach(gap.min(1)), np.inf)[:, None]
        point = probing(moved, mover, solid)[nearest]
        total += excess(distance(moved, solid, point) - allowed)
        total += 0.1 * excess(np.linalg.norm(point - place, axis=-1) - allowed - 3)
    return total


def footwork(clip, source):
    """(frame, foot): how firmly each foot grips, and with which point of its skin."""
    feet = skin(source)[:, 7:9] * 0.75 / source.body.measures.leg_m
    lowest = feet[..., 2].min(2)
    above_sole = np.maximum(feet[..., 2] - lowest[..., None] - 0.6, 0)
    steps = np.linalg.norm(np.diff(feet, axis=0), axis=-1)
    behind, ahead = (
        np.pad(steps, (ends, (0, 0), (0, 0))) + 4 * above_sole for ends in ((1, 0), (0, 1))
    )
    # All of a still sole is alike to 0.01 mm, and then the last point is taken.
    points = 127 - np.floor(1024 * ahead[..., ::-1]).argmin(2)
    behind[0] = ahead[-1] = np.inf
    speed = np.minimum(behind, ahead).min(2)
    still = np.interp(lowest, [3.5, 7], [1, 0]) * np.interp(speed, [0.6, 1.4], [1, 0])
    return np.maximum(still, ndimage.minimum_filter1d(clip.support.planted, 3, axis=0)), points


def settling(placed, grip, points):
    """(frame, foot, 3): the gripping points, and the shift that stops their slip and hover."""
    feet, frames = skin(placed)[:, 7:9], np.arange(len(grip))
    places, shifts = np.zeros((2, len(grip), 2, 3))
    change, identity = np.diff(np.eye(len(grip)), axis=0), np.eye(len(grip))
    odds = grip / (1 - grip + 16 / 3e4)
    for foot in 0, 1:
        places[:, foot] = feet[frames, foot, points[:, foot]]
        slip = feet[frames[1:], foot, points[:-1, foot]] - places[:-1, foot]
        hold, press = 16 * np.minimum(odds[1:, foot], odds[:-1, foot]), 8 * odds[:, foot]
        loose, lowest = identity + 16 * change.T @ change, feet[:, foot, :, 2].min(1)
        pull = change.T * hold
        shifts[:, foot, :2] = np.linalg.solve(loose + pull @ change, -pull @ slip[:, :2])
        rise = np.linalg.solve(loose + np.diag(press), -press * lowest)
        shifts[:, foot, 2] = np.maximum(rise, -lowest)
    return places, shifts


def footing(copy, moved, grip, places, shifts):
    turns = moved.world[:, 7:9] @ copy.world[:, 7:9].mT
    grips = np.einsum("tfab,tfb->tfa", turns, places - copy.joints[:, 7:9]) + moved.joints[:, 7:9]
    angles = Rotation.from_matrix(turns.reshape(-1, 3, 3)).magnitude().reshape(-1, 2)
    share = 0.02 + 0.98 * grip
    off_path = mean_square(grips - places - shifts, share[..., None])
    return off_path + 0.05 * mean_square(np.degrees(2 * np.sin(angles / 2)), share)


def stability(clip, source, copy, moved, shifts):
    hips, planted = source.joints[0, 1] - source.joints[0, 2], clip.support.planted
    angles = np.radians(45 * np.arange(8)) + np.arctan2(hips[1], hips[0])
    sides = np.array([np.cos(angles), np.sin(angles)])

    def zero_moment_point(placed):
        centre = np.einsum("b,tba->ta", placed.fractions, placed.centres)
        acceleration = np.zeros_like(centre)
        acceleration[6:-6] = (centre[12:] + centre[:-12] - 2 * centre[6:-6]) / 0.2**2
        return (centre - acceleration * centre[:, 2:] / 981)[:, :2] @ sides

    def octagon(corners):
        return np.where(planted[..., None], (corners[..., :2] @ sides).max(2), -1e9).max(1)

    overreach = np.maximum(zero_moment_point(source) - octagon(source.corners), 0)
    overreach *= copy.body.measures.leg_m / source.body.measures.leg_m
    outside = zero_moment_point(moved) - octagon(copy.corners + shifts[:, :, None]) - overreach - 1
    return excess(outside * planted.any(1, keepdims=True))


def leans(placed):
    left = (placed.joints[:, 1] - placed.joints[:, 2]) * [1, 1, 0]
    trunk = placed.joints[:, 12] - placed.joints[:, 0]
    left, trunk = (v / np.linalg.norm(v, axis=1, keepdims=True) for v in (left, trunk))
    forward = np.arctan2((trunk * np.cross(left, [0, 0, 1])).sum(1), trunk[:, 2])
    return np.degrees([forward, np.arcsin((trunk * left).sum(1))])


def terms(clip, body, rotations, root):
    """`posture` is that of an upright clip."""
    frames, copy_root = clip.frames, reference.geometric_copy(clip, body)
    source = reference.Placed(clip.body, clip.rotations, clip.root - [0, 0, clip.support.floor])
    copy = reference.Placed(body, clip.rotations, copy_root)
    moved = reference.Placed(body, rotations, root)
    both = np.array([clip.rotations[:, :23], rotations])
    before, after = map(Rotation.from_rotvec, both.reshape(2, -1, 3))
    delta = (before.inv() * after).as_rotvec(degrees=True).reshape(frames, 23, 3)
    lowest, at_first = (skin(p)[..., 2].reshape(frames, 15, 64, 2).min(2) for p in (moved, source))
    grip, points = footwork(clip, source)
    places, shifts = settling(copy, grip, points)

    wider = body.measures.hip_width_m - clip.body.measures.hip_width_m
    forward, left = leans(copy)
    sway_gain = np.clip(1 + 65 * wider / (np.abs(left).mean() + 1e-3), 0, 2)
    wanted = forward + 150 * wider, left * sway_gain
    return {
        "manner": mean_square(delta, STIFFNESS) + 2 * mean_square(100 * (root - copy_root)),
        "steadiness": mean_square(np.diff(moved.joints - copy.joints, 2, axis=0))
        + 0.4 * mean_square(np.diff(delta, 2, axis=0)),
        "clearance": clearance(clip, moved),
        "touch": touch(source, copy, moved),
        "floor": excess(np.where(IS_FOOT, 0, 0.55)[:, None] - lowest),
        "resting": excess((lowest - reach(at_first))[:, ~IS_FOOT]),
        "footing": footing(copy, moved, grip, places, shifts),
        "posture": mean_square((leans(moved) - wanted).T),
        "stability": stability(clip, source, copy, moved, shifts),
    }
