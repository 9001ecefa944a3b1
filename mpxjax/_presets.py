"""The two objectives. Each name is that of a term, and of its file in `energy/terms`.

They stand apart from the energy so that a job can be planned without loading JAX.
"""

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
