"""What the commands that read an output folder share."""

from absl import flags

from mpxjax._errors import InputError
from mpxjax.io.files import user_path
from mpxjax.io.models import load_model
from mpxjax.store.reader import StoredOutput

_USUAL_BODIES = 4


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("clip", None, "A clip's name in the manifest.", flag_values=values)
    flags.DEFINE_list("bodies", None, "Bodies' names in the manifest.", flag_values=values)
    define_model(values)


def define_model(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "model", None, "The model that made the results, if not the open body.", flag_values=values
    )


def stored_output(values: flags.FlagValues, operands: list[str]) -> StoredOutput:
    if len(operands) != 1:
        raise InputError("give one folder: the --out of mpxjax retarget.")
    return StoredOutput(user_path(operands[0]), load_model(values.model))


def chosen(values: flags.FlagValues, stored: StoredOutput) -> tuple[str, list[str]]:
    """By default, the first clip, and a few bodies from across its list."""
    if not len(stored.manifest["clip"]):
        raise InputError(f"{stored.path} holds no results. See its refused.csv.")
    clip = values.clip or stored.manifest["clip"][0]
    available = stored.bodies_of(clip)
    count = min(_USUAL_BODIES, len(available))
    spread = [
        available[index * (len(available) - 1) // max(count - 1, 1)] for index in range(count)
    ]
    return clip, values.bodies or spread
