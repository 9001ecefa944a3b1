"""The generator's equations, measures and training loop, against plain statements of them."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import linalg, special

import mpxjax
from mpxjax.generator import checkpoint, corpus, diffusion, matcher, measures, personalisation
from mpxjax.generator.corpus import Captioned, Corpus
from mpxjax.generator.denoiser import Adapter, Denoiser, Visual
from mpxjax.generator.fitting import Run, fit
from mpxjax.generator.model import initial_denoiser
from mpxjax.generator.settings import MINILM, Architecture

TINY = Architecture(16, 2, 2, 24, frames_a_token=2, window=8, text_encoder=MINILM)

pytestmark = pytest.mark.usefixtures("quick_compile")


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def test_untrained_adapters_leave_the_base_exactly_as_it_was():
    base = initial_denoiser(TINY, jax.random.key(0))
    adapters = personalisation.initial_adapters(TINY, jax.random.key(1))
    plain, personal = normal(0, 2, 3, 384)
    assert np.array_equal(personalisation.personalised_text(adapters, plain, personal, 1.0), plain)

    inputs = normal(1, 3, 8, 263), np.ones((3, 8), bool), np.arange(3), plain
    visual, apply = Visual(normal(2, 3, 5, 16), np.float32([1, 1, 0])), Denoiser(TINY).apply
    alone, shut = apply({"params": base}, *inputs), adapters["denoiser"]
    assert np.array_equal(apply({"params": base | shut}, *inputs, visual), alone)
    opened = jax.tree.map(lambda weight: normal(3, *weight.shape), shut)
    changes = np.abs(apply({"params": base | opened}, *inputs, visual) - alone).max((1, 2))
    assert changes[:2].min() > 1e-4 and changes[2] == 0


def test_the_adapter_is_gated_self_attention_over_motion_and_persona():
    tokens, features, mask = normal(0, 1, 4, 6), normal(1, 1, 3, 6), np.array([[1, 1, 1, 0]], bool)
    inputs = tokens, mask, Visual(features, np.float32([0.3]))
    layers = Adapter(2).init(jax.random.key(0), *inputs)["params"]["attention"]
    layers["out"]["kernel"] = normal(2, 6, 6)
    ours = Adapter(2).apply({"params": {"attention": layers, "gate": jnp.float32(0.7)}}, *inputs)

    both = np.concatenate([tokens[0, :3], features[0]])
    kernels = {name: np.asarray(layer["kernel"]) for name, layer in layers.items()}
    heads = (np.split(both @ kernels[name], 2, axis=1) for name in ("query", "key", "value"))
    mixed = [special.softmax(q @ k.T / 3**0.5, axis=1) @ v for q, k, v in zip(*heads, strict=True)]
    wanted = both + 0.3 * np.tanh(0.7) * np.hstack(mixed) @ kernels["out"]
    np.testing.assert_allclose(ours[0, :3], wanted[:3], atol=1e-5)


def test_guidance_extrapolates_away_from_each_missing_condition():
    # By the text, 1 + 10 (2 - 1) = 11. By the persona, 3 + 15 (2 - 3) = -12.
    assert personalisation.guided(2.0, 1.0, 3.0, 10, 15, 0.7) == pytest.approx(7.7 - 3.6)


@pytest.mark.parametrize("nearest", [1, 3, 9])
def test_fusion_is_a_softmax_over_the_nearest_examples(nearest):
    likeness = np.tanh(normal(nearest, 20, 6))
    likeness[:, -1] = -np.inf
    weights = np.asarray(personalisation.fusion_weights(likeness, nearest))
    for row, found in zip(likeness, weights, strict=True):
        wanted = np.exp(row) * (row >= np.sort(row)[-min(nearest, 5)])
        np.testing.assert_allclose(found, wanted / wanted.sum(), atol=1e-6)


def test_the_loss_ignores_padding_and_charges_for_sliding():
    clean, mask = normal(0, 4, 8, 263), np.arange(8) < np.array([[8], [5], [3], [8]])

    def loss(errors):
        arguments = clean, mask, np.ones(263, np.float32), jax.random.key(0)
        return float(diffusion.loss(lambda noisy, steps: jnp.asarray(clean + errors), *arguments))

    assert loss(np.float32(9) * ~mask[..., None]) == 0
    drift = np.float32(0.025) * (np.arange(263) == 2)
    # Each joint slips by the loss's own unit, along one axis in three.
    assert loss(drift) == pytest.approx(1 / 3, rel=1e-3)
    # Joints that go back as fast as the root goes forward stay put in the world.
    standing = np.tile(drift, (8, 1))
    standing[:, 6:67:3] = -0.025 * np.arange(8)[:, None]
    assert loss(standing) < 0.002


def test_the_contrastive_loss_leaves_out_other_clips_of_a_content():
    motions, texts = normal(0, 2, 5, 4) / 3
    is_match = np.equal.outer(*[[0, 1, 1, 2, 0]] * 2)
    losses = [
        special.logsumexp([row[i], *row[~is_match[i]]]) - row[i]
        for logits in (motions @ texts.T, texts @ motions.T)
        for i, row in enumerate(logits / 0.1)
    ]
    assert matcher.contrastive_loss(motions, texts, is_match) == pytest.approx(
        np.mean(losses), 1e-5
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_frechet_distance_is_the_usual_one(seed):
    first, second = normal(seed, 50, 6) @ normal(9, 6, 6), 1 + normal(seed + 5, 70, 6)
    a, b = np.cov(first.T), np.cov(second.T)
    spread = np.trace(a + b - 2 * linalg.sqrtm(a @ b).real)
    wanted = np.sum((first.mean(0) - second.mean(0)) ** 2) + spread
    assert measures.frechet_distance(first, second) == pytest.approx(wanted, rel=1e-5)
    few = normal(seed, 4, 30)
    assert measures.frechet_distance(few, few + 2) == pytest.approx(4 * 30)


def test_r_precision_and_diversity():
    motions, right = np.zeros((3, 1)), np.array([[1.0], [2.5], [2.0]])
    wrong = np.tile([[2.0], [-3.0], [4.0]], (3, 1, 1))
    assert [measures.r_precision(motions, right, wrong, k) for k in (1, 2)] == [1 / 3, 1]
    assert measures.diversity(np.array([[0, 0], [3, 0], [0, 4]])) == 4


def clip_of(frames, persona="ann", content="walk"):
    return Captioned(np.outer(np.arange(frames), np.ones(263)), persona, content, (content,))


def test_a_trial_never_shows_the_target_or_another_persona():
    lengths = iter(range(10, 99))
    kinds = [(who, what) for who in ("ann", "bob") for what in ("walk", "run", "wave")]
    targets, others = ([clip_of(next(lengths), *kind) for kind in kinds] for _ in range(2))
    shown = {len(each.frames): each for each in others}
    trials = measures.draw_trials(targets, others, 30, examples=5, seed=0)
    assert [each.target.persona for each in trials] == ["ann", "bob"] * 15
    for trial in trials:
        examples = [shown[len(each)] for each in trial.examples]
        assert [each.persona for each in examples] == [trial.target.persona] * 2
        assert trial.text not in [each.content for each in examples]


def test_crops_are_unbroken_and_a_rare_content_is_drawn_by_its_root():
    clips, random = Corpus([clip_of(900), clip_of(100, content="run")]), np.random.default_rng(0)
    assert clips.draw(4000, random).mean() == pytest.approx(0.25, abs=0.02)
    frames, mask = clips.crops(np.array([0, 1] * 50), 128, random)
    assert mask[1::2].sum(1).max() == 100 and 0 < mask.sum(1).min() < 100
    assert (np.diff(frames[..., 0])[mask[:, 1:]] == 1).all()


@pytest.mark.parametrize(
    ("text", "mirrored"),
    [
        ("turns Left, then rightwards", "turns right, then leftwards"),
        ("walk-turn-left and hop_right", "walk-turn-right and hop_left"),
        (
            "clockwise, counter-clockwise or anticlockwise",
            "counterclockwise, clockwise or clockwise",
        ),
        ("stands upright in bright leftovers", "stands upright in bright leftovers"),
    ],
)
def test_a_mirrored_caption_swaps_sides_alone(text, mirrored):
    assert corpus.mirrored_text(text) == mirrored


def regress(run, identity="same", rate=0.1):
    def loss(weights, frozen, batch, key):
        return jnp.sum((weights["w"] - frozen * batch + jax.random.normal(key, (3,))) ** 2)

    def draw(random):
        return random.random(3, np.float32)

    start = {"w": jnp.zeros(3)}
    return fit(loss, start, np.float32(2), draw, optax.adam(rate), run, identity)["w"]


def test_a_stopped_training_ends_as_an_unbroken_one(tmp_path):
    def stop(step, loss):
        if step == 7:
            raise KeyboardInterrupt

    run = Run(12, 1, state=tmp_path / "state.npz", report=stop, saves_every_s=0)
    with pytest.raises(KeyboardInterrupt):
        regress(run)
    for other in (dataclasses.replace(run, steps=13), "same"), (run, "other clips"):
        with pytest.raises(mpxjax.InputError, match="other clips or settings"):
            regress(*other)
    steps = []
    resumed = regress(dataclasses.replace(run, report=lambda step, loss: steps.append(step)))
    assert steps == [8, 9, 10, 11, 12] and np.array_equal(resumed, regress(Run(12, 1)))


def test_a_training_that_diverges_or_meets_a_users_file_says_so(tmp_path):
    with pytest.raises(mpxjax.InputError, match="diverged"):
        regress(Run(9, 1), rate=1e30)
    np.savez(state := tmp_path / "state.npz", mine=1)
    with pytest.raises(mpxjax.InputError, match="Move it away"):
        regress(Run(2, 1, state=state, saves_every_s=0))
    assert list(np.load(state)) == ["mine"]


def test_a_generator_is_saved_whole(tmp_path):
    shipped = checkpoint.chosen(None)
    checkpoint.save(shipped, tmp_path / "again.npz", np.float16)
    with np.load(checkpoint.SHIPPED) as first, np.load(tmp_path / "again.npz") as second:
        assert set(first) == set(second) and all(np.array_equal(first[k], second[k]) for k in first)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"generator_version": None}, "no generator"),
        ({"generator_version": 2}, "newer"),
        ({"architecture": "{"}, "architecture is damaged"),
        ({"denoiser/text/bias": np.zeros(3)}, "denoiser/text/bias is damaged"),
        ({"adapters/gate": np.nan}, "adapters/gate is damaged"),
        ({"denoiser/block_3/out/kernel": None}, "lacks"),
    ],
)
def test_a_damaged_generator_is_refused(changes, cause, tmp_path):
    arrays = dict(np.load(checkpoint.SHIPPED)) | changes
    np.savez(tmp_path / "g.npz", **{key: each for key, each in arrays.items() if each is not None})
    with pytest.raises(mpxjax.InputError, match=rf"g\.npz: .*{cause}"):
        checkpoint.load(tmp_path / "g.npz")
