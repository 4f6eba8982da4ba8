"""Loads a model with all that goes with it, after checking from configs and headers alone that it fits together."""

import logging
import os
from contextlib import suppress
from typing import Any, Unpack

from diffusers import AutoencoderKL, AutoencoderTiny, ControlNetModel

from meshreel.config.keywords import ModelOptions
from meshreel.config.options import DEFAULT_CONTROLNETS, DEFAULT_GUIDANCE, DEFAULT_MODEL, SMALL_VAES, Settings
from meshreel.diffusion.closed.load import is_closed, open_closed
from meshreel.diffusion.closed.request import BuiltIn
from meshreel.diffusion.compiling import check_compiler
from meshreel.diffusion.devices import choose_device, choose_dtype, place_networks
from meshreel.diffusion.distilled import choose_distilled
from meshreel.diffusion.ip_adapter import IpAdapter
from meshreel.diffusion.loading import hub, library, single_file
from meshreel.diffusion.loading.lora import Lora
from meshreel.diffusion.loading.noise_levels import ddim_scheduler
from meshreel.diffusion.loading.parts import (
    Checkpoint,
    Part,
    family_name,
    folder_checkpoint,
    folder_part,
    lasting_name,
    stamp,
)
from meshreel.diffusion.model import Model, family_of
from meshreel.diffusion.text import TextEncoder
from meshreel.errors import MeshreelError
from meshreel.memory import plain_memory_errors

log = logging.getLogger(__name__)

# A U-Net with a level this wide takes about a minute a frame, or more, on a CPU.
SLOW_ON_CPU_CHANNELS = 512

Name = str | os.PathLike[str]


def load_model(
    name: Name = DEFAULT_MODEL,
    controlnet: Name | None = None,
    device: str | None = None,
    **options: Unpack[ModelOptions],
) -> Model | BuiltIn:
    """`options` are those of `Settings` that shape a model, such as `lora`, `vae` and `models_dir`."""
    named: dict[str, Any] = {**options, "model": name, "controlnet": controlnet, "device": device}
    settings = Settings(**named)
    return open_closed(settings) if is_closed(settings) else open_model(settings)


@plain_memory_errors()
def open_model(settings: Settings) -> Model:
    device, root = choose_device(settings.device), settings.models_dir
    if settings.compile:
        check_compiler(device)
    name = library.find(settings.model or DEFAULT_MODEL, "model", root)
    main = read_checkpoint(name)
    unet, is_xl = main.unet.config, len(main.text_encoders) == 2
    if unet.get("addition_embed_type") != ("text_time" if is_xl else None) or unet.get("class_embed_type"):
        raise MeshreelError(
            f"{name} takes inputs that meshreel does not know. Give a Stable Diffusion 1, 2 or SDXL model."
        )
    names = {
        kind: library.find(n, kind, root)
        for kind in ("controlnet", "vae", "ip_adapter")
        if (n := getattr(settings, kind))
    }
    # What the model's own configs rule out comes first, before any other part is looked for on the hub.
    scheduler = ddim_scheduler(name, main.scheduler)
    ip_adapter = IpAdapter.find(names["ip_adapter"], name, unet) if "ip_adapter" in names else None
    typed_loras = [(library.find(lora, "lora", root), weight) for lora, weight in settings.lora or () if weight]
    loras = [Lora.find(lora, weight, name, unet) for lora, weight in typed_loras]
    distilled = choose_distilled(settings.distilled, name, main, loras)
    vae = _vae(names["vae"], is_xl) if "vae" in names else main.vae
    if vae is None:
        raise MeshreelError(f"{name} comes without a VAE. Give one to --vae.")
    if (
        "controlnet" not in names
        and main.controlnet is None
        and root
        and (found := _library_controlnet(root, main, vae))
    ):
        names["controlnet"] = found
    own = None if "controlnet" in names else main.controlnet
    control = own or _controlnet(names.get("controlnet", DEFAULT_CONTROLNETS[is_xl]), main)
    _check_fit(main, vae, control)
    if (skip := settings.clip_skip or 1) > (layers := main.text_encoders[0].config.get("num_hidden_layers", 12)):
        raise MeshreelError(f"--clip-skip {skip} is past the {layers} layers of {name}'s text encoder.")

    is_large = max(unet.get("block_out_channels", [0])) >= SLOW_ON_CPU_CHANNELS
    if device.type == "cpu" and is_large:
        log.warning("On a CPU, %s is slow: expect minutes for each frame. `--model pocket` is quick.", name)
    parts = [main.unet, control, vae, *main.text_encoders, *filter(None, [main.small_vae or _small_vae(main, vae)])]
    hub.download([part.source for part in parts if part.source])
    dtype = choose_dtype(device, settings.precision, is_large=is_large)
    unet_network, control_network, vae_network, *rest = (part.load(dtype) for part in parts)
    encoders, small_vae = rest[: 1 + is_xl], next(iter(rest[1 + is_xl :]), None)
    for lora in loras:
        lora.merge(unet_network, encoders)
    if ip_adapter:  # it rebuilds the attention processors, so it comes before the model puts in its own
        ip_adapter.attach(unet_network)
    extras: dict[str, Any] = {kind: lasting_name(names[kind]) for kind in ("vae", "ip_adapter") if kind in names}
    lasting = [f"{lasting_name(lora.name)}:{lora.weight}" for lora in loras]
    extras |= {
        key: value
        for key, value in {"lora": lasting, "clip_skip": settings.clip_skip, "distilled": settings.distilled}.items()
        if value
    }
    files = [part.path for part in parts] + [lora.path for lora in loras] + ([ip_adapter.file] if ip_adapter else [])
    model = Model(
        name=lasting_name(name),
        controlnet_name=lasting_name(names["controlnet"]) if "controlnet" in names else None,
        unet=unet_network,
        controlnet=control_network,
        vae=vae_network,
        scheduler=scheduler,
        text=TextEncoder(main.tokenizers(), encoders, skip),
        guidance=distilled.guidance if distilled else float(main.card.get("guidance", DEFAULT_GUIDANCE)),
        device=device,
        dtype=dtype,
        words=main.card.get("words", {}),
        small_vae=small_vae,
        distilled=distilled,
        ip_adapter=ip_adapter,
        extras=extras,
        is_large=is_large,
        stamp=stamp(files),
    )
    place_networks(model.networks, device)
    if settings.compile:
        model.compile()
    return model


