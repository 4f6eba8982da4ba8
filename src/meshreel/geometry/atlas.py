"""A UV layout of our own, in which every face has a place to itself. Files' own UVs overlap, tile or are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True, eq=False)
class Atlas:
    uvs: NDArray[np.float32]  # [F, 3, 2] in 0..1, from the top left; all 0 for a face without area
    size: tuple[int, int]  # width, height


def first_at_full_size(areas: Floats) -> Ints:  # [poses, ...] -> [...]
    """Things may grow from nothing, so the first pose is not always the one to paint."""
    return (areas >= 0.8 * areas.max(0)).argmax(0)


def unwrap(
    poses: Sequence[Pose], texels_per_unit: float, most_texels: float = 9e6, progress: Progress = silent
) -> Atlas:
    """Lay out each object as it is in the first of `poses` that shows it at nearly its full size."""
    poses = [with_small_floor(pose, MOST_SCENERY) for pose in poses]
    areas, objects = np.stack([pose.object_areas for pose in poses]), poses[0].objects
    best = first_at_full_size(areas)
    parts = {index: poses[index].object_vertices for index in set(best.tolist())}
    areas, scenery = areas[best, np.arange(len(best))], find_scenery(poses[0])
    if not areas.any():
        raise MeshreelError("There is no surface to paint: every mesh is hidden or has no area.")
    # A wide floor must not take the subject's texels.
    subject_area, scenery_area = areas[~scenery].sum(), areas[scenery].sum()
    areas = (
        np.where(scenery, areas * min(1, MOST_SCENERY * subject_area / scenery_area), areas)
        if subject_area * scenery_area
        else areas
    )
    texels = float(np.clip(areas.sum() * texels_per_unit**2, 64**2, max(64**2, most_texels)))
    packed = min(texels, MOST_PACKED_TEXELS)

    pieces, originals = [], dict[str, Floats]()
    for index in np.flatnonzero(areas):
        corners = _normalised(parts[best[index]][index][objects[index].faces])
        # Copies of one mesh take the first one's shape, so that it is cut into charts once.
        original = originals.setdefault(objects[index].topology, corners)
        corners = original if np.allclose(_edges(corners), _edges(original), 0.01, 0.05) else corners
        pieces += [(index, corners, rows) for rows in _pieces(corners.mean(1), np.arange(len(corners)))]
    charts = _cut([(corners, rows) for _, corners, rows in pieces], progress)
    atlas = xatlas.Atlas()
    scaled = []
    for (index, _, _), (faces, flat) in zip(pieces, charts, strict=True):
        # xatlas takes an array at an address that it has seen for the same mesh again, so none may be freed yet.
        scaled.append(flat * np.float32(math.sqrt(areas[index] / areas.sum())))
        atlas.add_uv_mesh(scaled[-1], faces)
    packing = xatlas.PackOptions()
    packing.texels_per_unit, packing.padding = math.sqrt(packed) / _WIDTH, PADDING
    atlas.generate(pack_options=packing)
    uvs = [np.zeros((len(o.faces), 3, 2), np.float32) for o in objects]
    for place, (index, _, rows) in enumerate(pieces):
        _, faces, coordinates = atlas[place]
        uvs[index][rows] = coordinates[faces]
    total = sum(len(rows) for *_, rows in pieces)
    progress("Unwrapping", total, total)
    scale = min(math.sqrt(texels / packed), math.sqrt(max(1024**2, 2 * most_texels) / (atlas.width * atlas.height)))
    return Atlas(np.concatenate(uvs), (math.ceil(atlas.width * scale), math.ceil(atlas.height * scale)))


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
