"""Trains a flax network to correct the geometric copy, with mpxjax's energy as its only loss."""

import jax
import jax.numpy as jnp
import optax
from flax import nnx

import mpxjax
from mpxjax import energy


class Corrector(nnx.Module):
    """A small temporal convolution that adds to each frame's rotations and pelvis."""

    def __init__(self, rngs: nnx.Rngs) -> None:
        self.hidden = nnx.Conv(23 * 3, 32, kernel_size=5, rngs=rngs)
        self.out = nnx.Linear(32, 24 * 3, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, rotations: jax.Array, root: jax.Array) -> tuple[jax.Array, jax.Array]:
        features = nnx.gelu(self.hidden(rotations.reshape(len(root), -1)))
        change = 0.1 * self.out(features).reshape(len(root), 24, 3)
        return rotations + change[:, :23], root + change[:, 23]


def loss(network: Corrector, problems: energy.Problem) -> jax.Array:
    def of_one(problem: energy.Problem) -> jax.Array:
        rotations, root = network(problem.copy_rotations, problem.copy_root)
        return energy.total(problem, energy.pose(problem, rotations, root), energy.PAPER)

    return jax.vmap(of_one)(problems).mean()


@nnx.jit
def train_step(network: Corrector, optimiser: nnx.Optimizer, problems: energy.Problem) -> jax.Array:
    value, gradients = nnx.value_and_grad(loss)(network, problems)
    optimiser.update(network, gradients)
    return value


def train(steps: int = 20) -> list[float]:
    walk = mpxjax.demo_clip("walk")
    one_stride = mpxjax.make_clip(walk.rotations[:40], walk.root[:40], walk.fps, walk.body)
    bodies = [mpxjax.load_body(name) for name in ("grid_h03_g07", "grid_h08_g07")]
    problems = [energy.make_problem(one_stride, body) for body in bodies]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *problems)

    network = Corrector(nnx.Rngs(0))
    optimiser = nnx.Optimizer(network, optax.adam(3e-3), wrt=nnx.Param)
    return [float(train_step(network, optimiser, batch)) for _ in range(steps)]


if __name__ == "__main__":
    losses = train()
    print(f"The energy fell from {losses[0]:.1f} to {losses[-1]:.1f}.")
