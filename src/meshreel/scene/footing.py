"""What an actor's lowest points do: whether it stands, flies or hangs, and whether it walks on the spot.

Lengths are shares of the actor's height, so no unit matters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing, grey_opening

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.layers import Layer
from meshreel.scene.scene import Pose, Scene

# Poses a second, the most of them, and the most triangles that are posed in all.
RATE, MOST_POSES, MOST_TRIANGLES = 48, 480, 5_000_000
# About this many vertices stand for all the actors.
POINTS = 4000
# A point this near to the lowest is on the sole, and a sole this near to the level is down.
SOLE, DOWN = 0.01, 0.04
# Points that keep within this of the level, on the whole, are feet.
FOOT = 0.25
# The share of the time that a runner or a jumper is down at least. A bobbing thing is in its lowest tenth for 0.2.
RESTING = 0.3
# A base spans this share of the outline of the lower half. A ball's sole spans 0.04.
BASE = 0.09
# In a gait, the feet's height and their speed forwards correlate at least this well, and it covers this much a second.
GAIT_CORRELATION, SLOWEST_GAIT = 0.15, 0.06
# A gait's speed and its direction are smoothed over this many seconds.
SPEED_SMOOTHING, DIRECTION_SMOOTHING = 0.05, 0.5
# A gait pauses for at most this many seconds, and lasts for at least this many, or for the whole clip.
PAUSE, SPELL = 0.15, 0.9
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
        """Where its soles mostly are. Toes often dip under that."""
        near = 0 if self._is_at_zero else np.quantile(self._bottoms, 0.2, method="lower")
        return float(np.median(self._bottoms[np.abs(self._bottoms - near) <= DOWN * self._height]))

    @cached_property
    def stands(self) -> bool:
        """Its maker put it on the floor at zero, or else its feet or its base say so."""
        is_slab = self._height <= 0.1 * self._extent[LEVEL_AXES].min()
        if is_slab or self._bobs or self._hangs:
            return False
        if self._is_at_zero or self._steps:
            return True
        if (np.abs(self._bottoms - self.level) < 2 * SOLE * self._height).mean() < RESTING:
            return False
        if self._travels:
            return self._sole_speed(0) < 0.25 * float(self._speeds.mean())
        is_rooted = self._height > 0.8 * self.size and self._sole_speed(1) < 0.1 * float(self._speeds.mean())
        return is_rooted or self._has_base

    @cached_property
    def slide(self) -> Floats:  # [clip times, 3]
        """How far a ground must have moved to stay under the feet of a cycle that walks on the spot."""
        moves = np.zeros((len(self.clip_times), 3))
        if self._steps and not self._travels:
            for axis, velocities in zip(LEVEL_AXES, self._tread.T, strict=True):
                moves[1:, axis] = self.clip_times[1] * np.interp(self.clip_times[:-1], self.times, velocities)
        return moves.cumsum(0)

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
        return self._bottoms <= self.level + DOWN * self._height

    @cached_property
    def _speeds(self) -> Floats:  # [T, P]
        return np.linalg.norm(self.velocities, axis=2)

    @cached_property
    def _is_at_zero(self) -> bool:
        is_near = np.abs(self._bottoms) < DOWN * self._height
        is_often_near = is_near.mean() > 0.15 and self._bottoms.min() > -FOOT * self._height
        return bool(is_often_near or is_near[self._bottoms.argmin()])

    @cached_property
    def _feet(self) -> tuple[Floats, Floats]:  # [T, P] and [T, P, 2]: their heights, and their level velocities
        heights = self.points[..., 1] - self.level
        is_foot = (heights.mean(0) < FOOT * self._height) & (heights.min(0) < 2 * DOWN * self._height)
        return heights[:, is_foot], self.velocities[:, is_foot][..., LEVEL_AXES]

    @cached_property
    def _tread(self) -> Floats:  # [T, 2]
        """The velocity of the planted feet, or nothing without a gait.

        Feet go forwards high and backwards low, which gives the direction. The lowest point is often the toe of the
        foot that swings, so the speed is that of the lowest points that do not go forwards.
        """
        heights, velocities = self._feet
        nothing = np.zeros((len(heights), 2))
        if len(heights) < 4 or not heights.size or self._is_down.mean() < RESTING:
            return nothing
        lifts = heights - heights.mean(0)
        lifts -= lifts.mean(1, keepdims=True)
        strides = velocities - velocities.mean(1, keepdims=True)
        backwards = -self._smoothed((lifts[..., None] * strides).mean(1), DIRECTION_SMOOTHING)
        covariance = np.linalg.norm(backwards, axis=1, keepdims=True)
        spread = lifts.std() * np.sqrt(2 * strides.var())
        if lifts.std() < 0.2 * SOLE * self._height or covariance.mean() <= GAIT_CORRELATION * spread:
            return nothing
        backwards /= np.maximum(covariance, 1e-300)
        speeds = np.einsum("tpc,tc->tp", velocities, backwards)
        heights = np.where(speeds > -SLOWEST_GAIT * self._height, heights, 1e3 * self._height)
        lowest = heights.min(1)
        weights = np.exp((lowest[:, None] - heights) / (0.5 * SOLE * self._height))
        is_down = lowest < DOWN * self._height
        if not is_down.any():
            return nothing
        planted = (weights * speeds).sum(1) / weights.sum(1)
        planted = np.interp(self.times, self.times[is_down], planted[is_down], period=self.clip_times[-1])
        planted = self._smoothed(planted, SPEED_SMOOTHING)
        return backwards * np.where(self._lasts(planted > SLOWEST_GAIT * self._height), planted, 0)[:, None]

    def _lasts(self, moves: Bools) -> Bools:  # [T] -> [T]
        """Without its brief pauses, and then without its brief spells: a lunge or a jump is no gait."""
        pause, spell = (max(1, round(min(seconds / self.clip_times[1], len(moves)))) for seconds in (PAUSE, SPELL))
        return grey_opening(grey_closing(moves, pause, mode="wrap"), spell, mode="wrap")

    def _smoothed(self, values: Floats, seconds: float) -> Floats:
        """Poses that are too far apart to follow each step are averaged over many."""
        step = self.clip_times[1]
        return gaussian_filter1d(values, seconds / step if step < 3 / RATE else 4, axis=0, mode="wrap")

    @property
    def _steps(self) -> bool:
        return bool(np.linalg.norm(self._tread.mean(0)) > SLOWEST_GAIT * self._height)

    @property
    def _travels(self) -> bool:
        """It goes further than its soles slip."""
        way = np.linalg.norm(np.ptp(self.centres[:, LEVEL_AXES], axis=0))
        slip = np.linalg.norm(self._tread.mean(0)) * np.ptp(self.times)
        return bool(way > 0.5 * max(slip, self.size))

    def _sole_speed(self, quantile: float) -> float:
        """Of the points of its sole, while it is down."""
        is_sole = self.points[..., 1] <= self._bottoms[:, None] + SOLE * self._height
        speeds = np.where(is_sole, self._speeds, np.nan)[self._is_down]
        return float(np.median(np.nanquantile(speeds, quantile, axis=1)))

    @property
    def _bobs(self) -> bool:
        """It rises and sinks as one piece, and neither rests nor bounces at the bottom."""
        rise = self._bottoms - self._bottoms.min()
        climbs = self.velocities[..., 1]
        if rise.max() < 2 * SOLE * self._height or climbs.std(1).mean() > 0.2 * np.abs(climbs).mean():
            return False
        is_lowest = rise < 0.1 * rise.max()
        return bool(is_lowest.mean() < RESTING and np.abs(climbs[is_lowest]).mean() < 0.55 * np.abs(climbs).max())

    @property
    def _hangs(self) -> bool:
        """It is fixed at the top and swings below."""
        heights = self.points[..., 1].mean(0)
        speeds = self._speeds.mean(0)
        top = speeds[heights >= heights.max() - DOWN * self._height].min()
        bottom = speeds[heights <= heights.min() + DOWN * self._height].min()
        swings = top < 0.1 * bottom and bottom > SOLE * self._height
        return bool(swings and not self._steps and (self.openness > 0.3 or not self._is_at_zero))

    @property
    def _has_base(self) -> bool:
        is_level = np.abs(self._bottoms - self.level) < 2 * SOLE * self._height
        calmest = np.where(is_level, self._speeds.mean(1), np.inf).argmin()
        points = self.points[calmest]
        sole = points[points[:, 1] <= self._bottoms[calmest] + SOLE * self._height][:, LEVEL_AXES]
        lower = points[points[:, 1] <= self.centres[calmest, 1]][:, LEVEL_AXES]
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
            footings.append(
                Footing(times, when, points[when][:, own], velocities[when][:, own], _openness(first, actor))
            )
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
