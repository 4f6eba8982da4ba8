"""Models with random weights, saved as diffusers folders. They are enough for parity, time and memory."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, AutoencoderTiny, ControlNetModel, PNDMScheduler, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer


@dataclass(frozen=True)
class Architecture:
    """The defaults are Stable Diffusion 1.5's."""

    channels: tuple[int, ...] = (320, 640, 1280, 1280)
    layers: int = 2
    heads: int | tuple[int, ...] = 8
    groups: int = 32
    latent_side: int = 64
    latent_channels: int = 4
    vae_channels: tuple[int, ...] = (128, 256, 512, 512)
    vae_scale: float = 0.18215
    hint_channels: tuple[int, ...] = (16, 32, 96, 256)
    # Each text encoder's width, layers and heads. Two of them make SDXL.
    texts: tuple[tuple[int, int, int], ...] = ((768, 12, 12),)
    depths: tuple[int, ...] = (1, 1, 1, 0)  # transformer blocks at each level
    size_width: int = 256  # of each number that tells SDXL the picture's size
    window: int = 77
    prediction: str = "epsilon"
    small_vae: bool = False


SDXL = Architecture(
    channels=(320, 640, 1280),
    heads=(5, 10, 20),
    latent_side=128,
    vae_scale=0.13025,
    texts=((768, 12, 12), (1280, 32, 20)),
    depths=(0, 2, 10),
    small_vae=True,
)
FULL_SIZE = {"random-sd15": Architecture(small_vae=True), "random-sdxl": SDXL}


def builders(shape: Architecture, tokenizer: Callable[[str], Any] | None = None) -> dict[str, Callable[[], Any]]:
    """By folder name. Each is built when called, since SDXL's do not all fit in memory at once."""
    is_xl, kinds = len(shape.texts) == 2, ["CrossAttn" * bool(depth) for depth in shape.depths]
    trunk = {
        "in_channels": shape.latent_channels,
        "down_block_types": [f"{kind}DownBlock2D" for kind in kinds],
        "block_out_channels": shape.channels,
        "layers_per_block": shape.layers,
        "attention_head_dim": shape.heads,
        "norm_num_groups": shape.groups,
        "cross_attention_dim": sum(width for width, _, _ in shape.texts),
    }
    if is_xl:
        trunk |= {
            "transformer_layers_per_block": [max(1, depth) for depth in shape.depths],
            "use_linear_projection": True,
            "addition_embed_type": "text_time",
            "addition_time_embed_dim": shape.size_width,
            "projection_class_embeddings_input_dim": shape.texts[1][0] + 6 * shape.size_width,
        }
    levels = len(shape.vae_channels)
    parts: dict[str, Callable[[], Any]] = {
        "unet": lambda: UNet2DConditionModel(
            sample_size=shape.latent_side,
            out_channels=shape.latent_channels,
            up_block_types=[f"{kind}UpBlock2D" for kind in reversed(kinds)],
            **trunk,
        ),
        "controlnet": lambda: ControlNetModel(conditioning_embedding_out_channels=shape.hint_channels, **trunk),
        "vae": lambda: AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * levels,
            up_block_types=("UpDecoderBlock2D",) * levels,
            block_out_channels=shape.vae_channels,
            layers_per_block=shape.layers,
            latent_channels=shape.latent_channels,
            norm_num_groups=shape.groups,
            scaling_factor=shape.vae_scale,
        ),
        "scheduler": lambda: PNDMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            skip_prk_steps=True,
            steps_offset=1,
            prediction_type=shape.prediction,
        ),
    }
    if shape.small_vae:  # TAESD's shape, for four levels
        widths = dict.fromkeys(
            ("encoder_block_out_channels", "decoder_block_out_channels"), (shape.vae_channels[0] // 2,) * levels
        )
        blocks = {"num_encoder_blocks": (1, 3, 3, 3)[:levels], "num_decoder_blocks": (3, 3, 3, 1)[-levels:]}
        parts["small_vae"] = lambda: AutoencoderTiny(latent_channels=shape.latent_channels, **widths, **blocks)
    for text, suffix, pad in zip(shape.texts, ("", "_2"), ("<|endoftext|>", "!"), strict=False):
        parts[f"tokenizer{suffix}"] = partial(tokenizer or partial(_letters, shape.window), pad)
        parts[f"text_encoder{suffix}"] = partial(
            _text_encoder, parts[f"tokenizer{suffix}"], text, shape.window, bool(suffix)
        )
    return parts


def _letters(window: int, pad: str) -> Any:
    letters = [letter + end for letter in sorted(ByteLevel.alphabet()) for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    return CLIPTokenizer(vocab=vocabulary, merges=[], pad_token=pad, model_max_length=window)


def _text_encoder(tokenizer: Callable[[], Any], shape: tuple[int, int, int], window: int, is_second: bool) -> Any:
    (width, layers, heads), count = shape, len(tokenizer())
    config = CLIPTextConfig(
        vocab_size=count,
        hidden_size=width,
        intermediate_size=4 * width,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        max_position_embeddings=window,
        bos_token_id=count - 2,
        eos_token_id=count - 1,
        projection_dim=width,
        hidden_act="gelu" if is_second else "quick_gelu",
    )
    return (CLIPTextModelWithProjection if is_second else CLIPTextModel)(config)


def save_random_model(
    folder: Path, shape: Architecture, dtype: torch.dtype = torch.float32, tokenizer: Callable[[str], Any] | None = None
) -> Path:
    torch.manual_seed(0)
    for name, build in builders(shape, tokenizer).items():
        part = build()
        # A new ControlNet's last layers are zero, which would hide any mistake in how it is used.
        for weight in part.parameters() if name == "controlnet" else ():
            if weight.ndim == 4 and not weight.any():
                torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
        if hasattr(part, "parameters"):
            torch.nn.Module.to(part, dtype)
        part.save_pretrained(folder / name)
    return folder
