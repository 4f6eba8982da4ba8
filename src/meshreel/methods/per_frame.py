"""Frames that are drawn each by itself, and the plainest way to draw them: from noise and depth alone."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from meshreel.diffusion.ddim import Step, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.view import View
from meshreel.methods.plan import Frame, Plan
from meshreel.methods.prompting import Prompter

# Takes views of a plan, and gives their pictures [B, 3, H, W].
Draw = Callable[[Sequence[View]], Tensor]


def draw_each(plan: Plan, draw: Draw, numbers: Sequence[int], batch_size: int) -> Iterator[Frame]:
    for start in range(0, len(numbers), batch_size):
        batch = numbers[start : start + batch_size]
        for number, image in zip(batch, draw([plan.view(number) for number in batch]), strict=True):
            yield plan.finish(number, image)


def per_frame(model: Model, plan: Plan, prompter: Prompter, steps: Sequence[Step], views: Sequence[View]) -> Tensor:
    conditioning, noise = prompter(views), torch.stack([plan.noise(view) for view in views])
    return model.decode(sample(noise, steps, lambda latents, step: model.predict(latents, step, conditioning)))
