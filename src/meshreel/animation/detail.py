"""What a keyframe adds to the picture that it started from, without what it would take away.

A model and its VAE lose some of that picture's detail. Carried to another frame or to a larger size, the loss would
blur what is there, or leave a ghost. So in each band of frequencies, the part of the difference that runs against the
first picture is regressed out.
"""

import math

import warp as wp

from meshreel.config.presets import PropagationConfig
from meshreel.geometry.filters import local_mean
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, is_subject
from meshreel.geometry.kernels import Array, Image, Mask, empty, kernel, launch, rgb, rgba
from meshreel.geometry.rasteriser import Raster, face_of

# Each band is this many times as coarse as the one before.
BAND = 3
# A band whose mean square is far under this is flat, and has nothing to lose.
FLAT = 1e-5
# Added to colours before their logarithm is taken, so that black has one.
BLACK = 0.1


def added_detail(
    picture: Image,
    start: Image,
    confidence: Mask,
    gbuffer: GBuffer,
    parts: Array,
    part_count: int,
    config: PropagationConfig,
) -> Image:
    """To be added to a texture. Over each part, which `parts` [F] numbers, its mean is 0."""
    shape, device = gbuffer.shape, gbuffer.device
    labels = empty(shape, wp.int32, device)
    launch(_label, shape, device, gbuffer.raster, gbuffer.scenery, parts, labels)

    def centre(image: Image) -> None:
        sums = wp.zeros((2 * part_count, shape[0]), wp.vec4, device=device)
        launch(_sum_parts, shape[0], device, image, confidence, labels, sums)
        launch(_total_rows, len(sums), device, sums)
        launch(_subtract_means, shape, device, labels, sums, image)

    difference = empty(shape, wp.vec4, device)
    launch(subtract, shape, device, picture, start, difference)
    centre(difference)
    detail, _ = _split(difference, start, confidence, config.coarsest)
    launch(_limit_tint, shape, device, config.most_tint, detail)
    centre(detail)
    return detail


def log_ratio(picture: Image, start: Image, confidence: Mask) -> Image:
    """To multiply a plate by, so that its shadows move on. Its colours may change, and its light and shade stay."""
    shape, device = picture.shape, picture.device
    ratio, brightness = empty(shape, wp.vec4, device), empty(shape, wp.vec4, device)
    launch(_take_logarithms, shape, device, picture, start, ratio, brightness)
    detail, rest = _split(ratio, brightness, confidence, 1.0)
    launch(_add, shape, device, rest, detail)
    return detail


def _split(difference: Image, start: Image, confidence: Mask, coarsest: float) -> tuple[Image, Image]:
    """The bands up to a radius of this share of the side, each without what cancels `start`; and the rest."""
    shape, device = difference.shape, difference.device
    detail = wp.zeros(shape, wp.vec4, device=device)
    products = empty(shape, wp.vec4, device)
    largest = max(1, coarsest * math.sqrt(math.prod(shape)))
    bands = 1 + round(math.log(largest, BAND))
    for band in range(bands):
        radius = round(largest ** (band / max(1, bands - 1)))
        coarser = local_mean(difference, confidence, radius), local_mean(start, confidence, radius)
        launch(_multiply_bands, shape, device, difference, start, *coarser, products)
        moments = local_mean(products, confidence, BAND * radius)
        launch(_add_band, shape, device, difference, start, *coarser, moments, detail)
        difference, start = coarser
    return detail, difference


@wp.func
def _grey(colour: wp.vec3) -> wp.vec3:
    return wp.vec3((colour[0] + colour[1] + colour[2]) / 3.0)


@kernel
def _label(raster: Raster, scenery: wp.array[wp.bool], parts: wp.array[int], labels: wp.array2d[int]) -> None:
    """A floor is a part of its own, whatever its words."""
    y, x = wp.tid()
    face = face_of(raster.samples[SUPERSAMPLING * y, SUPERSAMPLING * x])
    labels[y, x] = 0
    if face >= 0:
        labels[y, x] = 2 * parts[face] + wp.where(is_subject(raster, scenery, face), 0, 1)


@kernel
def subtract(first: Image, second: Image, result: Image) -> None:
    y, x = wp.tid()
    result[y, x] = first[y, x] - second[y, x]


@kernel
def _add(image: Image, total: Image) -> None:
    y, x = wp.tid()
    total[y, x] = total[y, x] + image[y, x]


@kernel
def _sum_parts(image: Image, weights: Mask, labels: wp.array2d[int], sums: Image) -> None:
    """Row by row, since atomic sums would depend on the order of threads."""
    y = wp.tid()
    for x in range(image.shape[1]):
        part = labels[y, x]
        sums[part, y] = sums[part, y] + weights[y, x] * rgba(rgb(image[y, x]), 1.0)


@kernel
def _total_rows(sums: Image) -> None:
    part = wp.tid()
    for y in range(1, sums.shape[1]):
        sums[part, 0] = sums[part, 0] + sums[part, y]


@kernel
def _subtract_means(labels: wp.array2d[int], sums: Image, image: Image) -> None:
    y, x = wp.tid()
    total = sums[labels[y, x], 0]
    image[y, x] = wp.where(total[3] > 0.0, image[y, x] - total / total[3], wp.vec4(0.0))


@kernel
def _multiply_bands(difference: Image, start: Image, low_difference: Image, low_start: Image, products: Image) -> None:
    y, x = wp.tid()
    own = rgb(start[y, x] - low_start[y, x])
    products[y, x] = wp.vec4(wp.dot(rgb(difference[y, x] - low_difference[y, x]), own), wp.length_sq(own), 0.0, 0.0)


@kernel
def _add_band(
    difference: Image, start: Image, low_difference: Image, low_start: Image, moments: Image, detail: Image
) -> None:
    y, x = wp.tid()
    slope = wp.min(moments[y, x][0], 0.0) / (wp.max(moments[y, x][1], 0.0) + FLAT)
    detail[y, x] = detail[y, x] + difference[y, x] - low_difference[y, x] - slope * (start[y, x] - low_start[y, x])


@kernel
def _limit_tint(most: float, detail: Image) -> None:
    y, x = wp.tid()
    grey = _grey(rgb(detail[y, x]))
    tint = rgb(detail[y, x]) - grey
    detail[y, x] = rgba(grey + tint * (most / wp.sqrt(most * most + wp.length_sq(tint))), 0.0)


@kernel
def _take_logarithms(picture: Image, start: Image, ratio: Image, brightness: Image) -> None:
    y, x = wp.tid()
    before = wp.vec3()
    after = wp.vec3()
    for channel in range(3):
        before[channel] = wp.log(start[y, x][channel] + BLACK)
        after[channel] = wp.log(picture[y, x][channel] + BLACK)
    ratio[y, x] = rgba(after - before, 0.0)
    brightness[y, x] = rgba(_grey(before), 0.0)
