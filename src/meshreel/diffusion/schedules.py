"""Which noise levels a picture passes through."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from meshreel.diffusion.sampling import Step
from meshreel.errors import MeshreelError

# Only DDIM's own schedule goes lower, which is how `last_steps` knows it.
LOWEST_TIMESTEP = 2


def ddim_steps(scheduler: Any, count: int) -> list[Step]:
    """diffusers' DDIM timesteps, each paired with the one that really follows it."""
    most = scheduler.config.num_train_timesteps - scheduler.config.steps_offset
    if count > most:
        raise MeshreelError(f"--steps {count} is too many: this model allows {most}.")
    scheduler.set_timesteps(count)
    return steps_at(scheduler, scheduler.timesteps.tolist()[:count])


def strided_timesteps(scheduler: Any, count: int, first_level: float) -> list[int]:
    """Evenly spaced."""
    total = scheduler.config.num_train_timesteps
    # A schedule that ends in pure noise was trained to start there.
    first = total - 1 if scheduler.config.rescale_betas_zero_snr else min(total - 1, first_level * total)
    return _descending([round(first * (1 - index / count)) for index in range(count)])


def interpolated_timesteps(scheduler: Any, count: int, timesteps: Sequence[int]) -> list[int]:
    """An optimised schedule at another count of steps, linear in log sigma as Align Your Steps prescribes."""
    alphas = scheduler.alphas_cumprod.double().numpy().clip(1e-8)
    log_sigmas = 0.5 * np.log((1 - alphas) / alphas)
    knots = log_sigmas[[*timesteps, 0]]
    wanted = np.interp(np.arange(count) * len(timesteps) / count, np.arange(len(knots)), knots)
    return _descending(np.interp(wanted, log_sigmas, np.arange(len(alphas))).round().astype(int).tolist())


def _descending(timesteps: Sequence[int]) -> list[int]:
    """Rounding can make neighbours equal."""
    result, floor = [], LOWEST_TIMESTEP
    for timestep in reversed(timesteps):
        result.append(max(timestep, floor))
        floor = result[-1] + 1
    return result[::-1]


def solver_steps(scheduler: Any, timesteps: Sequence[int], unguided_below: float = 0.0) -> list[Step]:
    """For DPM-Solver++(2M). `unguided_below` is a share of all timesteps."""
    steps = steps_at(scheduler, timesteps)
    guided = [step.level >= unguided_below for step in steps]
    # Extrapolating needs two estimates of one kind, and overshoots on the long last stride.
    smooth = [
        0 < i < len(steps) - 1 and guided[i] == guided[i - 1] and steps[i - 1].alpha > 1e-4 for i in range(len(steps))
    ]
    return [step._replace(guided=g, second_order=s) for step, g, s in zip(steps, guided, smooth, strict=True)]


def steps_at(scheduler: Any, timesteps: Sequence[int]) -> list[Step]:
    alphas = scheduler.alphas_cumprod.tolist()
    levels = [alphas[timestep] for timestep in timesteps] + [float(scheduler.final_alpha_cumprod)]
    return [Step(i, timestep, timestep / len(alphas), levels[i], levels[i + 1]) for i, timestep in enumerate(timesteps)]
