"""The published term that keeps a motion from costing far more than its source."""

from jaxtyping import Float

from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.landmarks import block_centres, mass_fractions
from mpxjax.energy.problem import Problem, Source
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values, namespace

_BUDGET = 1.25
# A still clip has no effort to compare with. This floor is 0.01 cm per frame² on an 80 cm leg.
_LEAST = (0.01 / 80) ** 2


def _efforts(problem: Problem, centres_cm: Values) -> Float[Values, "frame-2*lag"]:
    """Mass-weighted squared acceleration of the blocks, in (leg lengths per frame²)²."""
    squares = mass_fractions(problem) * problem.timeline.difference(centres_cm, 2) ** 2
    return squares.sum((0, 1)) / (CM_PER_M * problem.geometry.measures.leg_m) ** 2


def mean_effort(problem: Problem, centres_cm: Values) -> Float[Values, ""]:
    return problem.timeline.mean(_efforts(problem, centres_cm), order=2) + _LEAST


def _study(source: Source) -> Float[Values, ""]:
    return mean_effort(source.problem, block_centres(source.problem, source.pose))


@term(block_centres, study=_study, clip_means=1)
def effort(problem: Problem, source_effort: Values, centres_cm: Values) -> Residuals:
    """Acceleration effort beyond 1.25 times the source's, squared."""
    xp, timeline = namespace(centres_cm), problem.timeline
    ratios = (_efforts(problem, centres_cm) + _LEAST) / source_effort
    last = (0, timeline.frames - len(ratios))
    weights = xp.pad((timeline.shares(2) > 0).astype(ratios.dtype), last)
    yield Residual(xp.pad(ratios, last)[None] - _BUDGET, weights, one_sided=True)
