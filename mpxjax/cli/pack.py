"""Pack an output folder as a release, with one archive for each body and format."""

from mpxjax._errors import InputError
from mpxjax.cli import progress, stored_flags
from mpxjax.cli.console import log
from mpxjax.cli.flags import Flags, flag
from mpxjax.io.files import user_path
from mpxjax.runtime.devices import usable_cores
from mpxjax.store.layout import formats_named
from mpxjax.store.release import Packing

OPERANDS = "OUT"


FLAGS = [
    flag("to", str, None, "The release's folder."),
    flag("formats", list, None, "Any of the output's, and h5. Default: the output's."),
    flag("overwrite", bool, False, "Replace a release there."),
    stored_flags.MODEL,
]


def run(values: Flags, operands: list[str]) -> int:
    if values.to is None:
        raise InputError("give the release's folder as --to.")
    stored, to = stored_flags.stored_output(values, operands), user_path(values.to)
    formats = formats_named(values.formats or stored.config.formats)
    packing = Packing(stored, to, formats, values.overwrite)
    try:
        list(progress.bar(len(packing.steps), "files", packing.run(usable_cores())))
    except InputError as error:
        log.error("%s No release was made; mpxjax verify lists every fault.", error)
        return 1
    size = progress.in_units(sum(path.stat().st_size for path in to.rglob("*") if path.is_file()))
    print(f"Packed {len(stored.manifest['clip'])} pairs into {to} ({size}).")
    return 0
