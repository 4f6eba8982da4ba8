"""Looks, put on the objects of one scene."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from meshreel.geometry.images import from_bytes
from meshreel.geometry.raster import SurfacePoints
from meshreel.geometry.texture import build_mipmaps, texel_taps
from meshreel.geometry.view import View
from meshreel.methods.appearance import Appearance, Guide
from meshreel.scene.arrays import Ints
from meshreel.scene.binding import assign_faces
from meshreel.scene.scene import SceneObject


class Dressing:
    """One look, on the faces that take it."""

    def __init__(self, appearance: Appearance, faces: Ints, device: torch.device) -> None:
        """`faces` [F] gives each of the scene's faces among the look's, or -1."""
        self.appearance, self.faces = appearance, torch.from_numpy(faces).to(device)
        self.uvs = torch.tensor(appearance.atlas.uvs, device=device)[self.faces] * (self.faces >= 0)[:, None, None]
        self.mipmaps = build_mipmaps(from_bytes(appearance.texture, device))

    def in_look(self, points: SurfacePoints) -> tuple[SurfacePoints, Tensor]:
        """The same points on the look's own meshes, and which of them [P] are there at all."""
        faces = self.faces[points.faces]
        return SurfacePoints(faces.clamp(min=0), points.weights), faces >= 0


class Wardrobe:
    def __init__(self, objects: Sequence[SceneObject], appearances: Sequence[Appearance], device: torch.device) -> None:
        faces = assign_faces(objects, [appearance.objects for appearance in appearances])
        self.dressings = [Dressing(a, own, device) for a, own in zip(appearances, faces, strict=True)]
        self._source_area = max(math.prod(appearance.source_size) for appearance in appearances)
        # Side by side, so that each look has noise of its own. The scene orders them, and not the user.
        firsts = [np.append(own >= 0, True).argmax() for own in faces]
        slots = np.argsort(np.argsort(firsts)).tolist()
        shifts = (torch.tensor([slot % 4, slot // 4], device=device) for slot in slots)
        parts = [
            (d.uvs + shift) * (d.faces >= 0)[:, None, None] for d, shift in zip(self.dressings, shifts, strict=True)
        ]
        self.uvs = torch.stack(parts).sum(0)

    def paint(self, view: View) -> Tensor:  # [3, H, W]
        """The textures' render, premultiplied by the view's alpha."""

        def shade(points: SurfacePoints, samples_per_pixel: int) -> Tensor:
            colours = points.weights.new_full((len(points), 3), 0.5)
            for dressing in self.dressings:
                rows = (dressing.faces[points.faces] >= 0).nonzero().squeeze(1)
                taps = texel_taps(view, dressing.uvs, dressing.appearance.atlas.size, points[rows], samples_per_pixel)
                colours.index_copy_(0, rows, taps(dressing.mipmaps))
            return colours

        return view.shade(shade, smooth=view.size[0] * view.size[1] > 2 * self._source_area)

    def script(self, guide: Guide, own_prompts: Sequence[str]) -> tuple[Guide, Tensor]:
        """`guide` with every look's words as its parts, and each face's [F] among them."""
        prompts, parts = {guide.prompt: 0}, torch.zeros_like(self.dressings[0].faces)
        for dressing, prompt in zip(self.dressings, own_prompts, strict=True):
            appearance, worn = dressing.appearance, dressing.faces >= 0
            own = appearance.face_parts[dressing.faces[worn].cpu().numpy()]
            texts, numbers = (prompt, *appearance.guide.parts), np.zeros(len(appearance.guide.parts) + 1, np.int64)
            for part in np.unique(own):
                numbers[part] = prompts.setdefault(texts[part], len(prompts))
            parts[worn] = torch.from_numpy(numbers[own]).to(parts.device)
        if len(prompts) == 2 and parts.all():  # no face has the main prompt, and one part has them all
            return replace(guide, prompt=list(prompts)[1], parts=()), 0 * parts
        return replace(guide, parts=tuple(prompts)[1:]), parts
