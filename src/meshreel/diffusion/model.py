"""The one interface to a depth-conditioned latent diffusion model. Latents and pictures cross it in float32."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from diffusers.models.attention import BasicTransformerBlock
from torch import Tensor, nn

from meshreel.diffusion.attention import Attend, Processor, plain
from meshreel.diffusion.ddim import PREDICTIONS, Estimate, Step
from meshreel.diffusion.text import TextEncoder
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

# The VAE's activations are the largest of all, so it takes about this many pixels at a time.
VAE_PIXELS = {"cpu": 2 * 128 * 128, "other": 512 * 512}


@dataclass(frozen=True, eq=False)
class Conditioning:
    """What B pictures are denoised under. With guidance there are G = 2 halves, the negative one first."""

    text: Tensor  # [G, B, T, C]
    hints: Tensor  # [B, C, h, w]: depth images, already through the ControlNet's input layers
    guidance: float
    depth_strength: float

    def __getitem__(self, pictures: slice) -> Conditioning:
        return replace(self, text=self.text[:, pictures], hints=self.hints[pictures])


def family_of(unet: Mapping[str, Any], vae: Mapping[str, Any]) -> str:
    """From two configs. Equal for models that can read each other's latents."""
    factor = 1 << (len(vae["block_out_channels"]) - 1)
    return f"{vae.get('latent_channels', 4)} latent channels at 1/{factor}, text width {unet['cross_attention_dim']}"


@dataclass(eq=False, repr=False)
class Model:
    """Owns the diffusers modules that it is given, and reads every size and scale from them."""

    name: str
    controlnet_name: str | None  # None when it came with the model
    unet: Any
    controlnet: Any
    vae: Any
    scheduler: Any
    text: TextEncoder
    guidance: float  # the default
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)  # all that a small model understands

    def __post_init__(self) -> None:
        blocks = [block for block in self.unet.up_blocks.modules() if isinstance(block, BasicTransformerBlock)]
        layers = [block.attn1 for block in blocks if not block.only_cross_attention]
        self._processors = [Processor(number) for number in range(len(layers))]
        for layer, processor in zip(layers, self._processors, strict=True):
            layer.set_processor(processor)
        # A picture's hint is the same at every step, so its layers run once, ahead of the ControlNet.
        self._embed_hint, self.controlnet.controlnet_cond_embedding = (
            self.controlnet.controlnet_cond_embedding,
            nn.Identity(),
        )
        self.controlnet.register_to_config(controlnet_conditioning_channel_order="rgb")
        self.device: torch.device = self.unet.device
        self.dtype: torch.dtype = self.unet.dtype

    @property
    def vae_factor(self) -> int:
        return 1 << (len(self.vae.config.block_out_channels) - 1)

    @property
    def latent_channels(self) -> int:
        return int(self.vae.config.latent_channels)

    @property
    def native_size(self) -> int:
        """The side of the square that the model was trained on, in pixels."""
        return round(math.sqrt(np.broadcast_to(self.unet.config.sample_size, 2).prod())) * self.vae_factor

    @property
    def family(self) -> str:
        return family_of(self.unet.config, self.vae.config)

    def level_sizes(self, size: tuple[int, int]) -> list[tuple[int, int]]:
        """The token grid of each U-Net level for a picture of `size`. An odd side rounds up."""
        width, height = size[0] // self.vae_factor, size[1] // self.vae_factor
        return [(-(-width >> level), -(-height >> level)) for level in range(len(self.unet.config.block_out_channels))]

    def schedule(self, count: int) -> list[Step]:
        """diffusers' DDIM timesteps, each paired with the one that really follows it."""
        alphas, config = self.scheduler.alphas_cumprod.tolist(), self.scheduler.config
        if count + config.steps_offset > len(alphas):
            raise MeshreelError(f"--steps {count} is too many: {self.name} allows {len(alphas) - config.steps_offset}.")
        self.scheduler.set_timesteps(count)
        timesteps = self.scheduler.timesteps.tolist()[:count]
        levels = [alphas[timestep] for timestep in timesteps] + [float(self.scheduler.final_alpha_cumprod)]
        return [Step(index, timestep, levels[index], levels[index + 1]) for index, timestep in enumerate(timesteps)]

    def embed(self, prompt: str, negative: str, guidance: float) -> Tensor:  # [G, T, C]
        return self.text([negative, prompt] if guidance > 1 else [prompt]).to(self.dtype)

    @torch.no_grad()
    def condition(self, text: Tensor, depths: Tensor, guidance: float, depth_strength: float) -> Conditioning:
        """`text` comes from `embed`, and `depths` [B, 1, H, W] from the depth rule."""
        hints = self._embed_hint(depths.expand(-1, 3, -1, -1).to(self.dtype))
        return Conditioning(text[:, None].expand(-1, len(depths), -1, -1), hints, guidance, depth_strength)

    @torch.no_grad()
    def predict(self, latents: Tensor, step: Step, conditioning: Conditioning, attend: Attend = plain) -> Estimate:
        halves, text = len(conditioning.text), conditioning.text.flatten(0, 1)
        noisy, hints = latents.to(self.dtype).repeat(halves, 1, 1, 1), conditioning.hints.repeat(halves, 1, 1, 1)
        timestep = torch.full((1,), step.timestep, device=self.device)
        down, mid = self.controlnet(noisy, timestep, text, hints, conditioning.depth_strength, return_dict=False)
        try:
            self._attend_by(attend)
            output = self.unet(
                noisy, timestep, text, down_block_additional_residuals=down, mid_block_additional_residual=mid
            )
        finally:
            self._attend_by(plain)
        outputs = output.sample.float().chunk(halves)
        guided = outputs[0] + conditioning.guidance * (outputs[-1] - outputs[0])
        return PREDICTIONS[self.scheduler.config.prediction_type](latents, guided, step.alpha)

    def encode(self, images: Tensor) -> Tensor:  # [B, 3, H, W] in 0..1 -> [B, C, h, w]
        """The posterior's mean: a sample of it would only add flicker."""
        latents = self._run_vae(lambda part: self.vae.encode(part).latent_dist.mean, 2 * images - 1, 1)
        return latents * float(self.vae.config.scaling_factor)

    def decode(self, latents: Tensor) -> Tensor:  # [B, C, h, w] -> [B, 3, H, W] in 0..1
        if not latents.isfinite().all():
            raise MeshreelError(f"{self.name} gave NaN or infinity in {self.dtype}. Its weights may be damaged.")
        scaled = latents / self.vae.config.scaling_factor
        return (self._run_vae(lambda part: self.vae.decode(part).sample, scaled, self.vae_factor) / 2 + 0.5).clamp(0, 1)

    def _attend_by(self, attend: Attend) -> None:
        for processor in self._processors:
            processor.attend = attend

    @torch.no_grad()
    def _run_vae(self, run: Callable[[Tensor], Tensor], batch: Tensor, upscale: int) -> Tensor:
        count = max(1, VAE_PIXELS.get(self.device.type, VAE_PIXELS["other"]) // (batch[0, 0].numel() * upscale**2))
        result = torch.cat([run(part.to(self.vae.dtype)).float() for part in batch.split(count)])
        if result.isfinite().all():
            return result
        if self.vae.dtype == torch.float32:
            raise MeshreelError(f"The VAE of {self.name} gave NaN or infinity. Its weights may be damaged.")
        log.warning("The VAE of %s overflows in half precision, so it now runs in float32.", self.name)
        self.vae.float()
        return self._run_vae(run, batch, upscale)
