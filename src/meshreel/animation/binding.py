"""Binds looks to the faces of one scene."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.config.prompt import Prompt
from meshreel.geometry.gbuffer import GBuffer
from meshreel.geometry.kernels import Image
from meshreel.geometry.texture import bind_pixels, shade, textures_of_faces
from meshreel.scene.arrays import Ints
from meshreel.scene.matching import assign_faces
from meshreel.scene.scene import SceneObject
from meshreel.texturing.look import Look


class LookBinding:
    def __init__(self, objects: Sequence[SceneObject], looks: Sequence[Look], device: str) -> None:
        assigned = zip(looks, assign_faces(objects, [look.objects for look in looks]), strict=True)
        # For each look in use, each of the scene's faces [F] among its own, or -1. The scene orders them, not the user.
        used = [(look, faces) for look, faces in assigned if (faces >= 0).any()]
        self.faces: dict[Look, Ints] = dict(sorted(used, key=lambda pair: int((pair[1] >= 0).argmax())))
        face_count = sum(len(o.faces) for o in objects)
        self.uvs = np.zeros((face_count, 3, 2), np.float32)  # in each face's own look
        self.parts = np.zeros(face_count, np.int64)  # equal for the faces that have one text of one look
        self.is_painted = np.zeros(face_count, bool)
        self._owners = np.full(face_count, -1)
        for index, (look, faces) in enumerate(self.faces.items()):
            self.uvs[faces >= 0] = look.atlas.uvs[faces[faces >= 0]]
            self.parts[faces >= 0] = self.parts.max() + 1 + look.face_regions[faces[faces >= 0]]
            self.is_painted[faces >= 0] = look.is_painted
            self._owners[faces >= 0] = index
        self.device = device
        self._source_area = max(math.prod(look.source_size) for look in looks)

    @cached_property
    def textures(self) -> Any:
        return bind_pixels([look.texture for look in self.faces], self.uvs, self.device, self._owners)

    def of_faces(self, rows: Ints) -> "LookBinding":
        """For a mesh of only these faces. It shares the texels."""
        part = copy.copy(self)
        part.faces = {look: faces[rows] for look, faces in self.faces.items() if (faces[rows] >= 0).any()}
        part.uvs = self.uvs[rows]
        part.parts = self.parts[rows]
        part.is_painted = self.is_painted[rows]
        part._owners = self._owners[rows]
        part.textures = textures_of_faces(self.textures, part.uvs, part._owners)
        return part

    @property
    def noise_uvs(self) -> NDArray[np.float32]:  # [F, 3, 2]
        """With the atlases side by side, so that each look has noise of its own."""
        rows, columns = np.divmod(self._owners.clip(0), 4)
        return self.uvs + np.stack([columns, rows], axis=1).astype(np.float32)[:, None]

    def is_magnified(self, gbuffer: GBuffer) -> bool:
        return math.prod(gbuffer.size) > 2 * self._source_area

    def shade(self, gbuffer: GBuffer) -> Image:
        return shade(gbuffer, self.textures, per_surface=self.is_magnified(gbuffer))

    def merged_prompt(self, prompt: Prompt, *, rewords: bool) -> tuple[Prompt, Ints]:
        """`prompt` with every look's texts as regional ones, and each face's [F] region among them."""
        regions = {prompt.text: 0}
        face_regions = np.zeros(len(self.uvs), np.int64)
        for look, faces in self.faces.items():
            texts = (prompt.text if rewords else look.prompt, *look.full_prompt.regional_texts)
            own = look.face_regions[faces[faces >= 0]]
            merged = np.zeros(len(texts), np.int64)
            for region in np.unique(own):
                merged[region] = regions.setdefault(texts[region], len(regions))
            face_regions[faces >= 0] = merged[own]
        if len(regions) == 2 and face_regions.all():  # no face has the main text, and one other has them all
            return replace(prompt, text=list(regions)[1], regional_texts=()), np.zeros_like(face_regions)
        return replace(prompt, regional_texts=tuple(regions)[1:]), face_regions

    def own_prompt(self, prompt: Prompt, *, rewords: bool) -> tuple[Prompt, Ints]:
        """Likewise, with only the texts that its faces have, in their order. Each text costs a pass of the model."""
        merged, regions = self.merged_prompt(prompt, rewords=rewords)
        used, firsts, rows = np.unique(regions, return_index=True, return_inverse=True)
        text, *others = (merged.texts[region] for region in used[firsts.argsort()])
        return replace(merged, text=text, regional_texts=tuple(others)), firsts.argsort().argsort()[rows]
