"""Fills what no key shows, by push-pull (Gortler et al. 1996) that keeps to each object's own colours."""

import itertools

import numpy as np
import warp as wp

from meshreel.animation.painted.contours import SKY, owner_of, sample_of
from meshreel.animation.painted.maps import FrameMaps, LitFrame
from meshreel.geometry.kernels import Image, empty, kernel, launch, rgba, upload
from meshreel.geometry.passes import BACKGROUND, CLAY

# The side of the finest cells, in pixels.
CELL = 4
OPAQUE = 0.999


@wp.struct
class _Cell:
    """It holds one object: the one with the most holes there, or else the most of it."""

    colour: wp.vec4  # premultiplied by the share that is known
    holes: float
    owner: int


def fill_holes(frame: LitFrame, albedo: Image, *, with_sky: bool, across_objects: bool) -> None:
    """An object of which nothing is known is clay, unless it may take colours `across_objects`."""
    height, width = albedo.shape
    device = str(albedo.device)
    sides = [CELL << level for level in range(max(1, (max(width, height) // CELL).bit_length() + 1))]
    sizes = np.array([(-(-width // side), -(-height // side)) for side in sides])
    ends = np.cumsum(sizes.prod(1))
    levels = np.c_[ends - sizes.prod(1), sizes].astype(np.int32)  # the first cell, the width and the height
    cells = empty((2, int(ends[-1])), _Cell, device)  # the objects', and the background's
    assert frame.gbuffer.pose
    totals = wp.zeros(len(frame.gbuffer.pose.objects) + 1, wp.vec4, device=device)  # by owner, from SKY on
    launch(_pull_pixels, tuple(sizes[0, ::-1].tolist()), device, frame.maps, albedo, int(sizes[0, 0]), cells, totals)
    for finer, coarser in itertools.pairwise(levels.tolist()):
        launch(_pull_cells, (2, coarser[2], coarser[1]), device, wp.vec3i(*finer), wp.vec3i(*coarser), cells)
    table = upload(levels, wp.vec3i, device)
    launch(_push, albedo.shape, device, frame.maps, table, cells, totals, with_sky, across_objects, albedo)


@wp.func
def _merged(first: _Cell, second: _Cell) -> _Cell:
    if first.owner == second.owner:
        merged = _Cell()
        merged.colour = first.colour + second.colour
        merged.holes = first.holes + second.holes
        merged.owner = first.owner
        return merged
    if 100.0 * first.holes + first.colour[3] >= 100.0 * second.holes + second.colour[3]:
        return first
    return second


@kernel
def _pull_pixels(
    frame: FrameMaps, albedo: Image, width: int, pyramids: wp.array2d[_Cell], totals: wp.array[wp.vec4]
) -> None:
    """From four of a cell's pixels, on a rotated grid."""
    y, x = wp.tid()
    objects = _Cell()
    sky = _Cell()
    for row in range(CELL):
        column = (2 * row + 1) % 5
        pixel = wp.min(wp.vec2i(CELL * x + column, CELL * y + row), wp.vec2i(albedo.shape[1] - 1, albedo.shape[0] - 1))
        cell = _Cell()
        cell.colour = albedo[pixel[1], pixel[0]] / 4.0
        cell.holes = wp.where(cell.colour[3] < OPAQUE / 4.0, 1.0, 0.0)
        cell.owner = owner_of(frame.owners, sample_of(frame.raster, pixel))
        if cell.owner == SKY:
            sky = _merged(sky, cell)
        else:
            objects = _merged(objects, cell)
    pyramids[0, y * width + x] = objects
    pyramids[1, y * width + x] = sky
    wp.atomic_add(totals, objects.owner - SKY, objects.colour)
    wp.atomic_add(totals, 0, sky.colour)


@wp.func
def _cell_at(cells: wp.array[_Cell], level: wp.vec3i, x: int, y: int) -> _Cell:
    return cells[level[0] + wp.clamp(y, 0, level[2] - 1) * level[1] + wp.clamp(x, 0, level[1] - 1)]


@kernel
def _pull_cells(finer: wp.vec3i, coarser: wp.vec3i, pyramids: wp.array2d[_Cell]) -> None:
    kind, y, x = wp.tid()
    cells = pyramids[kind]
    cell = _cell_at(cells, finer, 2 * x, 2 * y)
    for corner in range(1, 4):
        cell = _merged(cell, _cell_at(cells, finer, 2 * x + corner % 2, 2 * y + corner // 2))
    cell.colour = cell.colour / 4.0
    cells[coarser[0] + y * coarser[1] + x] = cell


@kernel
def _push(
    frame: FrameMaps,
    levels: wp.array[wp.vec3i],
    pyramids: wp.array2d[_Cell],
    totals: wp.array[wp.vec4],
    with_sky: bool,
    across_objects: bool,
    albedo: Image,
) -> None:
    y, x = wp.tid()
    if albedo[y, x][3] >= OPAQUE:
        return
    owner = owner_of(frame.owners, sample_of(frame.raster, wp.vec2i(x, y)))
    if owner == SKY and not with_sky:
        return
    cells = pyramids[int(owner == SKY)]
    own = wp.vec4(0.0)
    others = wp.vec4(0.0)
    for level in range(levels.shape[0]):
        u = (float(x) + 0.5) / float(CELL << level) + 0.5
        v = (float(y) + 0.5) / float(CELL << level) + 0.5
        here = wp.vec4(0.0)
        around = wp.vec4(0.0)
        for corner in range(4):
            column = int(u) + corner % 2
            row = int(v) + corner // 2
            cell = _cell_at(cells, levels[level], column - 1, row - 1)
            colour = (1.0 - wp.abs(u - float(column))) * (1.0 - wp.abs(v - float(row))) * cell.colour
            if cell.owner == owner:
                here += colour
            elif across_objects:
                around += colour
        own += (1.0 - own[3]) * here / wp.max(here[3], 0.25)
        others += (1.0 - others[3]) * around / wp.max(around[3], 0.25)
        if own[3] > 0.99:
            break
    total = totals[owner - SKY]
    filling = own + 1e-2 * (1.0 - own[3]) * total / wp.max(total[3], 1e-9) + 1e-5 * others
    filling += 1e-12 * rgba(wp.where(owner == SKY, BACKGROUND, CLAY), 1.0)
    albedo[y, x] = albedo[y, x] + (1.0 - albedo[y, x][3]) / filling[3] * filling
