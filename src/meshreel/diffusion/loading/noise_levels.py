"""The noise levels that a model was trained on, from the config of whichever sampler it ships with."""

from typing import Any

import diffusers
import torch
from diffusers import DDIMScheduler, SchedulerMixin
from torch import Tensor

from meshreel.diffusion.loading.parts import Config
from meshreel.diffusion.sampling import PREDICTIONS
from meshreel.errors import MeshreelError

TIMESTEP_MODELS = "Give a model that keeps Stable Diffusion's timesteps, as most of SD 1.5's and SDXL's kin do."


def ddim_scheduler(name: str, config: Config) -> DDIMScheduler:
    """DDIM on the model's own levels. A model that takes anything but whole timesteps is refused."""
    if (prediction := config.get("prediction_type", "epsilon")) not in PREDICTIONS:
        raise MeshreelError(f"{name} predicts {prediction!r}. Give a model that predicts {' or '.join(PREDICTIONS)}.")
    if prediction == "epsilon" and config.get("rescale_betas_zero_snr"):
        raise MeshreelError(
            f"{name} predicts noise, yet starts from noise alone, where that tells nothing of the picture.\n"
            "In its scheduler's config, correct prediction_type or rescale_betas_zero_snr."
        )
    alphas = _own_alphas(name, config)
    config = config | {"clip_sample": False}
    if not _reproduces(config, alphas):
        betas = 1 - alphas / torch.cat([alphas.new_ones(1), alphas[:-1]])
        config |= {"trained_betas": betas.tolist(), "num_train_timesteps": len(betas)}
    scheduler: DDIMScheduler = DDIMScheduler.from_config(config)
    return scheduler


def _own_alphas(name: str, config: Config) -> Tensor:  # [timesteps], cumulative
    sampler = str(config.get("_class_name", "DDIMScheduler"))
    if method := _continuous_method(sampler, config):
        raise MeshreelError(f"{name} is {method} model ({sampler}), which meshreel does not run.\n{TIMESTEP_MODELS}")
    kind = getattr(diffusers, sampler, None)
    if not (isinstance(kind, type) and issubclass(kind, SchedulerMixin)):
        # It is another library's, or needs one. That does not matter where the config spells out its betas.
        kind = DDIMScheduler if {"beta_schedule", "beta_start", "beta_end"} <= set(config) else None
    try:
        return _alphas(kind, config).double()
    except (AttributeError, NotImplementedError, TypeError, ValueError) as error:
        raise MeshreelError(f"The noise levels of {name} ({sampler}) cannot be read.\n{TIMESTEP_MODELS}") from error


def _continuous_method(sampler: str, config: Config) -> str | None:
    if "FlowMatch" in sampler or config.get("use_flow_sigmas"):
        return "a flow matching"
    if "EDM" in sampler or "sigma_data" in config or config.get("timestep_type") == "continuous":
        return "an EDM"
    return None


def _reproduces(config: Config, alphas: Tensor) -> bool:
    try:
        ours = _alphas(DDIMScheduler, config).double()
    except NotImplementedError:  # DDIM lacks this beta_schedule
        return False
    return ours.shape == alphas.shape and torch.allclose(ours, alphas, rtol=1e-4, atol=0)


def _alphas(kind: Any, config: Config) -> Tensor:
    """Before any rescaling to end in pure noise, which samplers do in different ways."""
    unscaled = config | {"rescale_betas_zero_snr": False} if config.get("rescale_betas_zero_snr") else config
    return torch.as_tensor(kind.from_config(unscaled).alphas_cumprod)
