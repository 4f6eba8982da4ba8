"""Objects whose triangles change from frame to frame: fluids, metaballs, remeshes, booleans and captures.

One frame's mesh is the reference. It is the object that looks, layers and plans know, and it is posed like any other.
What is drawn is each frame's own mesh, whose vertices have rest positions: the places on the reference that they show.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.camera import transform_points


@dataclass(frozen=True, eq=False)
class MeshFrame:
    """What a reader gives for one frame, in the object's own space. It may have no faces."""

    positions: Floats  # [V, 3]
    faces: Ints  # [F, 3]
    velocities: Floats | None = None  # [V, 3], per second


@dataclass(frozen=True, eq=False)
class Remeshed:
    """One frame's own mesh."""

    remeshing: Remeshing
    vertices: Floats  # [V, 3]
    faces: NDArray[np.int32]  # [F, 3]
    rest: NDArray[np.float32]  # [V, 3]

    def placed(self, to_world: Floats) -> Remeshed:
        return replace(self, vertices=transform_points(to_world, self.vertices))


@dataclass(frozen=True, eq=False)
class Remeshing:
    """Its long arrays are mapped from a file. Between two times, it shows the nearer one's mesh."""

    times: Floats  # [T], rising
    reference_index: int  # among the times
    reference: MeshFrame  # in rest space, which is the object's own, moved and scaled to about a unit cube
    reach: float  # how far from the reference a frame's triangles may sag in rest space, and still show it
    vertex_starts: Ints  # [T + 1], into the next two
    vertices: NDArray[np.float32]
    rest: NDArray[np.float32]
    face_starts: Ints  # [T + 1]
    frame_faces: NDArray[np.int32]
    followed: NDArray[np.float32]  # [T, reference's vertices, 3]: where each is
    is_whole: NDArray[np.bool_]  # [T, reference's faces]: not torn by a split

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        """The reference's, as loose triangles, so that any one can collapse. Their numbers tell how they join."""
        return self._corners.argsort().reshape(-1, 3)

    @property
    def vertex_count(self) -> int:
        return self.reference.faces.size

    def positions(self, time: float) -> Floats:  # [vertex_count, 3]
        """The reference as it lies on that time's surface. A torn face is a point."""
        index = self._index(time)
        corners = self.followed[index][self.reference.faces]
        corners = np.where(self.is_whole[index][:, None, None], corners, corners[:, :1])
        return corners.reshape(-1, 3)[self._corners].astype(np.float64)

    def mesh(self, time: float) -> Remeshed:
        index = self._index(time)
        vertices = slice(*self.vertex_starts[index : index + 2])
        faces = slice(*self.face_starts[index : index + 2])
        return Remeshed(self, self.vertices[vertices].astype(np.float64), self.frame_faces[faces], self.rest[vertices])

    def is_empty(self, time: float) -> bool:
        index = self._index(time)
        return bool(self.face_starts[index] == self.face_starts[index + 1])

    @cached_property
    def _corners(self) -> Ints:  # [3 F]
        return self.reference.faces.ravel().argsort(kind="stable")

    def _index(self, time: float) -> int:
        return int(np.searchsorted((self.times[1:] + self.times[:-1]) / 2, time))


def joined_with(vertices: Floats, faces: Ints, meshes: Sequence[Remeshed]) -> tuple[Floats, Ints]:
    """One mesh, in which their vertices and faces follow the given ones."""
    if not meshes:
        return vertices, faces
    starts = np.cumsum([len(vertices)] + [len(mesh.vertices) for mesh in meshes])
    added = [mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]
    return np.concatenate([vertices, *(mesh.vertices for mesh in meshes)]), np.concatenate([faces, *added])
