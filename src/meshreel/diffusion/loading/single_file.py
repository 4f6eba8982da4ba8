"""Single `.safetensors` files. They bring no configs, so those are read off their weights' shapes, with no network."""

import lzma
import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from accelerate import init_empty_weights
from diffusers import AutoencoderKL, ControlNetModel, UNet2DConditionModel
from diffusers.loaders import single_file_utils as ldm
from safetensors import safe_open
from tokenizers.pre_tokenizers import ByteLevel
from torch import Tensor
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from meshreel.diffusion.loading.file_names import words_of
from meshreel.diffusion.loading.hub import RUNS
from meshreel.diffusion.loading.noise_levels import TIMESTEP_MODELS
from meshreel.diffusion.loading.parts import Checkpoint, Config, Part, reading, whole
from meshreel.errors import MeshreelError, require

Weights = dict[str, Tensor]

_UNET, _VAE = "model.diffusion_model.", "first_stage_model."
_SD1_TEXT, _XL_TEXT, _XL_TEXT_2 = (
    "cond_stage_model.transformer.",
    "conditioner.embedders.0.transformer.",
    "conditioner.embedders.1.model.",
)
# What other kinds of file have among their weights' names.
_OTHERS = {
    "lora_|lora\\.": "a LoRA: give it to --lora",
    "double_blocks|single_transformer_blocks": "of the Flux family",
    "joint_blocks": "of the Stable Diffusion 3 family",
    "cond_stage_model\\.model\\.": "Stable Diffusion 2, which needs its configs: give its diffusers folder",
    "conditioner\\.embedders\\.0\\.model\\.": "SDXL's refiner: give the base model",
    "zero_convs|controlnet_down_blocks": "a ControlNet: give it to --controlnet",
}
# ControlNets that would load, and then steer wrongly.
_OTHER_CONTROLNETS = {
    "lora_controlnet": "a Control-LoRA",
    "task_embedding": "a union ControlNet",
    r"(^| )difference( |$)": "a ControlNet's difference from its base model",
}
_QUANTISED = r"\.(scale_weight|weight_scale|comfy_quant|quant_state)\b"
# The names that a VAE's attention layers have had, in the original code and in diffusers.
_VAE_ATTENTION = {
    "q": ("query", "to_q"),
    "k": ("key", "to_k"),
    "v": ("value", "to_v"),
    "proj_out": ("proj_attn", "to_out.0"),
}
_SCHEDULE = {
    "beta_start": 0.00085,
    "beta_end": 0.012,
    "beta_schedule": "scaled_linear",
    "steps_offset": 1,
    "set_alpha_to_one": False,
}
HEAD_WIDTH, SD1_HEADS = 64, 8
ARCHITECTURE = "modelspec.architecture"


def file_checkpoint(path: Path) -> Checkpoint:
    shapes = read_shapes(path)
    is_xl = _has(shapes, _XL_TEXT) and _has(shapes, _XL_TEXT_2)
    if not _has(shapes, f"{_UNET}input_blocks") or not (is_xl or _has(shapes, _SD1_TEXT)):
        kind = kind_of(shapes, _OTHERS)
        raise MeshreelError(f"{path} is {kind or 'not a whole checkpoint'}.\n{RUNS}")
    if re.search(_QUANTISED, " ".join(shapes)):
        raise MeshreelError(f"{path} is quantised. Give its version in float16.")
    metadata = read_metadata(path)
    schedule = _schedule(path, shapes, metadata)
    if "sd_merge_recipe" in metadata:  # A1111 hands a merge its parents' titles
        metadata = {}
    # SDXL Turbo itself, unlike its merges, was taught at half of SDXL's size.
    is_turbo = re.match(r"sd xl turbo 1 0\b", words_of(path.name)) or "xl-turbo" in metadata.get(ARCHITECTURE, "")
    with reading(path):
        encoders = [_text_part(path, shapes, prefix) for prefix in ((_XL_TEXT, _XL_TEXT_2) if is_xl else (_SD1_TEXT,))]

        def convert(weights: Weights) -> Weights:
            return ldm.convert_ldm_unet_checkpoint(weights, _outline(weights))

        weights = convert(_only(shapes, _UNET))
        config = _trunk(weights, encoders[-1].config["projection_dim"])
        config |= {
            # A pruned SDXL, such as SSD-1B, has a decoder that does not mirror its encoder.
            "reverse_transformer_layers_per_block": [
                [len(_numbered(weights, f"{stack}.transformer_blocks")) for stack in stacks] or 1
                for stacks in (_numbered(weights, f"{level}.attentions") for level in _numbered(weights, "up_blocks"))
            ],
            "sample_size": 128 if is_xl and not is_turbo else 64,
            "out_channels": len(shapes[f"{_UNET}out.2.weight"]),
            "up_block_types": [kind.replace("Down", "Up") for kind in reversed(config["down_block_types"])],
        }
    return Checkpoint(
        unet=_part(UNet2DConditionModel, path, _UNET, convert, config),
        vae=file_vae(path, is_xl) if _has(shapes, _VAE) else None,
        text_encoders=encoders,
        tokenizers=lambda: [clip_tokenizer(pad) for pad in ("<|endoftext|>", "!")[: len(encoders)]],
        scheduler=schedule,
        metadata=metadata,
    )


