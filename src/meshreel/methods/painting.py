"""Stage 1 of the quick presets: views are denoised together, and made to agree through the texture at a few steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.ddim import Estimate, Step, from_clean, joined, sample
from meshreel.diffusion.model import Conditioning, Model
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.images import fill_holes, from_bytes, resize, surroundings, to_bytes
from meshreel.geometry.noise import white_surface_noise
from meshreel.geometry.view import View, see
from meshreel.methods.appearance import Appearance, Guide, Trajectory
from meshreel.methods.batches import Batches
from meshreel.methods.blending import Blend
from meshreel.methods.canvas import HALO
from meshreel.methods.plan import halo_radius
from meshreel.methods.prompting import Prompter
from meshreel.methods.sources import SourceViews
from meshreel.methods.texturing import source_noise
from meshreel.progress import Progress
from meshreel.scene.scene import Viewpoint

# How far through the schedule the views are made to agree, and how strongly the best view then prevails. Before that
# there is nothing yet to agree on, and the last steps are left to restore the detail that a round trip blurs.
# A gentler blend averages the views' patterns away, and later steps do not bring them back.
AGREEMENTS = ((0.3, 8.0), (0.55, 12.0), (0.75, 12.0))
FINAL_CONTRAST = 12.0
# The share of the schedule in which a further view adds its detail to what is already painted.
REFINE = 0.5
# Where this share of the views is held, the network has nothing to add yet.
NEARLY_ALL = 0.97


@dataclass(frozen=True, eq=False)
class Painter:
    model: Model
    steps: Sequence[Step]
    seed: int
    batches: Batches
    progress: Progress

    def paint(
        self,
        sources: Sequence[Viewpoint],
        sides: Sequence[str],
        atlas: Atlas,
        guide: Guide,
        face_parts: NDArray[np.uint8],
        base: Tensor | None = None,
        repaint: float = 1.0,
    ) -> Appearance:
        """From noise, or over a `base` texture in the last share `repaint` of the steps."""
        views = self._see(sources)
        blend = Blend(views, atlas, base)
        group = _Group(self.model, views, blend, self._prompter(guide, face_parts, sides)(views, sides), None)
        pictures, trajectory = self._denoise(group, 1 if base is None else repaint)
        texture = blend.texture(pictures, FINAL_CONTRAST) if base is None or repaint else blend.base()
        backdrop = _backdrop(pictures[0], views[0])
        return Appearance(
            guide, atlas, to_bytes(texture), to_bytes(backdrop), tuple(sources), trajectory, tuple(sides), face_parts
        )

    def extend(self, old: Appearance, sources: Sequence[Viewpoint], atlas: Atlas) -> Appearance:
        """Further views paint what no view saw, and add detail where they see more closely. `atlas` may be larger."""
        views, earlier = self._see(sources), SourceViews(self.model, old, old.guide)
        blend = Blend(views, atlas, from_bytes(old.texture, views[0].corners.device), earlier.views)
        group = _Group(self.model, views, blend, self._prompter(old.guide, old.face_parts)(views), earlier)
        pictures, trajectory = self._denoise(group, REFINE)
        return replace(
            old,
            atlas=atlas,
            texture=to_bytes(blend.texture(pictures, FINAL_CONTRAST)),
            sources=(*old.sources, *sources),
            trajectory=old.trajectory.joined(trajectory),
            sides=old.sides + ("",) * len(views),
        )

    def retexture(self, old: Appearance, texture: NDArray[np.uint8]) -> Appearance:
        """The same look with a texture that was mended by hand. Its source views change by as much as their renders."""
        views, atlas = self._see(old.sources), Atlas(old.atlas.uvs, (texture.shape[1], texture.shape[0]))
        device, blend = views[0].corners.device, Blend(views, atlas)
        backdrop, alphas = from_bytes(old.backdrop, device), torch.stack([view.alpha for view in views])
        before, after = (
            self.model.encode(
                (blend.render(resize(from_bytes(t, device), atlas.size)) + (1 - alphas) * backdrop).to(
                    self.model.device
                )
            )
            for t in (old.texture, texture)
        )
        clean = (old.trajectory.clean + (after - before).cpu().numpy()).astype(np.float16)
        return replace(old, atlas=atlas, texture=texture, trajectory=replace(old.trajectory, clean=clean))

    def _see(self, sources: Sequence[Viewpoint]) -> list[View]:
        side = self.model.native_size
        return [see(source, (side, side), self.model.geometry_device) for source in sources]

    def _prompter(self, guide: Guide, face_parts: NDArray[np.uint8], sides: Sequence[str] = ()) -> Prompter:
        parts = torch.tensor(face_parts, device=self.model.geometry_device).long()
        return Prompter(self.model, guide, parts, sides)

    def _denoise(self, group: "_Group", repaint: float) -> tuple[Tensor, Trajectory]:
        """What the base has settled is held until only the share `repaint` of the steps is left."""
        steps, history, task = self.steps, list[Estimate](), "More views" if group.earlier else "Look"
        agreements = {round(share * len(steps) - 0.5): contrast for share, contrast in AGREEMENTS}

        def estimate(latents: Tensor, step: Step) -> Estimate:
            self.progress(task, step.number, len(steps))
            if step.number < round((1 - repaint) * len(steps)):
                clean, held = group.held
                if held.float().mean() < NEARLY_ALL:
                    clean = torch.where(held, clean, group.predict(latents, step, self.batches))
            else:
                clean = group.predict(latents, step, self.batches)
                if step.number in agreements and step is not steps[-1] and len(group.views) > 1:
                    clean = group.agree(clean, agreements[step.number])
            history.append(from_clean(latents, clean, step.alpha))
            return history[-1]

        pictures = group.decode(sample(group.noise(self.seed), steps, estimate))
        self.progress(task, len(steps), len(steps))
        return pictures, Trajectory.of(steps, history)


@dataclass(frozen=True, eq=False)
class _Group:
    """Views that are painted together, perhaps after `earlier` ones."""

    model: Model
    views: Sequence[View]
    blend: Blend
    conditioning: Conditioning
    earlier: SourceViews | None

    @cached_property
    def held(self) -> tuple[Tensor, Tensor]:
        """The base as latents, and where [V, 1, h, w] they are to be kept."""
        behind = (1 - self._alphas) * (0.5 if self._backdrop is None else self._backdrop)
        kept = self.blend.settled + (1 - self._alphas) * (self._backdrop is not None)
        latents = self.model.encode((self._base + behind).to(self.model.device))
        return latents, F.avg_pool2d(kept, self.model.vae_factor).to(self.model.device) > 0.75

    def noise(self, seed: int) -> Callable[[str], Tensor]:
        """The first views share noise that is fixed to the surface, so they start out on much the same pattern."""
        model = self.model
        if self.earlier:
            return source_noise(model, seed, range(len(self.earlier.views), len(self.earlier.views) + len(self.views)))
        shape = model.level_sizes(self.views[0].size)[0], model.latent_channels
        return lambda draw: torch.stack(
            [white_surface_noise(f"{seed} source{draw}", view, self.blend.uvs, *shape) for view in self.views]
        ).to(model.device)

    def predict(self, latents: Tensor, step: Step, batches: Batches) -> Tensor:
        """The clean latents. All views also attend to the look's first, which gives them one style."""
        model, recorder = self.model, Recorder()
        parts = [] if self.earlier else [model.predict(latents[:1], step, self.conditioning[:1], recorder)]
        leader = {0: self.earlier.features(0, step) if self.earlier else recorder.features[0]}

        def follow(rows: slice) -> Estimate:
            injector = Injector(leader, [(0,)] * len(latents[rows]))
            return model.predict(latents[rows], step, self.conditioning[rows], injector)

        return joined([*parts, *batches.map(follow, len(latents), len(parts))]).clean

    def agree(self, clean: Tensor, contrast: float) -> Tensor:
        """One texture before one background. Each view keeps what it drew just past its silhouette."""
        pictures = self.decode(clean, rough=True)
        backdrop = _backdrop(pictures[0], self.views[0]) if self._backdrop is None else self._backdrop
        behind = backdrop.lerp(pictures, torch.stack([_halo(view) for view in self.views]))
        agreed = self.blend.render(self.blend.texture(pictures, contrast)) + (1 - self._alphas) * behind
        return self.model.encode(agreed.to(self.model.device), rough=True)

    def decode(self, latents: Tensor, *, rough: bool = False) -> Tensor:
        """Without any change that the earlier views could have seen, so that only detail is new."""
        pictures, settled = self.model.decode(latents, rough=rough).to(self._alphas.device), self.blend.settled
        if not self.earlier:
            return pictures
        changes = zip((self._alphas * pictures - self._base) * settled, settled, self.blend.magnifications, strict=True)
        return pictures - settled * torch.stack([_blur(change, known, 2 * times) for change, known, times in changes])

    @cached_property
    def _alphas(self) -> Tensor:
        return torch.stack([view.alpha for view in self.views])

    @cached_property
    def _base(self) -> Tensor:
        return self.blend.render(self.blend.base())

    @cached_property
    def _backdrop(self) -> Tensor | None:
        if self.earlier is None:
            return None
        return resize(from_bytes(self.earlier.appearance.backdrop, self._alphas.device), self.views[0].size)


def _halo(view: View) -> Tensor:
    return surroundings(view.alpha, max(1, round(HALO * view.size[1])))


def _backdrop(picture: Tensor, view: View) -> Tensor:
    """From well clear of the subject, whose fur may reach far. Where it fills the picture, from what is left."""
    near = surroundings(view.alpha, halo_radius(view.size))
    return fill_holes(picture, (1 - near).square() + 1e-3 * (1 - _halo(view)))


def _blur(premultiplied: Tensor, weights: Tensor, pixels: float) -> Tensor:  # [C, H, W], [1, H, W]
    height, width = weights.shape[1:]
    small = resize(
        torch.cat([premultiplied, weights]),
        (max(1, round(width / max(pixels, 1))), max(1, round(height / max(pixels, 1)))),
    )
    return resize(small[:-1] / small[-1:].clamp(min=1e-3), (width, height))
