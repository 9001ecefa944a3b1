"""The descent on one tile: runs of steps, each on a new linearisation."""

import abc
from typing import Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from mpxjax._pytree import Node
from mpxjax.body.geometry import BodyGeometry
from mpxjax.energy.presets import TERMS
from mpxjax.energy.strictness import eased_in
from mpxjax.energy.term import sums
from mpxjax.geometry.arrays import Values, materialise, product
from mpxjax.solve.linearisation import Corrections, Linearisation
from mpxjax.solve.tiling import Tile, Unknowns


class State(Node):
    controls: Unknowns
    tied: Unknowns
    """The spline's control points: `controls` under the tile's ties."""
    memory: Float[Values, "*own"]
    """What the optimiser carries from run to run."""
    runs: Int[Values, ""]
    converged: Bool[Values, ""]
    elsewhere: dict[str, Float[Values, "row"]]
    """For each term of means over the clip, what the other tiles add to this one's."""


class Schedule(Node, abc.ABC):
    """An optimiser and its settings. They are leaves, so a retry needs no program of its own."""

    runs: int
    """At most."""
    step_size: float

    steps_per_run = 0
    """The mean over all `runs`."""

    def steps_after(self, runs: Int[Values, "*run"]) -> Int[Values, "*run"]:
        return self.steps_per_run * runs

    @abc.abstractmethod
    def memory_shape(self, unknowns: int) -> tuple[int, ...]: ...

    @abc.abstractmethod
    def gentler(self) -> Self:
        """The schedule of a second attempt."""

    def patient(self) -> Self:
        """For a user's terms, which may take the motion much further from the copy than ours."""
        return self

    @abc.abstractmethod
    def run(self, tile: Tile, local: Linearisation, state: State) -> State:
        """Takes one run of steps from the pose of `local`."""


def sample(basis: Float[Values, "control frame"], controls: Unknowns) -> Corrections:
    return product("uc,cf->uf", materialise(controls.T), basis).reshape(-1, 3, basis.shape[1])


def energy_and_gradient(
    local: Linearisation, basis: Float[Values, "control frame"], step: Unknowns, state: State
) -> tuple[Float[Array, ""], Unknowns]:
    value, by_frame = local.energy_and_gradient(sample(basis, step), state.elsewhere)
    gradient = product("uf,fc->uc", by_frame.reshape(-1, basis.shape[1]), materialise(basis.T))
    return value, materialise(gradient).T


Sums = dict[str, Float[Array, "2 2 row"]]
"""For each term of means over the clip, its `sums` over a tile's own frames, and over all."""


def descend(
    geometry: BodyGeometry,
    tile: Tile,
    state: State,
    weights: dict[str, Float[Array, ""]],
    schedule: Schedule,
    most_runs: Int[Array, ""],
) -> tuple[State, Sums]:
    """A stage: goes on until the tile has converged, or has made `most_runs` more runs."""
    tile = tile.replace(problem=tile.problem.replace(geometry=geometry))
    problem, basis = tile.problem, tile.basis()
    last_run = jnp.minimum(state.runs + most_runs, schedule.runs)
    terms = TERMS | {term.name: term for term in tile.extra_terms}

    def run(carry: tuple[State, Sums]) -> tuple[State, Sums]:
        before, _ = carry
        with jax.named_scope("linearise"):
            shares = eased_in(problem, before.runs)
            weighted = {terms[name]: shares.get(name, 1.0) * w for name, w in weights.items()}
            local = Linearisation(problem, weighted, sample(basis, before.controls))
        after = schedule.run(tile, local, before).replace(runs=before.runs + 1)
        values, found = local.values(sample(basis, after.controls - before.controls)), {}
        for term in (TERMS[name] for name in state.elsewhere):
            (residual,) = term.residuals_of(problem, [values[each] for each in term.reads])
            found[term.name] = jnp.stack(
                [sums(residual, tile.owned), sums(residual, problem.timeline.mask)]
            )
        return after, found

    def goes_on(carry: tuple[State, Sums]) -> Values:
        return ~carry[0].converged & (carry[0].runs < last_run)

    none = {
        name: jnp.zeros((2, 2, *rows.shape), rows.dtype) for name, rows in state.elsewhere.items()
    }
    state, found = jax.lax.while_loop(goes_on, run, (state, none))
    return state.replace(tied=product("ck,ku->cu", tile.ties(), state.controls)), found
