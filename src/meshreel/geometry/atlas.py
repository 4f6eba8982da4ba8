"""A UV layout of our own, in which every face has a place to itself. Files' own UVs overlap, tile or are missing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import xatlas
from numpy.typing import NDArray

from meshreel.errors import MeshreelError
from meshreel.scene.arrays import Floats
from meshreel.scene.framing import find_ground
from meshreel.scene.scene import Pose

# Texels of surface in the largest atlas. With the gaps between charts, that is about 4096 on a side.
MOST_TEXELS = 9_000_000
# Charts are packed at no more than this many texels and then scaled up, since packing time grows with the area.
MOST_PACKED_TEXELS = 500_000
PADDING = 2
# xatlas drops faces below a fixed area, so it gets every surface scaled to the area of a square this wide.
_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Atlas:
    uvs: NDArray[np.float32]  # [F, 3, 2] in 0..1, from the top left; all 0 for a face without area
    size: tuple[int, int]  # width, height


def unwrap(poses: Sequence[Pose], texels_per_unit: float) -> Atlas:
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
    texels = float(np.clip(area * texels_per_unit**2, 64**2, MOST_TEXELS))
    packed = min(texels, MOST_PACKED_TEXELS)

    atlas, drawn = xatlas.Atlas(), np.flatnonzero(areas)
    for index in drawn:
        points, welded = _weld(parts[best[index]][index] * (shrink[index] / math.sqrt(area)))
        atlas.add_mesh(points, welded[poses[0].objects[index].faces])
    packing = xatlas.PackOptions()
    packing.texels_per_unit, packing.padding = math.sqrt(packed) / _WIDTH, PADDING
    atlas.generate(pack_options=packing)
    uvs = [np.zeros((len(o.faces), 3, 2), np.float32) for o in poses[0].objects]
    for place, index in enumerate(drawn):
        _, faces, coordinates = atlas[place]
        uvs[index] = coordinates[faces]
    scale = min(math.sqrt(texels / packed), math.sqrt(2 * MOST_TEXELS / (atlas.width * atlas.height)))
    return Atlas(np.concatenate(uvs), (math.ceil(atlas.width * scale), math.ceil(atlas.height * scale)))


def _weld(points: Floats) -> tuple[NDArray[np.float32], NDArray[np.uint32]]:
    """Join vertices that files split along seams. Snapping also gives a scene the same atlas at any scale or place."""
    snapped = np.round((points - points.min(0)) * _WIDTH * 64) / 64
    unique, inverse = np.unique(snapped, axis=0, return_inverse=True)
    return unique.astype(np.float32), inverse.ravel().astype(np.uint32)
