"""The project's one denoising loop: DDIM with eta 0 and two variations on it, over explicit pairs of noise levels."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor


class Step(NamedTuple):
    number: int  # in the whole schedule
    timestep: int
    level: float  # the timestep's share of all
    alpha: float  # cumulative, at this step
    next_alpha: float
    guided: bool = True
    second_order: bool = False
    renoises: float = 0.0  # the share of its noise's variance that is drawn anew: all for an LCM, some for TCD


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
    if steps[-1].timestep <= 1:  # DDIM's own schedule, on which the thesis counts steps
        return steps[math.floor(round((len(steps) - 1) * (1 - denoise), 9)) :]
    return steps[min(steps, key=lambda step: abs(step.level - denoise)).number :]


def sample(
    noise: Callable[[str], Tensor],
    steps: Sequence[Step],
    estimate: Callable[[Tensor, Step], Estimate],
    start: Tensor | None = None,
) -> Tensor:
    """From noise, or from a clean `start` under noise. `noise` takes the name of a draw: at first, none."""
    latents, previous = noise("") if start is None else Estimate(start, noise("")).at(steps[0].alpha), None
    for step in steps:
        now = ahead = estimate(latents, step)
        if previous and step.second_order:  # DPM-Solver++(2M), Lu et al. 2022, algorithm 2
            share = _log_snr(step.next_alpha) - _log_snr(step.alpha), _log_snr(step.alpha) - _log_snr(previous[0])
            ahead = now.lerp(from_clean(latents, previous[1], step.alpha), -share[0] / share[1] / 2)
        if step.renoises:
            kept = math.sqrt(1 - step.renoises) * now.noise
            ahead = Estimate(now.clean, kept + math.sqrt(step.renoises) * noise(f" step {step.number}"))
        latents, previous = ahead.at(step.next_alpha), (step.alpha, now.clean)
    return latents


def _log_snr(alpha: float) -> float:
    return math.log(alpha / (1 - alpha))
