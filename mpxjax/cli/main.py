"""The `mpxjax` command: picks a subcommand, and turns faults into one line and an exit status."""

import contextlib
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor

from absl import flags

from mpxjax._errors import InputError
from mpxjax._version import VERSION
from mpxjax.cli import (
    console,
    evaluate,
    gait_attribute,
    gait_describe,
    inspect,
    pack,
    persona_score,
    persona_train,
    render,
    report,
    retarget,
    verify,
    view,
)

_COMMANDS = {
    "retarget": retarget,
    "inspect": inspect,
    "view": view,
    "render": render,
    "report": report,
    "evaluate": evaluate,
    "pack": pack,
    "verify": verify,
    "gait describe": gait_describe,
    "gait attribute": gait_attribute,
    "persona train": persona_train,
    "persona score": persona_score,
}
_HELP = {"--help", "-h"}
_FAILED, _WRONG_CALL, _INTERRUPTED, _TERMINATED = 1, 2, 130, 143


class _Terminated(KeyboardInterrupt):
    """A scheduler's SIGTERM, which ends a command as Ctrl-C does."""


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name == "--version":
        print(f"mpxjax {VERSION}")
        return 0
    family = [known for known in _COMMANDS if known.startswith(f"{name} ")]
    if family and rest and rest[0] not in _HELP:
        name = f"{name} {rest.pop(0)}"
    elif family or name in _HELP:
        print("Usage: mpxjax COMMAND [--flag=value ...]\n")
        for known in family or _COMMANDS:
            print(f"  {known:15} {_COMMANDS[known].__doc__}")
        print("\nmpxjax COMMAND --help lists a command's flags.")
        return 0
    try:
        with console.logging_to_terminal(), _ending_on_sigterm():
            return _run(name, rest)
    except InputError as error:
        return _fail(str(error), _WRONG_CALL)
    except OSError as error:
        return _fail(f"{error}. Check the path, its permissions and the free space.", _FAILED)
    except BrokenExecutor:
        return _fail("A worker was killed, perhaps for lack of memory. Use fewer cores.", _FAILED)
    except KeyboardInterrupt as stop:
        status = _TERMINATED if isinstance(stop, _Terminated) else _INTERRUPTED
        return _fail("Interrupted. What was finished is kept.", status)


@contextlib.contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    def stop(*_: object) -> None:
        raise _Terminated

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, stop))
        yield


def _run(name: str, arguments: list[str]) -> int:
    if name not in _COMMANDS:
        raise InputError(f"no command is called {name!r}. Choose from {', '.join(_COMMANDS)}.")
    command = _COMMANDS[name]
    # A registry of its own keeps these flags out of any program that imports mpxjax.
    values = flags.FlagValues()
    command.define_flags(values)
    if _HELP & set(arguments):
        print(f"Usage: mpxjax {name} [--flag=value ...] {command.OPERANDS}\n\n{command.__doc__}\n")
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
