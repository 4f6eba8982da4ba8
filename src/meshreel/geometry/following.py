"""Follows a surface whose triangles change, and gives every frame's vertices their rest positions.

The reference is the frame with the most surface, so that what appears on the way there has a place in a look already.
From it, rest positions are handed from frame to frame in both directions. This runs once, on the CPU, over the whole
clip, so a frame does not depend on which others are rendered.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np

from meshreel.geometry.alignment import align
from meshreel.geometry.nearest import Mesh
from meshreel.scene.array_file import ArrayFile
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.remeshing import MeshFrame, Remeshing

# The reference is the first frame that has this share of the greatest area.
FULL_SIZE = 0.97
# A face is torn if it is this many times as long as it should be, and worn if it has this many times its area at rest.
TORN, WORN = 4.0, 6.0
# New surface is added to the reference in at most this many frames, and up to this many times its faces.
MOST_ADDITIONS, MOST_GROWTH = 64, 3
# Small meshes may always grow to this many faces.
FEW_FACES = 20_000
# In rest space: the gap between additions, and the distance within which surface has not moved at all.
GAP, UNMOVED = 1.0, 1e-5


@dataclass(frozen=True, eq=False)
class _Frame:
    """At the scale of rest space."""

    index: int
    mesh: Mesh
    velocities: Floats | None


@dataclass(frozen=True, eq=False)
class _Reference:
    mesh: Mesh
    origins: Ints  # [F, 2]: see `Remeshing`
    homes: Floats  # [V, 3]: where each vertex was in its own frame
    most_faces: int

    def has_room(self, face_count: int) -> bool:
        additions = len(np.unique(self.origins[:, 0])) - 1
        return additions < MOST_ADDITIONS and len(self.origins) + face_count <= self.most_faces

    def added(self, frame: _Frame, is_new: Bools) -> tuple["_Reference", Floats]:  # [V]
        """With whole islands of a frame beside it, and their rest positions."""
        homes = frame.mesh.positions[is_new]
        rest = homes - homes.min(0) + [self.mesh.positions[:, 0].max() + GAP, 0, 0]
        rows = np.flatnonzero(is_new[frame.mesh.faces[:, 0]])
        faces = (len(self.homes) + np.cumsum(is_new) - 1)[frame.mesh.faces[rows]]
        mesh = Mesh(np.r_[self.mesh.positions, rest], np.r_[self.mesh.faces, faces])
        origins = np.r_[self.origins, np.c_[np.full(len(rows), frame.index), rows]]
        return replace(self, mesh=mesh, origins=origins, homes=np.r_[self.homes, homes]), rest


class _Clip:
    """The frames, welded, on disk."""

    def __init__(self, times: Floats, mesh_at: Callable[[int], MeshFrame]) -> None:
        self.times = times
        self.arrays = ArrayFile()
        self._velocities = ArrayFile()
        self.face_counts = np.zeros(len(times), np.int64)
        areas = np.array([self._store(index, mesh_at(index)) for index in range(len(times))])
        self.start = int((areas >= FULL_SIZE * areas.max()).argmax())
        positions = self.arrays["vertices", self.start]
        self.centre = positions.mean(0)
        self.scale = float(np.ptp(positions, axis=0).max()) or 1.0
        self.has_area = areas > 0

    def frame(self, index: int) -> _Frame:
        mesh = Mesh((self.arrays["vertices", index] - self.centre) / self.scale, self.arrays["faces", index])
        velocities = self._velocities[index] / self.scale
        return _Frame(index, mesh, velocities if velocities.any() else None)

    def _store(self, index: int, frame: MeshFrame) -> float:
        """Gives its area. Welding lets a file of loose triangles have islands and smooth normals."""
        used, faces = np.unique(frame.faces, return_inverse=True)
        points = np.ascontiguousarray(frame.positions[used] + 0.0, np.float64).reshape(-1, 3)  # -0 becomes 0
        _, firsts, welded = np.unique(points.view("V24").ravel(), return_index=True, return_inverse=True)
        mesh = Mesh(points[firsts], welded[faces].reshape(-1, 3))
        self.arrays["vertices", index] = mesh.positions
        self.arrays["faces", index] = mesh.faces.astype(np.int32)
        velocities = np.zeros((0, 3)) if frame.velocities is None else frame.velocities[used[firsts]]
        self._velocities[index] = velocities.astype(np.float32)
        self.face_counts[index] = len(mesh.faces)
        return float(mesh.areas.sum())


def follow_surface(times: Floats, mesh_at: Callable[[int], MeshFrame]) -> Remeshing:
    """`mesh_at` is called once for each of the times. At least one frame has faces."""
    clip = _Clip(times, mesh_at)
    first = clip.frame(clip.start)
    count = len(first.mesh.faces)
    origins = np.c_[np.full(count, clip.start), np.arange(count)]
    reference = _Reference(first.mesh, origins, first.mesh.positions, max(MOST_GROWTH * count, FEW_FACES))
    clip.arrays["rest", clip.start] = first.mesh.positions.astype(np.float32)
    for indices in range(clip.start + 1, len(times)), range(clip.start - 1, -1, -1):
        reference = _hand_on(clip, first, indices, reference)
    spread = np.flatnonzero(clip.has_area)[:: len(times) // 16 + 1]
    edges = [np.median(clip.frame(index).mesh.longest_edges) for index in spread]
    reach = 0.5 * float(np.median([*edges, np.median(first.mesh.longest_edges)]))
    for index in range(len(times)):
        followed, is_whole = _lay_on(clip, index, reference, reach)
        clip.arrays["followed", index] = clip.centre + clip.scale * followed
        clip.arrays["whole", index] = is_whole
    shape = MeshFrame(reference.mesh.positions, reference.mesh.faces.astype(np.int64))
    return Remeshing(times, clip.start, reference.origins, shape, reach, clip.face_counts, clip.arrays)


def _hand_on(clip: _Clip, first: _Frame, indices: Iterable[int], reference: _Reference) -> _Reference:
    known, known_rest = first, first.mesh.positions
    for index in indices:
        frame = clip.frame(index)
        rest = np.zeros_like(frame.mesh.positions)
        if clip.has_area[index]:
            start = _advected(frame, known, clip.times[known.index] - clip.times[index])
            places = align(start, known.mesh)
            rest = reference.mesh.project(_rest_at(places, known.mesh, known_rest))
            is_still = _unmoved(frame, first.mesh)
            rest[is_still] = frame.mesh.positions[is_still]
            is_new = (_has_appeared(start, places) | _is_worn(frame.mesh, rest))[frame.mesh.islands]
            if is_new.any() and reference.has_room(int(is_new[frame.mesh.faces[:, 0]].sum())):
                reference, rest[is_new] = reference.added(frame, is_new)
            known, known_rest = frame, rest
        clip.arrays["rest", index] = rest.astype(np.float32)
    return reference


def _advected(frame: _Frame, known: _Frame, seconds: float) -> Mesh:
    """Where its velocities put it at the known frame's time, by Heun's method."""
    if frame.velocities is None:
        return frame.mesh
    velocities = frame.velocities
    if known.velocities is not None:
        nearest = known.mesh.nearest(frame.mesh.positions + seconds * velocities)
        velocities = (velocities + known.mesh.interpolate(known.velocities, nearest)) / 2
    return Mesh(frame.mesh.positions + seconds * velocities, frame.mesh.faces)


def _rest_at(places: Floats, mesh: Mesh, rest: Floats) -> Floats:
    """Where two surfaces have merged, rest positions jump. There the nearest corner's keeps the seam sharp."""
    nearest = mesh.nearest(places)
    is_torn = Mesh(rest, mesh.faces).longest_edges > TORN * (mesh.longest_edges + np.median(mesh.longest_edges))
    corners = mesh.faces[nearest.faces, nearest.weights.argmax(1)]
    return np.where(is_torn[nearest.faces, None], rest[corners], mesh.interpolate(rest, nearest))


