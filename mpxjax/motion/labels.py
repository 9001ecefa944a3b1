"""Who performed a clip, and in what manner."""

import dataclasses
import re

_MOTIONPERSONA_NAME = re.compile(
    r"(?P<performer>[pb]\d\d)_(?P<style>[a-zA-Z]+)_(?P<traj>[a-zA-Z]+\d*)"
)


@dataclasses.dataclass(frozen=True)
class Labels:
    """Each is empty where it is not known."""

    performer: str = ""
    style: str = ""
    style_category: str = ""
    traj: str = ""


def labels_in_name(clip_name: str) -> Labels:
    """The labels in a MotionPersona name such as `p02_angry_fw`."""
    match = _MOTIONPERSONA_NAME.fullmatch(clip_name.rpartition("__")[2])
    return Labels(**match.groupdict()) if match else Labels()
