"""The scene that every reader produces: objects of fixed topology, posed over time, and cameras."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera

CameraPath = Callable[[float], Camera]


@dataclass(frozen=True)
class Material:
    name: str
    colour: tuple[float, ...] = (1.0, 1.0, 1.0, 1.0)  # linear RGBA


@dataclass(frozen=True, eq=False)
class SceneObject:
    name: str
    faces: Ints  # [F, 3] into the object's own vertices
    vertex_count: int
    uvs: Floats | None = None  # [V, 2], the file's own
    materials: tuple[Material, ...] = ()
    face_materials: Ints | None = None  # [F] into `materials`

    @cached_property
    def topology(self) -> str:
        """Equal for objects whose triangles join the same vertices, whatever their pose, scale or file."""
        return hashlib.sha256(self.faces.astype("<i8").tobytes()).hexdigest()


@dataclass(frozen=True, eq=False)
class Pose:
    """All objects at one instant."""

    objects: tuple[SceneObject, ...]
    vertices: Floats  # [V, 3] in world space, object after object
    shown: Bools  # [objects]

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        """Hidden objects keep their rows, collapsed to a point, so that a face's number never changes."""
        return joined_faces(self.objects) * np.repeat(self.shown, [len(o.faces) for o in self.objects])[:, None]

    @property
    def object_vertices(self) -> list[Floats]:
        return np.split(self.vertices, np.cumsum([o.vertex_count for o in self.objects])[:-1])

    @property
    def object_areas(self) -> Floats:  # [objects], 0 where hidden
        a, b, c = (self.vertices[corner] for corner in self.faces.T)
        starts = np.cumsum([0] + [len(o.faces) for o in self.objects])[:-1]
        return np.add.reduceat(np.linalg.norm(np.cross(b - a, c - a), axis=1) / 2, starts)


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """What one picture shows: a pose and a camera."""

    pose: Pose
    camera: Camera


@dataclass(frozen=True, eq=False)
class Scene:
    """Metres, Y up, right-handed. Times are seconds from the clip's start."""

    name: str
    objects: tuple[SceneObject, ...]
    motion: Callable[[float], tuple[Floats, Bools]] = field(repr=False)  # for 0..duration: vertices, shown objects
    duration: float = 0.0
    cameras: Mapping[str, CameraPath] = field(default_factory=dict)
    clips: Mapping[str, float] = field(default_factory=dict)  # every clip in the file, with its length
    playing: tuple[str, ...] = ()
    fps: float | None = None

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        return joined_faces(self.objects)

    def vertices(self, time: float) -> Floats:  # [V, 3] in world space
        return self.pose(time).vertices

    def pose(self, time: float) -> Pose:
        return Pose(self.objects, *self.motion(self.clip_time(time)))

    def camera(self, name: str, time: float) -> Camera:
        return self.cameras[name](self.clip_time(time))

    def clip_time(self, time: float) -> float:
        """The clip's end is its last pose, and looping starts only after it."""
        if time <= 0 or self.duration == 0:
            return 0.0
        # Files keep times in float32, so a time that is meant to be the end may lie just past it.
        loops = max(0, np.ceil(time / self.duration - 1e-6) - 1)
        return float(min(time - loops * self.duration, self.duration))


def joined_faces(objects: Sequence[SceneObject]) -> Ints:  # [F, 3]
    starts = np.cumsum([0] + [o.vertex_count for o in objects])
    return np.concatenate([o.faces + start for o, start in zip(objects, starts, strict=False)])
