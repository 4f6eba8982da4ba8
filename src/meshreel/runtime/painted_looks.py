"""A render from looks that were made from keys. It needs no model, and imports no torch."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from meshreel.animation.backdrop import still_backdrop, stored_backdrop
from meshreel.animation.binding import LookBinding
from meshreel.animation.canvas import Canvas
from meshreel.animation.composite import Compositor
from meshreel.geometry.filters import upload_image
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import fastest_device
from meshreel.geometry.threads import map_frames
from meshreel.io.encoders import Pixels
from meshreel.io.images import filling
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.io.records import settings_record
from meshreel.progress import Progress, counted
from meshreel.runtime import resume
from meshreel.runtime.light import lighting_for


@dataclass(frozen=True, eq=False)
class LookRender:
    inputs: Inputs
    progress: Progress

    def frames(self, start: int = 0, journal: Journal | None = None) -> Iterator[Pixels]:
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
        numbers = itertools.chain(inputs.extra_frames, inputs.numbers[start:])
        frames = map_frames(lambda n: compositor.composite(rasterise(shot.viewpoint(n), size, device)), numbers, size)
        yield from itertools.islice(frames, len(inputs.extra_frames))
        yield from counted(frames, "Frames", len(inputs.numbers), self.progress, start)

    def describe(self) -> dict[str, object]:
        return settings_record(self.inputs.shot, self.inputs.settings) | {
            "looks": [{"painted": True}] * len(self.inputs.looks)
        }

    def fingerprint(self) -> str:
        return resume.fingerprint(self.inputs, "")
