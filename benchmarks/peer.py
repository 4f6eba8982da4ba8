"""diffusers' own ControlNet pipeline, frame by frame: what meshreel is checked and timed against."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from diffusers import (
    AutoencoderKL,
    ControlNetModel,
    DDIMScheduler,
    StableDiffusionControlNetPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPTextModel, CLIPTokenizer

from meshreel.diffusion import hub
from meshreel.diffusion.ddim import sample
from meshreel.diffusion.devices import choose_dtype, geometry_device
from meshreel.diffusion.load import load_network
from meshreel.diffusion.model import Model
from meshreel.geometry.depth import depth_image
from meshreel.geometry.images import to_bytes
from meshreel.geometry.view import see
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Guide
from meshreel.presets import PRESETS
from meshreel.scene.shot import Shot

PUBLISHED_STEPS = PRESETS["thesis"].steps


def load_pipeline(name: str | Path, device: torch.device) -> Any:
    """Fresh modules from the same files, with none of meshreel's changes."""
    main = hub.locate(str(name), hub.PIPELINE)
    control, part = hub.locate_controlnet(main, None)
    main.download()
    control.download()
    pipeline = StableDiffusionControlNetPipeline(
        unet=load_network(UNet2DConditionModel, main, "unet/", device),
        controlnet=load_network(ControlNetModel, control, part, device),
        vae=load_network(AutoencoderKL, main, "vae/", device),
        text_encoder=load_network(CLIPTextModel, main, "text_encoder/", device),
        tokenizer=CLIPTokenizer.from_pretrained(main.folder / "tokenizer"),
        scheduler=DDIMScheduler.from_pretrained(main.folder / "scheduler", clip_sample=False),
        safety_checker=None,
        feature_extractor=None,
        requires_safety_checker=False,
    )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def frame_by_frame(
    pipeline: Any, shot: Shot, numbers: Sequence[int], guide: Guide, steps: int, seed: int = 0
) -> Iterator[Pixels]:
    """Each frame from noise of its own, at the shot's size."""
    size = shot.size_for(512, pipeline.vae_scale_factor)
    for number in numbers:
        depth = depth_image(see(shot.viewpoint(number), size, geometry_device(pipeline.device)))
        result = pipeline(
            guide.prompt,
            depth.expand(1, 3, -1, -1),
            num_inference_steps=steps,
            guidance_scale=guide.guidance,
            generator=torch.Generator().manual_seed(1000 * seed + number),
            output_type="pt",
        )
        yield to_bytes(result.images[0].float())


def parity_inputs(model: Model, size: tuple[int, int]) -> dict[str, Any]:
    """The pipeline's arguments, with nothing left at a neutral value."""
    generator = torch.Generator().manual_seed(1)
    width, height = model.level_sizes(size)[0]
    return {
        "prompt": "a red fox",
        "negative_prompt": "blur",
        "guidance_scale": 7.5,
        "controlnet_conditioning_scale": 0.8,
        "image": torch.rand(1, 1, size[1], size[0], generator=generator).expand(1, 3, -1, -1).to(model.device),
        "latents": torch.randn(1, model.latent_channels, height, width, generator=generator).to(model.device),
    }


def their_picture(pipeline: Any, inputs: dict[str, Any], steps: int) -> torch.Tensor:
    cast = inputs | {"latents": inputs["latents"].to(choose_dtype(pipeline.device))}
    picture: torch.Tensor = pipeline(**cast, num_inference_steps=steps, output_type="pt").images.float()
    return picture


def our_picture(model: Model, inputs: dict[str, Any], steps: int) -> torch.Tensor:
    """meshreel's loop with its additions off."""
    guidance = inputs["guidance_scale"]
    text = model.embed([inputs["negative_prompt"]] * (guidance > 1) + [inputs["prompt"]])[:, None]
    conditioning = model.condition(text, inputs["image"][:, :1], guidance, inputs["controlnet_conditioning_scale"])
    return model.decode(
        sample(inputs["latents"], model.schedule(steps), lambda z, step: model.predict(z, step, conditioning))
    )
