"""The per-user cache of traced programs.

JAX caches compiled programs, but finds one only by tracing it again, which takes seconds.
"""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import flax
import jax
import optax
from flax import struct

from mpxjax.io.cache import cache_folder, code_digest
from mpxjax.io.files import whole_file
from mpxjax.solve.runner import Stage

_LAYERS = ("geometry", "body", "energy", "solve")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cached_trace(function: Stage, name: str, arguments: tuple[Any, ...]) -> Stage:
    """A `runner.Tracer`. The file holds StableHLO, and no pickle."""
    _register_pytrees()
    leaves, structure = jax.tree.flatten(arguments)
    versions = [package.__version__ for package in (jax, jax.lib, flax, optax)]
    types = list(map(jax.typeof, leaves))
    signature = f"{name} {structure} {types} {versions} {jax.default_backend()}"
    key = hashlib.sha256(signature.encode() + code_digest(*_LAYERS)).hexdigest()[:32]
    path = cache_folder() / "traces" / key

    stored = b""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
    checksum, serialised = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != hashlib.sha256(serialised).digest():
        serialised = bytes(jax.export.export(jax.jit(function))(*arguments).serialize())
        # A read-only or full cache must not stop the work.
        with contextlib.suppress(OSError), whole_file(path) as stream:
            stream.write(hashlib.sha256(serialised).digest() + serialised)
    return jax.export.deserialize(bytearray(serialised)).call


@functools.cache
def _register_pytrees() -> None:
    for node in _subclasses(struct.PyTreeNode):
        if node.__module__.startswith("mpxjax."):
            jax.export.register_pytree_node_serialization(
                node,
                serialized_name=f"{node.__module__}.{node.__qualname__}",
                serialize_auxdata=lambda fields: json.dumps(fields).encode(),
                deserialize_auxdata=lambda text: tuple(json.loads(text)),
            )
    for state in (optax.ScaleByAdamState, optax.ScaleByScheduleState):
        jax.export.register_namedtuple_serialization(
            state, serialized_name=f"mpxjax.{state.__name__}"
        )


def _subclasses(parent: type[object]) -> Iterator[type]:
    for child in parent.__subclasses__():
        yield child
        yield from _subclasses(child)
