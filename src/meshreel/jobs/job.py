"""One request at work. Its model and its looks are made when first needed, and then kept."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshreel.jobs.look import Look
from meshreel.jobs.request import Looks, PathLike, Request
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Guide
from meshreel.progress import Progress, counted
from meshreel.scene.scene import Scene
from meshreel.scene.shot import Shot
from meshreel.settings import LOOK, LOOKLESS_METHODS, Settings

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model
    from meshreel.jobs.rendering import Renderer

log = logging.getLogger(__name__)

MODEL_OPTIONS = ("model", "controlnet", "device")
FILE_OPTIONS = ("model", "controlnet", "sources", "texture", "background")
LOOK_OPTIONS = [option.name for option in fields(Settings) if option.metadata["group"] == LOOK]
# A saved look that has seen less of a shot than this is worth extending.
POOR_COVERAGE = 0.95


class Job:
    def __init__(
        self,
        scene: Scene | PathLike,
        prompt: str | None,
        look: Looks,
        model: Model | PathLike | None,
        progress: Progress,
        options: Mapping[str, Any],
    ) -> None:
        if model is None or isinstance(model, str | os.PathLike):
            options, model = {**options, "model": model}, None
        self.request, self.progress = Request.read(scene, prompt, look, Settings(**options)), progress
        # These are shared with the jobs that derive from this one.
        self._models: dict[object, Model] = {self._key(MODEL_OPTIONS): model} if model else {}
        self._made: dict[object, Look] = {}
        self._said: set[str] = set()

    def with_settings(self, changes: Mapping[str, Any]) -> Job:
        """The same shot under other settings, with the same model and look where they allow it."""
        job = copy.copy(self)
        job.request = self.request.under(replace(self.settings, **changes))
        return job

    @property
    def settings(self) -> Settings:
        return self.request.settings

    @property
    def shot(self) -> Shot:
        return self.request.shot

    @property
    def model(self) -> Model:
        from meshreel.jobs.stages import open_model

        if (key := self._key(MODEL_OPTIONS)) not in self._models:
            self._models.clear()  # two large models do not fit one card
            self._models[key] = open_model(self.settings, self.request.looks)
        return self._models[key]

    @property
    def guide(self) -> Guide:
        from meshreel.jobs.stages import warn_of_unknown_words

        settings, looks = self.settings, self.request.looks
        prompt = self.request.prompt or looks[0].prompt
        if self._is_new(f"words of {self.model.name}"):
            warn_of_unknown_words(self.model, " ".join([prompt, *dict(settings.part or ()).values()]))
        negative = (
            settings.negative if settings.negative is not None else looks[0].appearance.guide.negative if looks else ""
        )
        return Guide(prompt, negative, settings.guidance or self.model.guidance, settings.depth_strength)

    @property
    def needs_look(self) -> bool:
        return self.settings.method not in LOOKLESS_METHODS and (
            not self.request.looks or bool(self.request.uncovered())
        )

    @property
    def look(self) -> Look:
        """The one that is made for this request."""
        from meshreel.jobs.stages import stage_one

        if (key := self._key(LOOK_OPTIONS)) not in self._made:
            self._made[key] = stage_one(self.model, self.request, self.guide, self.progress)
            self.report_coverage(self._made[key])
        return self._made[key]

    @property
    def looks(self) -> tuple[Look, ...]:
        return self.request.looks + ((self.look,) if self.needs_look else ())

    def renderer(self, looks: Sequence[Look]) -> Renderer:
        from meshreel.jobs.rendering import Renderer

        for look in self.request.looks if self._is_new("coverage") else ():
            if (share := self.coverage(look)) < POOR_COVERAGE:
                log.warning(
                    "%s has seen only %.0f%% of this shot. `meshreel look --extend` adds views.", look.name, 100 * share
                )
        return Renderer(self.model, self.request, looks, self.guide, self.progress)

    def frames(self) -> Iterator[Pixels]:
        numbers = self.request.numbers
        return counted(self.renderer(self.looks).frames(numbers), "Frames", len(numbers), self.progress)

    def coverage(self, look: Look) -> float:
        from meshreel.jobs.stages import shot_for
        from meshreel.methods.coverage import Coverage

        return Coverage(shot_for(self.shot, look.appearance)).share_seen(look.appearance.sources)

    def report_coverage(self, look: Look) -> None:
        if log.isEnabledFor(logging.INFO):
            views, share = len(look.appearance.sources), self.coverage(look)
            log.info("The look's %d views see %.1f%% of the surface that the shot shows.", views, 100 * share)

    def describe(self) -> dict[str, object]:
        """Files go by their names alone: a video is passed on, and must not tell of its maker's folders."""
        guide, typed = self.guide, replace(self.settings, model=self.model.name).as_text()
        named = {
            name: Path(typed[name]).name
            for name in FILE_OPTIONS
            if name in typed and Path(typed[name]).expanduser().exists()
        }
        used = {"negative": guide.negative, "guidance": str(guide.guidance)}
        looks = [{"prompt": look.prompt, "seed": look.recipe.seed} for look in self.request.looks]
        return describe(self.shot, typed | named | used) | {
            "prompt": guide.prompt,
            "seed": self.settings.seed,
            "looks": looks,
        }

    def _is_new(self, topic: str) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def _key(self, names: Sequence[str]) -> tuple[object, ...]:
        return tuple(getattr(self.settings, name) for name in names)


def describe(shot: Shot, settings: Mapping[str, str]) -> dict[str, object]:
    scene = {"scene": shot.scene.name, "clips": shot.scene.playing}
    return {"meshreel": version("meshreel"), **scene, "settings": {"fps": str(shot.fps), **settings}}
