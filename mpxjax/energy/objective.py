"""The exact terms by name, and their weighted sum."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from mpxjax.energy import presets
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.term import Scalar

Weights = Mapping[str, ArrayLike]


@jax.jit
def terms(problem: Problem, pose: Pose) -> dict[str, Scalar]:
    """Every term's unweighted value, by name."""
    return {name: term(problem, pose) for name, term in presets.TERMS.items()}


@jax.jit
def total(problem: Problem, pose: Pose, weights: Weights = presets.PAPER) -> Scalar:
    """The weighted sum. A term that `weights` leaves out is not computed."""
    parts = (term(problem, pose) * weights[term.name] for term in presets.terms_named(weights))
    return sum(parts, jnp.zeros((), problem.frame_mask.dtype))
