"""Checks the shipped generator: its actions, personas, novelty, cleanness and speed.

    python benchmarks/generation.py --cmu=FOLDER

The folder holds CMU's takes as BVH, the held-out subjects 08, 16 and 39 among them. Every motion
is what `mpxjax.generate` returns. The exit status is 1 if a target is missed.
"""

import argparse
import logging
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from held_out import SUBJECT_16, WALKS, cast, read_cmu
from scorecard import MOST
from scoring import COLUMNS, markdown, median, score_all, spread

import mpxjax
from mpxjax.evaluate import judge
from mpxjax.generator import animation, checkpoint, corpus, measures
from mpxjax.generator.sampling import sample
from mpxjax.motion import humanml3d
from mpxjax.motion.kinematics import UP, pose_body
from mpxjax.persona.examples import Example
from mpxjax.persona.training import train

SEEDS = range(5)
PROMPTS = {
    "walk": (
        *("a person walks", "a pedestrian ambles along", "the guy is going for a walk"),
        "my uncle goes somewhere on foot",
    ),
    "run": (
        *("a person runs", "an athlete dashes ahead", "the guy is out for a run"),
        "my uncle is running a marathon",
    ),
    "jump": (
        *("a person jumps", "a kid springs into the air", "the guy does a vertical leap"),
        "my uncle jumps as high as he can",
    ),
    **{
        side: (
            *(f"a person turns {side}", f"a pedestrian takes a {side}"),
            *(f"the guy swerves to his {side}", f"my uncle alters his course to the {side}"),
        )
        for side in ("left", "right")
    },
}
"""A caption, and three rewordings that neither the captions nor the vocabulary hold."""
BODIES = "1.60m:85kg", "grid_h01_g06", "grid_h09_g00", "grid_h08_g07"
LEAST_FLIGHT_CM, LEAST_TURN_DEG = 5.0, 30.0
SPAN = 20
"""Of frames, when the nearest training clip is searched for."""

Made = dict[str, list[mpxjax.Clip]]


def speed_m_s(clip: mpxjax.Clip) -> float:
    return float(np.linalg.norm(np.diff(clip.root[:, :UP], axis=0), axis=1).mean() * clip.fps)


def flight_cm(clip: mpxjax.Clip) -> float:
    """The most that the body's lowest point rises."""
    return float(
        100 * pose_body(clip.body.geometry, clip.rotations, clip.root).lowest().min(1).max()
    )


def turn_deg(clip: mpxjax.Clip) -> float:
    """To the left, between the ways that the path runs in its first and last second."""
    second = round(clip.fps)
    chords = clip.root[second:] - clip.root[:-second]
    headings = np.unwrap(np.arctan2(chords[:, 1], chords[:, 0]))
    return float(np.degrees(headings[-1] - headings[0]))


def check_actions(made: Made) -> Iterator[str]:
    rows, by_action = [], {"walk": speed_m_s, "run": speed_m_s, "jump": flight_cm}
    fastest_walk = max(speed_m_s(clip) for text in PROMPTS["walk"] for clip in made[text])
    least = {"walk": 0.3, "run": 1.5 * fastest_walk, "jump": LEAST_FLIGHT_CM}
    for action, texts in PROMPTS.items():
        measure = by_action.get(action, turn_deg)
        for text in texts:
            values = np.array([measure(clip) for clip in made[text]])
            met = values * (-1 if action == "right" else 1) >= least.get(action, LEAST_TURN_DEG)
            figures = f"{np.median(values):.2f} ({values.min():.2f} to {values.max():.2f})"
            rows.append([text, measure.__name__, figures, f"{met.sum()} of {len(met)}"])
            if not met.all():
                yield f"{text!r} in {(~met).sum()} seeds"
    print(markdown(["Text", "Measure", "Median (range)", "Met"], rows))


def cleaned(clip: mpxjax.Clip) -> mpxjax.Clip:
    """Retargeted onto the mean body, as a sample is."""
    result = animation.cleaned(clip, animation.mean_body(clip.body.model))
    return mpxjax.make_clip(result.rotations, result.root, result.fps, result.body)


