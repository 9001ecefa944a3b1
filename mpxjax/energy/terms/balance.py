"""The published term that keeps the centre of mass over the feet."""

from jaxtyping import Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.landmarks import block_centres, centre_of_mass, sole_corners
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values, materialise, relu, safe_sqrt


def support_radius_cm(geometry: BodyGeometry) -> Values:
    return geometry.foot_length_cm / 2 + 2.0


def imbalance_cm(
    problem: Problem, centres_cm: Values, corners_cm: Values
) -> Float[Values, "frame"]:
    """How far the centre of mass stands outside the support; zero in flight.

    The support is the segment between the planted soles' centres, widened by its radius.
    """
    planted, (left, right) = problem.planted, materialise(corners_cm[:, :, :2].mean(1))
    centre, across = centre_of_mass(problem, centres_cm)[:2] - left, right - left
    nearest = (centre * across).sum(0) / ((across**2).sum(0) + 1e-9)
    # A foot that is not planted takes its end of the segment away.
    nearest = nearest.clip(min=1 - planted[0]).clip(max=planted[1])
    distance_cm = safe_sqrt(((centre - across * nearest[None]) ** 2).sum(0))
    return planted.max(0) * relu(distance_cm - support_radius_cm(problem.geometry))


@term(block_centres, sole_corners)
def balance(problem: Problem, _: None, centres_cm: Values, corners_cm: Values) -> Residuals:
    """Distance of the centre of mass outside the planted feet's support, in cm²."""
    yield Residual(imbalance_cm(problem, centres_cm, corners_cm))
