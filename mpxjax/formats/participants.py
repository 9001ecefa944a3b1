"""Reads `--participants`: what the captures cannot tell of each performer."""

import dataclasses
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from mpxjax._errors import InputError
from mpxjax.formats.files import about
from mpxjax.formats.tables import Row, column_name, read_table

_log = logging.getLogger(__name__)

_NAME_COLUMNS = ("performer", "participant", "id")
# Each quantity's columns with their units, and its possible range.
_QUANTITIES = {
    "age": ({"age": 1.0, "age_years": 1.0, "age_yrs": 1.0}, (1, 120)),
    "height_m": ({"height_m": 1.0, "height": 1.0, "height_cm": 0.01}, (0.5, 2.5)),
    "mass_kg": ({"mass_kg": 1.0, "mass": 1.0, "weight_kg": 1.0, "weight": 1.0}, (5, 400)),
}
_UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "unknown", "-", "?")
_QUANTITY_WORDS = {"age", "height", "mass", "weight"}


@dataclasses.dataclass(frozen=True)
class Participant:
    age: float = math.nan
    persona: tuple[str, ...] | None = None
    """None if there are no attributes, or one is unknown."""
    measures: Mapping[str, float] = dataclasses.field(default_factory=dict)


def read_participants(path: Path, attributes: Sequence[str] | None) -> dict[str, Participant]:
    """By name, in lower case. By default, every column that means nothing else is an attribute."""
    with about(path):
        rows = read_table(path, _NAME_COLUMNS)
        if not rows:
            raise InputError("it has no rows. Add one for each performer.")
        known = {*_NAME_COLUMNS, "", *(c for units, _ in _QUANTITIES.values() for c in units)}
        others = [column for column in rows[0].cells if column not in known]
        if attributes is None and (odd := [c for c in others if _QUANTITY_WORDS & {*c.split("_")}]):
            raise InputError(
                f"{odd[0]} may be a measure or an attribute. "
                "Call it age, height_m or mass_kg, or list the attributes with --attributes."
            )
        chosen = others if attributes is None else [column_name(name) for name in attributes]
        if absent := [name for name in chosen if name not in rows[0].cells]:
            raise InputError(f"it has no column {absent[0]}. Choose from {', '.join(others)}.")
        _log.info("Pairs are matched on: %s.", ", ".join(chosen) or "nothing")

        participants: dict[str, Participant] = {}
        for row in rows:
            with about(f"line {row.line}"):
                name = row.text(*_NAME_COLUMNS).casefold()
                if not name or name in participants:
                    raise InputError("its performer is missing or repeated. Keep one row each.")
                participants[name] = _participant(row, chosen)
    return participants


def _participant(row: Row, attributes: Sequence[str]) -> Participant:
    values = {}
    for quantity, (units, (least, most)) in _QUANTITIES.items():
        column = next((column for column in units if column in row.cells), None)
        if column and row.text(column).casefold() not in _UNKNOWN:
            values[quantity] = row.number(column) * units[column]
            if not least <= values[quantity] <= most:
                raise InputError(
                    f"{column} is {row.text(column)}. Give {quantity} from {least} to {most}."
                )
    persona = tuple(" ".join(row.text(column).casefold().split()) for column in attributes)
    is_known = persona and not set(persona) & set(_UNKNOWN)
    return Participant(values.pop("age", math.nan), persona if is_known else None, values)
