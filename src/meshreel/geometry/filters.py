"""Image filters, as kernels."""

from functools import lru_cache
from typing import Any

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.kernels import Array, Image, Mask, Size, empty, kernel, launch, rgb, rgba, struct, upload

# In a distance transform, the offset to a pixel that is out of reach, and nearly so its distance.
FAR = 10_000


def upload_image(pixels: NDArray[np.uint8], device: str) -> Image:  # [H, W, 3 or 4]
    values = np.ones((*pixels.shape[:2], 4), np.float32)
    values[..., : pixels.shape[2]] = pixels / np.float32(255)
    return upload(values, wp.vec4, device)


@wp.func
def sample(image: wp.array2d[Any], coordinates: wp.vec2) -> Any:
    """Bilinear, at coordinates in 0..1, repeating the border."""
    height = image.shape[0]
    width = image.shape[1]
    x = wp.clamp(coordinates[0] * float(width) - 0.5, 0.0, float(width - 1))
    y = wp.clamp(coordinates[1] * float(height) - 0.5, 0.0, float(height - 1))
    left = int(x)
    top = int(y)
    right = wp.min(left + 1, width - 1)
    bottom = wp.min(top + 1, height - 1)
    upper = wp.lerp(image[top, left], image[top, right], x - float(left))
    lower = wp.lerp(image[bottom, left], image[bottom, right], x - float(left))
    return wp.lerp(upper, lower, y - float(top))


@wp.func
def pixel_centre(x: int, y: int, width: int, height: int) -> wp.vec2:
    return wp.vec2((float(x) + 0.5) / float(width), (float(y) + 0.5) / float(height))


@wp.func
def store(pixels: wp.array3d[wp.uint8], x: int, y: int, colour: wp.vec4) -> None:
    """Into a frame of 3 or 4 channels."""
    for channel in range(4):
        if channel < pixels.shape[2]:
            pixels[y, x, channel] = wp.uint8(wp.clamp(colour[channel], 0.0, 1.0) * 255.0 + 0.5)


@wp.struct
class Taps:
    """A resampling filter along one axis, as [outputs, taps]."""

    index: wp.array2d[int]
    weights: wp.array2d[float]


@lru_cache(256)
def _taps(before: int, after: int, is_cubic: bool, device: str) -> Any:
    """A tent that widens as it minifies, or Keys's cubic with a = -0.75."""
    scale = before / after
    reach = 0.5 if before == after else 2 if is_cubic else max(1, scale)
    centres = (np.arange(after)[:, None] + 0.5) * scale - 0.5
    index = np.floor(centres - reach) + 1 + np.arange(np.ceil(2 * reach))
    distance = np.abs(index - centres)
    if is_cubic:
        near = (1.25 * distance - 2.25) * distance**2 + 1
        weights = np.where(distance < 1, near, -0.75 * (distance - 1) * (distance - 2) ** 2)
    else:
        weights = (1 - distance / reach).clip(0) * ((index >= 0) & (index < before))
    weights /= weights.sum(1, keepdims=True)
    return struct(
        Taps,
        index=upload(index.clip(0, before - 1).astype(np.int32), wp.int32, device),
        weights=upload(weights.astype(np.float32), wp.float32, device),
    )


def resize(image: Image, size: Size, *, is_cubic: bool = False) -> Image:
    device = str(image.device)
    for axis, resample in ((1, _resample_rows), (0, _resample_columns)):
        if image.shape[axis] != size[1 - axis]:
            taps = _taps(image.shape[axis], size[1 - axis], is_cubic, device)
            resized = empty((size[1], image.shape[1]) if axis == 0 else (image.shape[0], size[0]), wp.vec4, device)
            launch(resample, resized.shape, device, image, taps, resized)
            image = resized
    return image


@kernel
def _resample_rows(image: Image, taps: Taps, result: Image) -> None:
    y, x = wp.tid()
    total = wp.vec4(0.0)
    for tap in range(taps.index.shape[1]):
        total += taps.weights[x, tap] * image[y, taps.index[x, tap]]
    result[y, x] = total


@kernel
def _resample_columns(image: Image, taps: Taps, result: Image) -> None:
    y, x = wp.tid()
    total = wp.vec4(0.0)
    for tap in range(taps.index.shape[1]):
        total += taps.weights[y, tap] * image[taps.index[y, tap], x]
    result[y, x] = total


def fill_holes(image: Image, known: Mask) -> Image:
    """Push-pull inpainting (Gortler et al. 1996), where `known` runs from 0 to 1."""
    height, width = image.shape
    if height * width == 1:
        return image
    device = str(image.device)
    half = (height + 1) // 2, (width + 1) // 2
    rows = _taps(height, half[0], False, device)
    columns = _taps(width, half[1], False, device)
    coarse = empty(half, wp.vec4, device)
    coarse_known = empty(half, float, device)
    launch(_pull, half, device, image, known, rows, columns, coarse, coarse_known)
    filled = empty(image.shape, wp.vec4, device)
    launch(_push, image.shape, device, image, known, fill_holes(coarse, coarse_known), filled)
    return filled


