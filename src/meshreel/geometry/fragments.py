"""Reads a G-buffer as tensors: the surface points that it shows, and where it sees given ones."""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
import warp as wp
from torch import Tensor

from meshreel.geometry import probes
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.kernels import Size, empty, kernel, launch
from meshreel.geometry.projection import project_point
from meshreel.geometry.rasteriser import Raster
from meshreel.geometry.tensors import as_array, as_tensor, image_tensor
from meshreel.geometry.texture import shade, uv_footprint

type Projection = probes.Projection[Tensor]


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points that keep their place on a mesh in every pose."""

    faces: Tensor  # [P]
    weights: Tensor  # [P, 3] barycentric

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, rows: Tensor | slice) -> "SurfacePoints":
        return SurfacePoints(self.faces[rows], self.weights[rows])

    @staticmethod
    def joined(parts: "list[SurfacePoints]") -> "SurfacePoints":
        return SurfacePoints(torch.cat([part.faces for part in parts]), torch.cat([part.weights for part in parts]))

    def interpolate(self, corners: Tensor) -> Tensor:  # [F, 3, C] -> [P, C]
        first, second, third = corners.index_select(0, self.faces).unbind(1)
        return first + self.weights[:, 1:2] * (second - first) + self.weights[:, 2:] * (third - first)


@dataclass(frozen=True, eq=False)
class Fragments:
    """The cells of a grid over the picture that have surface at their centre."""

    grid: Size
    cells: Tensor  # [P] flat indices, ascending
    points: SurfacePoints
    depth: Tensor  # [P]
    is_subject: Tensor  # [P]: and not scenery

    def __len__(self) -> int:
        return len(self.cells)

    def to_image(self, values: Tensor, background: float = 0) -> Tensor:  # [P, C] -> [C, h, w]
        image = values.new_full((values.shape[1], self.grid[0] * self.grid[1]), background)
        return image.index_copy_(1, self.cells, values.T).view(-1, self.grid[1], self.grid[0])

    def resolve(self, values: Tensor) -> Tensor:  # [P, C] -> [C, H, W]
        """For the grid of a G-buffer's own samples: their mean in each pixel, premultiplied by its alpha."""
        return F.avg_pool2d(self.to_image(values), SUPERSAMPLING)


def fragments_of(gbuffer: GBuffer, grid: Size | None = None) -> Fragments:
    """At every sample, or on a coarser `grid`."""
    arrays = probes.read_cells(gbuffer, grid)
    shape = arrays[0].shape
    columns = [as_tensor(array, gbuffer.tensor_device).flatten(0, 1) for array in arrays]
    cells = (columns[0] >= 0).nonzero().squeeze(1)
    faces, weights, depth, subject = (column.index_select(0, cells) for column in columns)
    return Fragments((shape[1], shape[0]), cells, SurfacePoints(faces.long(), weights), depth, subject)


def project(gbuffer: GBuffer, points: SurfacePoints) -> Projection:
    return probes.Projection.of(_per_point(probes.project_points, gbuffer, points, probes.PROJECTION_COLUMNS))


def footprint(gbuffer: GBuffer, uvs: Tensor, points: SurfacePoints) -> tuple[Tensor, Tensor]:  # [F, 3, 2] -> [P] twice
    """The UV area under one pixel if each point's face were parallel to the picture, and how much it faces it."""
    rows = _per_point(_measure_footprints, gbuffer, points, 2, as_array(uvs, wp.vec2, gbuffer.device))
    return rows[:, 0], rows[:, 1]


def render_texture(gbuffer: GBuffer, textures: Any) -> Tensor:  # [3, H, W], premultiplied
    return image_tensor(shade(gbuffer, textures), gbuffer.tensor_device)


def _per_point(function: Any, gbuffer: GBuffer, points: SurfacePoints, columns: int, *arguments: Any) -> Tensor:
    if not len(points):
        return points.weights.new_zeros(0, columns)
    device = gbuffer.device
    faces = as_array(points.faces.int(), wp.int32, device)
    weights = as_array(points.weights, wp.vec3, device)
    rows = empty((len(points), columns), float, device)
    launch(function, len(points), device, gbuffer.raster, faces, weights, *arguments, rows)
    return as_tensor(rows, points.weights.device)


@kernel
def _measure_footprints(
    raster: Raster, faces: wp.array[int], weights: wp.array[wp.vec3], uvs: wp.array2d[wp.vec2], rows: wp.array2d[float]
) -> None:
    index = wp.tid()
    point = project_point(raster, faces[index], weights[index])
    rows[index, 0] = uv_footprint(raster, uvs, faces[index], point.pixel_size)
    rows[index, 1] = point.facing
