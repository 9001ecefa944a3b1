"""The retargeting objective as pure JAX functions, for use as a loss in other code.

>>> import mpxjax
>>> from mpxjax import energy
>>> problem = energy.make_problem(mpxjax.demo_clip("walk"), mpxjax.load_body("1.85m:99kg"))
>>> pose = energy.pose(problem, problem.copy_rotations, problem.copy_root)
>>> round(float(energy.fidelity(problem, pose)), 6)
0.0
>>> bool(energy.total(problem, pose, weights=energy.PAPER) > 0)
True

Everything here works under `jit`, `vmap`, `grad` and `jvp`. `docs/energy.md` has the formulas.
"""

from mpxjax.energy.objective import PAPER, terms, total
from mpxjax.energy.posing import Controls, Pose, joint_positions, pose, spline_pose, zero_controls
from mpxjax.energy.problem import Problem, make_problem
from mpxjax.energy.published import (
    anchor,
    balance,
    effort,
    fidelity,
    ground,
    lean,
    limits,
    penetration,
    slide,
    smooth,
    stance,
)

__all__ = [
    "PAPER",
    "Controls",
    "Pose",
    "Problem",
    "anchor",
    "balance",
    "effort",
    "fidelity",
    "ground",
    "joint_positions",
    "lean",
    "limits",
    "make_problem",
    "penetration",
    "pose",
    "slide",
    "smooth",
    "spline_pose",
    "stance",
    "terms",
    "total",
    "zero_controls",
]
