"""The G-buffer: one posed mesh seen by one camera, rasterised once. Every other map of that view derives from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import warp as wp

from meshreel.geometry.anchors import anchor_samples, with_drawn_meshes
from meshreel.geometry.cutouts import Cutouts, bind_cutouts
from meshreel.geometry.edge_samples import measure_matte, sample_edges
from meshreel.geometry.holdouts import hold_out
from meshreel.geometry.kernels import CPU, Array, Mask, Size, empty, kernel, kernel_device, launch, struct, upload
from meshreel.geometry.rasteriser import SUPERSAMPLING as SUPERSAMPLING
from meshreel.geometry.rasteriser import Raster, draw, face_of
from meshreel.geometry.threads import map_frames
from meshreel.scene.arrays import Floats
from meshreel.scene.camera import Camera
from meshreel.scene.scene import Pose, SceneObject, Viewpoint, joined_faces
from meshreel.scene.scenery import scenery_vertices

SAMPLE_SHARE = 1 / SUPERSAMPLING**2


@dataclass(frozen=True, eq=False)
class GBuffer:
    camera: Camera
    size: Size  # in pixels
    raster: Any  # a Raster
    pose: Pose | None = None
    time: float = 0.0  # the viewpoint's
    tensor_device: str = CPU  # where torch gets what is read from it, which kernels may not be able to use

    @property
    def shape(self) -> tuple[int, int]:
        return self.size[1], self.size[0]

    @property
    def device(self) -> str:
        return str(self.raster.positions.device)

    @cached_property
    def scenery(self) -> Array:  # [V], or empty where there is none
        flags = np.zeros(0, bool) if self.pose is None else _scenery(self.pose)
        return upload(flags if flags.any() else flags[:0], wp.bool, self.device)

    @property
    def alpha(self) -> Mask:
        return self._coverage[0]

    @property
    def subject_alpha(self) -> Mask:
        """Without the scenery."""
        return self._coverage[1]

    @cached_property
    def matte(self) -> Mask:
        """The alpha from `edge_samples`, for frames that others composite."""
        return measure_matte(self.raster, self.edge_samples)

    @cached_property
    def edge_samples(self) -> Any:  # EdgeSamples
        assert self.pose
        return sample_edges(self.raster, self.pose.objects)

    @cached_property
    def _coverage(self) -> tuple[Mask, Mask]:
        alpha = empty(self.shape, float, self.device)
        subject_alpha = empty(self.shape, float, self.device)
        launch(_measure_coverage, self.shape, self.device, self.raster, self.scenery, alpha, subject_alpha)
        return alpha, subject_alpha


def rasterise(viewpoint: Viewpoint, size: Size, device: object = CPU, aspect: float | None = None) -> GBuffer:
    """The camera keeps its vertical extent, and takes `aspect`, or else that of `size`."""
    pose = viewpoint.pose
    drawing_device = kernel_device(str(device))
    raster = struct(Raster, faces=_shown_faces(pose.objects, pose.shown.tobytes(), drawing_device))
    vertices = with_drawn_meshes(raster, pose)
    camera = viewpoint.camera.with_aspect(aspect or size[0] / size[1])
    _draw(raster, bind_cutouts(pose.objects, drawing_device), vertices, camera, size, SUPERSAMPLING)
    hold_out(raster, pose.objects, raster.samples)
    anchor_samples(raster)
    return GBuffer(camera, size, raster, pose, viewpoint.time, str(device))


def rasterise_each(viewpoints: Iterable[Viewpoint], size: Size) -> Iterator[GBuffer]:
    """On all the CPU's cores."""
    return map_frames(lambda viewpoint: rasterise(viewpoint, size), viewpoints, size)


def rasterise_mesh(
    vertices: Floats,  # [V, 3] in world space
    faces: Array,  # [F] of vec3i, on the device that is to draw them
    camera: Camera,
    size: Size,
    aspect: float | None = None,
    supersampling: int = SUPERSAMPLING,
) -> GBuffer:
    camera = camera.with_aspect(aspect or size[0] / size[1])
    raster = struct(Raster, faces=faces)
    _draw(raster, Cutouts(), vertices, camera, size, supersampling)
    return GBuffer(camera, size, raster)


