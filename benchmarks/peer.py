"""diffusers' own ControlNet pipeline, frame by frame: what meshreel is checked and timed against."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from diffusers import (
    ControlNetModel,
    DDIMScheduler,
    StableDiffusionControlNetPipeline,
    StableDiffusionXLControlNetPipeline,
)

from meshreel.config.options import DEFAULT_CONTROLNETS, Settings
from meshreel.config.prompt import Prompt, Reference
from meshreel.config.resolve import Config
from meshreel.diffusion.devices import choose_dtype, geometry_device
from meshreel.diffusion.families import schedule
from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.load import open_model, read_checkpoint
from meshreel.diffusion.loading.parts import folder_part
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import sample
from meshreel.geometry.depth import depth_image
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.tensors import to_bytes
from meshreel.io.video import Pixels
from meshreel.progress import silent
from meshreel.runtime.render import Render
from meshreel.scene.shot import Shot
from meshreel.texturing.conditioning import Conditioner


def load_unet_model(name: str, device: str | None) -> Model:
    """The benchmarks look inside the network, which a closed model does not allow."""
    return open_model(Settings(model=name, device=device))


def config_for(model: Model, **options: Any) -> Config:
    """What a render with this model and these options would resolve to."""
    return Render.of("example:cloth", "stone", None, model, silent, options).config


def load_pipeline(name: str | Path, device: torch.device, dtype: torch.dtype | None = None) -> Any:
    """Fresh modules from the same files, with none of meshreel's changes."""
    main, dtype = read_checkpoint(str(name)), dtype or choose_dtype(device)
    is_xl = len(main.text_encoders) == 2
    control = main.controlnet or folder_part(ControlNetModel, hub.locate(DEFAULT_CONTROLNETS[is_xl], hub.CONTROLNET))
    assert main.vae
    parts = {"unet": main.unet, "controlnet": control, "vae": main.vae}
    parts |= zip(("text_encoder", "text_encoder_2"), main.text_encoders, strict=False)
    hub.download([part.source for part in parts.values() if part.source])
    modules = {key: part.load(dtype).to(device) for key, part in parts.items()}
    modules |= zip(("tokenizer", "tokenizer_2"), main.tokenizers(), strict=False)
    modules["scheduler"] = DDIMScheduler.from_config(main.scheduler | {"clip_sample": False})
    if is_xl:
        pipeline = StableDiffusionXLControlNetPipeline(**modules, add_watermarker=False)
    else:
        pipeline = StableDiffusionControlNetPipeline(
            **modules, safety_checker=None, feature_extractor=None, requires_safety_checker=False
        )
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def frame_by_frame(
    pipeline: Any, shot: Shot, numbers: Sequence[int], prompt: Prompt, steps: int, seed: int = 0
) -> Iterator[Pixels]:
    """Each frame from noise of its own, at the shot's size."""
    size = shot.size_for(512, pipeline.vae_scale_factor)
    for number in numbers:
        depth = depth_image(rasterise(shot.viewpoint(number), size, geometry_device(pipeline.device)))
        result = pipeline(
            prompt.text,
            image=depth.expand(1, 3, -1, -1),
            num_inference_steps=steps,
            guidance_scale=prompt.guidance,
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
    cast = inputs | {"latents": inputs["latents"].to(pipeline.unet.dtype)}
    picture: torch.Tensor = pipeline(**cast, num_inference_steps=steps, output_type="pt").images.float()
    return picture


def our_picture(model: Model, inputs: dict[str, Any], steps: int, reference: Reference | None = None) -> torch.Tensor:
    """meshreel's loop with its additions off."""
    texts = inputs["prompt"], inputs["negative_prompt"] or ""
    prompt = Prompt(*texts, inputs["guidance_scale"], inputs["controlnet_conditioning_scale"], reference=reference)
    conditioning, latents = Conditioner(model, prompt).for_depths(inputs["image"][:, :1]), inputs["latents"]

    def noise(draw: str) -> torch.Tensor:
        return torch.randn(latents.shape, generator=inputs["generator"]).to(latents) if draw else latents

    steps_taken = schedule(model, config_for(model, preset="thesis", steps=steps))
    return model.decode(sample(noise, steps_taken, lambda z, step: model.predict(z, step, conditioning)))
