"""The `mpxjax` command: picks a subcommand, and turns faults into one line and an exit status."""

import importlib
import sys
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from absl import flags

from mpxjax._errors import InputError
from mpxjax._version import VERSION
from mpxjax.cli import console, signals

# Each is a module of this package, which is imported only to be run.
_COMMANDS = {
    "retarget": "Move clips onto bodies of other shapes, and write them as a dataset.",
    "inspect": "Show how a motion file is read, without solving anything.",
    "view": "Play an output folder's results in the browser, or write one clip as an offline page.",
    "render": "Draw source, copy and result as a contact sheet (.png) or an animation (.gif).",
    "report": "Write one HTML page on the quality of an output folder.",
    "evaluate": "Score an output folder on the skinned mesh.",
    "pack": "Pack an output folder as a release, with one archive for each body and format.",
    "verify": "Check an output folder or a release for missing or damaged clips.",
    "gait describe": "Write a table of 27 gait descriptors for each clip.",
    "gait attribute": ("Find which differences in gait between performers belong to their bodies."),
    "persona train": "Train a persona extractor and recogniser on labelled clips.",
    "persona score": (
        "Measure persona recognition on held-out clips and their retargeted versions."
    ),
}
_HELP = {"--help", "-h"}
_FAILED, _WRONG_CALL, _INTERRUPTED, _TERMINATED = 1, 2, 130, 143


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with signals.ending_on_signals(), console.logging_to_terminal():
            return _choose(*(sys.argv[1:] if arguments is None else arguments) or ["--help"])
    except InputError as error:
        return _fail(str(error), _WRONG_CALL)
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.", _FAILED)
    except BrokenExecutor:
        return _fail("A worker was killed, perhaps for lack of memory. Use fewer cores.", _FAILED)
    except KeyboardInterrupt as stop:
        status = _TERMINATED if isinstance(stop, signals.Terminated) else _INTERRUPTED
        return _fail("Interrupted. What was finished is kept.", status)


def _choose(name: str, *rest: str) -> int:
    if name == "--version":
        print(f"mpxjax {VERSION}")
        return 0
    family = [known for known in _COMMANDS if known.startswith(f"{name} ")]
    if family and rest and rest[0] not in _HELP:
        return _run(f"{name} {rest[0]}", rest[1:])
    if family or name in _HELP:
        print("Usage: mpxjax COMMAND [--flag=value ...]\n")
        for known in family or _COMMANDS:
            print(f"  {known:15} {_COMMANDS[known]}")
        print("\nmpxjax COMMAND --help lists a command's flags.")
        return 0
    return _run(name, rest)


def _run(name: str, arguments: Sequence[str]) -> int:
    if name not in _COMMANDS:
        raise InputError(f"no command is called {name!r}. Choose from {', '.join(_COMMANDS)}.")
    command = importlib.import_module(f"mpxjax.cli.{name.replace(' ', '_')}")
    # A registry of its own keeps these flags out of any program that imports mpxjax.
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP & set(arguments):
        print(f"Usage: mpxjax {name} [--flag=value ...] {command.OPERANDS}\n\n{_COMMANDS[name]}\n")
        print(console.describe_flags(values))
        return 0
    try:
        _, *operands = values([name, *arguments])
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.?')}. See mpxjax {name} --help.") from None
    for flag in map(values.__getitem__, values):
        if flag.present > 1:
            raise InputError(f"--{flag.name} is given twice. Give it once, with commas in a list.")
        # An unset shell variable must not turn into the demo, or the built-in model.
        if flag.present and (
            flag.value == "" or (isinstance(flag.value, list) and not any(flag.value))
        ):
            raise InputError(f"--{flag.name} is empty. Give a value, or leave the flag out.")
    if operands and not command.OPERANDS:
        raise InputError(f"{operands[0]!r} is no flag. Write --flag=value, with commas in a list.")
    return command.run(values, operands)


def _fail(message: str, status: int) -> int:
    print(console.one_line(message), file=sys.stderr)
    return status
