"""The scene that every reader produces: objects, posed over time, and cameras."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.lights import LightPath
from meshreel.scene.materials import Material as Material
from meshreel.scene.materials import TextureMapping
from meshreel.scene.remeshing import Remeshed
from meshreel.scene.rig import Rig

CameraPath = Callable[[float], Camera]


@dataclass(frozen=True, eq=False)
class SceneObject:
    name: str
    faces: Ints  # [F, 3] into the object's own vertices
    vertex_count: int
    uvs: NDArray[np.float32] | None = None  # [F, 3, 2], the file's own
    materials: tuple[Material, ...] = ()
    face_materials: Ints | None = None  # [F] into `materials`
    groups: tuple[str, ...] = ()  # names of parents, collections and armatures that the rig does not hold
    uv_sets: Mapping[str, NDArray[np.float32]] = field(default_factory=dict)  # others that its materials name
    vertex_colours: NDArray[np.float32] | None = None  # [F, 3, 3]: linear RGB at each corner
    is_holdout: bool = False  # it hides what is behind it and casts shadows, but shows as a hole
    is_shadow_catcher: bool = False  # a holdout on which the shadows of others show

    @property
    def has_cutouts(self) -> bool:
        return any(material.cutout for material in self.materials)

    @cached_property
    def cutout_uvs(self) -> NDArray[np.float32]:  # [F, 3, 2]
        """Each corner's place in the cut-out of its face's material, not yet wrapped. Zero where there is none."""
        uvs = np.zeros((len(self.faces), 3, 2), np.float32)
        for slot, material in enumerate(self.materials):
            if material.cutout:
                faces = self.faces_of(slot)
                uvs[faces] = self.mapped_uvs(material.cutout.mapping, faces)
        return uvs

    def faces_of(self, slot: int) -> Ints:
        """Those that have this one of its materials."""
        slots = np.zeros(len(self.faces), np.int64) if self.face_materials is None else self.face_materials
        return np.flatnonzero(slots == slot)

    def mapped_uvs(self, mapping: TextureMapping, faces: Ints) -> NDArray[np.float32]:  # [N] -> [N, 3, 2]
        uvs = self.uv_sets.get(mapping.uv_set, self.uvs)
        return mapping.apply(np.zeros((len(faces), 3, 2), np.float32) if uvs is None else uvs[faces])

    @cached_property
    def topology(self) -> str:
        """Equal for objects whose triangles join the same vertices, whatever their pose, scale or file."""
        return hashlib.sha256(self.faces.astype("<i8").tobytes()).hexdigest()

    @cached_property
    def islands(self) -> Ints:  # [V]
        """The number of each vertex's connected component."""
        edges = self.faces[:, :2].ravel(), self.faces[:, 1:].ravel()
        graph = sparse.coo_array((np.ones(len(edges[0]), bool), edges), shape=(self.vertex_count, self.vertex_count))
        return connected_components(graph, directed=False)[1]


@dataclass(frozen=True, eq=False)
class Pose:
    """All objects at one instant."""

    objects: tuple[SceneObject, ...]
    vertices: Floats  # [V, 3] in world space, object after object
    shown: Bools  # [objects]
    remeshed: Mapping[int, Remeshed] = field(default_factory=dict)  # what is drawn in place of these objects

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        """Hidden objects keep their rows, collapsed to a point, so that a face's number never changes."""
        return self.all_faces * np.repeat(self.shown, [len(o.faces) for o in self.objects])[:, None]

    @property
    def all_faces(self) -> Ints:  # [F, 3]
        return joined_faces(self.objects)

    @property
    def object_vertices(self) -> list[Floats]:
        return np.split(self.vertices, np.cumsum([o.vertex_count for o in self.objects])[:-1])

    @cached_property
    def object_bounds(self) -> tuple[Floats, Floats]:  # [objects, 3] twice: the lowest and the highest corner
        starts = np.cumsum([0] + [o.vertex_count for o in self.objects])[:-1]
        return np.minimum.reduceat(self.vertices, starts), np.maximum.reduceat(self.vertices, starts)

    @property
    def object_corners(self) -> Floats:  # [8 * shown objects, 3]: of their bounding boxes
        low, high = (bound[self.shown, None] for bound in self.object_bounds)
        return np.where(np.indices((2, 2, 2)).reshape(3, -1).T, high, low).reshape(-1, 3)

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
    time: float = 0.0  # in seconds from the shot's start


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
    ends_on_frame: bool = False  # a timeline's last frame is shown; a clip's is left out, so that it loops
    rig: Rig | None = field(default=None, repr=False)  # what makes the motion, if a rig does
    files: tuple[Path, ...] = ()  # all that it reads or names, as absolute paths; some may not exist
    default_camera: str | None = None  # None for the first
    lights: LightPath | None = field(default=None, repr=False)  # for 0..duration, if the file has any
    light_kinds: Mapping[str, str] = field(default_factory=dict)  # by their names: sun, point, spot, area or ambient
    first_frame: int = 0  # the number that the file gives to the frame at time 0
    remeshed: Callable[[float], Mapping[int, Remeshed]] | None = field(default=None, repr=False)  # for 0..duration
    reference_times: tuple[float, ...] = ()  # for each object whose triangles change, when they are its own `faces`
    # Reads the file's objects again, with the materials baked that need it.
    bake: Callable[[], Sequence[SceneObject]] | None = field(default=None, repr=False)

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        return joined_faces(self.objects)

    def vertices(self, time: float) -> Floats:  # [V, 3] in world space
        return self.pose(time).vertices

    def pose(self, time: float) -> Pose:
        time = self.clip_time(time)
        return Pose(self.objects, *self.motion(time), self.remeshed(time) if self.remeshed else {})

    def camera(self, name: str, time: float) -> Camera:
        return self.cameras[name](self.clip_time(time))

    def retimed(self, factor: float) -> Scene:
        """The same motion, taking `factor` times as long. For scenes without cameras."""
        return replace(
            self,
            motion=partial(_slowed, self.motion, factor),
            lights=self.lights and partial(_slowed, self.lights, factor),
            remeshed=self.remeshed and partial(_slowed, self.remeshed, factor),
            reference_times=tuple(time * factor for time in self.reference_times),
            duration=self.duration * factor,
            rig=None,
        )

    def clip_time(self, time: float) -> float:
        """The clip's end is its last pose, and looping starts only after it."""
        if time <= 0 or self.duration == 0:
            return 0.0
        # Files keep times in float32, so a time that is meant to be the end may lie just past it.
        loops = max(0, np.ceil(time / self.duration - 1e-6) - 1)
        return float(min(time - loops * self.duration, self.duration))


def _slowed[Value](path: Callable[[float], Value], factor: float, time: float) -> Value:
    return path(time / factor)


def joined_faces(objects: Sequence[SceneObject]) -> Ints:  # [F, 3]
    starts = np.cumsum([0] + [o.vertex_count for o in objects])
    return np.concatenate([o.faces + start for o, start in zip(objects, starts, strict=False)])
