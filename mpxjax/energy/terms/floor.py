"""Keeps the skin above the floor."""

import numpy as np

from mpxjax.energy.problem import Problem
from mpxjax.energy.skin import lowest_skin
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values

_STRICTER = 6.0
_MARGIN_CM = 0.55
"""Points are sparser on other blocks than on the feet, so the skin between them sags further."""


@term(lowest_skin)
def floor(problem: Problem, _: None, lowest_cm: Values) -> Residuals:
    """The lowest skin of each half of each block below the floor, in cm²."""
    margin_cm = np.full((len(lowest_cm), 1, 1), _MARGIN_CM)
    margin_cm[problem.geometry.skeleton.blocks_named("foot")] = 0.0
    stricter = np.full_like(margin_cm, _STRICTER)
    stricter[problem.geometry.skeleton.blocks_named("hand")] = 1.0  # Fingers will bend.
    yield Residual(margin_cm - lowest_cm, problem.if_strict(stricter), one_sided=True)
