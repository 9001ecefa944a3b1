"""Keeps on the floor what lies on it in the source."""

import numpy as np

from mpxjax.energy.problem import Problem, Source
from mpxjax.energy.skin import lowest_of_halves, lowest_skin, reach_cm
from mpxjax.energy.term import Residual, Residuals, term
from mpxjax.geometry.arrays import Values


def _study(source: Source) -> Values:
    geometry, joints = source.problem.geometry, source.pose.joints
    return reach_cm(source.tiler.map_frames(lowest_of_halves, geometry, joints))


@term(lowest_skin, study=_study)
def resting(problem: Problem, highest_cm: Values, lowest_cm: Values) -> Residuals:
    """Height of hands, knees and whatever else but feet lies on the floor in the source, in cm²."""
    counts = np.ones((len(lowest_cm), 1, 1))
    counts[problem.geometry.skeleton.blocks_named("foot")] = 0.0
    yield Residual(lowest_cm - highest_cm, counts, one_sided=True)
