"""Which noise levels a picture passes through."""

from collections.abc import Sequence
from typing import Any

from meshreel.diffusion.ddim import Step
from meshreel.errors import MeshreelError

# A quick schedule begins at this share of the timesteps, as DDIM's 15 steps do.
FIRST_TIMESTEP, STRIDE_POWER = 0.925, 1.35


def ddim_steps(scheduler: Any, count: int) -> list[Step]:
    """diffusers' DDIM timesteps, each paired with the one that really follows it."""
    most = scheduler.config.num_train_timesteps - scheduler.config.steps_offset
    if count > most:
        raise MeshreelError(f"--steps {count} is too many: this model allows {most}.")
    scheduler.set_timesteps(count)
    return steps_at(scheduler, scheduler.timesteps.tolist()[:count])


def quick_steps(scheduler: Any, count: int, guided_above: float) -> list[Step]:
    """For a second-order solver. Strides shorten towards the end, where fine detail forms (Karras et al. 2022)."""
    total = scheduler.config.num_train_timesteps
    if count > total / 10:  # so many strides would repeat timesteps
        return ddim_steps(scheduler, count)
    # A schedule that ends in pure noise was trained to start there.
    first = total - 1 if scheduler.config.rescale_betas_zero_snr else FIRST_TIMESTEP * total
    steps = steps_at(scheduler, [round(first * (1 - index / count) ** STRIDE_POWER) for index in range(count)])
    guided = [step.level >= guided_above for step in steps]
    # Extrapolating needs two estimates of one kind, and overshoots on the long last stride.
    smooth = [0 < i < count - 1 and guided[i] == guided[i - 1] and steps[i - 1].alpha > 1e-4 for i in range(count)]
    return [step._replace(guided=g, second_order=s) for step, g, s in zip(steps, guided, smooth, strict=True)]


def steps_at(scheduler: Any, timesteps: Sequence[int]) -> list[Step]:
    alphas = scheduler.alphas_cumprod.tolist()
    levels = [alphas[timestep] for timestep in timesteps] + [float(scheduler.final_alpha_cumprod)]
    return [Step(i, timestep, timestep / len(alphas), levels[i], levels[i + 1]) for i, timestep in enumerate(timesteps)]
