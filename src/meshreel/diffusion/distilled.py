"""Few-step models: how they are recognised, and their schedules."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from diffusers import DDIMScheduler, LCMScheduler

from meshreel.config.options import DEFAULT_GUIDANCE
from meshreel.diffusion.loading.file_names import TECHNICAL, only, words_of
from meshreel.diffusion.loading.lora import Lora
from meshreel.diffusion.loading.parts import Checkpoint
from meshreel.diffusion.loading.single_file import ARCHITECTURE
from meshreel.diffusion.sampling import Step
from meshreel.diffusion.schedules import ddim_steps, steps_at
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

FEW_STEPS = 4
# A larger count in a name is of training steps.
MOST_STEPS = 16
# A few-step LoRA that is weaker than this only flavours an ordinary model.
LEAST_WEIGHT = 0.5
# How far past each timestep TCD denoises before it adds noise again, as its authors advise (Zheng et al. 2024).
TCD_GAMMA = 0.3
# The middles of the ranges that PCM's authors give for their "normalcfg" LoRAs, by steps. The others' reach 7.5.
PCM_GUIDANCE = {4: 3.0, 8: 4.5}

# The kind of sampling that each method's word asks for. The first that a name holds wins.
_KINDS = {
    "lcmlike": "lcm",
    "lcm": "lcm",
    "dmd 2": "dmd2",
    "tcd": "tcd",
    "pcm": "pcm",
    "lightning": "trailing",
    "turbo": "trailing",
    "hyper": "trailing",
}
_NEUTRAL = f"{TECHNICAL}|lora|rank|dim|base|steps?|(small|normal)?cfg|(baked|no)?vae|baked|dpm|sde|dpmsde|euler|fix"


@dataclass(frozen=True)
class Distilled:
    """A model that was taught to need few steps, and only its own."""

    kind: str  # as `distilled_steps` takes it
    steps: int = FEW_STEPS
    guidance: float = 1.0


def choose_distilled(typed: str | None, name: str, main: Checkpoint, loras: Sequence[Lora]) -> Distilled | None:
    """What --distilled says, or else what the files leave no doubt about."""
    if typed == "no":
        return None
    strong = [lora for lora in loras if lora.weight >= LEAST_WEIGHT]
    lora_names = [own for lora in strong for own in (lora.name, *_titles(lora.metadata))]
    names = [name, *_titles(main.metadata), main.metadata.get(ARCHITECTURE, "")]
    found = _by_config(main.scheduler, main.unet.config) or by_names(names, lora_names)
    if typed:
        return replace(found, kind=typed) if found else Distilled(typed)
    if found is None:
        _mention_override([name, *(lora.name for lora in loras)])
    elif found.steps == 1:
        raise MeshreelError(
            f"{name} is set up for one step, which leaves none for a frame to start from the look's texture.\n"
            "Give its version for 2, 4 or 8 steps."
        )
    else:
        log.info("This is a few-step model (%s, %d steps). If not, give --distilled no.", found.kind, found.steps)
    return found


def by_names(checkpoint: Sequence[str], loras: Sequence[str]) -> Distilled | None:
    """From every name of a checkpoint and of its LoRAs. A LoRA comes first, as it is put on top."""
    candidates = [(words_of(name), _lora_says) for name in loras]
    candidates += [(words_of(name), _checkpoint_says) for name in checkpoint]
    for words, says in candidates:
        for method, kind in _KINDS.items():
            # XL is often run together with the word.
            found = re.search(rf"(?<!\bno )(?<!\bnon )(?:\b|(?<=xl)){method}\b", words)
            if found and (_step_count(words) or says(method, words[: found.start()], words[found.end() :])):
                return _as_named(kind, words, is_lora=says is _lora_says)
    return None


def distilled_steps(scheduler: Any, kind: str, count: int) -> list[Step]:
    """`trailing` and `pcm` are DDIM from the last timestep. `lcm` and `dmd2` draw all noise anew, and `tcd` some."""
    ends_clean = kind not in ("pcm", "tcd")
    ddim = DDIMScheduler.from_config(scheduler.config, timestep_spacing="trailing", set_alpha_to_one=ends_clean)
    steps = steps_at(ddim, _lcm_timesteps(scheduler, count)) if kind in ("lcm", "tcd") else ddim_steps(ddim, count)
    if kind in ("trailing", "pcm"):
        return steps
    shares = [_tcd_share(ddim, step.timestep) if kind == "tcd" else 1.0 for step in steps[1:]]
    return [step._replace(renoises=share) for step, share in zip(steps, [*shares, 0.0], strict=True)]


def _lcm_timesteps(scheduler: Any, count: int) -> list[int]:
    lcm = LCMScheduler.from_config(scheduler.config)
    if count > (most := lcm.config.original_inference_steps):
        raise MeshreelError(f"--steps {count} is too many: this few-step model allows {most}.")
    lcm.set_timesteps(count)
    return list(lcm.timesteps.tolist())


def _tcd_share(scheduler: Any, timestep: int) -> float:
    """Of the noise's variance at `timestep`, the share that is added on the way back from (1 - gamma) * timestep."""
    alpha = float(scheduler.alphas_cumprod[timestep])
    overshoot = float(scheduler.alphas_cumprod[math.floor((1 - TCD_GAMMA) * timestep)])
    return (1 - alpha / overshoot) / (1 - alpha)


