"""Joint bilateral upsampling of light, from its grid of cells to the pixels, guided by depth."""

import warp as wp

from meshreel.geometry.gbuffer import SUPERSAMPLING, pixel_size
from meshreel.geometry.holdouts import FIRST_CATCHER
from meshreel.geometry.kernels import Image, kernel
from meshreel.geometry.rasteriser import MIXED, Raster, depth_of, face_of, filling_face, interpolate, weights_at
from meshreel.geometry.surfels import (
    Viewer,
    ground_depth,
)

# A pixel takes light from cells whose depth is within this many of their widths.
ONE_SURFACE = 12.0


@wp.func
def _catcher_depth(raster: Raster, face: int, column: int, row: int) -> float:
    return interpolate(raster.screen, raster.faces[face], weights_at(raster, face, float(column), float(row)))[2]


@wp.func
def _sample_depth(viewer: Viewer, column: int, row: int) -> float:
    sample = viewer.raster.samples[row, column]
    if face_of(sample) >= 0:
        return depth_of(sample)
    if face_of(sample) <= FIRST_CATCHER:
        return _catcher_depth(viewer.raster, FIRST_CATCHER - face_of(sample), column, row)
    return ground_depth(viewer, column, row)


@wp.func
def _from_cells(viewer: Viewer, cells: Image, step: int, x: int, y: int, depth: float) -> wp.vec4:
    """Bilinear, among the cells that are at this depth."""
    u = wp.clamp((float(x) + 0.5) / float(step) - 0.5, 0.0, float(cells.shape[1] - 1))
    v = wp.clamp((float(y) + 0.5) / float(step) - 0.5, 0.0, float(cells.shape[0] - 1))
    left = int(u)
    top = int(v)
    right = wp.min(left + 1, cells.shape[1] - 1)
    bottom = wp.min(top + 1, cells.shape[0] - 1)
    across = u - float(left)
    down = v - float(top)
    a = cells[top, left]
    b = cells[top, right]
    c = cells[bottom, left]
    d = cells[bottom, right]
    weights = wp.vec4((1.0 - across) * (1.0 - down), across * (1.0 - down), (1.0 - across) * down, across * down)
    gaps = wp.abs(wp.vec4(a[3], b[3], c[3], d[3]) - wp.vec4(depth))
    tolerance = ONE_SURFACE * float(step) * pixel_size(viewer.raster, depth)
    if wp.max(gaps) > tolerance:
        for corner in range(4):
            gap = wp.min(gaps[corner] / tolerance, 1e3)
            weights[corner] = (weights[corner] + 1e-3) / (1.0 + gap * gap * gap * gap)
        weights /= weights[0] + weights[1] + weights[2] + weights[3]
    return weights[0] * a + weights[1] * b + weights[2] * c + weights[3] * d


@wp.func
def _at_pixel(viewer: Viewer, cells: Image, step: int, antialiased: bool, x: int, y: int) -> wp.vec4:
    depth = _sample_depth(viewer, SUPERSAMPLING * x, SUPERSAMPLING * y)
    first = _from_cells(viewer, cells, step, x, y, depth)
    light = first
    if antialiased:
        for index in range(1, SUPERSAMPLING * SUPERSAMPLING):
            column = SUPERSAMPLING * x + index % SUPERSAMPLING
            other = _sample_depth(viewer, column, SUPERSAMPLING * y + index // SUPERSAMPLING)
            if wp.abs(other - depth) > ONE_SURFACE * pixel_size(viewer.raster, wp.min(depth, other)):
                light += (_from_cells(viewer, cells, step, x, y, other) - first) / float(SUPERSAMPLING * SUPERSAMPLING)
    return light


@kernel
def upsample(viewer: Viewer, cells: Image, step: int, antialiased: bool, pixels: Image) -> None:
    """A thread makes the pixels between four cells' centres. Nearly always, all of them lie on one surface."""
    row, column = wp.tid()
    left = wp.max(column - 1, 0)
    top = wp.max(row - 1, 0)
    right = wp.min(column, cells.shape[1] - 1)
    bottom = wp.min(row, cells.shape[0] - 1)
    a = cells[top, left]
    b = cells[top, right]
    c = cells[bottom, left]
    d = cells[bottom, right]
    depths = wp.vec4(a[3], b[3], c[3], d[3])
    nearest = wp.min(depths)
    farthest = wp.max(depths)
    first = step * wp.vec2i(column - 1, row - 1) + wp.vec2i(step // 2)
    share = 1.0 / float(step)
    for y in range(wp.max(first[1], 0), wp.min(first[1] + step, pixels.shape[0])):
        down = (float(y) + 0.5) * share + 0.5 - float(row)
        start = wp.lerp(a, c, down)
        end = wp.lerp(b, d, down)
        for x in range(wp.max(first[0], 0), wp.min(first[0] + step, pixels.shape[1])):
            depth = _sample_depth(viewer, SUPERSAMPLING * x, SUPERSAMPLING * y)
            tolerance = ONE_SURFACE * float(step) * pixel_size(viewer.raster, depth)
            is_apart = wp.max(farthest - depth, depth - nearest) > tolerance
            if is_apart or (antialiased and filling_face(viewer.raster, x, y) == MIXED):
                pixels[y, x] = _at_pixel(viewer, cells, step, antialiased, x, y)
            else:
                pixels[y, x] = wp.lerp(start, end, (float(x) + 0.5) * share + 0.5 - float(column))


@kernel
def upsample_shadow(viewer: Viewer, cells: Image, step: int, antialiased: bool, pixels: Image) -> None:
    """Only the first channel counts, which is even nearly everywhere."""
    y, x = wp.tid()
    left = wp.max(x - step // 2, 0) // step
    top = wp.max(y - step // 2, 0) // step
    right = wp.min(left + 1, cells.shape[1] - 1)
    bottom = wp.min(top + 1, cells.shape[0] - 1)
    shadow = cells[top, left]
    others = wp.vec3(cells[top, right][0], cells[bottom, left][0], cells[bottom, right][0])
    if wp.min(others) != shadow[0] or wp.max(others) != shadow[0]:
        shadow = _at_pixel(viewer, cells, step, antialiased, x, y)
    pixels[y, x] = shadow
