"""Random arrangements of actors, ground and a set before a camera."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.random import Generator

from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera, look_at, perspective
from meshreel.scene.scene import Pose, SceneObject
from meshreel.scene.shapes import Shape, grid, join, lathe
from training.subjects import box, random_subject

# Half the side of a ground that reaches the horizon.
ENDLESS = 400.0


class Role(IntEnum):
    """In the order of painting."""

    GROUND = 0
    SET = 1
    ACTOR = 2


@dataclass(frozen=True, eq=False)
class Layout:
    objects: list[tuple[Role, Shape]]
    camera: Camera
    zoom: float  # 1 where a subject just fits the picture
    faceted: bool
    level: float = 0.0  # the ground's height
    has_horizon: bool = False

    @property
    def pose(self) -> Pose:
        shapes = [shape for _, shape in self.objects]
        objects = tuple(SceneObject("", shape.faces, len(shape.vertices)) for shape in shapes)
        return Pose(objects, join(shapes).vertices, np.ones(len(shapes), dtype=bool))


def random_layout(rng: Generator) -> Layout:
    faceted = rng.random() < 0.2
    subject = random_subject(rng, 8 if faceted else 24)
    kind = rng.random()
    if kind < 0.5:
        return _alone(rng, subject, faceted)
    if kind < 0.64:
        return _bare_ground(rng)
    return _grounded(rng, subject, faceted)


def _bare_ground(rng: Generator) -> Layout:
    """Seen from straight above, or looking towards the horizon."""
    is_from_above = rng.random() < 0.4
    elevation = math.pi / 2 if is_from_above else rng.normal(0.03, 0.1)
    azimuth = rng.uniform(0, 2 * math.pi)
    pose = look_at(np.array([0, 1.5, 0]), azimuth, elevation, 3)
    camera = Camera(pose, perspective(math.radians(rng.uniform(22, 45))), near=0.05)
    return Layout([(Role.GROUND, _ground(0, ENDLESS))], camera, zoom=1, faceted=False, has_horizon=True)


def _ground(level: float, reach: float) -> Shape:
    return grid(np.array([[[x, level, z] for x in (-reach, reach)] for z in (-reach, reach)]))


def _alone(rng: Generator, subject: list[Shape], faceted: bool) -> Layout:
    zoom = _zoom(rng, 0.75)
    elevation = rng.normal(0.2, 0.2) if rng.random() < 0.85 else rng.uniform(-1.3, 1.3)
    camera = _camera(rng, subject, zoom, rng.uniform(0, 2 * math.pi), elevation)
    actors = subject + (_company(rng, -0.8) if rng.random() < 0.08 else [])
    return Layout([(Role.ACTOR, part) for part in actors], camera, zoom, faceted)


def _grounded(rng: Generator, subject: list[Shape], faceted: bool) -> Layout:
    lift = rng.uniform(0, 0.5) if rng.random() < 0.1 else 0
    level = join(subject).vertices[:, 1].min() - lift
    has_actors = rng.random() < 0.6
    zoom = _zoom(rng, 0.5) if has_actors else rng.uniform(0.45, 1)
    elevation = abs(rng.normal(0.14, 0.17)) if rng.random() < 0.88 else rng.uniform(0.4, 1.1)
    azimuth = rng.normal(0, 0.25) if rng.random() < 0.4 else rng.uniform(0, 2 * math.pi)
    camera = _camera(rng, subject, zoom, azimuth, elevation)
    has_horizon = rng.random() < 0.78
    reach = ENDLESS if has_horizon else rng.uniform(1.5, 5)
    objects = [(Role.GROUND, _ground(level, reach))]
    if rng.random() < (0.3 if has_actors else 0.8):
        pieces = _set(rng, min(reach, rng.uniform(2.5, 7)), camera.position)
        objects += [(Role.SET, piece.moved([0, level, 0])) for piece in pieces]
    if has_actors:
        objects += [(Role.ACTOR, part) for part in subject + (_company(rng, level) if rng.random() < 0.2 else [])]
    return Layout(objects, camera, zoom, faceted, level, has_horizon)


def _zoom(rng: Generator, widest: float) -> float:
    return rng.uniform(widest, 1.4) if rng.random() < 0.72 else math.exp(rng.uniform(0.3, 1.5))


def _camera(rng: Generator, subject: list[Shape], zoom: float, azimuth: float, elevation: float) -> Camera:
    yfov = math.radians(rng.uniform(22, 45))
    vertices = join(subject).vertices
    target = rng.choice(vertices) * max(0, 1 - 1.2 / zoom) + rng.normal(0, [0.1, 0.05, 0.1])
    pose = look_at(target, azimuth, elevation, 1 / math.sin(yfov / 2))
    return Camera(pose, perspective(2 * math.atan(math.tan(yfov / 2) / zoom)), near=0.05)


def _company(rng: Generator, level: float) -> list[Shape]:
    """One or two more subjects, standing near the first."""
    others = [join(random_subject(rng, 12)) for _ in range(rng.integers(1, 3))]
    angles = rng.uniform(0, 2 * math.pi, len(others))
    return [
        other.moved([1.4 * math.sin(angle), level - other.vertices[:, 1].min(), 1.4 * math.cos(angle)])
        for other, angle in zip(others, angles, strict=True)
    ]


def _set(rng: Generator, reach: float, eye: Floats) -> list[Shape]:
    """Walls, pillars and crates on the plane y = 0, within `reach` of the origin and clear of the camera."""
    pieces = _walls(rng, reach, eye) if rng.random() < 0.55 else []
    pillar = _pillar(rng)
    if rng.random() < 0.4:
        spots = [[x, 0, z] for x in np.array([-0.45, 0.45]) * reach for z in np.linspace(-0.8, 0.8, 4) * reach]
    else:
        spots = (rng.uniform(-0.8, 0.8, (rng.integers(0 if pieces else 2, 8), 3)) * [reach, 0, reach]).tolist()
    for spot in spots:
        if np.linalg.norm((spot - eye)[::2]) > 1.6:
            radii = rng.uniform(0.2, 0.7, 3)
            pieces.append((pillar if rng.random() < 0.75 else box(radii).moved([0, radii[1], 0])).moved(spot))
    return pieces


def _walls(rng: Generator, reach: float, eye: Floats) -> list[Shape]:
    height = rng.uniform(0.5, 1.2) if rng.random() < 0.3 else rng.uniform(1.2, 4)
    walls = []
    for outward in np.array([[1, 0, 0], [-1, 0, 0], [0, 0, 1], [0, 0, -1]]):
        distance = reach * (1 if rng.random() < 0.7 else rng.uniform(0.2, 1))
        if outward @ eye < distance - 0.7 and rng.random() < 0.8:
            radii = np.where(outward, 0.08, [reach, height, reach])
            walls.append(box(radii).moved(outward * distance + [0, height, 0]))
    return walls


def _pillar(rng: Generator) -> Shape:
    radius = rng.uniform(0.12, 0.45)
    height = rng.uniform(1.2, 4.5)
    if rng.random() < 0.35:
        return box([radius, height / 2, radius]).moved([0, height / 2, 0])
    shaft = lathe(np.full(2, radius), np.array([0, height]), 20)
    if rng.random() < 0.5:
        return join([shaft, lathe(np.array([radius, 0]), np.full(2, height), 20)])
    slab = box([1.3 * radius, 0.08, 1.3 * radius])
    return join([shaft, slab.moved([0, 0.08, 0]), slab.moved([0, height, 0])])
