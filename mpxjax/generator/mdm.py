"""Imports a checkpoint of MDM (Tevet et al. 2023): the text-to-motion encoder of 50 steps."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from mpxjax._errors import InputError
from mpxjax.generator import diffusion
from mpxjax.generator.corpus import Normalisation
from mpxjax.generator.denoiser import sinusoids
from mpxjax.generator.fitting import Weights
from mpxjax.generator.model import Actions, Generator, Whitening
from mpxjax.generator.settings import CLIP, TEXT_WIDTHS, Architecture
from mpxjax.io.files import about, opened, user_path
from mpxjax.io.npz import reporting_damage
from mpxjax.io.torch_files import read_torch_file
from mpxjax.motion import humanml3d

Tensors = Mapping[str, np.ndarray]
PathLike = str | os.PathLike[str]

_HEADS, _WINDOW = 4, 196
_KIT_WIDTH, _BERT_WIDTH = 251, 768
_REMEDY = "Give the model*.pt of humanml-encoder-512-50steps, or one trained like it."
_INPUT, _TEXT, _BLOCKS = "input_process.poseEmbedding", "embed_text", "seqTransEncoder.layers"
_PLACES = "sequence_pos_encoder.pe", "embed_timestep.sequence_pos_encoder.pe"
_VARIANTS = {
    "seqTransDecoder": "has a transformer decoder (trans_dec)",
    "gru": "is a GRU",
    "embed_action": "is action-to-motion",
    "embed_target_cond": "is conditioned on target locations",
}
"""By the module that gives each away."""
_SETTINGS = {
    "diffusion_steps": (diffusion.STEPS, 1000),
    "noise_schedule": ("cosine", "cosine"),
    "sigma_small": (True, True),
    "dataset": ("humanml", "humanml"),
    "context_len": (0, 0),
    "emb_policy": ("add", "add"),
}
"""What no tensor shows: the value that is needed, and MDM's default."""
_LEAST_CONTACT_STD = 0.05
"""HumanML3D's is 0.35. The evaluators' file, which comes with MDM, has a 25th of that."""


def import_mdm(checkpoint: PathLike, mean: PathLike, std: PathLike) -> Generator:
    """`mean` and `std` are HumanML3D's Mean.npy and Std.npy. args.json lies beside `checkpoint`."""
    path = user_path(checkpoint)
    with about(path):
        saved, settings = read_torch_file(path), _read_settings(path.with_name("args.json"))
        tensors = _state_dict(saved, prefer_average=bool(settings.get("use_ema", True)))
        _check_variant(tensors)
        _check_settings(settings)
        architecture = _architecture(tensors, masks=bool(settings.get("mask_frames")))
        weights = _denoiser(tensors, architecture)
    normalisation = _normalisation(user_path(mean), user_path(std))
    width = architecture.text_width
    identity = Whitening(jnp.zeros(width, "float32"), jnp.eye(width, dtype="float32"))
    actions = Actions.of((), np.zeros((0, width), np.float32), np.asarray(identity.mean))
    return Generator(architecture, normalisation, identity, weights, actions, guidance="paper")


