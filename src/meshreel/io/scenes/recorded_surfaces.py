"""Reads the meshes of a recording, and those whose polygons change one frame at a time."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.io.scenes.lamps import are_finite
from meshreel.io.scenes.polygons import triangulate
from meshreel.io.scenes.recorded_materials import MaterialReader
from meshreel.io.scenes.recorders.recording import Json
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.remeshing import MeshFrame, Remeshing
from meshreel.scene.scene import SceneObject
from meshreel.scene.tracks import Track

# Larger arrays stay on disk, so that a long vertex cache takes no memory.
LARGEST_LOADED = 1 << 24  # bytes
_EMPTY = MeshFrame(np.zeros((0, 3)), np.zeros((0, 3), np.int64))


class Arrays:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.mapped: list[NDArray[Any]] = []

    def __call__(self, reference: Json) -> NDArray[Any]:
        path, dtype = self._folder / f"{int(reference['file'])}.bin", np.dtype(reference["dtype"])
        count = math.prod(reference["shape"])
        if "offset" in reference:
            return np.fromfile(path, dtype, count, offset=reference["offset"]).reshape(reference["shape"])
        if count * dtype.itemsize <= LARGEST_LOADED:
            return np.fromfile(path, dtype).reshape(reference["shape"])
        self.mapped.append(np.memmap(path, dtype, "r", shape=tuple(reference["shape"])))
        return self.mapped[-1]


@dataclass(frozen=True, eq=False)
class SurfaceReader:
    arrays: Arrays
    materials: MaterialReader

    def surface(self, name: str, mesh: Json) -> tuple[SceneObject, Floats]:
        positions, corners, triangles, polygons = self._triangulated(name, mesh)

        def at_corners(reference: Json | None, scale: Any = 1, shift: Any = 0) -> NDArray[np.float32] | None:
            if reference is None or reference["shape"][0] != len(corners):
                return None
            return np.nan_to_num(self.arrays(reference)[triangles] * scale + shift).astype(np.float32)

        def uvs(reference: Json | None) -> NDArray[np.float32] | None:
            return at_corners(reference, [1, -1], [0, 1])

        materials = tuple(
            map(self.materials.material, mesh["materials"] or [{"name": "", "uses_vertex_colours": True}])
        )
        slots = self.arrays(mesh["polygon_materials"])[polygons] if "polygon_materials" in mesh else 0 * polygons
        shape = SceneObject(
            name=name,
            faces=corners[triangles],
            vertex_count=len(positions),
            uvs=uvs(mesh.get("uvs")),
            materials=materials,
            face_materials=np.clip(slots, 0, len(materials) - 1).astype(np.int64),
            uv_sets={key: own for key, array in mesh.get("uv_sets", {}).items() if (own := uvs(array)) is not None},
            vertex_colours=at_corners(mesh.get("colours")),
        )
        return shape, positions

    def frame(self, name: str, mesh: Json, when: str) -> MeshFrame:
        """Velocities that are damaged, or are not the vertices', count as none."""
        positions, corners, triangles, _ = self._triangulated(name, mesh, when)
        velocities = self.arrays(mesh["velocities"]).astype(np.float64) if "velocities" in mesh else None
        is_sound = velocities is not None and velocities.shape == positions.shape and are_finite([velocities])
        return MeshFrame(positions, corners[triangles], velocities if is_sound else None)

    def _triangulated(self, name: str, mesh: Json, when: str = "") -> tuple[Floats, Ints, Ints, Ints]:
        positions = finite(self.arrays(mesh["positions"]), name, when).astype(np.float64)
        corners = self.arrays(mesh["corners"]).astype(np.int64)
        return positions, corners, *triangulate(positions, self.arrays(mesh["counts"]).astype(np.int64), corners)


@dataclass(frozen=True, eq=False)
class ChangingMesh:
    """It has its first polygons until the first of its `remeshes`, and then the latest of those."""

    reader: SurfaceReader
    name: str
    mesh: Json
    times: Floats  # of the timeline's frames
    tracks: Mapping[str, Track]  # its node's

    def follow(self) -> tuple[SceneObject, Remeshing]:
        from meshreel.geometry.following import follow_surface  # it starts Warp, which other scenes do not wait for

        remeshing = follow_surface(self.times, self.frame)
        parts = []
        for run in np.split(remeshing.origins, np.flatnonzero(np.diff(remeshing.origins[:, 0])) + 1):
            shape = self.reader.surface(self.name, self._entry(self.times[run[0, 0]]))[0]
            parts.append(_only(shape, run[:, 1]))
        return replace(_joined(parts), faces=remeshing.faces, vertex_count=remeshing.vertex_count), remeshing

    def frame(self, index: int) -> MeshFrame:
        time = float(self.times[index])
        if "visible" in self.tracks and not self.tracks["visible"](time).item():
            return _EMPTY
        entry = self._entry(time)
        frame = self.reader.frame(self.name, entry, f" at {time:g} s")
        if entry is self.mesh and "positions" in self.tracks and time > self.tracks["positions"].times[0]:
            frame = MeshFrame(self.tracks["positions"](time).reshape(-1, 3).astype(np.float64), frame.faces)
        return frame

    def _entry(self, time: float) -> Json:
        passed = bisect_right(self.mesh["remeshes"], time, key=lambda entry: entry["time"])
        return self.mesh["remeshes"][passed - 1] if passed else self.mesh


def _only(shape: SceneObject, faces: Ints) -> SceneObject:
    def rows(values: NDArray[Any] | None) -> NDArray[Any] | None:
        return None if values is None else values[faces]

    return replace(
        shape,
        faces=shape.faces[faces],
        face_materials=rows(shape.face_materials),
        uvs=rows(shape.uvs),
        uv_sets={name: uvs[faces] for name, uvs in shape.uv_sets.items()},
        vertex_colours=rows(shape.vertex_colours),
    )


def _joined(parts: list[SceneObject]) -> SceneObject:
    """The first, with the materials, UVs and colours of all their faces in turn."""
    materials = list(dict.fromkeys(material for part in parts for material in part.materials))
    slots = [np.array(list(map(materials.index, part.materials)))[part.face_materials] for part in parts]

    def join(arrays: list[NDArray[np.float32] | None], blank: list[int]) -> NDArray[np.float32]:
        pairs = zip(arrays, parts, strict=True)
        own = [np.tile(blank, (len(part.faces), 3, 1)) if array is None else array for array, part in pairs]
        return np.concatenate(own, dtype=np.float32)

    first = parts[0]
    return replace(
        first,
        materials=tuple(materials),
        face_materials=np.concatenate(slots),
        uvs=None if first.uvs is None else join([part.uvs for part in parts], [0, 0]),
        uv_sets={name: join([part.uv_sets.get(name) for part in parts], [0, 0]) for name in first.uv_sets},
        vertex_colours=None if first.vertex_colours is None else join([p.vertex_colours for p in parts], [1, 1, 1]),
    )


def finite(values: NDArray[Any], name: str, when: str = "") -> NDArray[Any]:
    if not are_finite([values]):
        raise MeshreelError(f"{name!r} holds NaN or infinity{when}. Mend that object and export it again.")
    return values
