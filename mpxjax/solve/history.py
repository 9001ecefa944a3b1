"""How each term falls during one solve. The solver itself records nothing."""

import numpy as np
from jaxtyping import Float

from mpxjax.body.body import Body
from mpxjax.motion.clip import Clip
from mpxjax.solve import engine, program
from mpxjax.solve.method import Method
from mpxjax.solve.padding import pad
from mpxjax.solve.runner import first_device


def weighted_residuals(
    clip: Clip, body: Body, method: Method
) -> tuple[np.ndarray, dict[str, Float[np.ndarray, "record"]]]:
    """Solves the pair again. Gives step numbers from zero, and each exact weighted term at them.

    All windows advance together, one run of steps at a time.
    """
    runner, weights, schedule = first_device(), method.weights, method.schedule
    source, geometry = runner.stack(
        [(engine.analyse_clip(clip, pad(clip.take), runner), body.geometry)]
    )
    problem, knots = runner.run(program.prepare, (source, geometry), method.lean_slopes)
    windows, starts = engine.windows_of(clip, method)
    cuts = {at: runner.run(program.cut, (problem,), at, schedule, windows=windows) for at in starts}

    def record() -> dict[str, np.ndarray]:
        measured = runner.run(program.residuals, (problem, geometry, knots), weights)
        return runner.unstack(measured, [0])[0]

    records = [record()]
    while not all(np.all(state.done) for _, state in cuts.values()):
        for start, (window, state) in cuts.items():
            inputs = window, geometry, state
            state = runner.run(program.descend, inputs, weights, schedule, len(records))
            knots = runner.run(program.join, (knots, state.knots), start, windows=windows)
            cuts[start] = window, state
        records.append(record())
    steps = schedule.steps_per_run * np.arange(len(records))
    return steps, {name: np.array([each[name] for each in records]) for name in weights}
