"""The device, its precision and how much it can hold."""

import psutil
import torch

from meshreel.errors import MeshreelError

# Latent pixels denoised at once. A CPU gains nothing from more, and a GPU is near its peak speed.
BATCH_TOKENS = {"cpu": 4096, "other": 32768}
# A generous allowance for the activations of one latent pixel of SD 1.5 in half precision, both guidance halves.
BYTES_PER_TOKEN = 200_000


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


def choose_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "cpu" else torch.float16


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
