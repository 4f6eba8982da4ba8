"""Cameras for scenes that have none, fitted to the posed subject. All distances follow the subject's size."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.interpolate import make_smoothing_spline

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.holdouts import hiding_holdouts
from meshreel.scene.scene import CameraPath, Pose, Scene
from meshreel.scene.scenery import room_around, scenery_vertices

FIELD_OF_VIEW = math.radians(25)
# The share of the frame that the subject may fill.
FILL = 0.9
DOLLY_ZOOM = 2.5
# A lens of about 95 degrees.
WIDEST_ZOOM = 0.2
# A subject's outline is kept as its extreme points along these directions.
_DIRECTIONS = np.array([d for d in itertools.product(range(-2, 3), repeat=3) if math.gcd(*d) == 1], dtype=np.float64)

_subjects: WeakKeyDictionary[Scene, dict[float, Subject]] = WeakKeyDictionary()


class Stance(NamedTuple):
    """Where the user puts an automatic camera. None leaves it to the subject's shape."""

    angle: float | None = None  # degrees round from the front
    height: float | None = None  # degrees above the subject
    distance: float | None = None  # times the distance at which the subject just fits


@dataclass(frozen=True, eq=False)
class Subject:
    """Where the objects that matter are, at several times."""

    times: Floats  # [T]
    outlines: Floats  # [T, P, 3]
    room: Floats | None  # [2, 3]: the corners of the walls around it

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
    return Subject(np.array(list(outlines)), np.stack(list(outlines.values())), room_around(pose_at(min(outlines))))


def subject_of(scene: Scene, seconds: float) -> Subject:
    """It is kept with the scene, since a user who drags the camera frames one scene many times a second."""
    known = _subjects.setdefault(scene, {})
    if seconds not in known:
        known[seconds] = find_subject(scene.pose, sample_times(seconds, len(scene.faces)))
    return known[seconds]


def _outline(pose: Pose) -> Floats | None:  # [P, 3]
    pose = hiding_holdouts(pose)
    scenery = np.split(scenery_vertices(pose), np.cumsum([o.vertex_count for o in pose.objects])[:-1])
    shown = itertools.compress(zip(pose.object_vertices, scenery, strict=True), pose.shown)
    parts = [points[~own] for points, own in shown if not own.all() and np.ptp(points, axis=0).any()]
    if not parts:
        return None
    points = np.concatenate(parts)
    pieces = np.array_split(points, len(points) // 20_000 + 1)
    extremes = np.concatenate([piece[(_DIRECTIONS @ piece.T).argmax(1)] for piece in pieces])
    return extremes[(_DIRECTIONS @ extremes.T).argmax(1)]


def fitting_distance(
    offsets: Floats, azimuths: Sequence[float] | Floats, elevation: float, aspect: float, zoom: float = 1.0
) -> float:
    """How far from a target the camera stands, so that points at `offsets` [P, 3] from it fit at every azimuth."""
    slopes = FILL * math.tan(FIELD_OF_VIEW / 2) / zoom * np.array([aspect, 1])
    turned = np.concatenate([offsets @ look_at(np.zeros(3), a, elevation, 0)[:3, :3].T for a in azimuths])
    return float(1.0001 * (turned[:, 2] + (np.abs(turned[:, :2]) / slopes).max(1)).max())


def fit_lens(
    subject: Subject, targets: Floats, azimuths: Sequence[float] | Floats, elevation: float, aspect: float
) -> tuple[float, float]:
    """A distance and a zoom for `targets` [T, 3] or [3]. In a room the lens widens until the camera stays inside."""
    targets = targets.reshape(-1, 1, 3)
    offsets = (subject.outlines - targets).reshape(-1, 3)
    backs = np.stack([look_at(np.zeros(3), azimuth, elevation, 0)[2, :3] for azimuth in azimuths])
    for zoom in [*np.geomspace(1, WIDEST_ZOOM, 12).tolist(), 1.0]:
        distance = fitting_distance(offsets, azimuths, elevation, aspect, zoom)
        places = targets + 1.05 * distance * backs
        if subject.room is None or ((subject.room[0] < places) & (places < subject.room[1])).all():
            break
    return distance, zoom


def aimed_camera(
    target: Floats, azimuth: float, elevation: float, distance: float, aspect: float = 1.0, zoom: float = 1.0
) -> Camera:
    projection = perspective(2 * math.atan(math.tan(FIELD_OF_VIEW / 2) / zoom), aspect)
    return Camera(look_at(target, azimuth, elevation, distance), projection, near=distance / 200)


@dataclass(frozen=True, eq=False)
class Framing:
    """A subject, and how the user wants it seen."""

    scene: Scene
    subject: Subject
    aspect: float
    duration: float
    stance: Stance

    @property
    def angles(self) -> tuple[float, float]:
        typed = (self.stance.angle, self.stance.height)
        azimuth, elevation = (
            b if t is None else math.radians(t) for t, b in zip(typed, self.subject.best_angles, strict=True)
        )
        return azimuth, elevation


def fixed(framing: Framing) -> CameraPath:
    """Stands still, with the whole motion in view."""
    return _approach(framing, lambda _: 1.0)


def dolly(framing: Framing) -> CameraPath:
    """Moves in from the whole subject to a close-up."""
    return _approach(framing, lambda time: DOLLY_ZOOM ** (time / framing.duration))


def _approach(framing: Framing, closeness: Callable[[float], float]) -> CameraPath:
    (azimuth, elevation), aspect = framing.angles, framing.aspect
    axes = look_at(np.zeros(3), azimuth, elevation, 0)[:3, :3]
    turned = framing.subject.points @ axes.T
    target = (turned.min(0) + turned.max(0)) / 2 @ axes
    (distance, zoom), front = fit_lens(framing.subject, target, [azimuth], elevation, aspect), np.ptp(turned[:, 2]) / 2
    scale = framing.stance.distance or 1
    return lambda time: aimed_camera(
        target, azimuth, elevation, scale * (front + (distance - front) / closeness(time)), aspect, zoom
    )


def orbit(framing: Framing) -> CameraPath:
    """Goes once around the subject in the shot's length."""
    return _track(framing, turns=1)


def follow(framing: Framing) -> CameraPath:
    """Travels with the subject, without its bobbing."""
    return _track(framing, turns=0)


def _track(framing: Framing, turns: int) -> CameraPath:
    subject, (azimuth, elevation), aspect = framing.subject, framing.angles, framing.aspect
    times, centre = subject.times, subject.centre
    route = np.tile(centre, (len(times), 1))
    if len(times) >= 5 and (subject.travels or not turns):
        # Passes motion slower than about one cycle in two seconds, and any steady travel exactly.
        stiffness = 0.01 * len(times) / np.ptp(times)
        route += np.stack(
            [make_smoothing_spline(times, x, lam=stiffness)(times) for x in (subject.centres - centre).T], 1
        )
    distance, zoom = fit_lens(subject, route, azimuth + turns * np.linspace(0, 2 * math.pi, 24), elevation, aspect)

    def camera(time: float) -> Camera:
        target = np.array([np.interp(framing.scene.clip_time(time), times, x) for x in route.T])
        turned = azimuth + (turns and 2 * math.pi * time / framing.duration)
        return aimed_camera(target, turned, elevation, distance * (framing.stance.distance or 1), aspect, zoom)

    return camera


MOVES = {"fixed": fixed, "orbit": orbit, "dolly": dolly, "follow": follow}
