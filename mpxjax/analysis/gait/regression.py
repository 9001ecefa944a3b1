"""The few statistics of the gait study, over participants."""

import numpy as np
from jaxtyping import Float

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
    chance = np.abs(directions.T @ _unit_columns(residuals(shuffled, controls))).max(0)
    observed = np.abs(directions.T @ _unit_columns(left))
    return (1 + np.sum(chance[:, None] >= observed - _NOTHING, axis=0)) / (1 + PERMUTATIONS)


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
