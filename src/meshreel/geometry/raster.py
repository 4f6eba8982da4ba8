"""The rasteriser: scanline spans and a depth buffer, in plain tensor operations on any device.

Work follows the number of triangles plus the pixels that they cover, so slivers and huge triangles cost nothing extra.
Two triangles that share an edge compute the same crossing on every row, which leaves no cracks.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

Size = tuple[int, int]  # width, height

# Triangles are cut this many half-widths from the picture's centre, so that float32 keeps sub-pixel precision.
GUARD_BAND = 8.0
# Rows or pixels expanded at once. It bounds memory under any overdraw.
CHUNK = 1 << 21


@dataclass(frozen=True, eq=False)
class SurfacePoints:
    """Points that keep their place on a mesh in every pose."""

    faces: Tensor  # [P]
    weights: Tensor  # [P, 3] barycentric

    def __len__(self) -> int:
        return len(self.faces)

    def __getitem__(self, rows: Tensor | slice) -> "SurfacePoints":
        return SurfacePoints(self.faces[rows], self.weights[rows])

    def interpolate(self, corners: Tensor) -> Tensor:  # [F, 3, C] -> [P, C]
        first, second, third = corners.index_select(0, self.faces).unbind(1)
        return first + self.weights[:, 1:2] * (second - first) + self.weights[:, 2:] * (third - first)


@dataclass(frozen=True, eq=False)
class Fragments:
    """The nearest surface at each pixel centre. Row 0 is the top."""

    face: Tensor  # [H, W], -1 where there is none
    depth: Tensor  # [H, W], infinite where there is none
    pixels: Tensor  # [P] flat indices of the covered pixels, ascending
    corners: Tensor  # [F, 3, 4] as they were drawn

    @cached_property
    def faces(self) -> Tensor:  # [P]
        return self.face.flatten().index_select(0, self.pixels).long()

    @cached_property
    def points(self) -> SurfacePoints:
        return self.points_at(slice(None))

    def points_at(self, rows: Tensor | slice) -> SurfacePoints:
        """At some of the covered pixels, perspective-correct."""
        faces, centres = self.faces[rows], _centres(self.pixels[rows], (self.face.shape[1], self.face.shape[0]))
        return SurfacePoints(faces, _barycentrics(self.corners.index_select(0, faces), centres))

    @property
    def mask(self) -> Tensor:  # [H, W]
        return self.face >= 0

    def to_image(self, values: Tensor) -> Tensor:  # [P, C] -> [C, H, W], 0 where there is no surface
        image = values.new_zeros(values.shape[1], self.face.numel())
        return image.index_copy_(1, self.pixels, values.T).view(-1, *self.face.shape)


def rasterise(
    corners: Tensor,  # [F, 3, 4] as (x, y, depth, w)
    size: Size,
    near: float = 0.0,
    far: float = math.inf,
) -> Fragments:
    """Draw both sides of every triangle between `near` and `far`. At equal depth the lowest face wins."""
    width, height = size
    pieces, piece_faces = _clip(corners, near, far)
    nobody = torch.iinfo(torch.int32).max
    depth = corners.new_full((height * width,), math.inf)
    face = torch.full_like(depth, -1, dtype=torch.int32)
    # Only the pixels that a chunk covers are touched, so the empty part of a large frame costs next to nothing.
    for pixels, depths, owners in _cover(pieces, piece_faces, size):
        before = depth.index_select(0, pixels)
        nearest = depth.scatter_reduce_(0, pixels, depths, "amin").index_select(0, pixels)
        face.index_fill_(0, pixels[nearest < before], nobody)
        face.scatter_reduce_(0, pixels, owners.masked_fill(depths > nearest, nobody), "amin")
    return Fragments(face.view(height, width), depth.view(height, width), (face >= 0).nonzero().squeeze(1), corners)


def _centres(pixels: Tensor, size: Size) -> Tensor:  # [P] -> [P, 2] in -1..1, Y up
    width, height = size
    return torch.stack([(pixels % width + 0.5) * (2 / width) - 1, 1 - (pixels // width + 0.5) * (2 / height)], dim=1)


def _barycentrics(corners: Tensor, centres: Tensor) -> Tensor:  # [P, 3, 4], [P, 2] -> [P, 3]
    """Solved in homogeneous coordinates, so it holds for corners behind the camera too."""
    x = corners[..., 0] - centres[:, :1] * corners[..., 3]
    y = corners[..., 1] - centres[:, 1:] * corners[..., 3]
    areas = torch.linalg.cross(x, y)
    weights = (areas / areas.sum(1, keepdim=True)).nan_to_num(1 / 3).clamp(0, 1)
    return weights / weights.sum(1, keepdim=True)


def _clip(corners: Tensor, near: float, far: float) -> tuple[Tensor, Tensor]:  # -> [T, 3, 4], [T]
    """Cut triangles to the depth range and the guard band. Returns the pieces and the face of each."""
    faces = torch.arange(len(corners), dtype=torch.int32, device=corners.device)
    planes = [((0, 0, 1, 0.0), -near), *([((0, 0, -1, 0.0), far)] if far < math.inf else [])]
    planes += [((x, y, 0, GUARD_BAND), 0.0) for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1))]
    for normal, offset in planes:
        distance = corners @ corners.new_tensor(normal) + offset
        inside = distance >= 0
        if inside.all():
            continue
        count = inside.sum(1)
        whole, cut = count == 3, (count == 1) | (count == 2)
        pieces, parents = _cut(corners[cut], distance[cut])
        corners, faces = torch.cat([corners[whole], pieces]), torch.cat([faces[whole], faces[cut][parents]])
    return corners, faces


def _cut(corners: Tensor, distance: Tensor) -> tuple[Tensor, Tensor]:  # [T, 3, 4], [T, 3]
    """The one or two triangles that remain on the positive side of a plane, and the row that each came from."""
    distance, order = distance.sort(dim=1, descending=True)
    corners = corners.gather(1, order[..., None].expand_as(corners))

    def crossing(inner: int, outer: int) -> Tensor:
        share = distance[:, inner] / (distance[:, inner] - distance[:, outer])
        return corners[:, inner].lerp(corners[:, outer], share[:, None])

    two_inside = distance[:, 1] >= 0
    middle = torch.where(two_inside[:, None], crossing(1, 2), crossing(0, 1))
    first = torch.stack([corners[:, 0], middle, crossing(0, 2)], dim=1)
    second = torch.stack([corners[:, 0], corners[:, 1], middle], dim=1)[two_inside]
    rows = torch.arange(len(corners), device=corners.device)
    return torch.cat([first, second]), torch.cat([rows, rows[two_inside]])


def _cover(corners: Tensor, faces: Tensor, size: Size) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield chunks of (pixel, depth, face) for each pixel centre inside each triangle."""
    width, height = size
    x, y, depth, w = corners.unbind(2)
    # Pixel centres lie on whole numbers. 1/w and depth/w are linear on the screen.
    x, y = (x / w + 1) * (width / 2) - 0.5, (1 - y / w) * (height / 2) - 0.5
    top, bottom = y.amin(1).ceil().clamp(0, height), y.amax(1).ceil().clamp(0, height)
    columns = x.amax(1).ceil().clamp(0, width) - x.amin(1).ceil().clamp(0, width)
    drawn = ((bottom > top) & (columns > 0)).nonzero().squeeze(1)
    points = torch.stack([x[drawn], y[drawn], 1 / w[drawn], depth[drawn] / w[drawn]], dim=2)
    points = points.gather(1, points[..., 1].argsort(dim=1)[..., None].expand_as(points))
    top, bottom, faces = top[drawn], bottom[drawn], faces[drawn]

    for triangle, step in _expand((bottom - top).long()):
        row = top[triangle] + step
        left, right = _span(points.index_select(0, triangle), row)
        first, last = left[:, 0].ceil().clamp(0, width), right[:, 0].ceil().clamp(0, width)
        slope = (right - left)[:, 2:] / (right - left)[:, :1]
        lines = torch.cat([left[:, 2:] + (first - left[:, 0])[:, None] * slope, slope], dim=1)
        start, owner = row.long() * width + first.long(), faces[triangle]
        for span, offset in _expand((last - first).long()):
            line, along = lines.index_select(0, span), offset.float()
            depths = line[:, 1].addcmul(line[:, 3], along) / line[:, 0].addcmul(line[:, 2], along)
            yield start.index_select(0, span) + offset, depths, owner.index_select(0, span)


def _span(points: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:  # [R, 3, 4] sorted by y, [R] -> [R, 4] twice
    """Where a row enters and leaves its triangle."""
    top, middle, bottom = points.unbind(1)

    def crossing(upper: Tensor, lower: Tensor) -> Tensor:
        return upper + (lower - upper) * ((row - upper[:, 1]) / (lower[:, 1] - upper[:, 1]))[:, None]

    above = (row < middle[:, 1])[:, None]
    long = crossing(top, bottom)
    short = crossing(torch.where(above, top, middle), torch.where(above, middle, bottom))
    swap = short[:, :1] < long[:, :1]
    return torch.where(swap, short, long), torch.where(swap, long, short)


def _expand(counts: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield chunks of the pairs (i, k) for every k below counts[i]."""
    ends = counts.cumsum(0)
    starts, first = ends - counts, 0
    while first < len(counts):
        done = int(starts[first])
        last = max(first + 1, int(torch.searchsorted(ends, done + CHUNK, right=True)))
        owners = torch.repeat_interleave(counts[first:last]) + first
        yield owners, torch.arange(done, done + len(owners), device=counts.device) - starts.index_select(0, owners)
        first = last
