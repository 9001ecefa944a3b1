"""Moves human motion onto bodies of other shapes.

>>> import mpxjax
>>> result = mpxjax.retarget(mpxjax.demo_clip("walk"), mpxjax.load_body("1.85m:99kg"))
>>> result.status, result.rotations.shape
('optimised', (144, 55, 3))
"""

from mpxjax import energy
from mpxjax._errors import InputError
from mpxjax._version import VERSION as __version__  # noqa: N811
from mpxjax.body.body import Body
from mpxjax.body.model import BodyModel
from mpxjax.io.bodies import load_body
from mpxjax.io.clips import demo_clip, load_clip
from mpxjax.io.exports import save
from mpxjax.io.features import from_humanml3d, to_humanml3d
from mpxjax.io.models import load_model
from mpxjax.io.samples import Sample
from mpxjax.motion.clip import Clip, make_clip
from mpxjax.solve.engine import retarget
from mpxjax.solve.result import Result
from mpxjax.store.access import Dataset, open_dataset
from mpxjax.view.page import show

__all__ = [
    "Body",
    "BodyModel",
    "Clip",
    "Dataset",
    "InputError",
    "Result",
    "Sample",
    "__version__",
    "demo_clip",
    "energy",
    "from_humanml3d",
    "load_body",
    "load_clip",
    "load_model",
    "make_clip",
    "open_dataset",
    "retarget",
    "save",
    "show",
    "to_humanml3d",
]
