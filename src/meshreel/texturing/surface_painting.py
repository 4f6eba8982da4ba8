"""Paints surfaces, each in an atlas of its own, and adds their views to a look."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.config.prompt import Prompt
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.fragments import render_texture
from meshreel.geometry.gbuffer import rasterise
from meshreel.geometry.tensors import alpha_of, dilate, from_bytes, to_bytes
from meshreel.geometry.texture import bind_pixels
from meshreel.progress import Progress, silent
from meshreel.scene.arrays import Bools
from meshreel.scene.scene import Viewpoint
from meshreel.texturing.blending import Blend
from meshreel.texturing.conditioning import Conditioner
from meshreel.texturing.growing_texture import GrowingTexture
from meshreel.texturing.illustrator import Illustrator
from meshreel.texturing.inpainting import Inpainter, LatentInpainter
from meshreel.texturing.look import Look, Trajectory
from meshreel.texturing.multiview import Ring
from meshreel.texturing.painting import Painter
from meshreel.texturing.patches import Patch
from meshreel.texturing.placement import Views, lay_out, ring_density
from meshreel.texturing.redrawing import Redrawer
from meshreel.texturing.source_views import SourceView
from meshreel.texturing.surface_view import SurfaceView
from meshreel.texturing.surfaces import Surface
from meshreel.texturing.turnaround import MOST_VIEWS, SheetLayout, paint_sheet

# A closed model is taken to have this many latent pixels along its side.
USUAL_LATENT_SIDE = 64

# The texture to start from, in an atlas.
Base = Callable[[Atlas], Tensor]


@dataclass(frozen=True, eq=False)
class Source:
    viewpoint: Viewpoint
    side: str
    region: int
    trajectory: Trajectory


@dataclass(frozen=True, eq=False)
class Painted:
    patch: Patch
    sources: Sequence[Source]
    backdrop: Tensor | None


class Tally:
    """Reports the work of several surfaces as one task, which ends once."""

    def __init__(self, progress: Progress, task: str, total: int) -> None:
        self._progress = progress
        self._task = task
        self._total = max(1, total)
        self._start = 0

    def share(self, size: int) -> Progress:
        start = self._start
        self._start += size
        return lambda _, done, total: self._progress(
            self._task, min(start + size * done // max(1, total), self._total - 1), self._total
        )

    def end(self) -> None:
        self._progress(self._task, self._total, self._total)


def paint_surfaces(
    painter: Painter, prompt: Prompt, surfaces: Sequence[Surface], placed: Sequence[Views], base: Base | None = None
) -> list[Painted]:
    """From nothing, or over a `base`. `prompt` has every region's text."""
    side = painter.model.native_size
    tally = Tally(painter.progress, "Unwrapping", sum(len(surface.faces) for surface in surfaces))
    densities = [ring_density(surface, views.ring, side) for surface, views in zip(surfaces, placed, strict=True)]
    layouts = []
    for surface, views, density in zip(surfaces, placed, densities, strict=True):
        atlas = lay_out(surface, density, views.further, side, tally.share(len(surface.faces)))
        layouts.append((atlas.uvs[surface.faces], atlas.size))
    tally.end()
    tally = Tally(painter.progress, "Look", sum(map(len, placed)))
    paint = _draw_surface if isinstance(painter.model, Illustrator) else _paint_surface
    painted = []
    for surface, views, density, (uvs, size) in zip(surfaces, placed, densities, layouts, strict=True):
        atlas = Patch(surface.faces, uvs, np.empty((*size[::-1], 0), np.uint8)).atlas(len(surface.owns))
        own = replace(painter, progress=tally.share(len(views)))
        # The ring's noise follows its atlas, which therefore must not follow the frame's size.
        is_final = base is not None or not (views.ring and views.further)
        first_atlas = atlas if is_final else lay_out(surface, density, (), side, silent)
        painted.append(paint(own, one_text(prompt, surface.region), surface, views, first_atlas, atlas, base))
    tally.end()
    return painted


def one_text(prompt: Prompt, region: int) -> Prompt:
    return replace(prompt, text=prompt.texts[region], regional_texts=())


