"""The paper's measures, by evaluators that are trained apart from any generator."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Float
from scipy import linalg
from scipy.spatial.distance import pdist

from mpxjax._errors import InputError
from mpxjax.body.body import Body
from mpxjax.generator import matcher
from mpxjax.generator.corpus import Captioned, Corpus, Normalisation, example_of
from mpxjax.generator.fitting import Run, Weights
from mpxjax.generator.matcher import Matcher
from mpxjax.generator.model import Generator
from mpxjax.generator.sampling import sample
from mpxjax.generator.settings import MINILM, Guidance
from mpxjax.generator.text import load_text_encoder
from mpxjax.motion import humanml3d
from mpxjax.motion.humanml3d import Features
from mpxjax.motion.motion import as_motion
from mpxjax.persona import training
from mpxjax.persona.examples import Example, Frames, frames_of, usual_steps

Embeddings = Float[np.ndarray, "clip width"]

COLUMNS = {
    "fid": "FID",
    "top_1": "R-precision 1",
    "top_2": "2",
    "top_3": "3",
    "diversity": "Diversity",
    "pra": "PRA",
}
FRAMES = 80

_POOL, _BATCH = 32, 16
_CROP_PLACES = 0.0, 0.5, 1.0


@dataclasses.dataclass(frozen=True)
class Trial:
    target: Captioned
    """A real clip of the persona doing what the text says. The generator does not see it."""
    text: str
    examples: Sequence[Features]


@dataclasses.dataclass(frozen=True)
class Evaluators:
    corpus: Corpus
    body: Body
    normalisation: Normalisation
    sentences: Float[np.ndarray, "text width"]
    """Of the corpus's texts."""
    matcher: Weights
    recogniser: training.Trained

    @classmethod
    def train(cls, clips: Sequence[Captioned], body: Body, seed: int, steps: int | None) -> Self:
        """On real clips alone. `steps` is for each network, in place of its usual number."""
        corpus = Corpus(clips)
        if len(corpus.contents) < 2:
            raise InputError("R-precision needs two contents or more. Give more kinds of clip.")
        examples = [Example(as_recognised(c.frames, body), c.persona, c.content) for c in clips]
        recogniser = training.train(examples, steps or usual_steps(len(examples)), 1.0, seed)
        normalisation, sentences = corpus.normalisation(), _embedded(corpus.texts)
        run = Run(steps or matcher.STEPS, matcher.BATCH, seed + 1)
        weights = matcher.train_matcher(corpus, normalisation, _scaled(sentences, sentences), run)
        return cls(corpus, body, normalisation, sentences, weights, recogniser)

    def scores(self, trials: Sequence[Trial], motions: Sequence[Features]) -> dict[str, float]:
        """Each of `COLUMNS`, for one motion a trial."""
        ours, real = self.motions(motions), self.motions([each.target.frames for each in trials])
        random, known = np.random.default_rng(0), self._texts(self.sentences)
        by_content = dict(zip(self.corpus.contents, self.corpus.texts_by_content(), strict=True))
        wrong = []
        for trial in trials:
            others = np.setdiff1d(np.arange(len(known)), by_content.get(trial.target.content, []))
            wrong.append(known[random.permutation(others)[: _POOL - 1]])
        right = self._texts(_embedded([trial.text for trial in trials]))
        return {
            "fid": frechet_distance(ours, real),
            **{f"top_{k}": r_precision(ours, right, wrong, k) for k in (1, 2, 3)},
            "diversity": diversity(ours),
            "pra": self.recognised(trials, motions),
        }

    def recognised(self, trials: Sequence[Trial], motions: Sequence[Features]) -> float:
        """The share of motions that are taken for their trial's persona."""
        taken_for = [self.recogniser.recognise(as_recognised(each, self.body)) for each in motions]
        return float(np.mean(np.equal(taken_for, [each.target.persona for each in trials])))

    def motions(self, motions: Sequence[Features]) -> Embeddings:
        crops = np.array([[example_of(each, at) for each in motions] for at in _CROP_PLACES])
        means = np.mean(_embed(self.matcher, self.normalisation.apply(crops)), axis=0)
        return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))

    def _texts(self, sentences: np.ndarray) -> Embeddings:
        text = _scaled(sentences, self.sentences)
        return np.asarray(Matcher().apply({"params": self.matcher}, text, method=Matcher.text))


