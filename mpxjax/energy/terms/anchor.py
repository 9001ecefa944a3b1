"""The published term that keeps a pinned toe in one place."""

from jaxtyping import Float

from mpxjax.energy.landmarks import toes
from mpxjax.energy.problem import Copy, Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values, namespace


def _anchors_cm(copy: Copy, _: None) -> Float[Values, "foot 2 frame"]:
    """In each contact, the mean place of the copy's toe."""
    pinned, path = copy.problem.pinned[:, None], toes(copy.problem, copy.pose)[:, :2]
    xp, frames = namespace(path), path.shape[-1]
    # Sums over ever longer runs of pinned frames, ahead and behind. A running total would lose the
    # millimetres of a long clip.
    own = xp.stack([path * pinned, xp.ones_like(path) * pinned])
    totals = -own
    for direction in (-1, 1):
        sums, unbroken = own, pinned
        for doubling in range((frames - 1).bit_length()):
            other = xp.arange(frames) + direction * 2**doubling
            within = ((other >= 0) & (other < frames)).astype(path.dtype)[None, None]
            sums = sums + (unbroken * within)[None] * sums[..., other.clip(0, frames - 1)]
            unbroken = unbroken * within * unbroken[..., other.clip(0, frames - 1)]
        totals = totals + sums
    return totals[0] / totals[1].clip(min=1.0)


@term(toes, prepare=_anchors_cm)
def anchor(problem: Problem, anchors_cm: Values, toes_cm: Values) -> Residuals:
    """Horizontal distance of a pinned toe from the anchor of its contact, in cm²."""
    yield Residual(toes_cm[:, :2] - anchors_cm, problem.pinned[:, None])
