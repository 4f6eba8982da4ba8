"""Occluding edges, placed to a fraction of a pixel, and each pixel's signed distance from the nearest.

Here positions are in pixels, with centres on whole numbers. A pixel stands for the surface at its first sample.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp

from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, pixel_size
from meshreel.geometry.kernels import Array, Image, empty, full, kernel, launch, rgb, upload
from meshreel.geometry.projection import STEEPEST
from meshreel.geometry.rasteriser import Raster, barycentrics, depth_of, drawn_face, face_of, interpolate
from meshreel.geometry.surfels import DISTANT
from meshreel.scene.scene import Pose

# The owner of the background.
SKY = -1
# An offset to an edge is packed with its squared length, so that the least integer is the nearest edge.
NO_EDGE, MOST_RADIUS = 0x7FFFFFFF, 127
# An edge's pixels go from wholly covered to clear over this distance.
EDGE_WIDTH = 1.3
# A thin outline reaches this far to each side.
THIN_LINE = 0.8


@wp.struct
class Edge:
    """As one pixel sees it."""

    distance: float  # negative on the side of the occluder
    outwards: wp.vec2
    front: wp.vec2i  # a pixel of the occluder
    back: wp.vec2i  # one of what lies behind


@dataclass(frozen=True, eq=False)
class Edges:
    """An edge lies in the cell between four pixels, and is stored at the first."""

    cells: Image  # its offset, its normal, and which corners are the front and the back
    fronts: Array  # [H, W]: the owner of its occluder, or SKY where there is no edge

    def nearest(self, radius: int, chosen: Array | None = None) -> Array:  # [H, W], for `edge_at`
        """Exact, in a time that grows with the length of the edges. `chosen` [owners] leaves others' edges out."""
        shape, device = self.fronts.shape, self.fronts.device
        radius = min(radius, MOST_RADIUS)
        in_column = full(shape, NO_EDGE, wp.int32, device)
        nearest = full(shape, NO_EDGE, wp.int32, device)
        chosen = empty(0, wp.bool, device) if chosen is None else chosen
        launch(_spread_in_columns, shape, device, self.fronts, chosen, radius, in_column)
        launch(_spread_in_rows, shape, device, in_column, radius, nearest)
        return nearest


def face_owners(pose: Pose, device: str) -> Array:  # [F]
    """Each face's object, numbered from the largest. Where two touch, the smaller counts as being in front."""
    low, high = pose.object_bounds
    ranks = np.argsort(np.argsort(-np.linalg.norm(high - low, axis=1), kind="stable"))
    return upload(np.repeat(ranks, [len(o.faces) for o in pose.objects]).astype(np.int32), wp.int32, device)


def find_edges(gbuffer: GBuffer, owners: Array) -> Edges:
    edges = Edges(empty(gbuffer.shape, wp.vec4, gbuffer.device), full(gbuffer.shape, SKY, wp.int32, gbuffer.device))
    launch(_find_edges, gbuffer.shape, gbuffer.device, gbuffer.raster, owners, edges.cells, edges.fronts)
    return edges


@wp.func
def sample_of(raster: Raster, pixel: wp.vec2i) -> wp.int64:
    return raster.samples[SUPERSAMPLING * pixel[1], SUPERSAMPLING * pixel[0]]


@wp.func
def owner_of(owners: wp.array[int], sample: wp.int64) -> int:
    if face_of(sample) < 0:
        return SKY
    return owners[face_of(sample)]


@wp.func
def finite_depth(sample: wp.int64) -> float:
    return wp.min(depth_of(sample), DISTANT)


@wp.func
def to_float(pixel: wp.vec2i) -> wp.vec2:
    return wp.vec2(float(pixel[0]), float(pixel[1]))


@wp.func
def to_pixel(position: wp.vec2, width: int, height: int) -> wp.vec2i:
    x = wp.clamp(position[0] + 0.5, 0.0, float(width - 1))
    y = wp.clamp(position[1] + 0.5, 0.0, float(height - 1))
    return wp.vec2i(int(x), int(y))


@wp.func
def edge_coverage(distance: float) -> float:
    return wp.clamp(0.5 - distance / EDGE_WIDTH, 0.0, 1.0)


@wp.func
def edge_in(cells: Image, cell: wp.vec2i, x: int, y: int) -> Edge:
    stored = cells[cell[1], cell[0]]
    corners = int(stored[3])
    edge = Edge()
    edge.outwards = wp.vec2(stored[1], stored[2])
    edge.front = cell + wp.vec2i(corners & 1, (corners >> 1) & 1)
    edge.back = cell + wp.vec2i((corners >> 2) & 1, corners >> 3)
    offset = wp.vec2(float(x), float(y)) - (to_float(cell) + wp.vec2(0.25) + stored[0] * edge.outwards)
    along = wp.dot(offset, edge.outwards)
    edge.distance = wp.sign(along) * wp.max(wp.abs(along), wp.length(offset) - 0.9)
    return edge


@wp.func
def edge_at(cells: Image, nearest: int, x: int, y: int) -> Edge:
    return edge_in(cells, wp.vec2i(x + ((nearest >> 8) & 255) - 128, y + (nearest & 255) - 128), x, y)


