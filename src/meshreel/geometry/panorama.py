"""A distant environment, fixed to the world."""

import math
from dataclasses import replace

import numpy as np
import warp as wp
from numpy.typing import NDArray

from meshreel.geometry.filters import pixel_centre, sample
from meshreel.geometry.kernels import Image, Size, empty, kernel, launch, upload
from meshreel.scene.camera import Camera, perspective
from meshreel.scene.framing import FIELD_OF_VIEW

# A strip goes round the horizon this many times. One that went round once would be far too coarse for a long lens.
REPEATS = 3


class Panorama:
    """The strip's middle row lies at `pitch`, in radians. Its rows spread out from there to reach the poles."""

    def __init__(self, strip: NDArray[np.uint8], pitch: float, device: str) -> None:  # [h, w, 3]
        colours = np.pad(strip / 255, ((0, 0), (0, 0), (0, 1)))
        # The outer rows are stretched without end, so they fade to their mean.
        outer = ((np.abs(np.linspace(-1, 1, len(strip))) - 0.8) / 0.2).clip(0, 1)[:, None, None]
        colours += outer * (colours.mean(1, keepdims=True) - colours)
        wrapped = np.pad(colours, ((0, 0), (1, 1), (0, 0)), "wrap")
        self._strip = upload(wrapped.astype(np.float32), wp.vec4, device)
        self._pitch = pitch

    def __call__(self, camera: Camera, size: Size) -> Image:
        """A frame that is much larger than the strip shows no more of it, and so gets a smaller image."""
        shrink = max(1, size[1] // (2 * self._strip.shape[0]))
        image = empty((size[1] // shrink, max(1, size[0] // shrink)), wp.vec4, self._strip.device)
        launch(_look_up, image.shape, image.device, self._strip, self._pitch, wp.mat33(screen_to_ray(camera)), image)
        return image


def screen_to_ray(camera: Camera) -> NDArray[np.float64]:  # [3, 3]
    """From screen coordinates (x, y, 1) in 0..1 to a direction in the world, of any length.

    Parallel rays would all meet one point of the distance, so an orthographic camera gets an ordinary lens.
    """
    if camera.is_orthographic:
        camera = replace(camera, camera_to_clip=perspective(FIELD_OF_VIEW, camera.aspect))
    screen_to_clip = np.array([[2, 0, -1], [0, -2, 1], [0, 0, 1]])
    clip_to_camera = np.linalg.inv(camera.camera_to_clip[[0, 1, 3], :3])
    return camera.world_to_camera[:3, :3].T @ clip_to_camera @ screen_to_clip


@kernel
def _look_up(strip: Image, pitch: float, to_ray: wp.mat33, image: Image) -> None:
    y, x = wp.tid()
    centre = pixel_centre(x, y, image.shape[1], image.shape[0])
    ray = to_ray * wp.vec3(centre[0], centre[1], 1.0)
    width = float(strip.shape[1] - 2)
    turns = wp.atan2(ray[0], -ray[2]) * float(REPEATS) / math.tau
    elevation = wp.atan2(ray[1], wp.length(wp.vec2(ray[0], ray[2])))
    up = wp.tanh((elevation - pitch) / (math.pi / float(REPEATS) * float(strip.shape[0]) / width))
    image[y, x] = sample(strip, wp.vec2(((turns - wp.floor(turns)) * width + 1.0) / (width + 2.0), 0.5 - 0.5 * up))
