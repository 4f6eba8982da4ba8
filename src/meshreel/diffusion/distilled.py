"""Few-step models: how they are recognised, and their schedules."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from diffusers import DDIMScheduler, LCMScheduler

from meshreel.diffusion.ddim import Step
from meshreel.diffusion.schedules import ddim_steps, steps_at
from meshreel.errors import MeshreelError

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


def distilled_steps(scheduler: Any, kind: str, count: int) -> list[Step]:
    if kind == "trailing":
        return ddim_steps(
            DDIMScheduler.from_config(scheduler.config, timestep_spacing="trailing", set_alpha_to_one=True), count
        )
    lcm = LCMScheduler.from_config(scheduler.config)
    if count > lcm.config.original_inference_steps:
        raise MeshreelError(f"--steps {count} is too many: an LCM allows {lcm.config.original_inference_steps}.")
    lcm.set_timesteps(count)
    *early, last = steps_at(scheduler, lcm.timesteps.tolist())
    return [*(step._replace(renoises=True) for step in early), last._replace(next_alpha=1.0)]
