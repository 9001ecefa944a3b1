"""The five measures of a body that `bodies.csv` lists."""

import numpy as np

from mpxjax._pytree import Node
from mpxjax.body.anatomy import ANKLES, HIPS, KNEES, PELVIS, TOES
from mpxjax.body.model import REST_UP, Betas, BodyModel
from mpxjax.geometry import mesh

DENSITY_KG_M3 = 1000.0


class Measures(Node):
    """A body's size, taken in the rest pose. One-sided measures are of the left side."""

    height_m: float
    """The mesh's vertical extent."""
    mass_kg: float
    """The mesh's volume at the density of water."""
    leg_m: float
    """Thigh plus shank."""
    hip_width_m: float
    """Between the hip joints."""
    hip_height_m: float
    """From the pelvis down to the toe joint."""


def measure(model: BodyModel, betas: Betas) -> Measures:
    vertices, joints = model.rest_pose(betas)
    hip, knee, ankle, toe = joints[[HIPS[0], KNEES[0], ANKLES[0], TOES[0]]]
    return Measures(
        height_m=float(np.ptp(vertices[:, REST_UP])),
        mass_kg=DENSITY_KG_M3 * float(mesh.tetrahedra(model.shell.solid(vertices)).sum()),
        leg_m=float(np.linalg.norm(knee - hip) + np.linalg.norm(ankle - knee)),
        hip_width_m=float(np.linalg.norm(hip - joints[HIPS[1]])),
        hip_height_m=float((joints[PELVIS] - toe)[REST_UP]),
    )
