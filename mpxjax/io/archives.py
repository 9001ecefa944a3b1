"""Reads the members of a `.tar.zst` in place, one at a time."""

import contextlib
import functools
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import zstandard

from mpxjax._errors import InputError

ENDING = ".tar.zst"
LARGEST_MEMBER_BYTES = 2**30
LARGEST_UNPACKED_BYTES = 2**36
MOST_MEMBERS = 1_000_000


def members(path: Path) -> Iterator[tuple[str, int, bytes]]:
    """Each plain file's name, place and content, in the archive's order.

    Raises:
        InputError: on reaching damage or a limit, after the members that come before it.
    """
    with reporting_damage(), contextlib.closing(_Unpacked(path)) as stream:
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], stream))
        for count, member in enumerate(archive):
            _check_size(member.size)
            if count >= MOST_MEMBERS or member.offset_data > LARGEST_UNPACKED_BYTES:
                raise InputError("it is over the limit of 64 GiB or a million files. Split it.")
            if member.isreg() and not member.issparse():
                place = member.offset_data
                yield member.name, place, stream.exactly(place, member.size)
        # tarfile takes the end of the data, or a bad header, for the end of the archive.
        if stream.last_read != bytes(tarfile.BLOCKSIZE):
            raise EOFError("it has no end marker")


def read_member(path: Path, place: int, size: int) -> bytes:
    """Members that are read in the archive's order cost one pass in all."""
    with reporting_damage():
        return _latest(path, path.stat().st_mtime_ns).exactly(place, size)


class _Unpacked:
    """The decompressed bytes as a file. Seeking backwards starts again."""

    def __init__(self, path: Path) -> None:
        self._path, self.last_read = path, b""
        self._stream = self._start()

    def read(self, size: int) -> bytes:
        _check_size(size)
        self.last_read = self._stream.read(size)
        return self.last_read

    def exactly(self, place: int, size: int) -> bytes:
        self.seek(place)
        if len(content := self.read(size)) < size:
            raise EOFError("it ends within a file")
        return content

    def seek(self, place: int) -> None:
        if place < self.tell():
            self.close()
            self._stream = self._start()
        self._stream.seek(place)

    def tell(self) -> int:
        return self._stream.tell()

    def close(self) -> None:
        self._stream.close()

    def _start(self) -> zstandard.ZstdDecompressionReader:
        # The largest window is what `zstd --long=31` writes.
        decompressor = zstandard.ZstdDecompressor(max_window_size=2**31)
        return decompressor.stream_reader(self._path.open("rb"), read_across_frames=True)


@functools.lru_cache(maxsize=1)
def _latest(path: Path, _modified_ns: int) -> _Unpacked:
    return _Unpacked(path)


def _check_size(size: int) -> None:
    if size > LARGEST_MEMBER_BYTES:
        raise InputError(
            f"a file in it has {size / 2**30:.1f} GiB, over the limit of 1 GiB. Remove it."
        )


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zstandard.ZstdError, EOFError, OSError) as error:
        message = f"the archive is truncated or damaged ({error}). Download or pack it again."
        raise InputError(message) from None
