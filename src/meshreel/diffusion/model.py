"""The one interface to a depth-conditioned latent diffusion model. Latents and pictures cross it in float32."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from diffusers.models.embeddings import get_timestep_embedding
from torch import Tensor, nn

from meshreel.config.options import DEFAULT_GUIDANCE
from meshreel.diffusion.attention import Attend, Injector, Processor, plain
from meshreel.diffusion.compiling import check_compiler, compile_blocks, compiling, uncompile_blocks
from meshreel.diffusion.devices import Networks, geometry_device, is_resident, offload
from meshreel.diffusion.distilled import Distilled
from meshreel.diffusion.ip_adapter import IpAdapter
from meshreel.diffusion.recovery import Relieve, retry
from meshreel.diffusion.sampling import PREDICTIONS, Estimate, Step, joined
from meshreel.diffusion.schedules import ddim_steps
from meshreel.diffusion.sliced_attention import safe_attention
from meshreel.diffusion.store import FeatureStore
from meshreel.diffusion.text import Text, TextEncoder
from meshreel.diffusion.vae import VaeRunner
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Conditioning:
    """What B pictures are denoised under. There are G CFG branches: the negative, if guided, and one for each text."""

    text: Text  # [G, B]
    hints: Tensor  # [B, C, h, w]: depth images, already through the ControlNet's input layers
    guidance: float
    depth_strength: float
    regions: Tensor  # [prompts, B, 1, h, w], or of size 1 x 1: each prompt's share of each place
    reference_strength: float = 0.0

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


@dataclass(eq=False, repr=False, kw_only=True)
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
    device: torch.device
    dtype: torch.dtype
    words: Mapping[str, Sequence[str]]  # all that a small model understands
    small_vae: Any  # a quick stand-in for the VAE, for pictures that nobody sees
    distilled: Distilled | None
    ip_adapter: IpAdapter | None
    extras: Mapping[str, Any]  # the other options that made it, for a look to remember
    is_large: bool
    stamp: str  # changes when its files do

    def __post_init__(self) -> None:
        # Of each of the decoder's transformers, the last block takes features: what it adds reaches the picture most
        # directly. That is all 9 of SD 1.5's, and 6 of SDXL's 36.
        stacks = [
            part.transformer_blocks for part in self.unet.up_blocks.modules() if hasattr(part, "transformer_blocks")
        ]
        layers = [stack[-1].attn1 for stack in stacks if not stack[-1].only_cross_attention]
        self._processors = [Processor(number) for number in range(len(layers))]
        for layer, processor in zip(layers, self._processors, strict=True):
            layer.set_processor(processor)
        self._image_processors = [part for part in self.unet.attn_processors.values() if hasattr(part, "to_k_ip")]
        # A picture's hint is the same at every step, so its layers run once, ahead of the ControlNet.
        self._embed_hint, self.controlnet.controlnet_cond_embedding = (
            self.controlnet.controlnet_cond_embedding,
            nn.Identity(),
        )
        self.controlnet.register_to_config(controlnet_conditioning_channel_order="rgb")
        self.features = FeatureStore(self.device)
        self.geometry_device = geometry_device(self.device)
        self._vae_runner = VaeRunner(self.name, self.device, self.vae_factor, self.native_size)
        self._most_cells = math.inf  # latent pixels in one pass, until memory runs out
        self._is_compiled = False

    @property
    def networks(self) -> Networks:
        small = [self._embed_hint, *filter(None, [self.small_vae])]
        return Networks(small, self.vae, self.unet, self.controlnet, self.text.encoders)

    def compile(self) -> None:
        """Fuses the blocks that repeat, in the networks that stay on the device. The first passes then take minutes."""
        check_compiler(self.device)
        if not self._is_compiled:
            compile_blocks([network for network in (self.unet, self.controlnet) if is_resident(network, self.device)])
            self._is_compiled = True

    def recover[Result](self, work: Callable[[], Result]) -> Result:
        """For `work` that also takes memory outside the networks. It starts again each time that room is made, and so
        reads `geometry_device` anew."""
        return retry(work, self.features.give_way, self._move_geometry, self._offload)

    @property
    def identity(self) -> str:
        """Equal for models that give the same pictures."""
        return repr((self.name, self.controlnet_name, self.extras, self.dtype, self.stamp))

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
        return ddim_steps(self.scheduler, count)

    def embed(self, prompts: Sequence[str]) -> Text:  # [N]
        return self._run(lambda: self.text(prompts, self.device, self.dtype))

    @torch.no_grad()
    def condition(
        self, text: Text, depths: Tensor, guidance: float, depth_strength: float, regions: Tensor | None = None
    ) -> Conditioning:
        """`text` [G, B] comes from `embed`, and `depths` [B, 1, H, W] from the depth rule."""
        images = depths.expand(-1, 3, -1, -1)
        cells = depths[0].numel() // self.vae_factor**2
        hints = torch.cat(
            self._in_parts(lambda rows: self._embed_hint(images[rows].to(self.dtype)), len(depths), cells)
        )
        regions = depths.new_ones(1, len(depths), 1, 1, 1) if regions is None else regions
        return Conditioning(text, hints, guidance, depth_strength, regions)

    @torch.no_grad()
    def predict(self, latents: Tensor, step: Step, conditioning: Conditioning, attend: Attend = plain) -> Estimate:
        def part(rows: slice) -> Estimate:
            own = attend[rows] if isinstance(attend, Injector) else attend
            with compiling() if self._is_compiled else nullcontext():
                return self._predict(latents[rows], step, conditioning[rows], own)

        if attend is plain or isinstance(attend, Injector):
            return joined(self._in_parts(part, len(latents), latents[0, 0].numel()))
        return self._run(lambda: part(slice(None)))  # the pictures may attend to each other

    def _predict(self, latents: Tensor, step: Step, conditioning: Conditioning, attend: Attend) -> Estimate:
        prompts = len(conditioning.regions)
        text = conditioning.text if step.guided else conditioning.text[-prompts:]
        branches, text = len(text.states), text.map(lambda part: part.flatten(0, 1))
        noisy, hints = latents.to(self.dtype).repeat(branches, 1, 1, 1), conditioning.hints.repeat(branches, 1, 1, 1)
        timestep, added = torch.full((1,), step.timestep, device=self.device), self._added(text, latents)
        down, mid = self.controlnet(
            noisy, timestep, text.states, hints, conditioning.depth_strength, added_cond_kwargs=added, return_dict=False
        )
        for processor in self._image_processors:
            processor.scale = [conditioning.reference_strength]
        residuals = {"down_block_additional_residuals": down, "mid_block_additional_residual": mid}
        try:
            self._attend_by(attend)
            output = self.unet(
                noisy,
                timestep,
                text.states,
                timestep_cond=self._guidance_embedding(),
                added_cond_kwargs=added,
                **residuals,
            ).sample
        finally:
            self._attend_by(plain)
        if not output.isfinite().all():
            suspects = {
                "text encoder": [text.states],
                "input": [latents],
                "ControlNet": [*down, mid],
                "U-Net": [output],
            }
            cause = next(name for name, parts in suspects.items() if not all(part.isfinite().all() for part in parts))
            remedy = "Its weights may be damaged" if self.dtype == torch.float32 else "Try --precision float32"
            raise MeshreelError(
                f"The {cause} of {self.name} gave NaN or infinity.\n"
                f"{remedy}{', or lower the weights of --lora' * ('lora' in self.extras)}."
            )
        outputs = output.float().unflatten(0, (branches, -1))
        guided = (outputs[-prompts:] * conditioning.regions).sum(0)
        if branches > prompts:
            guided = outputs[0] + conditioning.guidance * (guided - outputs[0])
        return PREDICTIONS[self.scheduler.config.prediction_type](latents, guided, step.alpha)

    def encode(self, images: Tensor, *, tiny: bool = False) -> Tensor:  # [B, 3, H, W] in 0..1 -> [B, C, h, w]
        """The posterior's mean: a sample of it would only add flicker. With `tiny`, by the tiny VAE if there is one."""
        vae = (tiny and self.small_vae) or self.vae

        def run(part: Tensor) -> Tensor:
            output = vae.encode((2 * part - 1).to(vae.dtype))
            return output.latent_dist.mean.float() * vae.config.scaling_factor if vae is self.vae else output.latents

        return self._run_vae(vae, run, images, 1)

    def decode(self, latents: Tensor, *, tiny: bool = False) -> Tensor:  # [B, C, h, w] -> [B, 3, H, W] in 0..1
        vae = (tiny and self.small_vae) or self.vae

        def run(part: Tensor) -> Tensor:
            if not part.isfinite().all():
                raise MeshreelError(
                    f"The latents of {self.name} hold NaN or infinity. Try another --guidance or --steps."
                )
            return vae.decode((part / vae.config.scaling_factor).to(vae.dtype)).sample.float() / 2 + 0.5

        return self._run_vae(vae, run, latents, self.vae_factor).clamp_(0, 1)

    def _added(self, text: Text, latents: Tensor) -> dict[str, Any]:
        added: dict[str, Any] = {}
        if text.pooled is not None:  # SDXL is told the picture's size, and that it is not a crop
            height, width = (side * self.vae_factor for side in latents.shape[2:])
            sizes = text.pooled.new_tensor([[height, width, 0, 0, height, width]])
            added |= {"text_embeds": text.pooled, "time_ids": sizes.expand(len(text.pooled), -1)}
        if self.ip_adapter:
            added["image_embeds"] = [(self._no_image(text) if text.image is None else text.image)[:, None]]
        return added

    def _no_image(self, text: Text) -> Tensor:
        (projection,) = self.unet.encoder_hid_proj.image_projection_layers
        patches = hasattr(projection, "proj_in")
        width = (projection.proj_in if patches else projection.image_embeds).in_features
        return text.states.new_zeros(len(text.states), *[1] * patches, width)

    def _guidance_embedding(self) -> Tensor | None:
        """A whole latent consistency model takes its guidance as an input."""
        if width := self.unet.config.time_cond_proj_dim:
            scale = torch.full((1,), 1000 * (DEFAULT_GUIDANCE - 1), device=self.device)
            return get_timestep_embedding(scale, width).to(self.dtype)
        return None

    def _attend_by(self, attend: Attend) -> None:
        for processor in self._processors:
            processor.attend = attend

    def _run_vae(self, vae: Any, run: Callable[[Tensor], Tensor], batch: Tensor, upscale: int) -> Tensor:
        return self._vae_runner(vae, run, batch, upscale, self.features.give_way, self._offload)

    def _run[Result](self, work: Callable[[], Result], *remedies: Relieve) -> Result:
        """Work for a network. If memory runs out, its own `remedies` come first."""
        with safe_attention(self.device):
            return retry(work, *remedies, self.features.give_way, self._offload)

    def _in_parts[Result](self, work: Callable[[slice], Result], pictures: int, cells: int) -> list[Result]:
        """For pictures of `cells` latent pixels: all at once, or as many at a time as memory has allowed."""

        def size() -> int:
            return max(1, int(min(pictures, self._most_cells / cells)))

        def halve(on_host: bool) -> bool:
            if size() == 1:
                return False
            self._most_cells = size() // 2 * cells
            log.warning("Memory ran out, so the networks now take a batch of %d at a time.", size())
            return True

        return self._run(lambda: [work(slice(row, row + size())) for row in range(0, pictures, size())], halve)

    def _offload(self, on_host: bool) -> bool:
        """Takes the network that is missed least off the GPU."""
        if on_host or self.device.type == "cpu":
            return False
        names = dict.fromkeys(self.text.encoders, "text encoder") | {self.controlnet: "ControlNet", self.unet: "U-Net"}
        for network, name in names.items():
            if is_resident(network, self.device):
                log.warning("Memory ran out, so the %s leaves the GPU, which is slower.", name)
                uncompile_blocks([network])
                offload(network, self.networks, self.device)
                return True
        return False

    def _move_geometry(self, on_host: bool) -> bool:
        if on_host or self.geometry_device.type == "cpu":
            return False
        log.warning("Memory ran out, so the CPU now does the rasterising, which is slower.")
        self.geometry_device = torch.device("cpu")
        return True
