"""The few statistics of the gait study, over participants."""

import numpy as np
from jaxtyping import Float
from scipy import special

Values = Float[np.ndarray, "participant"]
Columns = Float[np.ndarray, "participant column"]

PERMUTATIONS = 9999
_RESAMPLES = 2000
_RIDGE = 1.0
_NOTHING = 1e-9


def residuals(values: np.ndarray, controls: Columns | None = None) -> np.ndarray:
    """What a constant and the controls leave unexplained. Rounding errors become zero."""
    terms = np.column_stack([np.ones(len(values)), *([] if controls is None else [controls])])
    left = values - terms @ np.linalg.lstsq(terms, values)[0]
    return left * (np.abs(left).max(0) > _NOTHING * (1 + np.abs(values).max(0)))


def slopes(measures: Columns, effects: Values, controls: Columns | None = None) -> np.ndarray:
    """On each measure alone, beside the controls. NaN for a measure that does not vary."""
    left = residuals(measures, controls)
    return _ratio(effects @ left, np.sum(left**2, axis=0))


def left_out_r2(measures: Columns, effects: Values) -> float:
    """The share of variance that a ridge regression predicts of participants it has not seen."""
    scaled = _unit_columns(residuals(measures)) * np.sqrt(len(effects))
    inverse = np.linalg.inv(scaled.T @ scaled + _RIDGE * np.eye(scaled.shape[1]))
    hat = scaled @ inverse @ scaled.T + 1 / len(effects)
    errors = (effects - hat @ effects) / (1 - np.diag(hat))
    errors_of_mean = residuals(effects) / (1 - 1 / len(effects))
    return float(1 - _ratio(errors @ errors, errors_of_mean @ errors_of_mean))


def p_values(
    measures: Columns, effects: Values, controls: Columns | None, random: np.random.Generator
) -> Float[np.ndarray, "column"]:
    """How often shuffled effects go with *any* measure as closely as these do with each.

    Measures rise together, so this is far less strict than dividing by their number (Westfall and
    Young 1993). What is shuffled is what the controls leave (Freedman and Lane 1983).
    """
    left, directions = residuals(effects, controls), _unit_columns(residuals(measures, controls))
    shuffled = random.permuted(np.tile(left, (PERMUTATIONS, 1)), axis=1).T
    leverages = 1 - np.diag(residuals(np.eye(len(effects)), controls))[:, None] + directions**2
    weights = (directions / np.maximum(1 - leverages, 1e-3)) ** 2

    def closeness(values: Columns) -> np.ndarray:
        """|t| with HC3 errors, since children differ more among themselves than adults do."""
        fits = directions.T @ values
        variances = (
            weights.T @ values**2
            - 2 * fits * ((weights * directions).T @ values)
            + fits**2 * np.sum(weights * directions**2, axis=0)[:, None]
        )
        return np.abs(fits) / np.sqrt(np.maximum(variances, _NOTHING**2))

    chance, observed = closeness(residuals(shuffled, controls)).max(0), closeness(left[:, None])
    return (1 + np.sum(chance >= observed * (1 - _NOTHING), axis=1)) / (1 + PERMUTATIONS)


def interval(resampled: Float[np.ndarray, "resample *shape"], freedom: int) -> np.ndarray:
    """95%. Percentiles alone cover too little of a small sample, so they are widened as t is."""
    low, middle, high = np.percentile(resampled, [2.5, 50, 97.5], axis=0)
    widening = special.stdtrit(freedom, 0.975) / special.ndtri(0.975) * np.sqrt(1 + 1 / freedom)
    return middle + widening * (np.array([low, high]) - middle)


def resampled_lines(
    measure: Values, effects: Values, random: np.random.Generator, controls: Columns | None = None
) -> Float[np.ndarray, "resample 2"]:
    """Slope and intercept, on participants drawn with replacement."""
    centre = measure.mean()
    others = [] if controls is None else [controls - controls.mean(0)]
    terms = np.column_stack([measure - centre, np.ones(len(measure)), *others])
    drawn = random.integers(len(measure), size=(_RESAMPLES, len(measure)))
    drawn = drawn[np.ptp(measure[drawn], axis=1) > 0]
    slope, level = (np.linalg.pinv(terms[drawn]) @ effects[drawn, None])[:, :2, 0].T
    return np.column_stack([slope, level - slope * centre])


def pair_slopes(
    measure: Values, effects: Values, pairs: np.ndarray, random: np.random.Generator
) -> tuple[float, Float[np.ndarray, "resample"]]:
    """Of the differences within pairs, through zero; and on pairs drawn with replacement."""
    apart, gained = (np.subtract(*values[pairs].T) for values in (measure, effects))
    drawn = random.integers(len(pairs), size=(_RESAMPLES, len(pairs)))
    products, squares = apart * gained, apart**2
    return products.sum() / squares.sum(), products[drawn].sum(1) / squares[drawn].sum(1)


def _unit_columns(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(_ratio(values, np.linalg.norm(values, axis=0)))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)
