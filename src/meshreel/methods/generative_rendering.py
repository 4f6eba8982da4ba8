"""Generative Rendering (Cai et al., CVPR 2024; section 4.2.1 of the thesis). Its frames depend on each other."""

import random
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.diffusion.attention import Correspondence, Injector, Recorder
from meshreel.diffusion.ddim import Estimate, Step, from_clean, joined, sample
from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.view import View
from meshreel.geometry.visibility import sight
from meshreel.methods.batches import Batches
from meshreel.methods.composing import Composer
from meshreel.methods.correspondence import Tokens, correspond, even_shares, surface_tokens
from meshreel.methods.prompting import Prompter
from meshreel.progress import Progress

KEYFRAMES = 3
# A frame with less background than this share has no statistics to go by.
LEAST_BACKGROUND = 0.1


def generative_rendering(
    model: Model,
    composer: Composer,
    prompter: Prompter,
    steps: Sequence[Step],
    alpha: float,
    numbers: Sequence[int],
    batches: Batches,
    progress: Progress,
) -> Iterator[Tensor]:
    plan, tokens, conditionings, backgrounds = composer.plan, [], [], []
    for view in map(plan.view, numbers):
        tokens.append(surface_tokens(view, plan.levels))
        backgrounds.append(background_cells(view, model.vae_factor).to(model.device))
        conditionings.append(prompter([view]))

    def estimate(latents: Tensor, step: Step) -> Estimate:
        progress("Steps", step.number, len(steps))
        keys = choose_keyframes(len(numbers), plan.seed, step)
        views, recorder = [plan.view(numbers[key]) for key in keys], Recorder(len(keys))
        model.predict(latents[keys], step, Conditioning.joined([conditionings[key] for key in keys]), recorder)
        features = dict(enumerate(recorder.features))

        def predict(rows: slice) -> Estimate:
            maps = [feature_texture(frame, views, model.device) for frame in tokens[rows]]
            injector = Injector(features, [tuple(features)] * len(maps), maps, alpha)
            return model.predict(latents[rows], step, Conditioning.joined(conditionings[rows]), injector)

        clean = joined(list(batches.map(predict, len(numbers)))).clean
        return from_clean(latents, normalise(clean, torch.stack(backgrounds)), step.alpha)

    latents = sample(lambda draw: torch.stack([plan.noise(plan.view(n), draw) for n in numbers]), steps, estimate)
    progress("Steps", len(steps), len(steps))
    for number, latent in zip(numbers, latents, strict=True):
        yield composer.drawn(number, plan.view(number), model.decode(latent[None])[0])


def choose_keyframes(frames: int, seed: int, step: Step) -> list[int]:
    return random.Random(f"{seed} keyframes {step.number}").sample(range(frames), min(KEYFRAMES, frames))


def feature_texture(frame: Tokens, keyframes: Sequence[View], device: torch.device) -> dict[int, Correspondence]:
    """Half of a texel comes from the first keyframe that sees it, which is sharp, and half from all that do."""
    sightings = [sight(view, frame.points) for view in keyframes]
    seen = torch.stack([sighting.visible for sighting in sightings])
    shares = ((seen & (seen.cumsum(0) == 1)) + even_shares(seen)) / 2
    return correspond(frame, [sighting.places for sighting in sightings], shares, [frame.levels] * len(seen), device)


def background_cells(view: View, vae_factor: int) -> Tensor:  # [1, h, w]
    """1 where neither a latent pixel nor its neighbours show surface."""
    return (F.max_pool2d(F.max_pool2d(view.alpha, vae_factor), 3, stride=1, padding=1) == 0).float()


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
