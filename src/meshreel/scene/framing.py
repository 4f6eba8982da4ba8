"""Cameras for scenes that have none, fitted to the posed subject. All distances follow the subject's size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_smoothing_spline

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Bools, Floats
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import CameraPath, Pose, Scene

FIELD_OF_VIEW = math.radians(25)
# The share of the frame that the subject may fill.
FILL = 0.9
DOLLY_ZOOM = 2.5
# A subject's outline is kept as its extreme points along these directions.
_DIRECTIONS = np.array([d for d in itertools.product(range(-2, 3), repeat=3) if math.gcd(*d) == 1], dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Subject:
    """Where the objects that matter are, at several times."""

    times: Floats  # [T]
    outlines: Floats  # [T, P, 3]

    @property
    def centres(self) -> Floats:  # [T, 3]
        return (self.outlines.min(1) + self.outlines.max(1)) / 2

    @property
    def extent(self) -> Floats:  # [3]
        return np.ptp(self.outlines, axis=1).max(0)

    @property
    def points(self) -> Floats:  # [T * P, 3]
        return self.outlines.reshape(-1, 3)

    @property
    def centre(self) -> Floats:  # [3]
        return (self.points.min(0) + self.points.max(0)) / 2

    @property
    def travels(self) -> bool:
        return bool(np.linalg.norm(np.ptp(self.centres, axis=0)) > 1.5 * np.linalg.norm(self.extent))

    @property
    def best_angles(self) -> tuple[float, float]:
        """Azimuth and elevation of a three-quarter view: more from the side if long, and from above if flat."""
        width, height, length = self.extent
        flat = height < 0.2 * min(width, length)
        return math.radians(60 if length > 1.5 * width else 30), math.radians(45 if flat else 12)


def sample_times(duration: float, triangles: int) -> Floats:
    """Sixteen a second, or fewer where posing the scene that often would take more than a few seconds."""
    most = np.clip(20_000_000 // triangles, 17, 2000)
    return np.linspace(0, duration, 1 if duration == 0 else int(np.clip(16 * duration, 9, most)))


def find_subject(pose_at: Callable[[float], Pose], times: Sequence[float] | Floats) -> Subject:
    outlines = {time: outline for time in times if (outline := _outline(pose_at(time))) is not None}
    if not outlines:
        raise MeshreelError("There is nothing to frame: every mesh is hidden or has no size.")
    return Subject(np.array(list(outlines)), np.stack(list(outlines.values())))


def find_ground(pose: Pose) -> Bools:  # [objects]
    """Level, flat objects that are much wider than everything else together."""
    parts = pose.object_vertices
    extents = np.array([np.ptp(part, axis=0) for part in parts])
    flat = extents[:, 1] < 0.1 * extents[:, [0, 2]].min(1)
    others = [part for part, keep in zip(parts, pose.shown & ~flat, strict=True) if keep]
    if not others:
        return np.zeros(len(parts), dtype=bool)
    return flat & (extents.max(1) > 1.5 * np.ptp(np.concatenate(others), axis=0).max())


def _outline(pose: Pose) -> Floats | None:  # [P, 3]
    wanted = zip(pose.object_vertices, pose.shown & ~find_ground(pose), strict=True)
    parts = [part for part, keep in wanted if keep and np.ptp(part, axis=0).any()]
    if not parts:
        return None
    points = np.concatenate(parts)
    pieces = np.array_split(points, len(points) // 20_000 + 1)
    extremes = np.concatenate([piece[(_DIRECTIONS @ piece.T).argmax(1)] for piece in pieces])
    return extremes[(_DIRECTIONS @ extremes.T).argmax(1)]


def fitting_distance(offsets: Floats, azimuths: Sequence[float] | Floats, elevation: float, aspect: float) -> float:
    """How far from a target the camera stands, so that points at `offsets` [P, 3] from it fit at every azimuth."""
    slopes = FILL * math.tan(FIELD_OF_VIEW / 2) * np.array([aspect, 1])
    turned = np.concatenate([offsets @ look_at(np.zeros(3), a, elevation, 0)[:3, :3].T for a in azimuths])
    return float(1.0001 * (turned[:, 2] + (np.abs(turned[:, :2]) / slopes).max(1)).max())


def aimed_camera(
    target: Floats, azimuth: float, elevation: float, distance: float, aspect: float = 1.0, zoom: float = 1.0
) -> Camera:
    projection = perspective(2 * math.atan(math.tan(FIELD_OF_VIEW / 2) / zoom), aspect)
    return Camera(look_at(target, azimuth, elevation, distance), projection, near=distance / 200)


def fixed(scene: Scene, subject: Subject, aspect: float, duration: float) -> CameraPath:
    """Stands still, with the whole motion in view."""
    return _approach(subject, aspect, lambda _: 1.0)


def dolly(scene: Scene, subject: Subject, aspect: float, duration: float) -> CameraPath:
    """Moves in from the whole subject to a close-up."""
    return _approach(subject, aspect, lambda time: DOLLY_ZOOM ** (time / duration))


def _approach(subject: Subject, aspect: float, closeness: Callable[[float], float]) -> CameraPath:
    azimuth, elevation = subject.best_angles
    axes = look_at(np.zeros(3), azimuth, elevation, 0)[:3, :3]
    turned = subject.points @ axes.T
    target = (turned.min(0) + turned.max(0)) / 2 @ axes
    distance, front = fitting_distance(subject.points - target, [azimuth], elevation, aspect), np.ptp(turned[:, 2]) / 2
    return lambda time: aimed_camera(target, azimuth, elevation, front + (distance - front) / closeness(time), aspect)


def orbit(scene: Scene, subject: Subject, aspect: float, duration: float) -> CameraPath:
    """Goes once around the subject in the shot's length."""
    return _track(scene, subject, aspect, duration, turns=1)


def follow(scene: Scene, subject: Subject, aspect: float, duration: float) -> CameraPath:
    """Travels with the subject, without its bobbing."""
    return _track(scene, subject, aspect, duration, turns=0)


def _track(scene: Scene, subject: Subject, aspect: float, duration: float, turns: int) -> CameraPath:
    (azimuth, elevation), times, centre = subject.best_angles, subject.times, subject.centre
    route = np.tile(centre, (len(times), 1))
    if len(times) >= 5 and (subject.travels or not turns):
        # Passes motion slower than about one cycle in two seconds, and any steady travel exactly.
        stiffness = 0.01 * len(times) / np.ptp(times)
        route += np.stack(
            [make_smoothing_spline(times, x, lam=stiffness)(times) for x in (subject.centres - centre).T], 1
        )
    azimuths = azimuth + turns * np.linspace(0, 2 * math.pi, 24)
    distance = fitting_distance((subject.outlines - route[:, None]).reshape(-1, 3), azimuths, elevation, aspect)

    def camera(time: float) -> Camera:
        target = np.array([np.interp(scene.clip_time(time), times, x) for x in route.T])
        return aimed_camera(target, azimuth + (turns and 2 * math.pi * time / duration), elevation, distance, aspect)

    return camera


MOVES = {"fixed": fixed, "orbit": orbit, "dolly": dolly, "follow": follow}
