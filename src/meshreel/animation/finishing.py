"""Makes a `Frame` of a picture and its G-buffer: the one last step of every way to make frames."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.animation.backdrop import NOTHING, Surroundings
from meshreel.animation.composite import Compositor
from meshreel.animation.movement import Movement
from meshreel.config.finish import PLAIN, Finish, Lens
from meshreel.geometry.centres import Centres, find_centres
from meshreel.geometry.channels import SurfacePasses, named
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import CPU, Size
from meshreel.geometry.lens import shutter_reach, through_lens
from meshreel.geometry.lighting import Lighting
from meshreel.geometry.threads import map_frames
from meshreel.scene.frame import Channel, Frame, Pixels
from meshreel.scene.lens import fitted
from meshreel.scene.shot import Shot

# A frame with passes holds about this many times the memory of one without.
PASSES_WEIGHT = 3


class Finisher:
    """For any frames of a shot, in any threads."""

    def __init__(self, shot: Shot, finish: Finish = PLAIN, device: str = CPU) -> None:
        self.is_float = finish.is_float or bool(finish.lens)  # pictures must come so
        self.needs_gbuffer = bool(finish.passes or finish.lens)
        self.needs_shadow = "shadow" in finish.passes
        self._shot = shot
        self._device = device
        self._passes = SurfacePasses(shot, finish.passes, device)
        self._finish = finish
        if "motion" in finish.passes or finish.lens:
            self._movement = Movement(shot)

    def __call__(
        self, colour: NDArray[Any], gbuffer: GBuffer, lighting: Lighting | None, surroundings: Surroundings = NOTHING
    ) -> Frame:
        if not self.needs_gbuffer:
            return Frame(colour)
        centres = find_centres(gbuffer, surroundings.ground_level)
        passes = self._passes(centres)
        if "motion" in self._finish.passes:
            passes |= named(("motion.X", "motion.Y"), self._movement.to_next_frame(centres, surroundings))
        if self.needs_shadow:
            passes["shadow.Y"] = _shadow(gbuffer, lighting)
        if not self._finish.lens:
            return Frame(colour, passes)
        blurred = Frame(self._blurred(colour, centres, surroundings, self._finish.lens), passes)
        return blurred if self._finish.is_float else Frame(blurred.pixels(), passes)

    def composite(
        self, compositor: Compositor, gbuffer: GBuffer, residual: Any = None, plate: NDArray[np.uint8] | None = None
    ) -> Frame:
        lighting = compositor.lighting and compositor.lighting(gbuffer)
        colour = replace(compositor, is_float=self.is_float).composite_lit(gbuffer, lighting, residual, plate)
        backdrop = compositor.backdrop if compositor.background is None else None
        surroundings = backdrop.surroundings if backdrop else NOTHING
        return self(colour, gbuffer, lighting, surroundings if plate is None else replace(surroundings, turns=True))

    def textured_frames(self, compositor: Compositor, numbers: Iterable[int]) -> Iterator[Frame]:
        """From the looks' textures alone."""
        size = compositor.canvas.frame_size
        return self.frames(lambda gbuffer: self.composite(compositor, gbuffer), numbers, size)

    def frames(self, draw: Callable[[GBuffer], Frame], numbers: Iterable[int], size: Size) -> Iterator[Frame]:
        def frame(number: int) -> Frame:
            return draw(rasterise(self._shot.viewpoint(number), size, self._device))

        return map_frames(frame, numbers, self.load(size))

    def as_wanted(self, pixels: Pixels) -> NDArray[Any]:
        return Frame(pixels).linear() if self.is_float else pixels

    def load(self, size: Size) -> Size:
        """The size of a plain frame that takes as much memory, for `map_frames`."""
        return size[0] * (PASSES_WEIGHT if self.needs_gbuffer else 1), size[1]

    def _blurred(self, colour: NDArray[Any], centres: Centres, surroundings: Surroundings, lens: Lens) -> NDArray[Any]:
        assert centres.gbuffer.pose
        camera = fitted(lens, centres.gbuffer.camera, centres.gbuffer.pose)
        reach = shutter_reach(camera)
        back, forth = (self._movement.over(centres, surroundings, way * reach) if reach else None for way in (-1, 1))
        return through_lens(colour, centres, camera, back, forth)


def _shadow(gbuffer: GBuffer, lighting: Lighting | None) -> Channel:
    """Without a light of ours nothing casts one."""
    if lighting is None:
        return np.zeros(gbuffer.shape, np.float32)
    assert lighting.shadow is not None
    return lighting.shadow.numpy()[..., 0].clip(0, 1)
