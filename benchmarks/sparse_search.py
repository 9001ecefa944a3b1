"""Compares the sparse solve's final energy with that of the exact solve on the same steps.

python benchmarks/sparse_search.py --motions=FOLDER --body=grid_h08_g07
"""

import argparse
import sys
from pathlib import Path

import jax
import numpy as np
from direct import ExactAdam

import mpxjax
from mpxjax import energy
from mpxjax.solve import descent, padding
from mpxjax.solve.adam import Adam
from mpxjax.solve.knots import pose_of
from mpxjax.solve.runner import compiler_options

FRAMES = 144
MOST_RATIO = 1.1


def final_energy(problem: energy.Problem, adam: Adam) -> jax.Array:
    state = descent.descend(problem, descent.start(problem, adam), energy.PAPER, adam, adam.steps)
    return energy.total(problem, pose_of(problem, state.knots))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--motions", required=True, type=Path)
    parser.add_argument("--body", default="grid_h08_g07")
    options = parser.parse_args()
    solve = jax.jit(final_energy, compiler_options=compiler_options("cpu"))
    ratios = []
    for path in sorted(options.motions.glob("*.npz")):
        clip = mpxjax.load_clip(path)
        start = padding.pad(clip.take.at_frames(np.arange(min(FRAMES, clip.frames)))).take
        start = start.at_frames(np.arange(FRAMES))
        problem = energy.make_problem(clip.replace(take=start), mpxjax.load_body(options.body))
        sparse, exact = (solve(problem, kind) for kind in (Adam(), ExactAdam()))
        ratios.append(float(sparse / exact))
        print(f"{clip.name:48} sparse {sparse:8.3f}  exact {exact:8.3f}  ratio {ratios[-1]:.3f}")
    print(f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}")
    return 0 if max(ratios) <= MOST_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
