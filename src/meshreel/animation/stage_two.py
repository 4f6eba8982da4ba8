"""Stage 2: all that a method needs to make any frames of one shot."""

import logging
import math
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from meshreel.animation.backdrop import Backdrop, environment_backdrop, still_backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.composite import Compositor, Lighter
from meshreel.animation.finishing import Finisher
from meshreel.animation.frame_noise import FrameNoise
from meshreel.animation.pipeline import PlateReader
from meshreel.animation.plan import Plan
from meshreel.config.finish import PLAIN, Finish
from meshreel.config.resolve import Config
from meshreel.diffusion.batches import Batches, batches_for
from meshreel.diffusion.families import schedule
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Step
from meshreel.geometry.filters import upload_image
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import kernel_device
from meshreel.geometry.tensors import as_image
from meshreel.progress import Progress
from meshreel.scene.frame import Frame
from meshreel.scene.ground import find_site
from meshreel.scene.scene import Scene
from meshreel.scene.shot import Shot
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.environment import paint_environment
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look
from meshreel.texturing.painting import source_atlas
from meshreel.texturing.stage_one import regional_prompt
from meshreel.texturing.viewpoints import place_sources

log = logging.getLogger(__name__)

# Past this many times its native area, a model repeats things and attention becomes very slow.
LARGEST_GOOD_AREA = 4

Frames = Iterator[Frame]
# Takes frames' numbers and their G-buffers on the canvas, and gives their pictures [B, 3, H, W].
Draw = Callable[[Sequence[int], Sequence[GBuffer]], Tensor]


@dataclass(frozen=True, eq=False)
class Stage:
    """All that does not depend on latents, and so all that a closed model has."""

    model: Model | Illustrator
    shot: Shot
    config: Config
    plan: Plan
    compositor: Compositor
    progress: Progress
    open_plate: Callable[[], PlateReader] | None = None
    finish: Finish = PLAIN

    @property
    def device(self) -> torch.device:
        return self.model.geometry_device

    @cached_property
    def finisher(self) -> Finisher:
        return Finisher(self.shot, self.finish, kernel_device(str(self.device)))

    def frames(self, numbers: Sequence[int], finish: Finish = PLAIN) -> Frames:
        return pkgutil.resolve_name(self.config.method.function)(replace(self, finish=finish), numbers)

    def rasterise(self, number: int) -> GBuffer:
        """On the canvas."""
        return self.plan.canvas.rasterise(self.shot.viewpoint(number), self.device)

    def whole_frame(self, number: int, gbuffer: GBuffer, picture: Tensor) -> Frame:
        """For a method whose pictures are the frames."""
        at_frame_size = cache(lambda: self.plan.canvas.at_frame_size(gbuffer, self.shot.viewpoint(number)))
        compositor = replace(self.compositor, is_float=self.finisher.is_float)
        colour = compositor.composite_picture(as_image(picture, gbuffer.device), gbuffer, at_frame_size)
        return self.finisher(colour, at_frame_size(), None) if self.finisher.needs_gbuffer else Frame(colour)


@dataclass(frozen=True, eq=False, kw_only=True)
class StageTwo(Stage):
    model: Model
    conditioner: Conditioner
    noise: FrameNoise
    steps: Sequence[Step]
    batches: Batches

    def pictures(self, draw: Draw, numbers: Sequence[int]) -> Iterator[tuple[int, GBuffer, Tensor]]:
        """In batches, as they are asked for."""

        def work(rows: slice) -> Iterator[tuple[int, GBuffer, Tensor]]:
            gbuffers = [self.rasterise(number) for number in numbers[rows]]
            return zip(numbers[rows], gbuffers, draw(numbers[rows], gbuffers), strict=True)

        for batch in self.batches.map(work, len(numbers)):
            yield from batch


def prepare_stage_two(
    model: Model | Illustrator,
    shot: Shot,
    config: Config,
    plan: Plan,
    looks: Sequence[Look],
    leading: Look | None,
    background: NDArray[np.uint8] | None,  # [H or 1, W or 1, 4]
    cameras: Scene | None,
    progress: Progress,
    lighting_for: Callable[[Backdrop, str], Lighter | None] = lambda backdrop, device: None,
    *,
    shows_backdrop: bool = True,
) -> Stage:
    """The `leading` look gives the backdrop."""
    device, canvas = kernel_device(str(model.geometry_device)), plan.canvas
    if math.prod(canvas.size) > LARGEST_GOOD_AREA * model.native_size**2:
        log.warning(
            "%s draws best near %d px. At %dx%d it is slow and may repeat details, unlike with --preset standard.",
            *(model.name, model.native_size, *canvas.frame_size),
        )
    binding = backdrop = lighting = None
    if looks:
        binding = LookBinding(shot.scene.objects, looks, device)
        prompt, face_regions = binding.merged_prompt(config.prompt, rewords=config.rewords_looks)
        uvs = binding.noise_uvs
    else:  # the atlas that stage 1 would make, so that every method starts from the same noise
        placement = place_sources(shot, cameras, config.preset.placement)
        uvs = source_atlas([*placement.first, *placement.further], model.native_size).uvs
        prompt, own_regions = regional_prompt(config, shot.scene, shot.scene.objects)
        face_regions = own_regions.astype(np.int64)
    if config.method.needs_look:
        assert leading
        if shows_backdrop and background is None:
            backdrop = generated_backdrop(model, leading, shot, config, device, progress)
        else:
            backdrop = still_backdrop(leading, device)
        lighting = lighting_for(backdrop, device)
    compositor = Compositor(canvas, binding, backdrop, lighting=lighting)
    if background is not None:
        image = upload_image(background, device)
        compositor = replace(compositor, background=image, is_transparent=not background[..., 3].any())
    if isinstance(model, Illustrator):
        return Stage(model, shot, config, plan, compositor, progress)
    noise_uvs = torch.tensor(uvs, device=model.geometry_device)
    return StageTwo(
        model=model,
        shot=shot,
        config=config,
        plan=plan,
        compositor=compositor,
        conditioner=Conditioner(model, prompt, face_regions),
        noise=FrameNoise(model, shot, config, noise_uvs, model.level_sizes(canvas.size)[0]),
        steps=schedule(model, config),
        batches=batches_for(model, canvas.size, config.batch_size),
        progress=progress,
    )


def generated_backdrop(
    model: Model | Illustrator, look: Look, shot: Shot, config: Config, device: str, progress: Progress
) -> Backdrop:
    """The look's environment, with whatever it lacks for this shot."""
    if not config.preset.has_environment:
        return still_backdrop(look, device)
    site = find_site(shot)
    environment = paint_environment(model, look, shot, config, progress, site)
    return environment_backdrop(environment, site.ground if config.allows_ground else None, shot, device)
