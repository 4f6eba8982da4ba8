"""Motion blur and depth of field, as an accumulation buffer does them (Haeberli and Akeley 1990).

Each exposure is the finished picture at one instant of the shutter, through one point of the aperture. Every pixel is
moved there by its motion and its depth, with a depth test, so that occlusion is right. Tiles take only as many
exposures as the blur around them needs.
"""

import math
from functools import cache

import numpy as np
import warp as wp
from numpy.typing import NDArray
from scipy import ndimage

from meshreel.geometry.centres import Centres
from meshreel.geometry.filters import sample
from meshreel.geometry.gbuffer import pixel_size
from meshreel.geometry.kernels import Array, Image, Mask, empty, full, kernel, launch, struct, upload
from meshreel.geometry.rasteriser import Raster
from meshreel.scene.camera import Camera

TILE = 16
MOST_EXPOSURES = 63
# Exposures lie about this many pixels apart, until there are that many.
SPACING = 1.5
# No pixel moves further than this share of the frame's longer side, and one that moves under `STILL` pixels is sharp.
FARTHEST, STILL = 0.1, 0.2
# Neighbours lie on one surface if their depths are within this many pixels' widths.
ONE_SURFACE = 6.0
VACANT = wp.constant(wp.int64(2**63 - 1))
GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))


@wp.struct
class _Pixel:
    depth: float
    defocus: float  # the radius of its circle of confusion in pixels, which is negative before the focus
    back: wp.vec2  # its motion over the shutter's reach
    forth: wp.vec2


@wp.struct
class _Film:
    colour: Image
    pixels: wp.array2d[_Pixel]
    nearest: wp.array2d[wp.int64]  # in one exposure: the depth and the index of the pixel that lands here
    total: Image


def shutter_reach(camera: Camera) -> float:
    """In frames, to either side."""
    return max(map(abs, camera.shutter)) if camera.shutter else 0.0


