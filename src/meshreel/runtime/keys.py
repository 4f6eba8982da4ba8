"""A render from painted keys: alone, or over another render's frames. It imports no torch."""

import hashlib
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from zlib import compress, decompress

import numpy as np

from meshreel.animation.backdrop import Surroundings
from meshreel.animation.finishing import Finisher
from meshreel.animation.painted import pipeline
from meshreel.animation.painted.analysis import Analysis, analyse
from meshreel.animation.painted.choice import best_next
from meshreel.animation.painted.paint_overs import painted_mask
from meshreel.animation.painted.plan import KeyPlan
from meshreel.config.finish import PLAIN, Finish, Lens
from meshreel.config.kinds import Sun
from meshreel.geometry.exposure import under_sun
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.kernels import Size, fastest_device
from meshreel.geometry.lighting import Illuminator
from meshreel.geometry.occluders import Tracer
from meshreel.geometry.registration import register
from meshreel.io.backplate import over_backplate
from meshreel.io.images import filling
from meshreel.io.inputs import Inputs
from meshreel.io.journal import Journal
from meshreel.io.numbering import first_frame
from meshreel.io.records import settings_record
from meshreel.progress import Progress, counted
from meshreel.runtime.light import look_shading
from meshreel.runtime.makers import FrameMaker
from meshreel.scene.frame import Frame, Pixels
from meshreel.scene.ground import Ground, find_site
from meshreel.scene.shading import Shading

log = logging.getLogger(__name__)

# With more keys than this, transparent pixels are not counted in the advice on what to paint next.
MOST_CHECKED = 32


