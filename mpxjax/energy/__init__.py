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

from mpxjax.energy.objective import PAPER, REFINED, terms, total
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
from mpxjax.energy.refined import (
    clearance,
    floor,
    footing,
    manner,
    posture,
    resting,
    stability,
    steadiness,
    touch,
)

__all__ = [
    "PAPER",
    "REFINED",
    "Controls",
    "Pose",
    "Problem",
    "anchor",
    "balance",
    "clearance",
    "effort",
    "fidelity",
    "floor",
    "footing",
    "ground",
    "joint_positions",
    "lean",
    "limits",
    "make_problem",
    "manner",
    "penetration",
    "pose",
    "posture",
    "resting",
    "slide",
    "smooth",
    "spline_pose",
    "stability",
    "stance",
    "steadiness",
    "terms",
    "total",
    "touch",
    "zero_controls",
]
