"""The gait study's figure: trunk lean against hip width."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpxjax.body.geometry import CM_PER_M
from mpxjax.gait import regression
from mpxjax.gait.attribution import Association, fitted_on
from mpxjax.gait.study import Findings
from mpxjax.view.charts import RESULT_COLOUR, encoded, plain

_QUARTILES = 4
_TITLES = {"lean_forward": "Forward lean", "lean_side": "Side lean"}
_VERDICTS = {"body": "follows the body", "unconfirmed": "unconfirmed", "no": "not attributed"}


def lean_chart(findings: Findings) -> bytes:
    """As PNG."""
    figure = Figure(figsize=(11, 4.4), dpi=110, layout="constrained")
    for index, association in enumerate(leans := findings.lean()):
        _draw(figure.add_subplot(1, len(leans), index + 1), association, findings)
    return encoded(figure, "png")


def _draw(axes: Axes, association: Association, findings: Findings) -> None:
    parts = findings.decompositions[association.descriptor]
    who, controls = fitted_on(parts, findings.population)
    widths_m, effects = findings.population.measures["hip_width_m"][who], parts.effects[who]
    label = "adults" if findings.population.adults[who].all() else "participants"
    axes.scatter(CM_PER_M * widths_m, effects, 18, "0.6", label=label)

    quartiles = [q for q in np.array_split(np.argsort(widths_m), _QUARTILES) if len(q) > 1]
    axes.errorbar(
        [CM_PER_M * widths_m[q].mean() for q in quartiles],
        [effects[q].mean() for q in quartiles],
        [effects[q].std(ddof=1) / np.sqrt(len(q)) for q in quartiles],
        fmt="o",
        color=RESULT_COLOUR,
        capsize=3,
        label="quartile means ± SE",
    )
    span_m = np.linspace(widths_m.min(), widths_m.max())
    fit = effects.mean() + association.slope * (span_m - widths_m.mean())
    label = "fit" + " beside age" * (controls is not None) + ", with its 95% band"
    axes.plot(CM_PER_M * span_m, fit, "k--", linewidth=1, label=label)
    lines = regression.resampled_lines(widths_m, effects, np.random.default_rng(0), controls)
    low, high = regression.interval(lines[:, :1] * span_m + lines[:, 1:], len(effects) - 2)
    axes.fill_between(CM_PER_M * span_m, low, high, color="k", alpha=0.08, linewidth=0)

    verdict = f"{association.slope:.0f}°/m, {_VERDICTS[association.verdict]}"
    plain(axes, f"{_TITLES[association.descriptor]}: {verdict}")
    axes.set(xlabel="hip width, cm", ylabel="participant effect, °")
    axes.legend(frameon=False, fontsize=8)
