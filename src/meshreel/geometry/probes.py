"""Reads a G-buffer on the host: the surface points that it shows, and where it sees given ones. It needs no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.gbuffer import GBuffer, is_subject, side_seen
from meshreel.geometry.kernels import Array, Size, empty, kernel, launch, upload
from meshreel.geometry.projection import project_point
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, face_of

PROJECTION_COLUMNS = 14


@dataclass(frozen=True, eq=False)
class Probes:
    """Points that keep their place on a mesh in every pose."""

    faces: NDArray[np.int32]  # [P]
    weights: NDArray[np.float32]  # [P, 3] barycentric

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, rows: Any) -> "Probes":
        return Probes(self.faces[rows], self.weights[rows])

    @staticmethod
    def joined(parts: "list[Probes]") -> "Probes":
        return Probes(np.concatenate([p.faces for p in parts]), np.concatenate([p.weights for p in parts]))


@dataclass(frozen=True, eq=False)
class Projection[Rows: Any]:
    """Of P points into a G-buffer. See `projection.Projected`."""

    coordinates: Rows  # [P, 2]
    positions: Rows  # [P, 3]
    normals: Rows  # [P, 3], in camera space
    facing: Rows
    pixel_size: Rows
    depth_per_pixel: Rows
    side: Rows  # 1 where the camera sees the face's front, and -1 its back
    face_areas: Rows  # doubled
    visible: Rows

    @staticmethod
    def of(rows: Any) -> "Projection[Any]":  # [P, PROJECTION_COLUMNS], from `project_points`
        facing, size, depth_per_pixel, side, areas, visible = rows[:, 8:].T
        return Projection(
            rows[:, :2], rows[:, 2:5], rows[:, 5:8], facing, size, depth_per_pixel, side, areas, visible > 0
        )

    @property
    def depth(self) -> Rows:
        return -self.positions[:, 2]


def read_cells(gbuffer: GBuffer, grid: Size | None = None) -> list[Array]:  # [h, w] each
    """At every sample, or on a coarser `grid`: the face or -1, its weights, the depth, and whether it is subject."""
    raster, device = gbuffer.raster, gbuffer.device
    shape = raster.samples.shape if grid is None else grid[::-1]
    arrays = [empty(shape, dtype, device) for dtype in (wp.int32, wp.vec3, wp.float32, wp.bool)]
    launch(_read_cells, shape, device, raster, gbuffer.scenery, *arrays)
    return arrays


def probes_of(gbuffer: GBuffer, grid: Size | None = None) -> Probes:
    """The cells that have surface at their centre, row by row."""
    faces, weights = (array.numpy() for array in read_cells(gbuffer, grid)[:2])
    return Probes(faces[faces >= 0], weights[faces >= 0])


def project_probes(gbuffer: GBuffer, probes: Probes) -> Projection[NDArray[Any]]:
    device = gbuffer.device
    rows = empty((len(probes), PROJECTION_COLUMNS), float, device)
    launch(project_points, len(probes), device, gbuffer.raster, *upload_probes(probes, device), rows)
    return Projection.of(rows.numpy())


def upload_probes(probes: Probes, device: str) -> tuple[Array, Array]:
    return upload(probes.faces, wp.int32, device), upload(probes.weights, wp.vec3, device)


@kernel
def _read_cells(
    raster: Raster,
    scenery: wp.array[wp.bool],
    faces: wp.array2d[int],
    weights: wp.array2d[wp.vec3],
    depth: wp.array2d[float],
    subject: wp.array2d[wp.bool],
) -> None:
    row, column = wp.tid()
    y = (2 * row + 1) * raster.samples.shape[0] // (2 * faces.shape[0])
    x = (2 * column + 1) * raster.samples.shape[1] // (2 * faces.shape[1])
    face = face_of(raster.samples[y, x])
    faces[row, column] = wp.max(face, -1)
    if face >= 0:
        weights[row, column] = barycentrics(raster, face, x, y)
        depth[row, column] = depth_of(raster.samples[y, x])
        subject[row, column] = is_subject(raster, scenery, face)


@kernel
def project_points(raster: Raster, faces: wp.array[int], weights: wp.array[wp.vec3], rows: wp.array2d[float]) -> None:
    index = wp.tid()
    face = faces[index]
    point = project_point(raster, face, weights[index])
    for axis in range(2):
        rows[index, axis] = point.coordinates[axis]
    for axis in range(3):
        rows[index, 2 + axis] = point.position[axis]
        rows[index, 5 + axis] = raster.normals[point.face][axis]
    rows[index, 8] = point.facing
    rows[index, 9] = point.pixel_size
    rows[index, 10] = point.depth_per_pixel
    rows[index, 11] = side_seen(raster, point.face)
    rows[index, 12] = raster.normals[face][3]
    rows[index, 13] = wp.where(point.visible, 1.0, 0.0)