def view_of(painter: Painter, viewpoint: Viewpoint, owns: Bools, region: int) -> SurfaceView:
    (gbuffer,) = painter.rasterise([viewpoint])
    model = painter.model
    cell = max(2, model.native_size // USUAL_LATENT_SIDE) if isinstance(model, Illustrator) else model.vae_factor
    return SurfaceView(gbuffer, torch.from_numpy(owns).to(gbuffer.tensor_device), cell if region > 0 else 0)


def _draw_surface(
    painter: Painter,
    prompt: Prompt,
    surface: Surface,
    views: Views,
    ring_atlas: Atlas,
    atlas: Atlas,
    base: Base | None,
) -> Painted:
    """With a closed model. Each view of the ring is a source, whether or not it needs a picture of its own."""
    assert isinstance(painter.model, Illustrator)
    texture = None if base is None else base(ring_atlas)
    ring = [view_of(painter, viewpoint, surface.owns, surface.region) for viewpoint in views.ring]
    small, backdrop, sheet = [], None, None
    if ring:
        painter.progress("Look", 0, len(views))
        layout = SheetLayout.of([alpha_of(view.gbuffer) for view in ring[:MOST_VIEWS]], painter.model.vae_factor)
        size = layout.view_side, layout.view_side
        small = [replace(ring[n], gbuffer=rasterise(view, size)) for n, view in enumerate(views.ring[:MOST_VIEWS])]
        blend = Blend(small, ring_atlas, surface.layout_pose, texture)
        texture, backdrop, sheet = paint_sheet(painter, prompt, layout, small, views.sides[:MOST_VIEWS], blend, texture)
        if ring_atlas is not atlas:
            texture = Patch(surface.faces, ring_atlas.uvs[surface.faces], to_bytes(texture)).resampled(atlas)
    growing = GrowingTexture(atlas, painter.texturing.better, painter.model.geometry_device, texture)
    for view in small:
        growing.count(view)
    repaint = 1 if base is None else painter.config.repaint
    redrawer = Redrawer(painter, prompt, growing, "", backdrop, len(small), repaint, model=painter.model, first=sheet)
    sources = []
    for number, (viewpoint, side, view) in enumerate(zip(views.ring, views.sides, ring, strict=True)):
        redrawer.side = side
        redrawer.paint(view)
        sources.append(Source(viewpoint, side, surface.region, Trajectory.none()))
        painter.progress("Look", number + 1, len(views))
    redrawer.side = views.further_side
    sources += paint_further(redrawer, surface, views.further if repaint else views.further[: not ring], len(ring))
    patch = Patch(surface.faces, atlas.uvs[surface.faces], to_bytes(growing.finished(surface.layout_pose)))
    return Painted(patch, sources, redrawer.backdrop)


def _paint_surface(
    painter: Painter,
    prompt: Prompt,
    surface: Surface,
    views: Views,
    ring_atlas: Atlas,
    atlas: Atlas,
    base: Base | None,
) -> Painted:
    model, owns = painter.denoiser, surface.owns
    texture = None if base is None else base(ring_atlas).to(model.geometry_device)
    repaint = 1 if base is None else painter.config.repaint
    further = views.further if repaint else views.further[: not views.ring]
    ring = [view_of(painter, viewpoint, owns, surface.region) for viewpoint in views.ring]
    sources, first, backdrop = [], None, None
    if ring:
        conditioner = Conditioner(model, prompt, sides=views.sides)
        conditioning = conditioner.for_depths(torch.stack([view.depth for view in ring]), views.sides)
        blend = Blend(ring, ring_atlas, surface.layout_pose, texture)
        own = replace(painter, progress=Tally(painter.progress, "", len(views)).share(len(ring)))
        texture, backdrop, trajectory = Ring(own, ring, blend, conditioning, texture).paint()
        for number, (viewpoint, side) in enumerate(zip(views.ring, views.sides, strict=True)):
            sources.append(Source(viewpoint, side, surface.region, trajectory[[number]]))
        patch = Patch(surface.faces, ring_atlas.uvs[surface.faces], to_bytes(texture))
        if not further:
            return Painted(patch, sources, backdrop)
        texture = texture if ring_atlas is atlas else patch.resampled(atlas)
        first = SourceView(model, ring[0].gbuffer, trajectory[[0]], prompt, views.sides[0])
    growing = GrowingTexture(atlas, painter.texturing.better, model.geometry_device, texture)
    for view in ring:
        growing.count(view)
    inpainter = LatentInpainter(painter, prompt, growing, views.further_side, backdrop, len(ring), repaint, first=first)
    sources += paint_further(inpainter, surface, further, len(ring))
    patch = Patch(surface.faces, atlas.uvs[surface.faces], to_bytes(growing.finished(surface.layout_pose)))
    return Painted(patch, sources, inpainter.backdrop)


def paint_further(inpainter: Inpainter, surface: Surface, views: Sequence[Viewpoint], done: int = 0) -> list[Source]:
    """`done` views count as progress already."""
    sources, owns, painter = [], surface.owns, inpainter.painter
    for number, viewpoint in enumerate(views, done):
        painter.progress("Look", number, done + len(views))
        if trajectory := inpainter.paint(view_of(painter, viewpoint, owns, surface.region)):
            sources.append(Source(viewpoint, inpainter.side, surface.region, trajectory))
    return sources


def sources_of(look: Look) -> list[Source]:
    columns = zip(look.sources, look.sides, look.regions_painted, strict=True)
    return [Source(*row, look.trajectory[[number]]) for number, row in enumerate(columns)]


def with_sources(look: Look, sources: Sequence[Source]) -> Look:
    return replace(
        look,
        sources=tuple(source.viewpoint for source in sources),
        sides=tuple(source.side for source in sources),
        source_regions=tuple(source.region for source in sources),
        trajectory=Trajectory.joined([source.trajectory for source in sources]),
    )


def with_latents_matched(painter: Painter, look: Look, start: int, repainted: Bools | None = None) -> Look:
    """So that stage 2 takes no wrong colour from a view, its clean latents are made to show the texture.

    In the views from `start` on, that is wherever they drew other surfaces in their own words. In those before, it is
    on the `repainted` faces.
    """
    if not look.has_latents:
        return look
    model, clean, textures = painter.denoiser, look.trajectory.clean.copy(), None
    backdrop = from_bytes(look.backdrop, model.geometry_device)
    for number, (viewpoint, region) in enumerate(zip(look.sources, look.regions_painted, strict=True)):
        if number >= start:
            view = view_of(painter, viewpoint, look.face_regions == region, region)
            wrong = view.others
        elif repainted is not None:
            view = view_of(painter, viewpoint, repainted, 0)
            wrong = view.own_alpha > 0
        else:
            continue
        if wrong.any():
            textures = textures or bind_pixels([look.texture], look.atlas.uvs, view.gbuffer.device)
            picture = render_texture(view.gbuffer, textures) + (1 - alpha_of(view.gbuffer)) * backdrop
            cells = dilate(F.max_pool2d(wrong.float(), model.vae_factor), 1).cpu().numpy() > 0
            right = model.encode(picture[None].to(model.device))[0].cpu().numpy()
            clean[:, number] = np.where(cells, right, clean[:, number])
    return replace(look, trajectory=replace(look.trajectory, clean=clean))