def _schedule(path: Path, shapes: Weights, metadata: dict[str, str]) -> Config:
    """From the marks that ComfyUI reads, the `.yaml` that A1111 reads, the metadata, and last the file's name."""
    words = words_of(path.name)
    noted = metadata.get("modelspec.prediction_type", "epsilon").lower()
    if _has(shapes, "edm_"):
        raise MeshreelError(f"{path} is an EDM model, which meshreel does not run.\n{TIMESTEP_MODELS}")
    if "flow" in noted or re.search("rectified ?flow", words):
        raise MeshreelError(f"{path} is a flow matching model, which meshreel does not run.\n{TIMESTEP_MODELS}")
    sidecar = path.with_suffix(".yaml")
    lines = sidecar.read_text("utf-8", "replace") if sidecar.is_file() else ""
    stated = dict(re.findall(r"^[ \t]*(parameterization|linear_start|linear_end):\W*([\w.-]+)", lines, re.MULTILINE))
    with reading(sidecar):
        betas = {f"beta_{end}": float(stated[f"linear_{end}"]) for end in ("start", "end") if f"linear_{end}" in stated}
    says_v = "v" in (stated.get("parameterization"), noted.partition("_")[0])
    if "v_pred" in shapes or says_v or re.search(r"\bv ?pred(iction)?\b", words):
        return _SCHEDULE | betas | {"prediction_type": "v_prediction", "rescale_betas_zero_snr": "ztsnr" in shapes}
    return _SCHEDULE | betas


def file_controlnet(path: Path, pooled_width: int) -> Part:
    shapes = read_shapes(path)
    kind = kind_of(shapes, _OTHER_CONTROLNETS)
    if kind or not re.search("zero_convs|controlnet_down_blocks", " ".join(shapes)):
        raise MeshreelError(
            f"{path} is {kind or 'not a whole ControlNet'}.\n"
            "Give a plain depth ControlNet to --controlnet, or leave that out for the usual one."
        )

    def convert(weights: Weights) -> Weights:
        # diffusers leaves out the layers that take SDXL's pooled prompt.
        pooled = {name: re.search(r"label_emb\.0\.([02])\.(\w+)", name) for name in weights}
        added = {f"add_embedding.linear_{1 + (m[1] == '2')}.{m[2]}": weights[name] for name, m in pooled.items() if m}
        return ldm.convert_controlnet_checkpoint(weights, _outline(weights)) | added

    with reading(path):
        weights = convert(shapes)
        hint = _numbered(weights, "controlnet_cond_embedding.blocks")[1::2]
        widths = [len(weights[f"{name}.weight"]) for name in ("controlnet_cond_embedding.conv_in", *hint)]
        config = _trunk(weights, pooled_width) | {"conditioning_embedding_out_channels": widths}
    return _part(ControlNetModel, path, "", convert, config)


