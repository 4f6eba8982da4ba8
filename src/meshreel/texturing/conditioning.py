"""From a prompt and some G-buffers to what the model denoises them under."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.config.prompt import Prompt
from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.depth import depth_image
from meshreel.geometry.fragments import fragments_of
from meshreel.geometry.gbuffer import GBuffer


class Conditioner:
    """Encodes the prompt's texts once, for each of the `sides` that a picture may be said to show."""

    def __init__(
        self, model: Model, prompt: Prompt, face_regions: NDArray[np.integer] | None = None, sides: Sequence[str] = ()
    ) -> None:
        self._model = model
        self.prompt = prompt
        self._face_regions = None if face_regions is None else torch.tensor(face_regions).long()
        self._sides = list(dict.fromkeys(["", *sides]))
        texts = []
        for side in self._sides:
            if prompt.is_guided:
                texts.append(prompt.negative_for(side))
            texts += [prompt.text_for(side, region) for region in range(len(prompt.texts))]
        self._text = model.embed(texts)
        self._rows = torch.arange(len(texts)).view(len(self._sides), -1).T  # [G, sides]
        self._reference_strength = 0.0
        if prompt.reference and prompt.reference.embedding is not None and model.ip_adapter:
            branches = ([0] if prompt.is_guided else []) + [1] * len(prompt.texts)
            images = torch.tensor(prompt.reference.embedding[branches * len(self._sides)])
            self._text = replace(self._text, image=images.to(model.device, model.dtype))
            self._reference_strength = prompt.reference.strength

    def __call__(self, gbuffers: Sequence[GBuffer], sides: Sequence[str] = ()) -> Conditioning:
        regions = None
        if self.prompt.regional_texts:
            regions = torch.stack([self._regions(gbuffer) for gbuffer in gbuffers], dim=1)
        return self.for_depths(torch.stack([depth_image(gbuffer) for gbuffer in gbuffers]), sides, regions)

    def for_depths(self, depths: Tensor, sides: Sequence[str] = (), regions: Tensor | None = None) -> Conditioning:
        prompt, device = self.prompt, self._model.device
        text = self._text[self._rows[:, [self._sides.index(side) for side in sides or [""] * len(depths)]]]
        regions = None if regions is None else regions.to(device)
        conditioning = self._model.condition(text, depths.to(device), prompt.guidance, prompt.depth_strength, regions)
        return replace(conditioning, reference_strength=self._reference_strength)

    def _regions(self, gbuffer: GBuffer) -> Tensor:  # [texts, 1, h, w]
        """Each text's weight. An object's reaches a latent pixel past its silhouette. The main text has the rest."""
        assert self._face_regions is not None
        fragments = fragments_of(gbuffer)
        regions = self._face_regions.to(fragments.cells.device)[fragments.points.faces]
        own = F.one_hot(regions, len(self.prompt.texts)).float()
        weights = F.avg_pool2d(fragments.resolve(own), self._model.vae_factor)
        near = F.avg_pool2d(weights, 3, stride=1, padding=1)
        weights += (1 - weights.sum(0)) * near / near.sum(0).clamp(min=0.1)
        weights[0] += 1 - weights.sum(0)
        return weights[:, None]