def manner(clip: mpxjax.Clip) -> np.ndarray:
    """Each joint's mean place and spread. Nothing in it is learnt."""
    places = corpus.one_way(clip)[0][:, humanml3d.PLACES]
    return np.concatenate([places.mean(0), places.std(0)])


def check_personas(walks: Made, others: Sequence[mpxjax.Clip], options: dict) -> Iterator[str]:
    """Half of each subject's walks are examples, and the other half are what it is judged by."""
    judged = [(name, clip) for name, clips in walks.items() for clip in clips[1::2]]
    usual = {name: np.mean([manner(c) for c in each[1::2]], axis=0) for name, each in walks.items()}
    body = animation.mean_body(mpxjax.load_model())

    def frames(clip: mpxjax.Clip) -> np.ndarray:
        return measures.as_recognised(corpus.one_way(clip)[0], body)

    recogniser = train([Example(frames(c), name, "walk") for name, c in judged], 300, 1.0, seed=0)

    def hits(name: str, clips: Sequence[mpxjax.Clip]) -> tuple[int, int, int]:
        """By the nearest manner, and by the recogniser; and of how many."""
        nearest = [min(usual, key=lambda n: np.linalg.norm(manner(c) - usual[n])) for c in clips]
        recognised = [recogniser.recognise(frames(clip)) for clip in clips]
        return nearest.count(name), recognised.count(name), len(clips)

    def made(shown: Sequence[mpxjax.Clip], count: int) -> list[mpxjax.Clip]:
        picks = ([shown[(seed + at) % len(shown)] for at in range(count)] for seed in SEEDS)
        pairs = zip(SEEDS, picks, strict=True)
        return [mpxjax.generate("a person walks", pick, seed=n, **options) for n, pick in pairs]

    found = {"The real examples": [hits(name, clips[::2]) for name, clips in walks.items()]}
    found["The same, retargeted"] = [hits(n, [*map(cleaned, w[::2])]) for n, w in walks.items()]
    for count in 0, 1, 2:
        row = [hits(name, made(clips[::2], count)) for name, clips in walks.items()]
        found[f"From {count} walks"], (right, _, trials) = row, np.sum(row, axis=0)
        if count and 3 * right < 2 * trials:
            yield f"the persona, from {count} walks"
    rows = [
        [title, *("{}, {} of {}".format(*each) for each in row)] for title, row in found.items()
    ]
    rows.append(
        ["From a run and a jump", "", "{}, {} of {}".format(*hits("16", made(others, 2))), ""]
    )
    print(markdown(["Taken for the subject: by manner, by recogniser", *walks], rows))


def nearest_cm(clip: mpxjax.Clip, training: np.ndarray, is_start: np.ndarray) -> float:
    """RMS over joints, from each second of the clip to the nearest second of any training clip."""
    places, found = corpus.one_way(clip)[0][:, humanml3d.PLACES], []
    for start in range(0, len(places) - SPAN + 1, SPAN):
        own = places[start : start + SPAN]
        squares = np.sum(own**2, 1)[:, None] - 2 * own @ training.T + np.sum(training**2, 1)
        sums = sum(np.roll(row, -offset) for offset, row in enumerate(squares))
        found.append(100 * np.sqrt(sums[is_start].min() / (own.size / 3)))
    return float(np.mean(found))


