"""A UV layout of our own, in which every face has a place to itself. Files' own UVs overlap, tile or are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import sha256
from itertools import starmap

import numpy as np
import xatlas
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.geometry import disk_cache
from meshreel.geometry.charts import Charts, cut_into_charts, recipe, surface_area
from meshreel.geometry.conformal import halve
from meshreel.progress import Progress, silent
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.scene import Pose
from meshreel.scene.scenery import find_scenery, with_small_floor

# Charts are packed at no more than this many texels and then scaled up, since packing time grows with the area.
MOST_PACKED_TEXELS = 500_000
PADDING = 2
# Scenery gets at most this many times the subject's texels.
MOST_SCENERY = 3
# In faces. The time that xatlas takes grows with the square of a smooth mesh's size.
LARGEST_PIECE = 4096
# xatlas drops faces below a fixed area, so it gets every surface scaled to the area of a square this wide.
_WIDTH = 1024
# Where texels are short, the largest faces give theirs up first, down to this share of all.
LARGE_FACE = 1 / 256
NO_SURFACE = "There is no surface to paint: every mesh is hidden or has no area."


@dataclass(frozen=True, eq=False)
class Atlas:
    uvs: NDArray[np.float32]  # [F, 3, 2] in 0..1, from the top left; all 0 for a face without area
    size: tuple[int, int]  # width, height


@dataclass(frozen=True, eq=False)
class _Mesh:
    """Faces of one object, in groups that are packed apart, each at its own scale."""

    key: str  # equal for meshes that may be copies
    rows: Ints  # [N] among all faces
    corners: Floats  # [N, 3, 3]
    groups: Ints  # [N]
    shares: Floats  # [groups]: of the atlas, if all the faces were at that group's scale


def first_at_full_size(areas: Floats) -> Ints:  # [poses, ...] -> [...]
    """Things may grow from nothing, so the first pose is not always the one to paint."""
    return (areas >= 0.8 * areas.max(0)).argmax(0)


def layout_areas(pose: Pose) -> Floats:  # [objects]
    """For `first_at_full_size`. A remeshed object is whole only in its reference's frame."""
    areas = pose.object_areas
    areas[[index for index, mesh in pose.remeshed.items() if not mesh.is_reference]] /= 2
    return areas


def unwrap(
    poses: Sequence[Pose], texels_per_unit: float, most_texels: float = 9e6, progress: Progress = silent
) -> Atlas:
    """Lay out each object as it is in the first of `poses` that shows it at nearly its full size."""
    poses = [with_small_floor(pose, MOST_SCENERY) for pose in poses]
    areas, objects = np.stack([layout_areas(pose) for pose in poses]), poses[0].objects
    best = first_at_full_size(areas)
    parts = {index: poses[index].object_vertices for index in set(best.tolist())}
    areas, scenery = areas[best, np.arange(len(best))], find_scenery(poses[0])
    if not areas.any():
        raise MeshreelError(NO_SURFACE)
    # A wide floor must not take the subject's texels.
    subject_area, scenery_area = areas[~scenery].sum(), areas[scenery].sum()
    areas = (
        np.where(scenery, areas * min(1, MOST_SCENERY * subject_area / scenery_area), areas)
        if subject_area * scenery_area
        else areas
    )
    starts, meshes = np.cumsum([0] + [len(o.faces) for o in objects]), []
    for index in np.flatnonzero(areas):
        rows, corners = np.arange(starts[index], starts[index + 1]), parts[best[index]][index][objects[index].faces]
        meshes.append(_Mesh(objects[index].topology, rows, corners, 0 * rows, areas[[index]] / areas.sum()))
    return _pack(meshes, int(starts[-1]), areas.sum() * texels_per_unit**2, most_texels, progress)


def unwrap_faces(pose: Pose, densities: Floats, most_texels: float, progress: Progress = silent) -> Atlas:  # [F]
    """Lay out the faces that have a density, in texels per unit. Where it doubles, their charts are cut."""
    rows = np.flatnonzero(densities)
    corners = pose.vertices[pose.all_faces[rows]]
    areas = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1) / 2
    if not areas.any():
        raise MeshreelError(NO_SURFACE)
    cap = max(_water_level(areas * densities[rows] ** 2, most_texels), LARGE_FACE * most_texels)
    squares = np.minimum(densities[rows] ** 2, cap / np.maximum(areas, 1e-30))
    levels = np.round(np.log2(squares / densities[rows].min() ** 2) / 2)
    ends = np.searchsorted(rows, np.cumsum([len(o.faces) for o in pose.objects]))
    meshes, texels = [], 0.0
    for o, own in zip(pose.objects, np.split(np.arange(len(rows)), ends[:-1]), strict=True):
        if areas[own].any():
            groups = np.unique(levels[own], return_inverse=True)[1]
            finest = np.zeros(groups.max() + 1)
            np.maximum.at(finest, groups, squares[own])
            texels += finest[groups] @ areas[own]
            meshes.append(_Mesh(f"{o.topology} {len(own)}", rows[own], corners[own], groups, finest * areas[own].sum()))
    meshes = [replace(mesh, shares=mesh.shares / texels) for mesh in meshes]
    return _pack(meshes, len(densities), texels, most_texels, progress)


