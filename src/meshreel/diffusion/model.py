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
from meshreel.diffusion.store import FeatureStore
from meshreel.diffusion.text import Text, TextEncoder
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

# The VAE's activations are the largest of all, so it takes about this many pixels at a time.
VAE_PIXELS = {"cpu": 2 * 128 * 128, "other": 512 * 512}
# A quick schedule begins at this share of the timesteps, as DDIM's 15 steps do.
FIRST_TIMESTEP, STRIDE_POWER = 0.925, 1.35


@dataclass(frozen=True, eq=False)
class Conditioning:
    """What B pictures are denoised under. There are G halves: the negative one, if guided, and one for each prompt."""

    text: Text  # [G, B]
    hints: Tensor  # [B, C, h, w]: depth images, already through the ControlNet's input layers
    guidance: float
    depth_strength: float
    regions: Tensor  # [prompts, B, 1, h, w], or of size 1 x 1: each prompt's share of each place

    def __getitem__(self, rows: slice) -> Conditioning:
        return replace(self, text=self.text[:, rows], hints=self.hints[rows], regions=self.regions[:, rows])

    @staticmethod
    def joined(parts: Sequence[Conditioning]) -> Conditioning:
        hints, regions = torch.cat([p.hints for p in parts]), torch.cat([p.regions for p in parts], dim=1)
        return replace(parts[0], text=Text.joined([p.text for p in parts], 1), hints=hints, regions=regions)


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
    small_vae: Any = None  # a quick stand-in for the VAE, for pictures that nobody sees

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
        self.features = FeatureStore(self.device)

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

    def quick_schedule(self, count: int, guided_above: float) -> list[Step]:
        """For a second-order solver. Strides shorten towards the end, where fine detail forms (Karras et al. 2022)."""
        alphas = self.scheduler.alphas_cumprod.tolist()
        if count > len(alphas) / 10:  # so many strides would repeat timesteps
            return self.schedule(count)
        timesteps = [
            round(FIRST_TIMESTEP * len(alphas) * (1 - index / count) ** STRIDE_POWER) for index in range(count)
        ]
        levels = [alphas[timestep] for timestep in timesteps] + [float(self.scheduler.final_alpha_cumprod)]
        guided = [timestep >= guided_above * len(alphas) for timestep in timesteps]
        # Extrapolating needs two estimates of one kind, and overshoots on the long last stride.
        smooth = [0 < index < count - 1 and guided[index] == guided[index - 1] for index in range(count)]
        return list(map(Step, range(count), timesteps, levels, levels[1:], guided, smooth))

    def embed(self, prompts: Sequence[str]) -> Text:  # [N]
        return self.text(prompts, self.device, self.dtype)

    @torch.no_grad()
    def condition(
        self, text: Text, depths: Tensor, guidance: float, depth_strength: float, regions: Tensor | None = None
    ) -> Conditioning:
        """`text` [G, B] comes from `embed`, and `depths` [B, 1, H, W] from the depth rule."""
        hints = self._embed_hint(depths.expand(-1, 3, -1, -1).to(self.dtype))
        regions = depths.new_ones(1, len(depths), 1, 1, 1) if regions is None else regions
        return Conditioning(text, hints, guidance, depth_strength, regions)

    @torch.no_grad()
    def predict(self, latents: Tensor, step: Step, conditioning: Conditioning, attend: Attend = plain) -> Estimate:
        prompts = len(conditioning.regions)
        text = conditioning.text if step.guided else conditioning.text[-prompts:]
        halves, states = len(text.states), text.states.flatten(0, 1)
        noisy, hints = latents.to(self.dtype).repeat(halves, 1, 1, 1), conditioning.hints.repeat(halves, 1, 1, 1)
        timestep = torch.full((1,), step.timestep, device=self.device)
        down, mid = self.controlnet(noisy, timestep, states, hints, conditioning.depth_strength, return_dict=False)
        try:
            self._attend_by(attend)
            output = self.unet(
                noisy, timestep, states, down_block_additional_residuals=down, mid_block_additional_residual=mid
            )
        finally:
            self._attend_by(plain)
        outputs = output.sample.float().unflatten(0, (halves, -1))
        guided = (outputs[-prompts:] * conditioning.regions).sum(0)
        if halves > prompts:
            guided = outputs[0] + conditioning.guidance * (guided - outputs[0])
        return PREDICTIONS[self.scheduler.config.prediction_type](latents, guided, step.alpha)

    def encode(self, images: Tensor, *, rough: bool = False) -> Tensor:  # [B, 3, H, W] in 0..1 -> [B, C, h, w]
        """The posterior's mean: a sample of it would only add flicker. A `rough` one may use the small VAE."""
        if rough and self.small_vae:
            return self._run_vae(self.small_vae, lambda part: self.small_vae.encode(part).latents, 2 * images - 1, 1)
        latents = self._run_vae(self.vae, lambda part: self.vae.encode(part).latent_dist.mean, 2 * images - 1, 1)
        return latents * float(self.vae.config.scaling_factor)

    def decode(self, latents: Tensor, *, rough: bool = False) -> Tensor:  # [B, C, h, w] -> [B, 3, H, W] in 0..1
        if not latents.isfinite().all():
            raise MeshreelError(f"{self.name} gave NaN or infinity in {self.dtype}. Its weights may be damaged.")
        vae = (rough and self.small_vae) or self.vae
        images = self._run_vae(
            vae, lambda part: vae.decode(part).sample, latents / vae.config.scaling_factor, self.vae_factor
        )
        return (images / 2 + 0.5).clamp(0, 1)

    def _attend_by(self, attend: Attend) -> None:
        for processor in self._processors:
            processor.attend = attend

    @torch.no_grad()
    def _run_vae(self, vae: Any, run: Callable[[Tensor], Tensor], batch: Tensor, upscale: int) -> Tensor:
        count = max(1, VAE_PIXELS.get(self.device.type, VAE_PIXELS["other"]) // (batch[0, 0].numel() * upscale**2))
        result = torch.cat([run(part.to(vae.dtype)).float() for part in batch.split(count)])
        if result.isfinite().all():
            return result
        if vae.dtype == torch.float32:
            raise MeshreelError(f"The VAE of {self.name} gave NaN or infinity. Its weights may be damaged.")
        log.warning("The VAE of %s overflows in half precision, so it now runs in float32.", self.name)
        vae.float()
        return self._run_vae(vae, run, batch, upscale)
