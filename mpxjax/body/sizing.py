"""Betas for a given height and mass, and the 80-body grid."""

import functools
from collections.abc import Callable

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
    (directions, size), wanted = _size_plane(model), (height_m, mass_kg)
    found = least_squares(lambda place: size(place) / wanted - 1, 2)
    if not np.allclose(size(found), wanted, rtol=1e-6):
        raise InputError(
            f"{model.name} has no body of {height_m} m and {mass_kg} kg. Ask for a commoner size."
        )
    return found @ directions


def size_directions(model: BodyModel) -> Float[np.ndarray, "2 beta"]:
    """Orthonormal: taller, and heavier at the same height."""
    return _size_plane(model)[0]


def scaled_mean_betas(model: BodyModel, scale: float) -> Betas:
    """The mean body, moved along the height gradient until its pelvis is so many times as high."""
    taller = size_directions(model)[0]
    poses = (model.rest_pose(step * taller) for step in (0, 1))
    mean_m, next_m = (joints[PELVIS, REST_UP] - skin[:, REST_UP].min() for skin, joints in poses)
    # Whole centimetres let clips of one performer share a cached body.
    return taller * (round(float(scale * mean_m), 2) - mean_m) / (next_m - mean_m)


@functools.lru_cache(maxsize=4)
def _size_plane(model: BodyModel) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The `size_directions`, and a quick function from steps along them to height and mass."""
    steps = 0.01 * np.eye(BETA_COUNT)
    pairs = [(measure(model, step), measure(model, -step)) for step in steps]
    taller, heavier = np.transpose(
        [(a.height_m - b.height_m, a.mass_kg - b.mass_kg) for a, b in pairs]
    )
    taller /= np.linalg.norm(taller)
    heavier -= (heavier @ taller) * taller
    directions = np.stack([taller, heavier / np.linalg.norm(heavier)])

    mean = model.rest_pose(np.zeros(BETA_COUNT))[0]
    basis = np.stack([mean, *(model.rest_pose(direction)[0] - mean for direction in directions)])
    a, b, c = np.stack([model.shell.solid(term) for term in basis]).transpose(2, 0, 1, 3)
    volume_form = np.tensordot(np.cross(a[:, None], b[None]), c, ((2, 3), (1, 2))) / 6
    heights, mass_form = basis[..., REST_UP], DENSITY_KG_M3 * volume_form

    def size(place: Float[np.ndarray, "2"]) -> Float[np.ndarray, "2"]:
        """Volume is exactly cubic in the betas."""
        at = np.array([1, *place])
        return np.array([np.ptp(at @ heights), mass_form @ at @ at @ at])

    return directions, size
