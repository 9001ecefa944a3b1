"""Compares `paper`'s final energy with that of plain Adam, which looks up every pair in every step.

python benchmarks/sparse_search.py --motions=FOLDER --body=grid_h08_g07
"""

import argparse
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax

import mpxjax
from mpxjax import energy
from mpxjax.solve.adam import Adam

FRAMES = 144
MOST_RATIO = 1.1


@jax.jit
def final_energies(problem: energy.Problem) -> tuple[jax.Array, jax.Array]:
    """Of `optimise`, and of the same steps on the exact energy of the whole clip."""
    steps = Adam().runs * Adam.steps_per_run
    adam = optax.adam(optax.cosine_decay_schedule(Adam().step_size, steps))

    def loss(controls: energy.Controls) -> jax.Array:
        return energy.total(problem, energy.spline_pose(problem, controls))

    def step(carry: tuple[Any, Any], _: None) -> tuple[tuple[Any, Any], None]:
        update, state = adam.update(jax.grad(loss)(carry[0]), carry[1])
        return (optax.apply_updates(carry[0], update), state), None

    zero = energy.zero_controls(problem)
    (controls, _), _ = jax.lax.scan(step, (zero, adam.init(zero)), length=steps)
    ours = mpxjax.optimise(problem, energy.PAPER, solver="adam").pose
    return energy.total(problem, ours), loss(controls)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True, type=Path)
    parser.add_argument("--body", default="grid_h08_g07")
    options = parser.parse_args()
    ratios = []
    for clip in map(mpxjax.load_clip, sorted(options.motions.glob("*.npz"))):
        if clip.frames < FRAMES:
            continue
        start = mpxjax.make_clip(clip.rotations[:FRAMES], clip.root[:FRAMES], clip.fps, clip.body)
        sparse, exact = final_energies(energy.make_problem(start, mpxjax.load_body(options.body)))
        ratios.append(float(sparse / exact))
        print(f"{clip.name:48} sparse {sparse:8.3f}  exact {exact:8.3f}  ratio {ratios[-1]:.3f}")
    print(f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    return 0 if max(ratios) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