@dataclass(eq=False)
class KeyRender:
    inputs: Inputs
    progress: Progress
    under: FrameMaker | None = None  # what the keys were painted over
    _masks: Mapping[int, bytes] = field(default_factory=dict, init=False)  # of paint-overs, compressed

    def frames(self, start: int = 0, journal: Journal | None = None, finish: Finish = PLAIN) -> Iterator[Frame]:
        numbers, background = self.inputs.numbers, self.inputs.background
        if self.under:
            sharp = Finish(is_float=finish.is_float or bool(finish.lens), passes=finish.passes)
            generated = self.under.frames(start, journal, sharp)
            yield from pipeline.render(self.painted_over(generated, finish.lens), numbers[start:], generated, finish)
            return
        under = None if background is None else filling(background, self.size)[..., : 3 + self.inputs.is_transparent]
        frames = pipeline.render(self.painted(), numbers[start:], under, finish)
        yield from counted(frames, "Frames", len(numbers), self.progress, start)
        self._advise()

    def describe(self) -> dict[str, object]:
        record = self.under.describe() if self.under else settings_record(self.inputs.shot, self.inputs.settings)
        return record | {"keys": len(self.numbers)}

    def fingerprint(self) -> str:
        assert self.under
        assert self.inputs.keys
        digest = hashlib.sha256(f"{self.under.fingerprint()} {self.numbers}".encode())
        for path in self.inputs.keys.paths.values():
            digest.update(path.read_bytes())
        return digest.hexdigest()

    @cached_property
    def numbers(self) -> list[int]:
        assert self.inputs.keys
        return list(self.inputs.keys.paths)

    @property
    def size(self) -> Size:
        assert self.inputs.shot.size
        return self.inputs.shot.size

    @cached_property
    def analysis(self) -> Analysis:
        self.progress("Light", 0, 1)
        found = analyse(self.inputs.shot, self.numbers, self.size, self._read, lit=self.inputs.settings.light != "none")
        self.progress("Light", 1, 1)
        return found

    def painted(self) -> pipeline.PaintedShot:
        shot, light, shading = self.inputs.shot, self.inputs.settings.light, self.analysis.shading
        plan = KeyPlan(shot, self.numbers, self.size)
        for frames in plan.unpainted_segments[:3]:
            log.warning(
                "Frames %d-%d lie across a cut from every key, and borrow the others'.",
                *map(self._shown, (frames[0], frames[-1])),
            )
        relit = under_sun(shot, light, shading) if isinstance(light, Sun) else shading
        return self._painted_shot(plan, shading, relit, self.analysis.sky_turns)

    def painted_over(self, generated: Iterator[Frame], lens: Lens | None = None) -> pipeline.PaintedShot:
        """It takes the keys' own frames from the start of `generated`, to see what was changed."""
        masks = {}
        ground = self._generated_ground() if lens else None
        for number, frame in zip(self.numbers, itertools.islice(generated, len(self.numbers)), strict=True):
            key = self._read(number, self.size)
            views = [seen.pixels() for seen in self._as_seen(number, frame, lens, ground)]
            if lens or self.inputs.backplate:  # these were made from 8 bits, and the render's own frames from floats
                views = [_snapped(view, key) for view in views]
            mask = min((painted_mask(key, view) for view in views), key=np.count_nonzero)
            masks[number] = compress(np.packbits(mask).tobytes(), 1)
            if not mask.any():
                log.warning(
                    "The key for frame %d is the same as the render, so it changes nothing.", self._shown(number)
                )
        self._masks = masks
        shading = look_shading(self.inputs, self.inputs.ranked_looks)
        plan = KeyPlan(self.inputs.shot, self.numbers, self.size, are_paint_overs=True)
        return replace(self._painted_shot(plan, shading, shading, sky_turns=True), ground=ground)

    def _as_seen(self, number: int, frame: Frame, lens: Lens | None, ground: Ground | None) -> Iterable[Frame]:
        """A key was painted over its guide, which is sharp, or over a frame that has been through the lens."""
        shot, backplate = self.inputs.shot, self.inputs.backplate
        views = [frame]
        if lens:
            surroundings = Surroundings(self.inputs.background is None, ground)
            gbuffer = rasterise(shot.viewpoint(number), self.size)
            views.append(Finisher(shot, Finish(lens=lens))(frame.linear(), gbuffer, None, surroundings))
        return over_backplate(backplate, [number] * len(views), views, is_float=False) if backplate else views

    def _generated_ground(self) -> Ground | None:
        inputs = self.inputs
        has_tile = inputs.needs_look or any(
            look.environment and look.environment.tile is not None for look in inputs.looks
        )
        is_shown = has_tile and inputs.settings.ground == "auto" and inputs.background is None
        return find_site(inputs.shot).ground if is_shown else None

    def _painted_shot(
        self, plan: KeyPlan, divided: Shading | None, multiplied: Shading | None, sky_turns: bool
    ) -> pipeline.PaintedShot:
        shot, device = self.inputs.shot, fastest_device(self.inputs.settings.device)
        tracer = Tracer(shot, device)
        key_light, frame_light = (
            None if each is None or each.is_flat else Illuminator(shot, each, tracer) for each in (divided, multiplied)
        )
        return pipeline.PaintedShot(
            shot=shot,
            size=self.size,
            device=device,
            plan=plan,
            picture=self._picture,
            key_light=key_light,
            frame_light=key_light if multiplied is divided else frame_light,
            sky_turns=sky_turns,
        )

    def _picture(self, number: int) -> Pixels:
        pixels = self._read(number, self.size)
        if number not in self._masks:
            return pixels
        mask = np.unpackbits(np.frombuffer(decompress(self._masks[number]), np.uint8), count=pixels[..., 3].size)
        return np.dstack([pixels[..., :3], pixels[..., 3] * mask.reshape(pixels.shape[:2])])

    def _read(self, number: int, size: Size) -> Pixels:
        assert self.inputs.keys
        return register(self.inputs.keys.read(number, size), rasterise(self.inputs.shot.viewpoint(number), size))

    def _shown(self, number: int) -> int:
        return first_frame(self.inputs.settings) + number

    def _advise(self) -> None:
        if not log.isEnabledFor(logging.INFO):
            return
        keys, aspect = self.inputs.keys, self.size[0] / self.size[1]
        assert keys
        small = self.inputs.shot.size_near(96, 1, aspect)
        unpainted = (
            (lambda number: keys.read(number, small)[..., 3] < 128) if len(self.numbers) <= MOST_CHECKED else None
        )
        advice = best_next(
            self.inputs.shot, aspect, self.numbers, unpainted, with_background=self.inputs.background is None
        )
        text = f"The keys cover {advice.coverage:.0%} of the shot."
        if advice.frame is not None:
            text += f" Paint frame {self._shown(advice.frame)} next, to reach {advice.reached:.0%}."
            text += f" `meshreel keys --frames {self._shown(advice.frame)}` adds its guides."
        log.info("%s", text)


def _snapped(frame: Pixels, key: Pixels) -> Pixels:
    """With the key's values where only rounding parts them."""
    theirs = key[..., : frame.shape[2]]
    return np.where(np.abs(frame.astype(np.int16) - theirs) <= 1, theirs, frame)
