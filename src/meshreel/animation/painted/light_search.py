"""Searches for the one sun or lamp that explains most of what a light so far leaves unexplained."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from meshreel.animation.painted.pairs import Pairs, Values, soft_absolute
from meshreel.geometry.light_transport import GOLDEN_ANGLE, sphere_points
from meshreel.scene.arrays import Floats
from meshreel.scene.lights import Light
from meshreel.scene.shading import SRGB_POWER, vector

# First guesses: directions on a whole sphere, of which those above this height are tried.
SUN_DIRECTIONS, LAMP_DIRECTIONS, LOWEST = 200, 50, 0.0
LAMP_DISTANCES = (0.5, 1.0, 2.0)  # times the size of the action
# A candidate is tried at these strengths, against a light so far of 1.
STRENGTHS = (0.15, 0.5, 1.5, 5.0)
# Its size, as an angle seen from the action.
RADII = (0.004, 0.01, 0.018, 0.035, 0.07, 0.15, 0.3)
# A lamp can pose as a sun, so it must gain this many times as much.
LAMP_HANDICAP = 1.06
# A light must reach this share of the evidence. One that reaches less could be of any strength where it does fall.
LEAST_REACHED = 0.15
GUESSES, RING = 2, 6


@dataclass(frozen=True)
class Candidate:
    towards: tuple[float, float, float]  # from the middle of the action
    distance: float = math.inf
    radius: float = RADII[1]


@dataclass(frozen=True, eq=False)
class Search:
    pairs: Pairs
    so_far: Values  # [2, N], grey
    middle: Floats  # of the action, in the world

    def light(self, candidate: Candidate) -> Light:
        """Of unit strength at the middle."""
        towards = np.array(candidate.towards)
        if math.isinf(distance := candidate.distance):
            return Light(kind="sun", colour=vector(1), direction=vector(-towards), radius=candidate.radius)
        position = vector(self.middle + distance * towards)
        return Light(kind="point", colour=vector(distance**2), position=position, radius=candidate.radius * distance)

    def best_new(self, size: float) -> Candidate:
        suns = [Candidate(vector(d)) for d in sphere_points(SUN_DIRECTIONS) if d[1] > LOWEST]
        directions = [vector(d) for d in sphere_points(LAMP_DIRECTIONS) if d[1] > LOWEST]
        lamps = [Candidate(d, size * distance, RADII[2]) for d in directions for distance in LAMP_DISTANCES]
        sun, sun_gain = self._best_of(suns, spread=0.12)
        lamp, lamp_gain = self._best_of(lamps, spread=0.25)
        return lamp if lamp_gain > LAMP_HANDICAP * sun_gain else sun

    def polished(self, candidate: Candidate, strength: float) -> Candidate:
        """Its direction comes first, since a large light would hide an error in that."""
        candidate = self._refined(candidate, 0.05, 0.012, (strength,))[0]
        sizes = [replace(candidate, radius=radius) for radius in RADII]
        candidate = sizes[self._gains(sizes, (strength,), rays=4).argmax()]
        return self._refined(candidate, 0.008 + candidate.radius / 4, 0.003 + candidate.radius / 8, (strength,))[0]

    def _best_of(self, candidates: Sequence[Candidate], spread: float) -> tuple[Candidate, float]:
        order = np.argsort(-self._gains(candidates, STRENGTHS))[:GUESSES]
        rough = [self._refined(candidates[index], spread, spread / 2, STRENGTHS) for index in order]
        return self._refined(max(rough, key=lambda found: found[1])[0], spread / 2, spread / 6, STRENGTHS)

    def _refined(
        self, best: Candidate, spread: float, finest: float, strengths: Sequence[float]
    ) -> tuple[Candidate, float]:
        """Pattern search: the best of a stencil round the best so far. It shrinks fast once that stays the best."""
        gain = float(self._gains([best], strengths)[0])
        turn = 0.0
        while spread > finest:
            trials = _stencil(best, spread, turn)
            gains = self._gains(trials, strengths)
            spread *= 0.85 if gains.max() > gain else 0.5
            turn += GOLDEN_ANGLE
            if gains.max() > gain:
                best = trials[gains.argmax()]
                gain = float(gains.max())
        return best, gain

    def _gains(self, candidates: Sequence[Candidate], strengths: Sequence[float], rays: int = 1) -> Values:  # [C]
        lights = list(map(self.light, candidates))
        units = np.array([light.colour[0] for light in lights], np.float32)[:, None]
        direct = units * self.pairs.measure(lambda view, _: view.arriving(lights, rays).prod(2), axis=1)
        losses = [self._loss(self.so_far[:, None] + np.float32(strength) * direct) for strength in strengths]
        reached = (direct > 0.05).mean(0) @ self.pairs.weights / self.pairs.weights.sum()
        return np.where(reached < LEAST_REACHED, 0, self._loss(self.so_far[:, None]) - np.min(losses, axis=0))

    def _loss(self, light: Values) -> Values:  # [2, C, N] -> [C]
        ratios, brightness = self._grey
        errors = (ratios - np.log(light[0] / light[1]) / np.float32(SRGB_POWER)) * brightness
        return soft_absolute(errors) @ (self.pairs.weights + self.pairs.hints)

    @cached_property
    def _grey(self) -> tuple[Values, Values]:
        first, second = self.pairs.colours.mean(2)
        return np.log(first / second), (first + second) / 2


def _stencil(candidate: Candidate, spread: float, turn: float) -> list[Candidate]:
    """A ring of directions, and for a lamp a step nearer and one farther."""
    towards = np.array(candidate.towards)
    angles = turn + np.linspace(0, math.tau, RING, endpoint=False)
    ring = towards + spread * np.c_[np.cos(angles), np.sin(angles)] @ np.linalg.svd(towards[None])[2][1:]
    trials = [replace(candidate, towards=vector(each / np.linalg.norm(each))) for each in ring]
    if math.isfinite(candidate.distance):
        trials += [replace(candidate, distance=candidate.distance * math.exp(2 * way * spread)) for way in (-1, 1)]
    return trials
