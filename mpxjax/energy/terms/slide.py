"""The published term that keeps a pinned toe still."""

from mpxjax.energy.landmarks import toes
from mpxjax.energy.problem import Problem
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


@term(toes)
def slide(problem: Problem, _: None, toes_cm: Values) -> Residuals:
    """Horizontal movement of a pinned toe, in (cm per frame)²."""
    yield Residual(toes_cm[:, :2], problem.pinned[:, None], order=1)
