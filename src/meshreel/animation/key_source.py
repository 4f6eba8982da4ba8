"""Draws keyframes with the model: each layer alone, under its own words, and only those that the cache lacks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch

from meshreel.animation import pipeline
from meshreel.animation.backdrop import still_backdrop
from meshreel.animation.composite import Compositor
from meshreel.animation.crops import Key, LayerMesh, layer_meshes
from meshreel.animation.feature_injection import FeatureInjection, Shortlist, thumbnail_size
from meshreel.animation.key_cache import KeyCache
from meshreel.animation.pipeline import KeyPicture
from meshreel.animation.plate_crop import plate_crop
from meshreel.animation.redrawn_keys import redraw_key
from meshreel.animation.stage_two import Frames, Stage, StageTwo
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.tensors import from_bytes, image_tensor, to_bytes
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.illustrator import Illustrator

# A layer's source views are chosen by this many of its keyframes at most.
MOST_CONSULTED = 48


def feature_texture_frames(stage: Stage, numbers: Sequence[int]) -> Frames:
    plan, preset = stage.plan, stage.config.preset
    if preset.planner is None:
        assert isinstance(stage, StageTwo)
        return (stage.whole_frame(*picture) for picture in stage.pictures(FeatureInjection(stage), numbers))
    meshes = layer_meshes(stage.shot.scene.objects, plan.layers)

    def source(keys: Sequence[Key]) -> Iterator[KeyPicture]:
        def own_pictures(layer: int) -> Iterator[KeyPicture]:
            own = _Injected(stage, meshes, layer) if isinstance(stage, StageTwo) else _Redrawn(stage, meshes, layer)
            yield from own.pictures([k for k in keys if plan.original(k.layer) == layer])

        streams = {layer: own_pictures(layer) for layer in plan.keys}
        return (next(streams[plan.original(key.layer)]) for key in keys)

    device, plate = stage.device, stage.open_plate and stage.open_plate()
    return pipeline.render(
        stage.shot, plan, source, stage.compositor, preset.propagation, numbers, device, plate, stage.finish
    )


class _LayerSource:
    """For a layer and its copies."""

    def __init__(self, stage: Stage, meshes: Sequence[LayerMesh], layer: int) -> None:
        assert stage.compositor.binding
        self._stage = stage
        self._meshes = meshes
        self._plate = stage.open_plate and stage.open_plate()
        self._binding = binding = stage.compositor.binding.of_faces(meshes[layer].faces)
        self._prompt, self._regions = binding.own_prompt(stage.config.prompt, rewords=stage.config.rewords_looks)
        # Its source views were drawn before this backdrop, which no other layer and no camera can change.
        look = next(look for look in binding.faces if not look.is_painted)
        self._alone = Compositor(stage.plan.canvas, binding, still_backdrop(look, binding.device))

    def _rasterise(self, key: Key) -> GBuffer:
        stage = self._stage
        viewpoint = stage.shot.viewpoint(key.number)
        return self._meshes[key.layer].rasterise(key, viewpoint, stage.plan.canvas.frame_size, stage.device)

    def _render(self, gbuffer: GBuffer) -> pipeline.Pixels:
        return to_bytes(image_tensor(self._alone.static(gbuffer), gbuffer.tensor_device))

    def _start(self, key: Key, gbuffer: GBuffer) -> pipeline.Pixels:
        if self._plate is None:
            return self._render(gbuffer)
        stage = self._stage
        frame = rasterise(stage.shot.viewpoint(key.number), stage.plan.canvas.frame_size, gbuffer.tensor_device)
        unlit = replace(stage.compositor, background=None, is_transparent=False, lighting=None)
        pixels = unlit.composite(frame, plate=self._plate(key.number))
        return plate_crop(pixels, frame, self._meshes[key.layer], key, gbuffer)


class _Redrawn(_LayerSource):
    """By a closed model."""

    def pictures(self, keys: Sequence[Key]) -> Iterator[KeyPicture]:
        model, config = self._stage.model, self._stage.config
        assert isinstance(model, Illustrator)
        for key in keys:
            gbuffer = self._rasterise(key)
            start = self._start(key, gbuffer)
            render, plate = (self._render(gbuffer), start) if self._plate else (start, None)
            yield KeyPicture(key, gbuffer, start, redraw_key(model, config, self._prompt, key, gbuffer, render, plate))


class _Injected(_LayerSource):
    """By feature injection."""

    _stage: StageTwo

    def __init__(self, stage: StageTwo, meshes: Sequence[LayerMesh], layer: int) -> None:
        super().__init__(stage, meshes, layer)
        model, config, keys = stage.model, stage.config, stage.plan.keys[layer]
        binding, prompt, regions = self._binding, self._prompt, self._regions
        uvs = torch.tensor(binding.noise_uvs, device=stage.device)
        noise = replace(stage.noise, uvs=uvs, grid=model.level_sizes(keys[0].size)[0])
        conditioner = Conditioner(model, prompt, regions)
        small = thumbnail_size(keys[0].size, model.native_size)
        thumbnails = [self._rasterise(key._replace(size=small)) for key in keys[:: -(-len(keys) // MOST_CONSULTED)]]
        shortlist = Shortlist(thumbnails, config.preset.injection.layer_sources(len(keys)))
        alone = replace(stage, compositor=self._alone, conditioner=conditioner, noise=noise)
        self._draw = FeatureInjection(alone, shortlist)
        self._cache = KeyCache(model, config, prompt, [regions, binding.noise_uvs], self._draw.sources)

    def pictures(self, keys: Sequence[Key]) -> Iterator[KeyPicture]:
        for batch in self._stage.batches.map(lambda rows: self._batch(keys[rows]), len(keys)):
            yield from batch

    def _batch(self, keys: Sequence[Key]) -> list[KeyPicture]:
        gbuffers = {key: self._rasterise(key) for key in keys}
        starts = {key: self._start(key, gbuffers[key]) for key in keys}
        given = {key: (key.number, gbuffers[key], starts[key]) for key in keys}
        pixels = {key: kept for key in keys if (kept := self._cache.load(*given[key])) is not None}
        if new := [key for key in keys if key not in pixels]:
            images = torch.stack([from_bytes(starts[key][..., :3], self._stage.model.device) for key in new])
            drawn = self._draw([key.number for key in new], [gbuffers[key] for key in new], images)
            for key, picture in zip(new, drawn, strict=True):
                pixels[key] = to_bytes(picture)
                self._cache.save(*given[key], pixels[key])
        return [KeyPicture(key, gbuffers[key], starts[key], pixels[key]) for key in keys]
