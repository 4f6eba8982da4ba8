"""A UV layout of our own, in which every face has a place to itself. Files' own UVs overlap, tile or are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xatlas
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.framing import find_ground
from meshreel.scene.scene import Pose

# Charts are packed at no more than this many texels and then scaled up, since packing time grows with the area.
MOST_PACKED_TEXELS = 500_000
PADDING = 2
# In faces. The time that xatlas takes grows with the square of a smooth mesh's size.
LARGEST_PIECE = 4096
# xatlas drops faces below a fixed area, so it gets every surface scaled to the area of a square this wide.
_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Atlas:
    uvs: NDArray[np.float32]  # [F, 3, 2] in 0..1, from the top left; all 0 for a face without area
    size: tuple[int, int]  # width, height


def unwrap(poses: Sequence[Pose], texels_per_unit: float, most_texels: float = 9e6) -> Atlas:
    """Lay out each object as it is in the first of `poses` that shows it at nearly its full size."""
    areas = np.stack([pose.object_areas for pose in poses])
    best = (areas >= 0.8 * areas.max(0)).argmax(0)
    parts = {index: poses[index].object_vertices for index in set(best.tolist())}
    areas, ground = areas[best, np.arange(len(best))], find_ground(poses[0])
    if not areas.any():
        raise MeshreelError("There is no surface to paint: every mesh is hidden or has no area.")
    # A wide floor must not take the subject's texels.
    subject_area, ground_area = areas[~ground].sum(), areas[ground].sum()
    shrink = np.where(
        ground, math.sqrt(min(1, 3 * subject_area / ground_area)) if ground_area and subject_area else 1, 1
    )
    area = float(areas @ shrink**2)
    texels = float(np.clip(area * texels_per_unit**2, 64**2, max(64**2, most_texels)))
    packed = min(texels, MOST_PACKED_TEXELS)

    atlas, objects, added = xatlas.Atlas(), poses[0].objects, []
    for index in np.flatnonzero(areas):
        corners = _snap(parts[best[index]][index] * (shrink[index] / math.sqrt(area)))[objects[index].faces]
        for rows in _pieces(corners.mean(1), np.arange(len(corners))):
            # Files split vertices along their own seams. Joining equal ones again gives larger charts.
            points, welded = np.unique(corners[rows].reshape(-1, 3), axis=0, return_inverse=True)
            atlas.add_mesh(points.astype(np.float32), welded.reshape(-1, 3).astype(np.uint32))
            added.append((index, rows))
    packing = xatlas.PackOptions()
    packing.texels_per_unit, packing.padding = math.sqrt(packed) / _WIDTH, PADDING
    atlas.generate(pack_options=packing)
    uvs = [np.zeros((len(o.faces), 3, 2), np.float32) for o in objects]
    for place, (index, rows) in enumerate(added):
        _, faces, coordinates = atlas[place]
        uvs[index][rows] = coordinates[faces]
    scale = min(math.sqrt(texels / packed), math.sqrt(max(1024**2, 2 * most_texels) / (atlas.width * atlas.height)))
    return Atlas(np.concatenate(uvs), (math.ceil(atlas.width * scale), math.ceil(atlas.height * scale)))


def _snap(points: Floats) -> Floats:
    """Rounding gives a scene the same atlas at any scale or place."""
    return np.round((points - points.min(0)) * _WIDTH * 64) / 64


def _pieces(centres: Floats, rows: Ints) -> list[Ints]:
    """Halve a large object along its longest side until each piece is quick to unwrap."""
    if len(rows) <= LARGEST_PIECE:
        return [rows]
    ordered = rows[np.argsort(centres[rows, np.ptp(centres[rows], axis=0).argmax()], kind="stable")]
    return [piece for half in np.array_split(ordered, 2) for piece in _pieces(centres, half)]
