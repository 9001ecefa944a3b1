"""What the commands that learn or measure personas share."""

import math
from collections.abc import Sequence

from mpxjax._errors import InputError
from mpxjax.cli.flags import Flags, flag
from mpxjax.persona.selection import PERSONA_LABELS

PERSONA = flag("persona", list, ",".join(PERSONA_LABELS), "The labels that name a persona.")


def check_labels(labels: Sequence[str]) -> None:
    if set(labels) - set(PERSONA_LABELS):
        raise InputError(f"--persona is {','.join(labels)!r}. Give performer, style or both.")


def check_cohesion(weight: float | None) -> None:
    if weight is not None and not 0 <= weight < math.inf:
        raise InputError(f"--cohesion is {weight}. Give 0 or more.")


def held_contents(values: Flags) -> list[str]:
    return [content.strip() for content in values.hold_out or () if content.strip()]
