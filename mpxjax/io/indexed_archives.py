"""Writes a `.tar.zst` whose members can be read singly, and reads any `.tar.zst` by name.

Each member is a zstd frame of its own, and a last frame of the kind that decompressors skip says
where they are. To `tar` it is an ordinary archive.
"""

import contextlib
import dataclasses
import functools
import io
import json
import mmap
import struct
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import zstandard

from mpxjax._errors import InputError
from mpxjax.io import archives
from mpxjax.io.files import whole_file

_LEVEL = 6
_SKIPPABLE = struct.Struct("<II")
_SKIPPABLE_MAGIC = 0x184D2A5A
_FOOTER = struct.Struct("<Q8s")
INDEX_MAGIC = b"mpxjax\0\1"


@dataclasses.dataclass(frozen=True)
class Archive:
    """Safe to share among threads and forked processes."""

    places: Mapping[str, tuple[int, int]]
    """Each member's start and size in bytes."""
    extract: Callable[[int, int], bytes]
    damage: str = ""
    """Why the members after these cannot be read; empty if it is whole."""

    def read(self, name: str) -> bytes:
        return self.extract(*self.places[name])


def write_archive(path: Path, members: Iterable[tuple[str, bytes]]) -> None:
    """The same members always give the same bytes."""
    compress, places = zstandard.ZstdCompressor(_LEVEL, write_checksum=True).compress, {}
    with whole_file(path) as stream:
        for name, content in members:
            header = tarfile.TarInfo(name)
            header.size = len(content)
            padding = bytes(-len(content) % tarfile.BLOCKSIZE)
            frame = compress(header.tobuf() + content + padding)
            places[name] = stream.tell(), stream.write(frame)
        stream.write(compress(bytes(2 * tarfile.BLOCKSIZE)))
        index = compress(json.dumps(places).encode())
        footer = _FOOTER.pack(len(index), INDEX_MAGIC)
        stream.write(_SKIPPABLE.pack(_SKIPPABLE_MAGIC, len(index + footer)) + index + footer)


def open_archive(path: Path) -> Archive:
    """A failure to write the temporary file is an `OSError`, and no fault of the archive."""
    key = _cache_key(path)
    return _indexed(*key) or _spooled(*key)


def member_names(path: Path) -> Iterable[str]:
    """At the cost of one pass and no temporary file, if there is no index."""
    key = _cache_key(path)
    return indexed.places if (indexed := _indexed(*key)) else _listed(*key)


def _cache_key(path: Path) -> tuple[Path, object]:
    with archives.reporting_damage():
        status = path.stat()
    return path.absolute(), (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(maxsize=256)
def _indexed(path: Path, _stamp: object) -> Archive | None:
    no_index = OSError, ValueError, struct.error, zstandard.ZstdError
    with path.open("rb") as stream, contextlib.suppress(*no_index):
        end = stream.seek(-_FOOTER.size, io.SEEK_END)
        size, magic = _FOOTER.unpack(stream.read())
        if magic == INDEX_MAGIC and size < end:
            stream.seek(end - size)
            places = json.loads(_decompress(stream.read(size)))
            return Archive(places, functools.partial(_from_frame, path))
    return None


def _from_frame(path: Path, start: int, size: int) -> bytes:
    with archives.reporting_damage(), path.open("rb") as stream:
        stream.seek(start)
        block = _decompress(stream.read(size))
        member = tarfile.TarFile(fileobj=io.BytesIO(block)).getmembers()[0]
    return block[member.offset_data :][: member.size]


@functools.lru_cache(maxsize=2)
def _spooled(path: Path, _stamp: object) -> Archive:
    """An archive that can only be read from its start, unpacked once into a temporary file."""
    places, damage = {}, ""
    try:
        with tempfile.TemporaryFile() as spool:
            try:
                for name, _, content in archives.members(path):
                    places[name] = spool.tell(), spool.write(content)
            except InputError as error:
                damage = str(error)
            spool.write(b"\0")  # An empty file cannot be mapped.
            spool.flush()
            mapped = mmap.mmap(spool.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise OSError(error.errno, f"{error.strerror} in TMPDIR", tempfile.gettempdir()) from None
    return Archive(places, lambda start, size: mapped[start : start + size], damage)


@functools.lru_cache(maxsize=2)
def _listed(path: Path, _stamp: object) -> list[str]:
    return [name for name, _, _ in archives.members(path)]


def _decompress(frame: bytes) -> bytes:
    if zstandard.frame_content_size(frame) > 2 * archives.LARGEST_MEMBER_BYTES:
        raise zstandard.ZstdError("a frame claims an impossible size")
    return zstandard.decompress(frame)
