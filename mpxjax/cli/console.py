"""Log lines for a terminal."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from tqdm import tqdm

log = logging.getLogger("mpxjax")


class _AboveProgressBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        write = tqdm.write if sys.stderr.isatty() else print
        write(one_line(record.getMessage()), file=sys.stderr)


@contextlib.contextmanager
def logging_to_terminal() -> Iterator[None]:
    handler, level, propagate = _AboveProgressBar(), log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


def one_line(message: str) -> str:
    """Shows control characters, which a file's name may hold, instead of obeying them."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
