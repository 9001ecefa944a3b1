"""Two linear solvers in plain array operations.

JAX's own call LAPACK on a CPU, whose batched kernels wait on the thread pool that they run in. Two
programs at once then deadlock a machine with few cores.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mpxjax.geometry.arrays import materialise, product

_PANEL_ROWS = 9

Chain = tuple[Array, Array, Array, Array]


def inverse_cholesky(matrices: Float[Array, "batch row row"]) -> Float[Array, "batch row row"]:
    """L⁻¹ for each positive definite L Lᵀ.

    It eliminates a panel of rows at a time. The columns that this clears take the rows of L⁻¹.
    """
    size = matrices.shape[-1]
    if size == 1:
        return jax.lax.rsqrt(matrices)
    panel = _PANEL_ROWS if size > _PANEL_ROWS and size % _PANEL_ROWS == 0 else 1
    columns = jnp.arange(size)[None, None]

    def eliminate(work: Array, first: Array) -> tuple[Array, Array]:
        rows = jax.lax.dynamic_slice_in_dim(work, first, panel, axis=1)
        corner = inverse_cholesky(jax.lax.dynamic_slice_in_dim(rows, first, panel, axis=2))
        rows = product("bij,bjc->bic", corner, rows)
        rows = materialise(jax.lax.dynamic_update_slice_in_dim(rows, corner, first, axis=2))
        later = columns >= first + panel
        cleared = jnp.where(later | (columns < first), work, 0.0)
        below = product("bir,bic->brc", jnp.where(later, rows, 0.0), rows)
        return cleared - below, jnp.where(later, 0.0, rows)

    _, panels = jax.lax.scan(eliminate, matrices, jnp.arange(0, size, panel))
    return panels.swapaxes(0, 1).reshape(matrices.shape)


def solve_chain(
    tethers: Float[Array, "*chain bead"],
    links: Float[Array, "*chain bead"],
    forces: Float[Array, "*chain bead"],
) -> Float[Array, "*chain bead"]:
    """Where beads come to rest that are tethered to zero, and each linked to the next by a spring.

    The last link must be zero. Each round of this cyclic reduction removes every bead's neighbours
    and links it to theirs. It subtracts no stiffnesses, so stiff links cost no precision.
    """

    def reduce(round_: Array, chain: Chain) -> Chain:
        tethers, before, after, forces = chain
        shares = jnp.stack(chain) / (tethers + before + after)[None]
        behind = before[None] * jnp.roll(shares, 1 << round_, axis=-1)
        ahead = after[None] * jnp.roll(shares, -(1 << round_), axis=-1)
        return tethers + behind[0] + ahead[0], behind[1], ahead[2], forces + behind[3] + ahead[3]

    rounds = (links.shape[-1] - 1).bit_length()
    start = tethers, jnp.roll(links, 1, axis=-1), links, forces
    tethers, _, _, forces = jax.lax.fori_loop(0, rounds, reduce, start)
    return forces / tethers