def _read_settings(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(
            "no args.json lies beside it, and the tensors do not tell 50 steps from 1000. Put the "
            'one from its download there, or write {"diffusion_steps": 50} in one if you are sure.'
        )
    with about(path.name), opened(path) as stream, reporting_damage("JSON"):
        if not isinstance(settings := json.load(stream), dict):
            raise ValueError("it holds no object")
    return settings


def _check_settings(settings: Mapping[str, Any]) -> None:
    for name, (needed, default) in _SETTINGS.items():
        if (value := settings.get(name, default)) != needed:
            source = "in its args.json" if name in settings else "by MDM's default"
            raise InputError(f"{name} is {value!r} {source}, and must be {needed!r}. {_REMEDY}")
    if settings.get("cond_mask_prob") == 0:
        raise InputError(f"cond_mask_prob is 0 in its args.json, so it cannot be guided. {_REMEDY}")


def _state_dict(saved: object, prefer_average: bool) -> Tensors:
    """Without CLIP, which MDM never trains."""
    if isinstance(saved, dict):
        key = "model_avg" if prefer_average and "model_avg" in saved else "model"
        saved = saved.get(key, saved)
    if not isinstance(saved, dict) or not all(isinstance(v, np.ndarray) for v in saved.values()):
        raise InputError(f"it holds no model's state dict. {_REMEDY}")
    return {str(key): saved[key] for key in saved if not str(key).startswith("clip_model.")}


def _check_variant(tensors: Tensors) -> None:
    if f"{_INPUT}.weight" not in tensors:
        raise InputError(f"it is no MDM, since it lacks {_INPUT}.weight. {_REMEDY}")
    modules = {key.partition(".")[0] for key in tensors}
    causes = [cause for module, cause in _VARIANTS.items() if module in modules]
    if modules.isdisjoint({_TEXT, "embed_action"}):
        causes.append("is unconstrained, so it takes no text")
    if np.shape(tensors.get(f"{_TEXT}.weight", ()))[1:] == (_BERT_WIDTH,):
        causes.append("reads text with BERT")
    if tensors[f"{_INPUT}.weight"].shape[1:] == (_KIT_WIDTH,):
        causes.append(f"makes KIT's {_KIT_WIDTH} features")
    if causes:
        raise InputError(f"this MDM {' and '.join(causes)}, which is not supported. {_REMEDY}")


def _architecture(tensors: Tensors, masks: bool) -> Architecture:
    def outputs(layer: str) -> int:
        return len(np.atleast_1d(_tensor(tensors, f"{layer}.weight")))

    blocks = {key.split(".")[2] for key in tensors if key.startswith(f"{_BLOCKS}.")}
    sizes = outputs(_INPUT), len(blocks), _HEADS, outputs(f"{_BLOCKS}.0.linear1")
    return Architecture(*sizes, frames_a_token=1, window=_WINDOW, text_encoder=CLIP, masks=masks)


def _tensor(tensors: Tensors, key: str) -> np.ndarray:
    if key not in tensors:
        raise InputError(f"it lacks the tensor {key}. {_REMEDY}")
    return tensors[key]


def _denoiser(tensors: Tensors, architecture: Architecture) -> Weights:
    """Every tensor must be used, since one that is left over would have changed the motion."""
    width, unused = architecture.width, set(tensors).difference(_PLACES)

    def take(key: str, *shape: int) -> np.ndarray:
        if (values := _tensor(tensors, key)).shape != shape:
            raise InputError(f"{key} has shape {values.shape}, not {shape}. {_REMEDY}")
        if values.dtype.kind != "f" or not np.isfinite(values).all():
            raise InputError(f"{key} is not all finite floats. Give another checkpoint.")
        unused.remove(key)
        return values.astype(np.float32)

    def dense(name: str, inputs: int = width, outputs: int = width) -> Weights:
        kernel = take(f"{name}.weight", outputs, inputs).T
        return {"kernel": kernel, "bias": take(f"{name}.bias", outputs)}

    def norm(name: str) -> Weights:
        return {"scale": take(f"{name}.weight", width), "bias": take(f"{name}.bias", width)}

    def attention(name: str) -> Weights:
        kernels = np.split(take(f"{name}.in_proj_weight", 3 * width, width), 3)
        biases = np.split(take(f"{name}.in_proj_bias", 3 * width), 3)
        parts = zip(("query", "key", "value"), kernels, biases, strict=True)
        inputs = {part: {"kernel": kernel.T, "bias": bias} for part, kernel, bias in parts}
        return inputs | {"out": dense(f"{name}.out_proj")}

    def block(name: str) -> Weights:
        return {
            "attention": attention(f"{name}.self_attn"),
            "attention_norm": norm(f"{name}.norm1"),
            "hidden": dense(f"{name}.linear1", outputs=architecture.feed_forward),
            "out": dense(f"{name}.linear2", inputs=architecture.feed_forward),
            "mlp_norm": norm(f"{name}.norm2"),
        }

    weights = {
        "time_hidden": dense("embed_timestep.time_embed.0"),
        "time_out": dense("embed_timestep.time_embed.2"),
        "text": dense(_TEXT, inputs=TEXT_WIDTHS[CLIP]),
        "input": dense(_INPUT, inputs=humanml3d.WIDTH),
        "output": dense("output_process.poseFinal", outputs=humanml3d.WIDTH),
        **{f"block_{index}": block(f"{_BLOCKS}.{index}") for index in range(architecture.blocks)},
    }
    if unused:
        raise InputError(f"it has a tensor that MDM does not, {min(unused)!r}. {_REMEDY}")
    _check_places(tensors, width)
    return weights


def _check_places(tensors: Tensors, width: int) -> None:
    """The denoiser computes these tables. The tolerance admits one that was saved in bfloat16."""
    ours = np.asarray(sinusoids(jnp.arange(_WINDOW + 1), width))[:, None]
    for key in filter(tensors.__contains__, _PLACES):
        theirs = np.atleast_1d(tensors[key])[: len(ours)]
        if theirs.shape != ours.shape or not np.allclose(theirs, ours, atol=0.01):
            raise InputError(f"{key} is not MDM's position encoding. {_REMEDY}")


def _normalisation(mean: Path, std: Path) -> Normalisation:
    normalisation = Normalisation(_read_statistic(mean), _read_statistic(std))
    if normalisation.std.min() <= 0:
        raise InputError(f"{std}: it is not all positive. Give HumanML3D's Std.npy as the std.")
    if normalisation.std[humanml3d.CONTACTS].max() < _LEAST_CONTACT_STD:
        raise InputError(
            f"{std}: it is scaled as the evaluators' t2m_std.npy is, which MDM was not trained "
            "with. Give HumanML3D's Mean.npy and Std.npy."
        )
    return normalisation


def _read_statistic(path: Path) -> Float[np.ndarray, "263"]:
    with about(path), opened(path) as stream, reporting_damage("npy"):
        values = np.lib.format.read_array(stream, allow_pickle=False)
        is_floats = values.dtype.kind == "f" and np.isfinite(values).all()
        if values.shape != (humanml3d.WIDTH,) or not is_floats:
            raise InputError(
                f"it holds {values.dtype.name} of shape {values.shape}, not {humanml3d.WIDTH} "
                "finite floats. Give HumanML3D's Mean.npy and Std.npy."
            )
    return values.astype(np.float32)
