"""A triangle mesh on the host, and the nearest points on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.hierarchies import build_mesh, query_weights
from meshreel.geometry.kernels import CPU, empty, kernel, launch, upload
from meshreel.geometry.probes import Probes
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.scene import SceneObject

FARTHEST = 1e12


@dataclass(frozen=True, eq=False)
class Mesh:
    positions: Floats  # [V, 3]
    faces: Ints  # [F, 3]

    @cached_property
    def centres(self) -> Floats:  # [F, 3]
        return self.positions[self.faces.T].mean(0)

    @cached_property
    def areas(self) -> Floats:  # [F]
        return np.linalg.norm(self._crosses, axis=1) / 2

    @cached_property
    def normals(self) -> Floats:  # [F, 3]
        return self._crosses / (2 * self.areas).clip(1e-30)[:, None]

    @cached_property
    def longest_edges(self) -> Floats:  # [F]
        corners = self.positions[self.faces]
        return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2).max(1)

    @cached_property
    def islands(self) -> Ints:  # [V]
        return SceneObject("", self.faces, len(self.positions)).islands

    @property
    def face_islands(self) -> Ints:  # [F]
        return self.islands[self.faces[:, 0]]

    def nearest(self, points: Floats) -> Probes:  # [P, 3]
        faces, weights = empty(len(points), wp.int32, CPU), empty(len(points), wp.vec3, CPU)
        queries = upload(points.astype(np.float32), wp.vec3, CPU)
        launch(_find_nearest, len(points), CPU, self._hierarchy.id, queries, faces, weights)
        return Probes(faces.numpy(), weights.numpy())

    def interpolate(self, values: NDArray[Any], probes: Probes) -> Floats:  # [V, C] -> [P, C]
        first, second, third = values[self.faces[probes.faces].T]
        return first + probes.weights[:, 1:2] * (second - first) + probes.weights[:, 2:] * (third - first)

    def project(self, points: Floats) -> Floats:  # [P, 3] -> [P, 3]
        return self.interpolate(self.positions, self.nearest(points))

    @cached_property
    def _crosses(self) -> Floats:
        a, b, c = self.positions[self.faces.T]
        return np.cross(b - a, c - a)

    @cached_property
    def _hierarchy(self) -> Any:
        return build_mesh(self.positions, self.faces, CPU)


@kernel
def _find_nearest(mesh: wp.uint64, points: wp.array[wp.vec3], faces: wp.array[int], weights: wp.array[wp.vec3]) -> None:
    """Warp passes over slivers, so a mesh of nothing else has no nearest face, and its first corner stands in."""
    index = wp.tid()
    query = wp.mesh_query_point_no_sign(mesh, points[index], FARTHEST)
    faces[index] = wp.where(query.result, query.face, 0)
    weights[index] = wp.where(query.result, query_weights(query.u, query.v), wp.vec3(1.0, 0.0, 0.0))
