"""Uniform cubic B-splines, in NumPy or JAX."""

from jaxtyping import Float

from mpxjax.geometry.arrays import Values, namespace

_OVERHANG = 3  # A span depends on its own control point and the next three.


def control_count(frames: int, spacing: int) -> int:
    """How many control points `frames` frames need, with a knot every `spacing` frames."""
    return -(-frames // spacing) + _OVERHANG


def evaluate(
    controls: Float[Values, "control curve"], knots: Float[Values, "frame"]
) -> Float[Values, "curve frame"]:
    """Samples each curve at times counted in knots. Control point k peaks at knot k − 1."""
    xp = namespace(controls, knots)
    span = xp.floor(knots).clip(0, len(controls) - 1 - _OVERHANG)
    t = (knots - span)[:, None].astype(controls.dtype)
    shares = (1 - t) ** 3, 4 + t * t * (3 * t - 6), 1 + 3 * t * (1 + t - t * t), t**3
    a, b, c, d = (share / 6 * controls[span.astype(int) + k] for k, share in enumerate(shares))
    return (a + b + c + d).T
