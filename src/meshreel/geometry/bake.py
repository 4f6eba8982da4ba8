"""From pictures to the texture (section 5.5 of the thesis)."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage, spatial
from torch import Tensor

from meshreel.geometry.fragments import Fragments, SurfacePoints, fragments_of, project
from meshreel.geometry.gbuffer import SUPERSAMPLING, GBuffer, rasterise_mesh, upload_faces
from meshreel.geometry.kernels import Size, kernel_device
from meshreel.geometry.sampling import SparseMap, as_rows, bilinear
from meshreel.scene.camera import Camera, orthographic
from meshreel.scene.scene import Pose

# Texels handled at once.
CHUNK = 1 << 20
# Holes are filled from at most this many of the seen texels.
MOST_DONORS = 300_000


@dataclass(frozen=True, eq=False)
class BakeMap:
    """Reads a view's picture at the texels that it sees."""

    texels: Tensor  # [P] rows of the atlas's texels
    pixels: SparseMap

    def __call__(self, image: Tensor) -> Tensor:  # [C, H, W] -> [P, C]
        return self.pixels(as_rows(image))

    def __getitem__(self, rows: Tensor) -> "BakeMap":
        return BakeMap(self.texels[rows], self.pixels[rows])


def find_texels(uvs: Tensor, size: Size) -> Fragments:  # [F, 3, 2]
    """The surface point at each texel centre."""
    u, v = uvs.flatten(0, 1).cpu().numpy().T
    vertices = np.stack([2 * u - 1, 1 - 2 * v, np.full_like(u, -1)], axis=1)
    faces = upload_faces(np.arange(len(vertices)), kernel_device(str(uvs.device)))
    camera = Camera(np.eye(4), orthographic(1, 1), near=0)
    gbuffer = rasterise_mesh(vertices, faces, camera, size, aspect=1, supersampling=1)
    return fragments_of(replace(gbuffer, tensor_device=str(uvs.device)))


def texel_positions(texels: Fragments, pose: Pose) -> Tensor:  # [T, 3], about the pose's centre
    corners = (pose.vertices - pose.vertices.mean(0)).astype(np.float32)[pose.all_faces]
    return texels.points.interpolate(torch.from_numpy(corners).to(texels.cells.device))


def bake_map(gbuffer: GBuffer, texels: SurfacePoints, readable: Tensor | None = None) -> BakeMap:  # [H * W]
    """Only pixels that wholly show a texel's own surface are read, so neither background nor occluders bleed in.

    `readable` pixels are read whatever they show.
    """
    samples = fragments_of(gbuffer)
    depth = samples.to_image(samples.depth[:, None], math.inf)
    nearest = -F.max_pool2d(-depth, SUPERSAMPLING).flatten()
    farthest = F.max_pool2d(depth, SUPERSAMPLING).flatten()
    parts = []
    for start in range(0, max(len(texels), 1), CHUNK):
        projection = project(gbuffer, texels[start : start + CHUNK])
        rows = projection.visible.nonzero().squeeze(1)
        taps = bilinear(projection.coordinates[rows], rows.new_tensor(gbuffer.size))
        own = projection.depth[rows, None]
        reach = 2 * projection.depth_per_pixel[rows, None]
        is_own = (nearest[taps.index] >= own - reach) & (farthest[taps.index] <= own + reach)
        weights = taps.weights * (is_own if readable is None else is_own | readable[taps.index])
        total = weights.sum(1, keepdim=True)
        keep = total[:, 0] > 0.05
        parts.append((rows[keep] + start, taps.index[keep], (weights / total)[keep]))
    rows, index, weights = (torch.cat(column) for column in zip(*parts, strict=True))
    return BakeMap(rows, SparseMap(index, weights))


def nearest_seen(seen: Tensor, positions: Tensor) -> Tensor:  # [T], [T, 3] -> [T]
    points, known = positions.cpu().numpy(), seen.cpu().numpy()
    donors, source = np.flatnonzero(known), np.arange(len(known))
    donors = donors[:: len(donors) // MOST_DONORS + 1]
    source[~known] = donors[
        spatial.KDTree(points[donors], compact_nodes=False).query(points[~known], eps=0.3, workers=-1)[1]
    ]
    return torch.from_numpy(source).to(seen.device)


def fill_index(texels: Fragments, seen: Tensor, positions: Tensor) -> Tensor:  # [T], [T, 3] -> [H, W]
    """For each pixel of the texture, the seen texel that gives it its colour.

    Unseen surface takes the nearest seen surface in space, and the gaps between charts take the nearest chart.
    """
    mask = np.zeros(texels.grid[::-1], bool)
    mask.flat[texels.cells.cpu().numpy()] = True
    index = np.zeros(mask.shape, np.int64)
    index[mask] = nearest_seen(seen, positions).cpu().numpy()
    rows, columns = ndimage.distance_transform_edt(~mask, return_distances=False, return_indices=True)
    return torch.from_numpy(index[rows, columns]).to(seen.device)
