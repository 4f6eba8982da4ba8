"""A transformer model whose weights are loaded: places them, and draws with them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from meshreel.diffusion.closed.families import Family
from meshreel.diffusion.closed.pipelines import calls
from meshreel.diffusion.closed.pipelines.placement import Placement
from meshreel.diffusion.closed.request import ImageRequest, Picture
from meshreel.diffusion.devices import VAE_TILE, tile_vae
from meshreel.diffusion.emphasis import weighted
from meshreel.diffusion.recovery import retry
from meshreel.diffusion.sliced_attention import safe_attention
from meshreel.errors import MeshreelError

# In the order of their claim to a GPU. The text encoder runs once for each prompt, and the others at every step.
NETWORKS = ("vae", "transformer", "controlnet", "text_encoder")
KEPT_PROMPTS = 16
# What the pipelines take. klein's refuses a smaller or a longer picture.
MULTIPLE = 16
LEAST_SIDE = 64
MOST_ASPECT = 8


class Drawing:
    def __init__(self, family: Family, components: dict[str, Any], device: torch.device, room: float) -> None:
        """`room` is how many bytes of weights the device may hold."""
        networks = [components[name] for name in NETWORKS if name in components]
        self.placement = retry(lambda: Placement(networks, device, room))
        self._family = family
        self._device = device
        self.components = components
        self._prompts: dict[str, Any] = {}

    @torch.no_grad()
    def draw(self, request: ImageRequest) -> Picture:
        size = fitting_size(request.size, self._family.most_pixels)
        pictures = {name: _resized(getattr(request, name), size) for name in ("image", "depth", "normal", "mask")}
        fitted = replace(
            request,
            **pictures,  # type: ignore[arg-type]
            prompt="".join(text for text, _ in weighted(request.prompt)).replace("BREAK", "\n"),
            steps=request.steps or self._family.steps,
            depth_strength=self._family.depth_strength if request.depth_strength is None else request.depth_strength,
        )
        call = getattr(calls, self._family.draw)
        with safe_attention(self._device):
            drawn = retry(
                lambda: call(calls.Components(self.components, self._encode), fitted),
                self.placement.make_room,
                self._tile,
            )
        if not np.isfinite(drawn).all():
            raise MeshreelError(
                f"{self._family.title} overflowed. Give --precision bfloat16, or lower a LoRA's weight."
            )
        return _resized((drawn * 255).round().astype(np.uint8), request.size)

    def _encode(self, text: str, encode: Callable[[str], Any]) -> Any:
        self._prompts[text] = self._prompts.pop(text, None) or encode(text)
        if len(self._prompts) > KEPT_PROMPTS:
            del self._prompts[next(iter(self._prompts))]
        return self._prompts[text]

    def _tile(self, on_host: bool) -> bool:
        vae = self.components["vae"]
        if vae.use_tiling:
            return False
        tile_vae(vae, VAE_TILE)
        return True


def fitting_size(size: tuple[int, int], most_pixels: int) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(most_pixels / math.prod(size)))
    longest = MOST_ASPECT * MULTIPLE * int(math.sqrt(most_pixels / MOST_ASPECT) / MULTIPLE)
    sides = [MULTIPLE * int(min(side * scale, longest) / MULTIPLE) for side in size]
    least = max(LEAST_SIDE, MULTIPLE * math.ceil(max(sides) / MOST_ASPECT / MULTIPLE))
    return max(sides[0], least), max(sides[1], least)


def _resized(picture: Picture, size: tuple[int, int]) -> Picture:
    method = Image.Resampling.LANCZOS if picture.ndim == 3 else Image.Resampling.NEAREST
    return np.array(Image.fromarray(picture).resize(size, method))
