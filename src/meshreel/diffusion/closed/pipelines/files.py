"""Single files of a transformer model's networks. Their configs are the family's, and must fit their shapes."""

import json
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import diffusers
import torch
from accelerate import init_empty_weights
from diffusers.loaders import single_file_utils
from safetensors import safe_open
from transformers import Qwen3Config, Qwen3Model

from meshreel.diffusion.closed.families import Family
from meshreel.diffusion.loading.parts import Config, Part, reading, whole
from meshreel.diffusion.loading.single_file import Weights, is_gguf, read_shapes
from meshreel.errors import MeshreelError

# An 8-bit float weight may come with a factor, under the name that ComfyUI gives it now or that it once gave.
_FACTORS = (".weight_scale", ".scale_weight")
_PACKED_TYPES = ("U8", "I8")
_CONTROL_EMBEDDER = "control_all_x_embedder.2-1.weight"
_PATCH_PIXELS = 4


def empty_network(kind: Any, config: Config) -> Any:
    with init_empty_weights():
        return Qwen3Model(Qwen3Config(**config)) if kind is Qwen3Model else kind.from_config(config)


def transformer_file(path: Path, family: Family, config: Config) -> Part:
    kind = getattr(diffusers, family.transformer)
    if is_gguf(path):
        return _gguf_part(kind, path, config, family)
    own_names = empty_network(kind, config).state_dict().keys()

    def convert(weights: Weights) -> Weights:
        weights = _under(weights, "model.diffusion_model.")
        return weights if own_names <= weights.keys() else getattr(single_file_utils, family.converter)(weights)

    return _part(kind, path, config, convert, f"the transformer of {family.title}")


def text_encoder_file(path: Path, family: Family, config: Config) -> Part:
    return _part(Qwen3Model, path, config, lambda weights: _under(weights, "model."), "the text encoder Qwen3 4B")


def vae_file(path: Path, family: Family, config: Config) -> Part:
    def convert(weights: Weights) -> Weights:
        if "encoder.down.0.block.0.conv1.weight" not in weights:
            return weights
        # FLUX.2's original layout has these inside the encoder and the decoder, and statistics of its latents too.
        weights = {re.sub(r"^(en|de)coder\.(?=(post_)?quant_conv)", "", name): w for name, w in weights.items()}
        statistics = {name: weight for name, weight in weights.items() if name.startswith("bn.")}
        return single_file_utils.convert_ldm_vae_checkpoint(weights, config) | statistics

    return _part(getattr(diffusers, family.vae), path, config, convert, f"the VAE of {family.title}")


def controlnet_file(path: Path, family: Family, transformer: Config) -> Part:
    """Its config is read off its weights. diffusers would fetch one from the hub, and knows no "lite" file."""
    shapes = read_shapes(path)
    if _CONTROL_EMBEDDER not in shapes:
        raise MeshreelError(f"{path} is not a ControlNet for {family.title}. Give a Fun ControlNet Union.")
    count = len({name.split(".")[1] for name in shapes if name.startswith("control_layers.")})
    shared = ("dim", "n_heads", "n_kv_heads", "n_refiner_layers", "norm_eps", "qk_norm")
    config = {key: transformer[key] for key in shared if key in transformer} | {
        "control_in_dim": shapes[_CONTROL_EMBEDDER].shape[1] // _PATCH_PIXELS,
        # Each release spreads its blocks evenly: 3, 6 or 15 of them over the transformer's 30.
        "control_layers_places": [index * transformer["n_layers"] // count for index in range(count)],
        "control_refiner_layers_places": list(range(transformer["n_refiner_layers"])),
    }
    if (probe := "control_noise_refiner.0.after_proj.weight") in shapes:
        with safe_open(path, "pt") as file:  # version 2.0 never trained these layers
            config["add_control_noise_refiner"] = (
                "control_noise_refiner" if file.get_tensor(probe).any() else "control_layers"
            )
    elif config["control_in_dim"] != transformer["in_channels"]:
        config["add_control_noise_refiner"] = "control_layers"
    return _part(diffusers.ZImageControlNetModel, path, config, dict, f"a ControlNet for {family.title}")


def _part(kind: Any, path: Path, config: Config, convert: Callable[[Weights], Weights], what: str) -> Part:
    shapes = read_shapes(path)
    _refuse_packed(path)
    try:
        found = convert({name: shape for name, shape in shapes.items() if not _is_bookkeeping(name)})
    except (KeyError, ValueError, IndexError) as error:
        raise MeshreelError(f"{path} is not {what}.") from error
    _check_shapes(path, empty_network(kind, config), {name: weight.shape for name, weight in found.items()}, what)

    def load(dtype: torch.dtype) -> Any:
        network = empty_network(kind, config)
        with reading(path):
            weights = convert(_read_scaled(path, dtype))
            return whole(network, network.load_state_dict(weights, strict=False, assign=True)._asdict())

    return Part(str(path), config, load, path)


def _gguf_part(kind: Any, path: Path, config: Config, family: Family) -> Part:
    """Its weights stay quantised."""

    def load(dtype: torch.dtype) -> Any:
        quantisation = diffusers.GGUFQuantizationConfig(compute_dtype=dtype)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "config.json").write_text(json.dumps(config))
            with reading(path, f"It may be damaged, or another model than {family.title}."):
                network = kind.from_single_file(str(path), config=folder, quantization_config=quantisation, dtype=dtype)
        return network.requires_grad_(False)

    return Part(str(path), config, load, path)


def _check_shapes(path: Path, network: Any, found: dict[str, torch.Size], what: str) -> None:
    for name, weight in network.state_dict().items():
        if found.get(name) != weight.shape:
            why = (
                f"its {name} is {list(found[name])}, not {list(weight.shape)}" if name in found else f"it lacks {name}"
            )
            raise MeshreelError(f"{path} is not {what}: {why}.\nOther models run through ComfyUI: see docs/comfyui.md.")


def _refuse_packed(path: Path) -> None:
    with safe_open(path, "pt") as file:
        types = {name: file.get_slice(name).get_dtype() for name in file.keys()}  # noqa: SIM118
    if any(kind in _PACKED_TYPES for name, kind in types.items() if name.endswith((".weight", ".qweight", *_FACTORS))):
        raise MeshreelError(
            f"{path} is quantised to integers, NVFP4 or MXFP8.\nGive it in bf16, fp8 or GGUF, or use ComfyUI."
        )


def _read_scaled(path: Path, dtype: torch.dtype) -> Weights:
    with safe_open(path, "pt") as file:
        names = set(file.keys())

        def read(name: str) -> torch.Tensor:
            weight = file.get_tensor(name)
            for factor in names & {name.removesuffix(".weight") + ending for ending in _FACTORS}:
                weight = weight.float() * file.get_tensor(factor).float().reshape(-1, *[1] * (weight.ndim - 1))
            return weight.to(dtype) if weight.is_floating_point() else weight

        return {name: read(name) for name in sorted(names) if not _is_bookkeeping(name)}


def _is_bookkeeping(name: str) -> bool:
    return name.endswith((*_FACTORS, ".input_scale", ".scale_input", ".comfy_quant", "scaled_fp8"))


def _under(weights: Weights, prefix: str) -> Weights:
    """Those with the prefix, without it. All of them if none has it."""
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)} or weights
