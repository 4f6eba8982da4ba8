"""The rasteriser: scanline spans from homogeneous edge functions (Olano and Greer 1997), which need no clipping.

A sample holds the depth and the number of the nearest face in one integer, so a 64-bit atomic minimum is the depth
test. At equal depth the lowest face wins, whatever the order of threads.
"""

import math
from typing import Any

import warp as wp

from meshreel.geometry.kernels import empty, full, kernel, launch, rgba

wp.set_module_options({"fuse_fp": False})  # so that every processor rounds alike

EMPTY = wp.constant(wp.int64(0x7F800000FFFFFFFF))  # infinite depth, and face -1
# On a GPU, a triangle whose bounds hold more samples than this is drawn by a thread for each of its rows.
LARGE_TRIANGLE = 256
# Threads for each row, which share the large triangles.
LANES = 32


@wp.struct
class Raster:
    """A mesh as a camera sees it. Row 0 is the top, and samples lie on whole screen coordinates."""

    samples: wp.array2d[wp.int64]
    faces: wp.array[wp.vec3i]
    positions: wp.array[wp.vec3]  # [V], in camera space
    screen: wp.array[wp.vec4]  # [V]: x * w, y * w, depth, w
    normals: wp.array[wp.vec4]  # [F]: the unit normal in camera space, and twice the area
    near: float
    far: float
    pixel_height: float  # in scene units, at a depth of 1
    is_orthographic: bool


@wp.func
def face_of(sample: wp.int64) -> int:
    return wp.int32(sample)


@wp.func
def depth_of(sample: wp.int64) -> float:
    return wp.cast(_ordered(wp.int32(sample >> wp.int64(32))), wp.float32)


