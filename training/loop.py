"""The resumable training loop that all three networks share."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from training.optimiser import Optimiser

WARM_UP_STEPS = 100
COOL_DOWN_SHARE = 0.5
SAVE_EVERY = 100


@dataclass
class Effort:
    """What a network's training has cost so far. `core_seconds` is processor time, summed over cores."""

    steps: int = 0
    core_seconds: float = 0.0


def fit(network: nn.Module, loss_at: Callable[[int], Tensor], steps: int, checkpoint: Path) -> Effort:
    """Train up to `steps`, going on from `checkpoint` if it exists. Each step is seeded by its number."""
    optimiser, effort = Optimiser(network), Effort()
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        network.load_state_dict(state["network"])
        optimiser.load_state_dict(state["optimiser"])
        effort = Effort(**state["effort"])
    bar = tqdm(range(effort.steps, steps), checkpoint.stem, steps, initial=effort.steps, mininterval=10, smoothing=0.1)
    losses = []
    for step in bar:
        started = time.process_time()
        torch.manual_seed(step)
        loss = loss_at(step)
        network.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
        optimiser.step(min(1, (step + 1) / WARM_UP_STEPS, (1 - step / steps) / COOL_DOWN_SHARE))
        losses.append(loss.item())
        effort.steps += 1
        effort.core_seconds += time.process_time() - started
        if effort.steps % SAVE_EVERY == 0 or effort.steps == steps:
            bar.set_postfix(loss=sum(losses) / len(losses))
            losses.clear()
            state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "effort": asdict(effort)}
            torch.save(state, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
    return effort
