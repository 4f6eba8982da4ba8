"""Stage 1: TexGen with quality-based writes (section 5.2 of the thesis)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.ddim import Estimate, Step, from_clean, joined, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.atlas import Atlas, unwrap
from meshreel.geometry.images import to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.quality import view_quality, view_scale
from meshreel.geometry.texture import TEXELS_PER_PIXEL
from meshreel.geometry.view import see
from meshreel.methods.appearance import Appearance, Guide, Trajectory
from meshreel.methods.batches import Batches
from meshreel.methods.canvas import Canvas
from meshreel.methods.placement import frame_heights_per_unit
from meshreel.methods.prompting import Prompter
from meshreel.progress import Progress, silent
from meshreel.scene.scene import Viewpoint

# The surface has at most as many texels as this many source views have pixels: about 4096 on a side for SD 1.5.
MOST_TEXTURE_PICTURES = 36


def source_atlas(sources: Sequence[Viewpoint], side: int, progress: Progress = silent) -> Atlas:
    """Fine enough for the closest of these views, when they are `side` pixels high."""
    poses = list(dict.fromkeys(source.pose for source in sources))
    density = TEXELS_PER_PIXEL * side * max(map(frame_heights_per_unit, sources))
    return unwrap(poses, density, MOST_TEXTURE_PICTURES * side**2, progress)


def enlarged_atlas(atlas: Atlas, sources: Sequence[Viewpoint], side: int) -> Atlas:
    """The same layout, with enough texels for these further views."""
    uvs, views = torch.tensor(atlas.uvs), (see(source, (64, 64), torch.device("cpu")) for source in sources)
    finest = side / 64 * max(view_scale(view_quality(view, uvs, view.fragments.points)) for view in views)
    wanted = min(TEXELS_PER_PIXEL * finest, side * math.sqrt(2 * MOST_TEXTURE_PICTURES)) / math.sqrt(
        math.prod(atlas.size)
    )
    factor = max(1, round(wanted))  # a whole one, which resamples the old texels evenly
    return Atlas(atlas.uvs, (atlas.size[0] * factor, atlas.size[1] * factor))


def source_noise(model: Model, seed: int, views: range) -> Callable[[str], Tensor]:
    size, channels = model.level_sizes((model.native_size, model.native_size))[0], model.latent_channels
    return lambda draw: torch.stack(
        [screen_noise(f"{seed} source {v}{draw}", size, channels, model.device) for v in views]
    )


def make_appearance(
    model: Model,
    sources: Sequence[Viewpoint],
    atlas: Atlas,
    guide: Guide,
    face_parts: NDArray[np.uint8],
    steps: Sequence[Step],
    seed: int,
    batches: Batches,
    progress: Progress,
) -> Appearance:
    size = (model.native_size, model.native_size)
    latent_size = model.level_sizes(size)[0]
    views = [see(source, size, model.geometry_device) for source in sources]
    canvas = Canvas(sources, views, atlas, latent_size)

    conditioning = Prompter(model, guide, torch.tensor(face_parts, device=views[0].corners.device).long())(views)
    noise = source_noise(model, seed, range(len(views)))
    history: list[Estimate] = []

    def encode(indices: Sequence[int]) -> Tensor:
        return model.encode(torch.stack([canvas.render(index) for index in indices]).to(model.device))

    def sweep(latents: Tensor, step: Step) -> tuple[Tensor, Estimate]:
        """Paint view after view. Returns the latents as the texture changed them, and the first view's estimate."""
        latents, recorder = latents.clone(), Recorder()
        first = model.predict(latents[:1], step, conditioning[:1], recorder)
        canvas.write(0, model.decode(first.clean)[0])
        for index in range(1, len(views)):
            progress("Look", step.number * len(views) + index, len(steps) * len(views))
            one = slice(index, index + 1)
            # The view keeps its own noise, as DDIM does. New noise at each step would average its detail away.
            known = Estimate(encode([index]), (history[-1].noise if history else noise(""))[one]).at(step.alpha)
            latents[one] = torch.where(canvas.maps[index].fresh.to(model.device), latents[one], known)
            estimate = model.predict(latents[one], step, conditioning[one], Injector({0: recorder.features[0]}, [(0,)]))
            canvas.write(index, model.decode(estimate.clean)[0])
        return latents, first

    def estimate(latents: Tensor, step: Step) -> Estimate:
        latents, first = sweep(latents, step)
        # The model's own estimate gives way to the texture's. Whichever has no share is not computed.
        share = step.number / (len(steps) - 1) if len(steps) > 1 else 1.0
        shares = []
        if share < 1:
            rest = batches.map(lambda rows: model.predict(latents[rows], step, conditioning[rows]), len(views), 1)
            shares.append(joined([first, *rest]))
        if share > 0:
            shares.append(from_clean(latents, encode(range(len(views))), step.alpha))
        history.append(shares[0].lerp(shares[-1], share))
        progress("Look", (step.number + 1) * len(views), len(steps) * len(views))
        return history[-1]

    progress("Look", 0, len(steps) * len(views))
    sample(noise, steps, estimate)
    texture, backdrop, sides = to_bytes(canvas.texture), to_bytes(canvas.backdrop), ("",) * len(sources)
    return Appearance(guide, atlas, texture, backdrop, tuple(sources), Trajectory.of(steps, history), sides, face_parts)
