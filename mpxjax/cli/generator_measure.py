"""Measure a generator: FID, R-precision, diversity and persona recognition."""

from mpxjax.cli import corpus_flags, generate, persona_flags, progress
from mpxjax.cli.console import log
from mpxjax.cli.flags import Flags, flag
from mpxjax.generator.settings import GUIDANCES
from mpxjax.io import ownership
from mpxjax.io.files import user_path
from mpxjax.io.tables import write_table

FLAGS = [
    generate.GENERATOR,
    generate.GUIDANCE,
    *corpus_flags.FLAGS,
    persona_flags.PERSONA,
    flag("trials", int, 256, "Clips to generate.", lower_bound=2, upper_bound=20_000),
    flag("examples", int, 5, "Of the persona, in each trial.", lower_bound=1),
    flag("fusion", bool, True, "Choose among the examples. --nofusion takes their mean."),
    flag("steps", int, None, "Of training each evaluator. Default: its usual.", lower_bound=1),
    generate.SEED,
    flag("out", str, None, "A table of the figures to write."),
]


def run(values: Flags) -> int:
    # Only now, so that --help loads no JAX.
    from mpxjax.generator import checkpoint, measures
    from mpxjax.generator.animation import mean_body

    columns = "motions", *measures.COLUMNS
    out = values.out and ownership.check_table(user_path(values.out), columns, is_named=True)
    generator = checkpoint.chosen(values.generator)
    clips = corpus_flags.CaptionedClips(values, values.persona)
    seen, held = clips.split(must_hold_out=True)
    if not values.hold_out and not any(each.labels.split for each in held):
        log.warning("With no split, the targets are clips that the generator may have trained on.")
    others, targets = clips.captioned(seen), clips.captioned(held) if held else []
    trials = measures.draw_trials(targets, others, values.trials, values.examples, values.seed)

    log.info("Training the evaluators.")
    # With whole contents held out, an evaluator that lacked them could not tell their texts.
    real = [*others, *targets] if values.hold_out else others
    body = mean_body(clips.reading.model)
    evaluators = measures.Evaluators.train(real, body, values.seed, values.steps)
    guidance = GUIDANCES[values.guidance or generator.guidance]
    motions = measures.generated(generator, trials, values.seed, guidance, values.fusion)
    rows = {
        "real": evaluators.scores(trials, [trial.target.frames for trial in trials]),
        "generated": evaluators.scores(trials, list(progress.bar(len(trials), "clips", motions))),
    }
    print(" " * 10, *(f"{title:>14}" for title in measures.COLUMNS.values()), sep="")
    for name, scores in rows.items():
        print(f"{name:10}", *(f"{scores[column]:14.3f}" for column in measures.COLUMNS), sep="")
    if out:
        write_table(out, columns, ({"motions": name, **each} for name, each in rows.items()))
    return int(bool(clips.refusals))
