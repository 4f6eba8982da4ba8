"""The passes that a compositor uses, as float channels with the names that they have in an EXR."""

from collections.abc import Iterable, Mapping

import numpy as np
import warp as wp

from meshreel.geometry.atlas import unwrap
from meshreel.geometry.centres import Centres
from meshreel.geometry.edge_samples import FINE_SAMPLES, EdgeSamples, fine_face
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer
from meshreel.geometry.kernels import Array, Mask, empty, kernel, launch, upload
from meshreel.geometry.normals import corner_normals, smooth_normal
from meshreel.geometry.rasteriser import Raster, barycentrics, drawn_face, face_of
from meshreel.scene.cryptomatte import RANKS, channel_names, matte_groups, name_hash
from meshreel.scene.frame import NO_DEPTH, Channel
from meshreel.scene.shot import Shot

Channels = Mapping[str, Channel]


def named(names: Iterable[str], planes: Array) -> dict[str, Channel]:  # [C, H, W]
    return dict(zip(names, planes.numpy(), strict=True))


class SurfacePasses:
    """Those that need nothing but one G-buffer of a shot. It serves any threads."""

    def __init__(self, shot: Shot, names: Iterable[str], device: str) -> None:
        self._names = set(names)
        self._uvs = upload(_corner_uvs(shot), wp.vec2, device) if "uv" in self._names else None
        groups = matte_groups(shot.scene.objects) if "cryptomatte" in self._names else {}
        self._ids = {
            kind: upload(np.array(list(map(name_hash, labels)), np.uint32)[faces].view(np.float32), float, device)
            for kind, (labels, faces) in groups.items()
        }

    def __call__(self, centres: Centres) -> dict[str, Channel]:
        gbuffer = centres.gbuffer
        channels: dict[str, Channel] = {}
        if "depth" in self._names:
            channels["Z"] = centres.depth.numpy()
        if "normal" in self._names:
            channels |= named(("N.X", "N.Y", "N.Z"), _normals(centres))
        if self._uvs is not None:
            uvs = empty((2, *gbuffer.shape), float, gbuffer.device)
            launch(_read_uvs, gbuffer.shape, gbuffer.device, centres.raster.samples, centres.weights, self._uvs, uvs)
            channels |= named(("uv.U", "uv.V"), uvs)
        if "mask" in self._names:
            channels["mask.Y"] = gbuffer.matte.numpy()
        for kind, ids in self._ids.items():
            channels |= named(channel_names(kind), _ranked_ids(gbuffer, ids))
        return channels


def _corner_uvs(shot: Shot) -> Channel:  # [F, 3, 2]
    """The file's own, and our atlas for objects without any."""
    objects = shot.scene.objects
    uvs = np.zeros((len(shot.scene.faces), 3, 2), np.float32)
    if any(o.uvs is None for o in objects):
        uvs = unwrap([viewpoint.pose for viewpoint in shot.spread(9) + shot.references()], 1e30, 1024**2).uvs.copy()
    for rows, o in zip(np.split(uvs, np.cumsum([len(o.faces) for o in objects])), objects, strict=False):
        rows[:] = rows if o.uvs is None else o.uvs
    return uvs


def _normals(centres: Centres) -> Array:  # [3, H, W]
    gbuffer = centres.gbuffer
    up = wp.vec3(gbuffer.camera.world_to_camera[:3, 1])
    normals = empty((3, *gbuffer.shape), float, gbuffer.device)
    arguments = gbuffer.raster, centres.raster, centres.weights, centres.depth, corner_normals(gbuffer), up
    launch(_read_normals, gbuffer.shape, gbuffer.device, *arguments, normals)
    return normals


def _ranked_ids(gbuffer: GBuffer, ids: Array) -> Array:  # [F] -> [2 * RANKS, H, W]
    # Most ranks stay empty, and pages of zeros cost nothing until they are written.
    ranks = upload(np.zeros((2 * RANKS, *gbuffer.shape), np.float32), float, gbuffer.device)
    launch(_rank_ids, gbuffer.shape, gbuffer.device, gbuffer.raster, gbuffer.edge_samples, ids, ranks)
    return ranks


