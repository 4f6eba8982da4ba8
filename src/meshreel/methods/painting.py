"""Stage 1 of the quick presets: views are denoised together, and made to agree through the texture at a few steps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from meshreel.diffusion.attention import Features, Injector, Recorder
from meshreel.diffusion.ddim import Estimate, Step, from_clean, joined, sample
from meshreel.diffusion.devices import geometry_device
from meshreel.diffusion.model import Model
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.images import fill_holes, from_bytes, resize, surroundings, to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.view import View, see
from meshreel.methods.appearance import Appearance, Guide, Trajectory
from meshreel.methods.batches import Batches
from meshreel.methods.blending import Blend
from meshreel.methods.canvas import HALO
from meshreel.methods.plan import halo_radius
from meshreel.methods.prompting import Prompter
from meshreel.methods.sources import SourceViews
from meshreel.progress import Progress
from meshreel.scene.scene import Viewpoint

# How far through the schedule the views are made to agree, and how strongly the best view then prevails. Before that
# there is nothing yet to agree on, and the last steps are left to restore the detail that a round trip blurs.
AGREEMENTS = ((0.3, 2.0), (0.55, 4.0), (0.75, 6.0))
FINAL_CONTRAST = 6.0
# The share of the schedule in which a further view adds its detail to what is already painted.
REFINE = 0.5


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
        pictures, trajectory = self._denoise(views, sides, blend, guide, face_parts, base is not None, repaint, None, 0)
        texture = blend.texture(pictures, FINAL_CONTRAST) if base is None or repaint else blend.base()
        backdrop = _backdrop(pictures[0], views[0])
        return Appearance(
            guide, atlas, to_bytes(texture), to_bytes(backdrop), tuple(sources), trajectory, tuple(sides), face_parts
        )

    def extend(self, old: Appearance, sources: Sequence[Viewpoint], atlas: Atlas) -> Appearance:
        """Further views paint what no view saw, and add detail where they see more closely. `atlas` may be larger."""
        views, leader = self._see(sources), SourceViews(self.model, old, old.guide)
        blend = Blend(views, atlas, from_bytes(old.texture, views[0].corners.device), leader.views)
        sides = ("",) * len(views)
        pictures, trajectory = self._denoise(
            views,
            sides,
            blend,
            old.guide,
            old.face_parts,
            True,
            REFINE,
            (old, lambda step: leader.features(0, step)),
            len(old.sources),
        )
        return replace(
            old,
            atlas=atlas,
            texture=to_bytes(blend.texture(pictures, FINAL_CONTRAST)),
            sources=(*old.sources, *sources),
            trajectory=old.trajectory.joined(trajectory),
            sides=old.sides + sides,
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
        return [see(source, (side, side), geometry_device(self.model.device)) for source in sources]

    def _denoise(
        self,
        views: Sequence[View],
        sides: Sequence[str],
        blend: Blend,
        guide: Guide,
        face_parts: NDArray[np.uint8],
        has_base: bool,
        repaint: float,
        extending: tuple[Appearance, Callable[[Step], Features]] | None,
        first_number: int,
    ) -> tuple[Tensor, Trajectory]:
        model, steps, device = self.model, self.steps, views[0].corners.device
        conditioning = Prompter(model, guide, torch.tensor(face_parts, device=device).long(), sides)(views, sides)
        size, alphas = model.level_sizes(views[0].size)[0], torch.stack([view.alpha for view in views])
        keys = (f"{self.seed} source {first_number + index}" for index in range(len(views)))
        noise = torch.stack([screen_noise(key, size, model.latent_channels, model.device) for key in keys])
        halos = torch.stack([_halo(view) for view in views])
        backdrop = from_bytes(extending[0].backdrop, device) if extending else None
        agreements = {round(share * len(steps) - 0.5): contrast for share, contrast in AGREEMENTS}
        history: list[Estimate] = []
        if has_base:
            renders, settled = blend.render(blend.base()), torch.stack(blend.settled)
            known = model.encode((renders + (1 - alphas) * (0.5 if backdrop is None else backdrop)).to(model.device))
            held = F.avg_pool2d(settled + (1 - alphas) * bool(extending), model.vae_factor).to(model.device) > 0.75

        def keep_base(pictures: Tensor) -> Tensor:
            """Take out every change that the earlier views could have seen, so that only detail is new."""
            if not extending:
                return pictures
            changes = (alphas * pictures - renders) * settled
            blurred = torch.stack(
                [_blur(c, s, 2 * m) for c, s, m in zip(changes, settled, blend.magnifications, strict=True)]
            )
            return pictures - settled * blurred

        def predict(latents: Tensor, step: Step) -> Estimate:
            """All views also attend to the first, which gives them one style."""
            recorder = Recorder()
            parts = [] if extending else [model.predict(latents[:1], step, conditioning[:1], recorder)]
            leader = {0: extending[1](step) if extending else recorder.features[0]}

            def follow(rows: slice) -> Estimate:
                return model.predict(
                    latents[rows], step, conditioning[rows], Injector(leader, [(0,)] * len(latents[rows]))
                )

            return joined([*parts, *self.batches.map(follow, len(views), len(parts))])

        def estimate(latents: Tensor, step: Step) -> Estimate:
            self.progress("More views" if extending else "Look", step.index, len(steps))
            if has_base and step.index < round((1 - repaint) * len(steps)):
                clean = known if held.float().mean() > 0.97 else torch.where(held, known, predict(latents, step).clean)
            else:
                clean = predict(latents, step).clean
                if step.index in agreements and step.index < len(steps) - 1 and len(views) > 1:
                    pictures = keep_base(model.decode(clean, rough=True).to(device))
                    behind = (_backdrop(pictures[0], views[0]) if backdrop is None else backdrop).lerp(pictures, halos)
                    agreed = blend.render(blend.texture(pictures, agreements[step.index])) + (1 - alphas) * behind
                    clean = model.encode(agreed.to(model.device), rough=True)
            history.append(from_clean(latents, clean, step.alpha))
            return history[-1]

        pictures = keep_base(model.decode(sample(noise, steps, estimate)).to(device))
        self.progress("More views" if extending else "Look", len(steps), len(steps))
        return pictures, Trajectory.of(steps, history)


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
