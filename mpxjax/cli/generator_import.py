"""Convert a text-to-motion checkpoint of MDM into a generator."""

from mpxjax._errors import InputError
from mpxjax.cli.console import log
from mpxjax.cli.flags import Flags, flag
from mpxjax.io.files import user_path
from mpxjax.runtime.devices import use_cpu_only

OPERANDS = "MODEL.pt"

FLAGS = [
    flag("mean", str, None, "HumanML3D's Mean.npy."),
    flag("std", str, None, "HumanML3D's Std.npy."),
    flag("out", str, "mdm.npz", "The generator to write."),
]


def run(values: Flags, operands: list[str]) -> int:
    # Only now, so that --help loads no JAX.
    from mpxjax.generator import checkpoint
    from mpxjax.generator.mdm import import_mdm

    if len(operands) != 1:
        raise InputError("give one checkpoint: MDM's model*.pt, with its args.json beside it.")
    if not (values.mean and values.std):
        raise InputError("give --mean and --std: the Mean.npy and Std.npy of HumanML3D.")
    out = checkpoint.check_out(user_path(values.out), is_named=bool(values["out"].present))
    use_cpu_only()
    generator = import_mdm(operands[0], values.mean, values.std)
    checkpoint.save(generator, out)
    size = generator.architecture
    log.info("Wrote %s: an MDM of %d blocks, %d wide.", out, size.blocks, size.width)
    return 0
