"""The ground: a textured plane without end, which fades into the distance just under the horizon."""

import math

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.kernels import CPU, Image, Size, empty, full, kernel, launch, upload
from meshreel.geometry.panorama import screen_to_ray
from meshreel.geometry.pyramid import Pyramids, packed_sample, unpacked, upload_pyramids
from meshreel.scene.camera import Camera
from meshreel.scene.ground import Ground

# A tile is this many times as wide as the subject, and so has about its texels to the metre.
TILE_SIZE = 0.9
# The ground is opaque from this far under the horizon, and out to this many times the subject's distance.
FADE_DIP = math.radians(4)
FADE_DISTANCES = 2.5
# It is gone at this share of that dip.
FADED = 0.08
# Anisotropic filtering takes this many samples at most, and blurs what they cannot resolve.
MOST_TAPS = 4.0
# A pixel's footprint is taken this much wider, as box-filtered levels would otherwise shimmer.
FILTER_WIDTH = 1.1
# A row is drawn in about this many runs of pixels, each with one footprint.
RUNS = 64
# The tile is scattered over a square of at least this many tiles a side, within these sizes in texels.
SCATTERED_TILES = 3
SCATTERED_SIDES = (1024, 4096)


class GroundPlane:
    def __init__(self, tile: NDArray[np.uint8], ground: Ground, device: str) -> None:
        field = scatter(tile)
        self._period = TILE_SIZE * ground.subject_size * len(field) / len(tile)
        self._field = upload_pyramids([field], device, (True, True))
        self._ground = ground
        self._device = device

    def __call__(self, camera: Camera, time: float, size: Size) -> Image:
        """Premultiplied RGBA."""
        if not shows_ground(self._ground, camera):
            return wp.zeros(size[::-1], wp.vec4, device=self._device)
        # The kernel works in periods of the texture, from a whole one under the camera, which float32 can hold.
        eye = (camera.position - self._ground.offset(time) - self._ground.origin) / self._period
        eye[[0, 2]] %= 1
        to_origin = np.zeros((3, 3))
        to_ray = screen_to_ray(camera, focus=1)
        if camera.is_orthographic:
            parallel = np.outer(camera.forward, [0, 0, 1])
            to_origin = (to_ray - parallel) / self._period
            to_ray = parallel
        to_origin[:, 2] += eye
        image = empty(size[::-1], wp.vec4, self._device)
        matrices = wp.mat33(to_origin), wp.mat33(to_ray)
        length = -(-size[0] // RUNS)
        runs = size[1], -(-size[0] // length)
        launch(_draw, runs, self._device, self._field, *matrices, fade_dip(self._ground, camera), length, image)
        return image


def shows_ground(ground: Ground, camera: Camera) -> bool:
    return bool(camera.forward[1] < -1e-3 if camera.is_orthographic else camera.position[1] > ground.level)


def fade_dip(ground: Ground, camera: Camera) -> float:
    """The sine of the angle under the horizon from which the ground is opaque. Parallel rays meet no horizon."""
    if camera.is_orthographic:
        return 1e-4
    height = camera.position[1] - ground.level
    return min(math.sin(FADE_DIP), float(height / (FADE_DISTANCES * ground.subject_distance)))


def scatter(tile: NDArray[np.uint8]) -> NDArray[np.uint8]:  # [S, S, 3] -> [N, N, 3]
    """A larger seamless texture of overlapping patches from random places of the tile, so that no repeat shows.

    Patches are blended with their variance kept (Heitz and Neyret 2018). None is turned, as the tile has its own light.
    """
    side = int(np.clip(1 << (SCATTERED_TILES * len(tile) - 1).bit_length(), *SCATTERED_SIDES))
    patches = min(side // 8, 1 << round(math.log2(2 * side / len(tile))) if len(tile) < side else 2)
    shifts = np.random.default_rng(0).integers(len(tile), size=(patches, patches, 2)).astype(np.int32)
    mean = tile.mean((0, 1))
    deviations = upload((tile - mean).astype(np.float32), wp.vec3, CPU)
    field = full((side, side, 3), 0, wp.uint8, CPU)
    launch(_scatter, (side, side), CPU, deviations, wp.vec3(mean), upload(shifts, wp.vec2i, CPU), field)
    return field.numpy()


@kernel
def _scatter(
    deviations: wp.array2d[wp.vec3], mean: wp.vec3, shifts: wp.array2d[wp.vec2i], field: wp.array3d[wp.uint8]
) -> None:
    y, x = wp.tid()
    patches = shifts.shape[0]
    spacing = field.shape[0] // patches
    side = deviations.shape[0]
    total = wp.vec3(0.0)
    squares = float(0.0)
    for row in range(2):
        down = y % spacing - row * spacing
        for column in range(2):
            across = x % spacing - column * spacing
            tent = (1.0 - wp.abs(float(down)) / float(spacing)) * (1.0 - wp.abs(float(across)) / float(spacing))
            weight = tent * tent * tent
            shift = shifts[(y // spacing + row) % patches, (x // spacing + column) % patches]
            total += weight * deviations[(down + spacing + shift[0]) % side, (across + spacing + shift[1]) % side]
            squares += weight * weight
    colour = mean + total / wp.sqrt(squares)
    for channel in range(3):
        field[y, x, channel] = wp.uint8(wp.clamp(colour[channel] + 0.5, 0.0, 255.0))


@wp.func
def _step_on_ground(origin_step: wp.vec3, ray_step: wp.vec3, ray: wp.vec3, distance: float) -> wp.vec2:
    """The ray differential (Igehy 1999): how far the point that a ray meets moves from one pixel to the next."""
    step = origin_step + distance * ray_step
    return wp.vec2(step[0], step[2]) - wp.vec2(ray[0], ray[2]) * (step[1] / ray[1])


@wp.func
def _taps(across: wp.vec2, down: wp.vec2, side: float) -> tuple[int, wp.vec2, float]:
    """How many samples fill a pixel's footprint along its long axis, the stride between them, and their level."""
    xx = across[0] * across[0] + down[0] * down[0]
    xy = across[0] * across[1] + down[0] * down[1]
    yy = across[1] * across[1] + down[1] * down[1]
    largest = 0.5 * (xx + yy) + wp.length(wp.vec2(0.5 * (xx - yy), xy))
    axis = wp.normalize(wp.where(xx > yy, wp.vec2(largest - yy, xy), wp.vec2(xy, largest - xx)))
    major = FILTER_WIDTH * side * wp.sqrt(largest)
    minor = FILTER_WIDTH * side * wp.sqrt(wp.max(xx + yy - largest, 0.0))
    width = wp.max(wp.max(minor, major / MOST_TAPS), 1.0)
    count = wp.max(wp.round(major / width), 1.0)
    return int(count), axis * (wp.max(major - width, 0.0) / (side * wp.max(count - 1.0, 1.0))), wp.log2(width)


@kernel
def _draw(field: Pyramids, to_origin: wp.mat33, to_ray: wp.mat33, opaque_dip: float, length: int, image: Image) -> None:
    y, run = wp.tid()
    right = wp.vec3(1.0 / float(image.shape[1]), 0.0, 0.0)
    below = wp.vec3(0.0, 1.0 / float(image.shape[0]), 0.0)
    count = int(0)
    stride = wp.vec2(0.0)
    level = float(0.0)
    for x in range(length * run, wp.min(length * (run + 1), image.shape[1])):
        screen = (float(x) + 0.5) * right + (float(y) + 0.5) * below + wp.vec3(0.0, 0.0, 1.0)
        ray = to_ray * screen
        opacity = float(1.0)
        if -ray[1] * wp.abs(ray[1]) < opaque_dip * opaque_dip * wp.length_sq(ray):
            opacity = wp.smoothstep(FADED, 1.0, -ray[1] / (wp.length(ray) * opaque_dip))
        colour = wp.vec4(0.0)
        if opacity > 0.0:
            origin = to_origin * screen
            distance = -origin[1] / ray[1]
            if count == 0:
                across = _step_on_ground(to_origin * right, to_ray * right, ray, distance)
                down = _step_on_ground(to_origin * below, to_ray * below, ray, distance)
                count, stride, level = _taps(across, down, float(field.levels[0, 0][1]))
            point = origin + distance * ray
            place = wp.vec2(point[0], point[2]) - 0.5 * float(count - 1) * stride
            total = wp.uint64(0)
            for _ in range(count):
                total += packed_sample(field, 0, place - wp.vec2(wp.floor(place[0]), wp.floor(place[1])), level)
                place += stride
            colour = unpacked(total, opacity / float(count))
        image[y, x] = colour
