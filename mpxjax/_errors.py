"""How bad input is reported."""

import dataclasses


class InputError(ValueError):
    """Input that cannot be used. The message is one line: what, why, and the remedy."""


@dataclasses.dataclass(frozen=True)
class Refusal:
    """Something that was left out, and why."""

    subject: str
    reason: str
    place: str = ""
    """The subject as every run spells it, from any folder: a file's real path."""

    def __str__(self) -> str:
        return f"{self.subject}: {self.reason}"
