"""Points SMPL-X's limbs as a rig's point.

SMPL-X's hip and shoulder joints are closer together than most rigs' are. With parallel bones its
knees would knock and its arms would hang inside its trunk, so each bone turns a little towards
where the rig has its end.
"""

import dataclasses

import numpy as np
from jaxtyping import Float

from mpxjax.body import anatomy
from mpxjax.body.anatomy import SIDES
from mpxjax.motion.skeletons import axes
from mpxjax.motion.skeletons.limbs import ARM, LEG
from mpxjax.motion.skeletons.rig import Matrices, RigPose, Vectors
from mpxjax.motion.skeletons.roles import Roles, both, limb_of

_MOST_AIM_DEG = 4.5


@dataclasses.dataclass(frozen=True)
class Limbs:
    """In some frames. It turns the limbs' joints in `world`, and lengths are metres."""

    world: dict[str, Matrices]
    bones: Float[np.ndarray, "joint 3"]
    """SMPL-X's, at rest."""
    pose: RigPose
    roles: Roles
    metres: float
    """In a unit of the rig."""

    def aim(self) -> None:
        """The middle of the hips is taken to be the rig's."""
        hips = np.subtract(*(self._bone("pelvis", f"{side}_hip") for side in SIDES)) / 2
        shoulders = np.subtract(*map(self._from_chest, SIDES)) / 2
        for_knee = self._lacking("pelvis", "hip", hips)
        for_elbow = self._lacking("spine3", "shoulder", shoulders)
        middle = self.metres * self.pose.middle(both(self.roles, "hip"))
        for side, sign in zip(SIDES, (1, -1), strict=True):
            hip, knee, ankle = (f"{side}_{part}" for part in LEG)
            thigh, shank = self._parallel(side, LEG)
            # The ankle's own place keeps a planted foot still, whatever the lengths of the bones.
            leg = self.metres * self.pose.positions[self.roles[ankle]] - middle - sign * hips
            swing = axes.swing(thigh + shank + sign * for_knee, leg)
            wanted = np.einsum("tab,tb->ta", swing, thigh + sign * for_knee)
            self._turn(knee, ankle, leg - self._turn(hip, knee, wanted))

            shoulder, elbow, wrist = (f"{side}_{part}" for part in ARM)
            upper, lower = self._parallel(side, ARM)
            wanted = upper + sign * for_elbow
            self._turn(elbow, wrist, wanted + lower - self._turn(shoulder, elbow, wanted))

    def _lacking(self, carrier: str, kind: str, ours: Vectors) -> Vectors:
        """How much further to the left the rig has its left joint. Flesh allows no further in."""
        left, right = both(self.roles, kind)
        leftwards = self.world[carrier] @ axes.LEFT
        lack = self.metres * self.pose.bone(right, left) / 2 - ours
        return leftwards * (lack * leftwards).sum(-1, keepdims=True).clip(min=0)

    def _parallel(self, side: str, parts: tuple[str, str, str]) -> list[Vectors]:
        """Stretchy bones and bending twist joints leave a small error in a fixed fit."""
        nodes, names = limb_of(self.roles, side, parts), [f"{side}_{part}" for part in parts]
        return [
            self._turn(names[i], names[i + 1], self.pose.bone(nodes[i], nodes[i + 1]), 180.0)
            for i in (0, 1)
        ]

    def _turn(self, joint: str, end: str, to: Vectors, most_deg: float = _MOST_AIM_DEG) -> Vectors:
        """Gives the bone as it then lies."""
        self.world[joint] = axes.swing(self._bone(joint, end), to, most_deg) @ self.world[joint]
        return self._bone(joint, end)

    def _from_chest(self, side: str) -> Vectors:
        collar = f"{side}_collar"
        carrier = collar if collar in self.world else "spine3"
        return self._bone("spine3", collar) + self._bone(carrier, f"{side}_shoulder")

    def _bone(self, joint: str, end: str) -> Vectors:
        return self.world[joint] @ self.bones[anatomy.joint(end)]
