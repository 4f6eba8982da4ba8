"""The distant surroundings, painted once."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.diffusion.ddim import Estimate, Step, from_clean, joined, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.images import from_bytes, resize, to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.methods.appearance import Appearance, Guide, Surroundings
from meshreel.methods.batches import Batches
from meshreel.methods.prompting import Prompter
from meshreel.progress import Progress

# The strip is this many of the model's pictures wide, and is drawn in this many overlapping ones.
PICTURES, WINDOWS = 3, 4
# The share of the schedule that turns a blur into a picture: img2img's default, and Stable Diffusion's own example.
DENOISE = 0.8
# Added to the prompt, as a source view's side is.
DISTANCE = "distant scenery"
# This share of a window's side counts for nothing at each end, where a model draws the edge of a picture.
BORDER = 1 / 16
# The windows move by this share of the strip at each step, so that no seam stays in one place.
GOLDEN_SHIFT = 0.382


def paint_surroundings(
    model: Model,
    appearance: Appearance,
    guide: Guide,
    steps: Sequence[Step],
    seed: int,
    batches: Batches,
    progress: Progress,
) -> Surroundings:
    """A closed strip with empty depth, by MultiDiffusion (Bar-Tal et al. 2023) over windows of the native size.

    It starts from what the model put behind the look's first view, which keeps the light of the subject.
    """
    side = model.native_size
    cells = side // model.vae_factor
    width = PICTURES * cells
    backdrop = resize(from_bytes(appearance.backdrop, model.geometry_device), (side, side)).to(model.device)
    mirrored = torch.cat(model.encode(torch.stack([backdrop, backdrop.flip(2)])).unbind(), dim=2)
    start = F.interpolate(mirrored[None], (cells, width), mode="bilinear")
    prompter = Prompter(model, replace(guide, parts=(), reference=None), sides=[DISTANCE])
    conditioning = prompter.for_depths(torch.zeros(WINDOWS, 1, side, side), [DISTANCE] * WINDOWS)
    lefts = [window * width // WINDOWS for window in range(WINDOWS)]

    def noise(draw: str) -> Tensor:
        return screen_noise(f"{seed} surroundings{draw}", (width, cells), model.latent_channels, model.device)[None]

    def estimate(latents: Tensor, step: Step) -> Estimate:
        progress("Background", step.number - steps[0].number, len(steps))
        shifted = [left + round(GOLDEN_SHIFT * width * step.number) for left in lefts]
        windows = _cut(latents, shifted, cells)
        parts = batches.map(lambda rows: model.predict(windows[rows], step, conditioning[rows]), WINDOWS)
        return from_clean(latents, _merge(joined(list(parts)).clean, shifted, width), step.alpha)

    pictures = model.decode(_cut(sample(noise, steps, estimate, start), lefts, cells))
    strip = _merge(pictures, [left * model.vae_factor for left in lefts], PICTURES * side)[0]
    progress("Background", len(steps), len(steps))
    return Surroundings(to_bytes(strip), math.asin(appearance.sources[0].camera.forward[1]))


def _cut(strip: Tensor, lefts: Sequence[int], side: int) -> Tensor:  # [1, C, h, W] -> [N, C, h, side]
    return torch.cat([strip.roll(-left, 3)[..., :side] for left in lefts])


def _merge(windows: Tensor, lefts: Sequence[int], width: int) -> Tensor:  # [N, C, h, w] -> [1, C, h, width]
    """A weighted mean, where a window's weight falls linearly towards its sides."""
    side = windows.shape[3]
    columns = torch.arange(side, device=windows.device) + 0.5
    tent = (torch.minimum(columns, side - columns) - BORDER * side).clamp(min=1e-4)

    def total(parts: Sequence[Tensor]) -> Tensor:
        placed = [F.pad(part, (0, width - side)).roll(left, -1) for part, left in zip(parts, lefts, strict=True)]
        return torch.stack(placed).sum(0)

    return (total((windows * tent).unbind()) / total([tent] * len(lefts)))[None]
