"""The preview's pictures: clay, and the passes that a compositor uses. None needs a model."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from meshreel.geometry.atlas import unwrap
from meshreel.geometry.clay import clay_image, shading_normals
from meshreel.geometry.images import to_bytes
from meshreel.geometry.view import SUPERSAMPLING, View, see
from meshreel.jobs.video import Pixels
from meshreel.scene.shot import Shot

CPU = torch.device("cpu")
PREVIEW_SIDE = 512


def pass_frames(shot: Shot, numbers: Sequence[int], name: str = "clay") -> Iterator[Pixels]:
    size, draw = shot.size_for(PREVIEW_SIDE, 8), _PASSES[name](shot)
    for number in numbers:
        image = draw(see(shot.viewpoint(number), size, CPU)).expand(3, -1, -1)
        yield to_bytes(image) if name in ("clay", "mask") else _to_words(image)


def depth_range(shot: Shot) -> tuple[float, float]:
    """The depths that the depth pass shows as white and as black. They hold for the whole shot."""
    ends = []
    for viewpoint in shot.spread(33):
        camera, pose = viewpoint.camera, viewpoint.pose
        depths = -camera.to_camera_space(pose.object_corners)[:, 2]
        ends += np.clip(depths, camera.near, camera.far).tolist()
    near, far = min(ends, default=0), max(ends, default=1)
    return max(0.0, near - 0.05 * (far - near)), far + 0.05 * (far - near or far)


def _depth(shot: Shot) -> Callable[[View], Tensor]:
    near, far = depth_range(shot)
    return lambda view: _one_sample(((far - view.fragments.depth) / (far - near)).clamp(min=0)[None])


def _uv(shot: Shot) -> Callable[[View], Tensor]:
    """The file's own UVs, and our atlas for objects without any."""
    objects = shot.scene.objects
    uvs = np.zeros((len(shot.scene.faces), 3, 2), np.float32)
    if any(o.uvs is None for o in objects):
        uvs = unwrap([viewpoint.pose for viewpoint in shot.spread(9)], 1e30, 1024**2).uvs.copy()
    for rows, o in zip(np.split(uvs, np.cumsum([len(o.faces) for o in objects])), objects, strict=False):
        rows[:] = rows if o.uvs is None else o.uvs

    def draw(view: View) -> Tensor:
        u, v = view.fragments.points.interpolate(torch.from_numpy(uvs)).unbind(1)
        return _one_sample(view.fragments.to_image(torch.stack([u % 1, -v % 1, torch.ones_like(u)], dim=1)))

    return draw


def _one_sample(samples: Tensor) -> Tensor:
    """An average across an edge would be a depth or a place that no surface has."""
    return samples[:, ::SUPERSAMPLING, ::SUPERSAMPLING]


def _to_words(image: Tensor) -> Pixels:
    return (image.clamp(0, 1) * 65535).round().permute(1, 2, 0).numpy().astype(np.uint16)


_PASSES: dict[str, Callable[[Shot], Callable[[View], Tensor]]] = {
    "clay": lambda _: clay_image,
    "depth": _depth,
    "normal": lambda _: lambda view: 0.5 + 0.5 * view.resolve(shading_normals(view)),
    "uv": _uv,
    "mask": lambda _: lambda view: view.alpha,
}
