"""What lies behind a shot's own objects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from meshreel.config.resolve import Config
from meshreel.geometry.filters import resize, upload_image
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Image
from meshreel.geometry.panorama import Panorama
from meshreel.progress import Progress
from meshreel.scene.shot import Shot
from meshreel.texturing.look import Look

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model


@dataclass(frozen=True, eq=False)
class Backdrop:
    image: Callable[[GBuffer], Image]  # of any size, filling the G-buffer's picture
    ground_level: float | None = None  # the height of a ground that takes shadows


def still_backdrop(look: Look, device: str) -> Backdrop:
    """The look's first view without its subject, whatever the camera does."""
    image = upload_image(look.backdrop, device)
    resized = lru_cache(2)(lambda size: resize(image, size))
    return Backdrop(lambda gbuffer: resized(gbuffer.size))


def generated_backdrop(
    model: "Model", look: Look, shot: Shot, config: Config, device: str, progress: Progress
) -> Backdrop:
    from meshreel.texturing.environment import paint_environment

    if not config.preset.has_environment:
        return still_backdrop(look, device)
    environment = look.environment
    if environment is None or config.prompt.text != look.prompt:
        environment = paint_environment(model, look, config, progress)
    panorama = Panorama(environment.strip, environment.pitch, device)
    return Backdrop(lambda gbuffer: panorama(gbuffer.camera, gbuffer.size))
