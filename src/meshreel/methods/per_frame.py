"""Frames that are drawn each by itself, and the plainest way to draw them: from noise and depth alone."""

from collections.abc import Callable, Iterator, Sequence

from torch import Tensor

from meshreel.diffusion.ddim import Step, sample
from meshreel.diffusion.model import Model
from meshreel.geometry.view import View
from meshreel.methods.batches import Batches
from meshreel.methods.composing import Composer
from meshreel.methods.plan import Plan
from meshreel.methods.prompting import Prompter

# Takes views of a plan, and gives their pictures [B, 3, H, W].
Draw = Callable[[Sequence[View]], Tensor]


def draw_each(composer: Composer, draw: Draw, numbers: Sequence[int], batches: Batches) -> Iterator[Tensor]:
    def work(rows: slice) -> Iterator[Tensor]:
        views = [composer.plan.view(number) for number in numbers[rows]]
        return map(composer.drawn, numbers[rows], views, draw(views))

    for frames in batches.map(work, len(numbers)):
        yield from frames


def per_frame(model: Model, plan: Plan, prompter: Prompter, steps: Sequence[Step], views: Sequence[View]) -> Tensor:
    conditioning, noise = prompter(views), plan.noises(views)
    return model.decode(sample(noise, steps, lambda latents, step: model.predict(latents, step, conditioning)))
