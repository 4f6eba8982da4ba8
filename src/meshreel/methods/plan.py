"""Stage 2's plan: all that geometry says about a frame. It needs no network, and no other frame."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from meshreel.diffusion.attention import Correspondence
from meshreel.diffusion.devices import geometry_device
from meshreel.diffusion.model import Model
from meshreel.geometry.depth import depth_image
from meshreel.geometry.images import from_bytes, resize
from meshreel.geometry.noise import surface_noise
from meshreel.geometry.quality import view_quality, view_scale
from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.sampling import bilinear
from meshreel.geometry.texture import TEXELS_PER_PIXEL, build_mipmaps, render_map
from meshreel.geometry.view import View, see
from meshreel.geometry.visibility import Sighting, sight
from meshreel.methods.appearance import Appearance
from meshreel.methods.selection import measure_content, pick_sources
from meshreel.scene.binding import matching_faces
from meshreel.scene.shot import Shot


@dataclass(frozen=True, eq=False)
class FramePlan:
    """At the plan's padded size, on the model's device."""

    view: View
    depth: Tensor  # [1, H, W]
    static: Tensor  # [3, H, W]: the texture's render over the backdrop
    noise: Tensor  # [C, h, w]
    picks: tuple[int, ...]
    correspondences: dict[int, Correspondence]  # by a U-Net level's token count


class Plan:
    def __init__(self, model: Model, shot: Shot, appearance: Appearance, seed: int) -> None:
        self._model, self._shot, self._seed, self._device = model, shot, seed, geometry_device(model.device)
        self.size = shot.size_for(model.native_size, model.vae_factor)
        # The model draws whole latent pixels, so the picture reaches a little further right and down.
        self._padded = (
            self.size[0] + -self.size[0] % model.vae_factor,
            self.size[1] + -self.size[1] % model.vae_factor,
        )
        self._levels, self._source_levels = model.level_sizes(self._padded), model.level_sizes(appearance.source_size)

        self._look_faces = torch.from_numpy(matching_faces(shot.scene.objects, appearance.objects)).to(self._device)
        look_uvs = torch.tensor(appearance.atlas.uvs, device=self._device)
        self._uvs = look_uvs[self._look_faces] * (self._look_faces >= 0)[:, None, None]
        self._texture_size = appearance.atlas.size
        self._mipmaps = build_mipmaps(from_bytes(appearance.texture, self._device))
        self._backdrop = resize(from_bytes(appearance.backdrop, self._device), self._padded)

        self.sources = [see(source, appearance.source_size, self._device) for source in appearance.sources]
        grid = self._source_levels[0]
        self._contents = [measure_content(view, look_uvs, view.cells(grid)[1], grid) for view in self.sources]
        # The noise texture follows the shot's finest view, whichever of its frames are asked for.
        probes = (see(viewpoint, self._levels[0], self._device) for viewpoint in shot.spread(9))
        finest = max(view_scale(view_quality(view, self._uvs, view.fragments.points)) for view in probes)
        finest = finest or max(content.scale for content in self._contents) / model.vae_factor
        self._noise_resolution = math.ceil(TEXELS_PER_PIXEL * finest)

    def frame(self, number: int) -> FramePlan:
        viewpoint = self._shot.viewpoint(number)
        view = see(
            replace(viewpoint, camera=viewpoint.camera.extended(self.size, self._padded)), self._padded, self._device
        )
        noise = surface_noise(
            str(self._seed), view, self._uvs, self._noise_resolution, self._levels[0], self._model.latent_channels
        )
        static = render_map(view, self._uvs, self._texture_size)(self._mipmaps, self._backdrop)

        # Each source is asked once about the cells of all levels, of which the finest come first.
        cells, levels = zip(*(view.cells(level) for level in self._levels), strict=True)
        faces = self._look_faces[torch.cat([points.faces for points in levels])]
        in_look = SurfacePoints(faces.clamp(min=0), torch.cat([points.weights for points in levels]))
        sightings = [sight(source, in_look) for source in self.sources]
        seen = torch.stack([sighting.visible for sighting in sightings]) & (faces >= 0)
        content = measure_content(view, self._uvs, levels[0], self._levels[0])
        picks = pick_sources(content, self._contents, seen[:, : len(cells[0])].cpu().numpy())
        correspondences = (
            self._correspond(cells, [sightings[pick] for pick in picks], seen[list(picks)]) if picks else {}
        )
        depth, static, noise = (image.to(self._model.device) for image in (depth_image(view), static, noise))
        return FramePlan(view, depth, static, noise, picks, correspondences)

    def _correspond(
        self, cells: tuple[Tensor, ...], sightings: list[Sighting], seen: Tensor
    ) -> dict[int, Correspondence]:
        """Each token averages every picked source that sees its surface point (eq. 5.7), sampled at that point."""
        shares, start = seen / seen.sum(0).clamp(min=1), 0
        result: dict[int, Correspondence] = {}
        for covered, level, source_level in zip(cells, self._levels, self._source_levels, strict=True):
            rows, start = slice(start, start + len(covered)), start + len(covered)
            taps = [bilinear(sighting.places[rows], covered.new_tensor(source_level)) for sighting in sightings]
            tokens = torch.cat([tap.index + k * math.prod(source_level) for k, tap in enumerate(taps)], dim=1)
            weights = torch.cat([tap.weights * shares[k, rows, None] for k, tap in enumerate(taps)], dim=1)
            whole = (
                part.new_zeros(math.prod(level), part.shape[1]).index_copy_(0, covered, part)
                for part in (tokens, weights)
            )
            result.setdefault(math.prod(level), Correspondence(*(part.to(self._model.device) for part in whole)))
        return result
