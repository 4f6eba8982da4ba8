"""Keyframes kept between runs, under a hash of all that the model is given for them."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config.prompt import Prompt
from meshreel.config.resolve import Config
from meshreel.diffusion.model import Model
from meshreel.geometry import disk_cache
from meshreel.geometry.gbuffer import GBuffer
from meshreel.texturing.source_views import SourceViews

KIND = "keyframes"


class KeyCache:
    """For one layer. Nothing of another goes into a name, so a change to one leaves the others' keyframes valid."""

    def __init__(
        self,
        model: Model,
        config: Config,
        prompt: Prompt,
        face_data: Sequence[NDArray[Any]],
        sources: Sequence[tuple[SourceViews, int]],
    ) -> None:
        is_wanted = config.preset.reuses_keyframes and os.environ.get("MESHREEL_KEYFRAME_CACHE") != "0"
        self._layer: str | None = None
        if is_wanted and model.stamp:  # a model that came from no files has nothing to be known by
            settings = config.preset, config.seed, config.step_count, config.consistency, config.denoise
            text = repr((model.identity, model.device.type, settings, prompt))
            views = [_source_digest(views, view, prompt) for views, view in sources]
            self._layer = _digest([disk_cache.code_digest(), text, *face_data, *views])

    def load(self, number: int, gbuffer: GBuffer, start: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
        kept = self._layer and disk_cache.load(self._name(number, gbuffer, start), KIND)
        return kept["pixels"] if kept else None

    def save(self, number: int, gbuffer: GBuffer, start: NDArray[np.uint8], pixels: NDArray[np.uint8]) -> None:
        if self._layer:
            disk_cache.save(self._name(number, gbuffer, start), {"pixels": pixels}, KIND)

    def _name(self, number: int, gbuffer: GBuffer, start: NDArray[np.uint8]) -> str:
        return _digest([self._layer, number, start, *_geometry(gbuffer)])


def _source_digest(views: SourceViews, view: int, prompt: Prompt) -> str:
    look, trajectory = views.look, views.look.trajectory
    known = [text in look.full_prompt.texts for text in prompt.texts]
    words = repr((replace(look.full_prompt, regional_texts=()), known, look.sides[view]))
    latents = trajectory.alphas, trajectory.clean[:, view], trajectory.noise[:, view]
    return _digest([words, *latents, *_geometry(views.gbuffers[view])])


def _geometry(gbuffer: GBuffer) -> list[Any]:
    raster, camera = gbuffer.raster, gbuffer.camera
    arrays = [array.numpy() for array in (raster.positions, raster.faces, gbuffer.scenery)]
    return [*arrays, camera.camera_to_clip, [camera.near, camera.far], gbuffer.size]


def _digest(parts: Iterable[Any]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(np.asarray(part).tobytes()).digest() for part in parts)).hexdigest()
