import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from scipy import interpolate, ndimage
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from mpxjax.geometry import bspline, fields, linear, mesh, rotations, vectors
from mpxjax.geometry.arrays import masked_quantile
from mpxjax.geometry.euler import continuous_yzx
from mpxjax.geometry.voxelise import voxelise

in_either = pytest.mark.parametrize("array", [np.asarray, jnp.asarray], ids=["numpy", "jax"])


@jax.jit
def there_and_back(turns):
    return rotations.log(rotations.multiply(rotations.exp(turns), rotations.exp(0.5 * turns[::-1])))


def as_scipy(quaternions):
    return Rotation.from_quat(np.array(quaternions).T, scalar_first=True)


def outward_hull(points):
    hull = ConvexHull(points)
    corners = points[hull.simplices]
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    inward = (normals * hull.equations[:, :3]).sum(1) < 0
    return np.where(inward[:, None], hull.simplices[:, ::-1], hull.simplices)


def stacked(field):
    return jax.tree.map(jnp.asarray, fields.Fields.of(*(part[None] for part in field)))


def look_up(field, points):
    places = jnp.asarray(points.T[None, None])
    return np.asarray(jax.jit(fields.distance)(stacked(field), jnp.zeros(1, int), places))[0, 0]


@in_either
@pytest.mark.parametrize("scale", [0, 1e-6, 1e-3, 1, 4])
def test_rotations_match_scipy(scale, array):
    first, second, points = np.random.default_rng(0).normal(size=(3, 200, 3))
    ours, theirs = rotations.exp(array(scale * first.T)), Rotation.from_rotvec(scale * first)
    assert np.allclose(rotations.log(ours).T, theirs.as_rotvec(), atol=3e-6, rtol=0)
    ours = rotations.multiply(ours, rotations.exp(array(second.T)))
    theirs *= Rotation.from_rotvec(second)
    turned = vectors.rotate(rotations.to_matrices(ours), array(points.T))
    assert np.allclose(turned.T, theirs.apply(points), atol=1e-5)
    from_matrix = rotations.from_matrices(array(theirs.as_matrix().transpose(1, 2, 0)))
    assert (as_scipy(from_matrix).inv() * theirs).magnitude().max() < 1e-6


def test_the_jacobians_give_the_spin_of_a_small_change():
    turns, change = np.random.default_rng(9).normal(size=(2, 3, 50)) * [[[0.5]], [[1e-6]]]
    spin = (
        Rotation.from_rotvec(turns.T).inv() * Rotation.from_rotvec((turns + change).T)
    ).as_rotvec()
    assert np.allclose(vectors.rotate(rotations.exp_jacobian(turns), change).T, spin, atol=5e-9)
    assert np.allclose(vectors.rotate(rotations.log_jacobian(turns), spin.T), change, atol=5e-9)


@pytest.mark.parametrize("scale", [0, 1e-5, 0.8])
def test_rotation_derivatives_agree_in_both_modes_even_at_the_identity(scale):
    with jax.enable_x64():
        turns = jnp.asarray(scale * np.random.default_rng(1).normal(size=(3, 5)))
        check_grads(there_and_back, (turns,), order=2)


def test_mean_rotation_matches_scipy_whatever_the_signs():
    rng = np.random.default_rng(2)
    turns = Rotation.from_rotvec([3.0, 0.5, 0]) * Rotation.from_rotvec(
        0.7 * rng.normal(size=(50, 3))
    )
    weights = (rng.random(50) > 0.3).astype(np.float32)
    signed = turns.as_quat(scalar_first=True) * rng.choice([-1, 1], (50, 1))
    mean = rotations.mean(jnp.asarray(signed.T[None]), jnp.asarray(weights))[0, :, 0]
    assert (as_scipy(mean).inv() * turns.mean(weights)).magnitude() < 1e-5


@pytest.mark.parametrize(
    ("frames", "spacing"), [(1, 3), (4, 3), (48, 3), (100, 3), (230, 12), (37, 1)]
)
def test_spline_matches_scipy(frames, spacing):
    count = bspline.control_count(frames, spacing)
    controls = np.random.default_rng(4).normal(size=(2, count))
    expected = interpolate.BSpline(np.arange(count + 4) - 3, controls.T, 3)(
        np.arange(frames) / spacing
    )
    assert np.allclose(
        bspline.evaluate(controls.T, np.arange(frames) / spacing), expected.T, atol=1e-6
    )


def test_masked_quantile_matches_numpy():
    rng = np.random.default_rng(5)
    values, mask = rng.normal(size=(3, 40)), rng.random(40) > 0.5
    ours = masked_quantile(jnp.asarray(values), jnp.asarray(mask), 0.95)
    assert np.allclose(ours, np.quantile(values[:, mask], 0.95, axis=1), atol=1e-6)


