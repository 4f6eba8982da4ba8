"""Points on a G-buffer's edges: silhouettes, depth edges, borders of objects and materials, and creases."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import warp as wp
from scipy.spatial import KDTree

from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size
from meshreel.geometry.kernels import Array, empty, kernel, launch, rgb, upload
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, face_of, interpolate
from meshreel.scene.arrays import Bools, Floats, Ints
from meshreel.scene.scene import SceneObject

# Faces meet in a crease below this cosine, and one hides the other if it lies this many pixels off its plane.
CREASE = wp.constant(math.cos(math.radians(50)))
DEPTH_GAP = wp.constant(3.0)
# An edge's direction is that of this many points, unless they scatter across it by this share of their variance.
NEIGHBOURS, MOST_SCATTER = 7, 0.08


@dataclass(frozen=True, eq=False)
class Edges:
    points: Floats  # [P, 2] in pixels from the top left corner
    normals: Floats  # [P, 2], away from the nearer surface
    is_occluding: Bools  # [P]; the others have no nearer side
    objects: Ints  # [P]

    def __len__(self) -> int:
        return len(self.points)


def find_edges(gbuffer: GBuffer, spacing: int, most: int) -> Edges:
    """Where they cross a lattice of lines, `spacing` pixels apart. Corners and clutter are left out."""
    device = gbuffer.device
    step = SUPERSAMPLING * spacing
    assert gbuffer.pose is not None
    ends, labels = _labels(gbuffer.pose.objects, device)
    found = empty((*((side - 1) // step for side in gbuffer.raster.samples.shape), 2), wp.vec3i, device)
    launch(_cross_edges, found.shape, device, gbuffer.raster, labels, step, found)
    crossings = found.numpy()
    rows, columns, axes = np.nonzero(crossings[..., 0] >= 0)
    faces, offsets, sides = crossings[rows, columns, axes].T
    along = np.eye(2)[axes]
    points = (step * np.stack([columns, rows], 1) + 0.5 + along * (offsets[:, None] + 0.5)) / SUPERSAMPLING
    if len(points) < NEIGHBOURS:
        return Edges(points[:0], along[:0], np.zeros(0, bool), faces[:0])
    picks = np.sort(np.random.default_rng(0).permutation(len(points))[:most])
    near = points[KDTree(points).query(points[picks], NEIGHBOURS)[1]]
    near -= near.mean(1, keepdims=True)
    variances, directions = np.linalg.eigh(near.swapaxes(1, 2) @ near)
    is_line = variances[:, 0] < MOST_SCATTER * variances.sum(1)
    picks = picks[is_line]
    normals = directions[is_line, :, 0]
    normals[(normals * along[picks]).sum(1) * sides[picks] < 0] *= -1
    return Edges(points[picks], normals, sides[picks] != 0, np.searchsorted(ends, faces[picks], "right"))


@lru_cache(2)
def _labels(objects: tuple[SceneObject, ...], device: str) -> tuple[Ints, Array]:
    """Where each object's faces end; and for each face [F], a number for its object and material."""
    ends = np.cumsum([len(o.faces) for o in objects])
    materials = [np.zeros(len(o.faces), int) if o.face_materials is None else o.face_materials for o in objects]
    labels = np.concatenate([own.astype(int) * len(objects) + index for index, own in enumerate(materials)])
    return ends, upload(labels.astype(np.int32), wp.int32, device)


@wp.func
def _position(raster: Raster, face: int, x: int, y: int) -> wp.vec3:
    return interpolate(raster.positions, raster.faces[face], barycentrics(raster, face, x, y))


@kernel
def _cross_edges(raster: Raster, labels: wp.array[int], step: int, found: wp.array3d[wp.vec3i]) -> None:
    """The first edge on a line of the lattice: its nearer face or -1, its offset, and 1 or -1 if it hides the other."""
    row, column, axis = wp.tid()
    found[row, column, axis] = wp.vec3i(-1)
    x = column * step
    y = row * step
    dx = 1 - axis
    dy = axis
    if face_of(raster.samples[y, x]) == face_of(raster.samples[y + step * dy, x + step * dx]):
        return
    for offset in range(step):
        here = raster.samples[y, x]
        there = raster.samples[y + dy, x + dx]
        first = face_of(here)
        second = face_of(there)
        if first != second:
            is_occluding = first < 0 or second < 0
            is_border = bool(False)
            if not is_occluding:
                ours = rgb(raster.normals[first])
                theirs = rgb(raster.normals[second])
                gap = _position(raster, second, x + dx, y + dy) - _position(raster, first, x, y)
                off_plane = wp.max(wp.abs(wp.dot(gap, ours)), wp.abs(wp.dot(gap, theirs)))
                is_occluding = off_plane > DEPTH_GAP * pixel_size(raster, depth_of(here))
                is_border = labels[first] != labels[second] or wp.abs(wp.dot(ours, theirs)) < CREASE
            if is_occluding or is_border:
                side = wp.where(depth_of(here) < depth_of(there), 1, -1)
                face = wp.where(side > 0, first, second)
                found[row, column, axis] = wp.vec3i(face, offset, wp.where(is_occluding, side, 0))
                return
        x += dx
        y += dy
