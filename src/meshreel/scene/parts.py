"""Which faces a user means by the name of an object, a material or a group."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.names import find_name
from meshreel.scene.scene import SceneObject


def label_faces(objects: Sequence[SceneObject], words: Mapping[str, str]) -> tuple[tuple[str, ...], NDArray[np.uint8]]:
    """The different texts, and for each face [F] its text's number from 1, or 0. A later name overrides an earlier."""
    names = [o.name for o in objects] + [material.name for o in objects for material in o.materials if material.name]
    names += [_family(o.name) for o in objects]
    groups = {group for o in objects for group in o.groups}.difference(names)  # an object or a material comes first
    names += sorted(groups)
    texts, labels = tuple(dict.fromkeys(words.values())), [np.zeros(len(o.faces), np.uint8) for o in objects]
    for typed, text in words.items():
        name = find_name(typed, list(dict.fromkeys(names)), "object or material")
        for o, own in zip(objects, labels, strict=True):
            if name in (o.name, _family(o.name)) or (name in groups and name in o.groups):
                own[:] = texts.index(text) + 1
            elif o.face_materials is not None:
                own[np.array([material.name == name for material in o.materials])[o.face_materials]] = (
                    texts.index(text) + 1
                )
    return texts, np.concatenate(labels)


def _family(name: str) -> str:
    """A name also means its numbered copies: Tree, Tree.001."""
    return re.sub(r"\.\d{3,}$", "", name)
