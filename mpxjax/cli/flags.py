"""A command's flags, as values that it lists in `FLAGS`, over absl's parser."""

import functools
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from absl import flags

from mpxjax._errors import InputError

Flags = flags.FlagValues
Flag = Callable[..., object]

_KINDS: dict[object, Flag] = {
    str: flags.DEFINE_string,
    list: flags.DEFINE_list,
    bool: flags.DEFINE_boolean,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
}


def flag(name: str, kind: type | tuple[str, ...], default: object, text: str, **more: Any) -> Flag:
    """`kind` is a type, or the choices. `more` goes to absl."""
    define = _KINDS.get(kind) or functools.partial(flags.DEFINE_enum, enum_values=kind)
    return functools.partial(define, name, default, help=text, **more)


def registry(wanted: Iterable[Flag]) -> Flags:
    """One of its own keeps these flags out of any program that imports mpxjax."""
    values = Flags()
    for define in wanted:
        define(flag_values=values)
    return values


def parse(values: Flags, command: str, arguments: Sequence[str]) -> list[str]:
    """Sets the values, and gives the operands."""
    try:
        _, *operands = values([command, *arguments])
    except flags.Error as error:
        raise InputError(f"{str(error).rstrip('.?')}. See mpxjax {command} --help.") from None
    for name in filter(lambda name: values[name].present, values):
        if values[name].present > 1:
            raise InputError(f"--{name} is given twice. Give it once, with commas in a list.")
        # An unset shell variable must not turn into the demo, or the built-in model.
        if isinstance(value := values[name].value, str | list) and not any(value):
            raise InputError(f"--{name} is empty. Give a value, or leave the flag out.")
    return operands


def describe(each: flags.Flag) -> str:
    default = f" (default: {each.default_unparsed})" if each.default else ""
    text = textwrap.indent(textwrap.fill(each.help + default, 74), " " * 6)
    return f"  --{each.name}\n{text}"
