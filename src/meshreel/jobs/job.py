"""One request at work. Its model and its looks are made when first needed, and then kept."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshreel.errors import MeshreelError
from meshreel.jobs.fingerprint import fingerprint
from meshreel.jobs.journal import Journal
from meshreel.jobs.look import Look, load_look
from meshreel.jobs.recovery import RecoveringRenderer
from meshreel.jobs.request import Looks, PathLike, Request
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Guide, Reference
from meshreel.progress import Progress, counted, silent
from meshreel.scene.scene import Scene
from meshreel.scene.shot import Shot
from meshreel.settings import (
    DEFAULT_IP_ADAPTER,
    DEFAULT_REFERENCE_STRENGTH,
    FILE_OPTIONS,
    LOOK,
    LOOKLESS_METHODS,
    MODEL,
    Settings,
    options_in,
)

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model
    from meshreel.jobs.rendering import Renderer

log = logging.getLogger(__name__)

KEPT_LOOK = "made.look"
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
        if model and self.settings.lora and not _has_loras(model, self.settings.lora):
            raise MeshreelError(
                "The model is already loaded, without the LoRAs that are asked for.\n"
                "Give them where it is loaded: to `load_model` as lora=, or to `meshreel studio` as --lora."
            )
        self.look_path: PathLike | None = None  # where the look that is made is also saved
        # These are shared with the jobs that derive from this one.
        self._models: dict[object, Model] = {self._key(MODEL): model} if model else {}
        self._made: dict[object, Look] = {}
        self._embeddings: dict[object, Any] = {}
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

        if (key := self._key(MODEL)) not in self._models:
            self._models.clear()  # two large models do not fit one card
            self._models[key] = open_model(self.settings, self.request.ranked_looks)
        return self._models[key]

    @property
    def guide(self) -> Guide:
        from meshreel.diffusion.families import defaults_for
        from meshreel.jobs.stages import guidance_for, warn_of_unknown_words

        settings, look = self.settings, next(iter(self.request.ranked_looks), None)
        if look:
            usual = look.appearance.guide
        else:
            usual = Guide("", "", self.model.guidance, defaults_for(self.model).depth_strength)
        prompt = self.request.prompt or usual.prompt
        if self._is_new(f"words of {self.model.name}"):
            warn_of_unknown_words(self.model, " ".join([prompt, *dict(settings.part or ()).values()]))
        return Guide(
            prompt,
            usual.negative if settings.negative is None else settings.negative,
            settings.guidance or guidance_for(self.model, look),
            usual.depth_strength if settings.depth_strength is None else settings.depth_strength,
            reference=self._reference(),
        )

    def _reference(self) -> Reference | None:
        """The user's, or else that of a look which has the picture to itself."""
        pixels, looks, strength = self.request.reference, self.request.looks, self.settings.reference_strength
        if pixels is None:
            kept = looks[0].appearance.guide.reference if len(looks) == 1 and not self.needs_look else None
            return kept if kept is None or strength is None else replace(kept, strength=strength)
        if self.model.ip_adapter is None:
            raise MeshreelError(f'A reference needs a model that was loaded with ip_adapter="{DEFAULT_IP_ADAPTER}".')
        if (key := (self._key(MODEL), self.settings.reference)) not in self._embeddings:
            self._embeddings[key] = self.model.ip_adapter.embed(pixels)
        return Reference(pixels, self._embeddings[key], DEFAULT_REFERENCE_STRENGTH if strength is None else strength)

    @property
    def needs_look(self) -> bool:
        return self.settings.method not in LOOKLESS_METHODS and (not self.request.looks or bool(self.request.uncovered))

    @property
    def look(self) -> Look:
        """The one that is made for this request."""
        from meshreel.jobs.stages import stage_one

        if (key := self._key(MODEL, LOOK)) not in self._made:
            self.prepare(look=True, frames=False)
            self._made[key] = self.model.recover(lambda: stage_one(self.model, self.request, self.guide, self.progress))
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

    def frames(self, start: int = 0, journal: Journal | None = None) -> Iterator[Pixels]:
        numbers = self.request.numbers
        self.prepare(frames=True, look=self.needs_look and not (journal and journal.read(KEPT_LOOK)))
        frames = RecoveringRenderer(self, self.kept_looks(journal, lambda: self.look)).frames(numbers[start:])
        return counted(frames, "Frames", len(numbers), self.progress, start)

    def kept_looks(self, journal: Journal | None, make: Callable[[], Look]) -> tuple[Look, ...]:
        """`looks`, where the one to be made is kept in the journal, or is found there."""
        if not self.needs_look:
            if self.look_path:
                self.request.looks[0].save(self.look_path)
                log.info("No new look is needed, so %s is a copy of the one in use.", self.look_path)
            return self.request.looks
        look = None
        if journal and journal.read(KEPT_LOOK):
            with suppress(MeshreelError):  # after a power cut
                look = load_look(journal.folder / KEPT_LOOK)
        if look is None:
            look = make()
            if journal:
                journal.write(KEPT_LOOK, look.to_bytes())
        if self.look_path:
            look.save(self.look_path)
        return *self.request.looks, look

    def prepare(self, *, look: bool, frames: bool) -> None:
        """With a large model, say how long the work will take."""
        if not self.model.is_large or not self._is_new("forecast"):
            return
        from meshreel.jobs.forecast import count_passes, in_words, seconds_per_pass

        model, counts = self.model, count_passes(self.model, self.request, self.guide, needs_look=look)
        seconds = model.recover(lambda: seconds_per_pass(model)) * (counts[0] + counts[1] * frames)
        log.info("This will take about %s on %s.", in_words(seconds), model.device)

    def model_stamp(self) -> str:
        model = self.model
        return repr((model.name, model.controlnet_name, model.extras, model.dtype, model.stamp))

    def fingerprint(self, model_stamp: str | None = None) -> str:
        return fingerprint(self.request, model_stamp or self.model_stamp())

    def for_worker(self) -> Job:
        """This job for another process, which may stand in another folder and loads the model itself."""
        changes: dict[str, Any] = {}
        for model in self._models.values():
            changes = {"model": model.name, "controlnet": model.controlnet_name, **model.extras}
        settings = replace(
            self.settings, **changes, device=self.settings.device and self.settings.device.partition(":")[0]
        )
        whole: dict[str, Any] = {
            name: _absolute(value) for name in options_in(MODEL) if isinstance(value := getattr(settings, name), str)
        }
        whole |= {"lora": settings.lora and [(_absolute(name), weight) for name, weight in settings.lora]}
        job = copy.copy(self)
        job.request, job.progress = replace(self.request, settings=replace(settings, **whole)), silent
        job._models, job._made = {}, {}
        return job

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
        guide, typed = self.guide, replace(self.settings, model=self.model.name, **self.model.extras).as_text()
        named = {
            name: Path(typed[name]).name
            for name in FILE_OPTIONS
            if name in typed and Path(typed[name]).expanduser().exists()
        }
        if "lora" in typed:
            named["lora"] = "\n".join(Path(line).name for line in typed["lora"].splitlines())
        used = {
            "negative": guide.negative,
            "guidance": str(guide.guidance),
            "depth_strength": str(guide.depth_strength),
            "seed": str(self.request.seed),
        }
        looks = [{"prompt": look.prompt, "seed": look.recipe.seed} for look in self.request.looks]
        return describe(self.shot, typed | named | used) | {
            "prompt": guide.prompt,
            "seed": self.request.seed,
            "looks": looks,
        }

    def _is_new(self, topic: str) -> bool:
        is_new = topic not in self._said
        self._said.add(topic)
        return is_new

    def _key(self, *groups: str) -> tuple[object, ...]:
        return tuple(getattr(self.settings, name) for name in options_in(*groups))


def describe(shot: Shot, settings: Mapping[str, str]) -> dict[str, object]:
    scene = {"scene": shot.scene.name, "clips": shot.scene.playing}
    return {"meshreel": version("meshreel"), **scene, "settings": {"fps": str(shot.fps), **settings}}


def _has_loras(model: Model, loras: Sequence[tuple[str, float]]) -> bool:
    """A loaded model names its files by their whole paths."""
    merged = Settings(lora=model.extras.get("lora")).lora or ()
    known = {(spelling, weight) for name, weight in merged for spelling in (name, Path(name).name, Path(name).stem)}
    return all((Path(name).name, weight) in known for name, weight in loras if weight)


def _absolute(name: str) -> str:
    path = Path(name).expanduser()
    return str(path.absolute()) if name != "pocket" and path.exists() else name
