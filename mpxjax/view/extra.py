"""The `view` extra, which only pictures need."""

import importlib.util

from mpxjax._errors import InputError


def require(*modules: str) -> None:
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise InputError(
                f"this needs {module}, from the view extra. "
                'Run pip install ".[view]" in your clone of mpxjax.'
            )