def through_lens(
    colour: NDArray[np.float32],  # [H, W, 3 or 4], linear and premultiplied
    centres: Centres,
    camera: Camera,
    back: Array | None,  # [2, H, W]: motion over `shutter_reach`
    forth: Array | None,
) -> NDArray[np.float32]:
    gbuffer = centres.gbuffer
    device, shape = gbuffer.device, gbuffer.shape
    pixels = empty(shape, _Pixel, device)
    blurs = wp.zeros((*(-(-side // TILE) for side in shape), 2), float, device=device)
    optics = wp.vec3(camera.aperture_radius, camera.focus_distance or 1, FARTHEST * max(shape))
    launch(_measure, shape, device, gbuffer.raster, centres.depth, back, forth, optics, pixels, blurs)
    counts, needed = _exposure_counts(blurs.numpy())
    if counts.max() == 0:
        return colour
    padded = np.pad(colour, ((0, 0), (0, 0), (0, 4 - colour.shape[2])))
    film = struct(
        _Film,
        colour=upload(padded, wp.vec4, device),
        pixels=pixels,
        nearest=full(shape, VACANT.value, wp.int64, device),
        total=upload(padded * _per_pixel(counts == 0, shape)[..., None], wp.vec4, device),
    )
    exposed, moved = (_by_falling(each, device) for each in (counts, needed))
    for index, exposure in enumerate(_exposures(camera.shutter)[: counts.max()]):
        launch(_scatter, (int((needed > index).sum()), TILE, TILE), device, moved, wp.vec4(exposure), film)
        launch(_expose, (int((counts > index).sum()), TILE, TILE), device, exposed, wp.vec4(exposure), film)
    return np.ascontiguousarray(film.total.numpy()[..., : colour.shape[2]])


def _exposure_counts(blurs: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:  # [h, w, 2] -> [h, w]
    """How many exposures each tile takes, and in how many its pixels may land on such a tile."""
    motion, defocus = np.moveaxis(blurs, 2, 0)
    wanted = np.maximum(2 * motion / SPACING, math.pi * (defocus / SPACING) ** 2) + 1 + 4 * (defocus > STILL)
    own = np.where(motion + defocus > STILL, 2 ** np.ceil(np.log2(wanted + 1)) - 1, 0).clip(0, MOST_EXPOSURES)
    reaches = np.ceil((motion + defocus + 1) / TILE).astype(int)
    counts = np.zeros(own.shape, np.int32)
    for reach in np.unique(reaches):
        spread = ndimage.maximum_filter(np.where(reaches == reach, own, 0), 2 * reach + 1)
        counts = np.maximum(counts, spread.astype(np.int32))
    needed = counts.copy()
    for reach in np.unique(reaches):
        needed[reaches == reach] = ndimage.maximum_filter(counts, 2 * reach + 1)[reaches == reach]
    return counts, needed


def _per_pixel(tiles: NDArray[np.bool_], shape: tuple[int, int]) -> NDArray[np.bool_]:
    return tiles.repeat(TILE, 0).repeat(TILE, 1)[: shape[0], : shape[1]]


def _by_falling(counts: NDArray[np.int32], device: str) -> Array:
    """Each tile's column, row and count."""
    rows, columns = np.unravel_index(np.argsort(-counts, axis=None, kind="stable"), counts.shape)
    return upload(np.stack([columns, rows, counts[rows, columns]], 1).astype(np.int32), wp.vec3i, device)


def _radical_inverse(number: int, base: int) -> float:
    """Van der Corput's sequence. `scipy.stats` has it too, but takes a second to import."""
    return (number % base + _radical_inverse(number // base, base)) / base if number else 0.0


@cache
def _exposures(shutter: tuple[float, float] | None) -> NDArray[np.float64]:  # [N, 4]
    """The shares of `back` and `forth`, and the point of the aperture.

    After the middle one they come in opposite pairs, and the first 2 ** n - 1 are evenly spread for any n.
    """
    times, areas = (np.array([_radical_inverse(n, base) for n in range(MOST_EXPOSURES // 2 + 1)]) for base in (2, 3))
    angles = GOLDEN_ANGLE * np.arange(len(times))
    halves = np.column_stack([times, np.sqrt(areas) * np.cos(angles), np.sqrt(areas) * np.sin(angles)])
    offsets, across, down = np.stack([halves, -halves], 1).reshape(-1, 3)[1:].T
    start, end = shutter or (0, 0)
    shares = (start + end + offsets * (end - start)) / (2 * max(abs(start), abs(end)) or 1)
    return np.column_stack([(-shares).clip(0), shares.clip(0), across, down])


@wp.func
def _limited(vectors: wp.array3d[float], x: int, y: int, longest: float) -> wp.vec2:
    if vectors.shape[0] == 0:
        return wp.vec2(0.0)
    vector = wp.vec2(vectors[0, y, x], vectors[1, y, x])
    return vector * wp.min(1.0, longest / wp.max(wp.length(vector), 1e-6))


@kernel
def _measure(
    raster: Raster,
    depth: Mask,
    back: wp.array3d[float],
    forth: wp.array3d[float],
    optics: wp.vec3,  # the aperture's radius, the focus distance, and the longest move
    pixels: wp.array2d[_Pixel],
    blurs: wp.array3d[float],
) -> None:
    """A pixel beside a nearer surface holds some of its colour, and so moves with it."""
    y, x = wp.tid()
    source = wp.vec2i(x, y)
    nearest = depth[y, x] - ONE_SURFACE * wp.min(pixel_size(raster, depth[y, x]), 0.01 * depth[y, x])
    for row in range(wp.max(y - 1, 0), wp.min(y + 2, depth.shape[0])):
        for column in range(wp.max(x - 1, 0), wp.min(x + 2, depth.shape[1])):
            if depth[row, column] < nearest:
                nearest = depth[row, column]
                source = wp.vec2i(column, row)
    pixel = _Pixel()
    pixel.depth = wp.max(depth[source[1], source[0]], 1e-6)
    defocus = optics[0] * (pixel.depth - optics[1]) / (optics[1] * pixel_size(raster, pixel.depth))
    pixel.defocus = wp.clamp(defocus, -optics[2], optics[2])
    pixel.back = _limited(back, source[0], source[1], optics[2])
    pixel.forth = _limited(forth, source[0], source[1], optics[2])
    pixels[y, x] = pixel
    wp.atomic_max(blurs, y // TILE, x // TILE, 0, wp.max(wp.length(pixel.back), wp.length(pixel.forth)))
    wp.atomic_max(blurs, y // TILE, x // TILE, 1, wp.abs(pixel.defocus))


@wp.func
def _shift(pixel: _Pixel, exposure: wp.vec4) -> wp.vec2:
    return exposure[0] * pixel.back + exposure[1] * pixel.forth + pixel.defocus * wp.vec2(exposure[2], exposure[3])


@kernel
def _scatter(tiles: wp.array[wp.vec3i], exposure: wp.vec4, film: _Film) -> None:
    """Onto the four pixels around its new place, so that a surface that stretches shows no cracks."""
    tile, down, across = wp.tid()
    x = TILE * tiles[tile][0] + across
    y = TILE * tiles[tile][1] + down
    height = film.pixels.shape[0]
    width = film.pixels.shape[1]
    if x >= width or y >= height:
        return
    pixel = film.pixels[y, x]
    place = wp.vec2(float(x), float(y)) + _shift(pixel, exposure)
    key = (wp.int64(wp.cast(pixel.depth, wp.int32)) << wp.int64(32)) | wp.int64((y << 16) | x)
    for row in range(wp.max(int(wp.floor(place[1] + 0.25)), 0), wp.min(int(wp.floor(place[1] + 1.75)), height)):
        for column in range(wp.max(int(wp.floor(place[0] + 0.25)), 0), wp.min(int(wp.floor(place[0] + 1.75)), width)):
            wp.atomic_min(film.nearest, row, column, key)


@wp.func
def _is_hidden(film: _Film, place: wp.vec2, own: _Pixel, exposure: wp.vec4) -> bool:
    """Whether a nearer surface that moves otherwise lies there."""
    column = wp.clamp(int(place[0] + 0.5), 0, film.pixels.shape[1] - 1)
    row = wp.clamp(int(place[1] + 0.5), 0, film.pixels.shape[0] - 1)
    other = film.pixels[row, column]
    return other.depth < own.depth and wp.length_sq(_shift(other, exposure) - _shift(own, exposure)) > 1.0


@kernel
def _expose(tiles: wp.array[wp.vec3i], exposure: wp.vec4, film: _Film) -> None:
    """Where nothing lands, the picture does not hold what would show. The farther surface beside it stands in."""
    tile, down, across = wp.tid()
    x = TILE * tiles[tile][0] + across
    y = TILE * tiles[tile][1] + down
    if x >= film.pixels.shape[1] or y >= film.pixels.shape[0]:
        return
    here = wp.vec2(float(x), float(y))
    key = film.nearest[y, x]
    film.nearest[y, x] = VACANT
    place = here
    if key != VACANT:
        place = here - _shift(film.pixels[wp.int32(key) >> 16, wp.int32(key) & 0xFFFF], exposure)
    else:
        own = film.pixels[y, x]
        shift = _shift(own, exposure)
        if not _is_hidden(film, here - shift, own, exposure):
            place = here - shift
        elif not _is_hidden(film, here + shift, own, exposure):
            place = here + shift
    size = wp.vec2(float(film.pixels.shape[1]), float(film.pixels.shape[0]))
    colour = sample(film.colour, wp.cw_div(place + wp.vec2(0.5), size))
    film.total[y, x] = film.total[y, x] + colour / float(tiles[tile][2])
