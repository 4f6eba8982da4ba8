"""More samples for the pixels in which objects, materials or the background meet.

No two of a pixel's samples share a row or a column, so an edge of any slope has all the levels of coverage.
"""

from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.anchors import on_reference
from meshreel.geometry.cutouts import Cutouts, bind_cutouts, is_cut, is_solid
from meshreel.geometry.holdouts import hold_out
from meshreel.geometry.kernels import Array, Mask, empty, full, kernel, launch, struct, upload
from meshreel.geometry.rasteriser import (
    EMPTY,
    LANES,
    SUPERSAMPLING,
    Raster,
    bounds_of,
    depth_of,
    edge_functions,
    face_of,
    follower_of,
    is_drawn,
    sample_at_depth,
)
from meshreel.scene.scene import SceneObject

wp.set_module_options({"fuse_fp": False})  # so that every processor rounds alike

FINE_SAMPLES = 16
# The row of each column's sample, in a grid that is FINE_SAMPLES wide. They were chosen by simulated annealing, for the
# least error in the coverage of straight edges.
_ROWS = wp.constant(wp.types.vector(FINE_SAMPLES, float)(11, 2, 7, 15, 10, 5, 0, 12, 4, 8, 14, 1, 9, 6, 13, 3))
# Past a pixel's first sample, the end of the ring around its own.
RING = SUPERSAMPLING + 1


@wp.struct
class EdgeSamples:
    # For a pixel on an edge, its row of `samples`. For any other, -1 less the row of the next that is on one.
    slots: wp.array2d[int]
    samples: wp.array2d[wp.int64]  # [edge pixels, FINE_SAMPLES]


