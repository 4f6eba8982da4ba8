"""The rasteriser: scanline spans from homogeneous edge functions (Olano and Greer 1997), which need no clipping.

A sample holds the depth and the number of the nearest face in one integer, so a 64-bit atomic minimum is the depth
test. At equal depth the lowest face wins, whatever the order of threads.
"""

import math
from typing import Any

import warp as wp

from meshreel.geometry.cutouts import Cutouts, is_cut, is_solid
from meshreel.geometry.kernels import empty, full, kernel, launch, rgba

wp.set_module_options({"fuse_fp": False})  # so that every processor rounds alike

# Samples per pixel along each axis.
SUPERSAMPLING = 2
INFINITE_DEPTH = 0x7F800000 << 32  # the least sample that has it
EMPTY = wp.constant(wp.int64(INFINITE_DEPTH | 0xFFFFFFFF))  # face -1
MIXED = -2
# On a GPU, a triangle whose bounds hold more samples than this is drawn by a thread for each of its rows.
LARGE_TRIANGLE = 256
# Threads for each row, which share the large triangles.
LANES = 32


@wp.struct
class Anchor:
    """Ties a sample of a remeshed object to the face of its reference that the sample names."""

    drawn: int  # the face of the frame's own mesh
    weights: wp.vec2  # on the reference's face, of its second and third corner
    area: float  # of the reference's face, doubled, if it were stretched as the drawn one is


@wp.struct
class Follower:
    """A remeshed object. Its two meshes lie in rest space."""

    first_face: int
    first_drawn: int
    reference_mesh: wp.uint64
    drawn_mesh: wp.uint64
    reach: float  # a point of the reference that is farther from the drawn mesh is not in this frame


@wp.struct
class Raster:
    """A mesh as a camera sees it. Row 0 is the top, and samples lie on whole screen coordinates.

    After the pose's own faces and vertices come those that are drawn in place of remeshed objects.
    """

    samples: wp.array2d[wp.int64]
    faces: wp.array[wp.vec3i]
    positions: wp.array[wp.vec3]  # [V], in camera space
    screen: wp.array[wp.vec4]  # [V]: x * w, y * w, depth, w
    normals: wp.array[wp.vec4]  # [F]: the unit normal in camera space, and twice the area
    near: float
    far: float
    pixel_height: float  # in scene units, at a depth of 1
    is_orthographic: bool
    # Empty unless an object is remeshed.
    followers: wp.array[Follower]
    face_followers: wp.array[int]  # [F], or -1
    anchors: wp.array2d[Anchor]  # set only at the samples of such objects


@wp.func
def face_of(sample: wp.int64) -> int:
    """Negative for the background."""
    return wp.int32(sample)


@wp.func(inline=True)
def filling_face(raster: Raster, x: int, y: int) -> int:
    """The one that all of a pixel's samples have, or else `MIXED`."""
    face = face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    differs = int(0)
    for index in range(1, SUPERSAMPLING * SUPERSAMPLING):
        row = SUPERSAMPLING * y + index // SUPERSAMPLING
        differs = differs | (face ^ face_of(raster.samples[row, SUPERSAMPLING * x + index % SUPERSAMPLING]))
    return wp.where(differs == 0, face, MIXED)


@wp.func
def sample_at_depth(depth: float, face: int) -> wp.int64:
    return (wp.int64(_ordered(wp.cast(depth, wp.int32))) << wp.int64(32)) | wp.int64(wp.uint32(face))


@wp.func
def follower_of(raster: Raster, face: int) -> int:
    if raster.face_followers.shape[0] == 0:
        return -1
    return raster.face_followers[face]


@wp.func
def is_drawn(raster: Raster, face: int) -> bool:
    """All but a remeshed object's reference is."""
    follower = follower_of(raster, face)
    if follower < 0:
        return True
    return face >= raster.followers[follower].first_drawn


@wp.func
def drawn_face(raster: Raster, face: int, x: int, y: int) -> int:
    """The one that gives a sample of `face` its position and its normal."""
    if follower_of(raster, face) < 0:
        return face
    return raster.anchors[y, x].drawn


@wp.func
def depth_of(sample: wp.int64) -> float:
    return wp.cast(_ordered(wp.int32(sample >> wp.int64(32))), wp.float32)


