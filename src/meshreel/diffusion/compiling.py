"""torch.compile for the blocks that repeat. Attention stays as it is, since what it is asked changes with each pass."""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec

import torch
from diffusers.models.attention import FeedForward
from diffusers.models.resnet import ResnetBlock2D
from torch import nn

from meshreel.errors import MeshreelError
from meshreel.memory import as_out_of_memory

# torch keeps 8 graphs of one function, and then stops compiling it. All residual blocks share one function, and
# SD 1.5's come in 12 pairs of widths. Each pair needs a graph for a batch of one and another for more, in each layout.
MOST_GRAPHS = 128


def check_compiler(device: torch.device) -> None:
    """Looks for what Triton, or torch on a CPU, would look for."""
    if device.type == "mps":
        raise MeshreelError("--compile works on CUDA and on the CPU, not on MPS. Leave it out.")
    if device.type == "cuda" and find_spec("triton") is None:
        raise MeshreelError(
            "--compile needs Triton, which is not installed.\nInstall the one that fits your torch, or leave it out."
        )
    if device.type == "cuda":
        language, variable, usual = "C", "CC", ["gcc", "clang"]
    else:
        language, variable, usual = "C++", "CXX", ["clang++" if sys.platform == "darwin" else "g++"]
    # On Windows, they find Visual Studio's by themselves.
    if sys.platform != "win32" and not any(map(shutil.which, [own] if (own := os.environ.get(variable)) else usual)):
        raise MeshreelError(
            f"--compile needs a {language} compiler, and {own or usual[0]} was not found.\n"
            f"Install one, name it in {variable}, or leave --compile out."
        )


def compile_blocks(networks: Sequence[nn.Module]) -> None:
    for block in _blocks(networks):
        block.forward = torch.compile(block.forward, dynamic=True)


def uncompile_blocks(networks: Sequence[nn.Module]) -> None:
    for block in _blocks(networks):
        vars(block).pop("forward", None)


def _blocks(networks: Sequence[nn.Module]) -> list[nn.Module]:
    return [part for network in networks for part in network.modules() if isinstance(part, ResnetBlock2D | FeedForward)]


@contextmanager
def compiling() -> Iterator[None]:
    """For each pass through compiled blocks, as torch compiles one when it first runs."""
    from torch._dynamo import config, exc
    from torch.fx.experimental import _config as shapes

    try:
        # With duck shapes, a graph that first saw a square would serve only squares.
        with config.patch(cache_size_limit=MOST_GRAPHS), shapes.patch(use_duck_shape=False):  # type: ignore[attr-defined, unused-ignore]
            yield
    except exc.TorchDynamoException as error:
        if as_out_of_memory(error):
            raise
        cause = str(getattr(error, "inner_exception", error)).strip().partition("\n")[0].rstrip(". ")
        raise MeshreelError(
            f"torch cannot compile the model: {cause:.200}.\n"
            "It needs a working compiler and Python's headers. Or leave --compile out."
        ) from error
