"""The geometric copy that results are compared with.

It is an input to the judge and not a measure, so this module alone reads the solver's geometry.
"""

import numpy as np

from mpxjax.body.body import Body
from mpxjax.motion.clip import Clip
from mpxjax.motion.kinematics import UP, RootPath, pose_body


def copy_root(clip: Clip, body: Body) -> RootPath:
    """`energy.make_problem(clip, body).copy_root`, in float64 and with nothing to compile."""
    performer, target = clip.body.measures, body.measures
    stride = float(target.leg_m) / float(performer.leg_m)
    rise = float(target.hip_height_m) / float(performer.hip_height_m)
    root = np.asarray(clip.root)
    start = np.append(root[np.argmax(clip.mask), :UP], 0.0)
    root = (root - start - [0.0, 0.0, float(clip.support.floor)]) * [stride, stride, rise] + start
    grounded = np.asarray(clip.mask) & np.asarray(clip.support.grounded)
    copy = pose_body(body.geometry, np.asarray(clip.rotations)[grounded], root[grounded])
    return root - [0.0, 0.0, np.median(copy.lowest())]
