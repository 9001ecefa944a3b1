"""A trained recogniser as one npz of plain arrays."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from mpxjax._errors import InputError
from mpxjax.io import ownership
from mpxjax.io.files import about
from mpxjax.io.npz import Npz, open_npz, write_npz
from mpxjax.persona.examples import FEATURES, Whitening
from mpxjax.persona.network import Network
from mpxjax.persona.training import Trained, initial_weights

VERSION = 1

_VERSION_KEY = "persona_checkpoint_version"
_TEXTS = "persona_labels", "trained_on", "body_model"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    trained: Trained
    persona_labels: Sequence[str]
    """The labels that together name a persona."""
    trained_on: Sequence[str]
    """The digest and the take of each training file, so that none is ever scored as held out."""
    body_model: str

    def save(self, path: Path) -> None:
        arrays = {
            _VERSION_KEY: VERSION,
            "personas": self.trained.personas,
            **{key: getattr(self, key) for key in _TEXTS},
            "whitening/mean": self.trained.whitening.mean,
            "whitening/matrix": self.trained.whitening.matrix,
            **flatten_dict(self.trained.weights, sep="/"),
        }
        write_npz(path, {key: np.asarray(value) for key, value in arrays.items()})

    @classmethod
    def load(cls, path: Path) -> Self:
        with about(path), open_npz(path, "it lacks {}. Train it again.") as file:
            if _VERSION_KEY not in file:
                raise InputError("it is no checkpoint. Give what mpxjax persona train wrote.")
            if file.numbers(_VERSION_KEY).item() > VERSION:
                raise InputError("its version is newer. Upgrade mpxjax.")
            return cls(_trained(file), *(file[key].tolist() for key in _TEXTS))


def check_out(path: Path, is_named: bool) -> Path:
    return ownership.check_network(path, _VERSION_KEY, "checkpoint", is_named)


def _trained(file: Npz) -> Trained:
    def array(key: str, shape: tuple[int, ...]) -> np.ndarray:
        if (values := file.numbers(key)).shape != shape or not np.isfinite(values).all():
            raise InputError(f"its {key} is damaged. Train it again.")
        return values.astype(np.float32)

    personas = file["personas"].tolist()
    outline = flatten_dict(initial_weights.eval_shape(Network(len(personas)), 0), sep="/")
    weights = {key: jax.device_put(array(key, each.shape)) for key, each in outline.items()}
    mean, matrix = array("whitening/mean", (FEATURES,)), array("whitening/matrix", (FEATURES,) * 2)
    return Trained(personas, Whitening(mean, matrix), unflatten_dict(weights, sep="/"))
