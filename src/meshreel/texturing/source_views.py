"""The attention features of a look's source views, extracted from their stored trajectory (eq. 5.6)."""

from dataclasses import replace
from functools import cache

import torch

from meshreel.config.prompt import Prompt
from meshreel.diffusion.attention import Features, LayerFeatures, Recorder
from meshreel.diffusion.model import Conditioning, Model
from meshreel.diffusion.sampling import Estimate, Step
from meshreel.geometry.gbuffer import rasterise
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.look import Look


class SourceViews:
    """A view is always extracted alone, so its features never depend on which frames asked for them."""

    def __init__(self, model: Model, look: Look, prompt: Prompt) -> None:
        """`prompt` is that of the pictures that will take the features, whose CFG branches they must match."""
        self._model = model
        self.look = look
        self.gbuffers = [rasterise(source, look.source_size, model.geometry_device) for source in look.sources]
        self.levels = model.level_sizes(look.source_size)
        own = replace(look.full_prompt, guidance=prompt.guidance)
        self._conditioner = Conditioner(model, own, look.face_regions, look.sides)
        # A text that the look does not have meets its features under its main one.
        self._branches = [own.texts.index(text) if text in own.texts else 0 for text in prompt.texts]
        self._conditioning = cache(self._condition)

    def features(self, view: int, step: Step) -> Features:
        prompt = self._conditioner.prompt
        is_guided = prompt.is_guided and step.guided
        key = (self.look.digest, view, step.timestep, is_guided)
        features = self._model.features.get(key, lambda: self._extract(view, step))
        if self._branches == list(range(len(prompt.texts))):
            return features
        branches = [0, *(branch + 1 for branch in self._branches)] if is_guided else self._branches
        return {number: LayerFeatures(*(part[branches] for part in layer)) for number, layer in features.items()}

    def _condition(self, view: int) -> Conditioning:
        return self._conditioner([self.gbuffers[view]], [self.look.sides[view]])

    def _extract(self, view: int, step: Step) -> Features:
        split = torch.from_numpy(self.look.trajectory.split_at(view, step.alpha)).to(self._model.device)
        recorder = Recorder()
        self._model.predict(Estimate(*split).at(step.alpha), step, self._conditioning(view), recorder)
        return recorder.features[0]
