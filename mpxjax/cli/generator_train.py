"""Train a generator's base model on captioned clips."""

import dataclasses

from mpxjax.cli import corpus_flags, generate
from mpxjax.cli.console import one_line
from mpxjax.cli.flags import Flags, flag
from mpxjax.generator.corpus import Corpus
from mpxjax.generator.settings import BASE_RATE, SIZES
from mpxjax.io.files import user_path

_SIZES = {
    "width": "Of each token.",
    "blocks": "Of the transformer.",
    "heads": "Of attention.",
    "feed_forward": "The hidden width of each block.",
    "frames_a_token": "1 in MDM.",
    "window": "The most frames, at 20 Hz, that the model sees at once.",
}
FLAGS = [
    *corpus_flags.FLAGS,
    corpus_flags.MIRROR,
    flag("size", tuple(SIZES), "small", "small, as shipped, or mdm."),
    *(flag(name, int, None, f"{text} Default: that of --size.") for name, text in _SIZES.items()),
    flag("steps", int, 7000, "Of the optimiser.", lower_bound=1),
    flag("batch", int, 64, "Clips in each step.", lower_bound=1, upper_bound=4096),
    flag("rate", float, BASE_RATE, "The peak learning rate."),
    generate.SEED,
    flag("out", str, "base.npz", "The generator to write."),
]


def run(values: Flags) -> int:
    # Only now, so that --help loads no JAX.
    from mpxjax.generator import checkpoint, pretraining
    from mpxjax.generator.text import load_text_encoder

    changes = {name: getattr(values, name) for name in _SIZES if values[name].present}
    architecture = dataclasses.replace(SIZES[values.size], **changes)
    corpus_flags.check_rate(values.rate)
    out = checkpoint.check_out(user_path(values.out), bool(values["out"].present))
    clips = corpus_flags.CaptionedClips(values)
    load_text_encoder(architecture.text_encoder)  # If it cannot be had, say so before the reading.
    corpus = Corpus(clips.captioned(clips.split(must_hold_out=False)[0], values.mirror))
    with corpus_flags.training(values, out) as run:
        checkpoint.save(pretraining.pretrain(corpus, architecture, run, values.rate), out)
    print(one_line(f"Wrote {out}: {len(corpus.contents)} actions, from {len(corpus.clips)} clips."))
    return int(bool(clips.refusals))
