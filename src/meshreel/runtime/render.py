"""One render in this process: load the model, resolve the configuration, plan, make the look, make the frames."""

from __future__ import annotations

import itertools
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from meshreel.config.finish import PLAIN, Finish
from meshreel.config.options import Settings
from meshreel.config.presets import PRESETS, Preset
from meshreel.config.resolve import Config
from meshreel.io.inputs import Inputs, Looks, PathLike
from meshreel.io.journal import Journal
from meshreel.progress import Progress, counted, silent
from meshreel.runtime import resume
from meshreel.scene.frame import Frame
from meshreel.scene.scene import Scene
from meshreel.texturing.look import Look

# torch and diffusers take seconds to import, so they wait until there is work for them.
if TYPE_CHECKING:
    from meshreel.animation.plan import Plan
    from meshreel.animation.stage_two import Stage
    from meshreel.diffusion.closed.request import ImageModel
    from meshreel.diffusion.model import Model
    from meshreel.texturing.illustrator import Illustrator

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Render:
    """Each part is made once, when it is first needed."""

    inputs: Inputs
    loaded_model: Model | Illustrator | None = None
    progress: Progress = silent
    look_path: PathLike | None = None  # where the look is also saved
    preset: Preset | None = None  # in place of the one that the settings name
    made_look: Look | None = None  # for the objects that the inputs' looks leave bare
    _stage: Stage | None = field(default=None, init=False)

    @staticmethod
    def of(
        scene: Scene | PathLike,
        prompt: str | None,
        look: Looks,
        model: Model | ImageModel | PathLike | None,
        progress: Progress,
        options: Mapping[str, Any],
    ) -> Render:
        """From the arguments of the public functions, which are checked at once."""
        if model is None or isinstance(model, str | os.PathLike):
            named: dict[str, Any] = {**options, "model": model}
            return Render(Inputs.read(scene, prompt, look, Settings(**named)), None, progress)
        from meshreel.runtime.models import given_model

        inputs = Inputs.read(scene, prompt, look, Settings(**options))
        return Render(inputs, given_model(model, inputs.settings), progress)

    @cached_property
    def model(self) -> Model | Illustrator:
        from meshreel.runtime.models import open_model, with_options

        return with_options(self.loaded_model or open_model(self.inputs), self.inputs.settings)

    @cached_property
    def config(self) -> Config:
        from meshreel.runtime.models import configure

        return configure(self.inputs, self.model, self.preset or PRESETS[self.inputs.settings.preset])

    @cached_property
    def plan(self) -> Plan:
        from meshreel.runtime.stage_two import plan_for

        return plan_for(self.inputs, self.config, self.progress)

    def make_look(self) -> Look:
        from meshreel.runtime.looks import new_look

        self.made_look = self.made_look or new_look(self.inputs, self.model, self.config, self.progress)
        return self.made_look

    def announce(self, *, looks: int, with_frames: bool = True) -> None:
        """With a large model, say how long the work will take."""
        from meshreel.diffusion.model import Model
        from meshreel.runtime.estimate import estimate_seconds, in_words

        if isinstance(self.model, Model) and self.model.is_large:
            plan = self.plan if with_frames else None
            seconds = estimate_seconds(self.model, self.config, self.inputs, plan, looks)
            log.info("This will take about %s on %s.", in_words(seconds), self.model.device)

    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]:
        numbers = self.inputs.numbers
        self.announce(looks=int(self.inputs.needs_look and not (self.made_look or resume.has_look(journal))))
        self.made_look = resume.kept_look(self.inputs, journal, self.make_look, self.look_path)
        self.stage()
        frames = counted(self.some_frames(numbers[start:], finish), "Frames", len(numbers), self.progress, start)
        return itertools.chain(self.some_frames(extra), frames) if (extra := self.inputs.extra_frames) else frames

    def stage(self) -> Stage:
        from meshreel.runtime.looks import with_latents
        from meshreel.runtime.stage_two import stage_two_for

        made = self.make_look() if self.inputs.needs_look else None

        def prepare() -> Stage:
            inputs = with_latents(self.inputs, self.model, self.config)
            return stage_two_for(inputs, made, self.model, self.config, self.plan, self.progress)

        self._stage = self._stage or self.model.recover(prepare)
        return self._stage

    def some_frames(self, numbers: Sequence[int], finish: Finish = PLAIN) -> Iterator[Frame]:
        """If memory runs out, the stage is let go with all that it holds, and a new one goes on from that frame."""
        stream: Iterator[Frame] | None = None
        done = 0

        def next_frame() -> Frame | None:
            nonlocal stream
            try:
                if stream is None and self.config.method.has_independent_frames:
                    stream = self.stage().frames(numbers[done:], finish)
                elif stream is None:
                    stream = itertools.islice(self.stage().frames(numbers, finish), done, None)
                return next(stream, None)
            except Exception:
                stream = self._stage = None
                raise

        while (frame := self.model.recover(next_frame)) is not None:
            done += 1
            yield frame

    def describe(self) -> dict[str, object]:
        from meshreel.runtime.models import describe_render

        return describe_render(self.inputs, self.model, self.config)

    def model_stamp(self) -> str:
        return self.model.identity

    def fingerprint(self) -> str:
        return resume.fingerprint(self.inputs, self.model_stamp())
