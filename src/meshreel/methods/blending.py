"""Pictures from several views at once, blended into one texture."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.errors import MeshreelError
from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import BakeMap, bake_map, fill_index, find_texels
from meshreel.geometry.images import resize
from meshreel.geometry.quality import view_quality
from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.texture import build_mipmaps, render_map
from meshreel.geometry.view import View, gather_corners
from meshreel.geometry.visibility import sight
from meshreel.methods.canvas import BETTER

# A view's say fades over this share of its side towards its border, so that a close view leaves no outline.
BORDER = 0.08


class Blend:
    """`base` is a texture to paint over. What `earlier` views saw of it changes only where `views` see it better."""

    def __init__(
        self, views: Sequence[View], atlas: Atlas, base: Tensor | None = None, earlier: Sequence[View] = ()
    ) -> None:
        first, device = [*earlier, *views][0], views[0].corners.device
        self.uvs = torch.tensor(atlas.uvs, device=device)
        texels = find_texels(self.uvs, atlas.size)
        self._bakes, resolutions = zip(*(self._look(view, texels.points) for view in views), strict=True)
        best, old = self._best(self._bakes, resolutions, texels.points), torch.zeros(len(texels.points), device=device)
        for bake, resolution in (self._look(view, texels.points) for view in earlier):
            old[bake.texels] = torch.maximum(old[bake.texels], resolution)
        seen = (best > 0) | (old > 0)
        if not seen.any():
            raise MeshreelError("No source view sees any surface. Aim the --sources cameras at the meshes.")
        self._shares = [own / best[bake.texels] for bake, own in zip(self._bakes, resolutions, strict=True)]
        self._new = (2 * (best / (BETTER * old)).nan_to_num(0) - 2).clamp(0, 1)[:, None]
        self._base = None if base is None else resize(base, atlas.size).flatten(1).T[texels.pixels]
        assert first.pose
        centred = torch.from_numpy(first.pose.vertices - first.pose.vertices.mean(0)).float().to(device)
        # A texture that the user brought is right even where no view sees it.
        sound = seen | (base is not None and not earlier)
        faces = torch.from_numpy(first.pose.all_faces).to(device)
        self._fill = fill_index(texels, sound, texels.points.interpolate(gather_corners(centred, faces)))
        self._renders = [render_map(view, self.uvs, atlas.size) for view in views]
        # For each view: where the base is settled [1, H, W], and how many of its pixels one of the base's spans there.
        settled = (sound & (old > 0 if earlier else base is not None)).float()[:, None]
        self.settled = self.render(self._spread(settled))
        ratios = [
            (own / old[bake.texels])[old[bake.texels] > 0] for bake, own in zip(self._bakes, resolutions, strict=True)
        ]
        self.magnifications = [float(ratio.median().sqrt()) if len(ratio) else 1.0 for ratio in ratios]

    def base(self) -> Tensor:  # [3, H, W]
        assert self._base is not None
        return self._spread(self._base)

    def texture(self, pictures: Tensor, contrast: float) -> Tensor:  # [V, 3, h, w] -> [3, H, W]
        """Each view's say is its resolution, as a share of the best view's, to the power of `contrast`."""
        sums = self._new.new_zeros(len(self._new), 4)
        for bake, shares, picture in zip(self._bakes, self._shares, pictures.to(sums.device), strict=True):
            weights = (shares**contrast)[:, None]
            sums.index_add_(0, bake.texels, torch.cat([weights * bake(picture), weights], dim=1))
        colours = sums[:, :3] / sums[:, 3:].clamp(min=1e-12)
        return self._spread(colours if self._base is None else self._base.lerp(colours, self._new))

    def render(self, texture: Tensor) -> Tensor:  # [V, 3, h, w], premultiplied
        mipmaps = build_mipmaps(texture)
        return torch.stack([render(mipmaps, mipmaps.new_zeros(())) for render in self._renders])

    def _spread(self, colours: Tensor) -> Tensor:  # [T, C] -> [C, H, W]
        return colours.index_select(0, self._fill.flatten()).T.unflatten(1, self._fill.shape)

    def _look(self, view: View, texels: SurfacePoints) -> tuple[BakeMap, Tensor]:
        """A view's bake, and its pixels per unit of UV area at each of those texels."""
        bake = bake_map(view, texels)
        places = sight(view, texels[bake.texels]).places
        border = (torch.minimum(places, 1 - places).amin(1) / BORDER).clamp(0.05, 1)
        return bake, border / -view_quality(view, self.uvs, texels[bake.texels]).clamp(max=-1e-30)

    @staticmethod
    def _best(bakes: Sequence[BakeMap], resolutions: Sequence[Tensor], texels: SurfacePoints) -> Tensor:
        rows, values = torch.cat([bake.texels for bake in bakes]), torch.cat(list(resolutions))
        return values.new_zeros(len(texels)).scatter_reduce_(0, rows, values, "amax")
