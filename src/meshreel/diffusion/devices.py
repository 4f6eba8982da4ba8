"""The device, its precision and how much it can hold."""

import logging
import math
import shutil
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import psutil
import torch
from torch import nn

from meshreel.diffusion.recovery import retry
from meshreel.errors import MeshreelError
from meshreel.memory import OutOfMemory, as_out_of_memory

log = logging.getLogger(__name__)

# Latent pixels denoised at once. A CPU gains nothing from more, and a GPU is near its peak speed.
BATCH_TOKENS = {"cpu": 4096, "other": 32768}
# A generous allowance for the activations of one latent pixel of SD 1.5 in half precision, both CFG branches.
BYTES_PER_TOKEN = 200_000
# Kept free on a card for one picture of SDXL at 1024 px, and what its VAE needs beyond that unless it works in tiles.
ACTIVATION_BYTES, VAE_BYTES = 1.5e9, 4e9
VAE_TILE = 512  # pixels

# What CUDA says of a GPU that it cannot use, with the cause and the remedy.
_CUDA_FAULTS = {
    ("too old", "driver version is insufficient", "forward compatibility", "unsupported toolchain"): (
        "its driver is too old for torch {torch}",
        "Update the NVIDIA driver, or install a torch for an older CUDA (see docs/install.md)",
    ),
    ("no kernel image", "invalid device function"): (
        "torch {torch} has no kernels for this card",
        "Install a build of torch that supports it (see docs/install.md)",
    ),
    ("driver combination", "CUDA unknown error"): (
        "its driver does not start",
        "Restart the machine, or install the NVIDIA driver again",
    ),
}


def choose_device(name: str | None) -> torch.device:
    """The named one, or the fastest. A GPU that is there but does not work is an error, not a reason to use the CPU."""
    if name == "cpu":
        return torch.device(name)
    with warnings.catch_warnings(action="ignore"):  # torch's own, of the faults that are named here
        present = present_devices()
        if name in (None, "cuda") and "cuda" not in present:
            _check_driver()
        if name is not None and name not in present:
            hint = " A GPU needs a CUDA build of torch: see docs/install.md." if name.startswith("cuda") else ""
            raise MeshreelError(f"There is no device {name!r}. This machine has: {', '.join(present)}.{hint}")
        device = torch.device(name or present[-1])
        if device.type != "cpu":
            _try_out(device)
        elif not torch.backends.cuda.is_built() and shutil.which("nvidia-smi"):
            log.warning(
                "This torch has no CUDA, so the NVIDIA GPU stays idle. See docs/install.md, or give --device cpu."
            )
    return device


def present_devices() -> list[str]:
    """With the fastest last."""
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return ["cpu", *(["mps"] if torch.backends.mps.is_available() else []), *cards, *(["cuda"] if cards else [])]


def _check_driver() -> None:
    """Some faults of a driver hide its cards from torch's count."""
    if torch.backends.cuda.is_built():
        try:
            torch.cuda.init()
        except (RuntimeError, AssertionError) as error:
            if _known_fault(error):
                raise _unusable("cuda", error) from error


def _try_out(device: torch.device) -> None:
    try:
        (torch.ones(2, device=device) + 1).cpu()
    except Exception as error:  # torch's start-up checks raise several kinds
        raise as_out_of_memory(error) or _unusable(str(device), error) from error


def _known_fault(error: Exception) -> tuple[str, str] | None:
    return next((fault for signs, fault in _CUDA_FAULTS.items() if any(sign in str(error) for sign in signs)), None)


def _unusable(name: str, error: Exception) -> MeshreelError:
    if fault := _known_fault(error):
        cause, remedy = fault[0].format(torch=torch.__version__), fault[1]
    else:
        cause, remedy = str(error).strip().partition("\n")[0].rstrip(". ")[:200], "Check its driver"
    return MeshreelError(f"The GPU ({name}) cannot be used: {cause}.\n{remedy}, or give --device cpu.")


def choose_dtype(device: torch.device, name: str | None = None, *, is_large: bool = False) -> torch.dtype:
    """On a CPU, bfloat16 pays only with AMX, and only where matrices are large."""
    if name is None and device.type == "cpu":
        name = "bfloat16" if is_large and _has_amx() else "float32"
    return getattr(torch, name or "float16")


def _has_amx() -> bool:
    if hasattr(torch.cpu, "get_capabilities"):  # only the newest releases have it
        return bool(torch.cpu.get_capabilities().get("amx_bf16"))
    return bool(torch.cpu._is_amx_tile_supported())


class Networks(NamedTuple):
    small: Sequence[nn.Module]  # always on the device
    vae: Any
    unet: nn.Module
    controlnet: nn.Module
    text: Sequence[nn.Module]


def place_networks(networks: Networks, device: torch.device) -> None:
    """What a card cannot hold beside a picture's activations stays on the host, and visits it layer by layer."""
    room = room_for_weights(device) - sum(map(_weight, (*networks.small, networks.vae)))
    retry(lambda: [network.to(device) for network in (*networks.small, networks.vae)])
    for network in (networks.unet, networks.controlnet, *networks.text):
        if _weight(network) <= room and _moves(network, device):
            room -= _weight(network)
        else:
            offload(network, networks, device)
    if room < VAE_BYTES:
        tile_vae(networks.vae, VAE_TILE)


def _moves(network: nn.Module, device: torch.device) -> bool:
    """False if it does not fit after all, as when another program has just taken the room."""
    layout = {"memory_format": torch.channels_last} if device.type == "cuda" else {}
    try:
        retry(lambda: nn.Module.to(network, device, **layout))  # type: ignore[call-overload, unused-ignore]
    except OutOfMemory as shortage:
        if shortage.on_host:
            raise
        return False
    return True


def offload(network: nn.Module, networks: Networks, device: torch.device) -> None:
    """Keeps one of `networks` on the host from now on."""
    from accelerate import cpu_offload

    if network in networks.text:  # it runs only a few times, so it runs there
        retry(lambda: nn.Module.to(network, "cpu", torch.float32))
    else:
        retry(lambda: cpu_offload(network, device, offload_buffers=True))


def is_resident(network: nn.Module, device: torch.device) -> bool:
    # A layer that failed during its visit leaves its weights behind, so one weight does not tell.
    return all(weight.device.type == device.type for weight in network.parameters())


def tile_vae(vae: Any, side: int) -> None:
    """From now on, it takes larger pictures in overlapping tiles of `side` pixels."""
    vae.tile_sample_min_size = side
    vae.tile_latent_min_size = side >> (len(vae.decoder.up_blocks) - 1)
    vae.enable_tiling()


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
