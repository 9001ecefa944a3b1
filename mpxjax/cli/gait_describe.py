"""Write a table of 27 gait descriptors for each clip."""

from mpxjax.cli import capture_flags
from mpxjax.cli.flags import Flags, flag
from mpxjax.gait.descriptors import describe
from mpxjax.gait.study import DESCRIPTION_COLUMNS, write_descriptions
from mpxjax.io import ownership
from mpxjax.io.files import user_path

FLAGS = [*capture_flags.FLAGS, flag("out", str, "gait.csv", "The table to write.")]


def run(values: Flags) -> int:
    is_named = bool(values["out"].present)
    out = ownership.check_table(user_path(values.out), DESCRIPTION_COLUMNS, is_named)
    clips = capture_flags.Clips(values)
    captures = clips.read(clips.entries, describe)
    if captures:
        write_descriptions(out, captures)
        moving = sum(bool(each.kept.strides) for each in captures)
        print(f"{moving} of {len(captures)} clips have strides.\n\nWrote {out}")
    return int(bool(clips.refusals))
