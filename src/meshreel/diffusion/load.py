"""Loads a model and its ControlNet, after checking from their configs alone that they fit together."""

import json
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, DDIMScheduler, UNet2DConditionModel
from transformers import CLIPTextModel, CLIPTokenizer
from transformers.utils import logging as transformers_logging

from meshreel.diffusion import hub
from meshreel.diffusion.ddim import PREDICTIONS
from meshreel.diffusion.devices import choose_device, choose_dtype
from meshreel.diffusion.model import Model, family_of
from meshreel.diffusion.text import TextEncoder
from meshreel.errors import MeshreelError
from meshreel.settings import DEFAULT_GUIDANCE, DEFAULT_MODEL

log = logging.getLogger(__name__)

# A U-Net with a level this wide takes about a minute a frame, or more, on a CPU.
SLOW_ON_CPU_CHANNELS = 512


def load_model(
    name: str | os.PathLike[str] = DEFAULT_MODEL,
    controlnet: str | os.PathLike[str] | None = None,
    device: str | None = None,
) -> Model:
    """Without `controlnet`, takes the model folder's own, or else SD 1.5's depth ControlNet."""
    name, controlnet = os.fspath(name), os.fspath(controlnet) if controlnet else None
    target = choose_device(device)
    main = hub.locate(name, hub.PIPELINE)
    unet_config = read_config(main.folder / "unet/config.json")
    if unet_config.get("addition_embed_type") or unet_config.get("class_embed_type"):
        raise MeshreelError(f"{name} is an SDXL-style model. Give one of the Stable Diffusion 1 or 2 family.")
    control, part = hub.locate_controlnet(main, controlnet)
    _check_fit(
        name,
        control.name,
        unet_config,
        read_config(main.folder / "vae/config.json"),
        read_config(control.folder / part / "config.json"),
    )
    if target.type == "cpu" and max(unet_config.get("block_out_channels", [0])) >= SLOW_ON_CPU_CHANNELS:
        log.warning("On a CPU, %s is slow: expect minutes for each frame. `--model pocket` is quick.", name)
    sources = [main] if control is main else [main, control]
    if pending := {source.name: sum(source.pending.values()) for source in sources if source.pending}:
        size = sum(pending.values())
        amount = f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
        log.warning("Downloading %s, once, for %s.", amount, " and ".join(pending))
    for source in sources:
        source.download()

    card = read_config(main.folder / hub.CARD) if hub.CARD in main.files else {}
    return Model(
        name=_lasting_name(name),
        controlnet_name=controlnet and _lasting_name(controlnet),
        scheduler=_scheduler(name, read_config(main.folder / "scheduler/scheduler_config.json")),
        text=TextEncoder(
            _tokenizer(main.folder / "tokenizer"), load_network(CLIPTextModel, main, "text_encoder/", target)
        ),
        unet=load_network(UNet2DConditionModel, main, "unet/", target),
        controlnet=load_network(ControlNetModel, control, part, target),
        vae=load_network(AutoencoderKL, main, "vae/", target),
        guidance=float(card.get("guidance", DEFAULT_GUIDANCE)),
        words=card.get("words", {}),
    )


def read_family(name: str) -> str:
    """Without loading or fetching any weights."""
    folder = hub.locate(name, hub.PIPELINE).folder
    return family_of(read_config(folder / "unet/config.json"), read_config(folder / "vae/config.json"))


def _lasting_name(name: str) -> str:
    """A look names its model, and may be used from another folder."""
    folder = hub.local_folder(name)
    return name if folder is None or name == "pocket" else str(folder.absolute())


def read_config(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise MeshreelError(f"{path} is missing or is not a model's config: {error}") from error


def _check_fit(
    name: str, control_name: str, unet: dict[str, Any], vae: dict[str, Any], control: dict[str, Any]
) -> None:
    if vae.get("_class_name", "AutoencoderKL") != "AutoencoderKL":
        raise MeshreelError(f"The VAE of {name} is a {vae['_class_name']}. Give a model with an AutoencoderKL.")
    if unet.get("in_channels", 4) != vae.get("latent_channels", 4):
        raise MeshreelError(f"{name} takes extra input channels, as inpainting models do. Give a text-to-image model.")
    if control.get("_class_name", "ControlNetModel") != "ControlNetModel":
        raise MeshreelError(f"{control_name} is a {control['_class_name']}. Give a depth ControlNet to --controlnet.")
    pairs = {
        key: (unet.get(key), control.get(key))
        for key in ("in_channels", "cross_attention_dim", "block_out_channels", "layers_per_block")
    }
    pairs["VAE levels"] = (
        len(vae.get("block_out_channels", [0])),
        len(control.get("conditioning_embedding_out_channels", [0] * 4)),
    )
    for key, (ours, theirs) in pairs.items():
        if ours != theirs:
            raise MeshreelError(
                f"The ControlNet {control_name} does not fit {name}: its {key} is {theirs}, not {ours}.\n"
                "Give a depth ControlNet of the model's own family to --controlnet."
            )


def _scheduler(name: str, config: dict[str, Any]) -> Any:
    """DDIM on the model's own noise levels, whichever sampler it ships with."""
    scheduler: Any = DDIMScheduler.from_config(config | {"clip_sample": False})
    prediction = scheduler.config.prediction_type
    if prediction not in PREDICTIONS:
        raise MeshreelError(f"{name} predicts {prediction!r}. Give a model that predicts {' or '.join(PREDICTIONS)}.")
    return scheduler


def load_network(kind: Any, source: hub.Source, part: str, device: torch.device) -> Any:
    folder = source.folder / part
    variant = "fp16" if any(".fp16" in file for file in hub.weights_in(source.files, part)) else None
    with reading(folder):
        network, report = kind.from_pretrained(
            folder, dtype=choose_dtype(device), use_safetensors=True, variant=variant, output_loading_info=True
        )
        if report["missing_keys"]:  # the libraries would go on with random weights in their place
            raise ValueError(f"it lacks the weight {min(report['missing_keys'])}")
    return network.to(device).requires_grad_(False)


def _tokenizer(folder: Path) -> Any:
    with reading(folder):
        tokenizer = CLIPTokenizer.from_pretrained(folder)
        if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
            raise ValueError("it has no vocabulary")
    return tokenizer


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Lets a library load from `path` without its progress bars, and names the path if that fails."""
    bars_were_on = transformers_logging.is_progress_bar_enabled()
    transformers_logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # the tokenizers library raises plain Exception
        cause = str(error).strip().partition("\n")[0].rstrip(". ")
        raise MeshreelError(
            f"{path} cannot be loaded: {cause}.\nIts files may be damaged: copy or download them again."
        ) from error
    finally:
        if bars_were_on:
            transformers_logging.enable_progress_bar()
