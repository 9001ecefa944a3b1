"""The choices that make a method: a preset's weights, changes to them, and a solver."""

import contextlib
import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence

from mpxjax._errors import InputError
from mpxjax.energy.aims import FLESH_CM
from mpxjax.energy.objective import PAPER, REFINED, TERMS
from mpxjax.energy.problem import LEAN_SLOPES, LeanSlopes
from mpxjax.solve.adam import Adam
from mpxjax.solve.descent import Schedule
from mpxjax.solve.lbfgs import Lbfgs

METHOD_VERSION = 1
"""Goes up with any change that moves results by more than rounding. A folder holds one version."""

PRESETS = {"refined": (REFINED, "lbfgs"), "paper": (PAPER, "adam")}
"""The weights of each, and its usual solver."""
DEFAULT_PRESET = "refined"
SOLVERS: dict[str, Schedule] = {"lbfgs": Lbfgs(), "adam": Adam()}

STEEPEST_LEAN_SLOPE = 2000.0

_MOST_WEIGHT = 1e6
_MEANS_OVER_TIME = {"effort", "lean"}


@dataclasses.dataclass(frozen=True)
class Method:
    preset: str
    weights: dict[str, float]
    solver: str
    lean_slopes: LeanSlopes

    @property
    def schedule(self) -> Schedule:
        return SOLVERS[self.solver]

    @property
    def is_local(self) -> bool:
        """Whether every term looks at a few neighbouring frames alone."""
        return not _MEANS_OVER_TIME & set(self.weights)

    @property
    def penetration_slack_cm(self) -> float:
        """How far a result's `pen_max` may pass its copy's before the attempt counts as failed."""
        if self.weights.get("penetration", 0.0) > 0:
            return 0.0
        # `pen_max` measures rigid blocks. `clearance` follows the skin, and lets flesh give.
        return 2 * FLESH_CM if self.weights.get("clearance", 0.0) > 0 else math.inf

    @property
    def settles_feet(self) -> bool:
        return self.weights.get("footing", 0.0) > 0


def choose_method(
    preset: str = DEFAULT_PRESET,
    weights: Mapping[str, float] | None = None,
    solver: str | None = None,
    lean_slopes: Sequence[float] = LEAN_SLOPES,
) -> Method:
    """`weights` change the preset's, and may add terms of the other preset."""
    _check_known("preset", preset, PRESETS)
    defaults, usual_solver = PRESETS[preset]
    solver = usual_solver if solver is None else solver
    _check_known("solver", solver, SOLVERS)
    chosen = {**defaults, **(weights or {})}
    for name, weight in chosen.items():
        _check_known("term", name, TERMS)
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) <= _MOST_WEIGHT):
            raise InputError(
                f"the weight of {name} is {weight!r}. Give a number from 0 to {_MOST_WEIGHT:g}."
            )
    ordered = {name: float(chosen[name]) for name in TERMS if name in chosen}
    return Method(preset, ordered, solver, _checked_slopes(lean_slopes))


def _checked_slopes(given: Sequence[float]) -> LeanSlopes:
    with contextlib.suppress(TypeError, ValueError):
        forward, side = map(float, given)
        if abs(forward) <= STEEPEST_LEAN_SLOPE >= abs(side) and not isinstance(given, str):
            return forward, side
    raise InputError(
        f"the lean slopes are {given!r}. Give forward and side in degrees a metre, "
        f"such as 150,65, each within ±{STEEPEST_LEAN_SLOPE:g}."
    )


def _check_known(kind: str, name: str, known: Mapping[str, object]) -> None:
    if name not in known:
        raise InputError(f"no {kind} is called {name!r}. Choose from {', '.join(known)}.")
