"""What an actor's lowest points do: whether it stands, flies or hangs, and whether it walks on the spot.

Lengths are shares of the actor's height, so no unit matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.layers import Layer
from meshreel.scene.scene import Pose, Scene

# Poses a second, the most of them, and the most triangles that are posed in all.
RATE, MOST_POSES, MOST_TRIANGLES = 48, 480, 5_000_000
# About this many vertices stand for all the actors.
POINTS = 4000
# A point this near to the lowest is on the sole, and a sole this near to the level is down.
SOLE, DOWN = 0.01, 0.04
# The share of the time that a runner or a jumper is down at least. A bobbing thing is in its lowest tenth for 0.2.
RESTING = 0.3
# A base spans this share of the outline of the lower half. A ball's sole spans 0.04.
BASE = 0.09
# The feet's speed is smoothed over this many seconds.
SMOOTHING = 0.03
LEVEL_AXES = [0, 2]


@dataclass(frozen=True, eq=False)
class Footing:
    clip_times: Floats  # evenly over the clip
    is_shown: Bools  # at each of them
    points: Floats  # [T, P, 3], while it is shown
    velocities: Floats  # [T, P, 3]
    openness: float  # 0 for a closed surface, and 1 for a flat sheet

    @property
    def times(self) -> Floats:  # [T]
        return self.clip_times[self.is_shown]

    @cached_property
    def centres(self) -> Floats:  # [T, 3]
        return (self.points.min(1) + self.points.max(1)) / 2

    @property
    def size(self) -> float:
        return float(self._extent.max())

    @cached_property
    def level(self) -> float:
        return float(np.median(self._bottoms[self._is_down]))

    @cached_property
    def stands(self) -> bool:
        """Its maker put it on the floor at zero, or else its feet or its base say so."""
        is_slab = self._height < 0.1 * self._extent[LEVEL_AXES].min()
        if is_slab or self._height == 0 or self._hangs:
            return False
        if self._is_at_zero or self._steps:
            return True
        if not self._rests:
            return False
        if self._travels:
            return self._is_planted
        return self._has_base or (self._is_planted and self._height > 0.8 * self.size)

    @cached_property
    def slide(self) -> Floats:  # [clip times, 3]
        """How far a ground must have moved to stay under the feet of a cycle that walks on the spot."""
        velocities = np.zeros((len(self.clip_times), 3))
        if self._steps and not self._travels:
            down = self.times[self._is_down]
            for axis in LEVEL_AXES:
                planted = self._sole_velocities[self._is_down, axis]
                velocities[:, axis] = np.interp(self.clip_times, down, planted, period=self.clip_times[-1])
            step = self.clip_times[1]
            # Poses that are too far apart to follow each step still give the mean speed.
            sigma = SMOOTHING / step if step < 2 / RATE else 4
            velocities[1:] = step * gaussian_filter1d(velocities[:-1], sigma, axis=0, mode="wrap")
            velocities[0] = 0
        return velocities.cumsum(0)

    @cached_property
    def _extent(self) -> Floats:  # [3]
        return np.median(np.ptp(self.points, axis=1), axis=0)

    @property
    def _height(self) -> float:
        return float(self._extent[1])

    @cached_property
    def _bottoms(self) -> Floats:  # [T]
        return self.points[..., 1].min(1)

    @cached_property
    def _is_down(self) -> Bools:  # [T]
        return self._bottoms <= np.quantile(self._bottoms, 0.1) + DOWN * self._height

    @cached_property
    def _soles(self) -> Bools:  # [T, P]
        return self.points[..., 1] <= self._bottoms[:, None] + SOLE * self._height

    @cached_property
    def _sole_velocities(self) -> Floats:  # [T, 3]
        """Of the points that stay lowest, which leaves out a foot that skims past the planted one."""
        rise = np.abs(self.velocities[..., 1]) / RATE + self.points[..., 1] - self._bottoms[:, None]
        weights = np.exp((rise.min(1, keepdims=True) - rise) / (0.3 * SOLE * self._height))
        return np.einsum("tp,tpc->tc", weights, self.velocities) / weights.sum(1, keepdims=True)

    @cached_property
    def _speeds(self) -> Floats:  # [T, P]
        return np.linalg.norm(self.velocities, axis=2)

    @property
    def _is_at_zero(self) -> bool:
        return min(abs(self.level), abs(self._bottoms.min())) < DOWN * self._height

    @property
    def _rests(self) -> bool:
        rise = self._bottoms - self._bottoms.min()
        return bool((rise <= max(SOLE * self._height, 0.1 * rise.max())).mean() >= RESTING)

    @cached_property
    def _travels(self) -> bool:
        """It goes further than its soles slip."""
        way = np.linalg.norm(np.ptp(self.centres[:, LEVEL_AXES], axis=0))
        slip = np.linalg.norm(self._sole_velocities[self._is_down].mean(0)) * np.ptp(self.times)
        return bool(way > 0.5 * max(slip, self.size))

    @property
    def _is_planted(self) -> bool:
        """Its soles keep still while the rest moves."""
        soles = np.linalg.norm(self._sole_velocities[self._is_down], axis=1)
        return bool(np.median(soles) < 0.25 * self._speeds.mean())

    @cached_property
    def _steps(self) -> bool:
        """Its feet are lifted in turn, and while they are down they go one way, along the level."""
        if self._is_down.mean() < RESTING:
            return False
        feet = self._soles[self._is_down].any(0)
        lift = np.ptp(self.points[:, feet, 1] - self._bottoms[:, None], axis=0)
        velocities = self._sole_velocities[self._is_down]
        drift = np.linalg.norm(velocities[:, LEVEL_AXES].mean(0))
        is_steady = drift > 0.6 * np.linalg.norm(velocities, axis=1).mean()
        goes_far = drift * np.ptp(self.times) > 0.15 * self._height
        return bool(is_steady and goes_far and np.median(lift) > 2 * SOLE * self._height)

    @property
    def _hangs(self) -> bool:
        """It is fixed at the top and swings below."""
        heights = self.points[..., 1].mean(0)
        speeds = self._speeds.mean(0)
        top = speeds[heights >= heights.max() - DOWN * self._height].min()
        bottom = np.median(speeds[heights <= heights.min() + DOWN * self._height])
        swings = top < 0.1 * bottom and bottom > SOLE * self._height
        return bool(swings and not self._steps and (self.openness > 0.3 or not self._is_at_zero))

    @property
    def _has_base(self) -> bool:
        lowest = self._bottoms.argmin()
        points = self.points[lowest]
        sole = points[self._soles[lowest]][:, LEVEL_AXES]
        lower = points[points[:, 1] <= self.centres[lowest, 1]][:, LEVEL_AXES]
        axes = np.linalg.eigh(np.cov(sole.T, bias=True))[1]
        return bool(np.ptp(sole @ axes, axis=0).prod() > BASE * np.ptp(lower @ axes, axis=0).prod())


def sample_footings(scene: Scene, actors: Sequence[Layer]) -> list[Footing]:
    """Of those that are ever shown."""
    if not actors:
        return []
    most = np.clip(MOST_TRIANGLES // len(scene.faces), 16, MOST_POSES)
    count = int(np.clip(round(RATE * scene.duration), 8, most)) if scene.duration else 0
    times = np.linspace(0, scene.duration, count + 1)
    first = scene.pose(0)
    rows = [_picked_vertices(first, actor, POINTS // len(actors)) for actor in actors]
    owners = np.repeat(np.arange(len(scene.objects)), [o.vertex_count for o in scene.objects])
    picked = np.concatenate(rows)

    def sampled(times: Floats) -> tuple[Floats, Bools]:
        samples = [(pose.vertices[picked], pose.shown[owners[picked]]) for pose in map(scene.pose, times)]
        return np.stack([points for points, _ in samples]), np.stack([shown for _, shown in samples])

    points, shown = sampled(times)
    velocities = np.zeros_like(points)
    if count:
        step = min(times[1], 2 / RATE)
        later = points[1:] if step == times[1] else sampled(times[:-1] + step)[0]
        velocities[:-1] = (later - points[:-1]) / step
        velocities[-1] = velocities[-2]
    footings = []
    for actor, own in zip(actors, np.split(np.arange(len(picked)), np.cumsum(list(map(len, rows)))[:-1]), strict=True):
        # A prop that comes and goes, or is never shown, has no say.
        own = own[shown[:, own].sum(0) == shown[:, own].sum(0).max()]
        when = shown[:, own[0]]
        if when.any():
            footings.append(Footing(times, when, points[when][:, own], velocities[when][:, own], _openness(first, actor)))
    return footings


def _picked_vertices(pose: Pose, actor: Layer, count: int) -> Ints:
    """Some from all over, and the lowest, which may be few."""
    is_own = np.isin(np.arange(len(pose.objects)), actor.objects)
    is_used = np.zeros(len(pose.vertices), bool)
    is_used[pose.all_faces] = True
    own = np.flatnonzero(np.repeat(is_own, [o.vertex_count for o in pose.objects]) & is_used)
    lowest = own[pose.vertices[own, 1].argsort(kind="stable")[: count // 4]]
    return np.union1d(own[:: len(own) // count + 1], lowest)


def _openness(pose: Pose, actor: Layer) -> float:
    """The length of the vector area over the area."""
    vertices = pose.object_vertices
    a, b, c = np.concatenate([vertices[index][pose.objects[index].faces] for index in actor.objects]).swapaxes(0, 1)
    normals = np.cross(b - a, c - a)
    return float(np.linalg.norm(normals.sum(0)) / max(np.linalg.norm(normals, axis=1).sum(), 1e-300))
