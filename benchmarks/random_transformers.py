"""Z-Image-Turbo and FLUX.2 klein with random weights: at full size for time and memory, and tiny for tests."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from diffusers import (
    AutoencoderKL,
    AutoencoderKLFlux2,
    FlowMatchEulerDiscreteScheduler,
    Flux2KleinPipeline,
    Flux2Transformer2DModel,
    ZImageControlNetModel,
    ZImagePipeline,
    ZImageTransformer2DModel,
)
from tokenizers.pre_tokenizers import ByteLevel
from transformers import Qwen2Tokenizer, Qwen3Config, Qwen3ForCausalLM


@dataclass(frozen=True)
class Sizes:
    """The defaults are the published models'."""

    text: tuple[int, int, int, int] = (2560, 9728, 32, 8)  # Qwen3 4B: widths, heads, key heads
    text_layers: tuple[int, int] = (36, 36)  # Z-Image's and klein's
    vocabulary: int = 151936
    head_width: int = 128
    vae_channels: tuple[int, ...] = (128, 256, 512, 512)
    vae_layers: int = 2
    groups: int = 32
    z_image: tuple[int, int, int] = (30, 30, 2)  # heads, layers, refiner layers
    control_blocks: int = 3  # the "lite" ControlNet's; the full one has 15
    klein: tuple[int, int, int] = (24, 5, 20)  # heads, double-stream layers, single-stream layers


# klein reads the text encoder's 27th layer.
TINY = Sizes((8, 8, 1, 1), (2, 27), 272, 16, (4, 4, 8, 8), 1, 2, (2, 4, 1), 2, (2, 1, 2))


def builders(family: str, sizes: Sizes) -> dict[str, Callable[[], Any]]:
    """By the names that the pipelines give their components."""
    width, inner, heads, key_heads = sizes.text
    text = Qwen3Config(
        vocab_size=sizes.vocabulary,
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=sizes.text_layers[family != "z-image"],
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        head_dim=sizes.head_width,
        tie_word_embeddings=True,
    )
    vae = {
        "block_out_channels": sizes.vae_channels,
        "down_block_types": ["DownEncoderBlock2D"] * len(sizes.vae_channels),
        "up_block_types": ["UpDecoderBlock2D"] * len(sizes.vae_channels),
        "layers_per_block": sizes.vae_layers,
        "norm_num_groups": sizes.groups,
        "sample_size": 1024,
    }
    own = _z_image(sizes, vae) if family == "z-image" else _klein(sizes, vae)
    return own | {"text_encoder": lambda: Qwen3ForCausalLM(text), "tokenizer": _tokenizer}


def save_random_transformer(folder: Path, family: str, sizes: Sizes = TINY, side: int = 64) -> Path:
    """As diffusers saves the pipeline, with Z-Image's ControlNet beside the rest."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        components = {name: build() for name, build in builders(family, sizes).items()}
        for network in (part for part in components.values() if isinstance(part, torch.nn.Module)):
            wake(network)
    if controlnet := components.pop("controlnet", None):
        controlnet.save_pretrained(folder / "controlnet")
    pipeline = ZImagePipeline(**components) if controlnet else Flux2KleinPipeline(**components, is_distilled=True)
    pipeline.save_pretrained(folder)
    (folder / "meshreel.json").write_text(json.dumps({"size": side}))
    return folder


@torch.no_grad()
def wake(network: torch.nn.Module) -> None:
    """Layers that start at zero would hide what passes through them."""
    for weight in network.parameters():
        if not weight.any():
            weight.normal_(std=weight.shape[-1] ** -0.5)


def _z_image(sizes: Sizes, vae: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    heads, layers, refiners = sizes.z_image
    trunk = {"dim": heads * sizes.head_width, "n_heads": heads, "n_kv_heads": heads, "n_refiner_layers": refiners}
    axes = [sizes.head_width * eighths // 8 for eighths in (2, 3, 3)]
    scales = {"scaling_factor": 0.3611, "shift_factor": 0.1159, "use_quant_conv": False, "use_post_quant_conv": False}
    return {
        "transformer": lambda: ZImageTransformer2DModel(
            **trunk, n_layers=layers, cap_feat_dim=sizes.text[0], axes_dims=axes
        ),
        "controlnet": lambda: ZImageControlNetModel(
            **trunk,
            control_layers_places=list(range(0, layers, layers // sizes.control_blocks)),
            control_refiner_layers_places=list(range(refiners)),
            control_in_dim=33,
            add_control_noise_refiner="control_noise_refiner",
        ),
        "vae": lambda: AutoencoderKL(**vae, **scales, latent_channels=16),
        "scheduler": lambda: FlowMatchEulerDiscreteScheduler(shift=3.0),
    }


def _klein(sizes: Sizes, vae: dict[str, Any]) -> dict[str, Callable[[], Any]]:
    heads, doubles, singles = sizes.klein
    return {
        "transformer": lambda: Flux2Transformer2DModel(
            num_layers=doubles,
            num_single_layers=singles,
            num_attention_heads=heads,
            attention_head_dim=sizes.head_width,
            axes_dims_rope=(sizes.head_width // 4,) * 4,
            joint_attention_dim=3 * sizes.text[0],
            guidance_embeds=False,
        ),
        "vae": lambda: AutoencoderKLFlux2(**vae),
        "scheduler": lambda: FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True),
    }


def _tokenizer() -> Any:
    """It has a token for each byte."""
    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>"]
    tokenizer = Qwen2Tokenizer(vocab={token: index for index, token in enumerate(tokens)}, merges=[])
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}>"
    return tokenizer
