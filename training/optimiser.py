"""Muon for hidden weights and Adam for the rest. torch's own Muon takes no convolutions and needs bfloat16."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

ADAM_RATE = 2e-3
MUON_RATE = 7e-3
MOMENTUM = 0.95
WEIGHT_DECAY = 0.02
_OUTER_LAYERS = ("conv_in", "conv_out", "quant_conv", "token_embedding", "position_embedding")


def orthogonalise(x: Tensor) -> Tensor:  # [B, M, N]
    """Push every singular value towards 1, by the quintic Newton-Schulz iteration of Jordan et al. (2024)."""
    if x.shape[1] > x.shape[2]:
        return orthogonalise(x.mT).mT
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    # The iteration multiplies by polynomials of the Gram matrix, so it can run on that smaller matrix alone.
    gram, identity = x @ x.mT, torch.eye(x.shape[1], device=x.device)
    product = identity
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315) + 3.4445 * identity
        product, gram = factor @ product, factor @ gram @ factor
    return product @ x


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        named = dict(network.named_parameters())
        hidden = {name for name, p in named.items() if p.ndim > 1 and not any(s in name for s in _OUTER_LAYERS)}
        self.matrices = [p for name, p in named.items() if name in hidden]
        self.momenta = [torch.zeros_like(p) for p in self.matrices]
        device = self.matrices[0].device
        # This scales both learning rates. As a tensor, it can change between the replays of a CUDA graph.
        self.pace = torch.ones((), device=device)
        others = [p for name, p in named.items() if name not in hidden]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=True, capturable=device.type == "cuda")

    @torch.no_grad()
    def step(self) -> None:
        self.adam.param_groups[0]["lr"] = ADAM_RATE * self.pace
        self.adam.step()
        alike: dict[torch.Size, list[tuple[nn.Parameter, Tensor]]] = defaultdict(list)
        for weight, momentum in zip(self.matrices, self.momenta, strict=True):
            if weight.grad is not None:
                momentum.lerp_(weight.grad, 1 - MOMENTUM)
                alike[weight.shape].append((weight, weight.grad.lerp(momentum, MOMENTUM).flatten(1)))
        rate = MUON_RATE * self.pace
        decay = 1 - rate * WEIGHT_DECAY
        for group in alike.values():
            updates = orthogonalise(torch.stack([direction for _, direction in group]))
            tall = max(1, updates.shape[1] / updates.shape[2]) ** 0.5
            for (weight, _), update in zip(group, updates * (rate * tall), strict=True):
                weight.mul_(decay).sub_(update.reshape(weight.shape))

    def state_dict(self) -> dict[str, Any]:
        return {"adam": self.adam.state_dict(), "momenta": self.momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adam.load_state_dict(state["adam"])
        for momentum, saved in zip(self.momenta, state["momenta"], strict=True):
            momentum.copy_(saved)
