"""Find which differences in gait between performers belong to their bodies."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from mpxjax._errors import InputError
from mpxjax.cli import capture_flags
from mpxjax.cli.console import log, one_line
from mpxjax.cli.flags import Flags, flag
from mpxjax.gait import study
from mpxjax.gait.attribution import FALSE_ALARMS, FEWEST_PARTICIPANTS, Association
from mpxjax.gait.descriptors import describe
from mpxjax.io import ownership
from mpxjax.io.files import user_path, whole_file
from mpxjax.io.participants import read_participants
from mpxjax.jobs.method import STEEPEST_LEAN_SLOPE
from mpxjax.view import extra

# Matplotlib's, at 1210 by 484 pixels.
_LEAN_CHART = ownership.starting(rb"\x89PNG.{8}IHDR\0\0\x04\xba\0\0\x01\xe4.*Software\0Matplotlib")
_NEEDS = {
    **dict.fromkeys(("age_control", "age_sign"), "four in five performers' ages in --participants"),
    "contexts": "two styles, or contents, that four performers share in --labels",
    "pairs": "three pairs of adults with the same --attributes in --participants",
}


FLAGS = [
    *capture_flags.FLAGS,
    flag("participants", str, None, "A table: performer, age and persona attributes."),
    flag("attributes", list, None, "The columns that pairs must share. Default: all."),
    flag("seed", int, 0, "Of the resampling.", lower_bound=0),
    flag("out", str, "gait_study", "The folder to write."),
]


def run(values: Flags) -> int:
    out, participants = user_path(values.out), {}
    for name, columns in study.COLUMNS.items():
        ownership.check_table(out / f"{name}.csv", columns)
    is_study = (out / "associations.csv").exists()
    ownership.check_ours(out / "lean.png", _LEAN_CHART if is_study else ownership.never)
    if values.participants:
        participants = read_participants(user_path(values.participants), values.attributes)
    elif values.attributes:
        raise InputError("--attributes are columns of --participants. Give that table too.")
    clips = capture_flags.Clips(values)
    named = [entry for entry in clips.entries if entry.labels.performer]
    if unnamed := len(clips.entries) - len(named):
        log.warning("%d clips have no performer, and are left out.", unnamed)
    captures = clips.read(named, describe)
    findings = study.study(captures, participants, values.seed)

    study.write_descriptions(out / "descriptors.csv", captures)
    study.write_findings(out, findings)
    _draw(findings, out / "lean.png")
    has_betas = all(each.kept.body_origin in ("betas", "given") for each in captures)
    if not has_betas:
        log.warning("Some files have no betas, so their hip width and girth are guesses.")
    lines = *_summary(findings), *_lean_slopes(findings.lean(), has_betas)
    print(*map(one_line, lines), f"\nWrote {out}", sep="\n")
    return int(bool(clips.refusals))


def _draw(findings: study.Findings, path: Path) -> None:
    path.unlink(missing_ok=True)
    try:
        extra.require("matplotlib")
    except InputError as error:
        log.warning("The figure is not drawn: %s", error)
        return
    from mpxjax.view.lean_chart import lean_chart

    if findings.lean():
        with whole_file(path) as stream:
            stream.write(lean_chart(findings))


def _summary(findings: study.Findings) -> Iterator[str]:
    yield f"{'':18}{'share of variance, %':^33}{'split-half':>12}{'body':>7}"
    yield f"{'':18}{'participant':>11}{'context':>9}{'interaction':>13}{'reliability':>12}{'R2':>7}"
    for name, parts in findings.decompositions.items():
        variances = parts.participant_variance, parts.context_variance, parts.interaction_variance
        own, context, both = 100 * np.array(variances) / (np.nansum(variances) or math.nan)
        figures = f"{own:11.0f}{context:9.0f}{both:13.0f}{parts.reliability:12.2f}"
        yield f"{name:18}{figures}{findings.body_r2[name]:7.2f}".replace("nan", "  -")
    yield ""
    if not findings.associations:
        yield f"Not run: every test. They need {FEWEST_PARTICIPANTS} performers of unlike size."
        return
    for test, needs in _NEEDS.items():
        if all(each.tests[test] is None for each in findings.associations):
            yield f"Not run: {test}. It needs {needs}."
    has_ages = any(each.tests["age_control"] is not None for each in findings.associations)
    cause = "the body" if has_ages else "the body or age"
    yield f"If nothing follows {cause}, {FALSE_ALARMS:.0%} of studies at most list anything here:"
    strongest: dict[str, Association] = {}
    for each in sorted(findings.associations, key=lambda a: (a.verdict == "body", a.left_out_r2)):
        if each.verdict != "no":
            strongest[each.descriptor] = each
    yield from (f"  {_line(each)}" for each in strongest.values())
    yield from ["  nothing"] * (not strongest)


def _lean_slopes(leans: list[Association], has_betas: bool) -> Iterator[str]:
    slopes = [each.best_slope for each in leans]
    if len(slopes) != len(study.LEANS) or np.isnan(slopes).any():
        return
    yield from ("", "Lean, in degrees for a metre of hip width:")
    yield from (f"  {_line(each)}" for each in leans)
    if not has_betas:
        yield "These rest on guessed hip widths, so keep the default --lean_slopes."
    elif np.abs(slopes).max() > STEEPEST_LEAN_SLOPE:
        yield f"These are too steep for mpxjax retarget, whose limit is {STEEPEST_LEAN_SLOPE:g}."
    else:
        yield f"For mpxjax retarget: --lean_slopes={round(slopes[0])},{round(slopes[1])}"
        if any(each.verdict != "body" for each in leans):
            advice = "The default, or 0 for no change, may serve better."
            yield f"Not every test supports these. {advice}"


def _line(each: Association) -> str:
    def estimate(slope: float, interval: tuple[float, float]) -> str:
        return f"{slope:.4g} (95%: {interval[0]:.4g} to {interval[1]:.4g})"

    failed = ", ".join(name for name, passed in each.tests.items() if passed is False)
    pairs = f", in {each.pairs} pairs {estimate(each.pair_slope, each.pair_interval)}"
    verdict = f"failed {failed}" if failed else each.verdict
    return (
        f"{each.descriptor} on {each.measure}: {estimate(each.slope, each.interval)} "
        f"in {each.participants} performers"
        f"{pairs * (not math.isnan(each.pair_slope))}; {verdict}"
    )