def _water_level(values: Floats, total: float) -> float:
    """The cap under which the values come to no more than `total`."""
    rising = np.sort(values)
    sums = np.cumsum(rising) + rising * np.arange(len(rising))[::-1]
    return float(np.interp(total, np.r_[0, sums], np.r_[0, rising]))


def _pack(meshes: Sequence[_Mesh], face_count: int, texels: float, most_texels: float, progress: Progress) -> Atlas:
    texels = float(np.clip(texels, 64**2, max(64**2, most_texels)))
    packed = min(texels, MOST_PACKED_TEXELS)
    pieces, originals = [], dict[str, Floats]()
    for mesh in meshes:
        corners = _normalised(mesh.corners)
        # Copies of one mesh take the first one's shape, so that it is cut into charts once.
        original = originals.setdefault(mesh.key, corners)
        corners = original if np.allclose(_edges(corners), _edges(original), 0.01, 0.05) else corners
        pieces += [(mesh, corners, rows) for rows in _pieces(corners.mean(1), np.arange(len(corners)))]
    charts = _cut([(corners, rows) for _, corners, rows in pieces], progress)
    atlas = xatlas.Atlas()
    added = []
    for (mesh, _, rows), (faces, flat) in zip(pieces, charts, strict=True):
        for group in np.unique(mesh.groups[rows]):
            own = mesh.groups[rows] == group
            used, renumbered = (slice(None), faces) if own.all() else np.unique(faces[own], return_inverse=True)
            # xatlas takes an array at an address that it has seen for the same mesh again, so none may be freed yet.
            scaled = flat[used] * np.float32(math.sqrt(mesh.shares[group]))
            added.append((mesh.rows[rows[own]], scaled, renumbered.reshape(-1, 3).astype(np.uint32)))
            atlas.add_uv_mesh(*added[-1][1:])
    packing = xatlas.PackOptions()
    packing.texels_per_unit, packing.padding = math.sqrt(packed) / _WIDTH, PADDING
    atlas.generate(pack_options=packing)
    uvs = np.zeros((face_count, 3, 2), np.float32)
    for place, (rows, _, _) in enumerate(added):
        _, faces, coordinates = atlas[place]
        uvs[rows] = coordinates[faces]
    total = sum(len(rows) for *_, rows in pieces)
    progress("Unwrapping", total, total)
    scale = min(math.sqrt(texels / packed), math.sqrt(max(1024**2, 2 * most_texels) / (atlas.width * atlas.height)))
    return Atlas(uvs, (math.ceil(atlas.width * scale), math.ceil(atlas.height * scale)))


def _cut(pieces: Sequence[tuple[Floats, Ints]], progress: Progress) -> list[Charts]:  # a mesh's corners, and rows
    """Each piece's charts. They are kept on disk, so that another prompt or camera does not wait again."""

    def arguments(corners: Floats, rows: Ints) -> tuple[bytes, bool]:
        return corners[rows].astype(np.float32).tobytes(), len(corners) > LARGEST_PIECE

    names = [f"{sha256(data).hexdigest()}-{dense}" for data, dense in starmap(arguments, pieces)]
    key = sha256(recipe() + " ".join(sorted(set(names))).encode()).hexdigest()
    kept = disk_cache.load(key)
    arrays = dict(kept or {})
    total = sum(len(rows) for _, rows in pieces)
    done = 0
    for name, (corners, rows) in zip(names, pieces, strict=True):
        progress("Unwrapping", done, total)
        if f"{name}.faces" not in arrays:
            arrays[f"{name}.faces"], arrays[f"{name}.flat"] = _charts(*arguments(corners, rows))
        done += len(rows)
    if kept is None:
        disk_cache.save(key, arrays)
    return [(arrays[f"{name}.faces"], arrays[f"{name}.flat"]) for name in names]


@lru_cache(maxsize=1300)  # the pieces of a scene at the limit of triangles, for a process that has no disk cache
def _charts(corners: bytes, dense: bool) -> Charts:
    return cut_into_charts(np.frombuffer(corners, np.float32).reshape(-1, 3, 3), dense)


def _edges(corners: Floats) -> Floats:  # [F, 3, 3] -> [F, 3]
    return np.linalg.norm(corners - np.roll(corners, 1, axis=1), axis=2)


def _normalised(corners: Floats) -> Floats:  # [F, 3, 3]
    """Rounding gives a mesh the same charts at any scale or place."""
    return np.round((corners - corners.min((0, 1))) * (_WIDTH * 64 / math.sqrt(surface_area(corners)))) / 64


def _pieces(centres: Floats, rows: Ints) -> list[Ints]:
    """Halve a large object along its longest side until each piece is quick to unwrap."""
    if len(rows) <= LARGEST_PIECE:
        return [rows]
    return [piece for half in halve(centres, rows) for piece in _pieces(centres, half)]
