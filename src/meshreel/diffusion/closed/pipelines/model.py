"""Z-Image-Turbo or FLUX.2 klein behind `generate`."""

import hashlib
import logging
import math
from dataclasses import replace
from functools import cached_property
from typing import Any

import torch
from diffusers import FlowMatchEulerDiscreteScheduler
from transformers import AutoTokenizer

from meshreel.config.options import Settings
from meshreel.diffusion.closed.families import Family
from meshreel.diffusion.closed.pipelines.drawing import Drawing
from meshreel.diffusion.closed.pipelines.loras import apply_loras, is_quantised
from meshreel.diffusion.closed.pipelines.placement import ACTIVATION_BYTES
from meshreel.diffusion.closed.pipelines.sources import Sources, find_sources
from meshreel.diffusion.closed.request import BuiltIn, ImageRequest, Picture
from meshreel.diffusion.devices import choose_device, free_memory
from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.parts import Part, lasting_name, read_card, reading, stamp
from meshreel.errors import MeshreelError
from meshreel.memory import plain_memory_errors

log = logging.getLogger(__name__)

# A text encoder this wide belongs to a model whose weights in float32 are too many for most machines.
LARGE_TEXT_WIDTH = 1024


class PipelineModel(BuiltIn):
    def __init__(self, family: Family, settings: Settings) -> None:
        self._family = family
        self._settings = settings
        self.device = choose_device(settings.device)
        _check_options(family, settings, self.device)
        self._sources = sources = find_sources(family, settings)
        self._is_large = sources.parts["text_encoder"].config["hidden_size"] >= LARGE_TEXT_WIDTH
        # Not float16, in which Z-Image overflows.
        usual = "float32" if self.device.type == "cpu" and not self._is_large else "bfloat16"
        self.dtype = getattr(torch, settings.precision or usual)
        names = {option: lasting_name(name) for option, name in sources.names.items()}
        loras = [f"{lora.name}:{lora.weight}" for lora in sources.loras]
        extras = {
            "vae": names.get("vae"),
            "text_encoder": names.get("text_encoder"),
            "lora": loras,
            "quantise": settings.quantise,
        }
        self.name = names["model"]
        self.controlnet_name = names.get("controlnet")
        self.extras = {option: value for option, value in extras.items() if value}
        vae_factor = 1 << (len(sources.parts["vae"].config["block_out_channels"]) - 1)
        self.size = int(read_card(sources.base).get("size", family.latent_side * vae_factor))
        self.takes_references = family.takes_references
        self.identity = _identity(family, settings, sources)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process finds and loads the files for itself."""
        return PipelineModel, (self._family, self._settings)

    def generate(self, request: ImageRequest) -> Picture:
        if request.strength == 0:
            return request.image.copy()
        depth_strength = self._settings.depth_strength if request.depth_strength is None else request.depth_strength
        steps = request.steps or self._settings.steps
        return self.drawing.draw(replace(request, steps=steps, depth_strength=depth_strength))

    @cached_property
    @plain_memory_errors()
    def drawing(self) -> Drawing:
        sources = self._sources
        if self.device.type == "cpu" and self._is_large:
            log.warning("On a CPU, %s is slow: expect many minutes for each picture.", self._family.title)
        hub.download([part.source for part in sources.parts.values() if part.source])
        components: dict[str, Any] = {}
        for name, part in sources.parts.items():  # the transformer first, which shrinks before the others come
            components[name] = network = part.load(self.dtype)
            if name == "transformer":
                apply_loras(network, sources.loras)
            if name in ("transformer", "controlnet") and self._settings.quantise == "8":
                store_in_eight_bits(network, self.dtype)
        folder = sources.base.folder
        with reading(folder):
            components["scheduler"] = FlowMatchEulerDiscreteScheduler.from_pretrained(folder / "scheduler")
            components["tokenizer"] = AutoTokenizer.from_pretrained(folder / "tokenizer", trust_remote_code=False)
        return Drawing(self._family, components, self.device, self._room())

    def _room(self) -> float:
        if self._settings.offload:
            return 0
        return free_memory(self.device) - ACTIVATION_BYTES if self.device.type == "cuda" else math.inf


def store_in_eight_bits(network: Any, dtype: torch.dtype) -> None:
    """Its blocks' matrices are kept as 8-bit floats, and each is widened to `dtype` while it runs."""
    if not is_quantised(network):
        precise = ("embed", "norm", "modulation", "final_layer", "^proj_out$")
        network.enable_layerwise_casting(torch.float8_e4m3fn, dtype, skip_modules_pattern=precise)


def _check_options(family: Family, settings: Settings, device: torch.device) -> None:
    if settings.quantise == "8" and device.type == "mps":
        raise MeshreelError("MPS has no 8-bit floats for --quantise 8. Give a GGUF file to --model instead.")
    unused = [option for option in ("negative", "clip_skip", "distilled", "compile") if getattr(settings, option)]
    if (settings.guidance or 1) > 1:
        unused.append("guidance")
    if settings.depth_strength is not None and not family.controlnet:
        unused.append("depth_strength")
    if unused:
        log.warning("%s has no use for %s.", family.title, ", ".join(f"--{name.replace('_', '-')}" for name in unused))


def _identity(family: Family, settings: Settings, sources: Sources) -> str:
    """The device and the precision change a picture only by rounding, so pictures are shared among them."""
    facts = [
        family,
        [_version(part) for part in sources.parts.values()],
        [(stamp([lora.path]), lora.weight) for lora in sources.loras],
        (settings.steps, settings.depth_strength, settings.quantise == "8"),
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _version(part: Part) -> str:
    """A folder in the hub's cache is named for its commit, and has that name before its weights have come."""
    if part.source and hub.local_folder(part.source.name) is None:
        return f"{part.source.name}@{part.source.folder.name}"
    return stamp([part.path])
