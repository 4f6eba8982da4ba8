"""One posed mesh seen by one camera, rasterised once. Every other map of the view derives from this."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from meshreel.geometry.raster import Fragments, Size, SurfacePoints, rasterise
from meshreel.scene.arrays import Floats, Ints
from meshreel.scene.camera import Camera
from meshreel.scene.scene import Pose, Viewpoint
from meshreel.scene.scenery import scenery_vertices

# Samples per pixel along each axis.
SUPERSAMPLING = 2
# Samples of a pixel that differ in depth by less than this many times its width lie on one surface.
ONE_SURFACE = 4


@dataclass(frozen=True, eq=False)
class View:
    camera: Camera
    size: Size
    faces: Tensor  # [F, 3]
    corners: Tensor  # [F, 3, 3] in camera space
    fragments: Fragments  # at SUPERSAMPLING times `size`
    pose: Pose | None = None

    def subject_samples(self) -> Tensor:  # [P]
        """Which of the covered samples show the subject, and not its scenery."""
        faces = self.fragments.faces
        return torch.ones_like(faces, dtype=torch.bool) if self._subject_faces is None else self._subject_faces[faces]

    @cached_property
    def subject_alpha(self) -> Tensor:  # [1, H, W]
        return self.alpha if self._subject_faces is None else self.resolve(self.subject_samples().float()[:, None])

    @cached_property
    def _subject_faces(self) -> Tensor | None:  # [F]; None where there is no scenery
        if self.pose is None or not (scenery := scenery_vertices(self.pose)).any():
            return None
        return torch.from_numpy(~scenery[self.pose.all_faces[:, 0]]).to(self.faces.device)

    @cached_property
    def owners(self) -> Tensor:  # [P]: the pixel of each covered sample
        samples, width = self.fragments.pixels, self.size[0] * SUPERSAMPLING
        return samples // (width * SUPERSAMPLING) * self.size[0] + samples % width // SUPERSAMPLING

    @cached_property
    def first_samples(self) -> tuple[Tensor, Tensor]:
        """The pixels [P] that show any surface, ascending, and for each its first among the covered samples."""
        count = len(self.owners)
        firsts = self.owners.new_full((self.size[0] * self.size[1],), count)
        firsts.scatter_reduce_(0, self.owners, torch.arange(count, device=firsts.device), "amin")
        pixels = (firsts < count).nonzero().squeeze(1)
        return pixels, firsts[pixels]

    def shade(self, colours: Callable[[SurfacePoints, int], Tensor], *, smooth: bool) -> Tensor:  # [C, H, W]
        """Premultiplied. `colours` takes points and how many of them a pixel has, and gives [P, C].

        Where they are `smooth` within a pixel, one sample serves all that lie on the same surface as it.
        """
        if not smooth:
            return self.resolve(colours(self.fragments.points, SUPERSAMPLING**2))
        (pixels, firsts), depth = self.first_samples, self.fragments.depth.flatten()[self.fragments.pixels]
        rows = torch.arange(len(depth), device=depth.device)
        leaders = rows.new_zeros(self.size[0] * self.size[1]).index_copy_(0, pixels, firsts)[self.owners]
        leaders = torch.where((depth - depth[leaders]).abs() < ONE_SURFACE * self.pixel_extent(depth), leaders, rows)
        counts = torch.bincount(leaders, minlength=len(rows))
        shaded = counts.nonzero().squeeze(1)
        return self._sum(self.owners[shaded], colours(self.fragments.points_at(shaded), 1) * counts[shaded, None])

    def resolve(self, samples: Tensor) -> Tensor:  # [P, C] -> [C, H, W]
        """Average the covered samples into pixels. The result is premultiplied by `alpha`."""
        return self._sum(self.owners, samples)

    def _sum(self, pixels: Tensor, values: Tensor) -> Tensor:
        image = values.new_zeros(values.shape[1], self.size[0] * self.size[1])
        return image.scatter_add_(1, pixels.expand(len(image), -1), values.T / SUPERSAMPLING**2).view(
            -1, *self.size[::-1]
        )

    @cached_property
    def alpha(self) -> Tensor:  # [1, H, W]
        return self.resolve(self.corners.new_ones(len(self.owners), 1))

    @cached_property
    def normals(self) -> Tensor:  # [F, 3] in camera space, twice the face's area long
        return torch.linalg.cross(self.corners[:, 1] - self.corners[:, 0], self.corners[:, 2] - self.corners[:, 0])

    @cached_property
    def sides(self) -> Tensor:  # [F]
        """1 where the camera sees a face's front and -1 where it sees its back."""
        towards = -self.normals[:, 2] if self.camera.is_orthographic else (self.normals * self.corners[:, 0]).sum(1)
        return -towards.sign()

    def pixel_extent(self, depth: Tensor) -> Tensor:
        """The height that one pixel spans, in scene units, at each depth."""
        extent = 2 / (abs(self.camera.camera_to_clip[1, 1]) * self.size[1])
        return torch.full_like(depth, extent) if self.camera.is_orthographic else depth * extent

    def facing(self, faces: Tensor, positions: Tensor) -> Tensor:  # [P], [P, 3] in camera space -> [P]
        """How much of its area a face shows at a point: 1 when parallel to the picture, and 0 edge-on."""
        normals = unit(self.normals.index_select(0, faces))
        return (normals[:, 2] if self.camera.is_orthographic else (normals * positions).sum(1) / positions[:, 2]).abs()

    def cells(self, size: Size) -> tuple[Tensor, SurfacePoints]:
        """The cells of a coarser grid that have surface at their centre, as flat indices [P], and that surface."""
        face = self.fragments.face
        rows, columns = (
            (2 * torch.arange(coarse, device=face.device) + 1) * fine // (2 * coarse)
            for coarse, fine in zip(size[::-1], face.shape, strict=True)
        )
        samples = (rows[:, None] * face.shape[1] + columns).flatten()
        cells = (face.flatten()[samples] >= 0).nonzero().squeeze(1)
        return cells, self.fragments.points_at(torch.searchsorted(self.fragments.pixels, samples[cells]))


