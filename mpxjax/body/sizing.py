"""Betas for a given height and mass, and the 80-body grid."""

import dataclasses
import functools

import numpy as np
from jaxtyping import Float

from mpxjax._errors import InputError
from mpxjax.body.anatomy import PELVIS
from mpxjax.body.measures import DENSITY_KG_M3, measure
from mpxjax.body.model import BETA_COUNT, REST_UP, Betas, BodyModel
from mpxjax.geometry.least_squares import least_squares

HEIGHT_RANGE_M = (0.8, 2.3)
BMI_RANGE = (10.0, 60.0)

GRID_HEIGHTS_M, GRID_BMIS = np.linspace(1.05, 1.95, 10), np.linspace(14, 40, 8)
GRID: dict[str, tuple[float, float]] = {
    f"grid_h{row:02d}_g{column:02d}": (float(height), float(bmi * height**2))
    for row, height in enumerate(GRID_HEIGHTS_M)
    for column, bmi in enumerate(GRID_BMIS)
}
"""Each grid body's height in metres and mass in kilograms."""


def check_size(height_m: float, mass_kg: float) -> None:
    """Refuses a size at which a linear shape space no longer gives a human body."""
    if not HEIGHT_RANGE_M[0] - 1e-6 <= height_m <= HEIGHT_RANGE_M[1] + 1e-6:
        raise InputError(
            f"a height of {height_m:.3g} m is impossible. "
            f"Give one from {HEIGHT_RANGE_M[0]} to {HEIGHT_RANGE_M[1]} m."
        )
    lightest, heaviest = (bmi * height_m**2 for bmi in BMI_RANGE)
    if not lightest - 1e-3 <= mass_kg <= heaviest + 1e-3:
        raise InputError(
            f"a mass of {mass_kg:.3g} kg is impossible at {height_m:.2f} m. "
            f"Give one from {np.ceil(lightest):.0f} to {np.floor(heaviest):.0f} kg."
        )


def betas_for_size(model: BodyModel, height_m: float, mass_kg: float) -> Betas:
    """The body of that size in the plane of the height and volume gradients."""
    check_size(height_m, mass_kg)
    plane, wanted = _size_plane(model), (height_m, mass_kg)
    found = least_squares(lambda place: plane.size(place) / wanted - 1, 2)
    if not np.allclose(plane.size(found), wanted, rtol=1e-6):
        raise InputError(
            f"{model.name} has no body of {height_m} m and {mass_kg} kg. Ask for a commoner size."
        )
    return found @ plane.directions


def size_directions(model: BodyModel) -> Float[np.ndarray, "2 beta"]:
    """Orthonormal: taller, and heavier at the same height."""
    return _size_plane(model).directions


def standing_pelvis_height(model: BodyModel, betas: Betas) -> float:
    """Metres from the soles to the pelvis."""
    vertices, joints = model.rest_pose(betas)
    return float(joints[PELVIS, REST_UP] - vertices[:, REST_UP].min())


def betas_for_pelvis_height(model: BodyModel, pelvis_height_m: float) -> Betas:
    """The mean body, grown or shrunk along the height gradient."""
    taller = size_directions(model)[0]
    mean, next_taller = (standing_pelvis_height(model, step * taller) for step in (0, 1))
    return taller * (pelvis_height_m - mean) / (next_taller - mean)


@dataclasses.dataclass(frozen=True)
class _SizePlane:
    """Height and mass over the plane. Coordinates are (1, height step, girth step)."""

    directions: Float[np.ndarray, "2 beta"]
    vertex_heights: Float[np.ndarray, "3 vertex"]
    mass_form: Float[np.ndarray, "3 3 3"]
    """Volume is exactly cubic in the betas."""

    def size(self, place: Float[np.ndarray, "2"]) -> Float[np.ndarray, "2"]:
        at = np.array([1, *place])
        return np.array([np.ptp(at @ self.vertex_heights), self.mass_form @ at @ at @ at])


@functools.lru_cache(maxsize=4)
def _size_plane(model: BodyModel) -> _SizePlane:
    def size(betas: Betas) -> np.ndarray:
        measures = measure(model, betas)
        return np.array([measures.height_m, measures.mass_kg])

    steps = 0.01 * np.eye(BETA_COUNT)
    taller, heavier = np.transpose([size(step) - size(-step) for step in steps])
    taller /= np.linalg.norm(taller)
    heavier -= (heavier @ taller) * taller
    directions = np.stack([taller, heavier / np.linalg.norm(heavier)])

    mean = model.rest_pose(np.zeros(BETA_COUNT))[0]
    basis = np.stack([mean, *(model.rest_pose(direction)[0] - mean for direction in directions)])
    first, second, third = np.stack([model.shell.solid(term) for term in basis]).transpose(
        2, 0, 1, 3
    )
    volume_form = np.tensordot(np.cross(first[:, None], second[None]), third, ((2, 3), (1, 2))) / 6
    return _SizePlane(directions, basis[..., REST_UP], DENSITY_KG_M3 * volume_form)