def file_vae(path: Path, is_xl: bool) -> Part:
    """The two families' VAEs have the same shapes, and differ in their scale."""
    shapes = read_shapes(path)
    prefix = _VAE * _has(shapes, _VAE)
    if f"{prefix}decoder.conv_in.weight" not in shapes or f"{prefix}quant_conv.weight" not in shapes:
        raise MeshreelError(f"{path} is not a VAE of Stable Diffusion 1.5 or SDXL.")

    def convert(weights: Weights) -> Weights:
        weights = {_vae_name(name.removeprefix(prefix)): weight for name, weight in weights.items()}
        if levels := _numbered(weights, "encoder.down"):
            return ldm.convert_ldm_vae_checkpoint(weights, {"down_block_types": levels, "up_block_types": levels})
        return weights

    with reading(path):
        weights = convert(_only(shapes, prefix))
        levels = _numbered(weights, "encoder.down_blocks")
        config = {
            "block_out_channels": [len(weights[f"{level}.resnets.0.conv1.weight"]) for level in levels],
            "down_block_types": ["DownEncoderBlock2D"] * len(levels),
            "up_block_types": ["UpDecoderBlock2D"] * len(levels),
            "layers_per_block": len(_numbered(weights, f"{levels[0]}.resnets")),
            "latent_channels": weights["decoder.conv_in.weight"].shape[1],
            "scaling_factor": 0.13025 if is_xl else 0.18215,
        }
    return _part(AutoencoderKL, path, prefix, convert, config)


def _vae_name(name: str) -> str:
    """Converters have mixed the attention layers' names. This gives those of the layout that the rest is in."""
    for original, (older, newer) in _VAE_ATTENTION.items():
        any_name = rf"(?:{original}|{older}|{re.escape(newer)})(?=\.(?:weight|bias)$)"
        name = re.sub(rf"(?<=mid\.attn_1\.){any_name}", original, name)
        name = re.sub(rf"(?<=attentions\.0\.){any_name}", newer, name)
    return name


def clip_tokenizer(pad: str) -> Any:
    text = lzma.decompress((resources.files(__package__) / "clip/merges.txt.xz").read_bytes()).decode()
    merges, letters = [tuple(line.split()) for line in text.splitlines()], sorted(ByteLevel.alphabet())
    tokens = [
        *letters,
        *(f"{letter}</w>" for letter in letters),
        *map("".join, merges),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    return CLIPTokenizer(
        vocab={token: i for i, token in enumerate(tokens)}, merges=merges, pad_token=pad, model_max_length=77
    )


def read_shapes(path: Path) -> Weights:
    """Tensors without their numbers, from the file's header alone."""
    if is_gguf(path):
        raise MeshreelError(f"{path} is a GGUF file, which only the transformer of z-image or flux2-klein may be.")
    with reading(path), safe_open(path, "pt") as file:
        return {name: torch.empty(file.get_slice(name).get_shape(), device="meta") for name in file.keys()}  # noqa: SIM118


def is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf"


def weight_names(path: Path) -> list[str]:
    if not is_gguf(path):
        return list(read_shapes(path))
    require("gguf", "A GGUF file", "gguf")
    from gguf import GGUFReader

    with reading(path):
        return [tensor.name for tensor in GGUFReader(path).tensors]


def read_metadata(path: Path) -> dict[str, str]:
    with reading(path), safe_open(path, "pt") as file:
        return dict(file.metadata() or {})


def kind_of(weights: Weights, kinds: dict[str, str]) -> str | None:
    """The first of `kinds` whose pattern is among the weights' names."""
    names = " ".join(weights)
    return next((kind for pattern, kind in kinds.items() if re.search(pattern, names)), None)


def read_weights(path: Path, prefix: str, dtype: torch.dtype) -> Weights:
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name).to(dtype) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118


def _part(kind: Any, path: Path, prefix: str, convert: Callable[[Weights], Weights], config: Config) -> Part:
    def load(dtype: torch.dtype) -> Any:
        with reading(path):
            with init_empty_weights():
                network = kind.from_config(config)
            weights = {name: weight.contiguous() for name, weight in convert(read_weights(path, prefix, dtype)).items()}
            return whole(network, network.load_state_dict(weights, strict=False, assign=True)._asdict())

    return Part(str(path), config, load, path)


