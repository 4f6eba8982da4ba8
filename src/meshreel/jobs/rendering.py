"""Stage 2 under given settings: the chosen method, put together from the pieces."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from meshreel.diffusion.ddim import last_steps
from meshreel.diffusion.model import Model
from meshreel.geometry.images import from_bytes, resize, to_bytes
from meshreel.geometry.panorama import Panorama
from meshreel.jobs import stages
from meshreel.jobs.look import Look
from meshreel.jobs.request import Request
from meshreel.jobs.video import Pixels
from meshreel.methods.appearance import Guide
from meshreel.methods.carrying import carry_frames
from meshreel.methods.composing import Composer, Scenery
from meshreel.methods.dressing import Wardrobe
from meshreel.methods.feature_texture import FeatureTexture
from meshreel.methods.generative_rendering import generative_rendering
from meshreel.methods.keyframes import Keyframes
from meshreel.methods.per_frame import draw_each, per_frame
from meshreel.methods.plan import Plan
from meshreel.methods.prompting import Prompter
from meshreel.methods.sources import Sources
from meshreel.methods.texturing import source_atlas
from meshreel.presets import PRESETS
from meshreel.progress import Progress
from meshreel.settings import LOOKLESS_METHODS

log = logging.getLogger(__name__)

# Past this many times its native area, a model repeats things and attention becomes very slow.
LARGEST_GOOD_AREA = 4


class Renderer:
    """Makes any frames of one request. `looks` are its own, and last the one that was made for it, if any."""

    def __init__(self, model: Model, request: Request, looks: Sequence[Look], guide: Guide, progress: Progress) -> None:
        self._model, self._request, self._looks, self._progress = model, request, looks, progress
        settings, objects, device = request.settings, request.shot.scene.objects, model.geometry_device
        self._guide, self._steps, wardrobe = guide, stages.schedule(model, settings), None
        for look in looks:
            stages.check_family(look, model.name, model.family)
        if looks:
            wardrobe = Wardrobe(objects, [look.appearance for look in looks], device)
            # A prompt beside saved looks is for the objects that they leave bare, or else it rewords them.
            rewords = request.prompt and len(looks) == len(request.looks)
            self._script = wardrobe.script(guide, [request.prompt if rewords else look.prompt for look in looks])
            uvs = wardrobe.uvs
        else:  # the atlas that stage 1 would make, so that every method starts from the same noise
            placement = stages.place(request, request.shot)
            uvs = torch.from_numpy(source_atlas([*placement.first, *placement.further], model.native_size).uvs).to(
                device
            )
            guide, parts = stages.with_parts(guide, request, objects)
            self._script = guide, torch.from_numpy(parts).long().to(device)
        self.plan = Plan(model, request.shot, uvs, request.seed, PRESETS[settings.preset])
        if self.plan.canvas[0] * self.plan.canvas[1] > LARGEST_GOOD_AREA * model.native_size**2:
            log.warning(
                "%s draws best near %d px. At %dx%d it is slow and may repeat details, unlike with --preset standard.",
                *(model.name, model.native_size, *self.plan.size),
            )
        self._batches = stages.batches_for(model, self.plan.canvas, settings)
        generated = None if settings.method in LOOKLESS_METHODS else self._generated()
        self.composer = Composer(self.plan, wardrobe, generated, _background(request.background, self.plan))

    def frames(self, numbers: Sequence[int]) -> Iterator[Pixels]:
        return map(to_bytes, self._images(numbers))

    def _images(self, numbers: Sequence[int]) -> Iterator[Tensor]:
        model, plan, composer, settings = self._model, self.plan, self.composer, self._request.settings
        if settings.method == "generative-rendering":
            return generative_rendering(
                model,
                composer,
                self.prompter,
                self._steps,
                settings.consistency,
                numbers,
                self._batches,
                self._progress,
            )
        if settings.method == "per-frame":
            return draw_each(
                composer, partial(per_frame, model, plan, self.prompter, self._steps), numbers, self._batches
            )
        if settings.method == "static-texture":
            views = (plan.full_view(None, number) for number in numbers)
            return (composer.carried(view, composer.paint(view), None) for view in views)
        if plan.preset.published:
            return draw_each(composer, self.draw, numbers, self._batches)
        return carry_frames(composer, self.keyframes, self.draw, numbers, self._batches)

    @cached_property
    def prompter(self) -> Prompter:
        return Prompter(self._model, *self._script)

    @cached_property
    def keyframes(self) -> Keyframes:
        return Keyframes(self.plan, self._progress)

    @cached_property
    def draw(self) -> FeatureTexture:
        assert self.composer.wardrobe
        settings = self._request.settings
        sources = Sources(self._model, self.composer.wardrobe, self._script[0], any_scale=self.plan.preset.published)
        steps = last_steps(self._steps, settings.denoise)
        return FeatureTexture(
            self._model, self.plan, self.composer, self.prompter, sources, steps, settings.consistency
        )

    def _generated(self) -> Scenery:
        """The surroundings are those of a look with the shot's prompt, or else of the one that holds the set."""
        request, device = self._request, self.plan.device
        ranked = [*request.ranked_looks[:1], *self._looks[len(request.looks) :], *request.ranked_looks[1:]]
        look = next((look for look in ranked if look.prompt == self._guide.prompt), ranked[0])
        appearance = look.appearance
        if self.plan.preset.published:
            backdrop = from_bytes(appearance.backdrop, device)
            return lambda view: resize(backdrop, view.size)
        surroundings = appearance.surroundings
        if self._guide.prompt != look.prompt or not surroundings:
            surroundings = stages.surroundings_for(
                self._model, appearance, look.recipe.seed, request.settings, self._guide, self._progress
            )
        return Panorama(from_bytes(surroundings.strip, device), surroundings.pitch)


def _background(image: Image.Image | None, plan: Plan) -> Tensor | None:
    """A picture fills the frame, and loses what sticks out."""
    if image is not None and image.size != (1, 1):
        image = ImageOps.fit(image, plan.size, Image.Resampling.LANCZOS)
    return None if image is None else from_bytes(np.asarray(image), plan.device)
