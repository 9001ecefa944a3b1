"""Train a generator's persona adapters on labelled clips."""

import dataclasses

from mpxjax._errors import InputError
from mpxjax.cli import corpus_flags, generate, persona_flags
from mpxjax.cli.console import one_line
from mpxjax.cli.flags import Flags, flag
from mpxjax.generator.corpus import Corpus
from mpxjax.generator.settings import ADAPTATIONS
from mpxjax.io.files import user_path

_PATHS = "visual", "text"
FLAGS = [
    generate.GENERATOR,
    *corpus_flags.FLAGS,
    persona_flags.PERSONA,
    corpus_flags.MIRROR,
    flag("preset", tuple(ADAPTATIONS), None, "small or paper. Default: the generator's own."),
    flag("adapt", list, ",".join(_PATHS), "The paths to train."),
    flag("cohesion", float, None, "The cohesion loss's weight. Default: the preset's."),
    flag("rate", float, None, "The peak learning rate. Default: the preset's."),
    flag("steps", int, 1000, "Of the optimiser.", lower_bound=1),
    flag("batch", int, 32, "Clips in each step.", lower_bound=1, upper_bound=4096),
    generate.SEED,
    flag("out", str, "finetuned.npz", "The generator to write."),
]


def run(values: Flags) -> int:
    # Only now, so that --help loads no JAX.
    from mpxjax.generator import checkpoint
    from mpxjax.generator.finetuning import finetune
    from mpxjax.generator.text import load_text_encoder

    if set(values.adapt) - set(_PATHS):
        raise InputError(f"--adapt is {','.join(values.adapt)!r}. Give visual, text or both.")
    persona_flags.check_cohesion(values.cohesion)
    corpus_flags.check_rate(values.rate)
    out = checkpoint.check_out(user_path(values.out), bool(values["out"].present))
    base = checkpoint.chosen(values.generator)
    preset = values.preset or base.guidance
    changes = {name: getattr(values, name) for name in ("cohesion", "rate") if values[name].present}
    changes |= {"visual": "visual" in values.adapt, "textual": "text" in values.adapt}
    adaptation = dataclasses.replace(ADAPTATIONS[preset], **changes)

    clips = corpus_flags.CaptionedClips(values, values.persona)
    load_text_encoder(base.architecture.text_encoder)
    corpus = Corpus(clips.captioned(clips.split(must_hold_out=False)[0], values.mirror))
    with corpus_flags.training(values, out) as run:
        tuned = finetune(base, corpus, adaptation, run)
        checkpoint.save(dataclasses.replace(tuned, guidance=preset), out)
    personas = {clip.persona for clip in corpus.clips}
    print(one_line(f"Wrote {out}: {len(personas)} personas, from {len(corpus.clips)} clips."))
    return int(bool(clips.refusals))
