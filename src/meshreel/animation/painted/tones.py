"""How a painting's broad colours differ from those of the keys before and after it.

Paintings never quite match. Where only one key shows a surface, it is brought to the blend that the frame has around
there, or the region would stand out with the shape of whatever had hidden it.
"""

from dataclasses import dataclass

import numpy as np
import warp as wp
from numpy.typing import NDArray
from scipy.spatial import KDTree

from meshreel.animation.painted.contours import to_pixel
from meshreel.animation.painted.maps import FrameMaps, WeightedKey, is_inside, point_at, project, shows
from meshreel.animation.painted.paintings import Painting
from meshreel.geometry.filters import sample
from meshreel.geometry.kernels import Array, Image, empty, kernel, launch, rgb, rgba, upload

ROWS, NEIGHBOURS = 40, 24
# Keys whose tones differ by less than this need no correction.
ALIKE = 0.02
# Keys are the same painting, stroke for stroke, if nine points in ten differ by less than this.
CONSISTENT = 0.04
_OWNERS_APART = 1e4


@dataclass(frozen=True, eq=False)
class Tones:
    grids: Array  # see KeyMaps; empty where nothing differs
    is_consistent: bool


def measure_tones(painting: Painting, neighbours: Array) -> Tones:
    """`neighbours` are the previous and the next key. One that is missing has no weight."""
    height, width = painting.picture.shape
    device = str(painting.picture.device)
    shape = min(ROWS, height), max(1, min(ROWS, height) * width // height)
    own = empty(shape, wp.vec4, device)
    theirs = empty((2, *shape), wp.vec4, device)
    launch(_compare, shape, device, painting.frame.maps, painting.maps.albedo, neighbours, own, theirs)
    colours, owners = np.split(own.numpy().reshape(-1, 4), [3], axis=1)
    places = np.c_[np.indices(shape).reshape(2, -1).T, _OWNERS_APART * owners]
    grids, differences = [], []
    for other in theirs.numpy().reshape(2, -1, 4):
        known = other[:, 3] > 0
        differences.append(np.abs(other[known, :3] - colours[known]).max(1))
        grids.append(np.c_[_spread(other[known, :3] / colours[known] - 1, places[known], places), owners])
    tones = np.array(grids, np.float32).reshape(2, *shape, 4)
    if np.quantile(np.abs(tones[..., :3]), 0.98) < ALIKE:
        tones = tones[:0]
    every = np.concatenate(differences)
    return Tones(upload(tones, wp.vec4, device), bool(len(every) and np.quantile(every, 0.9) < CONSISTENT))


def _spread(
    values: NDArray[np.float32], known: NDArray[np.float64], places: NDArray[np.float64]
) -> NDArray[np.float32]:
    """At each place, the median of the nearest values on the same object, or else 0."""
    if not len(values):
        return np.zeros((len(places), 3), np.float32)
    rows = KDTree(known).query(places, NEIGHBOURS, distance_upper_bound=_OWNERS_APART / 2)[1]
    near = np.sort(np.vstack([values, np.full(3, np.inf, np.float32)])[rows], axis=1)
    middle = near[np.arange(len(places)), (rows < len(values)).sum(1) // 2]
    return np.where(np.isfinite(middle), middle, 0)


@wp.func
def seen_clearly(frame: FrameMaps, pixel: wp.vec2i, key: WeightedKey, clearance: float) -> wp.vec4:
    """A pixel's surface in another key, if it is painted there and has this `clearance` from any occluder. Else 0."""
    point = point_at(frame, pixel)
    seen = project(frame, point, key)
    albedo = key.maps.albedo
    if key.weight > 0.0 and seen.resolution > 0.2 and is_inside(seen.position, albedo):
        there = to_pixel(seen.position, albedo.shape[1], albedo.shape[0])
        guide = key.maps.guides[there[1], there[0]]
        if shows(guide, point.owner, seen.depth, 1.0) and (guide.distance >= clearance or guide.distance < -2.0):
            size = wp.vec2(float(albedo.shape[1]), float(albedo.shape[0]))
            colour = sample(albedo, wp.cw_div(seen.position + wp.vec2(0.5), size))
            if colour[3] > 0.99:
                return colour
    return wp.vec4(0.0)


@kernel
def _compare(
    frame: FrameMaps, albedo: Image, neighbours: wp.array[WeightedKey], own: Image, theirs: wp.array3d[wp.vec4]
) -> None:
    row, column = wp.tid()
    y = (2 * row + 1) * albedo.shape[0] // (2 * own.shape[0])
    x = (2 * column + 1) * albedo.shape[1] // (2 * own.shape[1])
    own[row, column] = rgba(rgb(albedo[y, x]), float(point_at(frame, wp.vec2i(x, y)).owner))
    for side in range(2):
        theirs[side, row, column] = wp.vec4(0.0)
        if albedo[y, x][3] > 0.99 and neighbours[side].weight > 0.0:
            theirs[side, row, column] = seen_clearly(frame, wp.vec2i(x, y), neighbours[side], 2.0)