@kernel
def _read_uvs(
    samples: wp.array2d[wp.int64], points: wp.array2d[wp.vec3], corners: wp.array2d[wp.vec2], uvs: wp.array3d[float]
) -> None:
    """V runs upwards, as in an ST map."""
    y, x = wp.tid()
    face = face_of(samples[y, x])
    uv = wp.vec2(0.0, 1.0)
    if face >= 0:
        weights = points[y, x]
        uv = weights[0] * corners[face, 0] + weights[1] * corners[face, 1] + weights[2] * corners[face, 2]
    uvs[0, y, x] = uv[0]
    uvs[1, y, x] = 1.0 - uv[1]


@wp.func
def normal_at(raster: Raster, normals: wp.array2d[wp.vec3], x: int, y: int) -> wp.vec3:
    """Of a sample, or zero."""
    face = face_of(raster.samples[y, x])
    if face < 0:
        return wp.vec3(0.0)
    drawn = drawn_face(raster, face, x, y)
    return smooth_normal(normals, drawn, barycentrics(raster, drawn, x, y))


@kernel
def _read_normals(
    raster: Raster,
    centres: Raster,
    points: wp.array2d[wp.vec3],
    depth: Mask,
    corners: wp.array2d[wp.vec3],
    up: wp.vec3,
    normals: wp.array3d[float],
) -> None:
    """Where faces meet, the centre's is blended with those of the samples on other faces."""
    y, x = wp.tid()
    samples = centres.samples
    face = face_of(samples[y, x])
    normal = wp.where(depth[y, x] < NO_DEPTH, up, wp.vec3(0.0))
    if face >= 0:
        if centres.anchors.shape[0] == 0:
            normal = smooth_normal(corners, face, points[y, x])
        else:
            normal = normal_at(centres, corners, x, y)
    others = (face_of(samples[y, wp.max(x - 1, 0)]) ^ face) | (face_of(samples[wp.max(y - 1, 0), x]) ^ face)
    others = others | (face_of(samples[y, wp.min(x + 1, samples.shape[1] - 1)]) ^ face)
    others = others | (face_of(samples[wp.min(y + 1, samples.shape[0] - 1), x]) ^ face)
    if others != 0:
        for row in range(SUPERSAMPLING * y, SUPERSAMPLING * (y + 1)):
            for column in range(SUPERSAMPLING * x, SUPERSAMPLING * (x + 1)):
                if face_of(raster.samples[row, column]) != face:
                    normal += 0.5 * normal_at(raster, corners, column, row)
        normal = wp.normalize(normal)
    for axis in range(3):
        normals[axis, y, x] = normal[axis]


_SampleIds = wp.types.vector(FINE_SAMPLES, float)


@kernel
def _rank_ids(raster: Raster, edges: EdgeSamples, ids: wp.array[float], ranks: wp.array3d[float]) -> None:
    """No name has the ID 0, which stands for nothing."""
    y, x = wp.tid()
    if edges.slots[y, x] < 0:
        only = fine_face(edges, raster, x, y, 0)
        if only >= 0:
            ranks[0, y, x] = ids[only]
            ranks[1, y, x] = 1.0
        return
    left = _SampleIds()
    for index in range(FINE_SAMPLES):
        face = fine_face(edges, raster, x, y, index)
        if face >= 0:
            left[index] = ids[face]
    for rank in range(RANKS):
        best = float(0.0)
        most = int(0)
        for index in range(FINE_SAMPLES):
            if left[index] != 0.0 and left[index] != best:
                count = int(0)
                for other in range(FINE_SAMPLES):
                    count += wp.where(left[other] == left[index], 1, 0)
                if count > most:
                    most = count
                    best = left[index]
        if most == 0:
            return
        ranks[2 * rank, y, x] = best
        ranks[2 * rank + 1, y, x] = float(most) / float(FINE_SAMPLES)
        for index in range(FINE_SAMPLES):
            left[index] = wp.where(left[index] == best, 0.0, left[index])
