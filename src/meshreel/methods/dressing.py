"""A look, put on the objects of one scene."""

from collections.abc import Sequence

import torch
from torch import Tensor

from meshreel.geometry.images import from_bytes, resize
from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.texture import build_mipmaps, render_map
from meshreel.geometry.view import View
from meshreel.methods.appearance import Appearance
from meshreel.scene.binding import matching_faces
from meshreel.scene.scene import SceneObject


class Dressing:
    def __init__(self, objects: Sequence[SceneObject], appearance: Appearance, device: torch.device) -> None:
        self.appearance = appearance
        self._faces = torch.from_numpy(matching_faces(objects, appearance.objects)).to(device)
        self.uvs = torch.tensor(appearance.atlas.uvs, device=device)[self._faces] * (self._faces >= 0)[:, None, None]
        self._mipmaps = build_mipmaps(from_bytes(appearance.texture, device))
        self._backdrop = from_bytes(appearance.backdrop, device)

    def in_look(self, points: SurfacePoints) -> tuple[SurfacePoints, Tensor]:
        """The same points on the look's own meshes, and which of them [P] are there at all."""
        faces = self._faces[points.faces]
        return SurfacePoints(faces.clamp(min=0), points.weights), faces >= 0

    def static(self, view: View) -> Tensor:  # [3, H, W]
        """The texture's render over the backdrop."""
        return render_map(view, self.uvs, self.appearance.atlas.size)(self._mipmaps, resize(self._backdrop, view.size))