@wp.func
def _is_step(raster: Raster, near: wp.vec2i, far: wp.vec2i) -> bool:
    """Whether the depth jumps between two pixels, which on a floor at a slant it only seems to."""
    front = sample_of(raster, near)
    back = sample_of(raster, far)
    size = pixel_size(raster, depth_of(front))
    if face_of(back) < 0:
        return True
    if depth_of(back) - depth_of(front) < 0.5 * STEEPEST * size:
        return False
    front_face = drawn_face(raster, face_of(front), SUPERSAMPLING * near[0], SUPERSAMPLING * near[1])
    back_face = drawn_face(raster, face_of(back), SUPERSAMPLING * far[0], SUPERSAMPLING * far[1])
    weights = barycentrics(raster, front_face, SUPERSAMPLING * near[0], SUPERSAMPLING * near[1])
    position = interpolate(raster.positions, raster.faces[front_face], weights)
    on_back = raster.positions[raster.faces[back_face][0]]
    return wp.abs(wp.dot(rgb(raster.normals[back_face]), position - on_back)) > 3.0 * size


@kernel
def _find_edges(raster: Raster, owners: wp.array[int], cells: Image, fronts: wp.array2d[int]) -> None:
    y, x = wp.tid()
    if x + 1 == fronts.shape[1] or y + 1 == fronts.shape[0]:
        return
    face = face_of(sample_of(raster, wp.vec2i(x, y)))
    differs = int(0)
    for corner in range(1, 4):
        differs = differs | (face ^ face_of(sample_of(raster, wp.vec2i(x + corner % 2, y + corner // 2))))
    if differs == 0:
        return
    # The corners that are nearest and farthest, and those of the smallest and the largest object.
    by_depth = wp.vec2i(0)
    by_owner = wp.vec2i(0)
    depths = wp.vec2(wp.inf, -wp.inf)
    ranks = wp.vec2i(SKY - 1, NO_EDGE)
    for corner in range(4):
        sample = sample_of(raster, wp.vec2i(x + corner % 2, y + corner // 2))
        depth = finite_depth(sample)
        owner = owner_of(owners, sample)
        by_depth[0] = wp.where(depth < depths[0], corner, by_depth[0])
        by_depth[1] = wp.where(depth > depths[1], corner, by_depth[1])
        by_owner[0] = wp.where(owner > ranks[0], corner, by_owner[0])
        by_owner[1] = wp.where(owner < ranks[1], corner, by_owner[1])
        depths = wp.vec2(wp.min(depths[0], depth), wp.max(depths[1], depth))
        ranks = wp.vec2i(wp.max(ranks[0], owner), wp.min(ranks[1], owner))
    cell = wp.vec2i(x, y)
    is_step = _is_step(raster, cell + _corner(by_depth[0]), cell + _corner(by_depth[1]))
    if is_step or ranks[0] != ranks[1]:
        corners = wp.where(is_step, by_depth, by_owner)
        front = owner_of(owners, sample_of(raster, cell + _corner(corners[0])))
        middle = wp.where(is_step, 0.5 * (depths[0] + wp.min(depths[1], 2.0 * depths[0])), wp.inf)
        cells[y, x] = _place_edge(raster, owners, cell, corners, front, middle)
        fronts[y, x] = front


@wp.func
def _corner(index: int) -> wp.vec2i:
    return wp.vec2i(index % 2, index // 2)


@wp.func
def _place_edge(
    raster: Raster, owners: wp.array[int], cell: wp.vec2i, corners: wp.vec2i, front: int, middle: float
) -> wp.vec4:
    """From the occluder's coverage of the samples around, under a tent, and the gradient of that."""
    coverage = float(0.0)
    outwards = 0.01 * to_float(_corner(corners[1]) - _corner(corners[0]))
    for down in range(-2, 3):
        for across in range(-2, 3):
            row = wp.clamp(SUPERSAMPLING * cell[1] + 1 + down, 0, raster.samples.shape[0] - 1)
            column = wp.clamp(SUPERSAMPLING * cell[0] + 1 + across, 0, raster.samples.shape[1] - 1)
            sample = raster.samples[row, column]
            if owner_of(owners, sample) == front and depth_of(sample) <= middle:
                weight = float((3 - wp.abs(down)) * (3 - wp.abs(across))) / 81.0
                coverage += weight
                outwards -= weight * wp.vec2(float(across), float(down))
    outwards = wp.normalize(outwards)
    return wp.vec4(1.6 * (coverage - 0.5), outwards[0], outwards[1], float(corners[0] + 4 * corners[1]))


@kernel
def _spread_in_columns(
    fronts: wp.array2d[int], chosen: wp.array[wp.bool], radius: int, in_column: wp.array2d[int]
) -> None:
    y, x = wp.tid()
    if fronts[y, x] != SKY and (chosen.shape[0] == 0 or chosen[fronts[y, x]]):
        for row in range(wp.max(y - radius, 0), wp.min(y + radius + 1, fronts.shape[0])):
            wp.atomic_min(in_column, row, x, (y - row) * (y - row) << 16 | (y - row + 128))


@kernel
def _spread_in_rows(in_column: wp.array2d[int], radius: int, nearest: wp.array2d[int]) -> None:
    y, x = wp.tid()
    packed = in_column[y, x]
    if packed != NO_EDGE:
        reach = int(wp.sqrt(float(radius * radius - (packed >> 16)) + 0.5))
        for column in range(wp.max(x - reach, 0), wp.min(x + reach + 1, nearest.shape[1])):
            wp.atomic_min(nearest, y, column, packed + ((x - column) * (x - column) << 16 | (x - column + 128) << 8))
