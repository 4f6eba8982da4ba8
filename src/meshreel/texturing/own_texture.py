"""The colours and textures that a scene's meshes came with, moved into our atlas."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from meshreel.geometry.atlas import Atlas
from meshreel.geometry.bake import fill_index, find_texels
from meshreel.geometry.sampling import sample_at
from meshreel.geometry.tensors import from_bytes, resize
from meshreel.scene.scene import Material, SceneObject

GAMMA = 2.2


def own_texture(
    objects: Sequence[SceneObject], atlas: Atlas, image_of: Callable[[Material], NDArray[np.uint8] | None]
) -> Tensor:  # [3, H, W]
    texels = find_texels(torch.tensor(atlas.uvs), atlas.size)
    points, colours, start = texels.points, torch.full((len(texels.points), 3), 0.8), 0
    order = points.faces.argsort()
    ends = torch.searchsorted(points.faces[order], torch.tensor(np.cumsum([len(o.faces) for o in objects])))
    for o, rows in zip(objects, order.tensor_split(ends[:-1]), strict=True):
        own, start = type(points)(points.faces[rows] - start, points.weights[rows]), start + len(o.faces)
        slots = torch.zeros_like(rows) if o.face_materials is None else torch.from_numpy(o.face_materials)[own.faces]
        for slot, material in enumerate(o.materials or [Material("")]):
            chosen, colour = slots == slot, torch.tensor(material.colour[:3]).float().clamp(0, 1) ** (1 / GAMMA)
            if o.uvs is not None and chosen.any() and (pixels := image_of(material)) is not None:
                image = from_bytes(pixels, colour.device)
                # Finer detail than the atlas can hold would only alias.
                size = (min(image.shape[2], 2 * max(atlas.size)), min(image.shape[1], 2 * max(atlas.size)))
                coordinates = own[chosen].interpolate(torch.from_numpy(o.uvs)) % 1
                colour = colour * sample_at(resize(image, size), coordinates[None])[:, 0].T
            colours[rows[chosen]] = colour
    return colours[fill_index(texels, torch.ones(len(colours), dtype=torch.bool), colours)].permute(2, 0, 1)
