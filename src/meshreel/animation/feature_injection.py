"""The thesis's stage 2: texture-driven noise, cross-image attention and feature injection (sections 5.3 and 5.4)."""

import itertools
from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.animation import pipeline
from meshreel.animation.correspondence import correspond, even_weights, surface_tokens
from meshreel.animation.selection import measure_content, pick_sources
from meshreel.animation.stage_two import Frames, StageTwo
from meshreel.config.presets import overhang_radius
from meshreel.diffusion.attention import Correspondence, Injector
from meshreel.diffusion.sampling import Estimate, Step, from_clean, last_steps, sample
from meshreel.geometry.fragments import SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.tensors import alpha_of, dilate, image_tensor, to_bytes
from meshreel.texturing.look import Look
from meshreel.texturing.source_views import SourceViews


def feature_texture_frames(stage: StageTwo, numbers: Sequence[int]) -> Frames:
    draw, preset = FeatureInjection(stage), stage.config.preset
    if preset.planner is None:
        return itertools.starmap(stage.whole_frame, stage.pictures(draw, numbers))

    def source(keys: Sequence[int]) -> Iterator[pipeline.KeyPicture]:
        for number, gbuffer, picture in stage.pictures(draw, keys):
            yield pipeline.KeyPicture(number, gbuffer, to_bytes(picture))

    device = stage.noise.uvs.device
    return pipeline.render(stage.shot, stage.plan, source, stage.compositor, preset.propagation, numbers, device)


class _BoundSources:
    """One look's source views, for the faces of the shot's scene."""

    def __init__(self, stage: StageTwo, look: Look, faces: Tensor) -> None:
        self.views = SourceViews(stage.model, look, stage.conditioner.prompt)
        self.faces = faces  # [F]: each of the scene's faces among the look's, or -1
        own_uvs = torch.tensor(look.atlas.uvs, device=faces.device)
        self.uvs = own_uvs[faces] * (faces >= 0)[:, None, None]
        grid = self.views.levels[0]
        self.contents = [measure_content(g, own_uvs, fragments_of(g, grid).points, grid) for g in self.views.gbuffers]


class FeatureInjection:
    """Denoises any frames of a shot, in any order and any batches, with the same result."""

    def __init__(self, stage: StageTwo) -> None:
        assert stage.compositor.binding
        self._stage = stage
        self._config = stage.config.preset.injection
        self._looks = [
            _BoundSources(stage, look, torch.from_numpy(faces).to(stage.noise.uvs.device))
            for look, faces in stage.compositor.binding.faces.items()
        ]
        # The views of all looks, in one numbering.
        self.sources = [(look.views, view) for look in self._looks for view in range(len(look.contents))]

    def __call__(self, numbers: Sequence[int], gbuffers: Sequence[GBuffer]) -> Tensor:  # [B, 3, H, W]
        stage, model = self._stage, self._stage.model
        conditioning = stage.conditioner(gbuffers)
        picks, correspondences = zip(*map(self.select, gbuffers), strict=True)
        static = model.encode(torch.stack([image_tensor(stage.compositor.static(g), model.device) for g in gbuffers]))
        is_free = torch.stack([self._free_cells(gbuffer) for gbuffer in gbuffers]).to(model.device)
        picked = {pick: self.sources[pick] for pick in sorted(set().union(*picks))}

        def estimate(latents: Tensor, step: Step) -> Estimate:
            features = {pick: views.features(view, step) for pick, (views, view) in picked.items()}
            injector = Injector(features, picks, correspondences, stage.config.consistency)
            clean = model.predict(latents, step, conditioning, injector).clean
            return from_clean(latents, torch.where(is_free, clean, static), step.alpha)

        steps = last_steps(stage.steps, stage.config.denoise)
        return model.decode(sample(stage.noise.of(numbers, gbuffers), steps, estimate, static))  # from eq. 5.3

    def select(self, gbuffer: GBuffer) -> tuple[tuple[int, ...], dict[int, Correspondence]]:
        """A frame's source views, and for each U-Net level the map from their tokens to its own."""
        model = self._stage.model
        tokens = surface_tokens(gbuffer, model.level_sizes(gbuffer.size))
        finest = len(tokens.cells[0])
        picks, coordinates, visible, scale_weights = [], [], [], []
        for look in self._looks:
            faces = look.faces[tokens.points.faces]
            points = SurfacePoints(faces.clamp(min=0), tokens.points.weights)
            projections = [project(source, points) for source in look.views.gbuffers]
            seen = torch.stack([projection.visible for projection in projections]) & (faces >= 0)
            content = measure_content(gbuffer, look.uvs, tokens.points[:finest], tokens.levels[0])
            for view in pick_sources(content, look.contents, seen[:, :finest].cpu().numpy(), self._config.most_sources):
                picks.append(self.sources.index((look.views, view)))
                coordinates.append(projections[view].coordinates)
                visible.append(seen[view])
                scale_weights.append(
                    min(1, self._config.most_magnified * look.contents[view].scale / content.scale) ** 3
                )
        if not picks:
            return (), {}
        weights = even_weights(torch.stack(visible))
        weights = weights * weights.new_tensor(scale_weights)[:, None]
        levels = [self.sources[pick][0].levels for pick in picks]
        return tuple(picks), correspond(tokens, coordinates, weights, levels, model.device)

    def _free_cells(self, gbuffer: GBuffer) -> Tensor:  # [1, h, w]
        """The latent pixels that the model may change."""
        near = F.max_pool2d(dilate(alpha_of(gbuffer), overhang_radius(gbuffer.size)), self._stage.model.vae_factor)
        return (near > 0) | (not self._config.holds_background)
