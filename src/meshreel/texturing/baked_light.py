"""The light that a model painted into a look, so that a frame's own can take its place.

Views from all round agree on little but light from above. So that is what is looked for: a brightness that grows with
how far up a surface faces, among the faces of one object that have the same words.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from meshreel.scene.matching import assign_faces
from meshreel.scene.scene import SceneObject
from meshreel.scene.shading import SRGB_OFFSET, SRGB_POWER
from meshreel.texturing.look import Look

# A top is at most e ** (2 * this) times as bright as an underside by light. More than that is paint.
STEEPEST = 0.6
# A prior against any light, in units of the variance of the normals' heights. A flat wall shows none.
PRIOR = 0.02


def baked_light(objects: Sequence[SceneObject], looks: Sequence[Look]) -> NDArray[np.float32]:  # [F, 3]
    """At each corner of the scene's faces, in linear light. Its geometric mean over a surface is 1."""
    light = np.ones((sum(len(o.faces) for o in objects), 3), np.float32)
    for look, faces in zip(looks, assign_faces(objects, [look.objects for look in looks]), strict=True):
        if not look.is_painted:
            light[faces >= 0] = _fit(look)[look.source_faces][faces[faces >= 0]]
    return light


def _fit(look: Look) -> NDArray[np.float64]:  # [F, 3]
    """A regression of log luminance on the normal's height, in the pose in which each object was first painted."""
    poses = list(dict.fromkeys(source.pose for source in look.sources))
    firsts = np.argmax([pose.shown for pose in poses], axis=0)
    parts = {index: poses[index].object_vertices for index in set(firsts.tolist())}
    vertices = np.concatenate([parts[index][number] for number, index in enumerate(firsts.tolist())])
    faces = poses[0].all_faces
    a, b, c = vertices[faces.T]
    normals = np.cross(b - a, c - a)
    sums = np.stack([np.bincount(faces.ravel(), axis.repeat(3), len(vertices)) for axis in normals.T], axis=1)
    heights = (sums[:, 1] / np.linalg.norm(sums, axis=1).clip(1e-30))[faces]
    columns, rows = (look.atlas.uvs.mean(1) * np.subtract(look.atlas.size, 1)).round().astype(int).T
    brightness = SRGB_POWER * np.log(look.texture[rows, columns].mean(1) / 255 + SRGB_OFFSET)
    owners = np.repeat(np.arange(len(look.objects)), [len(o.faces) for o in look.objects])
    groups = np.unique(256 * owners + look.face_regions, return_inverse=True)[1]
    areas = np.linalg.norm(normals, axis=1) * look.atlas.uvs.any((1, 2))

    def mean(values: NDArray[np.float64]) -> NDArray[np.float64]:  # [F] -> [F]: that of each face's group
        return (np.bincount(groups, areas * values) / np.bincount(groups, areas).clip(1e-30))[groups]

    heights -= mean(heights.mean(1))[:, None]
    slopes = mean(heights.mean(1) * brightness) / (mean(heights.mean(1) ** 2) + PRIOR)
    return np.exp(slopes.clip(0, STEEPEST)[:, None] * heights)
