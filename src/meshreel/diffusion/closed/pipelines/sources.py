"""Finds each part of a transformer model, and checks that they fit, before any large file is read."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import diffusers
from transformers import Qwen3Model

from meshreel.config.options import Settings
from meshreel.diffusion.closed.families import Family, named_family
from meshreel.diffusion.closed.pipelines import files
from meshreel.diffusion.closed.pipelines.loras import Lora, read_lora
from meshreel.diffusion.loading import hub, library
from meshreel.diffusion.loading.parts import Part, folder_part, read_config
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

# By component: the option that names another, and the reader of a single file.
_NETWORKS = {
    "transformer": ("model", files.transformer_file),
    "vae": ("vae", files.vae_file),
    "text_encoder": ("text_encoder", files.text_encoder_file),
}


@dataclass(frozen=True, eq=False)
class Sources:
    names: Mapping[str, str]  # by option: what was given or found for it
    base: hub.Source  # a diffusers folder, for the configs, the tokenizer, the scheduler and what no file stands in for
    parts: Mapping[str, Part]  # by component
    loras: Sequence[Lora]


def find_sources(family: Family, settings: Settings) -> Sources:
    names = _find_names(family, settings)
    if re.search(family.base_names, names["model"], re.IGNORECASE):
        raise MeshreelError(
            f"By its name, {names['model']} is a base model, which needs many guided steps.\n"
            f"Give {family.title}, or run this one through ComfyUI: see docs/comfyui.md."
        )
    given = {
        part: hub.locate_file(names[option])
        for part, (option, _) in _NETWORKS.items()
        if option in names and hub.names_file(names[option])
    }
    base = _locate_base(family, names, given)
    kinds = {
        "transformer": getattr(diffusers, family.transformer),
        "vae": getattr(diffusers, family.vae),
        "text_encoder": Qwen3Model,  # without the head that predicts words, which no pipeline reads
    }
    parts = {part: folder_part(kind, base, f"{part}/") for part, kind in kinds.items()}
    if (kind := parts["text_encoder"].config.get("model_type")) != "qwen3":
        raise MeshreelError(
            f"{base.name} is not {family.title}: its text encoder is a {kind}.\n"
            "Other models run through ComfyUI: see docs/comfyui.md."
        )
    parts |= {part: _NETWORKS[part][1](path, family, parts[part].config) for part, path in given.items()}
    if "vae" in names and "vae" not in given:
        parts["vae"] = folder_part(kinds["vae"], hub.locate(names["vae"], hub.VAE))
    transformer = files.empty_network(kinds["transformer"], parts["transformer"].config)
    loras = [
        read_lora(library.find(name, "lora", settings.models_dir), weight, family, transformer)
        for name, weight in settings.lora or ()
        if weight
    ]
    if family.controlnet:
        parts["controlnet"] = _controlnet(family, names.get("controlnet"), base, dict(transformer.config))
    return Sources(names, base, parts, loras)


def _find_names(family: Family, settings: Settings) -> dict[str, str]:
    """What the user did not name is taken from --models-dir if it is there, which saves a download."""
    root = settings.models_dir
    names = {option: getattr(settings, option) for option in ("model", "vae", "text_encoder", "controlnet")}
    if names["controlnet"] and not family.controlnet:
        raise MeshreelError(f"{family.title} takes no --controlnet: it is shown the depth as a picture.")
    if names["model"].lower() == family.name and not Path(names["model"], hub.INDEX).is_file():
        names["model"] = _usual_file(family, "model", root) or family.repository
    elif named_family(names["model"]) and "/" in names["model"]:
        names["model"] = family.repository
    names = {option: library.find(name, option, root) for option, name in names.items() if name}
    # A folder has its own VAE and text encoder.
    has_own = not hub.names_file(names["model"]) and names["model"] != family.repository
    for option in family.files.keys() - names.keys() - ({"vae", "text_encoder"} if has_own else set()):
        if found := _usual_file(family, option, root):
            names[option] = found
    return names


def _usual_file(family: Family, option: str, root: str | None) -> str | None:
    """The last by name, which among a ControlNet's releases is the newest small one."""
    pattern = rf"({family.files[option]})\.safetensors"
    candidates = library.files_of(option, root) if root else []
    found = [file for file in candidates if re.fullmatch(pattern, file.name, re.IGNORECASE)]
    if not found:
        return None
    log.info("Using %s.", found[-1])
    return str(found[-1])


def _locate_base(family: Family, names: Mapping[str, str], given: Mapping[str, Path]) -> hub.Source:
    """A single file has none of its own: it takes the folder given to --text-encoder, or else the family's."""
    folders = [names[option] for option in ("model", "text_encoder") if option in names]
    folders = [name for name in folders if not hub.names_file(name)]
    if len(folders) == 2:
        raise MeshreelError(f"{folders[0]} has its own text encoder. To replace it, give --text-encoder a single file.")
    layout = hub.Layout(
        f"folder of {family.title}",
        [f"{part}/" for part in _NETWORKS if part not in given],
        [*(f"{part}/" for part in given), "tokenizer/", "scheduler/"],
        ["controlnet/"] if family.controlnet and "controlnet" not in names else [],
    )
    base = hub.locate(folders[0] if folders else family.repository, layout)
    if read_config(base.folder / "transformer/config.json").get("_class_name") != family.transformer:
        raise MeshreelError(f"{base.name} is not a folder of {family.title}.")
    index = read_config(base.folder / hub.INDEX) if hub.INDEX in base.files else {}
    if "transformer" not in given and index.get("is_distilled") is False:
        log.warning("%s says that it is not distilled. Such a model needs guidance: run it through ComfyUI.", base.name)
    return base


def _controlnet(family: Family, name: str | None, base: hub.Source, transformer: dict[str, object]) -> Part:
    if name is None and "controlnet/config.json" in base.files:
        part = folder_part(diffusers.ZImageControlNetModel, base, "controlnet/")
    elif name is None or hub.names_file(name):
        part = files.controlnet_file(hub.locate_file(name or str(family.controlnet)), family, transformer)
    else:
        part = folder_part(diffusers.ZImageControlNetModel, hub.locate(name, hub.CONTROLNET))
    if part.config.get("dim") != transformer["dim"]:
        raise MeshreelError(f"{part.name} is not a ControlNet for {family.title}. Give a Fun ControlNet Union.")
    return part
