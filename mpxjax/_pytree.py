"""Frozen dataclasses that are pytrees, and that can be defined without importing JAX.

JAX takes longer to import than `mpxjax inspect` takes to run, and bodies and clips need only NumPy.
So classes are registered when something that uses JAX calls `register`, and from then on at once.
"""

import dataclasses
import threading
from typing import Any, Self, dataclass_transform

_waiting: list[type] | None = []
_lock = threading.RLock()


def static(**options: Any) -> Any:
    """A field that is part of the tree's structure, and no leaf."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
class Node:
    """Each subclass is a frozen dataclass, and a pytree of its fields."""

    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(frozen=True)(cls)
        with _lock:
            if _waiting is not None:
                _waiting.append(cls)
                return
        _register(cls)

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return dataclasses.replace(self, **changes)


def register() -> None:
    """Imports JAX, and makes every `Node` known to it."""
    global _waiting
    with _lock:
        classes, _waiting = _waiting or [], None
        for cls in classes:
            _register(cls)


def _register(cls: type) -> None:
    import jax

    jax.tree_util.register_dataclass(cls)
