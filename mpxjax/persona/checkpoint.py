"""A trained recogniser as one npz of plain arrays."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
import numpy as np
from flax import nnx

from mpxjax._errors import InputError
from mpxjax.io.files import about
from mpxjax.io.npz import Npz, open_npz, write_npz
from mpxjax.persona.examples import FEATURES
from mpxjax.persona.training import Trained, network_outline
from mpxjax.persona.whitening import Whitening

VERSION = 1

_VERSION_KEY = "persona_checkpoint_version"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    trained: Trained
    persona_labels: Sequence[str]
    """The labels that together name a persona."""
    trained_on: Sequence[str]
    """The digest and the take of each training file, so that none is ever scored as held out."""
    body_model: str

    def save(self, path: Path) -> None:
        weights = nnx.to_flat_state(self.trained.weights)
        arrays = {
            _VERSION_KEY: VERSION,
            "personas": self.trained.personas,
            "persona_labels": self.persona_labels,
            "trained_on": self.trained_on,
            "body_model": self.body_model,
            "whitening/mean": self.trained.whitening.mean,
            "whitening/matrix": self.trained.whitening.matrix,
            **{_key(place): weight[...] for place, weight in weights},
        }
        write_npz(path, {key: np.asarray(value) for key, value in arrays.items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        with about(path), open_npz(path) as file:
            if _VERSION_KEY not in file:
                raise InputError("it is no checkpoint. Give what mpxjax persona train wrote.")
            try:
                if file.numbers(_VERSION_KEY).item() > VERSION:
                    raise InputError("its version is newer. Upgrade mpxjax.")
                texts = (
                    file[key].tolist() for key in ("persona_labels", "trained_on", "body_model")
                )
                return cls(_trained(file), *texts)
            except KeyError as error:
                raise InputError(f"it lacks {error}. Train it again.") from None


def is_checkpoint(path: Path) -> bool:
    try:
        with open_npz(path) as file:
            return _VERSION_KEY in file
    except InputError:
        return False


def _trained(file: Npz) -> Trained:
    def array(key: str, shape: tuple[int, ...]) -> np.ndarray:
        if (values := file.numbers(key)).shape != shape or not np.isfinite(values).all():
            raise InputError(f"its {key} is damaged. Train it again.")
        return values.astype(np.float32)

    personas = file["personas"].tolist()
    shapes = network_outline(len(personas))[1]
    places = [_key(place) for place, _ in nnx.to_flat_state(shapes)]
    leaves, structure = jax.tree.flatten(shapes)
    weights = [
        jax.device_put(array(key, leaf.shape)) for key, leaf in zip(places, leaves, strict=True)
    ]
    whitening = Whitening(
        array("whitening/mean", (FEATURES,)), array("whitening/matrix", (FEATURES, FEATURES))
    )
    return Trained(personas, whitening, jax.tree.unflatten(structure, weights))


def _key(place: Sequence[object]) -> str:
    return "/".join(map(str, place))
