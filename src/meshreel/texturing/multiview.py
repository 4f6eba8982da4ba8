"""Stage 1 of the quick presets: views are denoised together, and synchronised through the texture at a few steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.config.presets import MultiviewConfig, overhang_radius
from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.model import Conditioning, Model
from meshreel.diffusion.sampling import Estimate, Step, from_clean, joined, sample
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.noise import white_surface_noise
from meshreel.geometry.tensors import alpha_of, fill_holes, from_bytes, resize, soft_dilate, to_bytes
from meshreel.scene.scene import Viewpoint
from meshreel.texturing.blending import Blend
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.painting import Layout, Painter, source_margin
from meshreel.texturing.source_views import SourceViews

# Where this share of the latents is held to the base texture, the network has nothing to add yet.
NEARLY_ALL = 0.97


def paint_multiview(painter: Painter, layout: Layout, config: MultiviewConfig, base: Tensor | None = None) -> Look:
    """From noise, or over a `base` texture in the last share `repaint` of the steps."""
    gbuffers = painter.rasterise(layout.sources)
    blend = Blend(gbuffers, layout.atlas, config.better, base)
    conditioner = Conditioner(painter.model, layout.prompt, layout.face_regions, layout.sides)
    views = _Views(painter, config, gbuffers, blend, conditioner(gbuffers, layout.sides))
    repaint = 1 if base is None else painter.config.repaint
    pictures, trajectory = views.denoise(repaint, "Look")
    texture = blend.texture(pictures, config.final_exponent) if repaint else blend.base()
    return painter.look(layout, texture, _backdrop(pictures[0], gbuffers[0]), trajectory)


def add_views(painter: Painter, old: Look, sources: Sequence[Viewpoint], atlas: Atlas, config: MultiviewConfig) -> Look:
    """They paint what no view saw, and add detail where they see more closely. `atlas` may have more texels."""
    model = painter.model
    gbuffers = painter.rasterise(sources)
    earlier = SourceViews(model, old, old.full_prompt)
    blend = Blend(gbuffers, atlas, config.better, from_bytes(old.texture, model.geometry_device), earlier.gbuffers)
    conditioning = Conditioner(model, old.full_prompt, old.face_regions)(gbuffers)
    views = _Views(painter, config, gbuffers, blend, conditioning, earlier)
    pictures, trajectory = views.denoise(config.refine, "More views")
    return replace(
        old,
        atlas=atlas,
        texture=to_bytes(blend.texture(pictures, config.final_exponent)),
        sources=(*old.sources, *sources),
        trajectory=old.trajectory.joined(trajectory),
        sides=old.sides + ("",) * len(sources),
    )


def replace_texture(painter: Painter, old: Look, texture: NDArray[np.uint8]) -> Look:
    """Each source view's clean latents change by as much as its encoded render does."""
    model, device = painter.model, painter.model.geometry_device
    gbuffers = painter.rasterise(old.sources)
    atlas = Atlas(old.atlas.uvs, (texture.shape[1], texture.shape[0]))
    blend = Blend(gbuffers, atlas, MultiviewConfig.better)
    behind = (1 - torch.stack([alpha_of(gbuffer) for gbuffer in gbuffers])) * from_bytes(old.backdrop, device)

    def encoded(pixels: NDArray[np.uint8]) -> Tensor:
        return model.encode((blend.render(resize(from_bytes(pixels, device), atlas.size)) + behind).to(model.device))

    change = (encoded(texture) - encoded(old.texture)).cpu().numpy()
    clean = (old.trajectory.clean + change).astype(np.float16)
    return replace(old, atlas=atlas, texture=texture, trajectory=replace(old.trajectory, clean=clean))


