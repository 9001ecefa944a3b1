"""Opening files, writing them whole, and naming the file in an error."""

import contextlib
import io
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from mpxjax._errors import InputError

Content = Path | bytes
"""A file on disk, or a member of an archive."""


def user_path(given: str | os.PathLike[str]) -> Path:
    """A shell does not expand `~` after `--flag=`. An unknown user's stays as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 (the method raises instead)


@contextlib.contextmanager
def opened(content: Content) -> Iterator[BinaryIO]:
    if isinstance(content, bytes):
        yield io.BytesIO(content)
        return
    if not content.is_file():
        raise InputError("there is no such file. Check the path.")
    try:
        with content.open("rb") as stream:
            yield stream
    except OSError as error:
        raise InputError(f"it cannot be read ({error.strerror}). Check the file.") from None


@contextlib.contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that appears at `path` complete or not at all, even beside other writers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with whole_file(path) as stream:
        stream.write(text.encode(errors="backslashreplace"))


@contextlib.contextmanager
def about(subject: object) -> Iterator[None]:
    """Starts the message of any `InputError` with what it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None
