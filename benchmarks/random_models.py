"""Models with random weights, saved as diffusers folders. They are enough for parity, time and memory."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, ControlNetModel, PNDMScheduler, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer


@dataclass(frozen=True)
class Architecture:
    """The defaults are Stable Diffusion 1.5's."""

    channels: tuple[int, ...] = (320, 640, 1280, 1280)
    layers: int = 2
    heads: int = 8
    groups: int = 32
    latent_side: int = 64
    latent_channels: int = 4
    vae_channels: tuple[int, ...] = (128, 256, 512, 512)
    vae_scale: float = 0.18215
    hint_channels: tuple[int, ...] = (16, 32, 96, 256)
    text_width: int = 768
    text_layers: int = 12
    window: int = 77
    prediction: str = "epsilon"


def build(shape: Architecture) -> dict[str, Any]:
    plain = len(shape.channels) - 1
    trunk = {
        "in_channels": shape.latent_channels,
        "down_block_types": ("CrossAttnDownBlock2D",) * plain + ("DownBlock2D",),
        "block_out_channels": shape.channels,
        "layers_per_block": shape.layers,
        "attention_head_dim": shape.heads,
        "norm_num_groups": shape.groups,
        "cross_attention_dim": shape.text_width,
    }
    letters = [letter + end for letter in sorted(ByteLevel.alphabet()) for end in ("", "</w>")]
    vocabulary = {token: index for index, token in enumerate([*letters, "<|startoftext|>", "<|endoftext|>"])}
    text = CLIPTextConfig(
        vocab_size=len(vocabulary),
        hidden_size=shape.text_width,
        intermediate_size=4 * shape.text_width,
        num_hidden_layers=shape.text_layers,
        num_attention_heads=shape.text_layers,
        max_position_embeddings=shape.window,
        bos_token_id=len(vocabulary) - 2,
        eos_token_id=len(vocabulary) - 1,
    )
    return {
        "unet": UNet2DConditionModel(
            sample_size=shape.latent_side,
            out_channels=shape.latent_channels,
            up_block_types=("UpBlock2D",) + ("CrossAttnUpBlock2D",) * plain,
            **trunk,
        ),
        "controlnet": ControlNetModel(conditioning_embedding_out_channels=shape.hint_channels, **trunk),
        "vae": AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * len(shape.vae_channels),
            up_block_types=("UpDecoderBlock2D",) * len(shape.vae_channels),
            block_out_channels=shape.vae_channels,
            layers_per_block=shape.layers,
            latent_channels=shape.latent_channels,
            norm_num_groups=shape.groups,
            scaling_factor=shape.vae_scale,
        ),
        "text_encoder": CLIPTextModel(text),
        "tokenizer": CLIPTokenizer(vocab=vocabulary, merges=[], model_max_length=shape.window),
        "scheduler": PNDMScheduler(
            beta_start=0.00085,
            beta_end=0.012,
            beta_schedule="scaled_linear",
            skip_prk_steps=True,
            steps_offset=1,
            prediction_type=shape.prediction,
        ),
    }


def save_random_model(folder: Path, shape: Architecture, dtype: torch.dtype = torch.float32) -> Path:
    torch.manual_seed(0)
    parts = build(shape)
    # A new ControlNet's last layers are zero, which would hide any mistake in how it is used.
    for weight in parts["controlnet"].parameters():
        if weight.ndim == 4 and not weight.any():
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
    for name, part in parts.items():
        if hasattr(part, "parameters"):
            torch.nn.Module.to(part, dtype)
        part.save_pretrained(folder / name)
    return folder
