"""Which object and which material a G-buffer shows where."""

import numpy as np
from numpy.typing import NDArray

from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.scene.parts import label_faces


def names_at(gbuffer: GBuffer, x: float, y: float) -> tuple[str, str] | None:
    """The object and its material, if it has one, at screen coordinates. None for the background."""
    assert gbuffer.pose
    faces = _faces(gbuffer)
    height, width = faces.shape
    face = int(faces[min(int(y * height), height - 1), min(int(x * width), width - 1)])
    for o in gbuffer.pose.objects if face >= 0 else ():
        if face < len(o.faces):
            return o.name, "" if o.face_materials is None else o.materials[o.face_materials[face]].name
        face -= len(o.faces)
    return None


def named_pixels(gbuffer: GBuffer, name: str) -> NDArray[np.bool_]:  # [H, W]
    """Those that `--part` means by the name."""
    assert gbuffer.pose
    labels = label_faces(gbuffer.pose.objects, {name: name})[1]
    return np.append(labels > 0, False)[_faces(gbuffer)]


def _faces(gbuffer: GBuffer) -> NDArray[np.int32]:  # [H, W], -1 for the background
    """A sample holds its face in its low 32 bits."""
    return gbuffer.raster.samples.numpy()[::SUPERSAMPLING, ::SUPERSAMPLING].astype(np.int32)
