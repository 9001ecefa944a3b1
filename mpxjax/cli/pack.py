"""Pack an output folder as a release, with one archive for each body and format."""

import logging

from absl import flags

from mpxjax._errors import InputError
from mpxjax.cli import progress, stored_flags
from mpxjax.io.files import user_path
from mpxjax.runtime.devices import usable_cores
from mpxjax.store.layout import formats_named
from mpxjax.store.release import Packing

OPERANDS = "OUT"

_log = logging.getLogger(__name__)


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("to", None, "The release's folder.", flag_values=values)
    flags.DEFINE_list(
        "formats", None, "Any of the output's, and h5. Default: the output's.", flag_values=values
    )
    flags.DEFINE_boolean("overwrite", False, "Replace a release there.", flag_values=values)
    stored_flags.define_model(values)


def run(values: flags.FlagValues, operands: list[str]) -> int:
    if values.to is None:
        raise InputError("give the release's folder as --to.")
    stored, to = stored_flags.stored_output(values, operands), user_path(values.to)
    formats = formats_named(values.formats or stored.config.formats)
    packing = Packing(stored, to, formats, values.overwrite)
    try:
        with progress.bar(len(packing.steps), "files") as bar:
            for _ in packing.run(usable_cores()):
                bar.update()
    except InputError as error:
        _log.error("%s No release was made; mpxjax verify lists every fault.", error)
        return 1
    size = progress.in_units(sum(path.stat().st_size for path in to.rglob("*") if path.is_file()))
    print(f"Packed {len(stored.manifest['clip'])} pairs into {to} ({size}).")
    return 0
