"""The ground: a textured plane without end, which fades into the distance just under the horizon."""

import math

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.filters import pixel_centre
from meshreel.geometry.kernels import CPU, Image, Size, empty, full, kernel, launch, ramp, upload
from meshreel.geometry.panorama import screen_to_ray
from meshreel.geometry.pyramid import Pyramids, trilinear, upload_pyramids
from meshreel.scene.camera import Camera
from meshreel.scene.environment import GroundTile
from meshreel.scene.ground import Ground

# It is opaque from this far under the horizon, and out to this many times the subject's distance.
FADE_DIP = math.radians(4)
FADE_DISTANCES = 2.5
# It is gone at this share of that dip.
FADED = 0.08
# Anisotropic filtering takes this many samples at most, and blurs what they cannot resolve.
MOST_TAPS = 6.0
# A pixel's footprint is taken this much wider, as box-filtered levels would otherwise shimmer.
FILTER_WIDTH = 1.25
# The tile is scattered over a square of at least this many tiles a side, within these sizes in texels.
SCATTERED_TILES = 3
SCATTERED_SIDES = (1024, 4096)


class GroundPlane:
    def __init__(self, tile: GroundTile, ground: Ground, device: str) -> None:
        field = scatter(tile.pixels)
        # A look may be used on a copy of its subject in other units.
        metres = float(np.clip(tile.metres, ground.subject_size / 3, 4 * ground.subject_size))
        self._period = metres * len(field) / len(tile.pixels)
        self._field = upload_pyramids([field], device, (True, True))
        self._ground = ground
        self._device = device

    def __call__(self, camera: Camera, time: float, size: Size) -> Image:
        """Premultiplied RGBA."""
        if not shows_ground(self._ground, camera):
            return wp.zeros(size[::-1], wp.vec4, device=self._device)
        # The kernel works in periods of the texture, from a whole one under the camera, which float32 can hold.
        eye = (camera.position - self._ground.offset(time) - [0, self._ground.level, 0]) / self._period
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
        launch(_draw, image.shape, self._device, self._field, *matrices, fade_dip(self._ground, camera), image)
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
def _filtered(field: Pyramids, uv: wp.vec2, across: wp.vec2, down: wp.vec2) -> wp.vec4:
    """Samples along the long axis of the pixel's footprint, each as wide as its short axis."""
    side = float(field.levels[0, 0][1])
    xx = across[0] * across[0] + down[0] * down[0]
    xy = across[0] * across[1] + down[0] * down[1]
    yy = across[1] * across[1] + down[1] * down[1]
    largest = 0.5 * (xx + yy) + wp.length(wp.vec2(0.5 * (xx - yy), xy))
    axis = wp.normalize(wp.where(xx > yy, wp.vec2(largest - yy, xy), wp.vec2(xy, largest - xx)))
    major = FILTER_WIDTH * side * wp.sqrt(largest)
    minor = FILTER_WIDTH * side * wp.sqrt(wp.max(xx + yy - largest, 0.0))
    width = wp.max(wp.max(minor, major / MOST_TAPS), 1.0)
    taps = wp.max(wp.ceil(major / width - 0.05), 1.0)
    stride = axis * (wp.max(major - width, 0.0) / (side * wp.max(taps - 1.0, 1.0)))
    place = uv - 0.5 * (taps - 1.0) * stride
    level = wp.log2(width)
    total = wp.vec4(0.0)
    for _ in range(int(taps)):
        total += trilinear(field, 0, wp.vec2(place[0] - wp.floor(place[0]), place[1] - wp.floor(place[1])), level)
        place += stride
    return total / taps


@kernel
def _draw(field: Pyramids, to_origin: wp.mat33, to_ray: wp.mat33, opaque_dip: float, image: Image) -> None:
    y, x = wp.tid()
    centre = pixel_centre(x, y, image.shape[1], image.shape[0])
    screen = wp.vec3(centre[0], centre[1], 1.0)
    ray = to_ray * screen
    nearness = ramp(-ray[1] / (wp.length(ray) * opaque_dip), FADED, 1.0)
    colour = wp.vec4(0.0)
    if nearness > 0.0:
        origin = to_origin * screen
        distance = -origin[1] / ray[1]
        right = wp.vec3(1.0 / float(image.shape[1]), 0.0, 0.0)
        below = wp.vec3(0.0, 1.0 / float(image.shape[0]), 0.0)
        across = _step_on_ground(to_origin * right, to_ray * right, ray, distance)
        down = _step_on_ground(to_origin * below, to_ray * below, ray, distance)
        point = origin + distance * ray
        colour = wp.smoothstep(0.0, 1.0, nearness) * _filtered(field, wp.vec2(point[0], point[2]), across, down)
    image[y, x] = colour
