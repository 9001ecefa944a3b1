"""PersonaBooth's ablations, on personas that no generator was trained on.

    python benchmarks/ablations.py --cmu=FOLDER --bandai=FOLDER --work=FOLDER

Four sets of adapters are trained on the shipped base model, with CMU's cast and five of the styles
of Bandai Namco's dataset 2. What is finished is kept in the work folder.
"""

import argparse
import dataclasses
import functools
import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from held_out import WALKS, cast, editing, read_cmu, trained
from scoring import markdown

import mpxjax
from mpxjax.generator import animation, checkpoint, corpus, measures
from mpxjax.generator.corpus import Captioned, Corpus
from mpxjax.generator.finetuning import finetune, with_matcher
from mpxjax.generator.settings import ADAPTATIONS, GUIDANCES
from mpxjax.motion.clip import moving_part

SEEN_STYLES = "active", "exhausted", "masculine", "normal", "youthful"
HELD_OUT_STYLES = "elderly", "feminine"
CONTENTS = {
    "walk": "walks",
    "walk-turn-left": "turns left",
    "walk-turn-right": "turns right",
    "raise-up-both-hands": "raises both hands",
    "raise-up-left-hand": "raises the left hand",
    "raise-up-right-hand": "raises the right hand",
    "run": "runs",
    "wave-both-hands": "waves both hands",
    "wave-left-hand": "waves the left hand",
    "wave-right-hand": "waves the right hand",
}
ASKED = "run", "wave"
TAKES, MANNERS, STEPS, BATCH, TRIALS, EXAMPLES = 8, 8, 700, 32, 160, 8
VARIANTS = {
    "Visual only": {"textual": False, "cohesion": 0.0},
    "Text only": {"visual": False, "cohesion": 0.0},
    "Both": {"cohesion": 0.0},
    "Both, with cohesion": {},
}


def bandai_takes(folder: Path, style: str) -> Iterator[tuple[str, mpxjax.Clip]]:
    for content in CONTENTS:
        for path in sorted(folder.rglob(f"dataset-2_{content}_{style}_*.bvh"))[:TAKES]:
            yield content, mpxjax.load_clip(path)


def captioned(features: np.ndarray, persona: str, content: str) -> Captioned:
    return Captioned(features, persona, content, (f"a person {CONTENTS[content]}",))


def in_manners(takes: list[tuple[str, mpxjax.Clip]], style: str) -> Iterator[Captioned]:
    """As with CMU's walkers, each style becomes several personas, which share out its takes."""
    random = np.random.default_rng(SEEN_STYLES.index(style))
    manners = [editing.Manner(), *(editing.Manner.draw(random) for _ in range(MANNERS - 1))]
    for number, (content, clip) in enumerate(takes):
        motion = manners[number % MANNERS].on(moving_part(clip, clip.rotations, clip.root))
        features = corpus.motion_features(motion, clip.body)
        yield (one := captioned(features, f"{style}/{number % MANNERS}", content))
        yield corpus.mirrored(one, corpus.motion_features(motion.mirrored(), clip.body))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cmu", "bandai", "work":
        parser.add_argument(f"--{name}", required=True, type=Path)
    options = parser.parse_args()
    logging.getLogger("mpxjax").setLevel(logging.ERROR)

    takes = {s: list(bandai_takes(options.bandai, s)) for s in (*SEEN_STYLES, *HELD_OUT_STYLES)}
    seen = [clip for style in SEEN_STYLES for clip in in_manners(takes[style], style)]
    seen = Corpus([*seen, *cast.for_finetuning(cast.captioned_clips(options.cmu))])
    shipped = checkpoint.chosen(None)
    actions = shipped.actions._replace(snaps=False)
    plain = dataclasses.replace(shipped, actions=actions, matcher=None, adapters=None)
    base, generators = with_matcher(plain, seen, seed=0), {"No adapters": plain}
    for number, (name, changes) in enumerate(VARIANTS.items()):
        adaptation = dataclasses.replace(ADAPTATIONS["small"], **changes)
        train = functools.partial(finetune, base, seen, adaptation)
        generators[name] = trained(options.work / f"variant_{number}.npz", STEPS, BATCH, train)

    for subject, trials in WALKS.items():
        takes[subject] = [("walk", clip) for clip in read_cmu(options.cmu, subject, trials)]
    real = [
        captioned(corpus.one_way(clip)[0], persona, content)
        for persona, clips in takes.items()
        for content, clip in clips
    ]
    # Every other take trains the evaluators. The rest are the examples and the targets.
    body = animation.mean_body(mpxjax.load_model())
    evaluators = measures.Evaluators.train(real[::2], body, seed=0, steps=None)
    held_out = *HELD_OUT_STYLES, *WALKS
    others = [c for c in real[1::2] if c.persona in held_out and not c.content.startswith(ASKED)]
    styled = [c for c in real[1::2] if c.persona in HELD_OUT_STYLES and c.content.startswith(ASKED)]
    walking = [c for c in real[1::2] if c.persona in WALKS]

    def trials_of(examples: int) -> list[measures.Trial]:
        halves = (
            measures.draw_trials(t, others, TRIALS // 2, examples, 0) for t in (styled, walking)
        )
        return [trial for half in halves for trial in half]

    def row(name: str, trials: list[measures.Trial], motions: list[np.ndarray]) -> list[str]:
        halves = slice(TRIALS // 2), slice(TRIALS // 2, None)
        scores = evaluators.scores(trials, motions)
        pra = [evaluators.recognised(trials[half], motions[half]) for half in halves]
        figures = [scores[column] for column in measures.COLUMNS if column != "pra"]
        return [name, *(f"{each:.2f}" for each in figures), *(f"{each:.0%}" for each in pra)]

    def sampled(name: str, variant: str, examples: int, **settings: object) -> list[str]:
        trials = trials_of(examples)
        return row(
            name, trials, list(measures.generated(generators[variant], trials, 0, **settings))
        )

    full, trials = list(VARIANTS)[-1], trials_of(1)
    rows = [row("Real clips", trials, [trial.target.frames for trial in trials])]
    rows += [sampled(name, name, 1) for name in generators]
    # Personas take turns, so the trial before is another's. It tells a persona from more data.
    swapped = [
        dataclasses.replace(t, examples=trials[at - 1].examples) for at, t in enumerate(trials)
    ]
    motions = list(measures.generated(generators[full], swapped, 0))
    rows.append(row("The same, given another persona", trials, motions))
    rows.append(sampled(f"{EXAMPLES} examples, plain mean", full, EXAMPLES, fusion=False))
    rows.append(sampled(f"{EXAMPLES} examples, fusion", full, EXAMPLES))
    rows.append(sampled("The same, paper's guidance", full, EXAMPLES, guidance=GUIDANCES["paper"]))
    titles = [title for column, title in measures.COLUMNS.items() if column != "pra"]
    print(markdown(["", *titles, "PRA, Bandai", "PRA, CMU"], rows))


if __name__ == "__main__":
    main()
