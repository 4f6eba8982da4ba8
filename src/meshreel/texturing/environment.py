"""The distant environment, painted once."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.resolve import Config
from meshreel.diffusion.batches import batches_for
from meshreel.diffusion.families import schedule
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Estimate, Step, from_clean, joined, last_steps, sample
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.tensors import from_bytes, resize, to_bytes
from meshreel.progress import Progress
from meshreel.scene.environment import Environment
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.look import Look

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


def paint_environment(model: Model, look: Look, config: Config, progress: Progress) -> Environment:
    """A closed strip with empty depth, by MultiDiffusion (Bar-Tal et al. 2023) over windows of the native size.

    It starts from what the model put behind the look's first view, which keeps the light of the subject. Under
    another prompt than the look's, it takes the whole schedule.
    """
    side = model.native_size
    steps: Sequence[Step] = schedule(model, config)
    if config.prompt.text == look.prompt:
        steps = last_steps(steps, DENOISE)
    batches = batches_for(model, (side, side), config.batch_size)
    key = f"{look.provenance.seed} surroundings"
    cells = side // model.vae_factor
    width = PICTURES * cells
    backdrop = resize(from_bytes(look.backdrop, model.geometry_device), (side, side)).to(model.device)
    mirrored = torch.cat(model.encode(torch.stack([backdrop, backdrop.flip(2)])).unbind(), dim=2)
    start = F.interpolate(mirrored[None], (cells, width), mode="bilinear")
    conditioner = Conditioner(model, replace(config.prompt, regional_texts=(), reference=None), sides=[DISTANCE])
    conditioning = conditioner.for_depths(torch.zeros(WINDOWS, 1, side, side), [DISTANCE] * WINDOWS)
    lefts = [window * width // WINDOWS for window in range(WINDOWS)]

    def noise(draw: str) -> Tensor:
        return screen_noise(key + draw, (width, cells), model.latent_channels, model.device)[None]

    def estimate(latents: Tensor, step: Step) -> Estimate:
        progress("Background", step.number - steps[0].number, len(steps))
        shifted = [left + round(GOLDEN_SHIFT * width * step.number) for left in lefts]
        windows = _cut(latents, shifted, cells)
        parts = batches.map(lambda rows: model.predict(windows[rows], step, conditioning[rows]), WINDOWS)
        return from_clean(latents, _merge(joined(list(parts)).clean, shifted, width), step.alpha)

    pictures = model.decode(_cut(sample(noise, steps, estimate, start), lefts, cells))
    strip = _merge(pictures, [left * model.vae_factor for left in lefts], PICTURES * side)[0]
    progress("Background", len(steps), len(steps))
    return Environment(to_bytes(strip), math.asin(look.sources[0].camera.forward[1]))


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
