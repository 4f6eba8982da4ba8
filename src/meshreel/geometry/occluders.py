"""What rays can hit. Positions are in world space, less an origin that keeps them exact in float32."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.kernels import struct, upload
from meshreel.scene.arrays import Bools
from meshreel.scene.scene import Pose
from meshreel.scene.shot import Shot

# A hierarchy is refitted to a new pose, and built again once it is this many seconds old. No hit depends on which.
STALE = 1.0


@wp.struct
class Occluders:
    still: wp.uint64  # a mesh, or 0
    moving: wp.uint64
    ground: float  # the height of an endless plane, or minus infinity


@wp.func
def is_blocked(occluders: Occluders, start: wp.vec3, direction: wp.vec3, length: float) -> bool:
    if start[1] + length * direction[1] < occluders.ground:
        return True
    for mesh in range(2):
        handle = wp.where(mesh == 0, occluders.moving, occluders.still)
        if handle != wp.uint64(0) and wp.mesh_query_ray_anyhit(handle, start, direction, length):
            return True
    return False


@dataclass(frozen=True, eq=False)
class Hierarchies:
    occluders: Any
    meshes: tuple[Any, ...]  # which its handles do not keep alive


class Tracer:
    """Objects that stand still share one bounding volume hierarchy. Each thread has its own for the rest."""

    def __init__(self, shot: Shot, device: str, ground_level: float | None = None) -> None:
        self.device = device
        self.origin = shot.camera(0).position
        self.ground = -math.inf if ground_level is None else float(ground_level - self.origin[1])
        self._first, *later = (viewpoint.pose for viewpoint in shot.spread(7))
        self._still = np.all([self._unmoved(pose) for pose in (self._first, *later)], axis=0)
        self._still_mesh = lru_cache(2)(lambda chosen: self._mesh(self._first, np.frombuffer(chosen, bool)))
        self._building = threading.Lock()
        self._last = threading.local()

    def hierarchies(self, pose: Pose, time: float | None = None) -> Hierarchies:
        """With a `time`, they hold only until this thread asks again."""
        still = self._still & pose.shown & self._unmoved(pose)
        with self._building:
            meshes = self._still_mesh(still.tobytes()), self._moving_mesh(pose, pose.shown & ~still, time)
        still_id, moving_id = (mesh.id if mesh else 0 for mesh in meshes)
        return Hierarchies(struct(Occluders, still=still_id, moving=moving_id, ground=self.ground), meshes)

    def _moving_mesh(self, pose: Pose, chosen: Bools, time: float | None) -> Any:
        if time is None or not chosen.any():
            return self._mesh(pose, chosen)
        key = chosen.tobytes(), time // STALE
        if getattr(self._last, "key", None) == key:
            self._last.mesh.points = self._points(pose)  # which refits it
        else:
            self._last.mesh = self._mesh(pose, chosen)
            self._last.key = key
        return self._last.mesh

    def _mesh(self, pose: Pose, chosen: Bools) -> Any:
        if not chosen.any():
            return None
        faces = pose.all_faces[np.repeat(chosen, [len(o.faces) for o in pose.objects])]
        return wp.Mesh(self._points(pose), upload(faces.astype(np.int32).ravel(), wp.int32, self.device))

    def _points(self, pose: Pose) -> Any:
        return upload((pose.vertices - self.origin).astype(np.float32), wp.vec3, self.device)

    def _unmoved(self, pose: Pose) -> Bools:  # [objects]
        starts = np.cumsum([0] + [3 * o.vertex_count for o in pose.objects[:-1]])
        return np.logical_and.reduceat((pose.vertices == self._first.vertices).ravel(), starts)
