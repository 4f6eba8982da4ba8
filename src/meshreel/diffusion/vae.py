"""Runs a VAE within the memory that there is, and in a precision that it can bear."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from meshreel.diffusion.devices import tile_vae
from meshreel.diffusion.recovery import Relieve, retry
from meshreel.diffusion.sliced_attention import safe_attention
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

# The VAE's activations are the largest of all, so it takes about this many pixels at a time.
VAE_PIXELS = {"cpu": 2 * 128 * 128, "other": 512 * 512}
# Tiles overlap by a quarter, which must be a whole number of latent pixels.
TILE_GRAIN = 4


class VaeRunner:
    """For the VAEs of one model. What it has had to give up for memory's sake, it does not try again."""

    def __init__(self, name: str, device: torch.device, factor: int, native_size: int) -> None:
        self._name = name
        self._device = device
        self._pixels = VAE_PIXELS.get(device.type, VAE_PIXELS["other"])
        grain = TILE_GRAIN * factor
        self._tiles = [grain * max(1, native_size // (grain * parts)) for parts in (1, 2, 4)]
        self._overflowing: list[Any] = []

    @torch.no_grad()
    def __call__(
        self, vae: Any, run: Callable[[Tensor], Tensor], batch: Tensor, upscale: int, drop: Relieve, offload: Relieve
    ) -> Tensor:
        """`batch` is `upscale` times smaller than its pictures. `drop` frees caches, and `offload` other networks."""
        height, width = (side * upscale for side in batch.shape[2:])

        def count() -> int:
            return max(1, min(len(batch), self._pixels // (height * width)))

        def work() -> Tensor | None:
            """None if it overflows."""
            if vae in self._overflowing:  # in here, since the wider weights may not fit either
                vae.float()
            with safe_attention(self._device):
                output = torch.cat([run(part).float() for part in batch.split(count())])
            return output if output.isfinite().all() else None

        def fewer(on_host: bool) -> bool:
            if count() == 1:
                return False
            self._pixels = count() // 2 * height * width
            return True

        def tiles(sides: list[int]) -> Relieve:
            return lambda on_host: self._tile(vae, max(height, width), sides)

        # Each tile is normalised by itself, which shows in the smallest. So those come last.
        remedies = fewer, drop, tiles(self._tiles[:-1]), offload, tiles(self._tiles)
        while (result := retry(work, *remedies)) is None:
            if vae.dtype == torch.float32:
                raise MeshreelError(f"The VAE of {self._name} gave NaN or infinity. Its weights may be damaged.")
            log.warning("The VAE of %s overflows in half precision, so it now runs in float32.", self._name)
            self._overflowing.append(vae)
        return result

    def _tile(self, vae: Any, longest: int, sides: list[int]) -> bool:
        """Takes the largest of `sides` that is less than what has just failed."""
        if not hasattr(vae.decoder, "up_blocks"):  # a small VAE needs less than the U-Net does
            return False
        failed = min(longest, vae.tile_sample_min_size) if vae.use_tiling else longest
        if (side := next((side for side in sides if side < failed), None)) is None:
            return False
        tile_vae(vae, side)
        log.warning("Memory ran out, so the VAE now works in tiles of %d px.", side)
        return True
