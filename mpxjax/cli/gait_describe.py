"""Write a table of 27 gait descriptors for each clip."""

from absl import flags

from mpxjax.cli import capture_flags
from mpxjax.gait.descriptors import describe
from mpxjax.gait.study import DESCRIPTION_COLUMNS, write_descriptions
from mpxjax.io.files import user_path

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    capture_flags.define(values)
    flags.DEFINE_string("out", "gait.csv", "The table to write.", flag_values=values)


def run(values: flags.FlagValues, operands: list[str]) -> int:
    is_named = bool(values["out"].present)
    out = capture_flags.check_table(user_path(values.out), DESCRIPTION_COLUMNS, is_named)
    clips = capture_flags.Clips(values)
    captures = clips.read(clips.entries, describe)
    if captures:
        write_descriptions(out, captures)
        moving = sum(bool(each.kept.strides) for each in captures)
        print(f"{moving} of {len(captures)} clips have strides.\n\nWrote {out}")
    return int(bool(clips.refusals))
