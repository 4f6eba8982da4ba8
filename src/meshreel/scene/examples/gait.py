"""A biped that walks along a straight line, with each foot still while it is down."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from meshreel.scene.arrays import Floats
from meshreel.scene.examples.skeleton import Skeleton, X, Y, even_keys

# The share of a cycle for which a foot is down.
STANCE = 0.6
# In leg lengths: how far a cycle goes, and how high a foot is lifted.
STRIDE = 1.15
LIFT = 0.16
KEYS_A_SECOND = 48


class Leg(NamedTuple):
    thigh: int
    shin: int
    foot: int


@dataclass(frozen=True, kw_only=True)
class Gait:
    """At rest the walker stands at the origin and faces +Z. Lengths are in metres."""

    start: tuple[float, float]  # x and z
    heading: float  # in degrees from +Z towards +X
    cadence: float  # cycles a second
    hip_width: float  # from the middle
    hip_height: float
    ankle_height: float

    def cycles(self, seconds: float) -> Floats:  # [K]
        """How many cycles have passed at each key."""
        return self.cadence * np.linspace(0, seconds, round(KEYS_A_SECOND * seconds) + 1)

    def add_to(self, skeleton: Skeleton, root: int) -> tuple[int, dict[int, Leg]]:
        """The hips, and the legs by the sign of their x."""
        cycles = self.cycles(skeleton.seconds)
        length = self.hip_height - self.ankle_height
        # The hips are highest when they pass over a planted foot.
        height = 0.95 + 0.028 * np.cos(2 * math.tau * (cycles - STANCE / 2))
        heading = math.radians(self.heading)
        hips = skeleton.joint(root, [0, self.hip_height, 0], Y, np.full(2, heading))
        route = np.outer(length * STRIDE * cycles, [math.sin(heading), 0, math.cos(heading)])
        route += [self.start[0], self.ankle_height, self.start[1]]
        route[:, Y] += length * height
        skeleton.tracks[hips, "translation"] = even_keys(skeleton.seconds, route)
        legs = {}
        for side, lag in ((-1, 0.0), (1, 0.5)):
            thigh_angles, shin_angles, foot_angles = _leg_angles((cycles + lag) % 1, height)
            x = side * self.hip_width
            thigh = skeleton.joint(hips, [x, self.hip_height, 0], X, thigh_angles)
            shin = skeleton.joint(thigh, [x, self.hip_height - length / 2, 0], X, shin_angles)
            legs[side] = Leg(thigh, shin, skeleton.joint(shin, [x, self.ankle_height, 0], X, foot_angles))
        return hips, legs


def _leg_angles(phase: Floats, hip_height: Floats) -> tuple[Floats, Floats, Floats]:  # [K] each
    """Inverse kinematics of two equal bones, in leg lengths. A foot lands at phase 0."""
    swing = np.clip((phase - STANCE) / (1 - STANCE), 0, 1)
    ahead = STRIDE * (STANCE / 2 - phase + swing**2 * (3 - 2 * swing))
    below = hip_height - LIFT * np.sin(math.pi * swing)
    lean = np.arctan2(-ahead, below)
    bend = np.arccos(np.hypot(ahead, below))
    pitch = 0.35 * np.sin(math.pi * swing) * np.sin(math.tau * swing)
    return lean - bend, 2 * bend, pitch - lean - bend
