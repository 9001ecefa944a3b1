"""The flags that say how to read clips, which every command that takes motion shares."""

import functools

from absl import flags

from mpxjax.body.model import BodyModel
from mpxjax.io.bodies import load_body
from mpxjax.io.files import user_path
from mpxjax.io.reading import Reading, read_skeleton_map
from mpxjax.motion.skeletons.measuring import METRES_PER_UNIT
from mpxjax.motion.up_axis import UP_AXES


def define(values: flags.FlagValues) -> None:
    text = functools.partial(flags.DEFINE_string, default=None, flag_values=values)
    rate = functools.partial(flags.DEFINE_float, default=None, flag_values=values)

    text("model", help="SMPLX_NEUTRAL.npz or its folder. Default: $MPXJAX_MODEL, or the open body.")
    rate("fps", help="Resample to this frame rate.")
    flags.DEFINE_integer("stride", 1, "Keep one frame in so many.", flag_values=values)
    rate("source_fps", help="The files' frame rate, in place of what they say.")
    flags.DEFINE_enum(
        "up_axis",
        None,
        UP_AXES,
        "The files' up axis, y or z.",
        flag_values=values,
        case_sensitive=False,
    )
    text("units", help=f"Of BVH files: {', '.join(METRES_PER_UNIT)}, or the metres in one unit.")
    text("skeleton_map", help='A JSON file that names BVH joints: {"left_knee": "LeftLeg", ...}.')
    text("source_body", help="The performer's body, written as for --bodies.")
    text("source_model", help="The model file or folder for betas that are not neutral SMPL-X.")


def reading(values: flags.FlagValues, model: BodyModel) -> Reading:
    return Reading(
        model=model,
        source_body=load_body(values.source_body, model=model) if values.source_body else None,
        source_model=user_path(values.source_model).absolute() if values.source_model else None,
        source_fps=values.source_fps,
        up_axis=values.up_axis,
        units=values.units,
        skeleton_map=read_skeleton_map(user_path(values.skeleton_map))
        if values.skeleton_map
        else {},
        fps=values.fps,
        stride=values.stride,
    )
