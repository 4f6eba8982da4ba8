"""A render from looks that were made from keys. It needs no model, and imports no torch."""

from collections.abc import Iterator
from dataclasses import dataclass

from meshreel.animation.backdrop import still_backdrop, stored_backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.composite import Compositor
from meshreel.animation.finishing import Finisher
from meshreel.config.finish import PLAIN, Finish
from meshreel.geometry.filters import upload_image
from meshreel.geometry.kernels import fastest_device
from meshreel.io.images import filling
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.io.records import settings_record
from meshreel.progress import Progress, counted
from meshreel.runtime import resume
from meshreel.runtime.light import lighting_for
from meshreel.scene.frame import Frame


@dataclass(frozen=True, eq=False)
class LookRender:
    inputs: Inputs
    progress: Progress

    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]:
        """Without --size they have the area of the look's keys."""
        inputs, leading = self.inputs, self.inputs.ranked_looks[0]
        shot, device = inputs.shot, fastest_device(inputs.settings.device)
        width, height = leading.source_size
        is_alike = abs(width - height * shot.camera(0).aspect) < 2
        size = shot.size or (leading.source_size if is_alike else shot.size_for(round((width * height) ** 0.5), 2))
        if leading.environment:
            backdrop = stored_backdrop(leading.environment, shot, device)
        else:
            backdrop = still_backdrop(leading, device)
        compositor = Compositor(
            Canvas(size, size, size),
            LookBinding(shot.scene.objects, inputs.looks, device),
            backdrop,
            inputs.background and upload_image(filling(inputs.background, size), device),
            inputs.is_transparent,
            lighting_for(inputs, inputs.ranked_looks, backdrop.ground_level, device),
        )
        yield from Finisher(shot, PLAIN, device).textured_frames(compositor, inputs.extra_frames)
        frames = Finisher(shot, finish, device).textured_frames(compositor, inputs.numbers[start:])
        yield from counted(frames, "Frames", len(inputs.numbers), self.progress, start)

    def describe(self) -> dict[str, object]:
        return settings_record(self.inputs.shot, self.inputs.settings) | {
            "looks": [{"painted": True}] * len(self.inputs.looks)
        }

    def fingerprint(self) -> str:
        return resume.fingerprint(self.inputs, "")
