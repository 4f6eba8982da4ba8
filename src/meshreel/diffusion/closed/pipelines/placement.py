"""Fits networks that are larger than a GPU: the blocks that do not fit stay on the host, and visit as they run."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import nn

# Kept free on a card for one picture of 1024 px with its references, and for the block that is visiting.
ACTIVATION_BYTES = 3.5e9


class Placement:
    """`networks` are in the order of their claim to the device. They may share blocks, as a ControlNet's does."""

    def __init__(self, networks: Sequence[nn.Module], device: torch.device, room: float) -> None:
        self._device = device
        self.resident: list[nn.Module] = []
        self.visiting: list[nn.Module] = []
        blocks = list(dict.fromkeys(block for network in networks for block in _blocks(network)))
        inside = {layer for block in blocks for layer in block.modules()}
        for layer in dict.fromkeys(layer for network in networks for layer in network.modules()):
            if layer not in inside:
                room -= sum(weight.nbytes for weight in layer.parameters(recurse=False))
                layer._apply(lambda tensor: tensor.to(device), recurse=False)
        for block in blocks:
            if weight_bytes(block) <= room:
                room -= weight_bytes(block)
                self.resident.append(block.to(device))
            else:
                self._visit(block)

    def make_room(self, on_host: bool) -> bool:
        """After memory has run out: half of the blocks that are on the device leave it. False if none can."""
        if on_host or not self.resident:
            return False
        for _ in range(-(-len(self.resident) // 2)):
            self._visit(self.resident.pop().to("cpu"))
        return True

    def _visit(self, block: nn.Module) -> None:
        """The host's copy is kept, so nothing is copied back."""
        stored = [(weight, weight.data) for weight in (*block.parameters(), *block.buffers())]

        def arrive(*_: Any) -> None:
            for weight, data in stored:
                weight.data = data.to(self._device)

        def leave(*_: Any) -> None:
            for weight, data in stored:
                weight.data = data

        block.register_forward_pre_hook(arrive)
        block.register_forward_hook(leave, always_call=True)
        self.visiting.append(block)


def weight_bytes(network: nn.Module) -> int:
    return sum(weight.nbytes for weight in network.parameters())


def _blocks(network: nn.Module) -> Iterator[nn.Module]:
    """A transformer's, which are the items of its own lists."""
    for child in network.children():
        if isinstance(child, nn.ModuleList):
            yield from child