def draw_trials(
    targets: Sequence[Captioned], others: Sequence[Captioned], count: int, examples: int, seed: int
) -> list[Trial]:
    """Personas take turns. Examples come from `others`, and are of another content if any is."""
    personas = sorted({each.persona for each in targets} & {each.persona for each in others})
    if not personas:
        raise InputError("no persona has both a held-out clip and another. Check the split.")
    trials = []
    for number in range(count):
        random, persona = np.random.default_rng([seed, number]), personas[number % len(personas)]
        own = [each for each in targets if each.persona == persona]
        target = own[random.integers(len(own))]
        shown = [each for each in others if each.persona == persona and each is not target]
        shown = [each for each in shown if each.content != target.content] or shown
        text, order = str(random.choice(target.texts)), random.permutation(len(shown))
        trials.append(Trial(target, text, [shown[at].frames for at in order[:examples]]))
    return trials


def generated(
    generator: Generator,
    trials: Sequence[Trial],
    seed: int,
    guidance: Guidance | None = None,
    fusion: bool = True,
) -> Iterator[Features]:
    """For each trial. A generator without adapters is given the text alone."""
    for start in range(0, len(trials), _BATCH):
        batch = trials[start : start + _BATCH]
        texts, seeds = [each.text for each in batch], range(seed + start, seed + start + len(batch))
        personas = [each.examples for each in batch] if generator.adapters else None
        yield from sample(generator, texts, FRAMES, seeds, personas, guidance, fusion)


def frechet_distance(first: Embeddings, second: Embeddings) -> float:
    """Between Gaussians that are fitted to each.

    The trace of the root of the covariances' product is the nuclear norm of the product of the
    centred samples, which stays exact when there are fewer clips than dimensions.
    """
    a, b = ((x - x.mean(0, dtype=float)) / np.sqrt(len(x) - 1) for x in (first, second))
    shared = np.linalg.norm(linalg.qr(a, mode="economic")[1] @ b.T, "nuc")
    gap = first.mean(0, dtype=float) - second.mean(0, dtype=float)
    return max(float(gap @ gap + np.sum(a**2) + np.sum(b**2) - 2 * shared), 0.0)


def r_precision(
    motions: Embeddings, right: Embeddings, wrong: Sequence[Embeddings], top: int
) -> float:
    """How often the right text is among the `top` nearest to the motion. A tie counts against."""
    nearer = [
        np.sum(np.linalg.norm(others - motion, axis=1) <= np.linalg.norm(text - motion))
        for motion, text, others in zip(motions, right, wrong, strict=True)
    ]
    return float(np.mean(np.less(nearer, top)))


def diversity(motions: Embeddings) -> float:
    """The mean distance between two of them."""
    return float(pdist(motions).mean())


def as_recognised(features: Features, body: Body) -> Frames:
    """Real clips pass through the features too, or their heads and wrists would give them away."""
    rotations, root = humanml3d.decode(features.astype(float), np.asarray(body.rest_joints))
    return frames_of(as_motion(rotations, root, humanml3d.FPS), body)


def _embedded(texts: Sequence[str]) -> np.ndarray:
    return load_text_encoder(MINILM).embed(texts)


def _scaled(sentences: np.ndarray, known: np.ndarray) -> np.ndarray:
    return (sentences - known.mean(0)) / np.sqrt(known.var(0).mean() + 1e-12)


@jax.jit
def _embed(weights: Weights, crops: Any) -> Any:
    def embed(examples: Any) -> Any:
        return Matcher().apply({"params": weights}, examples, method=Matcher.motion)[1]

    return jax.vmap(embed)(crops)
