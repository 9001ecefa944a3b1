"""The two objectives. Each name is that of a term, and of its file in `terms/`."""

import importlib
from collections.abc import Iterable

from mpxjax.energy.term import Term

PAPER = {
    "fidelity": 1.0,
    "penetration": 1.0,
    "ground": 1.0,
    "stance": 1.0,
    "slide": 5.0,
    "anchor": 10.0,
    "balance": 0.3,
    "limits": 10.0,
    "smooth": 0.05,
    "effort": 1.0,
    "lean": 0.3,
}
REFINED = {
    "manner": 0.01,
    "steadiness": 1.0,
    "clearance": 2.0,
    "touch": 2.0,
    "floor": 4.0,
    "resting": 0.05,
    "footing": 1.0,
    "posture": 2.0,
    "stability": 0.01,
    "limits": 30.0,
}

TERMS: dict[str, Term] = {
    name: getattr(importlib.import_module(f"mpxjax.energy.terms.{name}"), name)
    for name in PAPER | REFINED
}


def terms_named(names: Iterable[str]) -> list[Term]:
    if unknown := sorted(set(names) - set(TERMS)):
        raise ValueError(f"no term is called {unknown[0]!r}. The terms are {', '.join(TERMS)}.")
    return [TERMS[name] for name in names]
