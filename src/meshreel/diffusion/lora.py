"""LoRAs, added into a model's own weights, so that they cost no time.

diffusers' loader needs peft, and passes over some of a text encoder's layers in the kohya layout without an error.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from meshreel.diffusion.parts import Config, check_text_width, reading
from meshreel.diffusion.single_file import read_shapes, read_weights
from meshreel.errors import MeshreelError

_DOWN = re.compile(r"[._](lora[._]down|lora_A|lora_linear_layer\.down)(\.default)?\.weight$")
_NETWORK = re.compile(
    r"(?:base_model_model_|lora_)?(?:(te2|text_encoder_2)_|(te1?|text_encoder)_|unet_)?(?:text_model_)?(.*)"
)
_OTHERS = {
    "hada_w": "a LoHa",
    "lokr_w": "a LoKr",
    "dora_scale|lora_magnitude": "a DoRA",
    "lora_mid": "a LoCon with Tucker layers",
    "double_blocks|single_blocks|single_transformer_blocks": "for Flux",
}
# The names that a ResNet's layers and the U-Net's two ends have in the original code, which kohya uses for SDXL.
_ORIGINAL = {
    "in_layers_2": "conv1",
    "out_layers_3": "conv2",
    "emb_layers_1": "time_emb_proj",
    "skip_connection": "conv_shortcut",
    "^input_blocks_0_0": "conv_in",
    "^out_2": "conv_out",
    "^time_embed_0": "time_embedding_linear_1",
    "^time_embed_2": "time_embedding_linear_2",
    "^label_emb_0_0": "add_embedding_linear_1",
    "^label_emb_0_2": "add_embedding_linear_2",
    "^middle_block_0": "mid_block_resnets_0",
    "^middle_block_1": "mid_block_attentions_0",
    "^middle_block_2": "mid_block_resnets_1",
}


def check_lora(path: Path, model: str, unet: Config) -> None:
    """From its header alone."""
    shapes = read_shapes(path)
    kind = next((name for pattern, name in _OTHERS.items() if re.search(pattern, " ".join(shapes))), None)
    if kind or not any(map(_DOWN.search, shapes)):
        raise MeshreelError(f"{path} is {kind or 'not a LoRA'}. Give a LoRA or LoCon in the diffusers or kohya layout.")
    check_text_width(
        path, model, unet, {w.shape[1] for n, w in shapes.items() if re.search("attn2.*to_k", n) and _DOWN.search(n)}
    )


@torch.no_grad()
def merge_lora(path: Path, strength: float, unet: Any, encoders: Sequence[Any]) -> None:
    networks = [
        {name.removeprefix("text_model.").replace(".", "_"): layer for name, layer in network.named_modules()}
        for network in (unet, *encoders)
    ] + [{}]
    with reading(path):
        weights, noted = read_weights(path, "", torch.float32), _noted_scales(path)
        for name, down in weights.items():
            if not (ending := _DOWN.search(name)):
                continue
            stem, up = (
                name[: ending.start()],
                weights[name[: ending.start()] + ending[0].replace("down", "up").replace("_A", "_B")],
            )
            second, first, layer_name = _NETWORK.findall(stem.replace(".", "_"))[0]
            index = 2 if second else int(bool(first))
            layer = networks[index].get(_own_name(layer_name, unet.config.layers_per_block + 1, is_text=index > 0))
            if layer is None or (len(layer.weight), layer.weight[0].numel()) != (len(up), down[0].numel()):
                raise MeshreelError(f"{path} does not fit the model, which has no layer like its {stem}.")
            scale = float(weights[f"{stem}.alpha"]) / len(down) if f"{stem}.alpha" in weights else noted[index]
            change = strength * scale * (up.flatten(1) @ down.flatten(1)).view_as(layer.weight)
            layer.weight.copy_(layer.weight + change)


def _noted_scales(path: Path) -> list[float]:
    """diffusers keeps each network's alpha and rank in the file's metadata."""
    with safe_open(path, "pt") as file:
        noted = json.loads((file.metadata() or {}).get("lora_adapter_metadata", "{}"))
    return [
        noted.get(f"{n}.lora_alpha", 1) / noted.get(f"{n}.r", 1) for n in ("unet", "text_encoder", "text_encoder_2")
    ]


def _own_name(name: str, stride: int, *, is_text: bool) -> str:
    if is_text:
        return re.sub(r"to_(q|k|v|out)$", r"\1_proj", name)
    for pattern, own in _ORIGINAL.items():
        name = re.sub(pattern, own, name)

    def block(match: re.Match[str]) -> str:
        way, number = ("down", int(match[2]) - 1) if match[1] == "input" else ("up", int(match[2]))
        inner = (
            f"{way}samplers_0_conv"
            if match[4]
            else f"{'attentions' if match[3] == '1' else 'resnets'}_{number % stride}"
        )
        return f"{way}_blocks_{number // stride}_{inner}"

    name = re.sub(r"^(input|output)_blocks_(\d+)_(\d)(_op$|_conv$)?", block, name)
    return re.sub("to_out$", "to_out_0", name.replace("processor_", ""))
