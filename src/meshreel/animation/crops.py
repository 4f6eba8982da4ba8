"""A layer on its own, and the part of a frame that its keyframes show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from meshreel.config.presets import OVERHANG
from meshreel.geometry.gbuffer import GBuffer, rasterise
from meshreel.geometry.kernels import Size
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.layers import Layer
from meshreel.scene.scene import Pose, SceneObject, Viewpoint

# Left, top, right and bottom, in a frame's screen coordinates. It may reach past the frame.
Box = tuple[float, float, float, float]


class Key(NamedTuple):
    """A picture of one layer in one frame."""

    layer: int
    number: int
    crop: Box
    size: Size


@dataclass(frozen=True, eq=False)
class LayerMesh:
    """A layer's objects, with faces that are numbered from 0. So a copy's faces have the numbers of its original's."""

    objects: tuple[SceneObject, ...]
    object_rows: Ints  # among the scene's, as are the next two
    faces: Ints
    vertices: Ints

    def rasterise(self, key: Key, viewpoint: Viewpoint, frame_size: Size, device: object) -> GBuffer:
        whole = viewpoint.pose
        remeshed = {own: whole.remeshed[row] for own, row in enumerate(self.object_rows) if row in whole.remeshed}
        pose = Pose(self.objects, whole.vertices[self.vertices], whole.shown[self.object_rows], remeshed)
        camera = _cropped(viewpoint.camera.with_aspect(frame_size[0] / frame_size[1]), key.crop)
        return rasterise(replace(viewpoint, pose=pose, camera=camera), key.size, device, camera.aspect)


def layer_meshes(objects: Sequence[SceneObject], layers: Sequence[Layer]) -> list[LayerMesh]:
    face_starts = np.cumsum([0] + [len(o.faces) for o in objects])
    vertex_starts = np.cumsum([0] + [o.vertex_count for o in objects])

    def rows(layer: Layer, starts: Ints) -> Ints:
        return np.concatenate([np.arange(starts[index], starts[index + 1]) for index in layer.objects])

    return [
        LayerMesh(
            tuple(objects[index] for index in layer.objects),
            np.array(layer.objects),
            rows(layer, face_starts),
            rows(layer, vertex_starts),
        )
        for layer in layers
    ]


def to_screen(camera: Camera, points: Floats) -> tuple[Floats, Floats]:  # [..., 3] in camera space -> [..., 2], [...]
    """Screen coordinates, and the w that divided them. A point behind the camera lands far off, on its own side."""
    clip = points @ camera.camera_to_clip[:, :3].T + camera.camera_to_clip[:, 3]
    w = clip[..., 3] if camera.is_orthographic else clip[..., 3].clip(max(camera.near, 1e-12))
    return 0.5 + clip[..., :2] * [0.5, -0.5] / w[..., None], w


def square_crops(bounds: Floats, frame_size: Size) -> Floats:  # [N, 4] boxes, both
    """Each actor fills its own, but for room to grow fur. It is whole in it, unless it is larger than the frame."""
    low, high = bounds[:, :2] * frame_size, bounds[:, 2:] * frame_size
    seen_low, seen_high = low.clip(0, frame_size), high.clip(0, frame_size)
    sides = np.maximum((seen_high - seen_low).max(1), (high - low).max(1).clip(max=min(frame_size)))[:, None]
    slack = (high - low - sides).clip(0) / 2
    centres = ((seen_low + seen_high) / 2).clip((low + high) / 2 - slack, (low + high) / 2 + slack)
    halves = sides / (2 - 4 * OVERHANG)
    return np.hstack([(centres - halves) / frame_size, (centres + halves) / frame_size])


def _cropped(camera: Camera, crop: Box) -> Camera:
    left, top, right, bottom = crop
    matrix = np.diag([1 / (right - left), 1 / (bottom - top), 1, 1])
    matrix[:2, 3] = (1 - left - right) * matrix[0, 0], (top + bottom - 1) * matrix[1, 1]
    return replace(camera, camera_to_clip=matrix @ camera.camera_to_clip)
