"""Sampling defaults for each model family, and the schedule that follows. docs/models.md gives the evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from diffusers.schedulers.scheduling_utils import AysSchedules

from meshreel.config.presets import Preset
from meshreel.config.resolve import Config, ModelFacts
from meshreel.diffusion.distilled import distilled_steps
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Step
from meshreel.diffusion.schedules import interpolated_timesteps, solver_steps, strided_timesteps

# In every family, as the thesis has it.
THESIS_STEPS = 15


@dataclass(frozen=True)
class Defaults:
    steps: Mapping[str, int]  # by preset
    timesteps: Sequence[int] = ()  # a schedule that was optimised for the family, which other counts interpolate
    first_level: float = 1.0  # without one: the share of the timesteps at which sampling starts
    unguided_below: Mapping[str, float] = field(default_factory=dict)  # by preset, as a share of the timesteps
    depth_strength: float = 1.0


# Align Your Steps (Sabour et al. 2024) supports 10 guided steps, and DPM-Solver++ (Lu et al. 2022) 15 to 20.
SD15 = Defaults({"draft": 10, "standard": 10, "high": 20}, AysSchedules["StableDiffusionTimesteps"])
SDXL = Defaults(SD15.steps, AysSchedules["StableDiffusionXLTimesteps"], depth_strength=0.5)
OTHER = Defaults({"draft": 15, "standard": 15, "high": 20})
# Chosen on the pocket model, at its guidance of 2. They say nothing of any other.
POCKET = Defaults(
    {"draft": 4, "standard": 7, "high": 12},
    first_level=0.87,
    unguided_below={"draft": 0.5, "standard": 0.12},
)

_BY_FAMILY = {
    "4 latent channels at 1/8, text width 768": SD15,
    "8 latent channels at 1/4, text width 48": POCKET,
}


def defaults_for(model: Model) -> Defaults:
    if model.unet.config.addition_embed_type == "text_time":
        return SDXL
    return _BY_FAMILY.get(model.family, OTHER)


def model_facts(model: Model, preset: Preset) -> ModelFacts:
    defaults = defaults_for(model)
    return ModelFacts(
        name=model.name,
        extras=model.extras,
        guidance=model.guidance,
        depth_strength=defaults.depth_strength,
        step_count=model.distilled.steps if model.distilled else defaults.steps.get(preset.name, THESIS_STEPS),
        native_size=model.native_size,
        vae_factor=model.vae_factor,
    )


def schedule(model: Model, config: Config) -> list[Step]:
    scheduler, count, defaults = model.scheduler, config.step_count, defaults_for(model)
    total = scheduler.config.num_train_timesteps
    if model.distilled:
        return distilled_steps(scheduler, model.distilled.kind, count)
    if config.preset.sampler == "ddim" or count > total / 10:  # strides this short need no second order
        return model.schedule(count)
    if defaults.timesteps and total > defaults.timesteps[0]:
        timesteps = interpolated_timesteps(scheduler, count, defaults.timesteps)
    else:
        timesteps = strided_timesteps(scheduler, count, defaults.first_level)
    return solver_steps(scheduler, timesteps, defaults.unguided_below.get(config.preset.name, 0.0))