def read_checkpoint(name: str) -> Checkpoint:
    """Without loading or fetching any weights, except a single file's from the hub."""
    return single_file.file_checkpoint(hub.locate_file(name)) if hub.names_file(name) else folder_checkpoint(name)


def read_family(name: str, models_dir: str | None) -> str | None:
    main = read_checkpoint(library.find(name, "model", models_dir))
    return family_of(main.unet.config, main.vae.config) if main.vae else None


def _controlnet(name: str, main: Checkpoint) -> Part:
    if hub.names_file(name):
        return single_file.file_controlnet(
            hub.locate_file(name), main.text_encoders[-1].config.get("projection_dim", 0)
        )
    return folder_part(ControlNetModel, hub.locate(name, hub.CONTROLNET))


def _library_controlnet(root: str, main: Checkpoint, vae: Part) -> str | None:
    """The first depth ControlNet there that fits, which saves a download."""
    for file in library.depth_controlnets(root):
        with suppress(MeshreelError):
            _check_fit(main, vae, _controlnet(str(file), main))
            log.info("Using the ControlNet %s.", file)
            return str(file)
    return None


def _vae(name: str, is_xl: bool) -> Part:
    if hub.names_file(name):
        return single_file.file_vae(hub.locate_file(name), is_xl)
    return folder_part(AutoencoderKL, hub.locate(name, hub.VAE))


def _small_vae(main: Checkpoint, vae: Part) -> Part | None:
    """Only for a model from the hub: one whose files are local never asks the network."""
    name = SMALL_VAES.get(vae.config.get("scaling_factor", 0.18215))
    if (
        not name
        or main.unet.source is None
        or hub.local_folder(main.unet.name)
        or vae.config.get("latent_channels", 4) != 4
    ):
        return None
    try:
        return folder_part(AutoencoderTiny, hub.locate(name, hub.VAE))
    except MeshreelError as error:
        log.warning("Looks will be made with the model's own VAE, which is slower. %s", str(error).partition("\n")[0])
        return None


def _check_fit(main: Checkpoint, vae: Part, control: Part) -> None:
    name, unet = main.unet.name, main.unet.config
    if vae.config.get("_class_name", "AutoencoderKL") != "AutoencoderKL":
        raise MeshreelError(
            f"The VAE of {vae.name} is a {vae.config['_class_name']}. Give one that is an AutoencoderKL."
        )
    if vae.config.get("latent_channels", 4) != unet.get("out_channels", 4):
        raise MeshreelError(f"The VAE {vae.name} does not fit {name}: their latents differ in their channels.")
    if any(vae.config.get(key) for key in ("latents_mean", "latents_std", "shift_factor")):
        raise MeshreelError(
            f"The VAE of {vae.name} shifts its latents. Give one that only scales them, as SDXL's does."
        )
    if main.vae and vae.config.get("scaling_factor", 0.18215) != main.vae.config.get("scaling_factor", 0.18215):
        raise MeshreelError(f"The VAE {vae.name} does not fit {name}: it is of another family, with another scale.")
    if unet.get("in_channels", 4) != unet.get("out_channels", 4):
        raise MeshreelError(f"{name} takes extra input channels, as inpainting models do. Give a text-to-image model.")
    if (kind := control.config.get("_class_name", "ControlNetModel")) != "ControlNetModel":
        raise MeshreelError(f"{control.name} is a {kind}. Give a depth ControlNet to --controlnet.")
    keys = ("cross_attention_dim", "addition_embed_type", "in_channels", "block_out_channels", "layers_per_block")
    # A ControlNet without attention has no text width of its own.
    pairs: dict[str, tuple[Any, Any]] = {
        key: (unet.get(key), control.config.get(key, unet[key] if key == keys[0] else None)) for key in keys
    }
    hint = control.config.get("conditioning_embedding_out_channels", [0] * 4)
    pairs["VAE levels"] = (len(vae.config.get("block_out_channels", [0])), len(hint))
    for key, (ours, theirs) in pairs.items():
        if ours != theirs:
            why = f"its {key} is {theirs}, not {ours}"
            if key == keys[0]:
                why = f"it is for {family_name(theirs)}, and the model is {family_name(ours)}"
            raise MeshreelError(
                f"The ControlNet {control.name} does not fit {name}: {why}.\n"
                "Give a depth ControlNet of the model's own family to --controlnet."
            )
