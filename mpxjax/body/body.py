"""A named body of some model."""

from flax import struct
from jaxtyping import Float

from mpxjax.body.geometry import BodyGeometry
from mpxjax.body.measures import Measures
from mpxjax.body.model import BodyModel
from mpxjax.geometry.arrays import Values


class Body(struct.PyTreeNode):
    """A body that motion can be moved onto. Get one from `mpxjax.load_body`."""

    name: str = struct.field(pytree_node=False)
    model: BodyModel = struct.field(pytree_node=False)
    betas: Float[Values, "beta"]
    """Shape coefficients, which float32 holds exactly."""
    rest_joints: Float[Values, "joint 3"] = struct.field(repr=False)
    """The 55 joints in the model's rest pose, in metres, +Y up."""
    geometry: BodyGeometry = struct.field(repr=False)
    """The arrays that the energy uses. Their layout is private."""

    @property
    def measures(self) -> Measures:
        """`height_m`, `mass_kg`, `leg_m`, `hip_width_m` and `hip_height_m`."""
        return self.geometry.measures
