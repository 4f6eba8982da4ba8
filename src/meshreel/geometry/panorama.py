"""The distance, fixed to the world: pinhole views over an equirectangular picture."""

import math
from collections.abc import Sequence

import numpy as np
import warp as wp

from meshreel.geometry.filters import pixel_centre
from meshreel.geometry.kernels import Image, Size, kernel, launch, upload
from meshreel.geometry.pyramid import Pyramids, packed_sample, unpacked, upload_pyramids
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.environment import DistantView, Environment
from meshreel.scene.framing import FIELD_OF_VIEW

# A view counts for nothing this near to its edge, where a model draws the edge of a picture, and in full from
# `INNER` on. Both are shares of its width and of its height.
OUTER = wp.constant(wp.vec2(0.02, 0.01))
INNER = wp.constant(wp.vec2(0.12, 0.06))
_SCREEN_TO_CLIP = np.array([[2, 0, -1], [0, -2, 1], [0, 0, 1]])
_CORNERS = np.array([[0, 0, 1], [1, 0, 1], [0, 1, 1], [1, 1, 1]])


class Panorama:
    def __init__(self, environment: Environment, device: str) -> None:
        # Views of one lens differ in their spans by rounding, which must not reorder them.
        self._views = sorted(environment.views, key=lambda view: round(8 * math.log2(view_span(view))))
        self._pictures = upload_pyramids(
            [v.pixels for v in self._views] or [environment.sphere[:1, :1]], device, (False, False)
        )
        self._sphere = upload_pyramids([environment.sphere], device, (True, False))
        self._sphere_rows = len(environment.sphere)
        self._repeats = environment.repeats
        self._device = device

    def __call__(self, to_ray: Floats, size: Size) -> Image:
        image = wp.zeros(size[::-1], wp.vec4, device=self._device)
        self.draw_behind(image, to_ray)
        return image

    def draw_behind(self, image: Image, to_ray: Floats) -> None:
        """Behind a premultiplied `image`, whose screen coordinates `to_ray` turns into directions."""
        pixel = span(to_ray) / image.shape[0]
        numbers = [n for n, view in enumerate(self._views) if _may_overlap(view.ray_to_screen @ to_ray)]
        seen = [self._views[number] for number in numbers]
        to_views = np.array([view.ray_to_screen @ to_ray for view in seen], np.float32).reshape(-1, 3, 3)
        levels = [math.log2(pixel * len(view.pixels) / view_span(view)) for view in seen]
        launch(
            _draw_behind,
            image.shape,
            self._device,
            self._pictures,
            upload(np.array(numbers, np.int32), wp.int32, self._device),
            upload(to_views, wp.mat33, self._device),
            upload(np.array(levels, np.float32), wp.float32, self._device),
            self._sphere,
            math.log2(pixel * self._sphere_rows / math.pi),
            self._repeats,
            wp.mat33(to_ray),
            image,
        )


def screen_to_ray(camera: Camera, focus: float | None = None) -> Floats:  # [3, 3]
    """From screen coordinates (x, y, 1) in 0..1 to a direction in the world, of any length.

    Parallel rays would all meet one point of the distance. An orthographic camera's therefore run from its place
    through its picture, set up `focus` away. Crops of one picture must be given one focus.
    """
    projection = camera.camera_to_clip[[0, 1, 3], :3]
    if camera.is_orthographic:
        projection[:, 2] = -camera.camera_to_clip[[0, 1, 3], 3] / (focus or ordinary_focus(camera))
    return camera.world_to_camera[:3, :3].T @ np.linalg.inv(projection) @ _SCREEN_TO_CLIP


def ordinary_focus(camera: Camera) -> float:
    """The distance from which an ordinary lens shows as much as this orthographic one."""
    return float(1 / abs(camera.camera_to_clip[1, 1]) / math.tan(FIELD_OF_VIEW / 2))


def pixel_rays(to_ray: Floats, size: Size) -> Floats:  # -> [H, W, 3] of unit length
    x, y = np.meshgrid(*((np.arange(side) + 0.5) / side for side in size))
    rays = np.stack([x, y, np.ones_like(x)], axis=2) @ to_ray.T
    return rays / np.linalg.norm(rays, axis=2, keepdims=True)


def span(to_ray: Floats) -> float:
    """A picture's height over its focal length."""
    across, down, corner = to_ray.T
    axis = np.cross(across, down)
    return float(np.linalg.norm(down) * np.linalg.norm(axis) / abs(axis @ corner))


def view_span(view: DistantView) -> float:
    return span(inverse(view.ray_to_screen))


def inverse(homography: Floats) -> Floats:  # [3, 3]
    return np.linalg.inv(homography).astype(np.float64)


def coverage(ray_to_screens: Sequence[Floats], rays: Floats) -> Floats:  # [..., 3] -> [...]
    """The opacity of these views together."""
    clear = np.ones(rays.shape[:-1])
    for ray_to_screen in ray_to_screens:
        projected = rays @ ray_to_screen.T
        uv = projected[..., :2] / np.maximum(projected[..., 2:], 1e-12)
        inside = (np.minimum(uv, 1 - uv) - np.array(OUTER)) / np.subtract(INNER, OUTER)
        clear *= 1 - inside.clip(0, 1).prod(-1)
    return 1 - clear


def _may_overlap(screen_to_view: Floats) -> bool:
    """Not if all of the screen's corners lie past one side of the view."""
    x, y, w = screen_to_view @ _CORNERS.T
    return bool((np.stack([x, y, w - x, w - y]).max(1) > 0).all())


@kernel
def _draw_behind(
    pictures: Pyramids,
    numbers: wp.array[int],
    to_views: wp.array[wp.mat33],
    levels: wp.array[float],
    sphere: Pyramids,
    sphere_level: float,
    repeats: int,
    to_ray: wp.mat33,
    image: Image,
) -> None:
    y, x = wp.tid()
    colour = image[y, x]
    if colour[3] >= 0.999:
        return
    centre = pixel_centre(x, y, image.shape[1], image.shape[0])
    screen = wp.vec3(centre[0], centre[1], 1.0)
    view = int(0)
    while view < numbers.shape[0] and colour[3] < 0.999:
        projected = to_views[view] * screen
        uv = wp.vec2(projected[0], projected[1]) * (1.0 / wp.max(projected[2], 1e-12))
        inside = wp.cw_div(wp.min(uv, wp.vec2(1.0) - uv) - OUTER, INNER - OUTER)
        if inside[0] > 0.0 and inside[1] > 0.0:
            weight = wp.min(inside[0], 1.0) * wp.min(inside[1], 1.0)
            colour += unpacked(packed_sample(pictures, numbers[view], uv, levels[view]), (1.0 - colour[3]) * weight)
        view += 1
    if colour[3] < 0.999:
        ray = to_ray * screen
        turns = wp.atan2(ray[0], -ray[2]) * float(repeats) / math.tau + 0.5
        down = wp.atan2(wp.length(wp.vec2(ray[0], ray[2])), ray[1]) / math.pi
        texel = packed_sample(sphere, 0, wp.vec2(turns - wp.floor(turns), down), sphere_level)
        colour += unpacked(texel, 1.0 - colour[3])
    image[y, x] = colour
