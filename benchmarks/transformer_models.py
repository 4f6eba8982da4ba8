"""What one picture of 1024 px costs with Z-Image-Turbo and FLUX.2 klein, at full size with random weights.

Operations and weights are counted on any machine. `--device cuda` also times a request, freely and as on an 8 GB card.
"""

import argparse
import math
import time
from dataclasses import replace
from typing import Any
from unittest import mock

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.random_transformers import TINY, Sizes, builders
from meshreel.diffusion.closed.families import FAMILIES, Z_IMAGE, Family
from meshreel.diffusion.closed.pipelines.drawing import NETWORKS, Drawing
from meshreel.diffusion.closed.pipelines.model import store_in_eight_bits
from meshreel.diffusion.closed.pipelines.placement import ACTIVATION_BYTES, weight_bytes
from meshreel.diffusion.closed.request import ImageRequest
from meshreel.diffusion.recovery import release_memory

CARD_BYTES = 7.3e9  # of an 8 GB card, after the desktop and CUDA's own share
PROMPT_TOKENS, PADDED_TOKENS = 64, 512
DTYPE = torch.bfloat16


def build(family: Family, sizes: Sizes, device: str, *, eight_bits: bool = False) -> dict[str, Any]:
    components = {}
    for name, builder in builders(family.name, sizes).items():
        with torch.device(device if name in NETWORKS else "cpu"):
            components[name] = part = builder()
        if name in NETWORKS:
            torch.nn.Module.to(part, DTYPE).requires_grad_(False).eval()
        if eight_bits and name in ("transformer", "controlnet"):
            store_in_eight_bits(part, DTYPE)
    components["text_encoder"] = components["text_encoder"].model
    return components


def count(family: Family, sizes: Sizes, side: int) -> None:
    parts = build(family, sizes, "meta")
    small = build(family, sizes, "meta", eight_bits=True)
    for name in (name for name in NETWORKS if name in parts):
        parameters = sum(weight.numel() for weight in parts[name].parameters())
        print(
            f"  {name}: {parameters:,} parameters, {weight_bytes(parts[name]) / 1e9:.2f} GB, "
            f"{weight_bytes(small[name]) / 1e9:.2f} GB with --quantise 8"
        )
    vae = parts["vae"]
    latents = _empty(1, vae.config.latent_channels, side // 8, side // 8)
    encode = _operations(lambda: vae.encode(_empty(1, 3, side, side)))
    decode = _operations(lambda: vae.decode(latents))
    text = _operations(lambda: parts["text_encoder"](inputs_embeds=_empty(1, PADDED_TOKENS, sizes.text[0])))
    print(f"  TFLOP: {text:.1f} for a prompt, {encode:.1f} to encode a picture, {decode:.1f} to decode one")
    if family is Z_IMAGE:
        steps = {"depth": (1, _z_image_step(parts, latents))}
    else:
        shown = {"depth": 1, "image and depth": 2, "image, depth and a reference": 3}
        steps = {what: (number, _klein_step(parts, side, number)) for what, number in shown.items()}
    for what, (pictures, step) in steps.items():
        whole = family.steps * step + pictures * encode + decode
        print(f"  TFLOP with {what}: {step:.1f} for a step, {whole:.0f} for a picture of {family.steps} steps")


def measure(family: Family, sizes: Sizes, side: int, device: torch.device) -> None:
    """The request is the costliest kind: all steps, from a picture that is partly known, with a reference."""
    picture = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    mask = np.zeros((side, side), np.uint8)
    mask[: side // 2] = 255
    pictures: dict[str, Any] = {"image": picture, "depth": picture, "normal": picture, "references": (picture,)}
    request = ImageRequest(prompt="a red fox in the snow", seed=0, strength=1, mask=mask, **pictures)
    first = None
    for label, cap, eight_bits in (
        ("no limit", math.inf, False),
        ("8 GB", CARD_BYTES, False),
        ("8 GB, 8 bits", CARD_BYTES, True),
    ):
        _limit(device, math.inf)
        torch.manual_seed(0)
        components = build(family, sizes, str(device), eight_bits=eight_bits)
        if cap < math.inf:
            for name in components.keys() & NETWORKS:
                torch.nn.Module.to(components[name], "cpu")
        _limit(device, cap)
        drawing = Drawing(family, components, device, cap - ACTIVATION_BYTES)
        planned = len(drawing.placement.resident)
        drawing.draw(replace(request, steps=1))  # encodes the prompt, and warms the kernels
        started = time.perf_counter()
        drawn = drawing.draw(request).astype(int)
        seconds = time.perf_counter() - started
        first = drawn if first is None else first
        peak = torch.cuda.max_memory_allocated(device) if device.type == "cuda" else math.nan
        print(
            f"  {label}: {seconds:.1f} s, peak {peak / 1e9:.2f} GB, {len(drawing.placement.resident)} blocks resident "
            f"({planned} planned) and {len(drawing.placement.visiting)} visiting, VAE in tiles: "
            f"{components['vae'].use_tiling}, {np.abs(drawn - first).mean():.2f} of 255 from the first",
            flush=True,
        )
        del drawing, components


def _limit(device: torch.device, cap: float) -> None:
    release_memory()
    if device.type == "cuda":
        index = device.index or 0
        torch.cuda.set_per_process_memory_fraction(min(1.0, cap / torch.cuda.mem_get_info(index)[1]), index)
        torch.cuda.reset_peak_memory_stats(index)


def _z_image_step(parts: dict[str, Any], latents: torch.Tensor) -> float:
    transformer = parts["transformer"]
    controlnet = parts["controlnet"].from_transformer(parts["controlnet"], transformer)
    inputs = [latents[0, :, None]], _empty(1), [_empty(PROMPT_TOKENS, transformer.config.cap_feat_dim)]
    hint = _empty(1, controlnet.config.control_in_dim, 1, *latents.shape[2:])
    with mock.patch("torch.amp.autocast"):  # which it turns off, and which does not know the meta device
        return _operations(lambda: transformer(*inputs, controlnet_block_samples=controlnet(*inputs, hint)))


def _klein_step(parts: dict[str, Any], side: int, shown: int) -> float:
    transformer = parts["transformer"]
    tokens = (1 + shown) * (side // 16) ** 2
    inputs = {
        "hidden_states": _empty(1, tokens, transformer.config.in_channels),
        "encoder_hidden_states": _empty(1, PADDED_TOKENS, transformer.config.joint_attention_dim),
        "timestep": _empty(1),
        "img_ids": _empty(tokens, 4),
        "txt_ids": _empty(PADDED_TOKENS, 4),
    }
    return _operations(lambda: transformer(**inputs))


def _operations(work: Any) -> float:  # TFLOP
    with FlopCounterMode(display=False) as counter, torch.no_grad():
        work()
    return counter.get_total_flops() / 1e12


def _empty(*shape: int) -> torch.Tensor:
    return torch.empty(shape, dtype=DTYPE, device="meta")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.transformer_models", description=__doc__)
    parser.add_argument("--device", help="time a request there, in place of counting")
    parser.add_argument("--family", choices=[family.name for family in FAMILIES])
    parser.add_argument("--tiny", action="store_true", help="try the benchmark itself on tiny models")
    options = parser.parse_args()
    sizes, side = (TINY, 64) if options.tiny else (Sizes(), 1024)
    for family in (family for family in FAMILIES if options.family in (None, family.name)):
        print(family.title, flush=True)
        if options.device:
            measure(family, sizes, side, torch.device(options.device))
        else:
            count(family, sizes, side)


if __name__ == "__main__":
    main()