def report_novelty(made: Made, real: Made, cmu: Path) -> None:
    clips = cast.captioned_clips(cmu)
    training = np.concatenate([clip.frames[:, humanml3d.PLACES] for clip in clips])
    is_start = np.concatenate([np.arange(len(c.frames), 0, -1) >= SPAN for c in clips])

    def cell(clips: Sequence[mpxjax.Clip]) -> str:
        long_enough = [each for each in clips if len(corpus.one_way(each)[0]) >= SPAN]
        values = [nearest_cm(each, training, is_start) for each in long_enough]
        return f"{np.median(values):.1f} ({min(values):.1f})"

    def copies(action: str) -> list[mpxjax.Clip]:
        """What an exact copy would score, after decoding and retargeting as a sample is."""
        model, own = mpxjax.load_model(), [c.frames for c in clips if c.content == action][::100]
        return [cleaned(animation.as_clip(each, model, len(each) * 3 // 2, 30.0)) for each in own]

    rows = [[a, cell(made[PROMPTS[a][0]]), cell(real[a]), cell(copies(a))] for a in real]
    print(
        markdown(
            ["To the nearest training clip, cm (least)", "Generated", "Held out", "A copy"], rows
        )
    )


def check_cleanness(walks: Made, options: dict) -> Iterator[str]:
    """As the scorecard does, with the sampled motion as the source."""
    generator, model = checkpoint.chosen(options["generator"]), mpxjax.load_model()
    texts = [each[0] for each in PROMPTS.values() for _ in SEEDS]
    seeds, persona = [*SEEDS] * len(PROMPTS), [corpus.one_way(walks["16"][0])]
    sampled = [*sample(generator, texts, 80, seeds)]
    sampled += [*sample(generator, texts, 80, seeds, persona * len(texts))]
    clips = [animation.as_clip(each, model, 120, 30.0) for each in sampled]
    bodies = [mpxjax.load_body(name) for name in BODIES]
    results = [animation.cleaned(c, bodies[at % len(bodies)]) for at, c in enumerate(clips)]
    rows = score_all({"result": results}, stride=3)
    table = [[name, *(spread(each, m) for m in COLUMNS)] for name, each in rows.items()]
    print(markdown([f"{len(clips)} clips", *COLUMNS.values()], table))

    def planted(clips: Sequence[mpxjax.Clip]) -> str:
        return f"{np.median([judge.study(each, 30).stance.planted.mean() for each in clips]):.0%}"

    # Slide is measured where the source's foot stands, which a gliding one never would.
    real = [clip for clips in walks.values() for clip in clips[:3]]
    print(
        f"A walk's foot stands in {planted(clips[:5])} of frames; a real one's in {planted(real)}."
    )
    for name in "penetration_cm", "floor_cm", "hover_cm", "slide_cm":
        if not median(rows["result"], name) <= MOST[name]:
            yield f"{name} is over {MOST[name]}"


def check_speed(persona: Sequence[mpxjax.Clip], options: dict) -> Iterator[str]:
    times_s = []
    for seed in range(6):
        start = time.perf_counter()
        mpxjax.generate("a person runs", persona, body=BODIES[0], seed=seed, **options)
        times_s.append(time.perf_counter() - start)
    ratio = np.median(times_s[1:]) / 4
    print(f"Sampling and retargeting 4 s in a persona take {ratio:.2f} times as long as playing.")
    if ratio > 1:
        yield "sampling is slower than playing"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmu", required=True, type=Path)
    parser.add_argument("--generator", help="Default: the one that ships.")
    arguments = parser.parse_args()
    logging.getLogger("mpxjax").setLevel(logging.ERROR)
    options = {"generator": arguments.generator}
    walks = {name: read_cmu(arguments.cmu, name, trials) for name, trials in WALKS.items()}
    real = {name: read_cmu(arguments.cmu, "16", trials) for name, trials in SUBJECT_16.items()}
    texts = [text for each in PROMPTS.values() for text in each]
    made = {t: [mpxjax.generate(t, seed=seed, **options) for seed in SEEDS] for t in texts}

    missed = [*check_actions(made)]
    mixed = [clip for pair in zip(real["run"], real["jump"], strict=False) for clip in pair]
    missed += check_personas(walks, mixed, options)
    missed += check_cleanness(walks, options)
    missed += check_speed(walks["08"][:2], options)
    report_novelty(
        made, {"walk": [c for each in walks.values() for c in each], **real}, arguments.cmu
    )
    print("\n".join(f"Missed: {miss}" for miss in missed) or "Every target is met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
