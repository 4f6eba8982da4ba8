"""The resumable training loop that all three networks share."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from training.optimiser import Optimiser

WARM_UP_STEPS = 100
COOL_DOWN_SHARE = 0.7
SAVE_EVERY = 250
# Before a step is captured, it runs this often, so that the libraries have made their plans and buffers.
REHEARSALS = 3


@dataclass
class Effort:
    """What a network's training has cost so far. `core_seconds` is this process's processor time, summed over cores."""

    steps: int = 0
    seconds: float = 0.0
    core_seconds: float = 0.0


@dataclass(frozen=True)
class Budget:
    steps: int
    deadline: float = math.inf  # by time.monotonic

    def share_left(self, effort: Effort) -> float:
        """Of the steps or of the time, whichever is less."""
        seconds_left = self.deadline - time.monotonic()
        by_time = 1 - effort.seconds / (effort.seconds + seconds_left) if seconds_left > 0 else 0
        return min(1 - effort.steps / self.steps, by_time)


def fit(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    budget: Budget,
    checkpoint: Path,
    *,
    graphs: int = 0,
    between_steps: Callable[[], None] = lambda: None,
) -> Effort:
    """Train until the budget is spent, going on from `checkpoint` if it exists. Each step is seeded by its number.

    With `graphs`, steps that many apart must do the same work, which is then replayed from CUDA graphs.
    """
    optimiser = Optimiser(network)
    effort = _restore(network, optimiser, checkpoint) if checkpoint.exists() else Effort()
    total_loss = torch.zeros_like(optimiser.pace)
    saved_at = effort.steps

    def train(step: int) -> None:
        network.zero_grad()
        loss = loss_at(step)
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        optimiser.step()
        total_loss.add_(loss.detach())

    run = _replayed(train, graphs) if graphs else train
    with tqdm(desc=checkpoint.stem, total=budget.steps, initial=effort.steps, mininterval=10, smoothing=0.1) as bar:
        left = budget.share_left(effort)
        while left > 0:
            started = time.monotonic()
            core_started = time.process_time()
            between_steps()
            torch.manual_seed(effort.steps)
            optimiser.pace.fill_(min(1, (effort.steps + 1) / WARM_UP_STEPS, left / COOL_DOWN_SHARE))
            run(effort.steps)
            # Reading the loss waits for the device, which keeps the clock true.
            mean_loss = float(total_loss) / (effort.steps + 1 - saved_at)
            effort.steps += 1
            effort.seconds += time.monotonic() - started
            effort.core_seconds += time.process_time() - core_started
            left = budget.share_left(effort)
            bar.set_postfix(loss=mean_loss, refresh=False)
            bar.update()
            if effort.steps % SAVE_EVERY == 0 or left <= 0:
                _save(network, optimiser, effort, checkpoint)
                total_loss.zero_()
                saved_at = effort.steps
    return effort


def _replayed(train: Callable[[int], None], period: int) -> Callable[[int], None]:
    """So small a network waits for its kernels to be launched, unless a whole step is launched at once."""
    graphs: dict[int, torch.cuda.CUDAGraph] = {}
    rehearsals = [0] * period
    stream = torch.cuda.Stream()

    def run(step: int) -> None:
        kind = step % period
        if rehearsals[kind] < REHEARSALS:
            rehearsals[kind] += 1
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                train(step)
            torch.cuda.current_stream().wait_stream(stream)
            return
        if kind not in graphs:
            graphs[kind] = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graphs[kind], stream=stream):
                train(step)
        graphs[kind].replay()

    return run


def _save(network: nn.Module, optimiser: Optimiser, effort: Effort, checkpoint: Path) -> None:
    if not nn.utils.get_total_norm(network.parameters()).isfinite():
        raise FloatingPointError(f"The weights hold NaN or infinity at step {effort.steps}, and were not saved.")
    state = {"network": network.state_dict(), "optimiser": optimiser.state_dict(), "effort": asdict(effort)}
    torch.save(state, checkpoint.with_suffix(".partial"))
    checkpoint.with_suffix(".partial").replace(checkpoint)


def _restore(network: nn.Module, optimiser: Optimiser, checkpoint: Path) -> Effort:
    state = torch.load(checkpoint, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    optimiser.load_state_dict(state["optimiser"])
    return Effort(**state["effort"])
