"""LoRAs and their kin, added into a model's own weights, so that they cost no time."""

import json
import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from meshreel.diffusion.loading import hub
from meshreel.diffusion.loading.lora_keys import NETWORKS, Target, layer_key, split_key, target_of
from meshreel.diffusion.loading.parts import Config, check_text_width, read_config, reading
from meshreel.diffusion.loading.single_file import Weights, kind_of, read_metadata, read_shapes, read_weights
from meshreel.errors import MeshreelError

log = logging.getLogger(__name__)

# What other kinds of file have among their weights' names.
_OTHERS = {
    "double_blocks|single_blocks|single_transformer_blocks": "for Flux",
    r"joint_blocks|(^| )(lora_)?transformer[._]": "for a model without a U-Net",
    "lora_controlnet": "a Control-LoRA",
    "oft_blocks|oft_diag": "an OFT",
    r"\.[ab][12]\.weight": "a GLoRA",
}
_EMBEDDING = "bundle_emb."
# The roles of the tensors that each kind of change needs, and those that it may have too.
_FORMS = (
    ("down up", "mid"),
    ("hada_w1_a hada_w1_b hada_w2_a hada_w2_b", "hada_t1 hada_t2"),
    ("lokr_w1 lokr_w2", ""),
    ("lokr_w1_a lokr_w1_b lokr_w2", ""),
    ("lokr_w1 lokr_w2_a lokr_w2_b", "lokr_t2"),
    ("lokr_w1_a lokr_w1_b lokr_w2_a lokr_w2_b", "lokr_t2"),
    ("diff", ""),
)
_WITH_ANY_FORM = {"alpha", "magnitude", "dora_scale", "diff_b"}
# No family reads its first encoder's projection, so that layer is not loaded.
_UNUSED = Target("text_encoder", "text_projection")


@dataclass(frozen=True)
class Lora:
    name: str  # as the user knows it
    path: Path
    weight: float
    metadata: Mapping[str, str]

    @staticmethod
    def find(name: str, weight: float, model: str, unet: Config) -> "Lora":
        """Checked from its header alone: every tensor must have a known use."""
        path = hub.locate_file(name)
        shapes = read_shapes(path)
        kind = kind_of(shapes, _OTHERS)
        if kind or not any(split_key(key)[1] for key in shapes):
            raise MeshreelError(
                f"{path} is {kind or 'not a LoRA'}. Give a LoRA, LoCon, LoHa, LoKr or DoRA for {model}."
            )
        layers = _by_layer(path, shapes)
        keys = [parts for stem, parts in layers.items() if re.search("attn2.*to_k$", stem) and set(parts) != {"diff_b"}]
        with reading(path):
            check_text_width(path, model, unet, {_change(parts).shape[1] for parts in keys[:1]})
        if words := {key.split(".")[1] for key in shapes if key.startswith(_EMBEDDING)}:
            log.warning("%s holds embeddings, which are not loaded: %s.", path.name, ", ".join(sorted(words)))
        return Lora(str(path) if path == Path(f"{name}.safetensors") else name, path, weight, read_metadata(path))

    @torch.no_grad()
    def merge(self, unet: Any, encoders: Sequence[Any]) -> None:
        layers = {
            Target(network, layer_key(name)): layer
            for network, module in zip(NETWORKS, (unet, *encoders), strict=False)
            for name, layer in module.named_modules()
        }
        with reading(self.path):
            configs = self._peft_configs()
            for stem, parts in _by_layer(self.path, read_weights(self.path, "", torch.float32)).items():
                target = target_of(stem, unet.config.layers_per_block)
                if target == _UNUSED:
                    continue
                for name, change in _changes(parts, _scale(parts, configs[target.network], target)).items():
                    own = getattr(layers.get(target), name, None)
                    if own is None or (len(own), own.numel()) != (len(change), change.numel()):
                        raise MeshreelError(f"{self.path} does not fit the model, which has no layer like its {stem}.")
                    merged = own.float() + change.reshape(own.shape)
                    merged = _with_magnitude(merged, parts) if name == "weight" else merged
                    own.copy_(own.float().lerp(merged, self.weight))

    def _peft_configs(self) -> dict[str, Config]:
        """By network. diffusers keeps them in the file's metadata, and peft itself beside the file."""
        beside = self.path.with_name("adapter_config.json")
        if self.path.stem == "adapter_model" and beside.is_file():
            return dict.fromkeys(NETWORKS, read_config(beside))
        noted = json.loads(self.metadata.get("lora_adapter_metadata", "{}"))
        return {
            network: {key.partition(".")[2]: value for key, value in noted.items() if key.startswith(f"{network}.")}
            for network in NETWORKS
        }


