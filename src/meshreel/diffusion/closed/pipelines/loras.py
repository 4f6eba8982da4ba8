"""LoRAs for a transformer. diffusers reads and applies them, but only warns of one that does not fit."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import loaders
from safetensors.torch import load_file

from meshreel.diffusion.closed.families import Family
from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.parts import lasting_name, reading
from meshreel.diffusion.loading.single_file import Weights, read_shapes
from meshreel.errors import MeshreelError

_PREFIX = "transformer"
_FUSED = r"\.attention\.(qkv|out)\.lora_A\."


@dataclass(frozen=True, eq=False)
class Lora:
    name: str  # as a look remembers it
    path: Path
    weight: float
    tensors: Weights  # under diffusers' names
    metadata: Any


def read_lora(name: str, weight: float, family: Family, transformer: Any) -> Lora:
    """`transformer` may be empty: only its shapes are read."""
    path = hub.locate_file(name)
    remedy = f"Give a LoRA or LoKr that was made for {family.title}."
    names = " ".join(read_shapes(path))
    if "dora_scale" in names:
        raise MeshreelError(f"{path} is a DoRA. {remedy}")
    with reading(path, remedy):
        loader = getattr(loaders, family.lora_loader)
        source = _unfused(load_file(path)) if re.search(_FUSED, names) else str(path)
        tensors, metadata = loader.lora_state_dict(source, return_lora_metadata=True, use_safetensors=True)
    layers = {f"{_PREFIX}.{key}": layer for key, layer in transformer.named_modules()}
    misfit = next((key for key, tensor in tensors.items() if not _fits(key, tensor, layers)), None)
    if misfit or not tensors:
        raise MeshreelError(f"{path} does not fit: the model has no layer for {misfit or 'any of it'}.\n{remedy}")
    return Lora(
        lasting_name(str(path) if path == Path(f"{name}.safetensors") else name), path, weight, tensors, metadata
    )


def apply_loras(transformer: Any, loras: Sequence[Lora]) -> None:
    """They are merged in, unless the weights are quantised."""
    if not loras:
        return
    names = [f"lora{index}" for index in range(len(loras))]
    for name, lora in zip(names, loras, strict=True):
        with reading(lora.path), warnings.catch_warnings(action="ignore"):  # peft's, that there are several
            transformer.load_lora_adapter(dict(lora.tensors), _PREFIX, adapter_name=name, metadata=lora.metadata)
    transformer.set_adapters(names, [lora.weight for lora in loras])
    if not is_quantised(transformer):
        transformer.fuse_lora(adapter_names=names)
        transformer.unload_lora()
    transformer.requires_grad_(False)


def is_quantised(network: Any) -> bool:
    return getattr(network, "hf_quantizer", None) is not None


def _unfused(tensors: Weights) -> Weights:
    """ComfyUI's Z-Image has one layer for queries, keys and values. diffusers splits that only in kohya's layout."""
    split: Weights = {}
    for name, tensor in tensors.items():
        if ".attention.qkv." in name:
            parts = tensor.chunk(3) if ".lora_B." in name else [tensor] * 3
            split |= {name.replace(".qkv.", f".to_{letter}."): part for letter, part in zip("qkv", parts, strict=True)}
        else:
            split[name.replace(".attention.out.", ".attention.to_out.0.")] = tensor
    return split


def _fits(name: str, tensor: torch.Tensor, layers: dict[str, Any]) -> bool:
    stem, _, role = name.replace(".lokr_", ".lora_").rpartition(".lora_")
    if not isinstance(layer := layers.get(stem), torch.nn.Linear):
        return False
    if role == "A.weight":
        return tensor.shape[1] == layer.in_features
    return role != "B.weight" or tensor.shape[0] == layer.out_features
