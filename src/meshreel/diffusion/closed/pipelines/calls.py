"""Each family's call to diffusers, for one request whose sides are multiples of 16."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from diffusers import (
    Flux2KleinInpaintPipeline,
    Flux2KleinPipeline,
    ZImageControlNetInpaintPipeline,
    ZImageControlNetPipeline,
)
from diffusers.pipelines.z_image.pipeline_z_image import get_default_z_image_sigmas
from numpy.typing import NDArray
from PIL import Image, ImageOps

from meshreel.diffusion.closed.request import ImageRequest

# klein has no ControlNet, and is told in words what its pictures are for.
KLEIN_REDRAW = "Complete and refine image 1, keeping its layout."
KLEIN_DEPTH = "Match the shapes in the depth map in image {} exactly."
KLEIN_REFERENCE = "Take the subject's appearance and the style from image {}."


@dataclass(frozen=True, eq=False)
class Components:
    by_name: dict[str, Any]  # as the pipelines take them
    # The result of a pipeline's `encode_prompt` for a text. It is kept, as the encoder is slow to bring to a small GPU.
    encode: Callable[[str, Callable[[str], Any]], Any]

    def pipeline(self, kind: Any, **options: Any) -> Any:
        """A pipeline is only a shell around the components, and costs nothing to make."""
        pipeline = kind(**self.by_name, **options)
        pipeline.set_progress_bar_config(disable=True)
        return pipeline


def draw_z_image(components: Components, request: ImageRequest) -> NDArray[np.float32]:  # [H, W, 3]
    assert request.steps is not None
    networks = components.by_name
    # The first release of the ControlNet has no channels for a known picture.
    can_inpaint = networks["controlnet"].config.control_in_dim != networks["transformer"].config.in_channels
    options: dict[str, Any] = {}
    if can_inpaint and not request.redrawn.all():
        pipeline = components.pipeline(ZImageControlNetInpaintPipeline)
        options |= {"image": Image.fromarray(request.image), "mask_image": Image.fromarray(request.redrawn)}
    else:
        pipeline = components.pipeline(ZImageControlNetPipeline)
    generator = torch.Generator().manual_seed(request.seed)
    if skipped := int(request.steps - request.steps * request.strength):
        sigmas = get_default_z_image_sigmas(request.steps)[skipped:]
        options |= {"sigmas": sigmas, "latents": _noised(pipeline, request, sigmas, generator)}
    embeds, _ = components.encode(request.prompt, lambda text: pipeline.encode_prompt(text, None, False))
    return pipeline(
        prompt_embeds=embeds,
        control_image=Image.fromarray(request.depth),
        controlnet_conditioning_scale=request.depth_strength,
        guidance_scale=0.0,
        generator=generator,
        **_common(request),
        **options,
    ).images[0]


def draw_klein(components: Components, request: ImageRequest) -> NDArray[np.float32]:  # [H, W, 3]
    # The inpainting pipeline would crop each reference to the first one's shape.
    references = [ImageOps.pad(Image.fromarray(picture), request.size, color="grey") for picture in request.references]
    pictures = [Image.fromarray(request.depth), *references]
    options: dict[str, Any]
    if request.mask.all() and request.strength == 1:
        pipeline = components.pipeline(Flux2KleinPipeline, is_distilled=True)
        sentences = [request.prompt]
        options = {"image": pictures}
    else:
        pipeline = components.pipeline(Flux2KleinInpaintPipeline, is_distilled=True)
        sentences = [request.prompt, KLEIN_REDRAW]
        options = {
            "image": Image.fromarray(request.image),
            "mask_image": Image.fromarray(request.redrawn),
            "image_reference": pictures,
            "strength": request.strength,
        }
    depth_number = len(sentences)  # it follows the picture that is redrawn, if there is one
    sentences.append(KLEIN_DEPTH.format(depth_number))
    sentences += [KLEIN_REFERENCE.format(depth_number + index) for index in range(1, len(pictures))]
    embeds, _ = components.encode("\n".join(sentences), pipeline.encode_prompt)
    generator = torch.Generator().manual_seed(request.seed)
    return pipeline(
        prompt_embeds=embeds, guidance_scale=1.0, generator=generator, **_common(request), **options
    ).images[0]


def _common(request: ImageRequest) -> dict[str, Any]:
    width, height = request.size
    return {"width": width, "height": height, "num_inference_steps": request.steps, "output_type": "np"}


def _noised(pipeline: Any, request: ImageRequest, sigmas: list[float], generator: torch.Generator) -> torch.Tensor:
    """Where `ZImageImg2ImgPipeline` would start. The pipelines with a ControlNet have no `strength`."""
    vae = pipeline.vae
    pixels = pipeline.image_processor.preprocess(Image.fromarray(request.image)).to(vae.device, vae.dtype)
    latents = (vae.encode(pixels).latent_dist.mode().float() - vae.config.shift_factor) * vae.config.scaling_factor
    pipeline.scheduler.set_timesteps(sigmas=sigmas)  # which shifts them
    noise = torch.randn(latents.shape, generator=generator).to(latents.device)
    return latents.lerp(noise, pipeline.scheduler.sigmas[0].item())
