"""How long a render will take, from its count of network passes and the time of one on this device."""

import math
import time
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from meshreel.animation.baselines.generative_rendering import KEYFRAMES
from meshreel.animation.binding import LookBinding
from meshreel.animation.crops import layer_meshes
from meshreel.animation.plan import Plan
from meshreel.config.presets import TexGenConfig
from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.diffusion.families import schedule
from meshreel.diffusion.model import Model
from meshreel.diffusion.sampling import Step, last_steps
from meshreel.geometry.kernels import CPU
from meshreel.io.inputs import Inputs
from meshreel.scene.parts import label_faces
from meshreel.texturing import environment
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.inpainting import BLURRED_LEVEL
from meshreel.texturing.stage_one import count_views
from meshreel.texturing.surroundings import DENOISE

# In passes. These are SD 1.5's shares of operations, and nearly SDXL's.
ENCODE, DECODE, SMALL_ROUND_TRIP = 1.0, 2.3, 0.25
ROUND_TRIP = ENCODE + DECODE
# A pass that also attends to other pictures, likewise.
WITH_SOURCES = 1.15


def estimate_seconds(model: Model, config: Config, inputs: Inputs, plan: Plan | None, looks: int) -> float:
    """For making this many `looks`, and the frames of the `plan`."""
    return count_passes(model, config, inputs, plan, looks) * model.recover(lambda: seconds_per_pass(model))


def count_passes(model: Model, config: Config, inputs: Inputs, plan: Plan | None, looks: int) -> float:
    """At the model's own size. Keyframes that the cache holds are counted too."""
    regions = 1 + len(config.parts) + bool(inputs.looks and inputs.needs_look)
    passes = looks * _look_passes(model, config, regions, inputs) if looks else 0.0
    if plan and plan.blends:
        passes += _keyframe_passes(model, config, inputs, plan)
    elif plan:
        passes += _frame_passes(model, config, regions, plan, inputs.numbers)
    return passes


def _passes(steps: Sequence[Step], config: Config, regions: int) -> int:
    return sum(regions + (step.guided and config.prompt.is_guided) for step in steps)


def _view_count(config: Config) -> int:
    placement = config.preset.placement
    return placement.ring_views + (2 if placement.close_views else 0)


def _look_passes(model: Model, config: Config, regions: int, inputs: Inputs) -> float:
    steps, texturing = schedule(model, config), config.preset.texturing
    if isinstance(texturing, TexGenConfig):
        return _view_count(config) * (2 * _passes(steps, config, regions) + 1.3 * ROUND_TRIP * len(steps))
    first, further = count_views(inputs.shot, config, inputs.uncovered or None)
    synchronising = len(texturing.synchronisations) * (SMALL_ROUND_TRIP if model.small_vae else ROUND_TRIP)
    passes = first * (WITH_SOURCES * _passes(steps, config, 1) + synchronising + DECODE)
    passes += further * (WITH_SOURCES * _passes(last_steps(steps, BLURRED_LEVEL), config, 1) + ROUND_TRIP)
    window = _passes(last_steps(steps, DENOISE), config, 1) + DECODE
    return passes + environment.picture_count(inputs.shot, config) * window


def _frame_passes(model: Model, config: Config, regions: int, plan: Plan, numbers: Sequence[int]) -> float:
    method, steps = config.method, schedule(model, config)
    if method.steps == "none":
        return 0.0
    each = _passes(last_steps(steps, config.denoise) if method.steps == "denoise" else steps, config, regions)
    drawn = len(numbers)
    area = math.prod(plan.canvas.size) / config.native_size**2
    if not method.attends_to_others:
        return area * drawn * (each + DECODE)
    sources = min(_view_count(config), 2 + drawn // 2) if method.needs_look else KEYFRAMES
    return area * drawn * (WITH_SOURCES * each + ROUND_TRIP) + sources * each


def _keyframe_passes(model: Model, config: Config, inputs: Inputs, plan: Plan) -> float:
    objects, steps = inputs.shot.scene.objects, last_steps(schedule(model, config), config.denoise)
    texts = label_faces(objects, config.parts)[1].astype(int)
    if inputs.looks:
        saved = LookBinding(objects, inputs.looks, CPU).parts
        texts = np.where(saved > 0, -saved, texts)
    meshes, wanted = layer_meshes(objects, plan.layers), plan.keyframes(inputs.numbers)
    passes = 0.0
    for layer, count in Counter(plan.original(key.layer) for key in wanted).items():
        keys = plan.keys[layer]
        each = _passes(steps, config, len(np.unique(texts[meshes[layer].faces])))
        area = math.prod(keys[0].size) / config.native_size**2
        sources = min(_view_count(config), count + 1, config.preset.injection.layer_sources(len(keys)))
        passes += area * count * (WITH_SOURCES * each + ROUND_TRIP) + sources * each
    return passes


def seconds_per_pass(model: Model) -> float:
    side, step = model.native_size, model.schedule(2)[0]
    conditioning = Conditioner(model, Prompt("", "", 1, 1)).for_depths(torch.zeros(1, 1, side, side))
    latents = torch.zeros(1, model.latent_channels, *model.level_sizes((side, side))[0], device=model.device)
    for _ in range(2):  # the first pass loads weights and kernels, and may compile them
        started = time.perf_counter()
        model.predict(latents, step, conditioning).clean.cpu()
    return time.perf_counter() - started


def in_words(seconds: float) -> str:
    unit, length = next(
        (u, n) for u, n in (("hours", 3600), ("minutes", 60), ("seconds", 1)) if seconds >= 2 * n or n == 1
    )
    return f"{max(2, round(seconds / length))} {unit}"
