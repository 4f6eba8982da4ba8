"""Polygons to triangles, once. Wherever it can be, the split is the same in every pose, so that a look still fits."""

import mapbox_earcut
import numpy as np

from meshreel.scene.arrays import Floats, Ints


def triangulate(positions: Floats, counts: Ints, corners: Ints) -> tuple[Ints, Ints]:
    """Triangles [F, 3] as rows of `corners`, and the polygon [F] of each. Points and lines give none."""
    if counts.min(initial=0) < 0 or counts.sum() != len(corners):
        raise ValueError(f"its polygons need {counts.sum():,} corners, but it has {len(corners):,}")
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(positions):
        wrong = corners.min() if corners.min() < 0 else corners.max()
        raise ValueError(f"a polygon uses vertex {wrong}, counted from 0, but its mesh has {len(positions)}")
    starts, sizes = np.cumsum(counts) - counts, np.maximum(counts - 2, 0)
    polygons, firsts = np.repeat(np.arange(len(counts)), sizes), np.cumsum(sizes) - sizes
    steps = np.arange(len(polygons)) - firsts[polygons]
    triangles = starts[polygons, None] + np.stack([0 * steps, steps + 1, steps + 2], axis=1)

    # A fan is right unless one of its triangles lies face down, which happens in concave polygons.
    shared = np.flatnonzero(sizes[polygons] > 1)
    a, b, c = (positions[corners[column]] for column in triangles[shared].T)
    normals, totals = np.cross(b - a, c - a), np.zeros((len(counts), 3))
    np.add.at(totals, polygons[shared], normals)
    sums = totals[polygons[shared]]
    folded = (normals * sums).sum(1) < -0.8 * np.linalg.norm(normals, axis=1) * np.linalg.norm(sums, axis=1)
    for polygon in np.unique(polygons[shared[folded]]):
        start, count, first = starts[polygon], counts[polygon], firsts[polygon]
        ears = _ears(positions[corners[start : start + count]], totals[polygon])
        triangles[first : first + count - 2] = start
        triangles[first : first + len(ears)] += ears
    vertices = corners[triangles]
    keep = (vertices != np.roll(vertices, 1, axis=1)).all(1)  # a repeated corner can never have an area
    return triangles[keep], polygons[keep]


def _ears(points: Floats, normal: Floats) -> Ints:  # [N, 3], [3] -> [at most N - 2, 3]
    axis = int(np.abs(normal).argmax())
    flat = np.ascontiguousarray((points - points[0])[:, [(axis + 1) % 3, (axis + 2) % 3]])
    ears = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3).astype(np.int64)
    a, b, c = points[ears.T]
    return np.where((np.cross(b - a, c - a) @ normal < 0)[:, None], ears[:, ::-1], ears)[: len(points) - 2]
