"""The objective near one pose: every quantity is linear in a step, and the terms stay as they are.

A step changes each joint's δ, which twists all that the joint carries. A quantity changes by its
wrench times the sum of the twists between its two ends.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from mpxjax.body.geometry import CM_PER_M
from mpxjax.energy.landmarks import root_offset
from mpxjax.energy.posing import corrected
from mpxjax.energy.problem import Pose, Problem
from mpxjax.energy.quantity import Quantity
from mpxjax.energy.term import ResidualTerm
from mpxjax.geometry import rotations, vectors
from mpxjax.geometry.arrays import Values, materialise, namespace, product, short_sum

Corrections = Float[Values, "joint+1 3 frame"]
"""`tiling.Unknowns` in each frame."""


def root_axes_cm(heading_rad: Values) -> Float[Values, "3 3 1"]:
    """Its columns are where a metre of each of the root's unknowns moves the pelvis."""
    xp, up = namespace(heading_rad), np.array([[0.0], [0.0], [1.0]])
    return CM_PER_M * rotations.to_matrices(rotations.exp(xp.asarray(heading_rad * up)))


def offset_cm(problem: Problem, corrections: Corrections) -> Float[Values, "3 frame"]:
    return vectors.rotate(root_axes_cm(problem.heading_rad), corrections[-1])


class Linearisation:
    """On one tile, at some corrections."""

    def __init__(
        self, problem: Problem, weights: Mapping[ResidualTerm, Values], at: Corrections
    ) -> None:
        self.problem, self.weights = problem, weights
        offset = offset_cm(problem, at)
        pose = corrected(problem.geometry, problem.rotations, problem.root_cm, at[:-1], offset)
        self.twists = _twists(problem, pose)
        read = dict.fromkeys([root_offset, *(each for term in weights for each in term.reads)])
        self.quantities = {each: materialise(each.linearise(problem, pose)) for each in read}
        moved_by = {
            q: each.moved_by for q, each in self.quantities.items() if each.moved_by is not None
        }
        self._moved_by = materialise(jnp.concatenate(list(moved_by.values())))
        self._moves = materialise(self._moved_by.T)
        ends = np.cumsum([len(rows) for rows in moved_by.values()])
        self._rows = {
            q: slice(end - len(moved_by[q]), end) for q, end in zip(moved_by, ends, strict=True)
        }

    def values(self, step: Corrections) -> dict[Quantity, Values]:
        """Each quantity after a step."""
        twists = product(
            "gj,jkf->gkf", self._moved_by, short_sum(self.twists * step[:, :, None], 1)
        )
        values = {}
        for quantity, linear in self.quantities.items():
            motion = twists[self._rows[quantity]] if quantity in self._rows else step[:-1]
            along_items = motion[:, *[None] * (linear.values.ndim - 2)]
            change = short_sum(linear.gradients * along_items, -2)
            values[quantity] = materialise(linear.values + change)
        return values

    def pull_back(self, rates: Mapping[Quantity, Array]) -> Corrections:
        """The transpose of `values`. Autodiff's has reductions, which are many times slower."""
        totals = {}
        for quantity, linear in self.quantities.items():
            total = linear.gradients * rates[quantity][..., None, :]
            while total.ndim > 3:
                total = short_sum(total, 1)
            totals[quantity] = materialise(total)
        wrenches = materialise(jnp.concatenate([totals.pop(quantity) for quantity in self._rows]))
        on_joints = product("jg,gkf->jkf", self._moves, wrenches)
        own = (jnp.pad(total, ((0, 1), (0, 0), (0, 0))) for total in totals.values())
        return sum(own, short_sum(self.twists * on_joints[:, None], 2))

    def energy_and_gradient(
        self, step: Corrections, elsewhere: Mapping[str, Values]
    ) -> tuple[Float[Array, ""], Corrections]:
        def energy(values: list[Values]) -> ArrayLike:
            of = dict(zip(self.quantities, values, strict=True))
            return sum(
                weight
                * term.energy(
                    self.problem, [of[each] for each in term.reads], elsewhere.get(term.name, 0.0)
                )
                for term, weight in self.weights.items()
            )

        value, rates = jax.value_and_grad(energy)(list(self.values(step).values()))
        return value, self.pull_back(dict(zip(self.quantities, materialise(rates), strict=True)))


def _twists(problem: Problem, pose: Pose) -> Float[Array, "joint+1 3 6 frame"]:
    places = vectors.origins(pose.joints)
    own_axes = rotations.exp_jacobian(pose.corrections_rad).swapaxes(1, 2)
    spins = materialise(vectors.rotate(pose.joints[:, None], own_axes))
    velocities = vectors.cross((places - places[:1])[:, None], spins)
    turning = vectors.stack(*vectors.components(spins), *vectors.components(velocities))
    shifting = jnp.pad(root_axes_cm(problem.heading_rad).swapaxes(0, 1), ((0, 0), (3, 0), (0, 0)))
    return materialise(jnp.concatenate([turning, jnp.broadcast_to(shifting, turning[:1].shape)]))
