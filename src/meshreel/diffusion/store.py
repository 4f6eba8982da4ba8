"""Attention features, kept within a memory budget for as long as their model is loaded."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

import torch

from meshreel.diffusion.attention import Features, LayerFeatures
from meshreel.diffusion.devices import free_memory

# Features may take this share of the free memory, on the model's device and again on the host.
MEMORY_SHARE = 0.4
# A little more than all the features of a `thesis` look of SD 1.5 in half precision.
MOST_BYTES = 6e9


class FeatureStore:
    """What no longer fits the device moves to the host, and what no longer fits there is extracted again."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        places = [device, torch.device("cpu")] if device.type == "cuda" else [device]
        self._kept = {place: OrderedDict[Hashable, Features]() for place in places}
        self._budgets: dict[torch.device, float] = {}

    def get(self, key: Hashable, extract: Callable[[], Features]) -> Features:
        for kept in self._kept.values():
            if key in kept:
                kept.move_to_end(key)
                return _moved(kept[key], self._device)
        features = extract()
        spilled = [(key, features)]
        for place, kept in self._kept.items():
            kept.update((name, _moved(part, place)) for name, part in spilled)
            budget = self._budgets.setdefault(place, min(MOST_BYTES, MEMORY_SHARE * free_memory(place)))
            spilled, weight = [], sum(map(_weight, kept.values()))
            while weight > budget:
                spilled.append(kept.popitem(last=False))
                weight -= _weight(spilled[-1][1])
        return features

    def give_way(self, on_host: bool) -> bool:
        """Leave the host's memory, or the device's, to others from now on. False if there was nothing to give."""
        place = list(self._kept)[-1] if on_host else self._device
        if not self._kept[place]:
            return False
        self._budgets[place] = 0
        self._kept[place].clear()
        return True


def _weight(features: Features) -> int:
    return sum(part.nbytes for layer in features.values() for part in layer)


def _moved(features: Features, device: torch.device) -> Features:
    return {number: LayerFeatures(*(part.to(device) for part in layer)) for number, layer in features.items()}
