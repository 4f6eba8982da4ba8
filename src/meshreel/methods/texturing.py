"""Stage 1: TexGen with quality-based writes (section 5.2 of the thesis)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from meshreel.diffusion.attention import Injector, Recorder
from meshreel.diffusion.ddim import Estimate, Step, from_clean, sample
from meshreel.diffusion.devices import geometry_device
from meshreel.diffusion.model import Model
from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas, unwrap
from meshreel.geometry.bake import BakeMap, bake_map, fill_index, find_texels
from meshreel.geometry.depth import depth_image
from meshreel.geometry.images import fill_holes, surroundings, to_bytes
from meshreel.geometry.noise import screen_noise
from meshreel.geometry.quality import view_quality
from meshreel.geometry.raster import Size
from meshreel.geometry.texture import RenderMap, build_mipmaps, render_map
from meshreel.geometry.view import View, gather_corners, see
from meshreel.geometry.visibility import sight
from meshreel.methods.appearance import Appearance, Guide, Trajectory
from meshreel.methods.placement import frame_heights_per_unit
from meshreel.progress import Progress
from meshreel.scene.scene import Viewpoint

TEXELS_PER_PIXEL = 1.4
# The surface has at most as many texels as this many source views have pixels: about 4096 on a side for SD 1.5.
MOST_TEXTURE_PICTURES = 36
# A view overwrites a texel only if it sees it this many times better, in area, than every earlier view.
BETTER = 1.5
# How far past the silhouette, as a share of the picture's side, a view keeps what the model drew there.
HALO = 1 / 32


@dataclass(frozen=True, eq=False)
class SourceMaps:
    render: RenderMap
    write: BakeMap  # W: what this view sees clearly better than every earlier view
    fresh: Tensor  # M, [1, h, w]: surface that no earlier view saw well
    halo: Tensor  # [1, H, W]


class Canvas:
    """The texture while it is painted, with the fixed maps between it and the source views."""

    def __init__(self, sources: Sequence[Viewpoint], views: Sequence[View], atlas: Atlas, latent_size: Size) -> None:
        device = views[0].corners.device
        uvs = torch.from_numpy(atlas.uvs).to(device)
        texels = find_texels(uvs, atlas.size)
        best = torch.full((len(texels.points),), -math.inf, device=device)
        self.maps: list[SourceMaps] = []
        for index, view in enumerate(views):
            bake = bake_map(view, texels.points)
            quality = view_quality(view, uvs, texels.points[bake.texels])
            better = BETTER * quality > best[bake.texels]
            best[bake.texels] = torch.maximum(best[bake.texels], quality)
            fresh = _fresh_cells(view, views[:index], latent_size)
            halo = surroundings(view.alpha, max(1, round(HALO * view.size[1])))
            self.maps.append(SourceMaps(render_map(view, uvs, atlas.size), bake[better], fresh, halo))
        if not best.isfinite().any():
            raise MeshreelError("No source view sees any surface. Aim the --sources cameras at the meshes.")
        pose = sources[0].pose
        centred = torch.from_numpy(pose.vertices - pose.vertices.mean(0)).float().to(device)
        self._fill = fill_index(
            texels, best.isfinite(), texels.points.interpolate(gather_corners(centred, views[0].faces))
        )
        self._colours = torch.full((len(best), 3), 0.5, device=device)
        self._pictures: dict[int, Tensor] = {}
        self._mipmaps: Tensor | None = None
        self.backdrop = torch.full((3, *views[0].alpha.shape[1:]), 0.5, device=device)

    @property
    def texture(self) -> Tensor:  # [3, H, W]
        return self._colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def write(self, index: int, picture: Tensor) -> None:  # [3, H, W]
        maps, picture = self.maps[index], picture.to(self._colours.device)
        colours = maps.write(picture)
        if not self._pictures and len(colours):  # surface still to be painted starts in the subject's mean colour
            self._colours[:] = colours.mean(0)
        self._colours[maps.write.texels] = colours
        self._pictures[index], self._mipmaps = picture, None
        if index == 0:
            self.backdrop = fill_holes(picture, 1 - maps.halo)

    def render(self, index: int) -> Tensor:  # [3, H, W]
        """Over the first view's background, so that all views agree on it, but with this view's own halo."""
        if self._mipmaps is None:
            self._mipmaps = build_mipmaps(self.texture)
        maps = self.maps[index]
        return maps.render(self._mipmaps, self.backdrop.lerp(self._pictures.get(index, self.backdrop), maps.halo))


def _fresh_cells(view: View, earlier: Sequence[View], size: Size) -> Tensor:  # [1, h, w]
    """A glimpse at a slant does not count as seeing: forcing its smeared texels on this view would spread them."""
    cells, points = view.cells(size)
    facing = sight(view, points).facing
    fresh = torch.zeros(size[0] * size[1], dtype=torch.bool, device=cells.device).index_fill_(0, cells, True)
    for other in earlier:
        sighting = sight(other, points)
        fresh[cells[sighting.visible & (BETTER * sighting.facing >= facing)]] = False
    return fresh.view(1, size[1], size[0])


def make_appearance(
    model: Model,
    sources: Sequence[Viewpoint],
    guide: Guide,
    steps: Sequence[Step],
    seed: int,
    batch_size: int,
    progress: Progress,
) -> Appearance:
    size = (model.native_size, model.native_size)
    latent_size = model.level_sizes(size)[0]
    progress("Unwrapping", 0, 2)
    poses = list(dict.fromkeys(source.pose for source in sources))
    density = TEXELS_PER_PIXEL * size[1] * max(map(frame_heights_per_unit, sources))
    atlas = unwrap(poses, density, MOST_TEXTURE_PICTURES * size[0] * size[1])
    progress("Unwrapping", 1, 2)
    views = [see(source, size, geometry_device(model.device)) for source in sources]
    canvas = Canvas(sources, views, atlas, latent_size)
    progress("Unwrapping", 2, 2)

    text = model.embed(guide.prompt, guide.negative, guide.guidance)
    depths = torch.stack([depth_image(view) for view in views]).to(model.device)
    conditioning = model.condition(text, depths, guide.guidance, guide.depth_strength)
    history: list[Estimate] = []

    def noise(purpose: str, index: int) -> Tensor:
        return screen_noise(f"{seed} {purpose} {index}", latent_size, model.latent_channels, model.device)[None]

    def encode(indices: Sequence[int]) -> Tensor:
        return model.encode(torch.stack([canvas.render(index) for index in indices]).to(model.device))

    def sweep(latents: Tensor, step: Step) -> tuple[Tensor, Estimate]:
        """Paint view after view. Returns the latents as the texture changed them, and the first view's estimate."""
        latents, recorder = latents.clone(), Recorder()
        first = model.predict(latents[:1], step, conditioning[:1], recorder)
        canvas.write(0, model.decode(first.clean)[0])
        for index in range(1, len(views)):
            progress("Look", step.index * len(views) + index, len(steps) * len(views))
            one = slice(index, index + 1)
            known = Estimate(encode([index]), noise(f"step {step.index}", index)).at(step.alpha)
            latents[one] = torch.where(canvas.maps[index].fresh.to(model.device), latents[one], known)
            estimate = model.predict(latents[one], step, conditioning[one], Injector({0: recorder.features}, [(0,)]))
            canvas.write(index, model.decode(estimate.clean)[0])
        return latents, first

    def estimate(latents: Tensor, step: Step) -> Estimate:
        latents, first = sweep(latents, step)
        # The model's own estimate gives way to the texture's. Whichever has no share is not computed.
        share = step.index / (len(steps) - 1) if len(steps) > 1 else 1.0
        shares = []
        if share < 1:
            batches = [slice(start, start + batch_size) for start in range(1, len(views), batch_size)]
            own = [first, *(model.predict(latents[batch], step, conditioning[batch]) for batch in batches)]
            shares.append(Estimate(torch.cat([part.clean for part in own]), torch.cat([part.noise for part in own])))
        if share > 0:
            shares.append(from_clean(latents, encode(range(len(views))), step.alpha))
        history.append(shares[0].lerp(shares[-1], share))
        progress("Look", (step.index + 1) * len(views), len(steps) * len(views))
        return history[-1]

    progress("Look", 0, len(steps) * len(views))
    sample(torch.cat([noise("source", index) for index in range(len(views))]), steps, estimate)
    trajectory = Trajectory(
        alphas=np.array([step.alpha for step in steps]),
        clean=torch.stack([past.clean for past in history]).half().cpu().numpy(),
        noise=torch.stack([past.noise for past in history]).half().cpu().numpy(),
    )
    return Appearance(guide, atlas, to_bytes(canvas.texture), to_bytes(canvas.backdrop), tuple(sources), trajectory)
