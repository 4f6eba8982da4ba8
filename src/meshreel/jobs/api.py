"""The public operations. Each checks its input at once, and imports torch and loads a model only to do real work."""

from __future__ import annotations

import copy
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

from meshreel import limits
from meshreel.errors import MeshreelError
from meshreel.jobs.look import Look, load_look
from meshreel.jobs.video import Pixels, Video
from meshreel.methods.appearance import Guide
from meshreel.progress import Progress, silent
from meshreel.scene.binding import match_objects
from meshreel.scene.framing import Stance
from meshreel.scene.load import load_scene, read_scene
from meshreel.scene.names import listing
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.shot import Shot, make_shot
from meshreel.settings import LOOK, LOOKLESS_METHODS, OUTPUT, PASS, PROMPT, SHOT, Settings, checked

if TYPE_CHECKING:
    from meshreel.diffusion.model import Model

log = logging.getLogger(__name__)

PathLike = str | os.PathLike[str]
MODEL_OPTIONS = ("model", "controlnet", "device")
FILE_OPTIONS = ("model", "controlnet", "sources")
LOOK_OPTIONS = [option.name for option in fields(Settings) if option.metadata["group"] == LOOK]


def make_look(
    scene: Scene | PathLike,
    prompt: str,
    *,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Look:
    """Stage 1: paint a scene's objects from a prompt. `options` are those of `Settings`."""
    return Job(scene, prompt, None, model, progress, options).look


def render(
    scene: Scene | PathLike,
    prompt: str | None = None,
    *,
    look: Look | PathLike | None = None,
    model: Model | PathLike | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Video:
    """Both stages, or stage 2 alone with a `look`. The work starts when the video is saved or iterated."""
    job = Job(scene, prompt, look, model, progress, options)
    return Video(job.numbers, job.shot.fps, job.frames, job.describe)


def preview(scene: Scene | PathLike, *, kind: str = "clay", progress: Progress = silent, **options: Any) -> Video:
    """The shot without a model: in grey clay, or as its depth, normal, uv or mask pass."""
    settings, kind = Settings(**options), checked("A pass", PASS, kind)
    shot = _shot(scene, settings)
    numbers = shot.select(settings.frames)

    def frames() -> Iterator[Pixels]:
        from meshreel.jobs.passes import pass_frames

        return _counted(pass_frames(shot, numbers, kind), kind.capitalize(), len(numbers), progress)

    def describe() -> dict[str, object]:
        from meshreel.jobs.passes import depth_range

        depths = dict(zip(("white_depth", "black_depth"), depth_range(shot), strict=True)) if kind == "depth" else {}
        return _described(shot, settings.as_text((SHOT, OUTPUT))) | {"pass": kind} | depths

    return Video(numbers, shot.fps, frames, describe)


class Job:
    """One request. Its model and its look are made when first needed, and then kept."""

    def __init__(
        self,
        scene: Scene | PathLike,
        prompt: str | None,
        look: Look | PathLike | None,
        model: Model | PathLike | None,
        progress: Progress,
        options: dict[str, Any],
    ) -> None:
        if model is None or isinstance(model, str | os.PathLike):
            options, model = options | {"model": model}, None
        self.settings, self._progress = Settings(**options), progress
        prompt = checked("The prompt", PROMPT, prompt or "")
        if look is None and not prompt.strip():
            raise MeshreelError('Give a prompt, such as "a red fox in snow", or a saved look with --look.')
        if look is not None and self.settings.sources is not None:
            raise MeshreelError("--sources places the views of a new look. Leave out either it or --look.")
        self.shot = _shot(scene, self.settings)
        self.numbers = self.shot.select(self.settings.frames)
        self._look = look if look is None or isinstance(look, Look) else load_look(look)
        self._prompt: str = prompt or (self._look.prompt if self._look else "")
        self._sources = _read_sources(self.settings.sources, self.shot)
        if self._look:
            _check_fit(self.shot.scene, self._look.appearance.objects, self._look.name)
        # These are shared with the jobs that derive from this one.
        self._models: dict[object, Model] = {self._key(MODEL_OPTIONS): model} if model else {}
        self._looks: dict[object, Look] = {}
        self._warned: set[str] = set()

    def with_settings(self, changes: Mapping[str, Any]) -> Job:
        """The same shot under other settings, with the same model and look where they allow it."""
        job = copy.copy(self)
        job.settings = replace(self.settings, **changes)
        if job.settings.sources != self.settings.sources:
            job._sources = _read_sources(job.settings.sources, self.shot)
        return job

    @property
    def has_saved_look(self) -> bool:
        return self._look is not None

    @property
    def model(self) -> Model:
        from meshreel.jobs.stages import open_model

        if (key := self._key(MODEL_OPTIONS)) not in self._models:
            self._models.clear()  # two large models do not fit one card
            self._models[key] = open_model(self.settings, self._look)
        return self._models[key]

    @property
    def guide(self) -> Guide:
        from meshreel.jobs.stages import warn_of_unknown_words

        if self.model.name not in self._warned:
            self._warned.add(self.model.name)
            warn_of_unknown_words(self.model, self._prompt)
        inherited = self._look.appearance.guide.negative if self._look else ""
        negative = inherited if self.settings.negative is None else self.settings.negative
        return Guide(
            self._prompt, negative, self.settings.guidance or self.model.guidance, self.settings.depth_strength
        )

    @property
    def look(self) -> Look:
        from meshreel.jobs.stages import stage_one

        if self._look:
            return self._look
        if (key := self._key(LOOK_OPTIONS)) not in self._looks:
            self._looks[key] = stage_one(
                self.model, self.shot, self._sources, self.guide, self.settings, self._progress
            )
        return self._looks[key]

    def frames(self) -> Iterator[Pixels]:
        from meshreel.jobs.stages import stage_two

        look = self._look if self.settings.method in LOOKLESS_METHODS else self.look
        frames = stage_two(
            self.model, self.shot, look, self._sources, self.guide, self.settings, self.numbers, self._progress
        )
        return _counted(frames, "Frames", len(self.numbers), self._progress)

    def describe(self) -> dict[str, object]:
        """Files go by their names alone: a video is passed on, and must not tell of its maker's folders."""
        guide, typed = self.guide, replace(self.settings, model=self.model.name).as_text()
        named = {
            name: Path(value).name if Path(value).exists() else value
            for name, value in typed.items()
            if name in FILE_OPTIONS
        }
        used = {"negative": guide.negative, "guidance": str(guide.guidance)}
        return _described(self.shot, typed | named | used) | {"prompt": guide.prompt, "seed": self.settings.seed}

    def _key(self, names: Sequence[str]) -> tuple[object, ...]:
        return tuple(getattr(self.settings, name) for name in names)


def _described(shot: Shot, settings: Mapping[str, str]) -> dict[str, object]:
    scene = {"scene": shot.scene.name, "clips": shot.scene.playing}
    return {"meshreel": version("meshreel"), **scene, "settings": {"fps": str(shot.fps), **settings}}


def _read_sources(path: str | None, shot: Shot) -> Scene | None:
    if path is None:
        return None
    sources = read_scene(path)
    if not 0 < len(sources.cameras) <= limits.SOURCE_VIEWS:
        raise MeshreelError(
            f"{path}: It has {len(sources.cameras) or 'no'} cameras to use as source views. "
            f"Export it with 1 to {limits.SOURCE_VIEWS}."
        )
    if sources.objects:
        _check_fit(shot.scene, sources.objects, path)
    return sources


def _shot(scene: Scene | PathLike, settings: Settings) -> Shot:
    loaded = scene if isinstance(scene, Scene) else load_scene(scene)
    stance = Stance(settings.angle, settings.height, settings.distance)
    return make_shot(loaded, settings.camera, settings.fps, settings.duration, settings.size, stance)


def _check_fit(scene: Scene, known: tuple[SceneObject, ...], label: str) -> None:
    matches = match_objects(scene.objects, known)
    strangers = [o.name for o, match in zip(scene.objects, matches, strict=True) if match is None]
    if len(strangers) == len(scene.objects):
        raise MeshreelError(
            f"{label} fits no object in {scene.name}: it has {listing([o.name for o in known])}.\n"
            "Objects are recognised by their triangles, so use the same meshes, or make a new look."
        )
    if strangers:
        log.warning("%s does not cover %s, which the model will paint anew in each frame.", label, listing(strangers))


def _counted(frames: Iterator[Pixels], task: str, total: int, progress: Progress) -> Iterator[Pixels]:
    progress(task, 0, total)
    for done, frame in enumerate(frames, 1):
        progress(task, done, total)
        yield frame
