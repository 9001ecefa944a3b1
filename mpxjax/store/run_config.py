"""`run.json`: what made a folder, and so which runs may add to it."""

import dataclasses
import hashlib
import json
from pathlib import Path
from typing import Any, Self

from mpxjax._errors import InputError
from mpxjax._version import METHOD_VERSION, VERSION
from mpxjax.body.model import BodyModel
from mpxjax.io.files import write_text
from mpxjax.store import layout

FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class RunConfig:
    format_version: int
    product_version: str
    method_version: int
    """That of the run that started the folder."""
    body_model: dict[str, str]
    settings: dict[str, Any]
    packed: bool
    """Whether the folder is a release."""
    later_method_versions: list[int]
    """Those of the runs that have added pairs since."""

    @classmethod
    def of(cls, model: BodyModel, settings: dict[str, Any]) -> Self:
        named = {"name": model.name, "digest": model.digest}
        as_stored = json.loads(json.dumps(settings))  # A tuple is not equal to its list.
        return cls(FORMAT_VERSION, VERSION, METHOD_VERSION, named, as_stored, False, [])

    @classmethod
    def read(cls, root: Path) -> Self | None:
        """None if the folder has no `run.json`."""
        path = layout.run_path(root)
        try:
            stored = {"later_method_versions": []} | json.loads(path.read_bytes())
            if stored["format_version"] <= FORMAT_VERSION:
                config = cls(*(stored[field.name] for field in dataclasses.fields(cls)))
                _ = config.key, config.formats, config.body_model["name"], config.mixed()
                return config
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{path} is damaged or not ours. Choose another folder.") from None
        version = stored["format_version"]
        raise InputError(f"{root}: its format version {version} is newer. Upgrade mpxjax.")

    def mixed(self) -> Self:
        """This folder's config once today's method has added to it."""
        later = {*self.later_method_versions, METHOD_VERSION} - {self.method_version}
        return dataclasses.replace(self, later_method_versions=sorted(later))

    def write(self, root: Path) -> None:
        write_text(layout.run_path(root), json.dumps(dataclasses.asdict(self), indent=2) + "\n")

    @property
    def formats(self) -> list[str]:
        return [kind for kind in layout.FORMATS if kind in self.settings["formats"]]

    @property
    def key(self) -> str:
        """Equal for the runs that may fill one folder."""
        return digest_of(self._identity())

    def difference(self, other: Self) -> str:
        """The first thing that the other does not share, in words; empty if there is none."""
        return _difference(self._identity(), other._identity())

    def check_model(self, model: BodyModel, root: Path) -> None:
        """Tables need no model, but motion is exact only on the one that made it."""
        if model.digest != self.body_model["digest"]:
            name = self.body_model["name"]
            raise InputError(f"{root} was made with the model {name}. Pass that as --model.")

    def _identity(self) -> dict[str, Any]:
        return {
            "format version": self.format_version,
            "method version": self.method_version,
            "model": self.body_model["digest"],
            **self.settings,
        }


def _difference(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    for name in {**ours, **theirs}:
        mine, other = ours.get(name), theirs.get(name)
        if mine != other:
            if isinstance(mine, dict) and isinstance(other, dict):
                return f"{name} {_difference(mine, other)}"
            return f"{name} {mine}, not {other}"
    return ""


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:16]
