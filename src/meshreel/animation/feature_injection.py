"""The thesis's stage 2: texture-driven noise, cross-image attention and feature injection (sections 5.3 and 5.4)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.animation.correspondence import correspond, even_weights, surface_tokens
from meshreel.animation.selection import Content, best_sources, measure_content, pick_sources
from meshreel.animation.stage_two import StageTwo
from meshreel.config.presets import overhang_radius
from meshreel.diffusion.attention import Correspondence, Injector
from meshreel.diffusion.sampling import Estimate, Step, from_clean, last_steps, sample
from meshreel.geometry.fragments import SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import Size
from meshreel.geometry.tensors import alpha_of, dilate, image_tensor
from meshreel.scene.arrays import Ints
from meshreel.texturing.look import Look
from meshreel.texturing.source_views import SourceViews
from meshreel.texturing.surfaces import objects_of

# Views are compared at this side, and on a grid with this side, to find those that serve a whole layer best.
THUMBNAIL_SIDE, THUMBNAIL_GRID = 96, (24, 24)


@dataclass(frozen=True, eq=False)
class Shortlist:
    """Asks for the `most` views of each look that see the most of these pictures."""

    thumbnails: Sequence[GBuffer]
    most: int


def thumbnail_size(size: Size, native_size: int) -> Size:
    return math.ceil(size[0] * THUMBNAIL_SIDE / native_size), math.ceil(size[1] * THUMBNAIL_SIDE / native_size)


class _BoundSources:
    """One look's source views, for the faces that are drawn."""

    def __init__(self, stage: StageTwo, look: Look, faces: Ints, shortlist: Shortlist | None) -> None:
        self.views = SourceViews(stage.model, look, stage.conditioner.prompt)
        faces = np.where(faces >= 0, look.source_faces[faces], -1)
        self._faces = torch.from_numpy(faces).to(stage.noise.uvs.device)  # [F]: each among the look's, or -1
        self._own_uvs = torch.tensor(look.atlas.uvs, device=self._faces.device)
        self.uvs = self._own_uvs[self._faces] * (self._faces >= 0)[:, None, None]
        objects = np.unique(objects_of(look.objects, faces[faces >= 0]))
        numbers = [view for view, source in enumerate(look.sources) if source.pose.shown[objects].any()]
        if shortlist and len(numbers) > shortlist.most:
            size = thumbnail_size(look.source_size, stage.model.native_size)
            views = [rasterise(look.sources[view], size, self._faces.device) for view in numbers]
            numbers = [numbers[index] for index in self._best(views, shortlist)]
        self.numbers = numbers  # of the views that may be picked
        self.gbuffers = [self.views.gbuffers[view] for view in numbers]
        self.contents = [_content(view, self._own_uvs, self.views.levels[0]) for view in self.gbuffers]

    def project(self, views: Sequence[GBuffer], points: SurfacePoints) -> tuple[list[Tensor], Tensor]:
        """Where each view sees the points [P, 2], and whether they do [V, P]."""
        faces = self._faces[points.faces]
        projections = [project(view, SurfacePoints(faces.clamp(min=0), points.weights)) for view in views]
        return [p.coordinates for p in projections], torch.stack([p.visible for p in projections]) & (faces >= 0)

    def _best(self, views: Sequence[GBuffer], shortlist: Shortlist) -> tuple[int, ...]:
        points = SurfacePoints.joined([fragments_of(own, THUMBNAIL_GRID).points for own in shortlist.thumbnails])
        return best_sources(
            [_content(own, self.uvs, THUMBNAIL_GRID) for own in shortlist.thumbnails],
            [_content(view, self._own_uvs, THUMBNAIL_GRID) for view in views],
            self.project(views, points)[1].cpu().numpy(),
            shortlist.most,
        )


def _content(gbuffer: GBuffer, uvs: Tensor, grid: Size) -> Content:
    return measure_content(gbuffer, uvs, fragments_of(gbuffer, grid).points, grid)


class FeatureInjection:
    """Denoises any pictures of a shot or a layer, in any order and any batches, with the same result."""

    def __init__(self, stage: StageTwo, shortlist: Shortlist | None = None) -> None:
        assert stage.compositor.binding
        self._stage = stage
        self._config = stage.config.preset.injection
        looks = stage.compositor.binding.faces.items()
        bound = (_BoundSources(stage, look, faces, shortlist) for look, faces in looks if not look.is_painted)
        self._looks = [look for look in bound if look.numbers]
        # The views of all looks, in one numbering.
        self.sources = [(look.views, view) for look in self._looks for view in look.numbers]

    def __call__(
        self, numbers: Sequence[int], gbuffers: Sequence[GBuffer], starts: Tensor | None = None
    ) -> Tensor:  # [B, 3, H, W], as are `starts`, which stand in for the static renders
        stage, model = self._stage, self._stage.model
        conditioning = stage.conditioner(gbuffers)
        picks, correspondences = zip(*map(self.select, gbuffers), strict=True)
        if starts is None:
            starts = torch.stack([image_tensor(stage.compositor.static(g), model.device) for g in gbuffers])
        static = model.encode(starts)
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
            seen_at, seen = look.project(look.gbuffers, tokens.points)
            content = measure_content(gbuffer, look.uvs, tokens.points[:finest], tokens.levels[0])
            for index in pick_sources(
                content, look.contents, seen[:, :finest].cpu().numpy(), self._config.most_sources
            ):
                picks.append(self.sources.index((look.views, look.numbers[index])))
                coordinates.append(seen_at[index])
                visible.append(seen[index])
                scale_weights.append(
                    min(1, self._config.most_magnified * look.contents[index].scale / content.scale) ** 3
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
