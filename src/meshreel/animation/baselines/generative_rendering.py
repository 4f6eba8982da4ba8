"""Generative Rendering (Cai et al., CVPR 2024; section 4.2.1 of the thesis). Its frames depend on each other."""

import random
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.animation.correspondence import Tokens, correspond, even_weights, surface_tokens
from meshreel.animation.stage_two import Frames, StageTwo
from meshreel.diffusion.attention import Correspondence, Injector, Recorder
from meshreel.diffusion.model import Conditioning
from meshreel.diffusion.sampling import Estimate, Step, from_clean, joined, sample
from meshreel.geometry.fragments import project
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.tensors import alpha_of

KEYFRAMES = 3
# A frame with less background than this share has no statistics to go by.
LEAST_BACKGROUND = 0.1


def generative_rendering_frames(stage: StageTwo, numbers: Sequence[int]) -> Frames:
    """G-buffers are made again when they are needed, since those of a whole clip would not fit in memory."""
    model, steps = stage.model, stage.steps
    tokens, conditionings, backgrounds = [], [], []
    for gbuffer in map(stage.rasterise, numbers):
        tokens.append(surface_tokens(gbuffer, model.level_sizes(gbuffer.size)))
        backgrounds.append(background_cells(gbuffer, model.vae_factor).to(model.device))
        conditionings.append(stage.conditioner([gbuffer]))

    def noise(draw: str) -> Tensor:
        return torch.stack([stage.noise(number, stage.rasterise(number), draw) for number in numbers])

    def estimate(latents: Tensor, step: Step) -> Estimate:
        stage.progress("Steps", step.number, len(steps))
        keys = choose_keyframes(len(numbers), stage.config.seed, step)
        gbuffers = [stage.rasterise(numbers[key]) for key in keys]
        recorder = Recorder(len(keys))
        model.predict(latents[keys], step, Conditioning.joined([conditionings[key] for key in keys]), recorder)
        features = dict(enumerate(recorder.features))

        def predict(rows: slice) -> Estimate:
            maps = [feature_texture(frame, gbuffers, model.device) for frame in tokens[rows]]
            injector = Injector(features, [tuple(features)] * len(maps), maps, stage.config.consistency)
            return model.predict(latents[rows], step, Conditioning.joined(conditionings[rows]), injector)

        clean = joined(list(stage.batches.map(predict, len(numbers)))).clean
        return from_clean(latents, normalise(clean, torch.stack(backgrounds)), step.alpha)

    latents = sample(noise, steps, estimate)
    stage.progress("Steps", len(steps), len(steps))
    for number, latent in zip(numbers, latents, strict=True):
        yield stage.whole_frame(number, stage.rasterise(number), model.decode(latent[None])[0])


def choose_keyframes(frames: int, seed: int, step: Step) -> list[int]:
    return random.Random(f"{seed} keyframes {step.number}").sample(range(frames), min(KEYFRAMES, frames))


def feature_texture(frame: Tokens, keyframes: Sequence[GBuffer], device: torch.device) -> dict[int, Correspondence]:
    """Half of a texel comes from the first keyframe that sees it, which is sharp, and half from all that do."""
    projections = [project(gbuffer, frame.points) for gbuffer in keyframes]
    seen = torch.stack([projection.visible for projection in projections])
    weights = ((seen & (seen.cumsum(0) == 1)) + even_weights(seen)) / 2
    coordinates = [projection.coordinates for projection in projections]
    return correspond(frame, coordinates, weights, [frame.levels] * len(seen), device)


def background_cells(gbuffer: GBuffer, vae_factor: int) -> Tensor:  # [1, h, w]
    """1 where neither a latent pixel nor its neighbours show surface."""
    return (F.max_pool2d(F.max_pool2d(alpha_of(gbuffer), vae_factor), 3, stride=1, padding=1) == 0).float()


def normalise(latents: Tensor, background: Tensor) -> Tensor:  # [N, C, h, w], [N, 1, h, w]
    """Give each frame's background the mean and deviation of the first's, so that colours do not drift."""
    weights = background / background.sum((2, 3), keepdim=True).clamp(min=1)
    mean = (weights * latents).sum((2, 3), keepdim=True)
    deviation = (weights * (latents - mean).square()).sum((2, 3), keepdim=True).sqrt()
    # A plain background's deviation is all but 0, and the ratio of two such would rescale the subject at random.
    floor = latents[:1].std((2, 3), keepdim=True)
    matched = (latents - mean) * (deviation[:1].hypot(floor) / deviation.hypot(floor)) + mean[:1]
    enough = background.mean((1, 2, 3), keepdim=True) >= LEAST_BACKGROUND
    return torch.where(enough & enough[:1], matched, latents)
