"""Log lines and help text for a terminal."""

import contextlib
import logging
import sys
import textwrap
from collections.abc import Iterator

from absl import flags
from tqdm import tqdm


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write = tqdm.write if sys.stderr.isatty() else print
        write(one_line(record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def logging_to_terminal() -> Iterator[None]:
    logger, handler = logging.getLogger("mpxjax"), _AboveProgressBar()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def one_line(message: str) -> str:
    """Shows control characters, which a file's name may hold, instead of obeying them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)


def describe_flags(values: flags.FlagValues) -> str:
    entries = []
    for name in values:
        flag = values[name]
        default = f" (default: {flag.default_unparsed})" if flag.default else ""
        text = textwrap.fill(
            flag.help + default, 80, initial_indent=" " * 6, subsequent_indent=" " * 6
        )
        entries.append(f"  --{name}\n{text}")
    return "\n".join(entries)
