"""Objects whose triangles change from frame to frame: fluids, metaballs, remeshes, booleans and captures.

The reference is one frame's mesh, with the new surface of other frames added. It is the object that looks, layers and
plans know, and it is posed like any other. What is drawn is each frame's own mesh, whose vertices have rest positions:
the places on the reference that they show.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.array_file import ArrayFile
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
    is_reference: bool

    def placed(self, to_world: Floats) -> Remeshed:
        return replace(self, vertices=transform_points(to_world, self.vertices))


@dataclass(frozen=True, eq=False)
class Remeshing:
    """Between two times, it shows the nearer one's mesh."""

    times: Floats  # [T], rising
    reference_index: int  # among the times: the frame whose faces the reference starts with
    origins: Ints  # [F, 2]: the frame that each of the reference's faces is from, and its number there
    reference: MeshFrame  # in rest space, which is the object's own, moved and scaled to about a unit cube
    reach: float  # how far from the reference a frame's triangles may sag in rest space, and still show it
    face_counts: Ints  # [T]
    # By name and frame: a `Remeshed`'s vertices, faces and rest; where each of the reference's vertices is, as
    # "followed"; and which of its faces are "whole", being neither torn by a split nor gone.
    arrays: ArrayFile

    @cached_property
    def faces(self) -> Ints:  # [F, 3]
        """The reference's, as loose triangles, so that any one can collapse. Their numbers tell how they join."""
        return self._corners.argsort().reshape(-1, 3)

    @property
    def vertex_count(self) -> int:
        return self.reference.faces.size

    def positions(self, time: float) -> Floats:  # [vertex_count, 3]
        """The reference as it lies on that time's surface. A face that is not whole is a point."""
        index = self._index(time)
        corners = self.arrays["followed", index][self.reference.faces]
        corners = np.where(self.arrays["whole", index][:, None, None], corners, corners[:, :1])
        return corners.reshape(-1, 3)[self._corners].astype(np.float64)

    def mesh(self, time: float) -> Remeshed:
        index = self._index(time)
        vertices, faces, rest = (self.arrays[name, index] for name in ("vertices", "faces", "rest"))
        return Remeshed(self, vertices, faces, rest, index == self.reference_index)

    def is_empty(self, time: float) -> bool:
        return not self.face_counts[self._index(time)]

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
