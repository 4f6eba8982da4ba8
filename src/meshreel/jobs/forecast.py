"""How long a job will take, from its count of network passes and the time of one on this device."""

import time
from collections.abc import Sequence

import torch

from meshreel.diffusion.ddim import Step, last_steps
from meshreel.diffusion.model import Model
from meshreel.jobs import stages
from meshreel.jobs.request import Request
from meshreel.methods.appearance import Guide
from meshreel.methods.generative_rendering import KEYFRAMES
from meshreel.methods.keyframes import Keyframes
from meshreel.methods.painting import AGREEMENTS
from meshreel.methods.plan import Plan
from meshreel.methods.prompting import Prompter
from meshreel.methods.surroundings import DENOISE, WINDOWS
from meshreel.presets import PRESETS
from meshreel.progress import silent

# In passes. These are SD 1.5's shares of operations, and nearly SDXL's.
ENCODE, DECODE, SMALL_ROUND_TRIP = 1.0, 2.3, 0.25
ROUND_TRIP = ENCODE + DECODE
# The source views in a pass's keys, likewise.
WITH_SOURCES = 1.15


def count_passes(model: Model, request: Request, guide: Guide, *, needs_look: bool) -> tuple[float, float]:
    """For the look and for the frames, with the VAE's work counted as passes."""
    settings, preset, frames = request.settings, PRESETS[request.settings.preset], len(request.numbers)
    steps, prompts = stages.schedule(model, settings), 1 + len(settings.part or ()) + bool(request.looks and needs_look)

    def passes(steps: Sequence[Step], prompts: int = prompts) -> int:
        return sum(prompts + (step.guided and guide.guidance > 1) for step in steps)

    views = preset.ring_views + 2 * (preset.published or preset.close_views)
    if preset.published:
        look = views * (2 * passes(steps) + 1.3 * ROUND_TRIP * len(steps))
    else:
        agreeing = len(AGREEMENTS) * (SMALL_ROUND_TRIP if model.small_vae else ROUND_TRIP)
        look = views * (WITH_SOURCES * passes(steps) + agreeing + DECODE)
        look += WINDOWS * (passes(last_steps(steps, DENOISE), 1) + DECODE) + 2 * ENCODE
    each = passes(last_steps(steps, settings.denoise))
    if settings.method == "feature-texture" and not preset.published:
        keyframes = Keyframes(Plan(model, request.shot, torch.zeros(0), 0, preset), silent)
        if frames == request.shot.frame_count:
            frames = len(keyframes.numbers)
        else:
            frames = len({key for number in request.numbers for key in keyframes.weights(number)})
    costs = {
        "feature-texture": frames * (WITH_SOURCES * each + ROUND_TRIP) + min(views, 2 + frames // 2) * each,
        "generative-rendering": (frames + KEYFRAMES) * (WITH_SOURCES * passes(steps) + ROUND_TRIP),
        "per-frame": frames * (passes(steps) + ROUND_TRIP),
    }
    return look * needs_look, costs.get(settings.method, 0)


def seconds_per_pass(model: Model) -> float:
    side, step = model.native_size, model.schedule(2)[0]
    conditioning = Prompter(model, Guide("", "", 1, 1)).for_depths(torch.zeros(1, 1, side, side))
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
