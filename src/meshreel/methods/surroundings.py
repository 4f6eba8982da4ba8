"""The distant surroundings, painted once."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.diffusion.ddim import Estimate, Step, from_clean, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.images import from_bytes, resize, to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.methods.appearance import Appearance, Guide, Surroundings
from meshreel.methods.prompting import Prompter

# The strip is this many of the model's pictures wide.
TILES = 3


def paint_surroundings(
    model: Model, appearance: Appearance, guide: Guide, steps: Sequence[Step], seed: int
) -> Surroundings:
    """A strip of nothing near, drawn over what the model put behind the look's first view.

    Starting from that keeps the light that the subject was painted in, and leaves no room for a second subject.
    """
    side, cells, factor = model.native_size, model.native_size // model.vae_factor, model.vae_factor
    margin, backdrop = cells // 8 + 1, from_bytes(appearance.backdrop, model.device)
    pair = (
        model.encode(resize(backdrop, (side, side))[None]),
        model.encode(resize(backdrop.flip(2), (side, side))[None]),
    )
    plain = F.interpolate(torch.cat(pair, dim=3), (cells, TILES * cells), mode="bilinear")
    depth = torch.zeros(1, 1, side, TILES * side + 2 * margin * factor)
    conditioning = Prompter(model, replace(guide, parts=(), reference=None)).for_depths(depth)

    def noise(draw: str) -> Tensor:
        return screen_noise(f"{seed} surroundings{draw}", (TILES * cells, cells), model.latent_channels, model.device)[
            None
        ]

    def wrapped(latents: Tensor) -> Tensor:
        """Each end sees the other, so that they meet."""
        return F.pad(latents, (margin, margin, 0, 0), "circular")

    def estimate(latents: Tensor, step: Step) -> Estimate:
        # The ends lie elsewhere at each step.
        shift = round(0.382 * TILES * cells * step.number)
        clean = model.predict(wrapped(latents.roll(shift, 3)), step, conditioning).clean
        return from_clean(latents, clean[..., margin:-margin].roll(-shift, 3), step.alpha)

    latents = wrapped(sample(noise, steps, estimate, plain))
    # The VAE takes one tile at a time, for its memory's sake, and neighbours fade into each other.
    tiles = model.decode(torch.cat(latents.unfold(3, cells + 2 * margin, cells).unbind(3)))
    overlap = 2 * margin * factor
    fade = (torch.linspace(-0.5, 1.5, overlap, device=tiles.device)).clamp(0, 1)
    tiles[..., :overlap] = tiles.roll(1, 0)[..., -overlap:].lerp(tiles[..., :overlap], fade)
    strip = torch.cat(tiles[..., :-overlap].unbind(), dim=2)
    return Surroundings(to_bytes(strip), math.asin(appearance.sources[0].camera.forward[1]))
