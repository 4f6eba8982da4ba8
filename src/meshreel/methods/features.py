"""The source views' attention features, extracted when first needed and kept within a memory budget."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import torch

from meshreel.diffusion.attention import Features, LayerFeatures, Recorder
from meshreel.diffusion.ddim import Estimate, Step
from meshreel.diffusion.devices import free_memory
from meshreel.diffusion.model import Model
from meshreel.geometry.view import View
from meshreel.methods.appearance import Appearance
from meshreel.methods.prompting import Prompter

# The share of the free memory that features may take, on the model's device and again on the host.
MEMORY_SHARE = 0.4


class SourceFeatures:
    """A view is always extracted alone, so its features never depend on which frames asked for them."""

    def __init__(self, model: Model, appearance: Appearance, views: Sequence[View], guidance: float) -> None:
        """`guidance` is the frames', which decides whether a negative half is needed."""
        self._conditioning = Prompter(model, replace(appearance.guide, guidance=guidance))(views)
        self._model, self._trajectory = model, appearance.trajectory
        # What no longer fits the device moves to the host, and what no longer fits there is extracted again.
        places = dict.fromkeys([model.device, torch.device("cpu")] if model.device.type == "cuda" else [model.device])
        self._budgets = {place: MEMORY_SHARE * free_memory(place) for place in places}
        self._kept: dict[torch.device, OrderedDict[tuple[int, Step], Features]] = {
            place: OrderedDict() for place in places
        }

    def __call__(self, view: int, step: Step) -> Features:
        key, device = (view, step), self._model.device
        for kept in self._kept.values():
            if key in kept:
                kept.move_to_end(key)
                return _moved(kept[key], device)
        recorder = Recorder()
        latent = Estimate(*torch.from_numpy(self._trajectory.leg(view, step.alpha)).to(device)).at(step.alpha)
        self._model.predict(latent, step, self._conditioning[view : view + 1], recorder)
        features: Features = recorder.features[0]
        weight = sum(part.nbytes for layer in features.values() for part in layer)
        for place, kept in self._kept.items():
            kept[key] = _moved(features, place)
            if len(kept) * weight <= self._budgets[place]:
                break
            key, features = kept.popitem(last=False)
        return recorder.features[0]


def _moved(features: Features, device: torch.device) -> dict[int, LayerFeatures]:
    return {number: LayerFeatures(*(part.to(device) for part in layer)) for number, layer in features.items()}