@kernel
def _pull(image: Image, known: Mask, rows: Taps, columns: Taps, coarse: Image, coarse_known: Mask) -> None:
    y, x = wp.tid()
    total = wp.vec4(0.0)
    share = float(0.0)
    for i in range(rows.index.shape[1]):
        row = rows.index[y, i]
        for j in range(columns.index.shape[1]):
            column = columns.index[x, j]
            weight = rows.weights[y, i] * columns.weights[x, j] * (known[row, column] + 1e-6)
            total += weight * image[row, column]
            share += weight
    coarse[y, x] = total / share
    coarse_known[y, x] = wp.min(2.0 * share, 1.0)


@kernel
def _push(image: Image, known: Mask, coarse: Image, filled: Image) -> None:
    y, x = wp.tid()
    value = image[y, x]
    if known[y, x] < 1.0:
        value = wp.lerp(sample(coarse, pixel_centre(x, y, image.shape[1], image.shape[0])), value, known[y, x])
    filled[y, x] = value


def local_mean(image: Image, weights: Mask, radius: int) -> Image:
    """A normalised box filter of the first three channels, in a time that does not depend on the radius."""
    height, width = image.shape
    sums = empty((width, height), wp.vec4, image.device)
    means = empty(image.shape, wp.vec4, image.device)
    launch(_sum_rows, height, image.device, image, weights, radius, sums)
    launch(_mean_columns, width, image.device, sums, radius, means)
    return means


@kernel
def _sum_rows(image: Image, weights: Mask, radius: int, transposed: Image) -> None:
    y = wp.tid()
    width = image.shape[1]
    total = wp.vec4(0.0)
    for x in range(-radius, width):
        if x + radius < width:
            total += weights[y, x + radius] * rgba(rgb(image[y, x + radius]), 1.0)
        if x > radius:
            total -= weights[y, x - radius - 1] * rgba(rgb(image[y, x - radius - 1]), 1.0)
        if x >= 0:
            transposed[x, y] = total


@kernel
def _mean_columns(transposed: Image, radius: int, means: Image) -> None:
    x = wp.tid()
    height = transposed.shape[1]
    least_weight = 1e-3 * float((2 * radius + 1) * (2 * radius + 1))
    total = wp.vec4(0.0)
    for y in range(-radius, height):
        if y + radius < height:
            total += transposed[x, y + radius]
        if y > radius:
            total -= transposed[x, y - radius - 1]
        if y >= 0:
            means[y, x] = total / wp.max(total[3], least_weight)


@wp.func
def local_maximum(mask: Mask, x: int, y: int, radius: int) -> float:
    largest = mask[y, x]
    for row in range(wp.max(y - radius, 0), wp.min(y + radius + 1, mask.shape[0])):
        for column in range(wp.max(x - radius, 0), wp.min(x + radius + 1, mask.shape[1])):
            largest = wp.max(largest, mask[row, column])
    return largest


def nearest_offsets(mask: Mask, reach: int = FAR, *, inside: bool = True) -> Array:  # [H, W] of vec2i
    """The exact Euclidean feature transform: from each pixel to the nearest one above a half, or else not `inside`."""
    vertical = empty(mask.shape, wp.int32, mask.device)
    offsets = empty(mask.shape, wp.vec2i, mask.device)
    launch(_nearest_in_column, mask.shape[1], mask.device, mask, inside, vertical)
    launch(_nearest_in_row, mask.shape, mask.device, vertical, reach, offsets)
    return offsets


@kernel
def _nearest_in_column(mask: Mask, inside: bool, vertical: wp.array2d[int]) -> None:
    x = wp.tid()
    height = mask.shape[0]
    gap = int(FAR)
    for y in range(height):
        gap = wp.where((mask[y, x] > 0.5) == inside, 0, wp.min(gap + 1, FAR))
        vertical[y, x] = -gap
    gap = int(FAR)
    for y in range(height - 1, -1, -1):
        gap = wp.where(vertical[y, x] == 0, 0, wp.min(gap + 1, FAR))
        if gap < -vertical[y, x]:
            vertical[y, x] = gap


@kernel
def _nearest_in_row(vertical: wp.array2d[int], reach: int, offsets: wp.array2d[wp.vec2i]) -> None:
    y, x = wp.tid()
    width = vertical.shape[1]
    nearest = wp.vec2i(0, vertical[y, x])
    least = nearest[1] * nearest[1]
    farthest = wp.min(reach, wp.max(x, width - 1 - x))
    step = int(1)
    while step <= farthest and step * step <= least:
        for side in range(-1, 2, 2):
            column = x + side * step
            if column >= 0 and column < width:
                down = vertical[y, column]
                squared = step * step + down * down
                if squared < least or (squared == least and side < 0):
                    least = squared
                    nearest = wp.vec2i(side * step, down)
        step += 1
    offsets[y, x] = nearest