def _draw(raster: Any, cutouts: Any, vertices: Floats, camera: Camera, size: Size, supersampling: int) -> None:
    width, height = (side * supersampling for side in size)
    clip_to_screen = np.diag([width / 2, -height / 2, 1, 1])
    clip_to_screen[:2, 3] = (width - 1) / 2, (height - 1) / 2
    # Moving to camera space in float64 keeps a scene exact that is far from the origin.
    raster.positions = upload(camera.to_camera_space(vertices).astype(np.float32), wp.vec3, raster.faces.device)
    raster.near = camera.near
    raster.far = min(camera.far, float(np.finfo(np.float32).max))
    raster.pixel_height = 2 / (abs(camera.camera_to_clip[1, 1]) * size[1])
    raster.is_orthographic = camera.is_orthographic
    draw(raster, clip_to_screen @ camera.camera_to_clip, (height, width), cutouts)


def upload_faces(faces: Any, device: str = CPU) -> Array:  # [F, 3]
    return upload(np.asarray(faces, np.int32).reshape(-1, 3), wp.vec3i, device)


@lru_cache(4)
def _shown_faces(objects: tuple[SceneObject, ...], shown: bytes, device: str) -> Array:
    """Hidden objects keep their rows, collapsed to a point."""
    is_shown = np.repeat(np.frombuffer(shown, bool), [len(o.faces) for o in objects])
    return upload_faces(joined_faces(objects) * is_shown[:, None], device)


_scenery = lru_cache(4)(scenery_vertices)  # a frame is rasterised at two sizes


@wp.func
def pixel_size(raster: Raster, depth: float) -> float:
    """The height that one pixel spans at a depth, in scene units."""
    return wp.where(raster.is_orthographic, raster.pixel_height, raster.pixel_height * depth)


@wp.func
def signed_facing(raster: Raster, face: int, position: wp.vec3) -> float:
    """How much of its area a face shows: 1 when parallel to the picture, 0 edge-on, and negative from behind."""
    normal = raster.normals[face]
    if raster.is_orthographic:
        return normal[2]
    return (normal[0] * position[0] + normal[1] * position[1] + normal[2] * position[2]) / position[2]


@wp.func
def side_seen(raster: Raster, face: int) -> float:
    """1 where the camera sees a face's front, -1 where it sees its back, and 0 for a face without area."""
    normal = raster.normals[face]
    towards = normal[2]
    if not raster.is_orthographic:
        towards = -wp.dot(wp.vec3(normal[0], normal[1], normal[2]), raster.positions[raster.faces[face][0]])
    return wp.where(towards == 0.0, 0.0, wp.sign(towards))


@wp.func
def is_subject(raster: Raster, scenery: wp.array[wp.bool], face: int) -> bool:
    if scenery.shape[0] == 0:
        return True
    return not scenery[raster.faces[face][0]]


@wp.func
def coverage_at(raster: Raster, scenery: wp.array[wp.bool], x: int, y: int) -> wp.vec2:
    """A pixel's alpha, with and without the scenery."""
    coverage = wp.vec2(0.0)
    share = wp.vec2(0.0)
    known = int(-1)
    for row in range(SUPERSAMPLING):
        for column in range(SUPERSAMPLING):
            face = face_of(raster.samples[SUPERSAMPLING * y + row, SUPERSAMPLING * x + column])
            if face >= 0:
                if face != known:
                    known = face
                    share = wp.vec2(SAMPLE_SHARE, wp.where(is_subject(raster, scenery, face), SAMPLE_SHARE, 0.0))
                coverage += share
    return coverage


@kernel
def _measure_coverage(raster: Raster, scenery: wp.array[wp.bool], alpha: Mask, subject_alpha: Mask) -> None:
    y, x = wp.tid()
    coverage = coverage_at(raster, scenery, x, y)
    alpha[y, x] = coverage[0]
    subject_alpha[y, x] = coverage[1]
