"""The thesis's stage 2: texture-driven noise, cross-image attention and feature injection (sections 5.3 and 5.4)."""

from collections.abc import Iterable, Sequence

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
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.tensors import alpha_of, dilate, image_tensor
from meshreel.scene.arrays import Ints
from meshreel.texturing.look import Look
from meshreel.texturing.source_views import SourceViews


class _BoundSources:
    """One look's source views, for the faces that are drawn."""

    def __init__(self, stage: StageTwo, look: Look, faces: Ints) -> None:
        self.views = SourceViews(stage.model, look, stage.conditioner.prompt)
        self.faces = torch.from_numpy(faces).to(stage.noise.uvs.device)  # [F]: each among the look's, or -1
        self._own_uvs = torch.tensor(look.atlas.uvs, device=self.faces.device)
        self.uvs = self._own_uvs[self.faces] * (self.faces >= 0)[:, None, None]
        objects = np.unique(np.cumsum([len(o.faces) for o in look.objects]).searchsorted(faces[faces >= 0], "right"))
        shown = [view for view, source in enumerate(look.sources) if source.pose.shown[objects].any()]
        self.contents = {
            view: self._content(self.views.gbuffers[view]) for view in shown
        }  # of those that may be picked

    def project(self, points: SurfacePoints) -> tuple[list[Tensor], Tensor]:  # [P, 2] for each view, and [V, P]
        """Where the views see the points, and whether they do."""
        faces = self.faces[points.faces]
        own = SurfacePoints(faces.clamp(min=0), points.weights)
        projections = [project(self.views.gbuffers[view], own) for view in self.contents]
        return [p.coordinates for p in projections], torch.stack([p.visible for p in projections]) & (faces >= 0)

    def _content(self, gbuffer: GBuffer) -> Content:
        grid = self.views.levels[0]
        return measure_content(gbuffer, self._own_uvs, fragments_of(gbuffer, grid).points, grid)


class FeatureInjection:
    """Denoises any pictures of a shot or a layer, in any order and any batches, with the same result."""

    def __init__(self, stage: StageTwo) -> None:
        assert stage.compositor.binding
        self._stage = stage
        self._config = stage.config.preset.injection
        looks = stage.compositor.binding.faces.items()
        self._bound = [_BoundSources(stage, look, faces) for look, faces in looks if not look.is_painted]

    @property
    def sources(self) -> list[tuple[SourceViews, int]]:
        """The views of all looks, in one numbering."""
        return [(look.views, view) for look in self._looks for view in look.contents]

    @property
    def _looks(self) -> list[_BoundSources]:
        return [look for look in self._bound if look.contents]

    def keep_best_sources(self, gbuffers: Iterable[GBuffer], most: int) -> None:
        """Of each look, keeps the `most` views that see the most of all these pictures."""
        measures: dict[_BoundSources, list[tuple[Content, Tensor]]] = {
            look: [] for look in self._looks if len(look.contents) > most
        }
        for gbuffer in gbuffers if measures else ():
            grid = self._stage.model.level_sizes(gbuffer.size)[0]
            points = fragments_of(gbuffer, grid).points
            for look, own in measures.items():
                own.append((measure_content(gbuffer, look.uvs, points, grid), look.project(points)[1]))
        for look, own in measures.items():
            contents, seen = zip(*own, strict=True)
            views = list(look.contents.items())
            best = best_sources(contents, list(look.contents.values()), torch.cat(seen, 1).cpu().numpy(), most)
            look.contents = dict(views[index] for index in best)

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
            seen_at, seen = look.project(tokens.points)
            content = measure_content(gbuffer, look.uvs, tokens.points[:finest], tokens.levels[0])
            views, contents = list(look.contents), list(look.contents.values())
            for index in pick_sources(content, contents, seen[:, :finest].cpu().numpy(), self._config.most_sources):
                picks.append(self.sources.index((look.views, views[index])))
                coordinates.append(seen_at[index])
                visible.append(seen[index])
                scale_weights.append(min(1, self._config.most_magnified * contents[index].scale / content.scale) ** 3)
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
