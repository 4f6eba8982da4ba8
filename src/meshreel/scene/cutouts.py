"""A scene's cut-outs as flat arrays, for kernels and for the look file."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.materials import Cutout, Wrap
from meshreel.scene.scene import SceneObject

WRAPS = get_args(Wrap)


def list_cutouts(objects: tuple[SceneObject, ...]) -> tuple[list[Cutout], NDArray[np.int32]]:
    """And each face's [F] among them, or -1."""
    numbers: dict[Cutout, int] = {}
    parts = [np.full(len(o.faces), -1, np.int32) for o in objects]
    for o, part in zip(objects, parts, strict=True):
        for slot, material in enumerate(o.materials):
            if material.cutout:
                part[o.faces_of(slot)] = numbers.setdefault(material.cutout, len(numbers))
    return list(numbers), np.concatenate(parts)


def pack_alphas(cutouts: list[Cutout]) -> tuple[NDArray[np.uint8], list[list[int]]]:
    """All their texels, each picture once. And for each: its first texel, its width and height, and its two wraps."""
    alphas = {id(cutout.alpha): cutout.alpha.ravel() for cutout in cutouts}
    firsts = dict(zip(alphas, np.cumsum([0, *map(len, alphas.values())]).tolist(), strict=False))
    rows = [[firsts[id(c.alpha)], *c.alpha.shape[::-1], *map(WRAPS.index, c.mapping.wrap)] for c in cutouts]
    return np.concatenate(list(alphas.values())), rows