def _text_part(path: Path, shapes: Weights, prefix: str) -> Part:
    def convert(weights: Weights) -> Weights:
        if prefix == _XL_TEXT_2:
            # OpenCLIP's own matrix is applied from the right. Some files hold a linear layer's, which is its transpose.
            if (linear := weights.get(f"{prefix}text_projection.weight")) is not None:
                weights = {f"{prefix}text_projection": linear.T} | weights
            return ldm.convert_open_clip_checkpoint(SimpleNamespace(config=None), weights, prefix)
        # Some checkpoints leave out the inner name, and some keep parts of CLIP that no prompt passes through.
        used = {name: w for name, w in weights.items() if not re.search("text_projection|logit_scale", name)}
        return {"text_model." + name.removeprefix(prefix).removeprefix("text_model."): w for name, w in used.items()}

    weights = convert(_only(shapes, prefix))
    vocabulary, width = weights["text_model.embeddings.token_embedding.weight"].shape
    config = {
        "vocab_size": vocabulary,
        "hidden_size": width,
        "intermediate_size": len(weights["text_model.encoder.layers.0.mlp.fc1.weight"]),
        "num_hidden_layers": len(_numbered(weights, "text_model.encoder.layers")),
        "num_attention_heads": max(1, width // HEAD_WIDTH),
        "max_position_embeddings": len(weights["text_model.embeddings.position_embedding.weight"]),
        "hidden_act": "gelu" if prefix == _XL_TEXT_2 else "quick_gelu",
        "projection_dim": len(weights["text_projection.weight"]) if prefix == _XL_TEXT_2 else width,
    }

    def load(dtype: torch.dtype) -> Any:
        kind = CLIPTextModelWithProjection if prefix == _XL_TEXT_2 else CLIPTextModel
        with reading(path):
            options = {"config": CLIPTextConfig(**config), "state_dict": convert(read_weights(path, prefix, dtype))}
            return whole(*kind.from_pretrained(None, **options, dtype=dtype, output_loading_info=True))

    return Part(str(path), config, load, path)


def _outline(weights: Weights) -> Config:
    """What diffusers must know to rename a U-Net's or a ControlNet's weights."""
    names = " ".join(weights)
    first_stride = min(map(int, re.findall(r"input_blocks\.(\d+)\.0\.op\.", names)), default=3)
    return {"layers_per_block": first_stride - 1, "addition_embed_type": "text_time" if "label_emb" in names else None}


def _trunk(weights: Weights, pooled_width: int) -> Config:
    """What a U-Net and its ControlNet have in common, from weights by diffusers' names."""
    levels = _numbered(weights, "down_blocks")
    channels = [len(weights[f"{level}.resnets.0.conv1.weight"]) for level in levels]
    depths = [len(_numbered(weights, f"{level}.attentions.0.transformer_blocks")) for level in levels]
    middle, added = (
        _numbered(weights, "mid_block.attentions.0.transformer_blocks"),
        weights.get("add_embedding.linear_1.weight"),
    )
    linear = any(name.endswith("proj_in.weight") and weight.ndim == 2 for name, weight in weights.items())
    config = {
        "in_channels": weights["conv_in.weight"].shape[1],
        "block_out_channels": channels,
        "down_block_types": ["CrossAttnDownBlock2D" if depth else "DownBlock2D" for depth in depths],
        "mid_block_type": "UNetMidBlock2DCrossAttn" if middle else "UNetMidBlock2D",
        "layers_per_block": len(_numbered(weights, f"{levels[0]}.resnets")),
        "transformer_layers_per_block": [max(1, depth) for depth in (*depths[:-1], depths[-1] or len(middle))],
        "use_linear_projection": linear,
        "attention_head_dim": [max(1, width // HEAD_WIDTH) for width in channels] if linear else SD1_HEADS,
    }
    for key in [weight for name, weight in weights.items() if name.endswith("attn2.to_k.weight")][:1]:
        config["cross_attention_dim"] = key.shape[1]
    if added is not None:  # it takes the pooled prompt, and six numbers for the picture's size
        config |= {"addition_embed_type": "text_time", "projection_class_embeddings_input_dim": added.shape[1]}
        config |= {"addition_time_embed_dim": (added.shape[1] - pooled_width) // 6}
    return config


def _numbered(weights: Weights, prefix: str) -> list[str]:
    numbers = {int(match[1]) for name in weights if (match := re.match(rf"{re.escape(prefix)}\.(\d+)\.", name))}
    return [f"{prefix}.{number}" for number in sorted(numbers)]


def _has(weights: Weights, prefix: str) -> bool:
    return any(name.startswith(prefix) for name in weights)


def _only(weights: Weights, prefix: str) -> Weights:
    return {name: weight for name, weight in weights.items() if name.startswith(prefix)}
