"""The device, its precision and how much it can hold."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn

from meshreel.errors import MeshreelError

# Latent pixels denoised at once. A CPU gains nothing from more, and a GPU is near its peak speed.
BATCH_TOKENS = {"cpu": 4096, "other": 32768}
# A generous allowance for the activations of one latent pixel of SD 1.5 in half precision, both guidance halves.
BYTES_PER_TOKEN = 200_000
# Kept free on a card for one picture of SDXL at 1024 px, and what its VAE needs beyond that unless it works in tiles.
ACTIVATION_BYTES, VAE_BYTES = 1.5e9, 4e9


def choose_device(name: str | None) -> torch.device:
    present = ["cpu", *(["mps"] if torch.backends.mps.is_available() else [])]
    present += [
        *(f"cuda:{index}" for index in range(torch.cuda.device_count())),
        *(["cuda"] * torch.cuda.is_available()),
    ]
    if name is not None and name not in present:
        hint = " A GPU needs a CUDA build of torch: see docs/install.md." if name.startswith("cuda") else ""
        raise MeshreelError(f"There is no device {name!r}. This machine has: {', '.join(present)}.{hint}")
    return torch.device(name or present[-1])


def choose_dtype(device: torch.device, name: str | None = None, *, is_large: bool = False) -> torch.dtype:
    """On a CPU, bfloat16 pays only with AMX, and only where matrices are large."""
    if name is None and device.type == "cpu":
        name = "bfloat16" if is_large and torch.cpu.get_capabilities().get("amx_bf16") else "float32"
    return getattr(torch, name or "float16")


class Networks(NamedTuple):
    small: Sequence[nn.Module]  # always on the device
    vae: Any
    unet: nn.Module
    controlnet: nn.Module
    text: Sequence[nn.Module]


def place_networks(networks: Networks, device: torch.device) -> None:
    """What a card cannot hold beside a picture's activations stays on the host, and visits it layer by layer."""
    from accelerate import cpu_offload

    room = room_for_weights(device) - sum(map(_weight, (*networks.small, networks.vae)))
    for network in (*networks.small, networks.vae):
        network.to(device)
    for network in (networks.unet, networks.controlnet, *networks.text):
        if _weight(network) <= room:
            room -= _weight(network)
            network.to(device)
            if device.type == "cuda":
                nn.Module.to(network, memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        elif network in networks.text:  # it runs only a few times
            network.float()
        else:
            cpu_offload(network, device, offload_buffers=True)
    if room < VAE_BYTES:
        networks.vae.tile_sample_min_size, networks.vae.tile_latent_min_size = (
            512,
            512 >> len(networks.vae.decoder.up_blocks) - 1,
        )
        networks.vae.enable_tiling()


def room_for_weights(device: torch.device) -> float:
    return free_memory(device) - ACTIVATION_BYTES if device.type == "cuda" else math.inf


def _weight(network: nn.Module) -> int:
    return sum(parameter.nbytes for parameter in network.parameters())


def geometry_device(device: torch.device) -> torch.device:
    """MPS lacks some of the integer scatters that rasterising needs, and shares its memory with the CPU anyway."""
    return torch.device("cpu") if device.type == "mps" else device


def free_memory(device: torch.device) -> int:  # bytes
    if device.type == "cuda":
        return (
            torch.cuda.mem_get_info(device)[0]
            + torch.cuda.memory_reserved(device)
            - torch.cuda.memory_allocated(device)
        )
    return int(psutil.virtual_memory().available)


def choose_batch_size(device: torch.device, tokens: int) -> int:
    """For pictures of `tokens` latent pixels."""
    budget = min(BATCH_TOKENS.get(device.type, BATCH_TOKENS["other"]), free_memory(device) // (3 * BYTES_PER_TOKEN))
    return max(1, min(16, budget // tokens))
