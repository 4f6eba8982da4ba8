"""From a guide and some views to what the model denoises them under."""

from collections.abc import Sequence

import torch

from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.depth import depth_image
from meshreel.geometry.view import View
from meshreel.methods.appearance import Guide


class Prompter:
    def __init__(self, model: Model, guide: Guide) -> None:
        self._model, self._guide = model, guide
        self._text = model.embed(guide.prompt, guide.negative, guide.guidance)

    def __call__(self, views: Sequence[View]) -> Conditioning:
        depths = torch.stack([depth_image(view) for view in views]).to(self._model.device)
        return self._model.condition(self._text, depths, self._guide.guidance, self._guide.depth_strength)
