"""Follows a surface whose triangles change, and gives every frame's vertices their rest positions.

The reference is the frame with the most surface, so that what appears on the way there has a place in a look already.
From it, rest positions are handed from frame to frame in both directions. This runs once, on the CPU, over the whole
clip, so a frame does not depend on which others are rendered.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.alignment import align
from meshreel.geometry.nearest import Mesh
from meshreel.scene.array_file import ArrayFile
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.remeshing import MeshFrame, Remeshing

# The reference is the first frame that has this share of the greatest area.
FULL_SIZE = 0.97
# A face is torn if it is this many times as long as it should be, and worn if it has this many times its area at rest.
TORN, WORN = 4.0, 6.0
# A patch between seams is a scrap if it has under this share of its island's vertices.
SCRAP = 0.05
# New surface is added to the reference in at most this many frames, and up to this many times its faces.
MOST_ADDITIONS, MOST_GROWTH = 64, 3
# Small meshes may always grow to this many faces.
FEW_FACES = 20_000
# In rest space: the gap between additions, and the distance within which surface has not moved at all.
GAP, UNMOVED = 1.0, 1e-5
# A frame's triangles may sag by half an edge, up to this.
MOST_REACH = 0.05
# The weights of points that stand for a face: its middle, and towards each corner and each edge.
_SPOTS = np.r_[np.full((1, 3), 1 / 3), 0.1 + 0.7 * np.eye(3), 0.45 - 0.35 * np.eye(3)]


@dataclass(frozen=True, eq=False)
class _Frame:
    """At the scale of rest space."""

    index: int
    mesh: Mesh
    velocities: Floats | None
    is_fixed: Bools  # [V]: it is in the same place in every frame

    @property
    def stands_still(self) -> Bools:  # [islands]
        return np.bincount(self.mesh.islands, self.is_fixed) >= 3


@dataclass(frozen=True, eq=False)
class _Reference:
    mesh: Mesh
    origins: Ints  # [F, 2]: see `Remeshing`
    homes: Floats  # [V, 3]: where each vertex was in its own frame
    most_faces: int

    def has_room(self, face_count: int) -> bool:
        additions = len(np.unique(self.origins[:, 0])) - 1
        return additions < MOST_ADDITIONS and len(self.origins) + face_count <= self.most_faces

    def added(self, frame: _Frame, rows: Ints, rest: Floats) -> "_Reference":  # [N], [V, 3]
        """With these faces of a frame."""
        used, faces = np.unique(frame.mesh.faces[rows], return_inverse=True)
        mesh = Mesh(np.r_[self.mesh.positions, rest[used]], np.r_[self.mesh.faces, len(self.homes) + faces])
        origins = np.r_[self.origins, np.c_[np.full(len(rows), frame.index), rows]]
        return replace(self, mesh=mesh, origins=origins, homes=np.r_[self.homes, frame.mesh.positions[used]])

    def beside(self, points: Floats) -> Floats:  # [P, 3] -> [P, 3]
        """Moved to where rest space is free."""
        return points - points.min(0) + [self.mesh.positions[:, 0].max() + GAP, 0, 0]


class _Clip:
    """The frames, welded, on disk."""

    def __init__(self, times: Floats, mesh_at: Callable[[int], MeshFrame]) -> None:
        self.times = times
        self.arrays = ArrayFile()
        self._velocities = ArrayFile()
        self._fixed: NDArray[np.void] | None = None  # the positions that all frames so far have
        self.face_counts = np.zeros(len(times), np.int64)
        areas = np.array([self._store(index, mesh_at(index)) for index in range(len(times))])
        self.start = int(((areas >= FULL_SIZE * areas.max()) & (self.face_counts > 0)).argmax())
        positions = self.arrays["vertices", self.start]
        self.centre = positions.mean(0)
        self.scale = float(np.ptp(positions, axis=0).max()) or 1.0
        self.has_area = areas > 0

    def frame(self, index: int) -> _Frame:
        positions = self.arrays["vertices", index]
        mesh = Mesh((positions - self.centre) / self.scale, self.arrays["faces", index])
        velocities = self._velocities[index] / self.scale
        if velocities.any():  # it may flow where its shape stands still
            return _Frame(index, mesh, velocities, np.zeros(len(positions), bool))
        assert self._fixed is not None
        return _Frame(index, mesh, None, np.isin(_keys(positions), self._fixed))

    def _store(self, index: int, frame: MeshFrame) -> float:
        """Gives its area. Welding lets a file of loose triangles have islands and smooth normals."""
        used, faces = np.unique(frame.faces, return_inverse=True)
        points = frame.positions[used].astype(np.float64) + 0.0  # -0 becomes 0
        keys, firsts, welded = np.unique(_keys(points), return_index=True, return_inverse=True)
        if len(keys):
            self._fixed = keys if self._fixed is None else np.intersect1d(self._fixed, keys, assume_unique=True)
        mesh = Mesh(points[firsts], welded[faces].reshape(-1, 3))
        self.arrays["vertices", index] = mesh.positions
        self.arrays["faces", index] = mesh.faces.astype(np.int32)
        velocities = np.zeros((0, 3)) if frame.velocities is None else frame.velocities[used[firsts]]
        self._velocities[index] = velocities.astype(np.float32)
        self.face_counts[index] = len(mesh.faces)
        return float(mesh.areas.sum())


def _keys(points: Floats) -> NDArray[np.void]:  # [P, 3] -> [P]
    return np.ascontiguousarray(points).view("V24").ravel()


def follow_surface(times: Floats, mesh_at: Callable[[int], MeshFrame]) -> Remeshing:
    """`mesh_at` is called once for each of the times. At least one frame has faces."""
    clip = _Clip(times, mesh_at)
    first = clip.frame(clip.start)
    count = len(first.mesh.faces)
    origins = np.c_[np.full(count, clip.start), np.arange(count)]
    reference = _Reference(first.mesh, origins, first.mesh.positions, max(MOST_GROWTH * count, FEW_FACES))
    reference = _with_holes_closed(clip, reference)
    clip.arrays["rest", clip.start] = first.mesh.positions.astype(np.float32)
    for indices in range(clip.start + 1, len(times)), range(clip.start - 1, -1, -1):
        reference = _hand_on(clip, first, indices, reference)
    reach = min(0.5 * float(np.median(first.mesh.longest_edges)), MOST_REACH)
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
            rest = _without_scraps(frame.mesh, rest)
            still = frame.mesh.faces[_lying_on(frame, first.mesh).any(1)]
            rest[still] = frame.mesh.positions[still]
            is_new = (_has_appeared(start, places) | _is_worn(frame.mesh, rest))[frame.mesh.islands]
            rows = np.flatnonzero(is_new[frame.mesh.faces[:, 0]])
            if len(rows) and reference.has_room(len(rows)):
                rest[is_new] = reference.beside(frame.mesh.positions[is_new])
                reference = reference.added(frame, rows, rest)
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
    corners = mesh.faces[nearest.faces, nearest.weights.argmax(1)]
    return np.where(_is_torn(mesh, rest)[nearest.faces, None], rest[corners], mesh.interpolate(rest, nearest))


def _is_torn(mesh: Mesh, rest: Floats) -> Bools:  # [F]
    expected = np.maximum(mesh.longest_edges, np.median(mesh.longest_edges))
    return Mesh(rest, mesh.faces).longest_edges > TORN * expected


def _without_scraps(mesh: Mesh, rest: Floats) -> Floats:
    """Small patches between seams take after the surface around them, or a flow would shred them into noise."""
    whole = mesh.faces[~_is_torn(mesh, rest)]
    patches = Mesh(mesh.positions, whole).islands
    is_scrap = np.bincount(patches)[patches] < SCRAP * np.bincount(mesh.islands)[mesh.islands]
    around = Mesh(mesh.positions, whole[~is_scrap[whole[:, 0]]])
    if is_scrap.any() and len(around.faces):
        rest[is_scrap] = around.interpolate(rest, around.nearest(mesh.positions[is_scrap]))
    return rest


def _lying_on(frame: _Frame, first: Mesh) -> Bools:  # [F, len(_SPOTS)]
    """Where the faces of islands that stand still lie exactly on the first frame. A boolean only cuts those anew."""
    mesh = frame.mesh
    rows = np.flatnonzero(frame.stands_still[mesh.face_islands])
    points = (_SPOTS @ mesh.positions[mesh.faces[rows]]).reshape(-1, 3)
    is_on_it = np.zeros((len(mesh.faces), len(_SPOTS)), bool)
    is_on_it[rows] = (np.linalg.norm(first.project(points) - points, axis=1) < UNMOVED).reshape(-1, len(_SPOTS))
    return is_on_it


def _with_holes_closed(clip: _Clip, reference: _Reference) -> _Reference:
    """Adds faces that lie partly on it. They span what a boolean has cut from it, and gives back at other times."""
    shown = np.flatnonzero(clip.has_area)
    for index in shown[[-1, 0, len(shown) // 2]] if len(shown) else ():
        frame = clip.frame(index)
        is_on_it = _lying_on(frame, reference.mesh)
        rows = np.flatnonzero(is_on_it.any(1) & ~is_on_it.all(1))
        if len(rows) and reference.has_room(len(rows)):
            reference = reference.added(frame, rows, frame.mesh.positions)
    return reference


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
