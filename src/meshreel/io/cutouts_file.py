"""A look's cut-outs, as they stand in its file. Its source views show leaves, and must not come back as cards."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.cutouts import WRAPS, list_cutouts, pack_alphas
from meshreel.scene.materials import Cutout, Material, TextureMapping
from meshreel.scene.scene import SceneObject

TENSORS: dict[str, tuple[str, tuple[str | int, ...]]] = {
    "cutout.texels": ("uint8", ("cut-out texels",)),
    "cutout.pictures": ("int64", ("cut-outs", 5)),
    "cutout.cutoffs": ("float64", ("cut-outs",)),
    "cutout.faces": ("int32", ("faces",)),
    "cutout.uvs": ("float32", ("faces", 3, 2)),
}


def cutout_arrays(objects: tuple[SceneObject, ...]) -> dict[str, Any]:
    cutouts, faces = list_cutouts(objects)
    if not cutouts:
        return {}
    texels, pictures = pack_alphas(cutouts)
    uvs = np.concatenate([o.cutout_uvs for o in objects])
    return dict(zip(TENSORS, (texels, pictures, [cutout.cutoff for cutout in cutouts], faces, uvs), strict=True))


def with_cutouts(objects: tuple[SceneObject, ...], tensors: Mapping[str, NDArray[Any]]) -> tuple[SceneObject, ...]:
    if "cutout.faces" not in tensors:
        return objects
    texels, pictures, cutoffs, faces, uvs = (tensors[name] for name in TENSORS)
    if pictures.min() < 0 or pictures[:, 1:3].min() < 1 or faces.min() < -1:
        raise ValueError("its cut-outs do not match its faces")
    alphas: dict[tuple[int, ...], NDArray[np.uint8]] = {}
    materials = [Material("")]
    for (first, width, height, across, down), cutoff in zip(pictures.tolist(), cutoffs.tolist(), strict=True):
        alpha = alphas.setdefault((first, width, height), texels[first : first + width * height].reshape(height, width))
        materials.append(Material("", cutout=Cutout(alpha, cutoff, TextureMapping(wrap=(WRAPS[across], WRAPS[down])))))

    def cut(o: SceneObject, numbers: NDArray[np.int32], own_uvs: NDArray[np.float32]) -> SceneObject:
        used, slots = np.unique(numbers, return_inverse=True)
        return replace(o, uvs=own_uvs, materials=tuple(materials[number + 1] for number in used), face_materials=slots)

    ends = np.cumsum([len(o.faces) for o in objects])[:-1]
    return tuple(map(cut, objects, np.split(faces, ends), np.split(uvs, ends)))
