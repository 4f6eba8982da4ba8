"""What lies behind a shot's own objects."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import warp as wp

from meshreel.geometry.filters import resize, upload_image
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.ground_plane import GroundPlane
from meshreel.geometry.kernels import Image, Size
from meshreel.geometry.panorama import Panorama, ordinary_focus, screen_to_ray, span, view_span
from meshreel.scene.environment import Environment
from meshreel.scene.ground import Ground, find_site
from meshreel.scene.shot import Shot
from meshreel.texturing.look import Look

# A backdrop has at most this many rows for each of its stored pictures' rows, unless that is fewer than `LEAST_ROWS`.
OVERSAMPLING = 1.25
LEAST_ROWS = 540


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What shows where no face does, as far as depth and motion go."""

    turns: bool = False  # the distance is fixed to the world, and not to the picture
    ground: Ground | None = None

    @property
    def ground_level(self) -> float | None:
        return self.ground.level if self.ground else None


NOTHING = Surroundings()


@dataclass(frozen=True, eq=False)
class Backdrop:
    image: Callable[[GBuffer], Image]  # of any size, filling the G-buffer's picture. It may be shared
    surroundings: Surroundings = NOTHING

    @property
    def ground_level(self) -> float | None:
        """The height of a ground that takes shadows."""
        return self.surroundings.ground_level


def still_backdrop(look: Look, device: str) -> Backdrop:
    """The look's first view without its subject, whatever the camera does."""
    image = upload_image(look.backdrop, device)
    resized = lru_cache(2)(lambda size: resize(image, size))
    return Backdrop(lambda gbuffer: resized(gbuffer.size))


def stored_backdrop(environment: Environment, shot: Shot, device: str, *, allows_ground: bool = True) -> Backdrop:
    """From what the environment holds, without a model."""
    ground = find_site(shot).ground if allows_ground and environment.tile is not None else None
    return environment_backdrop(environment, ground, shot, device)


def environment_backdrop(environment: Environment, ground: Ground | None, shot: Shot, device: str) -> Backdrop:
    panorama = Panorama(environment, device)
    plane = GroundPlane(environment.tile, ground, device) if ground and environment.tile is not None else None
    focus = ordinary_focus(shot.camera(0))
    most_rows = _most_rows(environment, span(screen_to_ray(shot.camera(0))))
    last: dict[Size, tuple[bytes, Image]] = {}

    def image(gbuffer: GBuffer) -> Image:
        camera = gbuffer.camera
        slid = ground.offset(gbuffer.time) if ground else np.zeros(3)
        state = np.r_[camera.world_to_camera.ravel(), camera.camera_to_clip.ravel(), slid].tobytes()
        if (known := last.get(gbuffer.size)) and known[0] == state:
            return known[1]
        scale = min(1, most_rows / min(gbuffer.size))
        size = math.ceil(scale * gbuffer.size[0]), math.ceil(scale * gbuffer.size[1])
        drawn = plane(camera, gbuffer.time, size) if plane else wp.zeros(size[::-1], wp.vec4, device=device)
        panorama.draw_behind(drawn, screen_to_ray(camera, focus))
        if len(last) > 2:
            last.clear()
        last[gbuffer.size] = state, drawn
        return drawn

    return Backdrop(image, Surroundings(turns=True, ground=ground if plane else None))


def _most_rows(environment: Environment, shot_span: float) -> float:
    """More would show nothing more."""
    rows = [len(environment.sphere) * shot_span / math.pi]
    rows += [len(view.pixels) * max(1, shot_span / view_span(view)) for view in environment.views]
    if environment.tile is not None:
        rows.append(len(environment.tile))
    return max(LEAST_ROWS, OVERSAMPLING * max(rows))
