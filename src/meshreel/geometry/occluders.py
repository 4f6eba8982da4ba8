"""What rays can hit. Positions are in world space, less an origin that keeps them exact in float32."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.cutouts import Cutouts, bind_cutouts, cut_faces, is_solid
from meshreel.geometry.hierarchies import build_mesh, query_weights
from meshreel.geometry.kernels import struct, upload
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.remeshing import joined_with
from meshreel.scene.scene import Pose
from meshreel.scene.shot import Shot

# A hierarchy is refitted to a new pose, and built again once it is this many seconds old. No hit depends on which.
STALE = 1.0
# A ray that has passed through the holes of this many cut-outs is blocked.
MOST_HOLES = 64


@wp.struct
class _Cards:
    """A mesh whose faces have cut-outs."""

    mesh: wp.uint64
    faces: wp.array[int]  # the scene's numbers of its own
    cutouts: Cutouts


@wp.struct
class Occluders:
    meshes: wp.vec4ul  # moving and still, and then the same of shadow catchers; each may be 0
    cards: wp.array[_Cards]
    ground: float  # the height of an endless plane, or minus infinity


@wp.func
def without_catchers(occluders: Occluders) -> Occluders:
    """The picture behind shadow catchers has their own shadows already."""
    others = Occluders()
    others.meshes = wp.vec4ul(occluders.meshes[0], occluders.meshes[1], wp.uint64(0), wp.uint64(0))
    others.cards = occluders.cards
    others.ground = -wp.inf
    return others


@wp.func
def _hits_cards(cards: _Cards, start: wp.vec3, direction: wp.vec3, length: float) -> bool:
    passed = float(0.0)
    holes = int(0)
    while holes < MOST_HOLES:
        origin = start + passed * direction
        hit = wp.mesh_query_ray(cards.mesh, origin, direction, length - passed)
        if not hit.result:
            return False
        if is_solid(cards.cutouts, cards.faces[hit.face], query_weights(hit.u, hit.v)):
            return True
        # Far enough to clear the rounding of the hit's position.
        passed += hit.t + 1e-5 * (hit.t + wp.length(origin) / wp.length(direction))
        holes += 1
    return True


@wp.func
def is_blocked(occluders: Occluders, start: wp.vec3, direction: wp.vec3, length: float) -> bool:
    if start[1] + length * direction[1] < occluders.ground:
        return True
    index = int(0)
    while index < 4:  # a `for` would be unrolled, with a copy of the traversal in each turn
        handle = occluders.meshes[index]
        if handle != wp.uint64(0) and wp.mesh_query_ray_anyhit(handle, start, direction, length):
            return True
        index += 1
    for index in range(occluders.cards.shape[0]):
        if _hits_cards(occluders.cards[index], start, direction, length):
            return True
    return False


@dataclass(frozen=True, eq=False)
class _Hierarchy:
    mesh: Any  # a wp.Mesh
    faces: Ints  # among the scene's, but for those of remeshed objects


@dataclass(frozen=True, eq=False)
class Hierarchies:
    occluders: Any
    parts: tuple[Any, ...]  # which its handles do not keep alive


class Tracer:
    """Solid faces, cut-outs and shadow catchers are traced apart, so that a ray pays only for what the scene has."""

    def __init__(self, shot: Shot, device: str, ground_level: float | None = None) -> None:
        self.device = device
        self.origin = shot.camera(0).position
        self.ground = -math.inf if ground_level is None else float(ground_level - self.origin[1])
        self._first, *later = (viewpoint.pose for viewpoint in shot.spread(7))
        self._still = np.all([self._unmoved(pose) for pose in (self._first, *later)], axis=0)
        self._still[list(self._first.remeshed)] = False
        objects = self._first.objects
        counts = [len(o.faces) for o in objects]
        catches = np.repeat([o.is_shadow_catcher for o in objects], counts)
        is_remeshed = np.repeat([index in self._first.remeshed for index in range(len(objects))], counts)
        is_cut = cut_faces(objects) & ~catches & ~is_remeshed
        kinds = ~catches & ~is_cut, catches, is_cut
        self._groups = [_Group(self._first, kind, self.origin, device) if kind.any() else None for kind in kinds]

    def hierarchies(self, pose: Pose, time: float | None = None) -> Hierarchies:
        """With a `time`, they hold only until this thread asks again."""
        still = self._still & pose.shown & self._unmoved(pose)
        parts = [part for group in self._groups for part in (group.pair(pose, still, time) if group else (None, None))]
        cards = [self._cards(part) for part in parts[4:] if part]
        occluders = struct(
            Occluders,
            meshes=wp.vec4ul([part.mesh.id if part else 0 for part in parts[:4]]),
            cards=wp.array(cards, _Cards, device=self.device) if cards else None,
            ground=self.ground,
        )
        return Hierarchies(occluders, (*parts, *cards))

    def _cards(self, part: _Hierarchy) -> Any:
        faces = upload(part.faces.astype(np.int32), wp.int32, self.device)
        return struct(_Cards, mesh=part.mesh.id, faces=faces, cutouts=bind_cutouts(self._first.objects, self.device))

    def _unmoved(self, pose: Pose) -> Bools:  # [objects]
        starts = np.cumsum([0] + [3 * o.vertex_count for o in pose.objects[:-1]])
        return np.logical_and.reduceat((pose.vertices == self._first.vertices).ravel(), starts)


class _Group:
    """Faces of one kind. Those that stand still share one hierarchy, and each thread has its own for the rest."""

    def __init__(self, first: Pose, is_own: Bools, origin: Floats, device: str) -> None:  # [F]
        self._is_own = is_own
        self._origin = origin
        self._device = device
        self._still = lru_cache(2)(lambda chosen: self._build(first, np.frombuffer(chosen, bool)))
        self._building = threading.Lock()
        self._last = threading.local()

    def pair(self, pose: Pose, still: Bools, time: float | None) -> tuple[_Hierarchy | None, _Hierarchy | None]:
        with self._building:
            return self._moving(pose, pose.shown & ~still, time), self._still(still.tobytes())

    def _moving(self, pose: Pose, chosen: Bools, time: float | None) -> _Hierarchy | None:
        if time is None or pose.remeshed:
            return self._build(pose, chosen)
        key = chosen.tobytes(), time // STALE
        if getattr(self._last, "key", None) != key:
            self._last.built = self._build(pose, chosen)
            self._last.key = key
        elif self._last.built:  # setting the points refits it
            points = (pose.vertices - self._origin).astype(np.float32)
            self._last.built.mesh.points = upload(points, wp.vec3, self._device)
        built: _Hierarchy | None = self._last.built
        return built

    def _build(self, pose: Pose, chosen: Bools) -> _Hierarchy | None:
        counts = [len(o.faces) for o in pose.objects]
        starts = np.cumsum([0, *counts])
        is_taken = self._is_own & np.repeat(chosen, counts)
        meshes = [mesh for index, mesh in pose.remeshed.items() if is_taken[starts[index]]]
        for index in pose.remeshed:
            is_taken[starts[index] : starts[index + 1]] = False
        rows = np.flatnonzero(is_taken)
        vertices, faces = joined_with(pose.vertices, pose.all_faces[rows], meshes)
        return _Hierarchy(build_mesh(vertices - self._origin, faces, self._device), rows) if len(faces) else None