def _unmoved(frame: _Frame, first: Mesh) -> Bools:  # [V]
    """The corners of faces that a boolean has only cut anew. It leaves some vertices exactly where they were."""
    mesh = frame.mesh
    is_still = np.zeros(len(mesh.positions), bool)
    kept = np.isin(*(np.ascontiguousarray(own.positions).view("V24").ravel() for own in (mesh, first)))
    if frame.velocities is None and kept.sum() >= 3:
        is_on_it = np.linalg.norm(first.project(mesh.centres) - mesh.centres, axis=1) < UNMOVED
        has_kept = np.bincount(mesh.islands, kept) >= 3
        is_still[mesh.faces[is_on_it & has_kept[mesh.face_islands]]] = True
    return is_still


def _has_appeared(mesh: Mesh, places: Floats) -> Bools:  # [islands]
    """It had to go far to find surface in the known frame, and another island is nearer to that."""
    islands = mesh.islands
    counts = np.bincount(islands)
    radii = np.sqrt(np.bincount(mesh.face_islands, mesh.areas) / (4 * np.pi))
    is_far = np.bincount(islands, np.linalg.norm(places - mesh.positions, axis=1)) > counts * radii
    if len(counts) == 1 or not is_far.any():
        return np.zeros(len(counts), bool)
    rows = np.flatnonzero(is_far[islands])
    is_taken = mesh.face_islands[mesh.nearest(places[rows]).faces] != islands[rows]
    return np.bincount(islands[rows], is_taken, len(counts)) > 0.75 * counts


def _is_worn(mesh: Mesh, rest: Floats) -> Bools:  # [islands]
    """Most of it has been stretched from very little of the reference, as a stream is from its source."""
    is_worn = mesh.areas > WORN * Mesh(rest, mesh.faces).areas
    return np.bincount(mesh.face_islands, mesh.areas * is_worn) > 0.5 * np.bincount(mesh.face_islands, mesh.areas)


def _lay_on(clip: _Clip, index: int, reference: _Reference, reach: float) -> tuple[Floats, Bools]:  # [V, 3], [F]
    """In the first frame every addition is at home too, so that stage 1 can paint it there."""
    faces = reference.mesh.faces
    if index == clip.start or not clip.has_area[index]:
        return reference.homes, np.full(len(faces), index == clip.start)
    mesh = clip.frame(index).mesh
    at_rest = Mesh(clip.arrays["rest", index].astype(np.float64), mesh.faces)
    nearest = at_rest.nearest(reference.mesh.positions)
    followed = Mesh(mesh.interpolate(mesh.positions, nearest), faces)
    gaps = at_rest.interpolate(at_rest.positions, nearest) - reference.mesh.positions
    is_there = np.linalg.norm(gaps, axis=1) < reach
    is_torn = followed.longest_edges > TORN * (reference.mesh.longest_edges + reach)
    return followed.positions, is_there[faces].any(1) & ~is_torn