@dataclass(frozen=True, eq=False)
class _Views:
    """Views that are denoised together, perhaps after `earlier` ones."""

    painter: Painter
    config: MultiviewConfig
    gbuffers: Sequence[GBuffer]
    blend: Blend
    conditioning: Conditioning
    earlier: SourceViews | None = None

    @property
    def _model(self) -> Model:
        return self.painter.model

    def denoise(self, repaint: float, task: str) -> tuple[Tensor, Trajectory]:
        """What the base already holds is kept until only the share `repaint` of the steps is left."""
        steps, progress = self.painter.steps, self.painter.progress
        exponents = {round(share * len(steps) - 0.5): exponent for share, exponent in self.config.synchronisations}
        history: list[Estimate] = []

        def estimate(latents: Tensor, step: Step) -> Estimate:
            progress(task, step.number, len(steps))
            if step.number < round((1 - repaint) * len(steps)):
                clean, held = self._held
                if held.float().mean() < NEARLY_ALL:
                    clean = torch.where(held, clean, self._predict(latents, step))
            else:
                clean = self._predict(latents, step)
                if step.number in exponents and step is not steps[-1] and len(self.gbuffers) > 1:
                    clean = self._synchronise(clean, exponents[step.number])
            history.append(from_clean(latents, clean, step.alpha))
            return history[-1]

        pictures = self._decode(sample(self._noise(), steps, estimate))
        progress(task, len(steps), len(steps))
        return pictures, Trajectory.of(steps, history)

    @cached_property
    def _held(self) -> tuple[Tensor, Tensor]:
        """The base as latents, and where [V, 1, h, w] they are to be kept."""
        model, uncovered = self._model, 1 - self._alphas
        if self._backdrop is None:
            pictures, kept = self._base + 0.5 * uncovered, self.blend.known
        else:
            pictures, kept = self._base + uncovered * self._backdrop, self.blend.known + uncovered
        return model.encode(pictures.to(model.device)), F.avg_pool2d(kept, model.vae_factor).to(model.device) > 0.75

    def _noise(self) -> Callable[[str], Tensor]:
        """The first views share noise that is fixed to the surface, so they start out on much the same pattern."""
        model = self._model
        if self.earlier:
            first = len(self.earlier.gbuffers)
            return self.painter.screen_noise(range(first, first + len(self.gbuffers)))
        key = f"{self.painter.config.seed} source"
        shape = model.level_sizes(self.gbuffers[0].size)[0], model.latent_channels
        return lambda draw: torch.stack(
            [white_surface_noise(key + draw, gbuffer, self.blend.uvs, *shape) for gbuffer in self.gbuffers]
        ).to(model.device)

    def _predict(self, latents: Tensor, step: Step) -> Tensor:
        """The clean latents. All views also attend to the look's first, which gives them one style."""
        model, parts = self._model, []
        if self.earlier:
            first = self.earlier.features(0, step)
        else:
            recorder = Recorder()
            parts.append(model.predict(latents[:1], step, self.conditioning[:1], recorder))
            first = recorder.features[0]

        def follow(rows: slice) -> Estimate:
            injector = Injector({0: first}, [(0,)] * len(latents[rows]))
            return model.predict(latents[rows], step, self.conditioning[rows], injector)

        return joined([*parts, *self.painter.batches.map(follow, len(latents), len(parts))]).clean

    def _synchronise(self, clean: Tensor, exponent: float) -> Tensor:
        """Decode, bake, render over one background and encode. Each view keeps what it drew in its margin."""
        pictures = self._decode(clean, tiny=True)
        backdrop = _backdrop(pictures[0], self.gbuffers[0]) if self._backdrop is None else self._backdrop
        behind = backdrop.lerp(pictures, torch.stack([source_margin(gbuffer) for gbuffer in self.gbuffers]))
        renders = self.blend.render(self.blend.texture(pictures, exponent)) + (1 - self._alphas) * behind
        return self._model.encode(renders.to(self._model.device), tiny=True)

    def _decode(self, latents: Tensor, *, tiny: bool = False) -> Tensor:
        """After earlier views, a high-pass filter takes out any change that they could have resolved."""
        pictures = self._model.decode(latents, tiny=tiny).to(self._alphas.device)
        if not self.earlier:
            return pictures
        known = self.blend.known
        changes = zip((self._alphas * pictures - self._base) * known, known, self.blend.magnifications, strict=True)
        return pictures - known * torch.stack([_blur(change, mask, 2 * times) for change, mask, times in changes])

    @cached_property
    def _alphas(self) -> Tensor:
        return torch.stack([alpha_of(gbuffer) for gbuffer in self.gbuffers])

    @cached_property
    def _base(self) -> Tensor:
        return self.blend.render(self.blend.base())

    @cached_property
    def _backdrop(self) -> Tensor | None:
        if self.earlier is None:
            return None
        return resize(from_bytes(self.earlier.look.backdrop, self._alphas.device), self.gbuffers[0].size)


def _backdrop(picture: Tensor, gbuffer: GBuffer) -> Tensor:
    """Inpainted from well clear of the subject, whose fur may reach far. Where it fills the picture, from the rest."""
    near = soft_dilate(alpha_of(gbuffer), overhang_radius(gbuffer.size))
    return fill_holes(picture, (1 - near).square() + 1e-3 * (1 - source_margin(gbuffer)))


def _blur(premultiplied: Tensor, weights: Tensor, pixels: float) -> Tensor:  # [C, H, W], [1, H, W]
    size = weights.shape[2], weights.shape[1]
    width, height = (max(1, round(side / max(pixels, 1))) for side in size)
    small = resize(torch.cat([premultiplied, weights]), (width, height))
    return resize(small[:-1] / small[-1:].clamp(min=1e-3), size)
