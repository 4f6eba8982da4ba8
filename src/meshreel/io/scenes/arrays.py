"""A scene straight from NumPy arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from meshreel.config import limits
from meshreel.config.kinds import RATE, checked
from meshreel.config.options import DEFAULT_FPS
from meshreel.errors import MeshreelError
from meshreel.io.scenes.polygons import triangulate
from meshreel.scene.assets import Asset
from meshreel.scene.clips import Clip
from meshreel.scene.rig import Node, Rig, RiggedMesh
from meshreel.scene.scene import Scene, SceneObject
from meshreel.scene.tracks import Track


def scene_from_arrays(
    vertices: ArrayLike, faces: ArrayLike | Sequence[Sequence[int]], *, fps: float = DEFAULT_FPS, name: str = "Mesh"
) -> Scene:
    """`vertices` are [V, 3], or [frames, V, 3] for an animation, with Y up. `faces` are polygons of any size."""
    rate = float(checked("fps", RATE, fps))
    try:
        frames = np.array(vertices, np.float64, ndmin=3)
        if frames.ndim != 3 or frames.shape[2] != 3 or not frames.size:
            raise ValueError(f"vertices have the shape {np.shape(vertices)}, not [V, 3] or [frames, V, 3]")
        if not (sound := (np.abs(frames) < 1e38).all((1, 2))).all():
            raise ValueError(f"frame {sound.argmin()} holds NaN or infinity")
        if isinstance(faces, Sequence):
            counts, corners = np.array([np.size(face) for face in faces], np.int64), np.concatenate(faces)
        else:
            counts, corners = np.full(*np.shape(faces)), np.ravel(faces)
        limits.check_triangles(int(counts.sum()) - 2 * len(counts))
        corners = corners.astype(np.int64, casting="same_kind")
        triangles = corners[triangulate(frames[0], counts, corners)[0]]
        if not len(triangles):
            raise ValueError("there is no triangle")
    except (ValueError, TypeError) as error:
        raise MeshreelError(f"These arrays are not a mesh: {error}.") from error
    track = Track(np.arange(len(frames)) / rate, frames.reshape(len(frames), -1))
    objects, rig = [SceneObject(name, triangles, frames.shape[1])], Rig([Node(-1)], [RiggedMesh(0, frames[0])])
    return Asset(objects, rig, {}, [Clip("Frames", {(0, "positions"): track})], rate, timeline=True).play(name)