@wp.func
def _ordered(bits: int) -> int:
    """Between a float's bits and an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@wp.func
def barycentrics(raster: Raster, face: int, x: int, y: int) -> wp.vec3:
    """Of a sample, perspective-correct. Solved in homogeneous coordinates, so corners may be behind the camera."""
    corners = raster.faces[face]
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    w = wp.vec3(a[3], b[3], c[3])
    areas = wp.cross(wp.vec3(a[0], b[0], c[0]) - float(x) * w, wp.vec3(a[1], b[1], c[1]) - float(y) * w)
    areas = wp.max(areas * wp.sign(areas[0] + areas[1] + areas[2]), wp.vec3(0.0))
    total = areas[0] + areas[1] + areas[2]
    if total > 1e-36:
        return areas * (1.0 / total)
    return wp.vec3(1.0 / 3.0)


@wp.func
def interpolate(values: wp.array[Any], corners: wp.vec3i, weights: wp.vec3) -> Any:
    first = values[corners[0]]
    return first + weights[1] * (values[corners[1]] - first) + weights[2] * (values[corners[2]] - first)


@wp.func
def _homogeneous(corner: wp.vec4) -> wp.vec3d:
    return wp.vec3d(wp.float64(corner[0]), wp.float64(corner[1]), wp.float64(corner[3]))


@wp.func
def _bounds(raster: Raster, a: wp.vec4, b: wp.vec4, c: wp.vec4) -> wp.vec4i:
    """The first column and row that a triangle may cover, and those after the last."""
    height = raster.samples.shape[0]
    width = raster.samples.shape[1]
    size = wp.vec2(float(width), float(height))
    low = wp.min(a, wp.min(b, c))
    high = wp.max(a, wp.max(b, c))
    if high[2] < raster.near or low[2] > raster.far:
        return wp.vec4i(0)
    if low[3] <= 0.0:  # it reaches behind the camera, and so has no bounds on the screen
        return wp.vec4i(0, 0, width, height)
    p = wp.vec2(a[0], a[1]) / a[3]
    q = wp.vec2(b[0], b[1]) / b[3]
    r = wp.vec2(c[0], c[1]) / c[3]
    rounding = wp.vec2(0.002)
    first = wp.min(wp.max(wp.min(p, wp.min(q, r)) - rounding, wp.vec2(0.0)), size)
    last = wp.min(wp.max(wp.max(p, wp.max(q, r)) + rounding, wp.vec2(0.0)), size)
    return wp.vec4i(int(wp.ceil(first[0])), int(wp.ceil(first[1])), int(wp.ceil(last[0])), int(wp.ceil(last[1])))


@wp.func
def _draw(raster: Raster, face: int, a: wp.vec4, b: wp.vec4, c: wp.vec4, bounds: wp.vec4i) -> None:
    # Products of float32 are exact in float64, so two triangles find the same crossings on the edge that they share.
    p = _homogeneous(a)
    q = _homogeneous(b)
    r = _homogeneous(c)
    edges = wp.matrix_from_rows(wp.cross(q, r), wp.cross(r, p), wp.cross(p, q))
    zero = wp.float64(0.0)
    volume = wp.dot(edges[0], p)
    if volume == zero or not wp.isfinite(volume):
        return
    edges *= wp.sign(volume)
    # Depth is the ratio of two functions that are linear on the screen.
    below = edges[0] + edges[1] + edges[2]
    above = edges[0] * wp.float64(a[2]) + edges[1] * wp.float64(b[2]) + edges[2] * wp.float64(c[2])
    for y in range(bounds[1], bounds[3]):
        row = wp.float64(y)
        left = wp.float64(bounds[0])
        right = wp.float64(bounds[2])
        for index in range(3):
            edge = edges[index]
            offset = edge[1] * row + edge[2]
            if edge[0] > zero:
                left = wp.max(left, wp.ceil(-offset / edge[0]))
            elif edge[0] < zero:
                right = wp.min(right, wp.ceil(-offset / edge[0]))
            elif offset < zero or (offset == zero and edge[1] <= zero):
                right = zero
        if left < right:
            start = wp.vec3d(left, row, wp.float64(1.0))
            scale = wp.float64(1.0) / wp.max(wp.abs(wp.dot(below, start)), wp.abs(below[0]))
            origin = wp.vec2(float(wp.dot(above, start) * scale), float(wp.dot(below, start) * scale))
            slope = wp.vec2(float(above[0] * scale), float(below[0] * scale))
            _draw_span(raster, face, y, int(left), int(right), origin, slope)


@wp.func
def _draw_span(raster: Raster, face: int, y: int, left: int, right: int, origin: wp.vec2, slope: wp.vec2) -> None:
    samples = raster.samples
    near = raster.near
    far = raster.far
    for x in range(left, right):
        along = float(x - left)
        depth = (origin[0] + slope[0] * along) / (origin[1] + slope[1] * along)
        if depth >= near and depth <= far:
            sample = (wp.int64(_ordered(wp.cast(depth, wp.int32))) << wp.int64(32)) | wp.int64(face)
            wp.atomic_min(samples, y, x, sample)


@kernel
def _project_vertices(raster: Raster, camera_to_screen: wp.mat44) -> None:
    vertex = wp.tid()
    raster.screen[vertex] = camera_to_screen * rgba(raster.positions[vertex], 1.0)


@kernel
def _draw_small(raster: Raster, largest: int, large_faces: wp.array[int], large_count: wp.array[int]) -> None:
    face = wp.tid()
    corners = raster.faces[face]
    first = raster.positions[corners[0]]
    normal = wp.cross(raster.positions[corners[1]] - first, raster.positions[corners[2]] - first)
    length = wp.length(normal)
    raster.normals[face] = rgba(normal / wp.max(length, 1e-30), length)
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    bounds = _bounds(raster, a, b, c)
    area = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
    if area == 0 or length == 0.0:
        return
    if area > largest:
        large_faces[wp.atomic_add(large_count, 0, 1)] = face
    else:
        _draw(raster, face, a, b, c, bounds)


@kernel
def _draw_large(raster: Raster, large_faces: wp.array[int], large_count: wp.array[int]) -> None:
    lane, y = wp.tid()
    for slot in range(lane, large_count[0], LANES):
        face = large_faces[slot]
        corners = raster.faces[face]
        a = raster.screen[corners[0]]
        b = raster.screen[corners[1]]
        c = raster.screen[corners[2]]
        bounds = _bounds(raster, a, b, c)
        if y >= bounds[1] and y < bounds[3]:
            _draw(raster, face, a, b, c, wp.vec4i(bounds[0], y, bounds[2], y + 1))


def draw(raster: Any, camera_to_screen: Any, shape: tuple[int, int], *, split_large: bool | None = None) -> None:
    """Fills in a raster that has its mesh and its camera. Both sides of every face are drawn."""
    device = raster.positions.device
    if split_large is None:
        split_large = device.is_cuda
    face_count = len(raster.faces)
    raster.screen = empty(len(raster.positions), wp.vec4, device)
    raster.normals = empty(face_count, wp.vec4, device)
    raster.samples = full(shape, EMPTY.value, wp.int64, device)
    launch(_project_vertices, len(raster.positions), device, raster, wp.mat44(camera_to_screen))
    large_faces = empty(face_count if split_large else 1, wp.int32, device)
    large_count = wp.zeros(1, wp.int32, device=device)
    largest = LARGE_TRIANGLE if split_large else math.prod(shape)
    launch(_draw_small, face_count, device, raster, largest, large_faces, large_count)
    if split_large:
        launch(_draw_large, (LANES, shape[0]), device, raster, large_faces, large_count)
