"""Several ways to render one shot, each timed and measured. Looks are made once for all that can share them."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from meshreel.config.options import LOOK, MODEL, options_in
from meshreel.config.presets import PRESETS, Preset
from meshreel.diffusion.model import Model
from meshreel.evaluation.likeness import Judge, Likeness
from meshreel.evaluation.metrics import Metrics, measure
from meshreel.geometry.atlas import Atlas
from meshreel.io.video import Pixels
from meshreel.runtime.delivery import pictures
from meshreel.runtime.render import Render
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.look import Look
from meshreel.texturing.painting import source_atlas


@dataclass(frozen=True, eq=False)
class Take:
    render: Render
    frames: list[Pixels]
    metrics: Metrics
    likeness: Likeness
    look_seconds: float | None  # None for a method without a look, or for a saved one
    frame_seconds: float

    def figures(self) -> dict[str, Any]:
        seconds = {"look_seconds": self.look_seconds, "frame_seconds": self.frame_seconds}
        return vars(self.likeness) | vars(self.metrics) | seconds


class Trial:
    def __init__(self, base: Render, judge: Judge | None) -> None:
        self._inputs = base.inputs
        self._progress = base.progress
        self._judge = judge
        self._models: dict[object, Model | Illustrator] = {}
        if base.loaded_model:
            self._models[_values(base, MODEL)] = base.loaded_model
        self._looks: dict[object, tuple[Look, float]] = {}  # with the seconds that each took
        self._atlas: Atlas | None = None  # one for all takes, so that their figures compare

    def render(self, changes: Mapping[str, Any], preset: Preset | None = None) -> Render:
        """With its model loaded and its look made. `preset` stands in for the one that the settings name."""
        settings = replace(self._inputs.settings, **changes)
        preset = replace(preset or PRESETS[settings.preset], reuses_keyframes=False)  # takes are timed
        render = Render(self._inputs.under(settings), progress=self._progress, preset=preset)
        if (key := _values(render, MODEL)) not in self._models:
            self._models.clear()  # two large models do not fit one card
            self._models[key] = render.model
        render.loaded_model = self._models[key]
        if render.inputs.needs_look:
            if (key := _look_key(render)) not in self._looks:
                started = time.perf_counter()
                self._looks[key] = render.make_look(), time.perf_counter() - started
            render.made_look = self._looks[key][0]
        return render

    def atlas(self, render: Render) -> Atlas:
        self._atlas = self._atlas or source_atlas(self._inputs.shot.spread(9), render.model.native_size)
        return self._atlas

    def take(self, changes: Mapping[str, Any], preset: Preset | None = None) -> Take:
        render = self.render(changes, preset)
        inputs, config = render.inputs, render.config
        static = (
            pictures(self.render({**changes, "method": "static-texture"}, preset)) if config.method.needs_look else None
        )
        started = time.perf_counter()
        frames = list(pictures(render))
        seconds = time.perf_counter() - started
        metrics = measure(frames, inputs.shot, self.atlas(render), static, inputs.numbers)
        likeness = self._judge(frames, config.prompt.text) if self._judge else Likeness()
        look_seconds = self._looks[_look_key(render)][1] if inputs.needs_look else None
        return Take(render, frames, metrics, likeness, look_seconds, seconds)


def _values(render: Render, *groups: str) -> tuple[object, ...]:
    return tuple(getattr(render.inputs.settings, name) for name in options_in(*groups))


def _look_key(render: Render) -> tuple[object, ...]:
    assert render.preset
    return *_values(render, MODEL, LOOK), render.preset.placement, render.preset.texturing