def test_field_look_up_matches_scipy_and_grows_beyond_the_grid():
    rng = np.random.default_rng(6)
    corner, spacing = np.array([[1.0, 2, 3], [0.5, 1, 2]])
    grid = rng.uniform(-60, 60, size=(8, 8, 8))
    cells = np.concatenate([rng.uniform(0, 7, (100, 3)), [[7, 7, 7], [0, 0, 0]]])
    expected, field = ndimage.map_coordinates(grid, cells.T, order=1), (grid, corner, spacing)
    assert np.allclose(look_up(field, corner + cells * spacing), expected, rtol=0, atol=1.1e-3)
    for_a_tpu = fields.by_products(np.array(stacked(field).edges), [0], cells.T[None, None])
    assert np.allclose(for_a_tpu, expected, rtol=0, atol=1.1e-3)
    beyond = look_up(field, corner[None] - [3, 4, 0])
    assert beyond == pytest.approx(grid[0, 0, 0] + 5, abs=1.1e-3)


def test_a_spheres_field_volume_and_centre():
    rng = np.random.default_rng(7)
    directions = rng.normal(size=(3000, 3))
    points = 10 * directions / np.linalg.norm(directions, axis=1, keepdims=True) + [1, 2, 3]
    solid = mesh.largest_shell(outward_hull(points)).solid(points)
    volume, centre = mesh.volume_and_centroid(solid)
    assert volume == pytest.approx(4 / 3 * np.pi * 1000, rel=0.01)
    assert np.allclose(centre, [1, 2, 3], atol=0.02)
    probes = rng.uniform(-10, 10, (500, 3))
    expected = np.linalg.norm(probes, axis=1) - 10
    assert np.abs(look_up(voxelise(solid, len(solid)), probes + centre) - expected).max() < 0.1


def test_depth_is_measured_to_the_skin_and_not_to_the_caps():
    angles = np.linspace(0, 2 * np.pi, 80, endpoint=False)
    points = np.array([[5 * np.cos(a), 5 * np.sin(a), z] for z in (0, 20) for a in angles])
    faces = outward_hull(points)
    tube = mesh.largest_shell(faces[np.ptp(points[faces, 2], axis=1) > 0])
    assert len(tube.rims) == 2
    assert mesh.volume_and_centroid(tube.solid(points))[0] == pytest.approx(500 * np.pi, rel=0.002)
    field = voxelise(tube.solid(points), len(tube.faces))
    assert look_up(field, np.array([[2, 0, 0.3], [2, 0, 10]])) == pytest.approx([-3, -3], abs=0.05)
    assert look_up(field, np.array([[2, 0, -3.0]])) > 2


@pytest.mark.parametrize(
    "path",
    [
        lambda t: np.stack([720 * t, 5 + 0 * t, 10 * t], 1),
        lambda t: np.stack([20 + 0 * t, 180 * t, -30 + 0 * t], 1),
        lambda t: np.stack([0 * t, 90 + 0 * t, 0 * t], 1),
        lambda t: np.stack([40 * t, -400 * t, 720 * t], 1),
    ],
    ids=["two turns", "through lock", "stays locked", "tumbles"],
)
def test_euler_angles_are_exact_and_continuous(path):
    turns = Rotation.from_euler("YZX", path(np.linspace(0, 1, 361)), degrees=True)
    signs = np.random.default_rng(8).choice([-1, 1], (361, 1))
    angles = continuous_yzx((signs * turns.as_quat())[:, None])[:, 0]
    assert (Rotation.from_euler("YZX", angles).inv() * turns).magnitude().max() < 1e-6
    assert np.degrees(np.abs(np.diff(angles, axis=0))).max() < 4
    assert np.abs(angles[0]).max() <= np.pi


@pytest.mark.parametrize("size", [1, 5, 72])
def test_the_inverse_cholesky_factor_matches_lapacks(size):
    roots = np.random.default_rng(size).normal(size=(3, size, 2 * size))
    matrices = roots @ roots.mT + np.eye(size)
    ours = jax.jit(linear.inverse_cholesky)(matrices.astype(np.float32))
    assert np.allclose(ours, np.linalg.inv(np.linalg.cholesky(matrices)), atol=1e-5)


@pytest.mark.parametrize("beads", [1, 2, 37, 64])
def test_a_chain_rests_where_a_dense_solve_says(beads):
    rng = np.random.default_rng(beads)
    tethers, links, forces = (
        1 + rng.random(beads),
        10 ** rng.uniform(-1, 5, beads),
        rng.random(beads),
    )
    links[-1] = 0
    stretch = np.diff(np.eye(beads), axis=0)
    expected = np.linalg.solve(np.diag(tethers) + stretch.T * links[:-1] @ stretch, forces)
    ours = jax.jit(linear.solve_chain)(*np.float32([tethers, links, forces]))
    assert np.allclose(ours, expected, rtol=1e-4)
