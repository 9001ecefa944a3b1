"""The terms by name, their weights, and their sum."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
from flax.core import FrozenDict
from jax.typing import ArrayLike

from mpxjax.energy import published, refined
from mpxjax.energy.posing import Pose
from mpxjax.energy.problem import Problem
from mpxjax.energy.published import Scalar

Weights = Mapping[str, ArrayLike]

PAPER: FrozenDict[str, float] = FrozenDict(
    fidelity=1.0,
    penetration=1.0,
    ground=1.0,
    stance=1.0,
    slide=5.0,
    anchor=10.0,
    balance=0.3,
    limits=10.0,
    smooth=0.05,
    effort=1.0,
    lean=0.3,
)
"""The published weights. Change one with `{**PAPER, "lean": 0.0}`."""

REFINED: FrozenDict[str, float] = FrozenDict(
    manner=0.01,
    steadiness=1.0,
    clearance=2.0,
    touch=2.0,
    floor=4.0,
    resting=0.05,
    footing=1.0,
    posture=2.0,
    stability=0.01,
    limits=30.0,
)
"""The default objective. `limits` is the published term."""

TERMS: dict[str, Callable[[Problem, Pose], Scalar]] = {
    name: getattr(published if name in PAPER else refined, name) for name in (*PAPER, *REFINED)
}


@jax.jit
def terms(problem: Problem, pose: Pose) -> dict[str, Scalar]:
    """Every term's unweighted value, by name."""
    return {name: term(problem, pose) for name, term in TERMS.items()}


@jax.jit
def total(problem: Problem, pose: Pose, weights: Weights = PAPER) -> Scalar:
    """The weighted sum. A term that `weights` leaves out is not computed."""
    if unknown := sorted(set(weights) - set(TERMS)):
        raise ValueError(f"no term is called {unknown[0]!r}. The terms are {', '.join(TERMS)}.")
    zero = jnp.zeros((), problem.frame_mask.dtype)
    return sum((TERMS[name](problem, pose) * weight for name, weight in weights.items()), zero)
