"""DDIM with eta 0, over explicit pairs of noise levels. This is the project's one denoising loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Step:
    index: int  # in the whole schedule
    timestep: int
    alpha: float  # cumulative, at this step
    next_alpha: float


@dataclass(frozen=True, eq=False)
class Estimate:
    """A noisy latent, split into its clean part and its noise."""

    clean: Tensor  # [B, C, h, w]
    noise: Tensor  # [B, C, h, w]

    def at(self, alpha: float) -> Tensor:
        """The latent at any noise level (eq. 3.1)."""
        return math.sqrt(alpha) * self.clean + math.sqrt(1 - alpha) * self.noise

    def lerp(self, other: Estimate, share: float) -> Estimate:
        return Estimate(self.clean.lerp(other.clean, share), self.noise.lerp(other.noise, share))


def joined(parts: Sequence[Estimate]) -> Estimate:
    return Estimate(torch.cat([part.clean for part in parts]), torch.cat([part.noise for part in parts]))


def from_noise(latents: Tensor, noise: Tensor, alpha: float) -> Estimate:
    return Estimate((latents - math.sqrt(1 - alpha) * noise) / math.sqrt(alpha), noise)


def from_clean(latents: Tensor, clean: Tensor, alpha: float) -> Estimate:
    return Estimate(clean, (latents - math.sqrt(alpha) * clean) / math.sqrt(1 - alpha))


def from_velocity(latents: Tensor, velocity: Tensor, alpha: float) -> Estimate:
    signal, sigma = math.sqrt(alpha), math.sqrt(1 - alpha)
    return Estimate(signal * latents - sigma * velocity, signal * velocity + sigma * latents)


# By the scheduler's `prediction_type`.
PREDICTIONS = {"epsilon": from_noise, "v_prediction": from_velocity, "sample": from_clean}


def last_steps(steps: Sequence[Step], denoise: float) -> Sequence[Step]:
    """The steps that remain when the share T' = 1 - `denoise` is skipped."""
    return steps[math.floor(round((len(steps) - 1) * (1 - denoise), 9)) :]


def sample(latents: Tensor, steps: Sequence[Step], estimate: Callable[[Tensor, Step], Estimate]) -> Tensor:
    for step in steps:
        latents = estimate(latents, step).at(step.next_alpha)
    return latents
