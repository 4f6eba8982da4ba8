"""From a guide and some views to what the model denoises them under."""

from collections.abc import Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.depth import depth_image
from meshreel.geometry.view import View
from meshreel.methods.appearance import Guide

BACK = "back view"


class Prompter:
    def __init__(self, model: Model, guide: Guide, face_parts: Tensor | None = None, sides: Sequence[str] = ()) -> None:
        """`face_parts` [F] picks each face's prompt, where 0 is the main one. `sides` are all that views may have."""
        self._model, self._guide, self._face_parts = model, guide, face_parts
        self._sides, self.prompts = list(dict.fromkeys(["", *sides])), (guide.prompt, *guide.parts)
        texts = []
        for side in self._sides:
            # Left alone, a model gives the back of a head a face of its own.
            negative = _joined(guide.negative, "face" * (side == BACK))
            texts += [negative] * (guide.guidance > 1) + [_joined(prompt, side) for prompt in self.prompts]
        self._text, self._rows = model.embed(texts), torch.arange(len(texts)).view(len(self._sides), -1).T
        self._strength = 0.0
        if guide.reference and model.ip_adapter:
            halves = ([0] * (guide.guidance > 1) + [1] * len(self.prompts)) * len(self._sides)
            images = torch.tensor(guide.reference.embedding[halves]).to(model.device, model.dtype)
            self._text, self._strength = replace(self._text, image=images), guide.reference.strength

    def __call__(self, views: Sequence[View], sides: Sequence[str] = ()) -> Conditioning:
        regions = torch.stack([self._regions(view) for view in views], dim=1) if self._guide.parts else None
        return self.for_depths(torch.stack([depth_image(view) for view in views]), sides, regions)

    def for_depths(self, depths: Tensor, sides: Sequence[str] = (), regions: Tensor | None = None) -> Conditioning:
        guide, device = self._guide, self._model.device
        text = self._text[self._rows[:, [self._sides.index(side) for side in sides or [""] * len(depths)]]]
        regions = None if regions is None else regions.to(device)
        conditioning = self._model.condition(text, depths.to(device), guide.guidance, guide.depth_strength, regions)
        return replace(conditioning, reference_strength=self._strength)

    def _regions(self, view: View) -> Tensor:  # [prompts, 1, h, w]
        """An object's words reach a little past its silhouette, where its fur is. The rest is the main prompt's."""
        assert self._face_parts is not None
        own = F.one_hot(self._face_parts[view.fragments.points.faces], len(self.prompts)).float()
        shares = F.avg_pool2d(view.resolve(own), self._model.vae_factor)
        near = F.avg_pool2d(shares, 3, stride=1, padding=1)
        shares += (1 - shares.sum(0)) * near / near.sum(0).clamp(min=0.1)
        shares[0] += 1 - shares.sum(0)
        return shares[:, None]


def _joined(*texts: str) -> str:
    return ", ".join(filter(None, texts))
