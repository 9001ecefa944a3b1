"""Splits one descriptor into what belongs to the participant, to the context, and to both."""

import dataclasses
import functools
import math

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csgraph

_SPLITS = 40
_FEWEST_PARTICIPANTS = 3


@dataclasses.dataclass(frozen=True)
class Design:
    """Who did each clip, and what they did. All are numbered from zero."""

    participants: Int[np.ndarray, "clip"]
    contexts: Int[np.ndarray, "clip"]
    kinds: Int[np.ndarray, "clip"]
    """Of locomotion, so that a run is compared with runs."""

    @functools.cached_property
    def conditions(self) -> Int[np.ndarray, "clip"]:
        """A context with a kind."""
        pairs = self.contexts * (self.kinds.max() + 1) + self.kinds
        return np.unique(pairs, return_inverse=True)[1]


@dataclasses.dataclass(frozen=True)
class Decomposition:
    """NaN stands for what the clips do not show."""

    effects: Float[np.ndarray, "participant"]
    effects_by_context: Float[np.ndarray, "participant context"]
    participant_variance: float
    context_variance: float
    interaction_variance: float
    reliability: float
    """Of the effects, between random halves of each participant's clips, by Spearman-Brown."""


def decompose(
    values: Float[np.ndarray, "clip"], design: Design, random: np.random.Generator
) -> Decomposition:
    """By least squares, so that who happened to do which condition does not pass for an effect."""
    effects, usual = _two_way(values, design.participants, design.conditions)
    by_context = _means(values - usual[design.conditions], design.participants, design.contexts)
    if np.isnan(effects).all():
        return Decomposition(effects, by_context, *[math.nan] * 4)
    # Fitted beside the kinds, or a context that was only done running would seem to be fast.
    contexts, _ = _two_way(usual[design.conditions], design.contexts, design.kinds, fewest_rows=2)
    return Decomposition(
        effects=effects,
        effects_by_context=by_context,
        participant_variance=float(np.nanvar(effects)),
        context_variance=math.nan if np.isnan(contexts).all() else float(np.nanvar(contexts)),
        interaction_variance=float(np.nanvar(by_context - effects[:, None])),
        reliability=_reliability(values, design, random),
    )


def _two_way(
    values: Float[np.ndarray, "clip"],
    rows: Int[np.ndarray, "clip"],
    columns: Int[np.ndarray, "clip"],
    fewest_rows: int = _FEWEST_PARTICIPANTS,
) -> tuple[Float[np.ndarray, "row"], Float[np.ndarray, "column"]]:
    """The cells' means as sums of a row's effect, which averages zero, and a column's level."""
    cells = _means(values, rows, columns)
    seen = _comparable(np.isfinite(cells))
    is_present, count = seen.any(1), len(seen)
    if is_present.sum() < fewest_rows:
        return np.full(count, np.nan), np.full(seen.shape[1], np.nan)
    cells = np.where(seen, cells, 0.0)
    normal = np.block([[np.diag(seen.sum(1)), seen], [seen.T, np.diag(seen.sum(0))]])
    fitted = np.linalg.lstsq(normal, np.append(cells.sum(1), cells.sum(0)), rcond=1e-10)[0]
    level = fitted[:count][is_present].mean()
    effects = np.where(is_present, fitted[:count] - level, np.nan)
    return effects, np.where(seen.any(0), fitted[count:] + level, np.nan)


def _comparable(seen: Bool[np.ndarray, "row column"]) -> np.ndarray:
    """The cells of the largest group that shared columns link. An unshared one tells nothing."""
    seen = seen & (seen.sum(0) > 1)
    groups = csgraph.connected_components(seen @ seen.T, directed=False)[1]
    return seen & (groups == np.bincount(groups).argmax())[:, None]


def _means(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """By row and column. NaN is passed over, and stands for a cell with no values."""
    known, shape = np.isfinite(values), (rows.max() + 1, columns.max() + 1)
    flat, size = np.ravel_multi_index((rows, columns), shape)[known], math.prod(shape)
    counts = np.bincount(flat, minlength=size)
    sums = np.bincount(flat, values[known], size)
    return (sums / np.where(counts, counts, np.nan)).reshape(shape)


def _reliability(
    values: Float[np.ndarray, "clip"], design: Design, random: np.random.Generator
) -> float:
    """Each half is fitted alone. Conditions fitted on all clips would pass their noise to both."""
    correlations = []
    for _ in range(_SPLITS):
        order = np.lexsort((random.random(len(values)), np.isnan(values), design.participants))
        sides = np.argsort(order) % 2
        split = (np.where(sides == side, values, np.nan) for side in (0, 1))
        halves = np.array([_two_way(v, design.participants, design.conditions)[0] for v in split])
        halves = halves[:, np.isfinite(halves).all(0)]
        if halves.shape[1] >= _FEWEST_PARTICIPANTS and np.ptp(halves, axis=1).min() > 1e-9:
            correlations.append(np.corrcoef(halves)[0, 1])
    correlation = max(float(np.mean(correlations)), 0.0) if correlations else math.nan
    return 2 * correlation / (1 + correlation)