def _by_layer(path: Path, weights: Weights) -> dict[str, Weights]:
    """Each layer's tensors, by their role."""
    layers: dict[str, Weights] = {}
    for key, tensor in weights.items():
        if not key.startswith(_EMBEDDING):
            stem, role = split_key(key)
            layers.setdefault(stem, {})[role or "unknown"] = tensor
    for stem, parts in layers.items():
        roles = set(parts) - _WITH_ANY_FORM
        is_whole = any(set(needed.split()) == roles - set(optional.split()) for needed, optional in _FORMS)
        if not is_whole and set(parts) != {"diff_b"}:
            raise MeshreelError(
                f"{path} holds {stem}, which is not a whole layer of a LoRA, LoCon, LoHa, LoKr or DoRA.\n"
                "Without it the picture would be wrong. Download the file again, or give another."
            )
    return layers


def _changes(parts: Weights, scale: float) -> Weights:
    """What is added to a layer's weight and to its bias, at full strength."""
    changes = {"bias": parts["diff_b"]} if "diff_b" in parts else {}
    return changes if set(parts) == {"diff_b"} else changes | {"weight": scale * _change(parts)}


def _change(parts: Weights) -> Tensor:  # [outputs, ...]
    if "diff" in parts:
        return parts["diff"]
    if "down" in parts:
        if "mid" in parts:
            return _tucker(parts["up"].flatten(1), parts["mid"], parts["down"].flatten(1))
        return parts["up"].flatten(1) @ parts["down"].flatten(1)
    if "hada_w1_a" in parts:  # LoHa: the elementwise product of two low-rank matrices
        return _factor(parts, "hada", 1) * _factor(parts, "hada", 2)
    small = _factor(parts, "lokr", 1)  # LoKr: a Kronecker product
    large = _factor(parts, "lokr", 2)
    return torch.kron(small.contiguous(), large.flatten(1).contiguous())


def _factor(parts: Weights, kind: str, number: int) -> Tensor:
    """One of a LoHa's or a LoKr's two, which is stored whole, as a product, or with a Tucker core."""
    name = f"{kind}_w{number}"
    if name in parts:
        return parts[name]
    if (core := parts.get(f"{kind}_t{number}")) is not None:
        return _tucker(parts[f"{name}_a"].T, core, parts[f"{name}_b"])
    return parts[f"{name}_a"] @ parts[f"{name}_b"].flatten(1)


def _tucker(
    up: Tensor,  # [outputs, R]
    core: Tensor,  # [R, S, h, w]
    down: Tensor,  # [S, inputs]
) -> Tensor:  # [outputs, inputs, h, w]
    return torch.einsum("or,rs...,si->oi...", up, core, down)


def _with_magnitude(weight: Tensor, parts: Weights) -> Tensor:
    """DoRA (Liu et al. 2024) keeps the weight's directions, and sets the length of each output's or input's slice."""
    magnitude = parts.get("magnitude", parts.get("dora_scale"))
    if magnitude is None:
        return weight
    # peft's are always the outputs'. LyCORIS shows which by their shape.
    axis = 0 if "magnitude" in parts or len(magnitude) == len(weight) else 1
    lengths = torch.linalg.vector_norm(weight, dim=[d for d in range(weight.ndim) if d != axis], keepdim=True)
    return weight * magnitude.reshape(lengths.shape) / lengths.clamp(min=torch.finfo().eps)


def _scale(parts: Weights, peft: Config, target: Target) -> float:
    """Alpha over the rank. It is 1 where either is unknown, as for a change that is stored whole."""
    rank = next((len(parts[role]) for role in ("down", "hada_w1_b", "lokr_w2_b", "lokr_w1_b") if role in parts), None)
    if rank is None:
        return 1.0
    if "alpha" in parts:
        return float(parts["alpha"]) / rank
    patterns = peft.get("alpha_pattern") or {}
    own = [alpha for name, alpha in patterns.items() if f"_{target.layer}".endswith(f"_{layer_key(name)}")]
    alpha: Any = own[0] if own else peft.get("lora_alpha", peft.get("alpha", rank))
    return float(alpha) / (math.sqrt(rank) if peft.get("use_rslora") else rank)