@wp.func
def _ordered(bits: int) -> int:
    """Between a float's bits and an integer that sorts as the float does. It is its own inverse."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@wp.func
def barycentrics(raster: Raster, face: int, x: int, y: int) -> wp.vec3:
    """Of a sample on its face, or on its `drawn_face`."""
    if is_drawn(raster, face):
        return weights_at(raster, face, float(x), float(y))
    return anchor_weights(raster.anchors[y, x])


@wp.func
def anchor_weights(anchor: Anchor) -> wp.vec3:
    return wp.vec3(1.0 - anchor.weights[0] - anchor.weights[1], anchor.weights[0], anchor.weights[1])


@wp.func
def weights_at(raster: Raster, face: int, x: float, y: float) -> wp.vec3:
    """Perspective-correct. Solved in homogeneous coordinates, so corners may be behind the camera."""
    corners = raster.faces[face]
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    w = wp.vec3(a[3], b[3], c[3])
    areas = wp.cross(wp.vec3(a[0], b[0], c[0]) - x * w, wp.vec3(a[1], b[1], c[1]) - y * w)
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
def bounds_of(raster: Raster, a: wp.vec4, b: wp.vec4, c: wp.vec4, margin: float) -> wp.vec4i:
    """The first column and row within `margin` of a triangle's box, and those after the last."""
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
    rounding = wp.vec2(margin + 0.002)
    first = wp.min(wp.max(wp.min(p, wp.min(q, r)) - rounding, wp.vec2(0.0)), size)
    last = wp.min(wp.max(wp.max(p, wp.max(q, r)) + rounding, wp.vec2(0.0)), size)
    return wp.vec4i(int(wp.ceil(first[0])), int(wp.ceil(first[1])), int(wp.ceil(last[0])), int(wp.ceil(last[1])))


@wp.func
def edge_functions(a: wp.vec4, b: wp.vec4, c: wp.vec4) -> wp.mat33d:
    """Each row gives a corner's unnormalised weight at (x, y, 1). They are zero for a triangle that is edge-on."""
    # Products of float32 are exact in float64, so two triangles find the same crossings on the edge that they share.
    p = _homogeneous(a)
    q = _homogeneous(b)
    r = _homogeneous(c)
    edges = wp.matrix_from_rows(wp.cross(q, r), wp.cross(r, p), wp.cross(p, q))
    volume = wp.dot(edges[0], p)
    if volume == wp.float64(0.0) or not wp.isfinite(volume):
        return wp.mat33d()
    return edges * wp.sign(volume)


@wp.func
def _draw(raster: Raster, cutouts: Cutouts, face: int, a: wp.vec4, b: wp.vec4, c: wp.vec4, bounds: wp.vec4i) -> None:
    edges = edge_functions(a, b, c)
    zero = wp.float64(0.0)
    has_holes = is_cut(cutouts, face)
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
            if has_holes:
                _draw_cut_span(raster, cutouts, face, y, int(left), int(right), origin, slope)
            else:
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
            wp.atomic_min(samples, y, x, sample_at_depth(depth, face))


@wp.func
def _draw_cut_span(
    raster: Raster, cutouts: Cutouts, face: int, y: int, left: int, right: int, origin: wp.vec2, slope: wp.vec2
) -> None:
    """A sample that is hidden already needs no alpha test."""
    for x in range(left, right):
        along = float(x - left)
        depth = (origin[0] + slope[0] * along) / (origin[1] + slope[1] * along)
        sample = sample_at_depth(depth, face)
        if depth >= raster.near and depth <= raster.far and sample < raster.samples[y, x]:  # noqa: SIM102
            if is_solid(cutouts, face, weights_at(raster, face, float(x), float(y))):
                wp.atomic_min(raster.samples, y, x, sample)


@kernel
def _project_vertices(raster: Raster, camera_to_screen: wp.mat44) -> None:
    vertex = wp.tid()
    raster.screen[vertex] = camera_to_screen * rgba(raster.positions[vertex], 1.0)


@kernel
def _draw_small(
    raster: Raster, cutouts: Cutouts, largest: int, large_faces: wp.array[int], large_count: wp.array[int]
) -> None:
    face = wp.tid()
    corners = raster.faces[face]
    first = raster.positions[corners[0]]
    normal = wp.cross(raster.positions[corners[1]] - first, raster.positions[corners[2]] - first)
    length = wp.length(normal)
    raster.normals[face] = rgba(normal / wp.max(length, 1e-30), length)
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    bounds = bounds_of(raster, a, b, c, 0.0)
    area = (bounds[2] - bounds[0]) * (bounds[3] - bounds[1])
    if area == 0 or length == 0.0 or not is_drawn(raster, face):
        return
    if area > largest:
        large_faces[wp.atomic_add(large_count, 0, 1)] = face
    else:
        _draw(raster, cutouts, face, a, b, c, bounds)


@kernel
def _draw_large(raster: Raster, cutouts: Cutouts, large_faces: wp.array[int], large_count: wp.array[int]) -> None:
    lane, y = wp.tid()
    for slot in range(lane, large_count[0], LANES):
        face = large_faces[slot]
        corners = raster.faces[face]
        a = raster.screen[corners[0]]
        b = raster.screen[corners[1]]
        c = raster.screen[corners[2]]
        bounds = bounds_of(raster, a, b, c, 0.0)
        if y >= bounds[1] and y < bounds[3]:
            _draw(raster, cutouts, face, a, b, c, wp.vec4i(bounds[0], y, bounds[2], y + 1))


def draw(
    raster: Any, camera_to_screen: Any, shape: tuple[int, int], cutouts: Any, *, split_large: bool | None = None
) -> None:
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
    launch(_draw_small, face_count, device, raster, cutouts, largest, large_faces, large_count)
    if split_large:
        launch(_draw_large, (LANES, shape[0]), device, raster, cutouts, large_faces, large_count)
