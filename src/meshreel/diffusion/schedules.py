"""Which noise levels a picture passes through."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from diffusers import DDIMScheduler, LCMScheduler

from meshreel.diffusion.ddim import Step
from meshreel.errors import MeshreelError

# A quick schedule begins at this share of the timesteps, as DDIM's 15 steps do.
FIRST_TIMESTEP, STRIDE_POWER = 0.925, 1.35
FEW_STEPS = 4
# Many ordinary LoRAs are called "lightning" or "hyper" something, so a LoRA's name must say more than a model's.
_TRAILING_LORA = r"hyper.?sd|sdxl.?(lightning|turbo)|(lightning|turbo).*\d.?step"
_TRAILING_MODEL = r"lightning|turbo|hyper(?![a-z])|hyper.?sd"
_LCM = r"(?<![a-z])lcm(?![a-z])|lcm.?lora|dmd2"


@dataclass(frozen=True)
class Distilled:
    """A model that was taught to need few steps, and only its own."""

    kind: str  # "lcm" draws new noise at each step, and "trailing" strides evenly from the last timestep
    steps: int = FEW_STEPS
    guided: bool = False


def find_distilled(
    model: str, loras: Sequence[str], scheduler: dict[str, Any], unet: dict[str, Any]
) -> Distilled | None:
    """Nothing in their weights tells, so this goes by their names, as their users do."""
    if unet.get("time_cond_proj_dim") or scheduler.get("_class_name") == "LCMScheduler":
        return Distilled("lcm")
    for name, trailing in [*((lora, _TRAILING_LORA) for lora in loras), (model, _TRAILING_MODEL)]:
        path = PurePath(name)
        stem = path.parent.name if path.stem == "pytorch_lora_weights" else path.name
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", stem).lower()
        if re.search(f"{_LCM}|{trailing}", words):
            count = re.search(r"(\d+).?step", words)
            kind = "lcm" if re.search(_LCM, words) else "trailing"
            return Distilled(kind, int(count[1]) if count else FEW_STEPS, "cfg" in words)
    return None


def ddim_steps(scheduler: Any, count: int) -> list[Step]:
    """diffusers' DDIM timesteps, each paired with the one that really follows it."""
    most = scheduler.config.num_train_timesteps - scheduler.config.steps_offset
    if count > most:
        raise MeshreelError(f"--steps {count} is too many: this model allows {most}.")
    scheduler.set_timesteps(count)
    return _steps(scheduler, scheduler.timesteps.tolist()[:count])


def quick_steps(scheduler: Any, count: int, guided_above: float) -> list[Step]:
    """For a second-order solver. Strides shorten towards the end, where fine detail forms (Karras et al. 2022)."""
    total = scheduler.config.num_train_timesteps
    if count > total / 10:  # so many strides would repeat timesteps
        return ddim_steps(scheduler, count)
    # A schedule that ends in pure noise was trained to start there.
    first = total - 1 if scheduler.config.rescale_betas_zero_snr else FIRST_TIMESTEP * total
    steps = _steps(scheduler, [round(first * (1 - index / count) ** STRIDE_POWER) for index in range(count)])
    guided = [step.level >= guided_above for step in steps]
    # Extrapolating needs two estimates of one kind, and overshoots on the long last stride.
    smooth = [0 < i < count - 1 and guided[i] == guided[i - 1] and steps[i - 1].alpha > 1e-4 for i in range(count)]
    return [step._replace(guided=g, second_order=s) for step, g, s in zip(steps, guided, smooth, strict=True)]


def distilled_steps(scheduler: Any, kind: str, count: int) -> list[Step]:
    if kind == "trailing":
        return ddim_steps(
            DDIMScheduler.from_config(scheduler.config, timestep_spacing="trailing", set_alpha_to_one=True), count
        )
    lcm = LCMScheduler.from_config(scheduler.config)
    if count > lcm.config.original_inference_steps:
        raise MeshreelError(f"--steps {count} is too many: an LCM allows {lcm.config.original_inference_steps}.")
    lcm.set_timesteps(count)
    *early, last = _steps(scheduler, lcm.timesteps.tolist())
    return [*(step._replace(renoises=True) for step in early), last._replace(next_alpha=1.0)]


def _steps(scheduler: Any, timesteps: Sequence[int]) -> list[Step]:
    alphas = scheduler.alphas_cumprod.tolist()
    levels = [alphas[timestep] for timestep in timesteps] + [float(scheduler.final_alpha_cumprod)]
    return [Step(i, timestep, timestep / len(alphas), levels[i], levels[i + 1]) for i, timestep in enumerate(timesteps)]