def to_clip(camera: Camera, points: Tensor) -> Tensor:  # [..., 3] in camera space -> [..., 4]
    matrix = points.new_tensor(camera.camera_to_clip)
    return points @ matrix[:, :3].T + matrix[:, 3]


def see(viewpoint: Viewpoint, size: Size, device: torch.device, aspect: float | None = None) -> View:
    """The camera keeps its vertical extent, and takes `aspect`, or else that of `size`."""
    pose = viewpoint.pose
    return replace(see_mesh(pose.vertices, pose.faces, viewpoint.camera, size, device, aspect), pose=pose)


def see_mesh(
    vertices: Floats, faces: Ints, camera: Camera, size: Size, device: torch.device, aspect: float | None = None
) -> View:
    camera = camera.with_aspect(aspect or size[0] / size[1])
    # Moving to camera space in float64 keeps scenes far from the origin exact on devices without float64.
    points = torch.from_numpy(camera.to_camera_space(vertices)).float().to(device)
    triangles = torch.from_numpy(faces).to(device)
    samples = (size[0] * SUPERSAMPLING, size[1] * SUPERSAMPLING)
    fragments = rasterise(gather_corners(to_clip(camera, points), triangles), samples, camera.near, camera.far)
    return View(camera, size, triangles, gather_corners(points, triangles), fragments)


def gather_corners(values: Tensor, faces: Tensor) -> Tensor:  # [V, C], [F, 3] -> [F, 3, C]
    return values.index_select(0, faces.flatten()).unflatten(0, (-1, 3))


def unit(vectors: Tensor) -> Tensor:  # [..., 3]
    """Normalise at any scale of scene. Zero vectors stay zero."""
    return F.normalize(vectors, dim=-1, eps=1e-30)
