"""The attention features of a look's source views, extracted from their stored trajectory (eq. 5.6)."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import torch

from meshreel.config.prompt import Prompt
from meshreel.diffusion.attention import Features, LayerFeatures, Recorder
from meshreel.diffusion.model import Conditioning, Model
from meshreel.diffusion.sampling import Estimate, Step
from meshreel.geometry.depth import depth_image
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.look import Look, Trajectory


@dataclass(frozen=True, eq=False)
class SourceView:
    """It is always extracted alone, so its features never depend on which pictures asked for them."""

    model: Model
    gbuffer: GBuffer
    trajectory: Trajectory  # of this view
    prompt: Prompt  # with a CFG branch for each of its texts
    side: str

    def features(self, step: Step) -> Features:
        key = (self._digest, step.timestep, self.prompt.is_guided and step.guided)
        return self.model.features.get(key, lambda: self._extract(step))

    @cached_property
    def _digest(self) -> bytes:
        digest = hashlib.sha256(repr((replace(self.prompt, guidance=1), self.side)).encode())
        for array in (self.trajectory.alphas, self.trajectory.clean, self.trajectory.noise):
            digest.update(array.tobytes())
        return digest.digest()

    @cached_property
    def _conditioning(self) -> Conditioning:
        # The regions only mix the branches' estimates, which are not used.
        regions = torch.ones(len(self.prompt.texts), 1, 1, 1, 1)
        conditioner = Conditioner(self.model, self.prompt, sides=[self.side])
        return conditioner.for_depths(depth_image(self.gbuffer)[None], [self.side], regions)

    def _extract(self, step: Step) -> Features:
        split = torch.from_numpy(self.trajectory.split_at(0, step.alpha)).to(self.model.device)
        recorder = Recorder()
        self.model.predict(Estimate(*split).at(step.alpha), step, self._conditioning, recorder)
        return recorder.features[0]


class SourceViews:
    """All of a look's. One that is not used costs nothing."""

    def __init__(self, model: Model, look: Look, prompt: Prompt) -> None:
        """`prompt` is that of the pictures that will take the features, whose CFG branches they must match."""
        self._model = model
        self.look = look
        self.gbuffers: Sequence[GBuffer] = _Lazy(self._rasterise, len(look.sources))
        self.levels = model.level_sizes(look.source_size)
        # A text that the look does not have meets its features under its main one.
        texts = [text if text in look.full_prompt.texts else look.prompt for text in prompt.texts]
        first, *others = dict.fromkeys(texts)
        self._prompt = replace(look.full_prompt, text=first, regional_texts=tuple(others), guidance=prompt.guidance)
        self._branches = [self._prompt.texts.index(text) for text in texts]
        self.view = cache(self._view)

    def features(self, view: int, step: Step) -> Features:
        features = self.view(view).features(step)
        if len(self._branches) == len(self._prompt.texts):
            return features
        is_guided = self._prompt.is_guided and step.guided
        branches = [0, *(branch + 1 for branch in self._branches)] if is_guided else self._branches
        return {number: LayerFeatures(*(part[branches] for part in layer)) for number, layer in features.items()}

    def _rasterise(self, view: int) -> GBuffer:
        return rasterise(self.look.sources[view], self.look.source_size, self._model.geometry_device)

    def _view(self, view: int) -> SourceView:
        look = self.look
        return SourceView(self._model, self.gbuffers[view], look.trajectory[[view]], self._prompt, look.sides[view])


class _Lazy(Sequence[GBuffer]):
    def __init__(self, make: Callable[[int], GBuffer], count: int) -> None:
        self._make = cache(make)
        self._numbers = range(count)

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, index: Any) -> Any:
        numbers = self._numbers[index]
        return list(map(self._make, numbers)) if isinstance(numbers, range) else self._make(numbers)