def sample_edges(raster: Any, objects: tuple[SceneObject, ...]) -> Any:
    device = str(raster.samples.device)
    shape = tuple(side // SUPERSAMPLING for side in raster.samples.shape)
    is_edge, slots = (empty(shape, wp.int32, device) for _ in range(2))
    launch(_find_edges, shape, device, raster, _labels(objects, device), is_edge)
    wp.utils.array_scan(is_edge.flatten(), slots.flatten(), inclusive=True)
    count = int(slots.flatten()[-1:].numpy().item())
    columns = empty(count, wp.int32, device)
    launch(_number_edges, shape, device, is_edge, slots, columns)
    edges = struct(EdgeSamples, slots=slots, samples=full((count, FINE_SAMPLES), EMPTY.value, wp.int64, device))
    lanes = LANES if raster.samples.device.is_cuda else 1
    launch(_draw, (len(raster.faces), lanes), device, raster, bind_cutouts(objects, device), columns, lanes, edges)
    hold_out(raster, objects, edges.samples)
    if raster.followers is not None:
        launch(_anchor, edges.samples.shape, device, raster, edges)
    return edges


def measure_matte(raster: Any, edges: Any) -> Mask:
    matte = empty(edges.slots.shape, float, edges.slots.device)
    launch(_measure_matte, matte.shape, matte.device, raster, edges, matte)
    return matte


@lru_cache(2)
def _labels(objects: tuple[SceneObject, ...], device: str) -> Array:  # [F]
    """A number for each material of each object."""
    firsts = np.cumsum([0] + [max(1, len(o.materials)) for o in objects])
    slots = [np.zeros(len(o.faces), int) if o.face_materials is None else o.face_materials for o in objects]
    labels = np.concatenate([first + own for first, own in zip(firsts, slots, strict=False)])
    return upload(labels.astype(np.int32), wp.int32, device)


@wp.func
def fine_face(edges: EdgeSamples, raster: Raster, x: int, y: int, index: int) -> int:
    """Negative for the background. Off the edges, one face stands for the whole pixel."""
    slot = edges.slots[y, x]
    if slot < 0:
        return face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    return face_of(edges.samples[slot, index])


@wp.func
def _label_of(labels: wp.array[int], face: int) -> int:
    if face < 0:
        return -1
    return labels[face]


@kernel
def _find_edges(raster: Raster, labels: wp.array[int], is_edge: wp.array2d[int]) -> None:
    """An edge may cross a pixel outside its own samples, so the ring around those counts too."""
    y, x = wp.tid()
    samples = raster.samples
    own = face_of(samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    label = _label_of(labels, own)
    differs = int(0)
    for down in range(-1, RING):
        row = wp.clamp(SUPERSAMPLING * y + down, 0, samples.shape[0] - 1)
        for across in range(-1, RING):
            face = face_of(samples[row, wp.clamp(SUPERSAMPLING * x + across, 0, samples.shape[1] - 1)])
            if face != own:
                differs = differs | (_label_of(labels, face) ^ label)
    is_edge[y, x] = wp.where(differs == 0, 0, 1)


@kernel
def _number_edges(is_edge: wp.array2d[int], slots: wp.array2d[int], columns: wp.array[int]) -> None:
    """`slots` holds the running count of edge pixels."""
    y, x = wp.tid()
    count = slots[y, x]
    slots[y, x] = -1 - count
    if is_edge[y, x] != 0:
        slots[y, x] = count - 1
        columns[count - 1] = x


@wp.func
def _in_pixel(index: int) -> wp.vec2d:
    """From the pixel's centre, in the raster's samples."""
    cell = wp.vec2(float(index), _ROWS[index])
    return wp.vec2d(float(SUPERSAMPLING) * ((cell + wp.vec2(0.5)) / float(FINE_SAMPLES) - wp.vec2(0.5)))


@kernel
def _draw(raster: Raster, cutouts: Cutouts, columns: wp.array[int], lanes: int, edges: EdgeSamples) -> None:
    """A triangle visits only the edge pixels within its bounds, which each row lists in order."""
    face, lane = wp.tid()
    if raster.normals[face][3] == 0.0 or not is_drawn(raster, face):
        return
    corners = raster.faces[face]
    a = raster.screen[corners[0]]
    b = raster.screen[corners[1]]
    c = raster.screen[corners[2]]
    bounds = bounds_of(raster, a, b, c, 0.5)
    if bounds[0] >= bounds[2] or bounds[1] >= bounds[3]:
        return
    for y in range(bounds[1] // SUPERSAMPLING + lane, (bounds[3] - 1) // SUPERSAMPLING + 1, lanes):
        first = edges.slots[y, bounds[0] // SUPERSAMPLING]
        last = edges.slots[y, (bounds[2] - 1) // SUPERSAMPLING]
        first = wp.where(first < 0, -1 - first, first)
        end = wp.where(last < 0, -1 - last, last + 1)
        if first < end:
            functions = edge_functions(a, b, c)
            for slot in range(first, end):
                pixel = wp.vec2i(columns[slot], y)
                _draw_pixel(raster, cutouts, face, functions, wp.vec3(a[2], b[2], c[2]), pixel, edges.samples[slot])


@wp.func
def _draw_pixel(
    raster: Raster,
    cutouts: Cutouts,
    face: int,
    functions: wp.mat33d,
    depths: wp.vec3,
    pixel: wp.vec2i,
    samples: wp.array[wp.int64],
) -> None:
    zero = wp.float64(0.0)
    middle = 0.5 * float(SUPERSAMPLING - 1)
    centre = wp.vec3(float(SUPERSAMPLING * pixel[0]) + middle, float(SUPERSAMPLING * pixel[1]) + middle, 1.0)
    at_centre = functions * wp.vec3d(centre)
    rightwards = wp.vec3d(functions[0, 0], functions[1, 0], functions[2, 0])
    downwards = wp.vec3d(functions[0, 1], functions[1, 1], functions[2, 1])
    if wp.min(at_centre + wp.float64(0.5 * float(SUPERSAMPLING)) * (wp.abs(rightwards) + wp.abs(downwards))) <= zero:
        return
    has_holes = is_cut(cutouts, face)
    for index in range(samples.shape[0]):
        offset = _in_pixel(index)
        areas = at_centre + offset[0] * rightwards + offset[1] * downwards
        if wp.min(areas) >= zero:
            weights = wp.vec3(areas / (areas[0] + areas[1] + areas[2]))
            depth = wp.dot(weights, depths)
            sample = sample_at_depth(depth, face)
            is_seen = depth >= raster.near and depth <= raster.far and sample < samples[index]
            if is_seen and has_holes:
                is_seen = is_solid(cutouts, face, weights)
            if is_seen:
                wp.atomic_min(samples, index, sample)


@kernel
def _anchor(raster: Raster, edges: EdgeSamples) -> None:
    """Only a face's object and material count here, so its middle stands for it."""
    slot, index = wp.tid()
    sample = edges.samples[slot, index]
    if face_of(sample) < 0:
        return
    if follower_of(raster, face_of(sample)) >= 0:
        spot = on_reference(raster, face_of(sample), wp.vec3(1.0 / 3.0), -1)
        edges.samples[slot, index] = sample_at_depth(depth_of(sample), spot.face)


@kernel
def _measure_matte(raster: Raster, edges: EdgeSamples, matte: Mask) -> None:
    y, x = wp.tid()
    slot = edges.slots[y, x]
    covered = int(0)
    if slot >= 0:
        for index in range(FINE_SAMPLES):
            covered += wp.where(face_of(edges.samples[slot, index]) >= 0, 1, 0)
    elif face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x]) >= 0:
        covered = FINE_SAMPLES
    matte[y, x] = float(covered) / float(FINE_SAMPLES)