def _by_config(scheduler: Mapping[str, Any], unet: Mapping[str, Any]) -> Distilled | None:
    if unet.get("time_cond_proj_dim") or scheduler.get("_class_name") == "LCMScheduler":
        return Distilled("lcm")
    return Distilled("tcd") if scheduler.get("_class_name") == "TCDScheduler" else None


def _titles(metadata: Mapping[str, str]) -> list[str]:
    """The names that a file had before anyone renamed it."""
    return [metadata[key] for key in ("modelspec.title", "ss_output_name") if key in metadata]


def _lora_says(method: str, before: str, after: str) -> bool:
    """Most LoRAs are named after a subject, such as lightning or a turbo, so only a release's own name counts."""
    if method == "dmd 2" or (method == "lcm" and after.startswith(" lora")):
        return True
    if not only(f"{_NEUTRAL}|{'|'.join(_KINDS)}", f"{before} {after}"):
        return False
    return _KINDS[method] != "trailing" or _is_release(method, before, after)


def _checkpoint_says(method: str, before: str, after: str) -> bool:
    """An everyday word counts where it stands as a variant: after XL or a version, and before no word of its own."""
    if _KINDS[method] != "trailing":
        return True
    follows_version = re.search(r"\d|xl\b|\bsd $", before)
    stands_alone = before.endswith("xl") or only(f"{_NEUTRAL}|by", " ".join(after.split()[:1]))
    return bool(follows_version and stands_alone) or (method == "hyper" and _is_release(method, before, after))


def _is_release(method: str, before: str, after: str) -> bool:
    """Hyper-SD, SDXL-Lightning, SDXL-Turbo or SD-Turbo."""
    return bool(re.match(r" sd(xl)?\b", after) if method == "hyper" else re.search(r"\bsd( ?xl)? ?$", before))


def _step_count(words: str) -> int | None:
    counts = [int(count) for count in re.findall(r"\b(\d\d?) steps?\b", words)]
    return next((count for count in counts if 0 < count <= MOST_STEPS), None)


def _as_named(kind: str, words: str, *, is_lora: bool) -> Distilled:
    steps = _step_count(words) or FEW_STEPS
    if steps == 1 and is_lora and "hyper" in words:  # Hyper-SD's "unified" LoRA serves 1 to 8 steps, under TCD
        return Distilled("tcd")
    if re.search("normal ?cfg", words):
        return Distilled(kind, steps, PCM_GUIDANCE.get(steps, DEFAULT_GUIDANCE))
    keeps_guidance = "hyper" in words and re.search(r"\bsteps? cfg\b", words)
    return Distilled(kind, steps, DEFAULT_GUIDANCE if keeps_guidance else 1.0)


def _mention_override(names: Sequence[str]) -> None:
    for name in names:
        if kind := next((kind for method, kind in _KINDS.items() if method in words_of(name)), None):
            log.info("%s runs with ordinary steps. If it is for few, give --distilled %s.", PurePath(name).name, kind)
