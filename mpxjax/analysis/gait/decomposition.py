"""Splits one descriptor into what belongs to the participant, to the context, and to both."""

import dataclasses
import math

import numpy as np
from jaxtyping import Float, Int
from scipy import sparse

_SPLITS = 100
_FEWEST_PARTICIPANTS = 3


@dataclasses.dataclass(frozen=True)
class Design:
    """Who did each clip, and what they did. All are numbered from zero."""

    participants: Int[np.ndarray, "clip"]
    contexts: Int[np.ndarray, "clip"]
    conditions: Int[np.ndarray, "clip"]
    """A context with a type of locomotion, so that a run is compared with runs."""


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
    shape = design.participants.max() + 1, design.contexts.max() + 1
    kept = _comparable(np.isfinite(values), design)
    values, who, context = values[kept], design.participants[kept], design.contexts[kept]
    if len(set(who)) < _FEWEST_PARTICIPANTS:
        return Decomposition(np.full(shape[0], np.nan), np.full(shape, np.nan), *[math.nan] * 4)
    condition = np.unique(design.conditions[kept], return_inverse=True)[1]

    cells = _means(values, (who, condition), (shape[0], condition.max() + 1))
    rows, columns = np.nonzero(np.isfinite(cells))
    terms = np.hstack([np.eye(shape[0])[rows], np.eye(cells.shape[1])[columns]])
    fitted = np.linalg.lstsq(terms, cells[rows, columns])[0]
    is_present = np.isfinite(cells).any(1)
    level = fitted[: shape[0]][is_present].mean()
    effects = np.where(is_present, fitted[: shape[0]] - level, np.nan)
    usual = fitted[shape[0] :] + level

    own = values - usual[condition]
    by_context = _means(own, (who, context), shape)
    context_of = np.zeros(len(usual), int)
    context_of[condition] = context
    return Decomposition(
        effects=effects,
        effects_by_context=by_context,
        participant_variance=float(np.nanvar(effects)),
        context_variance=float(np.nanvar(_means(usual, (context_of,), shape[1:]))),
        interaction_variance=float(np.nanvar(by_context - effects[:, None])),
        reliability=_reliability(own, who, shape[0], random),
    )


def _comparable(is_measured: np.ndarray, design: Design) -> np.ndarray:
    """The clips of the largest group of participants that shared conditions link together."""
    who, count = design.participants, design.participants.max() + 1
    size = count + design.conditions.max() + 1
    links = who[is_measured], count + design.conditions[is_measured]
    graph = sparse.coo_array((np.ones(is_measured.sum()), links), (size, size))
    groups = sparse.csgraph.connected_components(graph, directed=False)[1][:count]
    return is_measured & (groups[who] == np.bincount(groups).argmax())


def _means(
    values: np.ndarray, places: tuple[np.ndarray, ...], shape: tuple[int, ...]
) -> np.ndarray:
    flat, size = np.ravel_multi_index(places, shape), math.prod(shape)
    counts = np.bincount(flat, minlength=size)
    return (np.bincount(flat, values, size) / np.where(counts, counts, np.nan)).reshape(shape)


def _reliability(
    own: np.ndarray, who: np.ndarray, count: int, random: np.random.Generator
) -> float:
    has_two = np.bincount(who, minlength=count) >= 2
    if has_two.sum() < _FEWEST_PARTICIPANTS or np.ptp(own) < 1e-9:
        return math.nan
    correlations = []
    for _ in range(_SPLITS):
        order = np.lexsort((random.random(len(who)), who))
        halves = _means(own[order], (who[order], np.arange(len(who)) % 2), (count, 2))[has_two]
        halves -= halves.mean(0)
        correlations.append(halves.prod(1).sum() / (np.linalg.norm(halves, axis=0).prod() + 1e-30))
    correlation = max(float(np.mean(correlations)), 0.0)
    return 2 * correlation / (1 + correlation)
