"""Surfaces cut into flat charts, at the size that they have in space."""

import math
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import numpy as np
import xatlas
from numpy.typing import NDArray

from meshreel.geometry import conformal
from meshreel.scene.arrays import Ints

Charts = tuple[NDArray[np.uint32], NDArray[np.float32]]  # faces [F, 3], vertices [V, 2]


def cut_into_charts(corners: NDArray[np.float32], dense: bool) -> Charts:  # [F, 3, 3]
    """Conformal maps are quick on a piece of a dense mesh. xatlas takes what they leave, and all of a coarse mesh."""
    # Files split vertices along their own seams. Joining equal ones again gives larger charts.
    points, inverse = np.unique(corners.reshape(-1, 3), axis=0, return_inverse=True)
    welded = inverse.reshape(-1, 3)
    large = list(conformal.conformal_charts(points.astype(np.float64), welded)) if dense else []
    left = np.ones(len(corners), bool)
    for rows, _, _ in large:
        left[rows] = False
    faces = np.zeros((len(corners), 3), np.uint32)
    flat = np.zeros((0, 2), np.float32)
    if left.any():
        used, own = np.unique(welded[left], return_inverse=True)
        faces[left], flat = _cut_with_xatlas(points[used], own.reshape(-1, 3))
    for rows, own, vertices in large:
        faces[rows] = own + len(flat)
        # Side by side, since the packer joins charts that have a point in common.
        beside = vertices - vertices.min(0) + [flat[:, 0].max(initial=0) + 1, 0]
        flat = np.concatenate([flat, beside], dtype=np.float32)
    return faces, flat


@cache
def recipe() -> bytes:
    """All that shapes the charts besides the triangles: our code, the libraries, and their build."""
    libraries = [platform.system(), platform.machine(), *map(version, ("numpy", "scipy", "xatlas"))]
    return repr(libraries).encode() + Path(__file__).read_bytes() + Path(conformal.__file__).read_bytes()


def surface_area(corners: NDArray[np.floating]) -> float:  # [F, 3, 3]
    return float(
        np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1).sum() / 2
    )


def _cut_with_xatlas(points: NDArray[np.float32], faces: Ints) -> Charts:
    packing = xatlas.PackOptions()
    packing.resolution = 0
    packing.texels_per_unit = 128 / math.sqrt(max(surface_area(points[faces]), 1e-6))
    atlas = xatlas.Atlas()
    atlas.add_mesh(points, faces.astype(np.uint32))
    atlas.generate(pack_options=packing)
    _, own, flat = atlas[0]
    return own, np.nan_to_num(flat * [atlas.width, atlas.height] / packing.texels_per_unit).astype(np.float32)
