"""The published term that leans a body, on average, as its hip width asks."""

from jaxtyping import Float

from mpxjax._pytree import Node
from mpxjax.energy.landmarks import lean_parts, unwrapped_deg
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.energy.tiles import Constant
from mpxjax.geometry import vectors
from mpxjax.geometry.arrays import Values, relu


class Lean(Node):
    copy_forward_deg: Float[Values, "frame"]
    means_deg: Constant
    """What mean forward and side lean should be: (2, 1)."""


def lean_deg(targets: Lean, parts_deg: Values) -> Float[Values, "2 frame"]:
    """Forward, and the magnitude to either side."""
    forward, left = parts_deg.sum(0)
    return vectors.stack(unwrapped_deg(forward, targets.copy_forward_deg), abs(left))


def _prepare(copy: Copy, _: None) -> Lean:
    forward, left = lean_parts(copy.problem, copy.pose).sum(0)
    means = copy.problem.timeline.mean(vectors.stack(forward, abs(left))) + copy.more_lean_deg
    return Lean(forward, Constant(vectors.stack(means[:1], relu(means[1:]))))


@term(lean_parts, prepare=_prepare, clip_means=2)
def lean(problem: Problem, targets: Lean, parts_deg: Values) -> Residuals:
    """Mean forward and side lean against the targets that hip width sets, in deg²."""
    yield Residual(lean_deg(targets, parts_deg) - targets.means_deg.value)
